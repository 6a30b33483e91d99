"""One session takes a loop through several numbers of passes."""

import fusecl
import pytest
from support import runner
from support.graph import Graph, noise
from support.loops import made, on_devices, weight


@pytest.mark.parametrize(("name", "schedule"), on_devices())
def test_one_session_serves_every_length(name, schedule):
    model, _ = made(name, 5)
    session = fusecl.Session(model.SerializeToString(), schedule=schedule, matmul="generated")
    for n, batch in [(5, 2), (1, 3), (2, 1), (16, 5), (19, 1)]:
        _, feeds = made(name, n, batch)
        runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), 1e-4, 1e-5)


@pytest.mark.parametrize("name", ["lstm_both_ways", "loop_with_calls_and_a_loop"])
def test_no_passes_leave_the_first_states(name):
    model, feeds = made(name, 3)
    session = fusecl.Session(model.SerializeToString(), matmul="generated")
    session.run(None, feeds)
    _, feeds = made(name, 0)
    got, (_, *first) = session.run(None, feeds), feeds.values()
    runner.compare([x for x in got if x.size], first, 0, 0)
    assert [len(x) for x in got if not x.size] == [0]


def test_a_gpu_takes_a_long_loop_in_several_launches():
    model, feeds = made("lstm_both_ways", 4000, 5)
    session = fusecl.Session(model.SerializeToString(), schedule="amd", matmul="generated")
    runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), 1e-4, 1e-5)


def test_a_core_takes_the_rows_of_an_even_batch_in_pairs():
    g = Graph()
    x = g.input(noise(3, 1, 2), ["n", "batch", 2])
    model = g.model(*g.RNN(x, weight(1, 136, 2), weight(1, 136, 136), hidden_size=136, results=2))
    session = fusecl.Session(model.SerializeToString(), schedule="cpu", matmul="generated")
    for batch, block in [(512, 2), (3, 1)]:
        feeds = {x: noise(3, batch, 2)}
        runner.compare(session.run(None, feeds), runner.run_peer(model, feeds), 1e-4, 1e-5)
        assert session.plan(feeds).steps[-1].schedule.startswith(f"block(x1, {block})")


def test_vectors_that_run_along_the_batch_are_not_cut_into_rows():
    """Each sample multiplies its matrix by a column, so only the batch could have the lanes."""
    g, b = Graph(), Graph("b")
    matrix, state = g.input(noise(8, 1, 6, 6) / 3), b.input(noise(8, 1, 6, 1))
    column = b.input(noise(8, 1, 6, 1))
    body = b.finish(b.Add(b.MatMul(b.Mul(matrix, state), b.Tanh(b.Add(state, column))), column))
    model = g.model(
        g.Scan(g.input(noise(8, 1, 6, 1)), g.input(noise(5, 8, 1, 6, 1)), body=body, num_scan_inputs=1)
    )
    session = fusecl.Session(model.SerializeToString(), matmul="generated")
    runner.compare(session.run(None, g.feeds), runner.run_peer(model, g.feeds), 1e-4, 1e-5)
