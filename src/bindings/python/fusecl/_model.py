"""Models, and what they declare."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from ctypes import c_size_t
from typing import Any, Protocol

from . import _c, _types
from ._errors import InvalidArgumentError
from ._handle import Handle


class Serialisable(Protocol):
    """Such as onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Serialisable


@dataclasses.dataclass(frozen=True)
class ValueInfo:
    """An input or output, as ONNX Runtime's NodeArg has it. What the model does not declare is None."""

    name: str
    type: str | None  # such as "tensor(float)"
    shape: list[int | str | None] | None  # with a name, or None, for a free dimension


def load(source: Source) -> tuple[Handle, bytes | None]:
    """Also returns the memory, if any, that the model's sessions need."""
    if isinstance(source, str | os.PathLike):
        if b"\0" in os.fsencode(source):
            raise InvalidArgumentError("the model's path has a NUL byte")
        return Handle("model", _c.create("fusecl_model_load", os.fsencode(source), None)), None
    data = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else source.SerializeToString()
    return Handle("model", _c.create("fusecl_model_load_memory", data, c_size_t(len(data)), None), data), data


def declarations(model: Handle, side: str) -> Iterator[Any]:
    """The fusecl_value_info of each "input" or "output"."""
    pointers = (getattr(_c.library, f"fusecl_model_{side}")(model, c_size_t(i)) for i in itertools.count())
    return (pointer[0] for pointer in itertools.takewhile(bool, pointers))


def describe(info: Any) -> ValueInfo:
    dims = zip(info.dims[: info.rank], info.dim_names[: info.rank], strict=True) if info.rank > 0 else ()
    shape = [size if size >= 0 else name and _c.text(name) for size, name in dims]
    kind = _types.onnx_name(info.type) if info.type else None
    return ValueInfo(_c.text(info.name), kind, shape if info.rank >= 0 else None)
