"""An ONNX graph, written as formulas such as `g.Relu(g.Add(a, b))`, and given to fusecl's builder."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from ctypes import byref, c_char_p, c_float, c_int64, c_size_t, c_void_p
from typing import Any, TypeAlias

import numpy as np
import sympy
import torch

from .. import _c, _types
from .._handle import Handle, using

OPSET = 21
NUMBERS = {getattr(torch, _types.NAMES[number]): number for number in (1, 2, 3, 5, 6, 7, 9, 10, 11, 16)}

Size: TypeAlias = int | torch.SymInt


class Unsupported(Exception):
    """Why a node stays in PyTorch."""


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: torch.dtype
    shape: Sequence[Size]
    original: torch.dtype | None = None  # its type in PyTorch, if it is an operator's argument


def to_array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return to_array(tensor.resolve_neg().view(torch.int16)).view(_types.dtype_of(NUMBERS[torch.bfloat16]))
    return tensor.numpy(force=True)


def from_array(array: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(array.view(np.int16) if dtype == torch.bfloat16 else array).view(dtype)


def widened(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def expression(size: Size) -> sympy.Expr:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def fixed(size: Size) -> int:
    """Comparing a size that may change would tie the compiled graph to its present value."""
    if not isinstance(size, int | torch.SymInt) or not expression(size).is_Integer:
        raise Unsupported(f"it needs a fixed number, and {size} may change")
    return int(expression(size))


def fixed_float(number: Any) -> float:
    return number if isinstance(number, float) else float(fixed(number))


class Graph:
    """An operand is a Value or its name, None, an array, or a size or a list of them, which become int64."""

    def __init__(self, symbols: Collection[sympy.Symbol]):
        self.symbols = symbols  # whose values a call has
        self.fed_symbols: dict[sympy.Symbol, str] = {}  # those that no input's shape gives
        self.inputs: list[Value] = []
        self.constants: dict[str, np.ndarray] = {}
        self.nodes: list[tuple[str, str, list[str], dict[str, Any]]] = []
        # Of the node that is being translated:
        self.label, self.dtype = "", torch.float32
        self.shape: Sequence[Size] = ()

    def __getattr__(self, op: str) -> Callable[..., str]:
        def add(*operands: Any, **attributes: Any) -> str:
            inputs = [self.operand(x) for x in operands]
            for key, value in attributes.items():
                if not isinstance(value, str | float):
                    attributes[key] = list(map(fixed, value if isinstance(value, list) else [value]))
            self.nodes.append((op, f"{self.label}.{len(self.nodes)}", inputs, attributes))
            return self.nodes[-1][1]

        return add

    def operand(self, x: Any) -> str:
        if x is None or isinstance(x, str | Value):
            return x.name if isinstance(x, Value) else x or ""
        if isinstance(x, torch.SymInt):
            return self.Squeeze(self.size(expression(x)))
        if isinstance(x, list | tuple) and any(isinstance(size, torch.SymInt) for size in x):
            return self.Concat(*(self.size(expression(size)) for size in x), axis=0)
        name = f"constant.{len(self.constants)}"
        self.constants[name] = x if isinstance(x, np.ndarray) else np.array(x, np.int64)
        return name

    def size(self, size: sympy.Expr) -> str:
        """As int64[1]. One that comes from an input's shape lets kernels serve every size."""
        if size.is_Integer:
            return self.operand([int(size)])
        for value in self.inputs:
            for axis, extent in enumerate(value.shape):
                if expression(extent) == size:
                    return self.Shape(value, start=axis, end=axis + 1)
        if size in self.symbols:
            return self.fed_symbols.setdefault(size, f"size.{size}")
        kind = type(size).__name__
        if kind == "Pow" and size.exp.is_Integer and size.exp > 0:
            return functools.reduce(self.Mul, [self.size(size.base)] * int(size.exp))
        if kind in ("FloorDiv", "CleanDiv"):
            a, b = map(self.size, size.args)
            return self.Div(a if size.args[0].is_nonnegative else self.Sub(a, self.Mod(a, b)), b)
        if kind in ("Add", "Mul", "Max", "Min", "Mod", "PythonMod"):
            return functools.reduce(getattr(self, kind.removeprefix("Python")), map(self.size, size.args))
        raise Unsupported(f"the size {size} cannot be worked out from the inputs' shapes")

    def cast(self, x: Any, dtype: torch.dtype) -> str:
        """Of an operand, or of one of Python's numbers."""
        if isinstance(x, Value) and x.dtype == dtype:
            return x.name
        if isinstance(x, str | Value | torch.SymInt):
            return self.Cast(x, to=NUMBERS[dtype])
        if not isinstance(x, int | float):
            raise Unsupported(f"an argument is a {type(x).__name__}")
        try:
            with np.errstate(over="ignore"):
                return self.operand(np.array(x, _types.dtype_of(NUMBERS[dtype])))
        except (OverflowError, ValueError):
            raise Unsupported(f"{x} is beyond the range of {dtype}") from None

    def promoted(self, x: Any) -> str:
        """In the type that the result is computed in."""
        return self.cast(x, torch.uint8 if self.dtype == torch.bool else self.dtype)

    @using()
    def build(self, outputs: Sequence[str]) -> Handle:
        builder = Handle("builder", _c.create("fusecl_builder_create", OPSET, None))
        sizes = [Value(name, torch.int64, [1]) for name in self.fed_symbols.values()]
        for value in self.inputs + sizes:
            extents = [expression(size) for size in value.shape]
            dims = _c.array(c_int64, [int(size) if size.is_Integer else -1 for size in extents])
            _c.library.fusecl_builder_add_input(
                builder,
                _c.chars(value.name),
                NUMBERS[value.dtype],
                len(dims),
                dims,
                strings(map(str, extents)),
            )
        for name, array in self.constants.items():
            packed, dims = _types.pack(array), _c.array(c_int64, array.shape)
            _c.library.fusecl_builder_add_constant(
                builder,
                _c.chars(name),
                _types.number_of(array.dtype),
                array.ndim,
                dims,
                c_void_p(packed.ctypes.data),
            )
        for node in self.nodes:
            add_node(builder, *node)
        for name in outputs:
            _c.library.fusecl_builder_add_output(builder, _c.chars(name))
        return Handle("model", _c.create("fusecl_builder_finish", builder))


def strings(texts: Iterable[str]) -> Any:
    return _c.array(c_char_p, [_c.chars(text) for text in texts])


def add_node(builder: Handle, op: str, name: str, inputs: list[str], attributes: dict[str, Any]) -> None:
    edges = {
        "inputs": strings(inputs),
        "input_count": len(inputs),
        "outputs": strings([name]),
        "output_count": 1,
    }
    _c.library.fusecl_builder_add_node(
        builder, byref(_c.options(_c.NodeOptions, op=_c.chars(op), name=_c.chars(name), **edges))
    )
    for key, value in attributes.items():
        if isinstance(value, str):
            setter, values = _c.library.fusecl_builder_set_strings, strings([value])
        elif isinstance(value, float):
            setter, values = _c.library.fusecl_builder_set_floats, _c.array(c_float, [value])
        else:
            setter = _c.library.fusecl_builder_set_ints
            values = _c.array(c_int64, value)
        setter(builder, _c.chars(key), values, c_size_t(len(values)))
