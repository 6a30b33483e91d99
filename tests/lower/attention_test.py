"""Attention: ONNX's against its definition, and com.microsoft's against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto
from support import runner
from support.graph import Graph, noise

f32, i32 = np.float32, np.int32
CONTRIB = {"domain": "com.microsoft", "num_heads": 2}
KEYS = i32([[1, 1, 0, 1, 0], [0, 0, 1, 1, 1]])
MASKS = [None, KEYS, i32([3, 5]), i32([4, 5, 1, 2]), i32(noise(2, 5, 5) > 0) | i32(np.eye(5))]


def head(*values):
    return f32(values).reshape(1, 1, -1, 1)


@pytest.mark.parametrize("on_device", [False, True])
def test_hidden_keys_have_no_say(on_device):
    """Equal scores make each result the mean of the values that its query sees."""
    g = Graph()
    q, k, v = g.input(head(0, 0)), g.input(head(0, 0, 0, 0)), g.input(head(10, 20, 60, 110))
    stale = g.input(head(10, 20, 60, np.nan))
    cases = [
        (g.Attention(q, k, v, is_causal=1, softcap=2.0), head(10, 15)),
        (g.Attention(q, k, v, g.input([[True] * 4, [False] * 4])), head(50, 0)),
        (g.Attention(q, stale, v, f32([[0, 0, 0, -np.inf], [-np.inf] * 4])), head(30, 0)),
        (g.Attention(q, stale, stale, None, None, None, g.input([3]), is_causal=1), head(15, 30)),
        (g.Attention(q, k, v, None, None, None, [1], is_causal=1), head(0, 10)),
        (g.Attention(q, k, v, left_window_size=0, right_window_size=1), head(15, 40)),
    ]
    values, wanted = zip(*cases, strict=True)
    got = runner.run(g.model(*values, opset=25), list(g.feeds.values()), on_device)
    runner.compare(got, wanted, rtol=1e-5, atol=0)


def projected(g):
    x, w, b = g.input(noise(2, 5, 6)), noise(6, 24), noise(24)
    results = [g.Attention(x, w, b, mask, **CONTRIB) for mask in MASKS]
    results.append(g.Attention(x, w, b, KEYS * 0, mask_filter_value=-3e38, **CONTRIB))
    results.append(g.Attention(x, w, b, KEYS, None, noise(1, 2, 5, 5), scale=0.3, **CONTRIB))
    results.append(g.Attention(x, w, b, qkv_hidden_sizes=[6, 6, 12], unidirectional=1, **CONTRIB))
    past = g.input(noise(2, 2, 2, 3, 4))
    return results + g.Attention(x, w, b, i32([8, 6]), past, unidirectional=1, results=2, **CONTRIB)


def quantised(g):
    x, w = g.input(np.uint8(noise(2, 5, 6) * 100 + 128)), np.int8(noise(6, 24) * 60)
    scales, past = noise(24) / 400 + 0.01, g.input(noise(2, 2, 2, 3, 4))
    each = (x, w, noise(24), 0.01, scales, None, np.uint8(120), np.int8(noise(24) * 3), past)
    whole = g.QAttention(x, w, noise(24), 0.01, 0.02, KEYS, np.uint8(128), np.int8(1), **CONTRIB)
    return [whole, *g.QAttention(*each, unidirectional=1, results=2, **CONTRIB)]


def multi_head(g):
    q, k, v = g.input(noise(2, 3, 8)), g.input(noise(2, 5, 8)), g.input(noise(2, 5, 12))
    masks = [KEYS, i32([3, 5]), MASKS[-1][:, :3]]
    results = [g.MultiHeadAttention(q, k, v, noise(28), m, noise(2, 1, 3, 5), **CONTRIB) for m in masks]
    cached = g.input(noise(2, 2, 5, 4))
    results.append(g.MultiHeadAttention(q, cached, g.Neg(cached), noise(24), **CONTRIB))
    step = (q, g.Neg(q), g.Abs(q), noise(24), None, None, cached, g.Neg(cached))
    return results + g.MultiHeadAttention(*step, unidirectional=1, results=4, **CONTRIB)


def shared_buffers(g):
    """Three of each buffer's nine rows are the past."""
    buffers, results = [g.input(x) for x in noise(2, 4, 2, 9, 4)], []
    for count, beams in (1, None), (1, i32(noise(2, 2, 9) > 0)):
        step = [g.input(x) for x in noise(3, 4, count, 8)]
        results.append(
            g.MultiHeadAttention(
                *step, None, None, None, *buffers, g.input(i32([3])), beams, results=3, **CONTRIB
            )[0]
        )
    return results


@pytest.mark.parametrize("on_device", [False, True] if runner.FULL else [False])
@pytest.mark.parametrize("build", [projected, quantised, multi_head, shared_buffers])
def test_as_onnx_runtime(build, on_device):
    g = Graph()
    model = g.model(*build(g))
    for output in model.graph.output:  # ONNX Runtime infers no type for the scores
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    got = runner.run(model, list(g.feeds.values()), on_device)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2])
def test_a_shared_buffer_means_the_same_as_a_past_of_its_length(count):
    g, rows = Graph(), noise(2, 2, 2, 9, 4)
    x, w, b, options = (
        g.input(noise(2, count, 6)),
        noise(6, 24),
        noise(24),
        {"unidirectional": 1, "results": 2, **CONTRIB},
    )
    exact = g.Attention(x, w, b, None, g.input(rows[..., :3, :]), **options)
    roomy = g.Attention(
        x, w, b, None, g.input(rows), None, g.input(i32([3])), past_present_share_buffer=1, **options
    )
    y, present, *got = runner.run(g.model(*exact, *roomy), list(g.feeds.values()), on_device=False)
    runner.compare(got, [y, np.concatenate([present, rows[..., 3 + count :, :]], 3)], rtol=1e-6, atol=1e-7)
    with pytest.raises(
        runner.Refused, match=f"'past_sequence_length' is 9, but must be from 0 to {9 - count}"
    ):
        runner.run(g.model(), [*list(g.feeds.values())[:-1], i32([9])], on_device=False)


def test_packed_inputs_mean_the_same_as_separate_ones():
    g, packed = Graph(), noise(2, 5, 2, 3, 4)
    q, k, v = (g.input(packed[:, :, :, part].reshape(2, 5, 8)) for part in range(3))
    forms = [(q, k, v), (q, g.input(packed[:, :, :, 1:])), (g.input(packed),)]
    model = g.model(*(g.MultiHeadAttention(*inputs, **CONTRIB) for inputs in forms))
    apart, *together = runner.run(model, list(g.feeds.values()), on_device=False)
    runner.compare(together, [apart, apart], rtol=1e-6, atol=1e-7)
