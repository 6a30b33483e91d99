"""ONNX's own operator cases, from the installed package, at ONNX's tolerances.

All run with the evaluator. On the device, where each compiles kernels, they are sampled.
"""

import json
import pathlib
import re
import zlib

import onnx
import pytest
from support import runner

from lower import sizes

DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
CASES = [
    case
    for suite in ("node", "pytorch-converted", "pytorch-operator")
    for case in sorted((DATA / suite).iterdir())
]
LINES = pathlib.Path(__file__).with_name("known.txt").read_text().splitlines()
KNOWN = [line.split()[:2] for line in LINES if line and not line.startswith("#")]
SAMPLE = [case for case in CASES if runner.FULL or zlib.crc32(case.name.encode()) % 96 == 0]


def with_free_dimensions(case, folder):
    model = onnx.load(case / "model.onnx")
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def check(case, on_device, folder=None):
    data = case / "test_data_set_0"
    verdict = next(
        (verdict for verdict, names in KNOWN if re.fullmatch(f"test_({names})", case.name)), "passes"
    )
    inputs = runner.numbered(data, "input")
    if verdict == "refused":  # by its inputs if it is training, and else before they are read
        with pytest.raises(runner.Refused, match="not supported|unsupported operators"):
            runner.run_files(case / "model.onnx", inputs if "training" in case.name else [], on_device)
        return
    model = with_free_dimensions(case, folder) if folder else case / "model.onnx"
    got = runner.run_files(model, inputs, on_device)
    want = [runner.read_tensor(path) for path in runner.numbered(data, "output")]
    stated = json.loads((case / "data.json").read_text()) if (case / "data.json").exists() else {}
    rtol, atol = stated.get("rtol", 1e-3), stated.get("atol", 1e-7)
    if verdict == "differs":
        with pytest.raises(AssertionError):
            runner.compare(got, want, rtol, atol)
    else:
        runner.compare(got, want, rtol, 1e-4 if verdict == "rounds" else atol)


def test_every_line_of_the_list_names_a_case():
    assert len(CASES) > 1600
    for _, names in KNOWN:
        assert any(re.fullmatch(f"test_({names})", case.name) for case in CASES), names


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_evaluator(case):
    check(case, on_device=False)


@pytest.mark.parametrize("case", CASES if runner.FULL else CASES[::4], ids=lambda case: case.name)
def test_evaluator_with_free_dimensions(case, tmp_path):
    check(case, on_device=False, folder=tmp_path)


@pytest.mark.parametrize("case", CASES if runner.FULL else CASES[::24], ids=lambda case: case.name)
def test_evaluator_at_other_sizes(case):
    """However often it is lowered, a session gives what a model of each fixed size does."""
    if any(verdict == "refused" and re.fullmatch(f"test_({names})", case.name) for verdict, names in KNOWN):
        pytest.skip("it is refused")
    model, inputs = onnx.load(case / "model.onnx"), runner.numbered(case / "test_data_set_0", "input")
    requests = sizes.stretched(list(map(runner.read_tensor, inputs)), case.name)
    results, _ = runner.evaluate_in_turn(sizes.declared(model, requests), requests)
    for request, got in zip(requests, results, strict=True):
        sizes.check(model, request, got)


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.name)
def test_device(case):
    check(case, on_device=True)
