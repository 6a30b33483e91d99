"""A folder of src/ includes what it builds on, what that builds on, and the public headers: nothing else.
Within a folder, no files depend on each other."""

import graphlib
import os
import pathlib
import re
import subprocess

import pytest

BUILDS_ON = {
    "base": [],
    "model": ["base"],
    "partition": ["model"],
    "ir": ["base"],
    "lower": ["model", "partition", "ir"],
    "passes": ["ir"],
    "kernel": ["ir"],
    "codegen": ["kernel"],
    "schedule": ["codegen"],
    "runtime": ["ir"],
    "engine": ["lower", "passes", "schedule", "runtime"],
    "tune": ["engine"],
    "api": ["tune"],
    "backends": [],
    "bindings": [],
    "cli": [],
    "provider": [],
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


@pytest.mark.parametrize("path", [p for p in SOURCES if p.parts[1] not in ("runtime", "backends")], ids=str)
def test_only_the_runtime_and_backends_call_opencl(path):
    assert not re.findall(r"\bcl->\w+|\bFUSECL_CL\(|\bcl[A-Z]\w+\(", path.read_text())


@pytest.mark.parametrize("path", [p for p in SOURCES if p.parts[1] == "lower"], ids=str)
def test_lowering_looks_at_sizes_through_guards(path):
    """A size that is simply read makes a plan that is wrong at other sizes: see src/ir/guard.h."""
    allowed = {
        "cycle.c": 6,  # which runs a loop, and lowers nothing
        "operator.c": 1,  # to refuse a result that is too large
        "regions.c": 1,  # these two describe to backends the sizes that they have fixed
        "stretch.c": 3,
    }
    code = re.sub(r"/\*.*?\*/|\b(fail|invalid|unsupported)\(.*?\);", "", path.read_text(), flags=re.DOTALL)
    looks = re.findall(r"->present\b|\b(?:shape_count|prim_bytes|expr_evaluate|ir_evaluate)\(", code)
    assert len(looks) == allowed.get(path.name, 0)


def symbols(path):
    """The global symbols that the object of a source file defines, and those that it uses."""
    objects = list(pathlib.Path(os.environ["FUSECL_BUILD"]).glob(f"CMakeFiles/*.dir/{path}.o"))
    listing = subprocess.check_output(["nm", "-gP", objects[0]], text=True) if objects else ""
    kinds = dict(line.split()[:2] for line in listing.splitlines())
    return {name for name in kinds if kinds[name] in "TDRB"}, {name for name in kinds if kinds[name] == "U"}


@pytest.mark.parametrize("folder", sorted(set(BUILDS_ON) - {"bindings"}))
def test_no_files_depend_on_each_other(folder):
    paths = [path for path in SOURCES if path.parts[1] == folder]
    tables = {path: symbols(path) for path in paths if path.suffix == ".c"}
    assert folder == "backends" or any(defined for defined, _ in tables.values())
    needs = {path: {pathlib.Path("src", header) for header in includes(path)} for path in paths}
    for path, (_, used) in tables.items():
        needs[path] |= {other for other, (defined, _) in tables.items() if defined & used}
    graphlib.TopologicalSorter(needs).prepare()
