"""ONNX's own runner drives fusecl.backend, over a sample of its cases: tests/conformance has them all."""

import pathlib
import re
import zlib

import fusecl.backend
import numpy as np
import onnx.backend.test
import pytest
from onnx import helper
from support import runner

LINES = pathlib.Path("tests/conformance/known.txt").read_text().splitlines()
KNOWN = "|".join(line.split()[1] for line in LINES if line and not line.startswith("#"))
NARROW = "test_cast_(FLOAT_to_INT4|UINT2_to_FLOAT|BFLOAT16_to_FLOAT)_cpu"
OPTIONS = {"device": fusecl.Device(cache=False)}


class Backend(fusecl.backend.Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **kwargs):
        return super().prepare(model, device, options=OPTIONS)


def is_sampled(name):
    chosen = zlib.crc32(name.removesuffix("_cpu").encode()) % (8 if runner.FULL else 96) == 0
    return re.fullmatch(NARROW, name) or chosen and not re.fullmatch(f"test_({KNOWN})_cpu|.*_cuda", name)


TestNodes = onnx.backend.test.BackendTest(Backend, __name__).test_cases["OnnxBackendNodeModelTest"]
for name in [name for name in vars(TestNodes) if name.startswith("test_") and not is_sampled(name)]:
    delattr(TestNodes, name)


def test_the_sample_is_run():
    assert fusecl.backend.supports_device("CPU") and not fusecl.backend.supports_device("CUDA")
    assert sum(name.startswith("test_") for name in vars(TestNodes)) > 12


def test_one_node():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    outputs = Backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 3]
    with pytest.raises(fusecl.NoDeviceError):
        Backend.run_node(node, [np.float32([1, 5]), np.float32(3)], "CUDA")
