"""An index that is out of range is an error, which names the node and the range."""

import os
import subprocess

import fusecl
import numpy as np
import onnx
import pytest
from support import runner
from support.graph import Graph, noise

DEVICE = fusecl.Device(cache=False)
X = noise(4, 3)


def embedding_norm(g, at):
    ids = g.Cast(g.Reshape(at, [1, 2]), to=onnx.TensorProto.INT32)
    return g.EmbedLayerNormalization(
        ids, None, X, X, None, noise(3), noise(3), results=2, domain="com.microsoft"
    )[0]


def recurrent(g, at):
    return g.RNN(
        noise(2, 2, 1),
        noise(1, 1, 1),
        noise(1, 1, 1),
        None,
        g.Cast(at, to=onnx.TensorProto.INT32),
        hidden_size=1,
    )


# Each takes two indices. The first and the last that are allowed follow it.
OPERATORS = [
    (lambda g, at: g.Gather(X, at), -4, 3),
    (lambda g, at: g.Gather(noise(1, 3), at), -1, 0),
    (lambda g, at: g.GatherElements(noise(5), at), -5, 4),
    (lambda g, at: g.GatherND(noise(6, 2), g.Reshape(at, [2, 1])), -6, 5),
    (lambda g, at: g.ScatterElements(noise(7), at, noise(2)), -7, 6),
    (lambda g, at: g.ScatterND(noise(8), g.Reshape(at, [2, 1]), noise(2), reduction="add"), -8, 7),
    (lambda g, at: g.TensorScatter(noise(2, 5, 1), noise(2, 2, 1), at), 0, 3),
    (
        lambda g, at: g.MaxUnpool(noise(1, 1, 2), g.Reshape(at, [1, 1, 2]), kernel_shape=[2], strides=[2]),
        0,
        3,
    ),
    (lambda g, at: g.NegativeLogLikelihoodLoss(noise(2, 3), at, ignore_index=-100), 0, 2),
    (lambda g, at: g.ReverseSequence(noise(3, 2), at), 0, 3),
    (lambda g, at: g.ReverseSequence(noise(1, 2), at), 0, 1),
    (
        lambda g, at: g.RotaryEmbedding(noise(1, 1, 2, 2), noise(5, 1), noise(5, 1), g.Reshape(at, [1, 2])),
        0,
        4,
    ),
    (lambda g, at: g.RoiAlign(noise(1, 1, 2, 2), np.ones((2, 4), np.float32), at, sampling_ratio=1), 0, 0),
    (embedding_norm, 0, 3),
    (recurrent, 0, 2),
]


def named(g, *outputs):
    model = g.model(*outputs, opset=24)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def test_each_operator_holds_its_indices_to_their_range():
    g = Graph()
    outputs = [build(g, g.input([first, last])) for build, first, last in OPERATORS]
    session = fusecl.Session(named(g, *outputs), device=DEVICE)
    good = session.run(None, g.feeds)
    for name, output, (_, first, last) in zip(g.feeds, outputs, OPERATORS, strict=True):
        for wrong in [first - 1, last], [first, last + 1], [2**31 - 1, -(2**31)]:
            with pytest.raises(fusecl.Error, match=f"node '{output}'.* from {first} to {last}$"):
                session.run(None, g.feeds | {name: np.array(wrong)})
    for wrong in 2**32, 2**63 - 1, -(2**63):
        with pytest.raises(fusecl.Error, match="from -4 to 3"):
            session.run(None, g.feeds | {"x0": np.array([0, wrong])})
    runner.compare(session.run(None, g.feeds), good, 0, 0)


@pytest.mark.parametrize(("build", "first", "last"), OPERATORS)
def test_constant_indices_are_checked_too(build, first, last):
    g = Graph()
    with pytest.raises(fusecl.Error, match=f"{last + 1} is out of range.* from {first} to {last}$"):
        fusecl.Session(named(g, build(g, [first, last + 1])), device=DEVICE).run(None, {})


@pytest.mark.parametrize("computed", [False, True])
def test_so_are_many(computed):
    g = Graph()
    at = g.Range(0, 200001, 1) if computed else np.arange(200001, dtype=np.int32)
    with pytest.raises(fusecl.Error, match="from -200000 to 199999"):
        fusecl.Session(named(g, g.Gather(noise(200000), at)), device=DEVICE).run(None, {})


def test_an_index_is_checked_before_a_shape_is_made_from_it():
    g = Graph()
    y = g.Reshape(g.input(X), g.Gather([5, 12], g.input([1])))
    session = fusecl.Session(named(g, y), device=DEVICE)
    for _ in range(2):
        with pytest.raises(fusecl.Error, match=r"Gather.* from -2 to 1"):
            session.run(None, g.feeds | {"x1": np.array([2])})
        assert session.run(None, g.feeds)[0].shape == (12,)


def test_what_does_not_run_raises_nothing():
    g, taken, other, body = Graph(), Graph("t"), Graph("o"), Graph("b")
    at = g.input([9, 0])
    branches = {
        "then_branch": taken.finish(taken.Identity(X)),
        "else_branch": other.finish(other.Gather(X, at)),
    }
    body.input(0)
    passes = body.finish(body.Identity(body.input(True)), body.Gather(X, at), body.Gather(X, [9, 0]))
    loss = g.NegativeLogLikelihoodLoss(X[:2], at, ignore_index=9)
    outputs = g.If(g.input(True), **branches), *g.Loop(g.input(0), None, body=passes, results=2), loss
    got = fusecl.Session(named(g, *outputs), device=DEVICE).run(None, g.feeds)
    none = np.zeros((0, 2, 3), np.float32)
    runner.compare(got, [X, none, none, -X[1, 0]], 0, 0)


@pytest.mark.parametrize("command", [["bench", "--runs", "1"], ["verify"]])
def test_drawn_inputs_suit_a_table_of_one_row(command, tmp_path):
    g = Graph()
    onnx.save(named(g, g.Gather(noise(1, 3), g.input([0] * 32))), tmp_path / "model.onnx")
    subprocess.run([os.environ["FUSECL"], *command, tmp_path / "model.onnx"], check=True)
