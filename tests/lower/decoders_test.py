"""The operators of exported language models give ONNX Runtime's results, with one plan for a conversation."""

import dataclasses
import itertools

import numpy as np
import pytest
from onnx import TensorProto
from support import runner
from support.graph import Graph, noise

MS, i32, f16 = {"domain": "com.microsoft"}, np.int32, np.float16
HEADS, SHARED, SIZE, POSITIONS = 4, 2, 32, 24
PLACES = [False, True] if runner.FULL else [False]


@dataclasses.dataclass
class Turn:
    """Each sample's tokens after it, the new tokens, and the rows of the past."""

    lengths: list[int]
    new: int
    past: int
    total: int = 0  # if it is not the greatest length


FULL_PASTS = [Turn([5], 5, 0), Turn([6], 1, 5), Turn([9], 3, 6), Turn([1], 1, 0), Turn([2, 2], 1, 1)]
PADDED_PROMPTS = [Turn([3, 5, 1], 5, 0), Turn([2], 4, 0, total=4)]
OTHER_PASTS = [Turn([4, 6, 2], 1, 5), Turn([3], 1, 4, total=5)]
BUFFERS = [Turn([3, 4], 4, 12), Turn([4, 5], 1, 12), Turn([7], 3, 12)]


def tables(pairs, kind=np.float32):
    angles = noise(POSITIONS, pairs) * 3
    return np.cos(angles).astype(kind), np.sin(angles).astype(kind)


class Layer:
    """A GroupQueryAttention that is fed as onnxruntime-genai's builder feeds it, from a mask."""

    def __init__(self, extras="", pairs=0, kind=np.float32, **attributes):
        self.extras, self.kind, g = extras.split(), kind, Graph()
        self.named = named = {k: g.input(x, dims) for k, (x, dims) in self.inputs(FULL_PASTS[0]).items()}
        last = g.Cast(g.Sub(g.ReduceSum(named["mask"], [1]), 1), to=TensorProto.INT32)
        total = g.Cast(g.Gather(g.Shape(named["mask"]), 1), to=TensorProto.INT32)
        operands = [
            *map(named.get, ("q", "k", "v", "past_k", "past_v")),
            g.Squeeze(last, [1]),
            total,
            *(tables(pairs, kind) if pairs else (None, None)),
            *map(named.get, ("ids", "bias")),
            (noise(HEADS) * 3).astype(kind) if "sinks" in self.extras else None,
        ]
        operands += [None] * 4 + [named["counts"]] if "counts" in named else []
        attributes |= {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": int(pairs > 0)}
        results = 4 if "qk_output" in attributes else 3
        self.model = g.model(*g.GroupQueryAttention(*operands, results=results, **attributes, **MS))

    def inputs(self, turn):
        batch, total = len(turn.lengths), turn.total or max(turn.lengths)
        tokens, cache = ["batch", "new"], ["batch", SHARED, "past", "size"]
        width = (HEADS + 2 * SHARED * ("packed" in self.extras)) * SIZE
        floats = {"q": (noise(batch, turn.new, width), [*tokens, width])}
        if "packed" not in self.extras:
            k, v = noise(2, batch, 0 if "borrowed" in self.extras else turn.new, SHARED * SIZE)
            dims = ["batch", 0 if "borrowed" in self.extras else "new", SHARED * SIZE]
            floats |= {"k": (k, dims), "v": (v, dims)}
        if "forgetful" not in self.extras:
            pasts = noise(2, batch, SHARED, turn.past, SIZE)
            for sample, length in enumerate(turn.lengths):
                pasts[:, sample, :, length:] = np.nan if length < turn.past else 0
            floats |= {"past_k": (pasts[0], cache), "past_v": (pasts[1], cache)}
        if "bias" in self.extras:
            floats["bias"] = noise(1, HEADS, turn.new, total) * 3, [1, HEADS, "new", "total"]
        found = {name: (x.astype(self.kind), dims) for name, (x, dims) in floats.items()}
        found["mask"] = np.int64(np.arange(total) < np.c_[turn.lengths]), ["batch", "total"]
        if "ids" in self.extras:
            found["ids"] = np.int64(noise(batch, turn.new) * 5 + 6), tokens
        if "counts" in self.extras:
            found["counts"] = i32([max(turn.new - sample, 0) for sample in range(batch)]), ["batch"]
        return found

    def request(self, turn):
        return [x for x, _ in self.inputs(turn).values()]

    def peer(self, turn):
        return runner.run_peer(self.model, dict(zip(self.named.values(), self.request(turn), strict=True)))

    def check(self, turn, got):
        tolerance = 1e-2 if self.kind == f16 else 1e-4
        runner.compare(got, self.peer(turn), rtol=tolerance, atol=tolerance / 4)


FORMS = {
    "plain": {},
    "packed": {"extras": "packed", "pairs": 16},
    "interleaved": {"pairs": 16, "rotary_interleaved": 1, "scale": 0.4},
    "partial": {"pairs": 8, "softcap": 0.5},
    "ids": {"extras": "ids", "pairs": 8, "rotary_interleaved": 1},
    "window": {"local_window_size": 2, "qk_output": 2},
    "smooth": {"smooth_softmax": 1, "qk_output": 2},
    "sinks": {"extras": "sinks bias", "local_window_size": 3},
    "scores": {"extras": "bias", "softcap": 2.0, "local_window_size": 3, "qk_output": 1},
    "both ways": {"causal": 0},
    "halves": {"extras": "packed sinks bias", "pairs": 16, "kind": f16},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("turns", "plans"), [(FULL_PASTS + PADDED_PROMPTS, 1), (OTHER_PASTS, 1), (BUFFERS, 1)], ids=range(3)
)
def test_turns(form, turns, plans):
    layer = Layer(**FORMS[form])
    results, lowerings = runner.evaluate_in_turn(layer.model, list(map(layer.request, turns)))
    for turn, got in zip(turns, results, strict=True):
        layer.check(turn, got)
    assert lowerings == plans


@pytest.mark.parametrize(
    ("form", "turn"),
    itertools.product(FORMS, [*FULL_PASTS[:3], PADDED_PROMPTS[0], OTHER_PASTS[0], BUFFERS[1]])
    if runner.FULL
    else [("packed", FULL_PASTS[0]), ("packed", FULL_PASTS[1]), ("halves", OTHER_PASTS[0])],
)
def test_on_the_device(form, turn):
    layer = Layer(**FORMS[form])
    layer.check(turn, runner.run(layer.model, layer.request(turn), on_device=True))
