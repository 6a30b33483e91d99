"""Preparing a session ahead. Whatever loads a plan reports progress, so a prepared run reports none."""

import fusecl
import numpy as np
import onnx.parser
import pytest

DEVICE = fusecl.Device(cache=False)
BRANCHES = "then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Abs(x) }"
SUM = "(float[n,m] a, float[n,m] b, float c) => (y) <float c = {2}> { s = Add(a, b) y = Mul(s, c) }"


class Watched(fusecl.Session):
    def __init__(self, graph, **options):
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> graph ' + graph)
        self.reports = []
        super().__init__(model, device=DEVICE, progress=self.reports.append, **options)

    def run_prepared(self, **feeds):
        self.reports.clear()
        (result,) = self.run(None, feeds)
        assert not self.reports, {name: np.shape(value) for name, value in feeds.items()}
        return result


def ones(*shape):
    return np.ones(shape, np.float32)


def test_a_range_serves_every_dimension_of_its_name():
    ours = Watched(SUM)
    ours.prepare({"a": (range(4), range(1, 100))})
    assert ours.reports
    for shape in [(0, 5), (1, 1), (3, 1), (1, 99), (2, 37), (3, 99)]:
        np.testing.assert_array_equal(ours.run_prepared(a=ones(*shape), b=ones(*shape)), 4 * ones(*shape))


@pytest.mark.parametrize("sizes", [range(1, 300), range(1, 20000)], ids=["every size", "sampled"])
def test_a_plan_is_found_that_neither_end_needs(sizes):
    ours = Watched(f"""(float[n] x) => (y) <int64 low = {{20}}, int64 high = {{23}}> {{
        n = Size(x) above = Greater(n, low) below = Less(n, high) within = And(above, below)
        y = If(within) <{BRANCHES}> }}""")
    ours.prepare({"x": [sizes]})
    assert [ours.run_prepared(x=ones(n))[0] for n in (1, 20, 21, 22, 23, 299)] == [1, 1, -1, -1, 1, 1]


def test_an_example_chooses_the_branch():
    ours = Watched(f"""(float[n] x, int64 rate) => (y) <int64 high = {{16000}}> {{
        is_high = Equal(rate, high) y = If(is_high) <{BRANCHES}> }}""")
    ours.prepare({"x": [range(1, 50)]}, {"rate": 16000})
    assert ours.run_prepared(x=ones(7), rate=16000).tolist() == [-1] * 7


def test_an_example_is_repeated_to_fill_each_shape():
    """These indices would be refused if they were zeros."""
    ours = Watched("""(int64[n] i) => (y) <float[2] table = {5, 6}, int64 base = {100}> {
        k = Sub(i, base) y = Gather(table, k) }""")
    with pytest.raises(fusecl.InvalidArgumentError, match="out of range"):
        ours.prepare({"i": [range(1, 50)]})
    ours.prepare({"i": [range(1, 50)]}, {"i": [100, 101, 100]})
    assert ours.run_prepared(i=[101] * 9).tolist() == [6] * 9


def test_sizes_that_the_model_refuses_are_passed_over_or_stepped_over(caplog):
    ours = Watched("(float[n] x) => (y) <int64[2] to = {-1, 4}> { r = Reshape(x, to) y = Neg(r) }")
    ours.prepare({"x": [range(4, 13)]})
    ours.prepare({"x": [range(4, 401, 4)]})
    assert ours.run_prepared(x=ones(200)).shape == (50, 4) and not caplog.text
    ours.prepare({"x": [range(4, 401)]})
    assert "give them steps" in caplog.text
    with pytest.raises(fusecl.Error, match="Reshape"):
        ours.prepare({"x": [range(4, 400)]})


def test_preparing_draws_nothing():
    noise = "(float[n] x) => (y) { y = RandomUniformLike(x) }"
    prepared, fresh = Watched(noise, seed=1), Watched(noise, seed=1)
    prepared.prepare({"x": [range(1, 9)]})
    np.testing.assert_array_equal(prepared.run_prepared(x=ones(8)), fresh.run(None, {"x": ones(8)})[0])


@pytest.mark.parametrize(
    "shapes, message",
    [
        ({}, "input 'a': dimension 0 is free"),
        ({"a": [2]}, "input 'a': dimension 1 is free"),
        ({"d": [2]}, "no input 'd'"),
        ({"a": [2, 2, 2]}, "input 'a' has no dimension 2"),
        ({"a": [2, range(5, 5)]}, "cannot go from 5 to 4"),
        ({"a": [2, -1]}, "cannot go from -1"),
        ({"a": [2, 2], "b": [2, 3]}, "Add"),
    ],
)
def test_wrong_shapes_are_named(shapes, message):
    with pytest.raises(fusecl.Error, match=message):
        Watched(SUM).prepare(shapes)


def test_a_trimmed_session_is_still_prepared_and_its_results_stay():
    ours = Watched(SUM)
    ours.trim()
    ours.prepare(examples={"a": ones(2, 3)})
    (kept,) = ours.run_on_device(None, {"a": ones(2, 3), "b": ones(2, 3)})
    ours.trim()
    np.testing.assert_array_equal(ours.run_prepared(a=kept, b=ones(2, 3)), 10 * ones(2, 3))
