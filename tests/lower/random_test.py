"""Random operators have the right distributions. The bounds are some five standard deviations wide."""

import numpy as np
import pytest
from support import runner
from support.graph import Graph

COUNT = 40000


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
    wide, unit, normal, coins, classes = runner.run(model, list(g.feeds.values()), on_device)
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
    drawn, large = runner.run(g.model(drawn, g.NonZero(g.Greater(drawn, 0.5))), [], on_device)
    assert len(np.unique(drawn)) == 48
    np.testing.assert_array_equal(large, np.nonzero(drawn > 0.5))
