"""One session on the device serves requests of several sizes. lower/sizes_test.py has many more cases."""

import fusecl
import numpy as np
import pytest
from support import runner
from support.graph import Graph, noise

from lower import sizes

DEVICE = fusecl.Device(cache=False)
SCHEDULES = ["auto", "amd", "auto", "adreno", "auto", "mali"]


@pytest.mark.parametrize("seed", range(len(SCHEDULES) if runner.FULL else 1))
@pytest.mark.parametrize("name", sizes.FORMS if runner.FULL else ["sliding_window"])
def test_random_sizes(name, seed):
    model, requests = sizes.make_case(name, seed)
    session = fusecl.Session(model.SerializeToString(), device=DEVICE, schedule=SCHEDULES[seed])
    for request in requests:
        feeds = {value.name: x for value, x in zip(model.graph.input, request, strict=True)}
        try:
            sizes.check(model, request, session.run(None, feeds))
        except fusecl.Error as error:
            indexes_nothing = "must be from 0 to -1" in str(error)  # which the evaluator does not check
            assert indexes_nothing or not sizes.results_at_fixed_sizes(model, request)


def test_launches_that_follow_a_length():
    """Each length is just within, or just beyond, what some number of launches can do."""
    g = Graph()
    x, boxes = g.input(np.int32([[0]]), [2, "length"]), g.input(noise(1, 1, 4), [1, "boxes", 4])
    order = g.TopK(x, g.Shape(x, start=1), results=2)[1]
    scores = g.input(noise(1, 1, 1), [1, 1, "boxes"])
    model = g.model(g.CumSum(x, 1), order, g.NonMaxSuppression(boxes, scores, [700], [0.3]))
    session = fusecl.Session(model.SerializeToString(), device=DEVICE)
    for length, count in (5, 9), (1, 1), (4, 512), (256, 513), (257, 1500), (65537, 30):
        request = [np.int32(noise(2, length) * 999), noise(1, count, 4), noise(1, 1, count)]
        request[1][..., 2:] = request[1][..., :2] + 0.2
        feeds = dict(zip(g.feeds, request, strict=True))
        runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_every_axis_padded_by_lengths_from_an_input(mode):
    """Multiplied out, the volume would be a polynomial of 243 terms."""
    g, x = Graph(), noise(2, 3, 2, 4, 5)
    model = g.model(g.Pad(g.input(x), g.input([1] * 10), mode=mode))
    session = fusecl.Session(model.SerializeToString(), device=DEVICE)
    for pads in [1, 1, 1, 2, 1, 2, 1, 1, 1, 3], [2, 1, 2, 1, 4, 1, 2, 1, 3, 1]:
        want = np.pad(x, np.reshape(pads, (2, 5)).T, mode)
        runner.compare(session.run(None, {"x0": x, "x1": np.array(pads)}), [want], rtol=0, atol=0)
