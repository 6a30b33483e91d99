"""An exception for each fusecl_status. Its text is the library's message."""


class Error(Exception):
    """Whatever the library reports."""


class InvalidArgumentError(Error, ValueError):
    """The call, or an input, is wrong."""


class InvalidModelError(Error):
    """The model breaks the rules of ONNX."""


class UnsupportedError(Error):
    """Valid, but beyond fusecl or this device."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the device."""


class FileError(Error, OSError):
    """A file cannot be read."""


class NoDeviceError(Error):
    """There is no OpenCL driver, or no such device."""


class DeviceError(Error):
    """The driver failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: OutOfMemoryError,
    5: FileError,
    6: NoDeviceError,
    7: DeviceError,
}
