"""Element types, and arrays as the library holds them: row-major, and packed if narrower than a byte."""

import ctypes
import functools
import importlib
import math
import sys
from typing import Any

import numpy as np

from . import _c
from ._errors import InvalidArgumentError, UnsupportedError

# By fusecl_type: the name in NumPy or ml_dtypes.
NAMES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16", 17: "float8_e4m3fn",
    18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
    23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2",
}  # fmt: skip
NUMBERS = {name: number for number, name in NAMES.items()}
BITS = {number: _c.library.fusecl_type_bits(number) for number in NAMES}

# The memory from an address on. A type of each exact size would take far longer to make than a small run.
Memory: Any = ctypes.c_char * sys.maxsize


def onnx_name(number: int) -> str:
    """As ONNX Runtime spells it."""
    name = _c.library.fusecl_type_name(number).decode()
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


@functools.cache
def dtype_of(number: int) -> np.dtype:
    if number < NUMBERS["bfloat16"]:
        return np.dtype(NAMES[number])
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), NAMES[number]))
    except ImportError:
        raise UnsupportedError(f"NumPy has no {NAMES[number]}: pip install ml_dtypes") from None


@functools.cache
def number_of(dtype: np.dtype) -> int:
    if dtype.name not in NUMBERS:
        raise InvalidArgumentError(f"arrays of {dtype} are not supported: only booleans and real numbers are")
    return NUMBERS[dtype.name]


def pack(array: np.ndarray) -> np.ndarray:
    number = number_of(array.dtype)
    dense, bits = np.ascontiguousarray(array, dtype_of(number)), BITS[number]
    if bits >= 8:
        return dense
    spread = np.unpackbits(dense.view(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(spread, bitorder="little")


@functools.lru_cache(256)
def view(address: int, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """It does not own that memory. A stream of small runs asks for the same few again and again."""
    return np.ndarray(shape, dtype_of(number), Memory.from_address(address))


def store(address: int, number: int, array: np.ndarray) -> None:
    if BITS[number] >= 8:
        view(address, number, array.shape)[...] = array
    else:
        packed = pack(array)
        ctypes.memmove(address, packed.ctypes.data, packed.nbytes)


def load(address: int, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """As a new array."""
    bits = BITS[number]
    if bits >= 8:
        return view(address, number, shape).copy()
    count = bits * math.prod(shape)
    spread = np.unpackbits(
        view(address, NUMBERS["uint8"], ((count + 7) // 8,)), count=count, bitorder="little"
    )
    data = np.packbits(spread.reshape(-1, bits), axis=1, bitorder="little")
    return data.view(dtype_of(number)).reshape(shape)
