"""Plans that the cache keeps. A session that runs a stored plan has its entry mapped."""

import gc
import pathlib
import re

import fusecl
import numpy as np
import onnx
import pytest
from python import tokens_test as tokens
from support import loops, runner
from support.graph import Graph, noise


class Shelf:
    def __init__(self, folder):
        self.folder, self.device = folder / "plans", fusecl.Device(cache=folder)

    def open(self, model, **options):
        """The padding makes any model large enough to be kept."""
        gc.collect()
        if isinstance(model, onnx.ModelProto):
            model.doc_string = " " * 2**20
        return fusecl.Session(model, device=self.device, **options)

    def entries(self):
        return sorted(self.folder.glob("*"))

    def is_in_use(self):
        return str(self.folder) in pathlib.Path("/proc/self/maps").read_text()

    def compare(self, model, requests, **options):
        """A second session gives the bits of the first, from what that has stored."""
        session = self.open(model, **options)
        wanted = [session.run(None, feeds) for feeds in requests]
        assert not self.is_in_use()
        del session
        session = self.open(model, **options)
        for feeds, outputs in zip(requests[::-1], wanted[::-1], strict=True):
            runner.compare(session.run(None, feeds), outputs, rtol=0, atol=0)
            assert self.is_in_use()
        return session


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


def layer(weights=None):
    g = Graph()
    weights = noise(24, 40) if weights is None else weights
    return g.model(g.Tanh(g.MatMul(g.input(noise(3, 24), ["n", 24]), weights)))


def rows(count):
    return {"x0": noise(count, 24)}


def check_layer(session, weights=None):
    wanted = np.tanh(rows(3)["x0"] @ (noise(24, 40) if weights is None else weights))
    np.testing.assert_allclose(session.run(None, rows(3))[0], wanted, atol=2e-3)


@pytest.mark.parametrize("schedule", loops.SCHEDULES if runner.FULL else ["cpu", "adreno"])
def test_a_stored_plan_serves_every_size(shelf, schedule):
    shelf.compare(layer(), [rows(n) for n in (3, 0, 1, 70)], schedule=schedule)


def test_a_cpu_device_reads_weights_where_each_session_has_mapped_them(shelf):
    """The pages of an entry that had been copied would have left the process."""
    weights = noise(24, 60000)
    first = shelf.compare(layer(weights), [rows(3)], schedule="cpu")
    second = shelf.open(layer(weights), schedule="cpu")
    check_layer(second, weights)
    del first
    gc.collect()
    check_layer(second, weights)
    maps = pathlib.Path("/proc/self/smaps").read_text()
    resident = re.findall(rf"{re.escape(str(shelf.folder))}.*?Rss: *(\d+) kB", maps, re.DOTALL)
    assert weights.nbytes <= 1024 * sum(map(int, resident)) < 2 * weights.nbytes


def test_a_stored_plan_has_the_host_s_part_of_a_run(shelf):
    model = tokens.decoder(tokens.grouped, tokens.tied_codes)
    shelf.compare(model, [tokens.request(*turn) for turn in tokens.TURNS], matmul="generated")


def test_a_stored_plan_grows_a_cache_and_checks_indices(shelf):
    model = tokens.decoder(tokens.spelled_out, tokens.tied_floats)
    session = shelf.compare(model, [tokens.request(*turn) for turn in tokens.TURNS], matmul="generated")
    feeds = tokens.request(1, 3, 1) | {"x0": np.int64([[tokens.WORDS]])}
    with pytest.raises(fusecl.InvalidArgumentError, match=rf"Gather.*to {tokens.WORDS - 1}"):
        session.run(None, feeds)


@pytest.mark.parametrize("name", ["gru_with_lengths", "loop_with_calls_and_a_loop", "condition_or_count"])
def test_a_stored_plan_has_its_loops(shelf, name):
    shelf.compare(loops.made(name, 5)[0], [loops.made(name, 5)[1]], matmul="generated")


def test_a_stored_plan_draws_by_the_session_s_seed(shelf):
    g = Graph()
    model = g.model(g.RandomUniformLike(g.input(noise(3, 24))))
    first = shelf.compare(model, [rows(3)], seed=1).run(None, rows(3))
    assert not np.array_equal(first, shelf.open(model, seed=2).run(None, rows(3)))


def test_a_stored_plan_reads_the_lengths_that_the_model_computes(shelf):
    g = Graph()
    weights = g.operand(noise(24, 24))
    y = g.MatMul(g.input(noise(3, 24), ["n", 24]), weights)
    kept = g.Compress(y, g.Greater(g.ReduceSum(y, [1], keepdims=0), 0.0), axis=0)
    shelf.compare(g.model(g.MatMul(kept, weights)), [rows(n) for n in (50, 9, 200)])


def test_a_loop_whose_shapes_change_is_not_kept(shelf):
    model, feeds = loops.made("tokens_from_a_growing_cache", 3)
    shelf.open(model).run(None, feeds)
    assert not shelf.entries()


def test_other_options_have_other_entries(shelf):
    choices = [{}, {"precision": "fp16"}, {"fuse": False}, {"schedule": "mali"}, {"matmul": "generated"}]
    for options in choices:
        check_layer(shelf.open(layer(), **options))
    assert len(shelf.entries()) == len(choices)


def test_external_data_is_part_of_the_model(shelf, tmp_path):
    for weights in noise(2, 24, 40):
        model = layer(weights)
        model.doc_string = " " * 2**20
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="data")
        check_layer(shelf.open(tmp_path / "model.onnx"), weights)
    assert len(shelf.entries()) == 2


@pytest.mark.parametrize("place", [0, 50, -1, None], ids=["version", "plan", "weight", "cut"])
def test_a_damaged_entry_is_replaced(shelf, place):
    check_layer(shelf.open(layer()))
    (entry,) = shelf.entries()
    sound = entry.read_bytes()
    damaged = bytearray(sound[: -1 if place is None else None])
    if place is not None:
        damaged[place] ^= 2
    entry.write_bytes(damaged)
    session = shelf.open(layer())
    check_layer(session)
    assert not shelf.is_in_use()
    session = shelf.open(layer())
    check_layer(session)
    assert shelf.is_in_use()


def test_a_refused_request_keeps_the_plan(shelf):
    session = shelf.compare(layer(), [rows(3)])
    with pytest.raises(fusecl.InvalidArgumentError, match="24"):
        session.run(None, {"x0": noise(3, 5)})
    check_layer(session)
    assert shelf.is_in_use()


def test_a_plan_is_compiled_for_those_who_look_at_it(shelf):
    session = shelf.compare(layer(), [rows(3)])
    assert "MatMul" in str(session.plan(rows(3)))
    assert not shelf.is_in_use()
    check_layer(session)
    assert shelf.compare(layer(noise(24, 8)), [rows(3)]).verify(rows(3)).difference is None


def test_preparing_covers_what_the_stored_plan_served(shelf):
    """The sum broadcasts only where there is one row, which takes another plan."""
    g = Graph()
    model = g.model(g.Add(g.input(noise(5), ["n"]), g.input(noise(5), ["m"])))
    shelf.compare(model, [g.feeds])
    reports = []
    session = shelf.open(model, progress=reports.append)
    session.prepare({"x0": [range(1, 6, 4)], "x1": [5]})
    assert not shelf.is_in_use()
    reports.clear()
    for x in noise(1), noise(5):
        np.testing.assert_array_equal(session.run(None, g.feeds | {"x0": x})[0], x + noise(5))
    assert not reports


def test_the_least_recently_used_go_first(tmp_path):
    shelf = Shelf(tmp_path)
    check_layer(shelf.open(layer()))
    (first,) = shelf.entries()
    shelf.device = fusecl.Device(cache=tmp_path, plan_cache_bytes=first.stat().st_size * 3 // 2)
    check_layer(shelf.open(layer(-noise(24, 40))), -noise(24, 40))
    assert len(shelf.entries()) == 1 and not first.exists()


@pytest.mark.parametrize("room", [0, 1000])
def test_nothing_is_kept_without_room(tmp_path, room):
    shelf = Shelf(tmp_path)
    shelf.device = fusecl.Device(cache=tmp_path, plan_cache_bytes=room)
    check_layer(shelf.open(layer()))
    assert not shelf.entries()


def test_a_folder_that_cannot_be_written_is_a_warning(shelf, caplog):
    shelf.folder.touch()
    check_layer(shelf.open(layer()))
    assert re.search("cannot write to the cache in .*plans", caplog.text)
