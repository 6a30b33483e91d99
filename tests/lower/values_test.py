"""Kinds of fault that give a silently wrong result. A case returns pairs of a value and what it must be."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import runner
from support.graph import Graph, noise

f16, f32, i64 = np.float16, np.float32, np.int64
CASES = []


def case(build):
    CASES.append(build)


def softmax(x, axis):
    raised = np.exp(x - x.max(axis, keepdims=True))
    return raised / raised.sum(axis, keepdims=True)


@case
def outputs_that_are_read_again(g):
    a, w = noise(5, 19), noise(19, 21)
    x = g.input(a)
    product = g.MatMul(x, w)
    active = g.Relu(product)
    wanted = np.maximum(a @ w, 0)
    return [(product, a @ w), (active, wanted), (g.ReduceSum(active, keepdims=0), wanted.sum())]


@case
def outputs_that_only_rename(g):
    a = noise(1, 6, 1)
    x = g.input(a)
    return [(g.Reshape(x, [2, 3]), a.reshape(2, 3)), (g.Identity(x), a), (g.Identity(f32([3])), f32([3]))]


@case
def each_padding_keeps_its_own_value(g):
    x = g.input(np.full((1, 1, 2), -4, f32))
    padded = g.Pad(x, [0, 0, 1, 0, 0, 1])
    return [
        (g.MaxPool(padded, kernel_shape=[2]), f32([[[0, -4, 0]]])),
        (g.MaxPool(x, kernel_shape=[2], pads=[1, 1]), f32([[[-4, -4, -4]]])),
        (g.AveragePool(padded, kernel_shape=[2]), f32([[[-2, -4, -2]]])),
        (g.Conv(g.Add(x, 5.0), f32([[[1, 1]]]), pads=[1, 1]), f32([[[1, 2, 1]]])),
        (g.Conv(g.Pad(x, [0, 0, 1, 0, 0, 0], 7.0), f32([[[1, 1]]]), pads=[1, 0]), f32([[[7, 3, -8]]])),
    ]


@case
def constants_at_the_ends_of_their_types(g):
    chosen = g.input([True, False])
    floats = [np.inf, -np.inf, np.nan, np.finfo(f32).max, np.finfo(f32).tiny]
    ends = [*map(f32, floats), f16(65504), i64(-(2**63)), i64(2**63 - 1), np.int32(-(2**31))]
    ends += [np.uint64(2**64 - 1), np.uint32(2**32 - 1), np.int8(-128)]
    return [(g.Where(chosen, end, end.dtype.type(1)), np.array([end, 1], end.dtype)) for end in ends]


@case
def integers_are_never_floats(g):
    big, small = i64([2**62 + 1, -7, 7]), np.uint8([0, 100, 255])
    x, y = g.input(big), g.input(small)
    return [
        (g.Add(x, 2**40), big + 2**40),
        (g.Div(x, 2), i64([2**61, -3, 3])),
        (g.Mod(x, 4), big % 4),
        (g.ReduceMax(x, keepdims=0), big.max()),
        (g.Clip(y, np.uint8(10), np.uint8(200)), small.clip(10, 200)),
        (g.Add(y, y), small + small),
    ]


@case
def empty_tensors(g):
    a = noise(2, 3)
    nothing = g.Relu(g.input(noise(0, 3)))
    return [
        (nothing, noise(0, 3)),
        (g.Concat(nothing, g.input(a), nothing, axis=0), a),
        (g.ReduceSum(nothing, [0], keepdims=0), np.zeros(3, f32)),
        (g.ReduceMax(nothing, keepdims=0), f32(-np.inf)),
        (g.MatMul(g.Transpose(nothing), nothing), np.zeros((3, 3), f32)),
    ]


@case
def booleans_are_zero_or_one_in_every_lane(g):
    a = noise(67)
    x = g.input(a)
    flags = g.Not(g.Greater(x, 0.0))
    return [
        (g.Cast(flags, to=TensorProto.INT8), np.int8(a <= 0)),
        (
            g.Cast(g.Xor(flags, g.Cast(g.Mul(x, 256.0), to=TensorProto.BOOL)), to=TensorProto.FLOAT),
            f32(a > 0),
        ),
        (g.Equal(flags, True), a <= 0),
    ]


@case
def narrow_types_round_in_mid_kernel(g):
    x = g.input(f32([2049, 257, 1e6]))
    there_and_back = [
        g.Cast(g.Cast(x, to=to), to=TensorProto.FLOAT) for to in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    ]
    wrapped = g.Cast(g.Cast(g.input([257, -1]), to=TensorProto.UINT8), to=TensorProto.INT64)
    exact = [g.Sub(y, x) for y in there_and_back]
    return [(exact[0], f32([-1, 0, np.inf])), (exact[1], f32([-1, -1, -576])), (wrapped, i64([1, 255]))]


@case
def prime_extents_leave_no_remainder_out(g):
    a = noise(37, 131)
    x = g.input(a)
    return [(g.Softmax(x, axis=axis), softmax(a, axis)) for axis in (0, 1)]


@case
def spare_lanes_stay_out(g):
    a, w, v = noise(7, 3), noise(3, 5), noise(5, 6)
    y = g.MatMul(g.input(a), w)
    signs = g.Div(y, g.Abs(y))  # 0 / 0 in a lane that only pads the five columns
    return [(g.MatMul(signs, v), np.sign(a @ w) @ v), (g.Softmax(y), softmax(a @ w, 1))]


@case
def slices_that_run_backwards_or_past_the_end(g):
    a = noise(10)
    x = g.input(a)
    bounds = [(0, 5, -1), (-1, -(2**63), -1), (2**63 - 1, 2, -3), (-99, 2**63 - 1, 4), (3, 9, 2**63 - 1)]
    return [(g.Slice(x, [start], [end], [0], [step]), a[start:end:step]) for start, end, step in bounds]


@case
def negative_indices_count_from_the_end(g):
    a = noise(3, 4)
    x, at, changed = g.input(a), g.input([[-1, -3]]), a.copy()
    changed[-1, -3] = 9
    return [
        (g.Gather(x, at), a[[[-1, -3]], :]),
        (g.GatherElements(x, at, axis=1), a[:1, [-1, -3]]),
        (g.GatherND(x, at), a[-1:, -3]),
        (g.ScatterND(x, at, [9.0]), changed),
    ]


@case
def statistics_far_from_zero(g):
    x, ones = g.input(f32([[[80000, 80001, 80002, 80003]]])), np.ones(4, f32)
    wanted = f32([[[-1.5, -0.5, 0.5, 1.5]]]) / np.sqrt(f32(1.25001))
    return [
        (g.LayerNormalization(x, ones), wanted),
        (g.InstanceNormalization(x, [1.0], [0.0]), wanted),
        (g.GroupNormalization(x, [1.0], [0.0], num_groups=1), wanted),
        (g.Softmax(x), softmax(f32([[[0, 1, 2, 3]]]), 2)),
        (g.Softplus(x), g.feeds[x]),
    ]


@case
def ties_round_to_even(g):
    x = g.input(f32([0.5, 1.5, 2.5, -2.5]))
    return [(g.Round(x), f32([0, 2, 2, -2])), (g.QuantizeLinear(x, 1.0, np.int8(1)), np.int8([1, 3, 3, -1]))]


@case
def means_of_large_integers(g):
    rows = i64([[2**63 - 1] * 3, [-(2**63)] * 3, [9, -1, -1], [-9, 1, 1], [5, 5, -2]])
    return [
        (g.ReduceMean(g.input(np.int32([2**31 - 1, 2**31 - 3]))), np.int32([2**31 - 2])),
        (g.ReduceMean(g.input(np.uint64([2**64 - 1, 2**64 - 3]))), np.uint64([2**64 - 2])),
        (g.ReduceMean(g.input(rows), [1], keepdims=0), i64([2**63 - 1, -(2**63), 2, -2, 2])),
    ]


@case
def a_nan_has_a_position(g):
    x = g.input(f32([[[np.nan, np.nan, 1, np.nan, -np.inf, -np.inf]]]))
    return [
        (g.MaxPool(x, kernel_shape=[2], strides=[2], results=2)[1], i64([[[0, 3, 4]]])),
        (g.ArgMax(x, axis=2), i64([[[0]]])),
        (g.ArgMin(x, axis=2, select_last_index=1), i64([[[3]]])),
        (g.Hardmax(x), f32([[[1, 0, 0, 0, 0, 0]]])),
    ]


@case
def an_infinity_reaches_only_what_it_is_part_of(g):
    inf = np.inf
    spike, ones = f32([[[1, inf, 1]]]), np.ones((1, 1, 3), f32)
    x = g.input(spike)
    linear = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    grid = f32([[[[-1, 0], [1, 0]]]])
    return [
        (g.ConvTranspose(x, ones, strides=[2]), f32([[[1, 1, inf, inf, inf, 1, 1]]])),
        (g.ConvTranspose(x, ones[..., :2], dilations=[2]), f32([[[1, inf, 2, inf, 1]]])),
        (g.ConvTranspose(g.input(ones), spike), f32([[[1, inf, inf, inf, 1]]])),
        (g.Resize(x, None, None, [1, 1, 5], **linear), f32([[[1, inf, inf, inf, 1]]])),
        (g.GridSample(g.Unsqueeze(x, [0]), grid, align_corners=1), f32([[[[1, 1]]]])),
        (g.CumSum(x, 2), f32([[[1, inf, inf]]])),
        (g.Trilu(x, upper=0), f32([[[1, 0, 0]]])),
    ]


@case
def constant_powers_at_the_ends_of_the_line(g):
    ends = f32([-np.inf, -0.0, 0, np.inf, np.nan, -2])
    x, exponents = g.input(ends), f32([0.5, -0.5, 0, 1, -1, 2, 3, -3, 1.5, np.inf, np.nan])
    with np.errstate(all="ignore"):
        powers = [(g.Pow(x, e), f32([np.power(base, np.full(2, e))[0] for base in ends])) for e in exponents]
        inverses = [(g.Reciprocal(y), 1 / wanted) for y, wanted in powers]  # these show the signs of zeros
        return [
            (g.Concat(*ys, axis=0), np.concatenate(wanted))
            for ys, wanted in [zip(*powers, *inverses, strict=True)]
        ]


@case
def pads_that_take_more_than_there_is(g):
    return [
        (g.Pad(g.input(noise(0)), [-1, 3], 7.0), f32([7, 7])),
        (g.Pad(g.input(noise(0)), [-1, 1], mode="edge"), noise(0)),
        (g.Pad(g.input(noise(2)), [4, -3], g.input(f32(7))), f32([7, 7, 7])),
    ]


@case
def loops_of_no_passes_still_have_shapes(g):
    row, nothing = g.input(noise(5)), g.input(noise(0, 3))
    trip, step, stuck = Graph("trip"), Graph("step"), Graph("stuck")
    _, going = trip.input(i64(0)), trip.input(True)
    looped = g.Loop(g.input(i64(0)), True, body=trip.finish(trip.Identity(going), trip.Relu(row)))
    entry = step.input(noise(3))
    body = step.finish(step.Concat(entry, row, axis=0))
    scanned = g.Scan(nothing, body=body, num_scan_inputs=1, scan_output_axes=[1])
    count, going = stuck.input(i64(0)), stuck.input(True)
    body = stuck.finish(stuck.Identity(going))
    body.output.append(helper.make_tensor_value_info(stuck.Gather(nothing, count), TensorProto.FLOAT, [3]))
    return [(looped, noise(0, 5)), (scanned, noise(8, 0)), (g.Loop(0, True, body=body), noise(0, 3))]


@pytest.mark.parametrize(
    "build, on_device", [(b, False) for b in CASES] + [(b, True) for b in CASES[:: 1 if runner.FULL else 2]]
)
def test_values(build, on_device):
    g = Graph()
    values, wanted = zip(*build(g), strict=True)
    got = runner.run(g.model(*values), list(g.feeds.values()), on_device)
    runner.compare(got, [np.asarray(x) for x in wanted], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, 1)])
def test_softmax_has_the_meaning_of_its_opset(opset, axes):
    g, a = Graph(), noise(2, 3, 4)
    x = g.input(a)
    got = runner.run(
        g.model(g.Softmax(x, axis=1), g.LogSoftmax(x, axis=1), opset=opset), [a], on_device=False
    )
    runner.compare(got, [softmax(a, axes), np.log(softmax(a, axes))], rtol=1e-5, atol=1e-6)
