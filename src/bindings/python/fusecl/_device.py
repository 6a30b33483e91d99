"""Devices, and tensors in their memory."""

import ctypes
import dataclasses
import functools
import os
from ctypes import byref, c_int64, c_void_p

import numpy as np
from numpy.typing import ArrayLike

from . import _c, _types
from ._errors import InvalidArgumentError
from ._handle import Handle, using


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    name: str
    vendor: str
    platform: str
    driver: str
    schedule: str
    is_gpu: bool
    compute_units: int
    memory_bytes: int
    versions: str


def devices() -> list[DeviceInfo]:
    """The usable OpenCL devices. With none, it raises NoDeviceError, which says what to install."""
    found: list[DeviceInfo] = []
    visit = _c.VisitDevice(lambda _, info: found.append(_c.copy_fields(DeviceInfo, info[0])))
    with using():
        _c.call("fusecl_device_list", None, visit, None)
    return found


def cache_folder(cache: bool | str | os.PathLike[str]) -> bytes | None:
    if not isinstance(cache, bool):
        if not os.fspath(cache):
            raise InvalidArgumentError("the path for the cache is empty")
        return os.fsencode(cache)
    base = os.environ.get("XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return os.fsencode(f"{base}/fusecl") if cache else None


class Device:
    """An open device. Its sessions share compiled kernels.

    `name` is a position in `devices()` or part of a name; the default is the best GPU, else a CPU device.
    `cache` is a folder for compiled kernels, True for the command's own, or False for none.
    """

    def __init__(self, name: int | str | None = None, *, cache: bool | str | os.PathLike[str] = True):
        options = _c.options(
            _c.DeviceOptions,
            host=ctypes.pointer(_c.HOST),
            name=None if name is None else _c.chars(str(name)),
            cache_folder=cache_folder(cache),
        )
        with using():
            self._handle = Handle("device", _c.create("fusecl_device_open", byref(options)))
            self.info = _c.copy_fields(DeviceInfo, _c.library.fusecl_device_get_info(self._handle)[0])


@functools.cache
def shared_device(name: int | str | None) -> Device:
    return Device(name)


def as_device(device: Device | int | str | None) -> Device:
    return device if isinstance(device, Device) else shared_device(device)


class Tensor:
    """A copy of an array in a device's memory, or a result that has stayed there."""

    def __init__(self, array: ArrayLike, device: Device | int | str | None = None):
        array = np.asarray(array)
        number, packed = _types.number_of(array.dtype), _types.pack(array)
        with using():
            self._adopt(create_tensor(as_device(device), number, array.shape, packed))

    def _adopt(self, handle: Handle) -> "Tensor":
        info = _c.library.fusecl_tensor_get_info(handle)[0]
        self._handle, self._type = handle, info.type
        self.shape: tuple[int, ...] = tuple(info.dims[: info.rank])
        return self

    @property
    def dtype(self) -> np.dtype:
        return _types.dtype_of(self._type)

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        with using(self._handle):
            return read_tensor(self._handle)


# The rest are called within `using`, with the tensor locked.


def create_tensor(device: Device, number: int, shape: tuple[int, ...], packed: np.ndarray) -> Handle:
    dims, data = _c.array(c_int64, shape), c_void_p(packed.ctypes.data)
    return Handle("tensor", _c.create("fusecl_tensor_create", device._handle, number, len(shape), dims, data))


def read_tensor(handle: Handle) -> np.ndarray:
    mapped = _c.create("fusecl_tensor_read", handle)
    info = _c.library.fusecl_tensor_get_info(handle)[0]
    data = np.empty(info.bytes, np.uint8)
    ctypes.memmove(data.ctypes.data, mapped, info.bytes)
    return _types.unpack(data, info.type, info.dims[: info.rank])


def write_tensor(device: Device, handle: Handle | None, array: np.ndarray) -> Handle:
    """Into `handle` if that has the array's type and shape, and else into a new tensor."""
    number, packed = _types.number_of(array.dtype), _types.pack(array)
    info = _c.library.fusecl_tensor_get_info(handle) if handle else None
    if not handle or not info or (info[0].type, tuple(info[0].dims[: info[0].rank])) != (number, array.shape):
        return create_tensor(device, number, array.shape, packed)
    ctypes.memmove(_c.create("fusecl_tensor_write", handle), packed.ctypes.data, packed.nbytes)
    return handle
