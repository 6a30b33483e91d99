"""Runs the fusecl command as from a shell, in the current folder."""

import os
import subprocess
from typing import Any

import numpy as np
import onnx
import onnx.parser


def save_model(path: str, graph: str) -> None:
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> graph ' + graph), path)


def fusecl(line: str, status: int = 0, cache: bool = False, **options: Any) -> str:
    """Returns standard output, or standard error where a failure is expected."""
    if not cache and status != 2 and line.startswith(("run ", "bench ")):
        line += " --no-cache"  # On PoCL, filling it doubles the time to compile.
    done = subprocess.run([os.environ["FUSECL"], *line.split()], capture_output=True, **options)
    assert done.returncode == status, done.stderr
    assert not (status and done.stdout)
    return (done.stderr if status else done.stdout).decode()


def result(line: str) -> np.ndarray:
    fusecl(f"run {line} -o out/nested")
    return np.load("out/nested/output_0.npy")
