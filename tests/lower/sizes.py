"""Random models, each with requests of several sizes, and what a model of each fixed size gives for them."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from lower.random_nodes import FAMILIES, Dice, Node, f32, i64
from onnx import TensorProto, helper, numpy_helper
from support import runner
from support.graph import Graph

END, MS = 2**63 - 1, {"domain": "com.microsoft"}
Form = Callable[[Graph, Dice], onnx.ModelProto]
Request = list[np.ndarray]


class SizedDice(Dice):
    """Dice with one seed make the same choices for every request, apart from the free sizes."""

    sizer: random.Random

    def free(self, size: int, long: bool = False) -> int:
        if long and self.sizer.random() < 0.3:
            return self.sizer.choice([17, 256, 257, 1025, 4097 if runner.FULL else 513])
        return self.sizer.choice([0, 1, size, size, size + 1, *self.sizer.sample(range(2, size + 6), 3)])

    def randrange(self, start: int, stop: Any = None, step: int = 1) -> int:
        """It takes one draw, whatever the range. An empty range gives its end."""
        return (
            min(start + int(self.random() * (stop - start)), stop - 1)
            if stop is not None
            else self.randrange(0, start)
        )


def form_of(family: Callable[[Dice], Node]) -> Form:
    def build(g: Graph, d: Dice) -> onnx.ModelProto:
        node = family(d)
        domain, _, op = node.op.rpartition("::")
        inputs = [None if x is None else g.input(x) for x in node.inputs]
        attributes = {name: value for name, value in node.attributes.items() if value is not None}
        outputs = getattr(g, op)(*inputs, results=node.outputs, domain=domain, **attributes)
        return g.model(*(outputs if node.outputs > 1 else [outputs]), opset=node.opset)

    return build


FORMS = {family.__name__: form_of(family) for family in FAMILIES}


def form(build: Form) -> Form:
    FORMS[build.__name__] = build
    return build


def declared(model: onnx.ModelProto, requests: list[Request], named: bool = False) -> onnx.ModelProto:
    """With a free dimension wherever the requests differ. If `named`, those that go together share a name."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for value, arrays in zip(model.graph.input, zip(*requests, strict=True), strict=False):
        sizes = zip(*(array.shape for array in arrays), strict=True)
        dims = [each[0] if len(set(each)) == 1 else str(each) if named else None for each in sizes]
        value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, dims))
    return model


def results_at_fixed_sizes(model: onnx.ModelProto, request: Request) -> list[np.ndarray]:
    """None of them, if the request is refused."""
    try:
        return runner.run(declared(model, [request]), request, on_device=False)
    except runner.Refused:
        return []


def check(model: onnx.ModelProto, request: Request, got: list[np.ndarray]) -> None:
    """An empty tensor may mean something only beside others, as when it is reshaped with -1."""
    want = results_at_fixed_sizes(model, request)
    if want or all(x.size for x in request):
        runner.compare(got, want, rtol=1e-3, atol=1e-4)


def make_case(name: str, seed: int, count: int = 8) -> tuple[onnx.ModelProto, list[Request]]:
    """An input that never changes, other than the first, becomes a constant."""
    models, feeds = [], []
    for turn in range(count):
        dice, g = SizedDice(f"{name} {seed}"), Graph()
        dice.sizer = random.Random(f"{name} {seed} {turn}")
        models.append(FORMS[name](g, dice))
        feeds.append(g.feeds)
    model = models[0]
    assert all(
        (m.graph.node, m.graph.initializer) == (model.graph.node, model.graph.initializer) for m in models
    )
    for value in model.graph.input[1:]:
        if all(np.array_equal(each[value.name], feeds[0][value.name]) for each in feeds):
            model.graph.initializer.append(numpy_helper.from_array(feeds[0][value.name], value.name))
            model.graph.input.remove(value)
    requests = [[each[value.name] for value in model.graph.input] for each in feeds]
    return declared(model, requests, named=seed % 2 == 0), requests


def stretched(request: Request, seed: str, count: int = 6) -> list[Request]:
    """Others like it, in each of which one of its sizes has changed, wherever it occurs."""
    dice, sizes = Dice(seed), sorted({size for x in request for size in x.shape} or {1})
    requests = [request]
    for new in [0, 1, *dice.sizes(count - 3, 2, 9)]:
        old = dice.choice(sizes)
        requests.append([np.resize(x, [new if size == old else size for size in x.shape]) for x in request])
    return dice.sample(requests, count)


def dim(g: Graph, x: str, axis: int) -> Any:
    return g.Gather(g.Shape(x), [axis])


@form
def rows(g: Graph, d: Dice) -> onnx.ModelProto:
    x, axis = g.input(d.floats(*d.frees([2, 3]), d.free(4, long=True))), d.axis(3)
    op = d.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp", "ReduceProd")
    return g.model(
        getattr(g, op)(x, [axis], keepdims=d.pick(0, 1)),
        getattr(g, d.pick("Softmax", "LogSoftmax", "LpNormalization", "LogCumSumExp"))(x, axis=axis),
        g.CumProd(g.Add(g.Div(x, 99.0), 1.0), axis),
        g.GlobalAveragePool(x),
        g.Trilu(x, -1),
        opset=29,
    )


@form
def extremes(g: Graph, d: Dice) -> onnx.ModelProto:
    x, axis = g.input(d.floats(*d.frees([2, 3, 4]))), d.axis(3)
    return g.model(g.ArgMax(x, axis=axis), g.Hardmax(x, axis=axis))


@form
def norms(g: Graph, d: Dice) -> onnx.ModelProto:
    channels = 2 * d.free(2)
    x, scale = g.input(d.floats(d.free(2), channels, d.free(5))), g.input(d.floats(channels))
    turned = g.Transpose(x, perm=[0, 2, 1])
    return g.model(
        g.InstanceNormalization(x, scale, scale),
        g.GroupNormalization(x, scale, scale, num_groups=2),
        g.BatchNormalization(x, scale, scale, scale, g.Abs(scale)),
        g.LRN(x, size=3),
        g.LayerNormalization(turned, scale),
        g.BiasSplitGelu(turned, scale, **MS),
    )


@form
def cached_attention(g: Graph, d: Dice) -> onnx.ModelProto:
    batch, new, past, size = d.free(2), d.free(3), d.free(4), 2 * max(d.free(2), 1)
    q, k, v = (g.input(d.floats(batch, heads, new, size)) for heads in (4, 2, 2))
    turns = [g.input(d.floats(batch, new, size // 2)) for _ in range(2)]
    mask = d.maybe(d.floats(batch, 1, new, past + new))
    cache = [g.input(d.floats(batch, 2, past, size)) for _ in range(2)]
    q = g.RotaryEmbedding(q, *turns, interleaved=d.pick(0, 1))
    mask = None if mask is None else g.input(mask)
    return g.model(*g.Attention(q, k, v, mask, *cache, is_causal=d.pick(0, 1), results=3), opset=23)


@form
def contrib_attention(g: Graph, d: Dice) -> onnx.ModelProto:
    batch, new, past = d.free(2), d.free(3), d.free(4)
    x, cache = g.input(d.floats(batch, new, 6)), g.input(d.floats(2, batch, 2, past, 3))
    mask = g.input(d.pick(d.ints(0, 2, batch, past + new), d.ints(1, 4, batch)).astype(np.int32))
    options = {"num_heads": 2, "unidirectional": d.pick(0, 1), **MS}
    pasts = g.Gather(cache, 0), g.Gather(cache, 1)
    return g.model(
        *g.Attention(x, d.floats(6, 18), d.floats(18), mask, cache, results=2, **options),
        *g.MultiHeadAttention(x, x, x, d.floats(18), mask, None, *pasts, results=3, **options),
    )


@form
def joins(g: Graph, d: Dice) -> onnx.ModelProto:
    width = d.free(3)
    pieces = [g.input(d.floats(d.free(2), width)) for _ in range(3)]
    x = g.Concat(pieces[0], g.Neg(pieces[1]), pieces[2], axis=0)
    parts = g.Split(x, g.Concat(*(dim(g, piece, 0) for piece in pieces), axis=0), results=3)
    return g.model(g.Exp(x), *parts, *g.Split(x, axis=1, num_outputs=2, results=2))


@form
def sliding_window(g: Graph, d: Dice) -> onnx.ModelProto:
    x = g.input(d.floats(d.free(2), d.free(5)))
    return g.model(
        g.Neg(g.Slice(x, [-4], [END], [1])),
        g.Slice(x, [0], [3], [1]),
        g.Sub(g.Slice(x, [1], [END], [1]), g.Slice(x, [0], [-1], [1])),
        g.Slice(x, [-1], [-END], [1], [-1]),
    )


@form
def reshapes(g: Graph, d: Dice) -> onnx.ModelProto:
    x = g.input(d.floats(d.free(2), d.free(3), 6))
    batch, length = dim(g, x, 0), dim(g, x, 1)
    heads = g.Reshape(x, g.Concat(batch, length, [-1, 2], axis=0))
    wanted = g.Concat([-1], length, [1], axis=0)  # as PyTorch writes `expand`
    wanted = g.Where(g.Equal(wanted, -1), [1, 1, 1], wanted)
    return g.model(
        g.Transpose(heads, perm=[0, 2, 1, 3]),
        g.Reshape(x, [0, 0, 2, -1]),
        g.Reshape(x, [-1, 6]),
        g.Expand(g.ReduceSum(x, [1]), wanted),
        g.DepthToSpace(g.Unsqueeze(g.Transpose(g.Slice(x, [0], [4], [2]), perm=[0, 2, 1]), [3]), blocksize=2),
    )


@form
def lengths_through_floats(g: Graph, d: Dice) -> onnx.ModelProto:
    x = g.input(d.floats(d.free(9, long=True)))
    length = size = g.Cast(g.Squeeze(g.Shape(x)), to=TensorProto.FLOAT)
    for _ in range(d.randint(1, 3)):
        size = getattr(g, d.pick("Mul", "Mul", "Div", "Div", "Add", "Max"))(
            size, d.pick(0.5, 0.6, 1.25, 3.0, 7.0)
        )
        size = getattr(g, d.pick("Floor", "Ceil", "Identity"))(size)
    return g.model(
        g.Range(0, g.Cast(size, to=TensorProto.INT64), 1),
        g.Range(d.pick(0.0, 1.5), size, d.pick(1.0, 0.5, 0.3)),
        g.Range(length, g.Mul(length, 2.0), 1.0),
    )


@form
def resize_to_another(g: Graph, d: Dice) -> onnx.ModelProto:
    batch = d.free(2)
    x, like = (g.input(d.floats(batch, 2, *(max(d.free(size), 1) for size in (3, 6)))) for _ in range(2))
    mapping = d.pick(
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "tf_crop_and_resize"
    )
    options = {"mode": d.pick("nearest", "linear", "cubic"), "coordinate_transformation_mode": mapping}
    options["antialias"] = int(options["mode"] != "nearest" and d.pick(0, 1))
    sizes = g.Concat(g.Shape(x, end=2), g.Shape(like, start=2), axis=0)
    new, old = (g.Cast(g.Shape(y, start=2), to=TensorProto.FLOAT) for y in (like, x))
    scales = g.Concat([1.0, 1.0], g.Div(new, old), axis=0)
    roi = f32([0, 0, 0.25, -0.125, 1, 1, 0.75, 1])
    return g.model(g.Resize(x, roi, None, sizes, **options), g.Resize(x, roi, scales, **options))


@form
def lookups(g: Graph, d: Dice) -> onnx.ModelProto:
    batch, length, classes = d.free(2), d.free(4), max(d.free(3), 1)
    ids, scores = g.input(d.ints(0, classes, batch, length)), g.input(d.floats(batch, classes, length))
    return g.model(
        g.OneHot(ids, dim(g, scores, 1), f32([0, 1])),
        g.GatherElements(scores, g.Unsqueeze(ids, [1]), axis=1),
        g.GatherND(scores, g.Unsqueeze(ids, [2]), batch_dims=1),
        g.SoftmaxCrossEntropyLoss(scores, ids, reduction=d.pick("none", "sum")),
        g.ReverseSequence(ids, g.input(d.ints(0, length + 1, batch)), batch_axis=0, time_axis=1),
    )


@form
def masked_update(g: Graph, d: Dice) -> onnx.ModelProto:
    """As PyTorch writes `x[x > limit] *= 2`."""
    x = g.input(d.floats(d.free(2), d.free(5, long=True)))
    places = g.Transpose(g.NonZero(g.Greater(x, d.pick(0.0, 0.8))))
    return g.model(g.ScatterND(x, places, g.Mul(g.GatherND(x, places), 2.0)))


@form
def given_extents(g: Graph, d: Dice) -> onnx.ModelProto:
    x, size = g.input(d.floats(d.free(2), max(d.free(4), 1))), g.input(i64([d.free(3)]))
    return g.model(
        g.CenterCropPad(x, size, axes=[1]),
        g.Tile(x, g.Concat([1], size, axis=0)),
        g.Pad(x, g.Concat(size, [1], axis=0), None, [1], mode=d.pick("constant", "edge", "reflect", "wrap")),
        g.EyeLike(g.ConstantOfShape(g.Concat(size, dim(g, x, 0), axis=0))),
    )
