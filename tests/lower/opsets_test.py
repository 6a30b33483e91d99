"""Operators whose form changed give ONNX Runtime's results on each side of the change."""

import numpy as np
import pytest
from support import runner
from support.graph import Graph, noise

ONES = np.ones(3, np.float32)
POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}

# The opsets of one form, and the form, over an input of 2 x 3 x 5 x 4.
FORMS = [
    ((11, 13), lambda g, x: g.Hardmax(x, axis=1)),
    ((12, 13), lambda g, x: g.Softmax(x)),
    ((12,), lambda g, x: g.Squeeze(g.Unsqueeze(x, axes=[0, -1]), axes=[0])),
    ((13,), lambda g, x: g.Squeeze(g.Unsqueeze(x, [0, -1]), [0])),
    ((12,), lambda g, x: g.ReduceSum(x, axes=[1])),
    ((13,), lambda g, x: g.ReduceSum(g.ReduceSum(x, [1]), noop_with_empty_axes=1)),
    ((17,), lambda g, x: g.ReduceMean(x, axes=[-1, 1], keepdims=0)),
    ((18,), lambda g, x: g.ReduceMean(x, [-1, 1], keepdims=0)),
    ((18,), lambda g, x: g.ReduceMax(g.Slice(x, [0], [0], [1]), [1])),
    ((12,), lambda g, x: g.Split(x, axis=2, split=[1, 4], results=2)[1]),
    ((13,), lambda g, x: g.Split(x, [1, 4], axis=2, results=2)[1]),
    ((17,), lambda g, x: g.Split(x, axis=3, results=2)[1]),
    ((18,), lambda g, x: g.Split(x, axis=2, num_outputs=2, results=2)[1]),
    ((9,), lambda g, x: g.Slice(x, starts=[1], ends=[99], axes=[2])),
    ((10,), lambda g, x: g.Slice(x, [-1], [-99], [2], [-2])),
    ((10,), lambda g, x: g.Clip(x, max=0.25)),
    ((11,), lambda g, x: g.Clip(x, None, 0.25)),
    ((10,), lambda g, x: g.Pad(x, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=7.0)),
    ((11,), lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0], 7.0)),
    ((18,), lambda g, x: g.Pad(x, [1, 2], 7.0, [-2])),
    ((7,), lambda g, x: g.Upsample(x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")),
    ((9,), lambda g, x: g.Upsample(x, [1.0, 1.0, 2.0, 1.5])),
    ((10,), lambda g, x: g.Resize(x, [1.0, 1.0, 2.0, 1.5], mode="linear")),
    ((11,), lambda g, x: g.Resize(x, np.float32([]), [1.0, 1.0, 2.0, 1.5], mode="linear")),
    ((18,), lambda g, x: g.Resize(x, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger")),
    ((13, 14), lambda g, x: g.Reshape(x, [0, -1])),
    ((14,), lambda g, x: g.Reshape(g.Slice(x, [0], [0], [1]), [0, 7], allowzero=1)),
    ((7, 9, 14), lambda g, x: g.BatchNormalization(x, noise(3), noise(3), noise(3), ONES)),
    ((7, 11), lambda g, x: g.Dropout(x, ratio=0.5)),
    ((12,), lambda g, x: g.Dropout(x, 0.5)),
    ((9,), lambda g, x: g.TopK(x, k=2, results=2)[1]),
    ((10,), lambda g, x: g.TopK(x, [2], results=2)[1]),
    ((11,), lambda g, x: g.TopK(x, [2], largest=0, results=2)[1]),
    ((10, 22), lambda g, x: g.MaxPool(x, **POOL, ceil_mode=1, dilations=[2, 1])),
    ((10, 22), lambda g, x: g.MaxPool(x, **POOL, ceil_mode=1, pads=[0, 0, 1, 1])),
    ((19,), lambda g, x: g.AveragePool(x, **POOL, dilations=[2, 1])),
    ((15,), lambda g, x: g.Shape(x, start=1, end=-1)),
    ((12,), lambda g, x: g.ArgMax(g.Sign(x), axis=2, select_last_index=1)),
    ((12,), lambda g, x: g.Add(x, g.Constant(value_floats=[1.0, 2.0, 3.0, 4.0]))),
    ((10,), lambda g, x: g.QuantizeLinear(x, 0.01, np.int8(3))),
    ((13,), lambda g, x: g.QuantizeLinear(x, [0.01, 0.02, 0.03], np.int8([1, 2, 3]))),
    ((7,), lambda g, x: g.Div(g.Cast(g.Mul(x, 50.0), to=7), -7)),
]
CASES = [(opset, form) for opsets, form in FORMS for opset in opsets]


@pytest.mark.parametrize(("opset", "form"), CASES)
def test_form(opset, form):
    g = Graph()
    model = g.model(form(g, g.input(noise(2, 3, 5, 4))), opset=opset)
    got = runner.run(model, list(g.feeds.values()), on_device=False)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-5, atol=1e-6)
