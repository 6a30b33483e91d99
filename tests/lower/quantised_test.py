"""Quantised weights stay narrow on the device, and give ONNX Runtime's results."""

import ml_dtypes
import numpy as np
import pytest
from support import runner
from support.graph import Graph, noise

K, N = 640, 248
SCALE, u8, i8 = np.float32(0.02), np.uint8, np.int8


def codes(kind, *shape):
    """Small ones, since ONNX Runtime's sums of two products saturate at 16 bits on some CPUs."""
    return np.random.default_rng(shape).integers(0, 8, shape).astype(kind)


def scales(*shape):
    return noise(*shape) / 100 + SCALE


def matrix_with_one_scale(g, rows):
    return g.MatMul(g.input(noise(rows, K)), g.DequantizeLinear(codes(u8, K, N), SCALE, u8(3)))


def transposed_matrix_with_a_scale_for_each_row(g, rows):
    weights = g.DequantizeLinear(codes(i8, N, K), scales(N), codes(i8, N), axis=0)
    return g.Relu(g.Gemm(g.input(noise(rows, K)), weights, noise(N), transB=1))


def matrix_on_the_left(g, rows):
    return g.MatMul(g.DequantizeLinear(codes(i8, N, K), SCALE), g.input(noise(K, rows)))


def matrix_with_two_readers(g, rows):
    table = g.DequantizeLinear(codes(i8, N, K), SCALE)
    return g.Add(*(g.Gemm(g.input(noise(rows, K) + k), table, transB=1) for k in range(2)))


def blocks_of_bytes(g, rows):
    weights = g.DequantizeLinear(codes(i8, K, N), scales(K // 32, N), axis=0, block_size=32)
    return g.MatMul(g.input(noise(rows, K)), weights)


def blocks_of_nibbles(g, rows):
    zeros = codes(ml_dtypes.int4, K // 32, N)
    weights = g.DequantizeLinear(
        codes(ml_dtypes.int4, K, N), scales(K // 32, N), zeros, axis=0, block_size=32
    )
    return g.MatMul(g.input(noise(rows, K)), weights)


def half_precision_matrix(g, rows):
    return g.MatMul(g.input(noise(rows, K)), g.Cast(noise(K, N).astype(np.float16), to=1))


def embedding(g, rows):
    return g.Gather(g.DequantizeLinear(codes(i8, N, K), scales(N), axis=0), g.input(codes(np.int64, rows)))


def convolution(g, rows):
    weights = g.DequantizeLinear(codes(i8, 64, 32, 3, 3), scales(64), axis=0)
    return g.Conv(g.input(noise(1, 32, rows, 8)), weights, pads=[1] * 4)


def depthwise_convolution(g, rows):
    weights = g.DequantizeLinear(codes(i8, 512, 1, 5, 5), scales(512), axis=0)
    return g.Conv(g.input(noise(1, 512, rows, 4)), weights, pads=[2] * 4, group=512)


def dynamic_product(g, rows):
    x, scale, zero = g.DynamicQuantizeLinear(g.input(noise(rows, K)), results=3)
    return g.Mul(g.Cast(g.MatMulInteger(x, codes(i8, K, N), zero, codes(i8, N)), to=1), scale)


def linear_product(g, rows):
    x, weights = g.input(codes(u8, rows, K)), codes(u8, K, N)
    return g.QLinearMatMul(x, 0.25, u8(4), weights, 0.25, u8(3), 1.0, u8(128))


def linear_convolution(g, rows):
    x, weights, bias = g.input(codes(u8, 1, 32, rows, 8)), codes(i8, 64, 32, 3, 3), codes(np.int32, 64)
    return g.QLinearConv(x, 0.25, u8(4), weights, 0.25, i8(0), 2.0, u8(128), bias, pads=[1] * 4)


def four_bit_product(g, rows):
    weights, zeros = codes(u8, N, K // 32, 16) * 31, codes(u8, N, K // 64) * 29
    operands = g.input(noise(rows, K)), weights, scales(N, K // 32), zeros
    return g.MatMulNBits(*operands, K=K, N=N, bits=4, block_size=32, domain="com.microsoft")


def product_with_levels(g, rows):
    operands = g.input(noise(rows, K)), codes(u8, N * K // 2) * 31, scales(N * K // 64)
    return g.MatMulBnb4(*operands, K=K, N=N, block_size=64, quant_type=1, domain="com.microsoft")


def four_bit_embedding(g, rows):
    operands = codes(ml_dtypes.int4, N, K), g.input(codes(np.int64, rows)), scales(N, K // 32)
    return g.GatherBlockQuantized(*operands, block_size=32, domain="com.microsoft")


def fused_dynamic_product(g, rows):
    operands = g.input(noise(rows, K)), codes(i8, K, N), scales(N), codes(i8, N)
    return g.DynamicQuantizeMatMul(*operands, domain="com.microsoft")


def linear_gemm(g, rows):
    operands = g.input(codes(u8, rows, K)), 0.25, u8(4), codes(i8, N, K), scales(N), codes(i8, N)
    return g.QGemm(*operands, transB=1, domain="com.microsoft")


FORMS = [
    matrix_with_one_scale,
    transposed_matrix_with_a_scale_for_each_row,
    matrix_on_the_left,
    matrix_with_two_readers,
    blocks_of_bytes,
    blocks_of_nibbles,
    half_precision_matrix,
    embedding,
    convolution,
    depthwise_convolution,
    dynamic_product,
    linear_product,
    linear_convolution,
    four_bit_product,
    product_with_levels,
    four_bit_embedding,
    fused_dynamic_product,
    linear_gemm,
]


@pytest.mark.parametrize("schedule", ["cpu", "mali"])
@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("form", FORMS)
def test_weights_stay_narrow(form, rows, schedule):
    g = Graph()
    model = g.model(form(g, rows))
    plan = runner.plan(model, "--schedule", schedule)
    in_file = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    assert plan["weight_bytes"] <= 1.2 * in_file
    assert plan["activation_bytes"] <= 8 * sum(x.size for x in g.feeds.values()) + 4 * rows * N + 2048


@pytest.mark.parametrize("rows", [1, 9] if runner.FULL else [9])
@pytest.mark.parametrize("form", FORMS)
def test_results(form, rows):
    g = Graph()
    model = g.model(form(g, rows))
    got = runner.run(model, list(g.feeds.values()), on_device=True)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("opset", [21, 23])
def test_the_type_of_the_division(opset, on_device):
    """From opset 23 it is the scale's, or `precision`. Before that it is float32, as in ONNX Runtime."""
    g, x = Graph(), noise(512) * 12
    cases = [(np.float16, np.float16, np.float16 if opset >= 23 else np.float32, {})]
    if opset >= 23:
        cases += [
            (np.float32, np.float16, np.float16, {}),
            (np.float32, ml_dtypes.bfloat16, ml_dtypes.bfloat16, {}),
            (np.float16, np.float16, np.float32, {"precision": 1}),
            (np.float32, np.float32, np.float16, {"precision": 10}),
        ]
    outputs, want = [], []
    for given, scale, division, attributes in cases:
        outputs.append(g.QuantizeLinear(g.input(x.astype(given)), scale(0.01), np.int16(1), **attributes))
        quotient = x.astype(given).astype(division) / scale(0.01).astype(division)
        want.append(np.rint(quotient.astype(np.float32)).astype(np.int16) + 1)
    got = runner.run(g.model(*outputs, opset=opset), list(g.feeds.values()), on_device)
    runner.compare(got, want, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
def test_quotients_at_the_very_edge_of_a_code(kind):
    """The device multiplies by a reciprocal and keeps the codes as floats, which must change no bit."""
    g, want, results = Graph(), [], []
    for scale in np.float32([0.05555798, 3, np.nextafter(np.float32(2), 0) / 64]):
        ties = np.arange(-300.5, 300, dtype=np.float32) * scale
        near = (ties.view(np.int32) + np.c_[-2:3].astype(np.int32)).view(np.float32)
        x = np.append(near, np.float32([np.inf, -np.inf, 3e38, -3e38, 1e-40, -0.0, np.nan]))
        codes = g.QuantizeLinear(g.input(x), scale, kind(7))
        results += [codes, g.DequantizeLinear(codes, scale, kind(7))]
        with np.errstate(over="ignore"):
            exact = np.clip(np.rint(x / scale) + 7, np.iinfo(kind).min, np.iinfo(kind).max)
        exact[np.isnan(exact)] = 0
        want += [exact.astype(kind), (exact - 7) * scale]
    got = runner.run(g.model(*results), list(g.feeds.values()), on_device=True)
    runner.compare(got, want, 0, 0)
    assert [np.signbit(a).tolist() for a in got] == [np.signbit(a).tolist() for a in want]
