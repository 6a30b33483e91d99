"""A folder of src/ includes what it builds on, what that builds on, and the public headers: nothing else."""

import pathlib
import re

import pytest

BUILDS_ON = {
    "base": [],
    "model": ["base"],
    "partition": ["model"],
    "ir": ["base"],
    "lower": ["model", "partition", "ir"],
    "passes": ["ir"],
    "schedule": ["ir"],
    "codegen": ["ir"],
    "runtime": ["ir"],
    "api": ["lower", "passes", "schedule", "codegen", "runtime"],
    "backends": [],
    "bindings": [],
    "cli": [],
}
SOURCES = sorted(pathlib.Path("src").rglob("*.[ch]"))


def visible_from(folder):
    return {folder}.union(*map(visible_from, BUILDS_ON[folder]))


def includes(path):
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE)


def test_every_folder_has_a_place():
    assert SOURCES
    assert {path.parts[1] for path in SOURCES} <= set(BUILDS_ON)


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_includes_point_down(path):
    folder = path.parts[1]
    for header in includes(path):
        top = header.split("/")[0]
        assert top != "..", header
        if top in BUILDS_ON:
            assert top in visible_from(folder), header
        if top == "CL":
            assert folder in ("runtime", "backends"), header
