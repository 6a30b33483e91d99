"""Small language models on the device, in conversations of prompts, single tokens and small batches."""

import fusecl
import numpy as np
import pytest
from onnx import TensorProto
from support import runner
from support.graph import Graph, noise

MS = {"domain": "com.microsoft"}
HEADS, SHARED, SIZE, WORDS = 6, 2, 16, 1501
WIDTH = HEADS * SIZE
TURNS = [
    (1, 0, 20),
    (1, 20, 1),
    (1, 75, 1),
    (3, 33, 1),
    (1, 40, 5),
    (2, 0, 9),
    (1, 3, 1),
]  # batch, past, new


def linear(g, x, rows, columns):
    return g.MatMul(x, noise(rows, columns) / np.float32(np.sqrt(rows)))


def grouped(g, q, k, v, pasts, mask):
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=TensorProto.INT32)
    return g.GroupQueryAttention(
        q, k, v, *pasts, last, total, num_heads=HEADS, kv_num_heads=SHARED, results=3, **MS
    )


def spelled_out(g, q, k, v, pasts, _):
    """As PyTorch exports it, with a factor on both the queries and the keys."""
    q, k, v = (g.Transpose(g.Reshape(x, [0, 0, -1, SIZE]), perm=[0, 2, 1, 3]) for x in (q, k, v))
    presents = [g.Concat(past, x, axis=2) for past, x in zip(pasts, (k, v), strict=True)]
    copies = [1, 1, HEADS // SHARED, 1, 1]
    k, v = (g.Reshape(g.Expand(g.Unsqueeze(x, [2]), copies), [0, HEADS, -1, SIZE]) for x in presents)
    scores = g.MatMul(g.Mul(q, 0.5), g.Mul(g.Transpose(k, perm=[0, 1, 3, 2]), 0.5))
    return g.Reshape(g.Transpose(g.MatMul(g.Softmax(scores), v), perm=[0, 2, 1, 3]), [0, 0, WIDTH]), *presents


def tied_floats(g, ids):
    table = g.operand(noise(WORDS, WIDTH))
    return g.Gather(table, ids), lambda x: g.MatMul(x, g.Transpose(table))


def tied_codes(g, ids):
    codes = g.operand(np.uint8(noise(WORDS, WIDTH // 32, 16) * 127 + 128))
    scales, sizes = g.operand(noise(WORDS, WIDTH // 32) / 8), {"block_size": 32, "bits": 4, **MS}
    x = g.GatherBlockQuantized(g.Reshape(codes, [WORDS, -1]), ids, scales, **sizes)
    return x, lambda x: g.MatMulNBits(x, codes, scales, K=WIDTH, N=WORDS, **sizes)


def request(batch, past, new):
    ids = np.int64((noise(batch, new) + 1) * WORDS / 2)
    ids[0, -1] = WORDS - 1  # which is in the vector that packing moves back
    arrays = ids, np.ones((batch, past + new), np.int64), *noise(2, batch, SHARED, past, SIZE)
    return {f"x{k}": x for k, x in enumerate(arrays)}


def decoder(attend, embed):
    g, cache = Graph(), ["batch", SHARED, "past", SIZE]
    dims = ["batch", "new"], ["batch", "total"], cache, cache
    ids, mask, *pasts = map(g.input, request(*TURNS[0]).values(), dims)
    x, unembed = embed(g, ids)
    normal = g.LayerNormalization(x, noise(WIDTH))
    q, k, v = (
        linear(g, normal, WIDTH, WIDTH),
        *g.Split(linear(g, normal, WIDTH, 64), axis=2, num_outputs=2, results=2),
    )
    y, *presents = attend(g, q, k, v, pasts, mask)
    normal = g.LayerNormalization(g.Add(x, y), noise(WIDTH))
    gated = g.Mul(g.Sigmoid(linear(g, normal, WIDTH, 1536)), linear(g, g.Neg(normal), WIDTH, 1536))
    return g.model(unembed(linear(g, gated, 1536, WIDTH)), *presents)


def session_for(model, schedule="cpu"):
    return fusecl.Session(model.SerializeToString(), schedule=schedule, matmul="generated")


@pytest.mark.parametrize("schedule", ["cpu", "mali", "adreno", "intel", "amd"] if runner.FULL else ["cpu"])
@pytest.mark.parametrize(("attend", "embed"), [(grouped, tied_codes), (spelled_out, tied_floats)])
def test_conversation(attend, embed, schedule):
    model = decoder(attend, embed)
    session = session_for(model, schedule)
    for turn in TURNS:
        feeds = request(*turn)
        runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("schedule", ["cpu", "adreno"])
@pytest.mark.parametrize(("embed", "bits"), [(tied_floats, 32), (tied_codes, 5)])
def test_a_tied_table_is_held_once(embed, bits, schedule):
    g = Graph()
    x, unembed = embed(g, g.input([[3, 5]]))
    plan = runner.plan(g.model(unembed(x)), "--schedule", schedule, "--matmul", "generated")
    assert 1 <= plan["weight_bytes"] / (WORDS * WIDTH * bits / 8) < 1.1


@pytest.mark.parametrize("attend", [grouped, spelled_out])
def test_a_token_reads_the_cache_in_one_launch_and_copies_none_of_it(attend):
    session, past = session_for(decoder(attend, tied_floats)), 1000
    short, long = (session.plan(request(1, rows, 1)) for rows in (100, 100 + past))
    grown = [b.bytes_moved - a.bytes_moved for a, b in zip(short.steps, long.steps, strict=True)]
    cache = 2 * SHARED * past * SIZE * 4
    assert cache <= max(grown) <= sum(grown) < 1.1 * cache
    assert len(long.steps) < len(session.plan(request(1, 100, 50)).steps)
