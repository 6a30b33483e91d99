"""Runs ONNX models on OpenCL devices: `fusecl.Session("model.onnx").run(None, {"image": array})`."""

from . import _c
from ._device import Device, DeviceInfo, Tensor, devices
from ._errors import (
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._model import ValueInfo
from ._reports import Plan, Step, Tuning, Verdict
from ._session import Session

__version__: str = _c.library.fusecl_version().decode()
__all__ = [
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidModelError",
    "NoDeviceError",
    "OutOfMemoryError",
    "Plan",
    "Session",
    "Step",
    "Tensor",
    "Tuning",
    "UnsupportedError",
    "ValueInfo",
    "Verdict",
    "devices",
]
