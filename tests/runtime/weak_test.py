"""Devices that allow less than PoCL does."""

import numpy as np
import pytest
from support import runner
from support.graph import Graph, noise
from support.layer import SUITES, layer, run

SCHEDULES = ["cpu", "mali", "adreno", "intel", "amd"]
pytestmark = pytest.mark.usefixtures(layer.__name__)


# ---- Memory that overlaps ----


def test_no_kernel_writes_under_an_image_that_it_reads():
    """The narrow layers would fit side by side in the memory that the wide one has left."""
    g = Graph()
    x = g.Tanh(g.MatMul(g.input(noise(32, 32)), noise(32, 128)))
    for size in (128, 32, 32):
        x = g.Tanh(g.MatMul(x, noise(size, 32) / np.float32(8)))
    model = g.model(g.Softmax(x, axis=0))
    options = ["--schedule", "adreno", "--matmul", "generated"]
    got = runner.run(model, list(g.feeds.values()), on_device=True, options=options)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-5)


# ---- Weak devices ----


def weight(*shape):
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def demanding_model():
    """Its weights, and its activations, are each more than the device can allocate at once."""
    g = Graph()
    x = g.input(noise(1, 8, 64, 64))
    a, b = (g.Relu(g.Conv(x, weight(40, 8, k, k), pads=[k // 2] * 4)) for k in (1, 3))
    pooled = g.GlobalAveragePool(g.Mul(a, g.Conv(b, weight(40, 1, 3, 3), pads=[1] * 4, group=40)))
    hidden = g.Gemm(g.Flatten(pooled), weight(4096, 40), transB=1)
    scores = g.Softmax(g.Gemm(hidden, weight(48, 4096), transB=1))
    parts = [g.input(noise(k + 1, 3)[-1]) for k in range(40)]
    nothing = g.Relu(g.input(noise(0, 3)))
    return g, g.model(scores, a, b, g.Sum(*parts), g.Concat(*parts, axis=0), nothing, g.Softmax(hidden))


@pytest.mark.parametrize(
    ("schedule", "group"),
    [(name, group) for name in SCHEDULES for group in (64, 1)] if runner.FULL else [("cpu", 1), ("amd", 64)],
)
def test_a_weak_device_gives_the_right_result(schedule, group, monkeypatch):
    monkeypatch.setenv("LAYER_GROUP", str(group))
    g, model = demanding_model()
    options = ["--schedule", schedule, "--matmul", "generated", "--no-cache"]
    assert runner.plan(model, *options)["weight_bytes"] > 1 << 20
    got = runner.run(model, list(g.feeds.values()), on_device=True, options=options)
    runner.compare(got, runner.run_peer(model, g.feeds), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("group", [64, 1] if runner.FULL else [64])
def test_random_graphs_fit_a_weak_device(group):
    run(SUITES["random"], LAYER_GROUP=str(group), FUSECL_SEEDS="1-100" if runner.FULL else "1-4")


def test_what_a_weak_device_cannot_do_is_refused(monkeypatch):
    monkeypatch.setenv("LAYER_GROUP", "64")

    def attempt(array, repeats):
        g = Graph()
        return runner.run(g.model(g.Tile(g.Neg(g.input(array)), [repeats])), [array], on_device=True)

    assert attempt(noise(4), 1 << 16)[0].size == 1 << 18
    with pytest.raises(runner.Refused, match="1048576 bytes that this device can allocate at once"):
        attempt(noise(4), 1 << 17)
    with pytest.raises(runner.Refused, match="float64"):
        attempt(noise(4).astype(np.float64), 1)
