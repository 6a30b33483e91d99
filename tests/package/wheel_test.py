"""What `./dev wheel` and `pip install` give, in an environment of its own. It builds the library again."""

import pathlib
import re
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
feeds = {{session.get_inputs()[0].name: numpy.load({str(SEVEN)!r})}}
print(session.run(None, feeds)[0])
assert fusecl.__version__ == importlib.metadata.version("fusecl")
(backend,) = importlib.metadata.entry_points(group="torch_dynamo_backends", name="fusecl")
assert importlib.util.find_spec(backend.module)
product = fusecl.Session({str(DIGITS)!r}, matmul="clblast").plan(feeds)
assert "clblast" in str(product)

import fusecl.provider, onnxruntime
name = fusecl.provider.get_ep_name()
onnxruntime.register_execution_provider_library(name, fusecl.provider.get_library_path())
session = onnxruntime.InferenceSession({str(DIGITS)!r}, providers=[name], enable_fallback=False)
print(session.get_providers()[0], session.run(None, feeds)[0])
"""


def test_a_wheel_runs_the_demo(tmp_path, monkeypatch):
    def run(*argv):
        return subprocess.check_output(argv, cwd=tmp_path, text=True)

    monkeypatch.delenv("PYTHONPATH")
    subprocess.run(["./dev", "wheel"], check=True)
    (wheel,) = pathlib.Path("build/wheel").absolute().glob("fusecl-*-py3-none-manylinux*.whl")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--only-binary", ":all:", wheel, "onnxruntime")
    for path in tmp_path.glob("venv/lib/*/site-packages/fusecl/native/*"):
        for name, place in re.findall(r"(\S+) => (\S+)", run("ldd", path)):
            assert place.startswith(str(tmp_path)) or re.match(r"lib(c|m|z|gcc_s|stdc\+\+)\.so", name)
    assert run("venv/bin/python", "-c", PROGRAM) == "[7]\nFuseclExecutionProvider [7]\n"
    assert run("venv/bin/fusecl", "run", DIGITS, "-i", SEVEN).split()[-1] == "7"
