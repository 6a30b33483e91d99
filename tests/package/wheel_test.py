"""What `pip install` gives, in an environment of its own. It builds the library again."""

import pathlib
import subprocess
import sys

import pytest
from support import runner

if not runner.FULL:
    pytest.skip("./dev test --full", allow_module_level=True)

DIGITS, SEVEN = pathlib.Path("examples/digits.onnx").resolve(), pathlib.Path("examples/digit.npy").resolve()
PROGRAM = f"""
import importlib.metadata, importlib.util, fusecl, numpy
session = fusecl.Session({str(DIGITS)!r})
print(session.run(None, {{session.get_inputs()[0].name: numpy.load({str(SEVEN)!r})}})[0])
assert fusecl.__version__ == importlib.metadata.version("fusecl")
(backend,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="fusecl")
assert importlib.util.find_spec(backend.module)
"""


def test_a_wheel_runs_the_demo(tmp_path, monkeypatch):
    def run(*argv):
        return subprocess.check_output(argv, cwd=tmp_path, text=True)

    monkeypatch.delenv("PYTHONPATH")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", pathlib.Path.cwd())
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", *tmp_path.glob("fusecl-*-py3-none-*.whl"))
    assert run("venv/bin/python", "-c", PROGRAM) == "[7]\n"
    assert run("venv/bin/fusecl", "run", DIGITS, "-i", SEVEN).split()[-1] == "7"
