"""One lowering serves requests of every size, 0 and 1 among them, as a model of that size would."""

import numpy as np
import pytest
from support import runner
from support.graph import Graph, noise

from lower import sizes


def empty_axes(request):
    return tuple(size == 0 for size in request[0].shape)


# Operators that are lowered once for each value of a key.
EXCEPTIONS = {
    # Kernels read before they select, so a result that is all padding is another graph.
    "AveragePool": empty_axes,
    "Conv": empty_axes,
    "ConvInteger": empty_axes,
    "ConvTranspose": empty_axes,
    "LpPool": empty_axes,
    "MaxPool": empty_axes,
    "Pad": empty_axes,
    # Only a result without elements can be taken from an empty image.
    "MaxRoiPool": empty_axes,
    "RoiAlign": empty_axes,
    # A 0 among the dimensions has a meaning of its own.
    "Reshape": empty_axes,
    # A slice of one element has a constant extent.
    "Slice": lambda request: tuple(min(size, 3) for size in request[0].shape),
    # The length is factored.
    "DFT": lambda request: request[0].shape[1],
    # There is a step for each column.
    "Det": lambda request: request[0].shape[-1],
    "Unique": lambda request: request[0].shape,
}


@pytest.mark.parametrize("seed", range(100 if runner.FULL else 3))
@pytest.mark.parametrize("name", sizes.FORMS)
def test_random_sizes(name, seed):
    model, requests = sizes.make_case(name, seed)
    results, lowerings = runner.evaluate_in_turn(model, requests)
    for request, got in zip(requests, results, strict=True):
        sizes.check(model, request, got)
    key = EXCEPTIONS.get(model.graph.node[0].op_type) if len(model.graph.node) == 1 else None
    assert lowerings <= (len(set(map(key, requests))) if key else 1)


def test_an_empty_batch_leaves_minus_one_as_it_is():
    g = Graph()
    model = g.model(g.Reshape(g.input(noise(2, 6), ["batch", 6]), [0, 2, -1]))
    results, lowerings = runner.evaluate_in_turn(model, [[noise(0, 6)], [noise(5, 6)]])
    assert ([y.shape for (y,) in results], lowerings) == ([(0, 2, 3), (5, 2, 3)], 1)


def test_a_dimension_that_broadcasts_does_so_to_every_size():
    g = Graph()
    model = g.model(g.Add(g.input(noise(1), [None]), g.input(noise(1), [None])))
    requests = [[noise(1), noise(size)] for size in (5, 0, 1, 2)]
    results, lowerings = runner.evaluate_in_turn(model, requests)
    runner.compare([y for (y,) in results], [a + b for a, b in requests], rtol=0, atol=0)
    assert lowerings == 1


def test_floats_are_followed_only_while_they_are_exact():
    g = Graph()
    length = g.Cast(g.Shape(g.input(noise(1, 0), [None, 0]), end=1), to=1)
    model = g.model(g.Shape(g.ConstantOfShape(g.Cast(g.Mul(length, 3.0), to=7))))
    lengths = [7, 2**22 + 1, 2**23 + 1]
    results, _ = runner.evaluate_in_turn(model, [[noise(size, 0)] for size in lengths])
    assert [y.item() for (y,) in results] == [int(np.float32(size) * np.float32(3)) for size in lengths]
