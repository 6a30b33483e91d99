"""A sample of fuzzing that is the same each time. `./dev fuzz` is the real thing."""

import os
import pathlib
import subprocess

import onnx.parser
import pytest
from fuzz import seeds
from support import runner

FINDINGS = pathlib.Path(__file__).with_name("findings.txt").read_text().split("\n\n")[1:]


def replay(name, mutants, files):
    command = [f"{os.environ['FUSECL_BUILD']}/tests/fuzz_{name}", str(mutants), *files]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=1200)
    assert files and done.returncode == 0, done.stderr[-6000:]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    seeds.write(folder := tmp_path_factory.mktemp("seeds"))
    return folder


@pytest.mark.parametrize("name, mutants", [("model", 2), ("npy", 1000), ("cache", 500)])
def test_mutants(folder, name, mutants):
    files = sorted((folder / name).iterdir())[:: 1 if runner.FULL or name != "model" else 3]
    replay(name, mutants * (10 if runner.FULL else 1), files)


@pytest.mark.parametrize("text", FINDINGS, ids=range(len(FINDINGS)))
def test_findings(text, tmp_path):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]> {text}')
    for length in range(14):  # The file's size chooses the schedule and the precision.
        model.doc_string = "x" * length
        onnx.save(model, tmp_path / f"{length}.onnx")
    replay("model", 0, sorted(tmp_path.iterdir()))
