"""Devices, and tensors in their memory."""

import ctypes
import dataclasses
import functools
import operator
import os
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _c, _types
from ._errors import InvalidArgumentError
from ._handle import Handle, using

EMPTY = np.empty(0, np.float32)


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
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return os.fsencode(f"{base}/fusecl") if cache else None


class Device:
    """An open device. Its sessions share compiled kernels.

    `name` is a position in `devices()` or part of a name; the default is the best GPU, else a CPU device.
    `cache` is a folder for compiled kernels, True for the command's own, or False for none. It
    also keeps up to `plan_cache_bytes` of plans with their packed weights, for a quick start.
    """

    def __init__(
        self,
        name: int | str | None = None,
        *,
        cache: bool | str | os.PathLike[str] = True,
        plan_cache_bytes: int = 2 << 30,
    ):
        if not 0 <= operator.index(plan_cache_bytes) < 2**64:
            raise InvalidArgumentError(f"plan_cache_bytes is a number of bytes, not {plan_cache_bytes}")
        options = _c.options(
            _c.DeviceOptions,
            host=ctypes.pointer(_c.HOST),
            name=None if name is None else _c.chars(str(name)),
            cache_folder=cache_folder(cache),
            plan_cache_bytes=0 if cache is False else plan_cache_bytes,
        )
        with using():
            self._handle = Handle("device", _c.create("fusecl_device_open", byref(options)))
            self.info = _c.copy_fields(DeviceInfo, _c.library.fusecl_device_get_info(self._handle)[0])


@functools.cache
def shared_device(name: int | str | None) -> Device:
    return Device(name)


def as_device(device: Device | int | str | None) -> Device:
    return device if isinstance(device, Device) else shared_device(device)


class TensorHandle(Handle):
    """A tensor of the library's. It is used within `using`, and locked.

    Each run reads and writes several, so those calls have their arguments ready. They never call back. A run
    may also yield dozens that are only ever fed to the next, so nothing is made ready before it is needed.
    """

    def __init__(self, pointer: c_void_p):
        super().__init__("tensor", pointer)

    @classmethod
    def create(cls, device: Device, array: np.ndarray = EMPTY) -> "TensorHandle":
        number, packed = _types.number_of(array.dtype), _types.pack(array)
        form = number, array.ndim, _c.array(c_int64, array.shape)
        return cls(_c.create("fusecl_tensor_create", device._handle, *form, c_void_p(packed.ctypes.data)))

    def describe(self) -> Any:
        """The library's struct, which lasts as long as the tensor."""
        if not self._as_parameter_:
            raise InvalidArgumentError("the tensor has been released")
        return _c.library.fusecl_tensor_get_info(self)[0]

    @functools.cached_property
    def _ready(self) -> tuple[Any, c_size_t, Any, tuple[Any, Any]]:
        address, failure = c_size_t(), _c.Failure()
        return self.describe(), address, failure, (byref(address), byref(failure))

    def read(self) -> np.ndarray:
        info, address, failure, answers = self._ready
        if status := _c.library.fusecl_tensor_read(self._as_parameter_, *answers):
            raise _c.exception(status, failure)
        return _types.load(address.value, info.type, tuple(info.dims[: info.rank]))

    def write(self, array: np.ndarray) -> None:
        """It takes the array's type and shape."""
        info, address, failure, answers = self._ready
        number = _types.number_of(array.dtype)
        if not self._as_parameter_ or info.type != number or tuple(info.dims[: info.rank]) != array.shape:
            _c.call("fusecl_tensor_resize", self, number, array.ndim, _c.array(c_int64, array.shape))
        if status := _c.library.fusecl_tensor_write(self._as_parameter_, *answers):
            raise _c.exception(status, failure)
        _types.store(address.value, number, array)


class Tensor:
    """A copy of an array in a device's memory, or a result that has stayed there. It never changes."""

    def __init__(self, array: ArrayLike, device: Device | int | str | None = None):
        array = np.asarray(array)
        with using():
            self._handle = TensorHandle.create(as_device(device), array)

    @classmethod
    def _adopt(cls, handle: TensorHandle) -> "Tensor":
        tensor = cls.__new__(cls)
        tensor._handle = handle
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        info = self._handle.describe()
        return tuple(info.dims[: info.rank])

    @property
    def dtype(self) -> np.dtype:
        return _types.dtype_of(self._handle.describe().type)

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        with using(self._handle):
            return self._handle.read()
