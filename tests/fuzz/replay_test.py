"""A sample of fuzzing that is the same each time. `./dev fuzz` is the real thing."""

import os
import subprocess

import pytest
from fuzz import seeds
from support import runner


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    seeds.write(folder := tmp_path_factory.mktemp("seeds"))
    return folder


@pytest.mark.parametrize("name, mutants", [("model", 2), ("npy", 1000), ("cache", 500)])
def test_mutants(folder, name, mutants):
    files = sorted((folder / name).iterdir())[:: 1 if runner.FULL or name != "model" else 3]
    command = [f"{os.environ['FUSECL_BUILD']}/tests/fuzz_{name}", str(mutants * (10 if runner.FULL else 1))]
    done = subprocess.run([*command, *files], capture_output=True, text=True, errors="replace")
    assert files and done.returncode == 0, done.stderr[-6000:]
