"""What opsets 28 and 29 added, which neither ONNX's installed cases nor ONNX Runtime cover."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from support import runner
from support.graph import Graph, noise

f16, f32, i8, u8 = np.float16, np.float32, np.int8, np.uint8
CASES = []


def case(build):
    CASES.append(build)


@case
def elementwise(g):
    a, b = noise(2, 3), noise(6).reshape(2, 3)
    x, y, tiny = g.input(a), g.input(b), g.input(f32([1e-3]))
    codes, amounts = g.input(i8([-8, -8, -8, 8, 100])), i8([1, 8, -1, -1, 1])
    rest = g.Mod(g.input(f32([0, -4, -1, 1])), f32([-2, 2, np.inf, np.inf]))
    return [
        (g.SwiGLU(x, y, alpha=2.0), a / (1 + np.exp(-2 * a)) * b),
        (g.GeGLU(x, y), a * f32(1 + np.vectorize(math.erf)(a / math.sqrt(2))) / 2 * b),
        (g.Mul(g.Log1p(g.Expm1(tiny)), 1000.0), f32([1])),
        (g.BitShift(codes, amounts, direction="RIGHT"), i8([-4, -1, -1, 0, 50])),
        (g.BitShift(codes, amounts, direction="LEFT"), i8([-16, 0, 0, 0, -56])),
        (g.Reciprocal(rest), f32([-np.inf, np.inf, 0, 1])),
    ]


@case
def products(g):
    a, w, bias, groups = noise(4, 3), noise(5, 3, 2), noise(5, 2), np.int32([[0, 4], [2, 2], [1, 3], [4, 0]])
    x, chosen = g.input(a), np.einsum("mk,mskn->msn", a, w[groups])
    return [
        (g.GroupedMatMul(x, w, g.input(groups), bias), chosen + bias[groups]),
        (g.GroupedMatMul(x, w.swapaxes(1, 2), groups, transB=1), chosen),
        (g.Gemm(g.input(w), a, transA=1, transB=1), w.swapaxes(1, 2) @ a.T),
        (g.Gemm(g.input(a[0]), w[0], bias[0], transA=1), a[0] @ w[0] + bias[0]),
    ]


@case
def totals_and_means(g):
    a, row = noise(7, 2) * 200, f32([-np.inf, -np.inf, 0, np.inf, np.inf, np.nan])
    whole = g.input(np.int32([2**31 - 1, -2, 5]))
    return [
        (g.LogCumSumExp(g.input(a)), np.logaddexp.accumulate(a)),
        (g.LogCumSumExp(g.input(row)), row),
        (g.ScatterElements(g.input(f32([1, 2])), [0, 0], [2.0, 6.0], reduction="mean"), f32([3, 2])),
        (
            g.ScatterND(whole, [[0], [1]], np.int32([2**31 - 1, -1]), reduction="mean"),
            np.int32([2**31 - 1, -2, 5]),
        ),
        (g.MeanVarianceNormalization(g.input(f32([1, 3])), axes=[0], epsilon=1.0), f32([-0.5, 0.5])),
        (g.HammingWindow(3, periodic=0), f32([0.08, 1, 0.08])),
    ]


@case
def rearrangements(g):
    a = noise(1, 3, 4, 6)
    return [(g.DepthToSpace(g.SpaceToDepth(g.input(a), blocksize=2, mode="CRD"), blocksize=2, mode="CRD"), a)]


@case
def packing(g):
    cases = []
    for radix, size, word in (8, 1, u8), (32, 1, np.uint32), (3, 5, u8), (5, 27, np.uint32):
        codes = np.random.default_rng(radix).integers(0, radix, 61, u8)
        bits, width = (radix**size - 1).bit_length(), np.dtype(word).itemsize
        number = sum(int(code) * radix ** (i % size) << i // size * bits for i, code in enumerate(codes))
        length = math.ceil(math.ceil(61 / size) * bits / 8 / width) * width
        words = np.frombuffer(number.to_bytes(length, "little"), word)[:, None]
        form = {"bits": bits} if size == 1 else {"radix": radix, "group_size": size}
        kind = TensorProto.UINT8 if word is u8 else TensorProto.UINT32
        cases.append((g.Pack(g.input(codes[:, None]), axis=0, output_type=kind, **form), words))
        cases.append((g.Unpack(g.input(words), 61, axis=0, **form), codes[:, None]))
    return cases


@case
def gguf_blocks(g):
    def decoded(name, count, *fields):
        block = np.concatenate([np.ravel(field).view(u8) for field in fields])
        return g.DequantizePacked(g.input(np.tile(block, 2)), format=f"gguf:{name}", shape=[2, count])

    codes = np.random.default_rng(0).integers(0, 16, (4, 2, 32), u8)
    nibbles, first = codes[:, 0] | codes[:, 1] << 4, codes[0, 0]
    factors = u8([[1, 20, 33, 63, 17, 40, 63, 5], [9, 0, 62, 31, 48, 2, 35, 60]])
    early, late = factors[:, :4] | factors[:, 4:] >> 4 << 6, factors[0, 4:] & 15 | factors[1, 4:] << 4
    parts = 0.5 * f32(factors[0, :, None]) * codes.reshape(8, 32) - 2 * f32(factors[1, :, None])
    cases = [
        (decoded("q4_0", 32, f16(0.5), first[:16] | first[16:] << 4), 0.5 * (f32(first) - 8)),
        (decoded("q8_0", 32, f16(-3), nibbles[0]), -3 * f32(nibbles[0].view(i8))),
        (decoded("q4_k", 256, f16([0.5, 2]), early, late, nibbles), parts.ravel()),
    ]
    return [(y, np.stack([block, block])) for y, block in cases]


@case
def states(g):
    a, w = noise(1, 2, 3), noise(2, 1, 2)
    padded = np.pad(a, [(0, 0), (0, 0), (4, 0)])
    filtered, rest = g.CausalConvWithState(g.input(a), w, dilation=4, results=2)
    q, k, v = noise(1, 3, 2), noise(1, 3, 2) + 1, noise(1, 3, 6)
    heads = {"q_num_heads": 1, "kv_num_heads": 1, "v_num_heads": 2}
    y, _, history = g.LinearAttention(
        *map(g.input, (q, k, v)), update_rule="linear", scale=1.0, results=3, **heads
    )
    sums = np.einsum("bti,bthj->bthij", k, v.reshape(1, 3, 2, 3)).cumsum(1)
    return [
        (filtered, padded[..., :3] * w[..., 0] + a * w[..., 1]),
        (rest, padded[..., 3:]),
        (y, np.einsum("bti,bthij->bthj", q, sums).reshape(v.shape)),
        (history, sums),
    ]


@pytest.mark.parametrize("on_device", [False, True] if runner.FULL else [False])
@pytest.mark.parametrize("build", CASES)
def test_values(build, on_device):
    g = Graph()
    values, wanted = zip(*build(g), strict=True)
    got = runner.run(g.model(*values, opset=29), list(g.feeds.values()), on_device)
    runner.compare(got, wanted, rtol=1e-5, atol=1e-6)
