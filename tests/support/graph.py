"""ONNX graphs written as formulas: `g.Relu(g.Add(g.input(x), 1.5))`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


class Graph:
    """An operand is a value's name, None, or a constant: Python's floats are float32, and its ints int64."""

    def __init__(self, prefix: str = ""):
        self.prefix = prefix  # keeps a subgraph's names apart
        self.proto = onnx.GraphProto(name="test")
        self.feeds: dict[str, np.ndarray] = {}

    def input(self, example: Any, dims: list[Any] | None = None) -> str:
        name, array = f"{self.prefix}x{len(self.feeds)}", np.asarray(example)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.proto.input.append(helper.make_tensor_value_info(name, kind, dims or array.shape))
        self.feeds[name] = array
        return name

    def operand(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64 and type(value) in (float, list):
            array = array.astype(np.float32)
        name = f"{self.prefix}c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*operands: Any, results: int = 1, **attributes: Any) -> Any:
            names = [f"{self.prefix}v{len(self.proto.node)}_{k}" for k in range(results)]
            self.proto.node.append(
                helper.make_node(op, list(map(self.operand, operands)), names, **attributes)
            )
            return names if results > 1 else names[0]

        return add

    def finish(self, *outputs: str) -> onnx.GraphProto:
        self.proto.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return self.proto

    def model(self, *outputs: str, opset: int = 21) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.finish(*outputs), opset_imports=opsets, ir_version=10)
