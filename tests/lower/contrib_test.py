"""ONNX Runtime's own operators, which its quantisers and optimisers write, give its results."""

import itertools
import pathlib
import re

import ml_dtypes
import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as peer
from support import runner
from support.graph import Graph, noise

MS, u8, i8, i32, f16 = {"domain": "com.microsoft"}, np.uint8, np.int8, np.int32, np.float16
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
FORMS, SPELLED_OUT = [], []


def form(build):
    """It returns outputs to compare with ONNX Runtime's."""
    return FORMS.append(build) or build


def spelled_out(build):
    """For operators that ONNX Runtime cannot run on a CPU. It returns pairs: one, and its like in ONNX's."""
    return SPELLED_OUT.append(build) or build


def codes(kind, *shape, bits=None):
    limits = ml_dtypes.iinfo(kind)
    low, end = (0, 2**bits) if bits else (limits.min, limits.max + 1)
    return np.random.default_rng(shape).integers(low, end, shape).astype(kind)


def weights(kind, *shape):
    """Small ones, since ONNX Runtime's sums of two products saturate at 16 bits on some CPUs."""
    return codes(kind, *shape, bits=6)


def scales(*shape):
    return noise(*shape) / 100 + np.float32(0.02)


def quantised(g, kind, *shape, scale=0.0213):
    """An input, with its scale and zero point."""
    return g.input(codes(kind, *shape)), scale, kind(len(shape) + 7)


@form
def sums_and_products_of_codes(g):
    for op, kind in itertools.product((g.QLinearAdd, g.QLinearMul), (u8, i8)):
        a, b = quantised(g, kind, 2, 3, 5), quantised(g, kind, 3, 1, scale=0.01171)
        yield op(*a, *b, 0.03719, kind(5), **MS)


@form
def activations_of_codes(g):
    for kind in (u8, i8):
        x = quantised(g, kind, 4, 9)
        yield g.QLinearSigmoid(*x, 1 / 256, kind(0), **MS)
        yield g.QLinearLeakyRelu(*x, 0.0171, kind(3), alpha=0.3, **MS)
        yield g.QLinearLeakyRelu(*x[:2], None, 0.0171, None, **MS)


@form
def softmax_of_codes(g):
    for opset, axis in ((12, {"axis": 1}), (13, {"axis": 1}), (12, {}), (13, {})):
        yield g.QLinearSoftmax(*quantised(g, u8, 2, 3, 5), 1 / 256, u8(0), opset=opset, **axis, **MS)
    yield g.QLinearSoftmax(*quantised(g, i8, 3, 7), 1 / 256, i8(-128), opset=13, **MS)


@form
def pools_of_codes(g):
    for last, kind in enumerate((u8, i8)):
        x = *quantised(g, kind, 2, 5, 6, 7), 0.01931, kind(3)
        yield g.QLinearGlobalAveragePool(*x, channels_last=last, **MS)
        yield g.QLinearAveragePool(*x, channels_last=last, count_include_pad=last, **WINDOW, **MS)
        yield g.QLinearAveragePool(*x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, **MS)
        yield g.NhwcMaxPool(x[0], **WINDOW, **MS)


@form
def joins_and_choices_of_codes(g):
    for kind in (u8, i8):
        a, b = quantised(g, kind, 2, 3), quantised(g, kind, 2, 1, scale=0.0371)
        yield g.QLinearConcat(0.0213, kind(9), *a, *b, a[0], 0.00731, kind(1), axis=-1, **MS)
        yield g.QLinearWhere(g.input(noise(4, 1, 3) > 0), *a, *b, 0.0291, kind(4), **MS)


@form
def gemm_of_codes(g):
    for turn_a, turn_b in itertools.product((0, 1), (0, 1)):
        a = quantised(g, u8, *((7, 3) if turn_a else (3, 7)))
        b = weights(i8, *((5, 7) if turn_b else (7, 5))), scales(5), weights(i8, 5)
        turns = {"transA": turn_a, "transB": turn_b}
        yield g.QGemm(*a, *b, codes(i32, 5, bits=10), 0.0771, u8(100), alpha=0.7, **turns, **MS)
        yield g.QGemm(*a, b[0], 0.02, i8(1), **turns, **MS)


@form
def convolution_of_codes_with_channels_last(g):
    x, filters = quantised(g, u8, 1, 5, 6, 3), (weights(i8, 4, 3, 3, 2), scales(4), i8(0))
    bias = codes(i32, 4, bits=10)
    yield g.QLinearConv(*x, *filters, 0.2371, u8(9), bias, channels_last=1, **WINDOW, **MS)


@form
def conversions(g):
    for kind in (u8, np.int16, np.uint16, ml_dtypes.int4):
        parameters = scales(3), codes(kind, 3)
        x = g.QuantizeLinear(g.input(noise(3, 4)), *parameters, axis=0, **MS)
        yield g.DequantizeLinear(x, *parameters, axis=0, **MS)


@form
def products_of_codes_to_floats(g):
    x, a = g.input(noise(2, 3, 8)), g.input(codes(u8, 2, 3, 8))
    for kind in (u8, i8):
        b = weights(kind, 8, 5)
        yield g.DynamicQuantizeMatMul(x, b, 0.02, **MS)
        yield g.DynamicQuantizeMatMul(x, b, scales(5), weights(kind, 5), noise(5), **MS)
        yield g.MatMulIntegerToFloat(a, b, 0.03, 0.02, **MS)
        yield g.MatMulIntegerToFloat(a, b, 0.03, scales(5), u8(99), weights(kind, 5), noise(5), **MS)


@form
def lstm_of_codes(g):
    x = g.input(noise(3, 2, 5))
    for direction, ways, each in (("forward", 1, ()), ("bidirectional", 2, (16,))):
        matrices = (weights(i8, ways, depth, 16) - i8(32) for depth in (5, 4))
        state = noise(ways, 32), None, noise(ways, 2, 4), -noise(ways, 2, 4), noise(ways, 12)
        zeros, scale = np.zeros((ways, *each), i8), scales(ways, *each)
        operands = x, *matrices, *state, scale, zeros, scale / 2, zeros
        yield from g.DynamicQuantizeLSTM(*operands, hidden_size=4, direction=direction, results=3, **MS)


@form
def products_with_blocks(g):
    x = g.input(noise(3, 40))
    for bits in (2, 4, 8):
        b, sizes = (
            (codes(u8, 5, 3, 2 * bits), scales(5, 3)),
            {"K": 40, "N": 5, "bits": bits, "block_size": 16},
        )
        yield g.MatMulNBits(x, *b, weight_prepacked=0, **sizes, **MS)
        yield g.MatMulNBits(x, *b, codes(u8, 5, -(-3 * bits // 8)), None, noise(5), **sizes, **MS)
    yield g.MatMulNBits(x, codes(u8, 5, 3, 8), scales(15), noise(15) + 8, **sizes | {"bits": 4}, **MS)


@form
def products_with_levels(g):
    """Blocks cross rows, and the last byte is half used."""
    for kind in (0, 1):
        b = codes(u8, 88), noise(11)
        yield g.MatMulBnb4(g.input(noise(2, 3, 25)), *b, K=25, N=7, block_size=16, quant_type=kind, **MS)


@form
def gathers_from_blocks(g):
    ids = g.input(np.array([[0, -1, 2], [4, 40, -41]]))
    for kind, (gathered, blocked) in itertools.product((ml_dtypes.int4, ml_dtypes.uint4), ((0, 1), (1, 0))):
        shape, blocks = ((5, 40), (5, 3)) if blocked else ((40, 5), (3, 5))
        table = codes(kind, *shape), ids, scales(*blocks)
        axes = {"gather_axis": gathered, "quantize_axis": blocked, "block_size": 16}
        yield g.GatherBlockQuantized(*table, **axes, **MS)
        yield g.GatherBlockQuantized(*table, codes(kind, *blocks), **axes, **MS)
    for bits in (2, 4, 8):
        table = codes(u8, 5, 6 * bits), ids, scales(5, 3)
        yield g.GatherBlockQuantized(*table, bits=bits, block_size=16, **MS)
        yield g.GatherBlockQuantized(*table, codes(u8, 5, -(-3 * bits // 8)), bits=bits, block_size=16, **MS)


@form
def gelus(g):
    x = g.input(noise(2, 3, 5) * 4)
    yield from (op(x, **MS) for op in (g.Gelu, g.FastGelu, g.QuickGelu))
    yield from (op(x, noise(5), **MS) for op in (g.BiasGelu, g.FastGelu))
    yield g.QuickGelu(x, alpha=0.5, **MS)


@form
def turned_products(g):
    x = g.input(noise(3, 3, 3, 3))
    for turns in itertools.product((0, 1), repeat=4):
        named = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), turns, strict=True))
        yield g.FusedMatMul(x, noise(81).reshape(3, 3, 3, 3), alpha=0.5, **named, **MS)
    yield g.FusedMatMul(g.input(noise(4)), noise(2, 5, 4), transA=1, transB=1, **MS)
    yield g.TransposeMatMul(x, noise(5, 3), transB=1, **MS)


@form
def activated_gemms(g):
    operands = g.input(noise(3, 4)), noise(5, 4), noise(5)
    for name, parameters in {
        "Relu": "",
        "Softplus": "",
        "Elu": "alpha",
        "ThresholdedRelu": "alpha",
        "HardSigmoid": "alpha beta",
        "ScaledTanh": "alpha beta",
        "ParametricSoftplus": "alpha beta",
        "Selu": "alpha gamma",
    }.items():
        named = {f"activation_{key}": 0.3 + k for k, key in enumerate(parameters.split())}
        yield g.FusedGemm(*operands, transB=1, alpha=2.0, beta=0.5, activation=name, **named, **MS)


@form
def activated_convolutions(g):
    operands = g.input(noise(1, 4, 5, 6)), noise(6, 2, 3, 2)
    yield g.FusedConv(
        *operands, noise(6), g.input(noise(1, 6, 3, 6)), group=2, activation="Relu", **WINDOW, **MS
    )
    yield g.FusedConv(*operands, None, g.input(noise(1, 6, 3, 6)), group=2, **WINDOW, **MS)
    for name, values in (("Clip", [-0.5, 0.25]), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])):
        yield g.FusedConv(*operands, group=2, activation=name, activation_params=values, **MS)


@form
def norms_of_rows(g):
    """The values are so small that the default epsilon matters."""
    x, skip, bias = g.input(noise(2, 3, 8) / 1000), g.input(noise(3, 8) / 1000), noise(8) / 1000
    gamma, beta = noise(8) + 2, noise(16)[:8]
    yield g.SimplifiedLayerNormalization(x, gamma)
    yield from g.SimplifiedLayerNormalization(x, noise(3, 8), axis=1, epsilon=0.01, results=2)
    yield g.SkipLayerNormalization(x, skip, gamma, **MS)
    yield from g.SkipLayerNormalization(x, skip, gamma, beta, bias, epsilon=1e-6, results=4, **MS)
    yield g.SkipSimplifiedLayerNormalization(x, skip, gamma, **MS)
    yield from g.SkipSimplifiedLayerNormalization(x, skip, gamma, bias, results=4, **MS)


@form
def norm_of_halves(g):
    x, skip = g.input(noise(2, 3, 8).astype(f16)), g.input(noise(1, 3, 8).astype(f16))
    yield from g.SkipLayerNormalization(x, skip, noise(8).astype(f16), results=4, **MS)[::3]


@form
def norms_of_embeddings(g):
    words, segments = g.input(codes(i32, 2, 5, bits=3)), g.input(codes(i32, 2, 5, bits=1))
    mask, places = g.input(i32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])), g.input(codes(i32, 1, 5, bits=2))
    shapes = (8, 6), (7, 6), (2, 6), (6,), (6,)
    tables = [noise(*shape) + k for k, shape in enumerate(shapes)]
    yield from g.EmbedLayerNormalization(words, segments, *tables, mask, results=3, **MS)
    yield from g.EmbedLayerNormalization(
        words, None, *tables[:2], None, *tables[3:], None, places, results=2, **MS
    )
    tables, parameters = [codes(u8, *shape) for shape in shapes], (*scales(5), *codes(u8, 5))
    yield from g.QEmbedLayerNormalization(words, segments, *tables, mask, *parameters, results=2, **MS)


@form
def spectrum_of_a_matrix(g):
    yield g.STFT(g.input(noise(2, 20)), 4, noise(8), 8)


@spelled_out
def mean_of_codes(g):
    x = quantised(g, u8, 2, 5, 7)
    want = g.QuantizeLinear(g.ReduceMean(g.DequantizeLinear(*x), [0, 2], keepdims=0), 0.0171, u8(3))
    yield g.QLinearReduceMean(*x, 0.0171, u8(3), axes=[0, 2], keepdims=0, **MS), want


@spelled_out
def sum_of_codes_without_zero_points(g):
    a, b = quantised(g, i8, 2, 5)[:2], quantised(g, i8, 5, scale=0.01171)[:2]
    want = g.QuantizeLinear(g.Add(g.DequantizeLinear(*a), g.DequantizeLinear(*b)), 0.03719, i8(0))
    yield g.QLinearAdd(*a, None, *b, None, 0.03719, **MS), want


@spelled_out
def layers_of_transformers(g):
    x, bias, matrix = g.input(noise(2, 3, 8)), noise(8), noise(8, 8)
    yield g.BiasAdd(x, bias, g.Neg(g.Abs(x)), **MS), g.Sub(g.Add(x, bias), g.Abs(x))
    left, right = g.Split(g.Add(x, bias), axis=2, num_outputs=2, results=2)
    yield g.BiasSplitGelu(x, bias, **MS), g.Mul(left, g.Gelu(right))
    yield g.GemmFastGelu(x, matrix, bias, **MS), g.Gelu(g.Add(g.MatMul(x, matrix), bias), approximate="tanh")


@spelled_out
def layers_with_channels_last(g):
    def last(y):
        return g.Transpose(y, perm=[0, 2, 3, 1])

    x, filters, affine = g.input(noise(2, 6, 5, 4)), noise(4, 3, 3, 2), (noise(6), noise(12)[:6])
    want = g.Conv(x, filters, noise(4), group=2, **WINDOW)
    yield g.NhwcConv(last(x), last(filters), noise(4), group=2, **WINDOW, **MS), last(want)
    want = g.GroupNormalization(x, *affine, num_groups=3)
    yield g.GroupNorm(x, *affine, groups=3, activation=0, channels_last=0, **MS), want
    yield g.GroupNorm(last(x), *affine, groups=3, activation=1, **MS), last(g.Mul(want, g.Sigmoid(want)))
    for skip in (noise(2, 6), noise(2, 6).reshape(2, 1, 1, 6)):
        total = g.Add(g.Add(x, skip.reshape(2, 6, 1, 1)), noise(6).reshape(6, 1, 1))
        got = g.SkipGroupNorm(last(x), *affine, skip, noise(6), groups=3, activation=0, results=2, **MS)
        yield from zip(
            got, map(last, (g.GroupNormalization(total, *affine, num_groups=3), total)), strict=True
        )


def check(model, peers_model, feeds, on_device):
    got = runner.run(model, list(feeds.values()), on_device)
    for ours, theirs in zip(got, runner.run_peer(peers_model, feeds), strict=True):
        tolerance = 2e-3 if theirs.dtype == f16 else 1e-4
        runner.compare([ours], [theirs], rtol=tolerance, atol=tolerance / 10)


def places(builds, sampled):
    """Each with the evaluator, and on the device too unless the run is sampled and leaves it out."""
    return [
        (b, on_device)
        for b in builds
        for on_device in (False, True)
        if runner.FULL or not on_device or b in sampled
    ]


@pytest.mark.parametrize(("build", "on_device"), places(FORMS, [products_with_levels, norms_of_embeddings]))
def test_results(build, on_device):
    g = Graph()
    model = g.model(*build(g))
    check(model, model, g.feeds, on_device)


@pytest.mark.parametrize(("build", "on_device"), places(SPELLED_OUT, []))
def test_results_as_spelled_out(build, on_device):
    ours, theirs = Graph(), Graph()
    model = ours.model(*(pair[0] for pair in build(ours)))
    peers_model = theirs.model(*(pair[1] for pair in build(theirs)))
    for node in [node for node in peers_model.graph.node if node.domain]:
        peers_model.graph.node.remove(node)
    check(model, peers_model, ours.feeds, on_device)


def test_each_operator_has_all_its_attributes():
    """A graph that a session saves spells out every default."""
    manual = pathlib.Path("docs/operators.md").read_text()
    rows = dict(re.findall(r"^\| com\.microsoft::(\w+) \| 1 \| (.*?) \|", manual, re.MULTILINE))
    schemas = {s.name: s for s in peer.get_all_operator_schema() if s.domain == "com.microsoft"}
    lacking = {name: set(schemas[name].attributes) - set(listed.split()) for name, listed in rows.items()}
    assert len(lacking) > 30
    assert not {name: what for name, what in lacking.items() if what}


def test_a_product_with_levels_that_are_not_transposed():
    """With the identity for A, the two forms give B and its transpose."""
    g = Graph()
    b, sizes = (codes(u8, 24), noise(3)), {"K": 8, "N": 6, "block_size": 16, "quant_type": 1}
    outputs = [
        g.MatMulBnb4(g.input(np.eye(size, dtype=np.float32)), *b, transB=turned, **sizes, **MS)
        for turned, size in enumerate((6, 8))
    ]
    plain, transposed = runner.run(g.model(*outputs), list(g.feeds.values()), on_device=False)
    np.testing.assert_array_equal(plain, transposed.T)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda g, x: g.FusedConv(x, noise(1, 2, 1), activation="Clip", **MS), "must have 2 values for Clip"),
        (lambda g, x: g.FusedConv(x, noise(1, 2, 1), activation="Frob", **MS), "activation 'Frob'"),
        (lambda g, x: g.BiasSplitGelu(x, noise(3), **MS), "cannot be halved"),
        (lambda g, x: g.SkipLayerNormalization(x, noise(2, 4), noise(3), **MS), r"\[2,4\]"),
        (
            lambda g, x: g.QLinearConcat(1.0, u8(0), *quantised(g, u8, 2), x, axis=0, **MS),
            "come with a scale",
        ),
        (lambda g, x: g.QLinearSigmoid(*quantised(g, u8, 2), scales(2), **MS), "must have one element"),
        (lambda g, x: g.MatMulBnb4(x, u8([1, 2]), [1.0], K=3, N=1, block_size=16, quant_type=2, **MS), "FP4"),
        (lambda g, x: g.MatMulBnb4(x, u8([1]), [1.0], K=3, N=1, block_size=16, quant_type=1, **MS), "'B'"),
        (
            lambda g, x: g.MatMulNBits(
                x, codes(u8, 1, 1, 8), [1.0], K=3, N=1, block_size=16, weight_prepacked=1, **MS
            ),
            "packed for CUDA",
        ),
        (
            lambda g, x: g.EmbedLayerNormalization(
                i32([[0, 0, 0]]), None, *[noise(2, 3)] * 2, None, *[noise(3)] * 2, **MS
            ),
            "3 tokens, but embeddings for only 2 positions",
        ),
    ],
)
def test_refusals(build, words):
    g = Graph()
    model = g.model(build(g, g.input(noise(1, 2, 3))))
    with pytest.raises(runner.Refused, match=words):
        runner.run(model, list(g.feeds.values()), on_device=False)


def test_a_token_beyond_the_embeddings():
    g = Graph()
    tables = noise(4, 3), noise(2, 3), None, noise(3), noise(3)
    model = g.model(g.EmbedLayerNormalization(g.input(i32([[1, 4]])), None, *tables, **MS))
    with pytest.raises(runner.Refused, match="EmbedLayerNormalization"):
        runner.run(model, list(g.feeds.values()), on_device=True)
