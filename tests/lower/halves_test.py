"""Where a model of float16 or bfloat16 is rounded, and where it is not."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import runner
from support.graph import Graph, noise

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
f16, f32 = np.float16, np.float32


def layer_norm(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), [-1]), f16(1e-5))))


def check(g, cases, on_device, options=()):
    values, wanted = zip(*cases, strict=True)
    got = runner.run(g.model(*values), list(g.feeds.values()), on_device, options)
    runner.compare(got, [np.asarray(x) for x in wanted], rtol=0, atol=0)


@pytest.mark.parametrize("options", [None, (), ("--no-fuse",)][: 3 if runner.FULL else 2])
def test_what_leads_to_a_sum_or_a_norm_may_pass_the_largest_half(options):
    g, scale = Graph(), f16(2**-8)
    x, signs = g.input(np.full((1, 128), 1024, f16)), g.input(f16([[-3000, 3000]]))
    total = g.ReduceSum(x)
    moved = g.Concat(g.Identity(g.Reshape(total, [1])), f16([256]), axis=0)
    cases = [
        (total, f16([[np.inf]])),
        (g.Mul(moved, scale), f16([512, 1])),
        (g.MatMul(total, [[scale]]), f16([[512]])),
        (g.Mul(g.MatMul(x, np.ones((128, 1), f16)), scale), f16([[512]])),
        (g.Mul(g.ReduceSum(g.feeds[x]), scale), f16([[512]])),
        (g.Cast(total, to=TensorProto.FLOAT), f32([[2**17]])),
        (g.Mul(g.Cast(total, to=TensorProto.FLOAT16), scale), f16([[np.inf]])),
        (layer_norm(g, signs), f16([[-1, 1]])),
        (g.LayerNormalization(g.Mul(signs, f16(100)), f16([1, 1])), f16([[-1, 1]])),
    ]
    check(g, cases, options is not None, options or ())


def test_a_sum_of_bfloat16_keeps_its_digits():
    g = Graph()
    x = g.input(np.array([256, 1], BFLOAT16))
    rest = g.Sub(g.ReduceSum(x), np.array(256, BFLOAT16))
    check(g, [(rest, np.array([1], BFLOAT16))], on_device=False)


def test_halves_lie_between_products():
    def activation_bytes(kind):
        g, w = Graph(), noise(32, 32, 1, 1).astype(kind)
        x = g.input(noise(1, 32, 64, 64).astype(kind))
        for _ in range(2):
            x = g.MaxPool(g.Relu(g.Add(g.Conv(x, w), kind(1))), kernel_shape=[2, 2])
        return runner.plan(g.model(g.Conv(x, w)), "--schedule", "mali")["activation_bytes"]

    assert activation_bytes(f16) <= 0.55 * activation_bytes(f32)
