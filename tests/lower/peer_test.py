"""Random nodes give ONNX Runtime's results: many with the evaluator, and a few on the device."""

import pytest
from lower.random_nodes import FAMILIES, Dice
from support import runner


def check(make, seed, on_device):
    dice = Dice(f"{make.__name__} {seed}")
    model, feeds = dice.model(make(dice))
    want = runner.run_peer(model, feeds)
    runner.compare(runner.run(model, list(feeds.values()), on_device), want, rtol=1e-4, atol=5e-5)


@pytest.mark.parametrize("seed", range(150 if runner.FULL else 20))
@pytest.mark.parametrize("make", FAMILIES)
def test_evaluator(make, seed):
    check(make, seed, on_device=False)


@pytest.mark.parametrize("seed", range(12 if runner.FULL else 1))
@pytest.mark.parametrize("make", FAMILIES if runner.FULL else FAMILIES[1::2])
def test_device(make, seed):
    check(make, seed, on_device=True)
