"""Core ATen operators as ONNX formulas.

Each function takes the graph and then all the arguments of its operator's schema, in order. Tensors of 16-bit
floats arrive as float32, and the result is cast to its type afterwards. A function that returns a list gives
the first of the operator's results.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._graph import Graph, Size, Unsupported, Value, fixed, fixed_float, widened

Formula = Callable[..., str | list[str]]
FORMULAS: dict[str, Formula] = {}
END = 2**63 - 1


def formula(names: str) -> Callable[[Formula], Formula]:
    """For those overloads, or for all of an operator that is named without one."""

    def register(function: Formula) -> Formula:
        FORMULAS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def require(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(f"{what} is not supported")


# ---- Elementwise ----


def promoting(op: str, g: Graph, *operands: Any) -> str:
    return getattr(g, op)(*map(g.promoted, operands))


def comparing(op: str, g: Graph, a: Value, b: Any) -> str:
    examples = [
        torch.empty([1] * bool(x.shape), dtype=x.original) if isinstance(x, Value) else x for x in (a, b)
    ]
    dtype = torch.result_type(*(0 if isinstance(x, torch.SymInt) else x for x in examples))
    wide = torch.uint8 if dtype == torch.bool else widened(dtype)
    return getattr(g, op)(*(g.cast(g.cast(x, dtype), wide) for x in (a, b)))


def logical(op: str, g: Graph, *operands: Any) -> str:
    return getattr(g, op)(*(g.cast(x, torch.bool) for x in operands))


def bitwise(op: str, g: Graph, *operands: Any) -> str:
    return logical(op, g, *operands) if g.dtype == torch.bool else promoting(f"Bitwise{op}", g, *operands)


def rounding(op: str, g: Graph, x: Value) -> str:
    return getattr(g, op)(x) if x.dtype.is_floating_point else x.name


for op in "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Neg Reciprocal".split():
    FORMULAS[op.lower()] = functools.partial(promoting, op)
for op in "Mul Pow Relu Sigmoid Sin Sinh Sqrt Tan Tanh".split():
    FORMULAS[op.lower()] = functools.partial(promoting, op)
for name, op in {"maximum": "Max", "minimum": "Min", "div": "Div"}.items():
    FORMULAS[name] = functools.partial(promoting, op)
for name, op in {
    "eq": "Equal",
    "lt": "Less",
    "gt": "Greater",
    "le": "LessOrEqual",
    "ge": "GreaterOrEqual",
}.items():
    FORMULAS[name] = functools.partial(comparing, op)
for op in ("And", "Or", "Xor", "Not"):
    FORMULAS[f"logical_{op.lower()}"] = functools.partial(logical, op)
    FORMULAS[f"bitwise_{op.lower()}"] = functools.partial(bitwise, op)
for op in ("Ceil", "Floor", "Round"):
    FORMULAS[f"{op.lower()}.default"] = functools.partial(rounding, op)

FORMULAS |= {
    "add": lambda g, a, b, alpha: g.Add(g.promoted(a), scaled(g, b, alpha)),
    "sub": lambda g, a, b, alpha: g.Sub(g.promoted(a), scaled(g, b, alpha)),
    "ne": lambda g, a, b: g.Not(comparing("Equal", g, a, b)),
    "isnan": lambda g, x: g.Not(g.Equal(x, x)),
    "isinf": lambda g, x: g.IsInf(x) if x.dtype.is_floating_point else g.Not(g.Equal(x, x)),
    "rsqrt": lambda g, x: g.Reciprocal(promoting("Sqrt", g, x)),
    "gelu": lambda g, x, approximate: g.Gelu(x, approximate=approximate),
    "leaky_relu": lambda g, x, slope: g.Where(g.Greater(x, g.promoted(0)), x, scaled(g, x, slope)),
    "where.self": lambda g, condition, a, b: g.Where(condition, g.promoted(a), g.promoted(b)),
    "copy": lambda g, _, source, *__: g.Expand(source, g.shape),
}


def scaled(g: Graph, x: Any, factor: Any) -> str:
    return g.promoted(x) if type(factor) in (int, float) and factor == 1 else promoting("Mul", g, x, factor)


@formula("div.Tensor_mode div.Scalar_mode")
def divide(g: Graph, a: Any, b: Any, mode: str | None) -> str:
    require(not (mode and g.dtype.is_floating_point), "rounded division of floats")
    a, b = g.promoted(a), g.promoted(b)
    return g.Div(g.Sub(a, g.Mod(a, b)) if mode == "floor" else a, b)


@formula("remainder")
def remainder(g: Graph, a: Any, b: Any) -> str:
    require(not g.dtype.is_floating_point, "the remainder of floats")
    return promoting("Mod", g, a, b)


@formula("clamp hardtanh")
def clamp(g: Graph, x: Value, low: Any, high: Any) -> str:
    raised = g.promoted(x) if low is None else promoting("Max", g, x, low)
    return raised if high is None else g.Min(raised, g.promoted(high))


@formula("elu")
def elu(g: Graph, x: Value, alpha: float, scale: float, input_scale: float) -> str:
    require(input_scale == 1, "input_scale")
    return scaled(g, g.Elu(x, alpha=fixed_float(alpha)), scale)


# ---- New tensors, and views ----


@formula("full full_like")
def full(g: Graph, _: Any, value: Any, *__: Any) -> str:
    return g.Expand(g.promoted(value), g.shape)


@formula("scalar_tensor")
def scalar_tensor(g: Graph, value: Any, *_: Any) -> str:
    return g.promoted(value)


@formula("arange.start_step")
def arange(g: Graph, start: Any, end: Any, step: Any, *_: Any) -> str:
    return g.Add(scaled(g, g.Range(0, g.shape[0], 1), step), g.promoted(start))


FORMULAS |= dict.fromkeys(["alias", "clone", "_to_copy", "lift_fresh_copy"], lambda g, x, *_: x.name)
FORMULAS |= dict.fromkeys(
    ["view.default", "_unsafe_view", "squeeze", "unsqueeze"],
    lambda g, x, *_: g.Reshape(x, g.shape, allowzero=1),
)
FORMULAS |= {
    "expand": lambda g, x, *_: g.Expand(x, g.shape),
    "permute": lambda g, x, axes: (
        g.Transpose(x, perm=[axis % len(axes) for axis in axes]) if axes else x.name
    ),
    "select.int": lambda g, x, axis, index: g.Gather(x, index, axis=axis),
    "embedding": lambda g, table, indices, *_: g.Gather(table, indices),
    "index_select": lambda g, x, axis, indices: g.Reshape(
        g.Gather(x, indices, axis=axis), g.shape, allowzero=1
    ),
    "gather": lambda g, x, axis, indices, _: g.GatherElements(x, indices, axis=axis),
    "repeat": lambda g, x, counts: g.Tile(g.Expand(x, [1] * len(counts)), counts),
    "flip": lambda g, x, axes: g.Slice(x, [-1] * len(axes), [-END] * len(axes), axes, [-1] * len(axes)),
}


@formula("slice.Tensor")
def sliced(g: Graph, x: Value, axis: int, start: Size | None, end: Size | None, step: Size = 1) -> str:
    return g.Slice(x, [0 if start is None else start], [END if end is None else end], [axis], [step])


@formula("split_with_sizes")
def split(g: Graph, x: Value, sizes: list[Size], axis: int) -> list[str]:
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [g.Slice(x, [start], [end], [axis]) for start, end in bounds]


@formula("cat")
def concatenate(g: Graph, pieces: list[Value], axis: int) -> str:
    """An empty vector may stand among tensors of any rank."""
    return g.Concat(*(g.promoted(x) for x in pieces if len(x.shape) == len(g.shape)), axis=axis)


@formula("slice_scatter")
def slice_scatter(g: Graph, x: Value, part: Value, axis: int, start: Size | None, _: Any, step: Size) -> str:
    require(fixed(step) == 1, "a step")
    before = g.Slice(x, [0], [0 if start is None else start], [axis])
    rest = g.Slice(x, [0 if start is None else start], [END], [axis])
    after = g.Slice(rest, [part.shape[axis]], [END], [axis])
    return g.Concat(before, g.cast(part, x.dtype), after, axis=axis)


@formula("constant_pad_nd")
def pad(g: Graph, x: Value, amounts: list[Size], value: Any) -> str:
    axes = [-1 - k for k in range(len(amounts) // 2)]
    return g.Pad(x, amounts[0::2] + amounts[1::2], g.cast(value, x.dtype), axes)


@formula("index.Tensor")
def index(g: Graph, x: Value, indices: list[Value | None]) -> str:
    axes = [axis for axis, at in enumerate(indices) if at is not None]
    given = list(filter(None, indices))
    require(all(at.dtype in (torch.int32, torch.int64) for at in given), "a mask as an index")
    if len(axes) == 1:
        return g.Gather(x, given[0], axis=axes[0])
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    first, rank = axes[0] if axes[-1] - axes[0] < len(axes) else 0, len(g.shape) - len(others)
    columns = [g.Expand(g.cast(at, torch.int64), g.shape[first : first + rank]) for at in given]
    found = g.GatherND(
        g.Transpose(x, perm=axes + others), g.Concat(*(g.Unsqueeze(at, [-1]) for at in columns), axis=-1)
    )
    return (
        g.Transpose(
            found, perm=[*range(rank, rank + first), *range(rank), *range(rank + first, len(g.shape))]
        )
        if first
        else found
    )


# ---- Reductions and norms ----


def reduced(op: str, g: Graph, x: Any, axes: int | Sequence[int] | None) -> str:
    """With the shape of the node's result."""
    listed = [axes] if isinstance(axes, int) else axes or None
    return g.Reshape(getattr(g, op)(x, listed), g.shape, allowzero=1)


def reducing(op: str, g: Graph, x: Value, axes: Any = None, *_: Any) -> str:
    everything = not x.shape or isinstance(axes, torch.dtype)  # which is the second argument, without axes
    return reduced(op, g, g.promoted(g.cast(x, g.dtype)), None if everything else axes)


for name, op in {
    "sum": "Sum",
    "mean": "Mean",
    "amax": "Max",
    "amin": "Min",
    "max.default": "Max",
    "min.default": "Min",
}.items():
    FORMULAS[name] = functools.partial(reducing, f"Reduce{op}")


@formula("any")
def any_true(g: Graph, x: Value, axes: Any = None, *_: Any) -> str:
    require(axes != [], "an empty list of axes")
    return reduced("ReduceMax", g, g.promoted(g.cast(x, torch.bool)), axes if x.shape else None)


def position_of(op: str, g: Graph, x: Value, axis: int | None, _: bool) -> str:
    found = getattr(g, op)(g.Reshape(x, [-1]) if axis is None or not x.shape else x, axis=axis or 0)
    return g.Reshape(found, g.shape, allowzero=1)


FORMULAS |= {
    "argmax": functools.partial(position_of, "ArgMax"),
    "argmin": functools.partial(position_of, "ArgMin"),
    "cumsum": lambda g, x, axis, _: g.CumSum(g.promoted(x), axis),
    "_softmax": lambda g, x, axis, _: g.Softmax(x, axis=axis),
    "_log_softmax": lambda g, x, axis, _: g.LogSoftmax(x, axis=axis),
}


@formula("var.correction")
def variance(g: Graph, x: Value, axes: list[int] | None, correction: Any, _: bool) -> str:
    count = math.prod([x.shape[axis] for axis in axes] if axes and x.shape else x.shape)
    squares = reduced("ReduceSumSquare", g, g.Sub(x, g.ReduceMean(x, axes or None)), axes)
    freedom = promoting("Sub", g, count, 1 if correction is None else correction)
    return g.Div(squares, promoting("Max", g, freedom, 0))


@formula("linalg_vector_norm")
def norm(g: Graph, x: Value, order: float, axes: list[int] | None, *_: Any) -> str:
    require(fixed_float(order) in (1, 2), f"a norm of order {order}")
    return reduced(f"ReduceL{int(order)}", g, g.promoted(x), axes)


def affine(g: Graph, y: str, weight: Value | None, bias: Value | None, shape: Sequence[Size]) -> list[str]:
    y = g.Mul(y, g.Reshape(g.promoted(weight), shape)) if weight else y
    return [g.Add(y, g.Reshape(g.promoted(bias), shape)) if bias else y]


def standardised(g: Graph, x: Any, axis: int, epsilon: float) -> str:
    return g.LayerNormalization(x, g.promoted(1), axis=axis, epsilon=fixed_float(epsilon))


def per_channel(x: Value) -> list[Size]:
    return [-1] + [1] * (len(x.shape) - 2)


@formula("native_layer_norm")
def layer_norm(g: Graph, x: Value, shape: list[Size], weight: Any, bias: Any, epsilon: float) -> list[str]:
    return affine(g, standardised(g, x, -len(shape), epsilon), weight, bias, shape)


@formula("native_group_norm")
def group_norm(g: Graph, x: Value, weight: Any, bias: Any, *rest: Any) -> list[str]:
    batch, channels, area, groups, epsilon = rest
    y = standardised(g, g.Reshape(x, [batch, groups, channels // groups * area], allowzero=1), -1, epsilon)
    return affine(g, g.Reshape(y, x.shape, allowzero=1), weight, bias, per_channel(x))


@formula("_native_batch_norm_legit_no_training")
def batch_norm(
    g: Graph, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, *rest: Any
) -> list[str]:
    weight, bias = weight or g.Expand(g.promoted(1), mean.shape), bias or g.Expand(g.promoted(0), mean.shape)
    return [g.BatchNormalization(x, weight, bias, mean, variance, epsilon=fixed_float(rest[1]))]


# ---- Products and windows ----


@formula("mm.default bmm.default")
def product(g: Graph, a: Value, b: Value) -> str:
    return g.MatMul(a, b)


@formula("addmm.default")
def add_product(g: Graph, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> str:
    y = scaled(g, g.MatMul(a, b), alpha)
    return g.Add(y, scaled(g, bias, beta)) if fixed_float(beta) else y


def per_axis(values: Sequence[Size], count: int) -> list[Size]:
    return list(values) * (count // len(values))


@formula("convolution")
def convolution(g: Graph, x: Value, weight: Value, bias: Value | None, *rest: Any) -> str:
    strides, pads, dilations, transposed, extra, groups = rest
    rank = len(x.shape) - 2
    window = {
        "strides": per_axis(strides, rank),
        "pads": 2 * per_axis(pads, rank),
        "dilations": per_axis(dilations, rank),
        "group": groups,
    }
    if transposed:
        return g.ConvTranspose(x, weight, bias, output_padding=per_axis(extra, rank), **window)
    return g.Conv(x, weight, bias, **window)


def pool(
    op: str, g: Graph, x: Value, kernel: list[int], strides: list[int], pads: list[int], **more: Any
) -> str:
    batched = x if len(x.shape) == 4 else g.Unsqueeze(x, [0])
    window = {
        "kernel_shape": per_axis(kernel, 2),
        "strides": per_axis(strides or kernel, 2),
        "pads": 2 * per_axis(pads, 2),
    }
    return g.Reshape(getattr(g, op)(batched, **window, **more), g.shape, allowzero=1)


@formula("max_pool2d_with_indices")
def max_pool(
    g: Graph, x: Value, kernel: Any, strides: Any, pads: Any, dilations: Any, ceil: bool
) -> list[str]:
    return [
        pool("MaxPool", g, x, kernel, strides, pads, dilations=per_axis(dilations, 2), ceil_mode=int(ceil))
    ]


@formula("avg_pool2d")
def average_pool(g: Graph, x: Value, kernel: Any, strides: Any, pads: Any, *rest: Any) -> str:
    ceil, count_padding, divisor = rest
    require(divisor is None, "divisor_override")
    return pool(
        "AveragePool", g, x, kernel, strides, pads, ceil_mode=int(ceil), count_include_pad=int(count_padding)
    )


@formula("_adaptive_avg_pool2d")
def adaptive_pool(g: Graph, x: Value, size: list[Size]) -> str:
    kernel, left = zip(
        *(divmod(fixed(a), fixed(b) or 1) for a, b in zip(x.shape[-2:], size, strict=True)), strict=True
    )
    require(not any(left) and all(size), "a size that does not divide the input's")
    return pool("AveragePool", g, x, list(kernel), [], [0])


# ---- Quantisation: the operators that PyTorch 2's quantisers leave ----


@formula("quantized_decomposed::quantize_per_tensor")
def quantise(g: Graph, x: Value, scale: Any, zero: Any, low: Any, high: Any, _: Any) -> str:
    zero, low, high = (g.cast(number, x.dtype) for number in (zero, low, high))
    inverse = (
        g.Reciprocal(g.cast(scale, x.dtype))
        if isinstance(scale, Value)
        else g.cast(1 / fixed_float(scale), x.dtype)
    )
    return g.Clip(g.Add(g.Round(g.Mul(x, inverse)), zero), low, high)


@formula("quantized_decomposed::dequantize_per_tensor")
def dequantise(g: Graph, x: Value, scale: Any, zero: Any, *_: Any) -> str:
    return g.Mul(promoting("Sub", g, x, zero), g.promoted(scale))


@formula("quantized_decomposed::dequantize_per_channel")
def dequantise_channels(g: Graph, x: Value, scales: Value, zeros: Value | None, axis: int, *_: Any) -> Any:
    shape = [-1] + [1] * (len(x.shape) - 1 - axis % len(x.shape))
    return dequantise(g, x, g.Reshape(scales, shape), g.Reshape(zeros, shape) if zeros else 0)


@formula("_weight_int8pack_mm")
def int8_product(g: Graph, x: Value, weight: Value, scales: Value) -> str:
    return g.Mul(g.MatMul(x, g.Transpose(g.promoted(weight))), scales)
