"""Small files that ask for a great deal. Each is refused by name, under a cap on memory."""

import os
import re
import resource

import numpy as np
import onnx
import pytest
from onnx import helper
from support import runner
from support.command import fusecl
from support.graph import Graph, noise

CASES = []


def refused(words, slow=False):
    """A slow one takes most of a second to reach its limit, or longer to write."""
    marks = pytest.mark.skipif(slow and not runner.FULL, reason="slow")
    return lambda build: CASES.append(pytest.param(build, words, id=build.__name__, marks=marks)) or build


def body(step, *state):
    g = Graph(f"{step.__name__}_")
    g.input(0)
    return g.finish(g.Identity(g.input(True)), *step(g, *map(g.input, state)))


def unrolled(g, step, x, depth=7):
    """Loops of eight passes in one another. Each has a state that grows, and so is lowered in line."""

    def growing(g, x, trail):
        x = unrolled(g, step, x, depth - 1) if depth > 1 else step(g, x)[0]
        return [x, g.Concat(trail, [0.0], axis=0)]

    growing.__name__ = f"depth{depth}"
    return g.Loop(8, None, x, [0.0], body=body(growing, noise(2), noise(1)), results=2)[0]


def filled(g, *shape):
    return g.Expand(g.input(np.float32(1)), list(shape))


@refused("limit is 10")
def rank(g):
    return g.Unsqueeze(g.input(noise(2)), list(range(10)))


@refused("limit of 250000 nodes", slow=True)
def nodes(g):
    x = g.input(noise(2))
    for _ in range(250001):
        x = g.Neg(x)
    return x


@refused("elements")
def elements(g):
    return g.Tile(filled(g, 2**20, 2**20), [2**20, 2**20])


@refused("overflows")
def size_that_overflows(g):
    return g.Pad(g.input(noise(2)), [2**63 - 1, 2**63 - 1])


@refused("bytes")
def tensor_bytes(g):
    return g.Neg(filled(g, 2**20, 2**19))


@refused("bytes")
def constant_bytes(g):
    return g.Add(g.Cast(g.Range(0, 2**39, 1), to=1), g.input(np.float32(1)))


@refused("limit")
def constant_that_doubles(g):
    x = g.operand([1.0, 2.0])
    for _ in range(60):
        x = g.Concat(x, g.Sin(x), axis=0)
    return x


@refused("limit")
def constant_folding(g):
    def fold(g, x):
        return [g.Sin(g.MatMul(x, x))]

    return unrolled(g, fold, noise(32, 32))


@refused("limit")
def loop_trips(g):
    def negate(g, x):
        return [g.Neg(x)]

    return g.Loop(2**62, None, g.input(noise(2)), body=body(negate, noise(2)))


@refused("limit", slow=True)
def loop_that_never_ends(g):
    def negate(g, x):
        return [g.Neg(x)]

    return g.Loop(None, True, g.input(noise(2)), body=body(negate, noise(2)))


@refused("limit", slow=True)
def loops_in_loops(g):
    def inner(g, x):
        return [g.Softmax(x)]

    return unrolled(g, inner, g.input(noise(2)))


@refused("limit")
def state_that_grows_for_ever(g):
    def grow(g, x):
        return [g.Concat(x, [0.0], axis=0)]

    return g.Loop(2**40, None, g.input(noise(2)), body=body(grow, noise(2)))


@refused("limit", slow=True)
def loop_with_a_wide_body(g):
    def join(g, x):
        return [g.Sum(*[x] * 20000)]

    return unrolled(g, join, g.input(noise(2)))


@refused("limit", slow=True)
def loop_over_long_names(g):
    def named(g, x):
        y = g.Neg(x)
        g.proto.node[-1].name = "n" * 2**20
        return [y]

    return unrolled(g, named, g.input(noise(2)))


@refused("limit", slow=True)
def loop_that_keeps_nothing(g):
    def idle(g, x):
        for _ in range(20000):
            g.Neg(x)
        return [x]

    return unrolled(g, idle, g.input(noise(2)))


@refused("limit", slow=True)
def scan_steps(g):
    inner = Graph("inner_")
    return g.Scan(filled(g, 2**30, 2), num_scan_inputs=1, body=inner.finish(inner.Neg(inner.input(noise(2)))))


@refused("limit")
def recurrent_steps(g):
    return g.LSTM(filled(g, 2**30, 1, 2), noise(1, 8, 2), noise(1, 8, 2), hidden_size=2)


@refused("limit", slow=True)
def many_transforms(g):
    x = filled(g, 1, 4093, 2)
    for _ in range(20000):
        x = g.DFT(x)
    return x


@refused("limit")
def shape_of_a_billion_entries(g):
    return g.Reshape(g.input(noise(2)), g.Range(0, 2**30, 1))


@refused("limit", slow=True)
def index_that_grows(g):
    x = g.input(noise(6, 35))
    for _ in range(100000):
        x = g.Reshape(g.Transpose(x), [6, 35])
    return g.Loop(2**40, None, x, body=body(lambda g, x: [g.Neg(x)], noise(6, 35)))


@refused("limit")
def shape_from_a_vast_constant(g):
    return g.Reshape(g.input(noise(2)), g.ReduceMax(g.Mod(g.Range(0, 2**39, 1), 3)))


@refused("limit", slow=True)
def loop_that_asks_the_device(g):
    inner = Graph("inner_")
    inner.input(0)
    inner.input(True)
    x = inner.Abs(inner.input(np.float32(1)))
    return g.Loop(None, True, g.input(np.float32(1)), body=inner.finish(inner.Greater(x, -1.0), x))


@refused("cycle")
def cycle(g):
    return g.Neg(g.Add(g.input(noise(2)), "v1_0"))


@refused("needs 400 bytes|has 8 bytes")
def data_shorter_than_its_shape(g):
    y = g.Neg(noise(2))
    g.proto.initializer[0].dims[0] = 100
    return y


@refused("functions expand past the limit", slow=True)
def functions_that_double(g):
    for depth in range(50):
        op = {"op_type": f"F{depth - 1}", "domain": "com.microsoft"} if depth else {"op_type": "Neg"}
        calls = [helper.make_node(inputs=[a], outputs=[b], **op) for a, b in ("xt", "ty")]
        g.functions.append(helper.make_function("com.microsoft", f"F{depth}", ["x"], ["y"], calls, []))
    return g.F49(g.input(noise(2)), domain="com.microsoft")


@refused("limit", slow=True)
def calls_with_long_names(g):
    y = functions_that_double(g)
    g.proto.node[0].name = "n" * 2**20
    return y


def cap_memory():
    if "sanitize" not in os.environ["FUSECL_BUILD"]:  # which reserves terabytes
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


@pytest.mark.parametrize("build, words", CASES)
def test_refusal(build, words, tmp_path):
    g = Graph()
    g.functions = []
    model = g.model(build(g))
    model.functions.extend(g.functions)
    onnx.save(model, tmp_path / "model.onnx")
    assert re.search(words, fusecl(f"bench {tmp_path}/model.onnx", 1, preexec_fn=cap_memory, timeout=120))
