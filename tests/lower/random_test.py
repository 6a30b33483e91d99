"""Random operators have the right distributions. The bounds are some five standard deviations wide."""

import numpy as np
import pytest
from support import runner
from support.graph import Graph

COUNT = 40000
SEED = ["--seed", "0"]


@pytest.mark.parametrize("on_device", [False, True])
def test_distributions(on_device):
    g = Graph()
    x, chances = g.input(np.full(COUNT, 0.2, np.float32)), np.array([[0.1, 0.6, 0.3]], np.float32)
    model = g.model(
        g.RandomUniform(shape=[2, COUNT // 2], low=-1.0, high=3.0),
        g.RandomUniformLike(x),
        g.RandomNormalLike(x, mean=5.0, scale=2.0, seed=1.0),
        g.Bernoulli(x),
        g.Multinomial(np.log(chances) + 7, sample_size=COUNT),
    )
    wide, unit, normal, coins, classes = runner.run(model, list(g.feeds.values()), on_device, SEED)
    np.testing.assert_allclose(np.histogram(wide, 10, (-1, 3))[0], COUNT / 10, atol=300)
    assert abs(np.corrcoef(wide.ravel(), unit)[0, 1]) < 0.025
    assert abs(np.corrcoef(unit[1:], unit[:-1])[0, 1]) < 0.025
    np.testing.assert_allclose([normal.mean(), normal.std()], [5, 2], atol=0.05)
    np.testing.assert_allclose(np.mean(abs(normal - 5) > 4), 0.0455, atol=0.005)
    np.testing.assert_allclose(coins.mean(), 0.2, atol=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, chances[0], atol=0.013)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_loop_draws_anew_in_each_pass_and_a_cut_keeps_what_was_drawn(on_device):
    body, g = Graph("body_"), Graph()
    body.input(0)
    body = body.finish(body.Identity(body.input(True)), body.RandomUniform(shape=[16]))
    drawn = g.Loop(3, True, body=body)
    drawn, large = runner.run(g.model(drawn, g.NonZero(g.Greater(drawn, 0.5))), [], on_device, SEED)
    assert len(np.unique(drawn)) == 48
    np.testing.assert_array_equal(large, np.nonzero(drawn > 0.5))


def test_a_seed_repeats_the_draws_whoever_runs_the_products():
    g = Graph()
    x = g.input(np.ones((8, 8), np.float32))
    chances = g.Sigmoid(g.MatMul(x, np.zeros((8, 8), np.float32)))
    model = g.model(g.Bernoulli(chances), g.Multinomial(x, sample_size=8), g.RandomNormalLike(x))
    first, second, fresh, other = (
        runner.run(model, list(g.feeds.values()), True, options)
        for options in (SEED, [*SEED, "--matmul", "clblast" if runner.FULL else "generated"], [], [])
    )
    runner.compare(first, second, 1e-5, 1e-6)
    for a, b in zip(fresh, other, strict=True):
        assert not np.array_equal(a, b)


def test_a_seeded_node_draws_the_same_whatever_comes_before_it():
    g = Graph()
    before, seeded = g.RandomNormal(shape=[8]), g.RandomUniform(shape=[8], seed=3.0)
    alone = runner.run(g.model(seeded), [], False)[0]
    np.testing.assert_array_equal(runner.run(g.model(before, seeded), [], False)[-1], alone)
