"""fusecl as an execution provider of ONNX Runtime, 1.24 or later. See docs/onnxruntime.md."""

from ._c import FOLDER, SUFFIX
from ._errors import UnsupportedError
from ._onnxruntime import PROVIDER


def get_library_path() -> str:
    """For onnxruntime.register_execution_provider_library."""
    path = FOLDER / f"libfusecl-onnxruntime{SUFFIX}"
    if not path.exists():
        raise UnsupportedError("this fusecl was built without ONNX Runtime's headers, so it has no provider")
    return str(path)


def get_ep_name() -> str:
    """The `ep_name` of its devices, among those of onnxruntime.get_ep_devices."""
    return PROVIDER
