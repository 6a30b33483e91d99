"""Runs ONNX models on the device or with the evaluator, and compares their outputs."""

import json
import os
import pathlib
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

FULL = "FUSECL_TEST_FULL" in os.environ


class Refused(Exception):
    """The model was turned down, with this message."""


def read_tensor(path: pathlib.Path) -> np.ndarray:
    return numpy_helper.to_array(onnx.load_tensor(path))


def numbered(folder: pathlib.Path, stem: str) -> list[pathlib.Path]:
    return sorted(folder.glob(f"{stem}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))


def write_inputs(folder: pathlib.Path, inputs: Sequence[np.ndarray]) -> list[pathlib.Path]:
    for k, array in enumerate(inputs):
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"input_{k}.pb")
    return numbered(folder, "input")


def execute(command: list[str]) -> subprocess.CompletedProcess[str]:
    """It may refuse, with status 1, but not crash."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    refuses = done.returncode == 1 and done.stderr.startswith("fusecl: ") and "Sanitizer" not in done.stderr
    if done.returncode and not refuses:
        raise RuntimeError(f"status {done.returncode}: {done.stderr}")
    return done


def run_files(
    model: pathlib.Path, inputs: Sequence[pathlib.Path], on_device: bool, options: Sequence[str] = ()
) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as out:
        if on_device:
            command = [os.environ["FUSECL"], "run", str(model), "-o", out, "--format", "pb", *options]
            command += [word for path in inputs for word in ("-i", str(path))]
        else:
            command = [f"{os.environ['FUSECL_BUILD']}/tests/evaluate", str(model), out, *map(str, inputs)]
        done = execute(command)
        if done.returncode:
            raise Refused(done.stderr)
        return [read_tensor(path) for path in numbered(pathlib.Path(out), "output")]


def run(
    model: onnx.ModelProto, inputs: Sequence[np.ndarray], on_device: bool, options: Sequence[str] = ()
) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        onnx.save(model, folder / "model.onnx")
        return run_files(folder / "model.onnx", write_inputs(folder, inputs), on_device, options)


def evaluate_in_turn(
    model: onnx.ModelProto, requests: Sequence[Sequence[np.ndarray]]
) -> tuple[list[list[np.ndarray]], int]:
    """Each request's outputs in one session, or none if it was refused; and how many lowerings they took."""
    with tempfile.TemporaryDirectory() as name:
        onnx.save(model, f"{name}/model.onnx")
        folders, words = [pathlib.Path(name, str(k)) for k in range(len(requests))], []
        for folder, inputs in zip(folders, requests, strict=True):
            folder.mkdir()
            words += ["--", str(folder), *map(str, write_inputs(folder, inputs))]
        done = execute([f"{os.environ['FUSECL_BUILD']}/tests/evaluate", f"{name}/model.onnx", *words[1:]])
        return [list(map(read_tensor, numbered(folder, "output"))) for folder in folders], int(done.stdout)


def run_peer(model: onnx.ModelProto, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    """With ONNX Runtime, node by node as the model is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def plan(model: onnx.ModelProto, *options: str) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile() as file:
        onnx.save(model, file.name)
        return json.loads(
            subprocess.check_output([os.environ["FUSECL"], "plan", file.name, "--json", *options])
        )


def compare(got: Sequence[np.ndarray], want: Sequence[np.ndarray], rtol: float, atol: float) -> None:
    """Types, shapes and integers must be equal."""
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for a, b in zip(got, want, strict=True):
        if "float" in b.dtype.name:
            tolerance = max(rtol, 2**-6) if b.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), tolerance, atol)
        else:
            np.testing.assert_array_equal(a, b)
