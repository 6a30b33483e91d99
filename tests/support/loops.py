"""Models with loops of every form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from support import runner
from support.graph import Graph, noise

Build = Callable[[Graph, int, int], Any]
CASES: dict[str, tuple[Build, str, Sequence[str]]] = {}
SCHEDULES = ["cpu", "mali", "adreno", "intel", "amd"]


def case(form: str, sampled: Sequence[str] = ()) -> Callable[[Build], object]:
    """`form` is what its loops become. Outside the full run, only the `sampled` schedules meet a device."""
    return lambda build: CASES.setdefault(build.__name__, (build, form, sampled))


def weight(*shape: int) -> np.ndarray:
    return noise(*shape) / np.float32(np.sqrt(shape[-1]))


def count(value: int | list[int]) -> np.ndarray:
    return np.array(value, np.int64)


class Body(Graph):
    """That of a Loop. A state has no declared shape."""

    def __init__(self, prefix: str = "b"):
        super().__init__(prefix)
        self.counter, self.going = self.input(count(0)), self.input(True)

    def state(self) -> str:
        name = self.input(np.float32(0))
        self.proto.input[-1].type.tensor_type.ClearField("shape")
        return name

    def end(self, *outputs: str, going: str | None = None) -> onnx.GraphProto:
        return self.finish(going or self.Identity(self.going), *outputs)


# Each case is given the number of passes, which is a free dimension or an input, and a batch size.


@case("kernel", ["cpu", "amd"])
def lstm_both_ways(g: Graph, n: int, batch: int) -> Any:
    x = g.input(noise(n, batch, 5), ["n", "batch", 5])
    first = [g.input(noise(2, batch, 12) / k, [2, "batch", 12]) for k in (1, 2)]
    weights = weight(2, 48, 5), weight(2, 48, 12), weight(2, 96)
    return g.LSTM(x, *weights, None, *first, hidden_size=12, direction="bidirectional", results=3)


@case("kernel")
def gru_with_lengths(g: Graph, n: int, batch: int) -> Any:
    lengths = g.input(np.array([n, 1, n // 2 + 1] * 2, np.int32))
    x = g.input(noise(n, 6, 3), ["n", 6, 3])
    weights = weight(2, 24, 3), weight(2, 24, 8), weight(2, 48)
    return g.GRU(x, *weights, lengths, hidden_size=8, direction="bidirectional", results=2)


@case("kernel")
def rnn_whose_directions_differ(g: Graph, n: int, batch: int) -> Any:
    x, recurrence = g.input(noise(n, batch, 3), ["n", "batch", 3]), g.input(weight(2, 7, 7))
    attributes = {"hidden_size": 7, "direction": "bidirectional", "activations": ["Tanh", "Relu"]}
    return [g.RNN(x, weight(2, 7, 3), recurrence, results=2, **attributes)[1]]


@case("steps")
def rnn_too_wide_for_one_core(g: Graph, n: int, batch: int) -> Any:
    x = g.input(noise(n, batch, 2), ["n", "batch", 2])
    return g.RNN(x, weight(1, 736, 2), weight(1, 736, 736), hidden_size=736, direction="reverse", results=2)


@case("kernel")
def scan_backwards_along_columns(g: Graph, n: int, batch: int) -> Any:
    b = Graph("b")
    state, column = b.input(noise(3, 8)), b.input(noise(3, 4))
    state = b.Softmax(b.Add(b.MatMul(state, weight(8, 8)), b.MatMul(b.Relu(column), weight(4, 8))))
    return g.Scan(
        g.input(noise(3, 8)),
        g.input(noise(3, n, 4), [3, "n", 4]),
        body=b.finish(state, b.ReduceMax(state, [1], keepdims=0)),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        scan_output_axes=[-1],
        scan_output_directions=[1],
        results=2,
    )


@case("kernel", ["cpu"])
def rows_that_meet(g: Graph, n: int, batch: int) -> Any:
    """Each row of a state is made from the others, and the two states change places."""
    b = Body()
    one, other = b.state(), b.state()
    body = b.end(b.Sin(b.Add(b.Transpose(other), b.ReduceMean(one, [0]))), b.Identity(one))
    return g.Loop(
        g.input(count(n)), True, g.input(noise(4, 4)), np.eye(4, dtype=np.float32), body=body, results=2
    )


@case("kernel")
def counter_picks_a_row(g: Graph, n: int, batch: int) -> Any:
    x, shape = g.input(noise(n, 6), ["n", 6]), g.input(count([2, 3]))
    b = Body()
    row = b.Reshape(b.MatMul(b.Gather(x, b.counter), weight(6, 6)), shape)
    state = b.Add(b.Mul(b.state(), b.ReduceMax(b.Cos(x))), row)
    return g.Loop(g.input(count(n)), None, noise(2, 3), body=b.end(state, b.Identity(b.counter)), results=2)


@case("kernel")
def branch_on_the_state(g: Graph, n: int, batch: int) -> Any:
    """The branch that is not taken has an index that is out of range."""
    b, then, otherwise = Body(), Graph("t"), Graph("o")
    state = b.state()
    state = b.If(
        b.Less(b.counter, 3),
        then_branch=then.finish(then.Add(state, then.Gather(noise(3, 2), b.counter))),
        else_branch=otherwise.finish(otherwise.Cos(state)),
    )
    return [g.Loop(g.input(count(n)), True, g.input(noise(2)), body=b.end(state))]


@case("steps", ["cpu"])
def loop_with_calls_and_a_loop(g: Graph, n: int, batch: int) -> Any:
    b, inner = Body(), Body("i")
    state = b.state()
    inner_body = inner.end(inner.Sin(inner.Add(inner.state(), state)))
    turned = b.Loop(
        3, None, b.ScatterND(state, b.Reshape(b.Mod(b.counter, 5), [1, 1]), [0.5]), body=inner_body
    )
    return g.Loop(g.input(count(n)), None, g.input(noise(5)), body=b.end(turned, b.Neg(state)), results=2)


@case("steps", ["cpu"])
def condition_from_the_body(g: Graph, n: int, batch: int) -> Any:
    limit = g.input(np.float32(n))
    b = Body()
    state = b.Add(b.state(), 1.0)
    body = b.end(state, b.Expand(state, [1 << 16]), going=b.Less(state, limit))
    return g.Loop(None, True, g.input(np.float32(0)), body=body, results=2)


@case("steps")
def condition_or_count(g: Graph, n: int, batch: int) -> Any:
    b = Body()
    state = b.Mul(b.state(), 2.0)
    body = b.end(state, going=b.Less(b.ReduceMax(state, keepdims=0), 100.0))
    return [g.Loop(g.input(count(n)), True, g.input(np.array([1, 0.5], np.float32)), body=body)]


@case("cycle", ["cpu"])
def tokens_from_a_growing_cache(g: Graph, n: int, batch: int) -> Any:
    """The cache starts empty, the body ends the loop, and what it reads from outside is computed."""
    limit, table = g.input(count(n)), g.Tanh(g.input(noise(batch, 6), ["batch", 6]))
    b = Body()
    cache, row = b.state(), b.state()
    cache = b.Concat(cache, row, axis=0)
    row = b.MatMul(b.Softmax(b.MatMul(row, b.Transpose(cache))), cache)
    row = b.Sin(b.Add(b.MatMul(row, weight(6, 6)), b.ReduceSum(table, [0])))
    body = b.end(cache, row, b.ArgMax(row, axis=1), row, going=b.Less(b.Add(b.counter, 1), limit))
    return g.Loop(None, True, noise(0, 6), g.input(noise(1, 6)), body=body, results=4)


@case("cycle")
def slices_by_the_counter(g: Graph, n: int, batch: int) -> Any:
    x = g.input(noise(n, batch), ["n", "batch"])
    b = Body()
    after = b.Unsqueeze(b.Add(b.counter, 1), [0])
    row, rows = b.Slice(x, b.Unsqueeze(b.counter, [0]), after), b.Slice(x, [0], after)
    body = b.end(b.Add(b.state(), b.ReduceSum(rows)), b.Neg(row))
    return g.Loop(g.input(count(n)), True, noise(1, 1), body=body, results=2)


@case("cycle")
def branches_of_different_shapes(g: Graph, n: int, batch: int) -> Any:
    """Which is taken follows from the data, and a loop within has a state that grows too."""
    b, then, otherwise, inner = Body(), Graph("t"), Graph("o"), Body("i")
    state, trail = b.state(), inner.state()
    trail = b.Loop(b.Add(b.counter, 1), None, [0.5], body=inner.end(inner.Concat(trail, [0.25], axis=0)))
    state = b.If(
        b.Less(b.Sin(b.ReduceSum(state, keepdims=0)), 0.0),
        then_branch=then.finish(then.Concat(state, then.ReduceSum(trail), axis=0)),
        else_branch=otherwise.finish(otherwise.Add(state, 0.7)),
    )
    return [g.Loop(g.input(count(n)), True, g.input(noise(2)), body=b.end(state))]


def made(name: str, n: int, batch: int = 2) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    g = Graph()
    return g.model(*CASES[name][0](g, n, batch)), g.feeds


def on_devices() -> list[tuple[str, str]]:
    return [
        (name, s) for name, (_, _, sampled) in CASES.items() for s in (SCHEDULES if runner.FULL else sampled)
    ]
