"""Loops whose length follows the data are spread over launches, so that no GPU's watchdog ends one."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from support import runner
from support.graph import Graph, noise


def launches(model, kernel):
    return sum(step.get("name", "").startswith(kernel) for step in runner.plan(model)["steps"])


def suppression(images, classes, count, limit, side):
    g = Graph()
    corners = noise(images, count, 2)
    boxes = np.concatenate([corners, corners + np.float32(side)], axis=2)
    scores = np.random.default_rng(count).permutation(images * classes * count).astype(np.float32)
    scores = scores.reshape(images, classes, count) / np.float32(scores.size)
    return g, g.model(g.NonMaxSuppression(g.input(boxes), g.input(scores), [limit], [0.3], [0.05]))


@pytest.mark.parametrize(
    ("images", "classes", "count", "limit", "side", "rounds"),
    [
        (2, 3, 1500, 700, 0.05, 3),  # reaches its limit within the second round
        (2, 3, 1500, 700, 0.2, 3),  # never reaches it
        (1, 1, 7000, 1 << 40, 0.02, 14),  # keeps more than one piece
    ],
)
def test_suppression_goes_in_rounds(images, classes, count, limit, side, rounds):
    g, model = suppression(images, classes, count, limit, side)
    assert launches(model, "suppress_boxes") == rounds
    runner.compare(
        runner.run(model, list(g.feeds.values()), on_device=True), runner.run_peer(model, g.feeds), 0, 0
    )


def test_the_evaluator_takes_the_same_rounds(tmp_path):
    g, model = suppression(2, 3, 1500, 700, 0.05)
    onnx.save(model, tmp_path / "model.onnx")
    command = [os.environ["FUSECL"], "verify", tmp_path / "model.onnx"]
    for name, array in g.feeds.items():
        np.save(tmp_path / f"{name}.npy", array)
        command += ["-i", tmp_path / f"{name}.npy"]
    subprocess.run(command, check=True)


def test_many_updates_of_one_element_keep_their_order():
    count = (1 << 17) + 1000
    g = Graph()
    targets = np.ones(count, np.int64)
    targets[::300] = 2
    operands = g.input(noise(4)), g.input(targets), g.input(noise(count))
    model = g.model(g.ScatterElements(*operands, reduction="add"), g.ScatterElements(*operands))
    assert launches(model, "scatter_add") == 2
    assert launches(model, "scatter_select") == 1
    runner.compare(
        runner.run(model, list(g.feeds.values()), on_device=True), runner.run_peer(model, g.feeds), 0, 0
    )
