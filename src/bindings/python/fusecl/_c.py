"""The C API, for ctypes, which releases the GIL in every call. A struct may leave off its last fields."""

import ctypes
import functools
import logging
import os
import pathlib
import threading
from collections.abc import Callable, Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any, TypeVar

from ._errors import BY_STATUS, Error

FOLDER = pathlib.Path(__file__).parent / "native"
SUFFIX = ".dll" if os.name == "nt" else ".so"
STRUCTS: dict[str, Any] = {}
T = TypeVar("T")


def struct(name: str, /, **fields: Any) -> Any:
    STRUCTS[name] = type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})
    return STRUCTS[name]


def options(kind: Any, **fields: Any) -> Any:
    return kind(struct_size=ctypes.sizeof(kind), **fields)


def array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def text(chars: bytes) -> str:
    """A name that is not UTF-8 survives the way there and back."""
    return chars.decode(errors="surrogateescape")


def chars(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


Log = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
Progress = CFUNCTYPE(c_bool, py_object, c_double)
Failure = struct("fusecl_error", status=c_int, message=ctypes.c_char * 2044)
Host = struct(
    "fusecl_host", struct_size=c_size_t, user=c_void_p, allocate=c_void_p, deallocate=c_void_p, log=Log
)
DeviceInfo = struct(
    "fusecl_device_info",
    name=c_char_p,
    vendor=c_char_p,
    platform=c_char_p,
    driver=c_char_p,
    schedule=c_char_p,
    is_gpu=c_bool,
    compute_units=c_int,
    memory_bytes=c_uint64,
    versions=c_char_p,
)
DeviceOptions = struct(
    "fusecl_device_options",
    struct_size=c_size_t,
    host=POINTER(Host),
    name=c_char_p,
    cache_folder=c_char_p,
    cache_bytes=c_uint64,
    cache_get=c_void_p,
    cache_put=c_void_p,
    cache_user=c_void_p,
    library=c_char_p,
    opencl=c_void_p,
    low_priority=c_bool,
    plan_cache_bytes=c_uint64,
)
ValueInfo = struct(
    "fusecl_value_info",
    name=c_char_p,
    type=c_int,
    rank=c_int,
    dims=POINTER(c_int64),
    dim_names=POINTER(c_char_p),
    has_default=c_bool,
)
ModelInfo = struct(
    "fusecl_model_info",
    producer=c_char_p,
    producer_version=c_char_p,
    domain=c_char_p,
    description=c_char_p,
    graph_name=c_char_p,
    graph_description=c_char_p,
    version=c_int64,
    keys=POINTER(c_char_p),
    values=POINTER(c_char_p),
    key_count=c_size_t,
)
TensorInfo = struct(
    "fusecl_tensor_info", type=c_int, rank=c_int, dims=POINTER(c_int64), count=c_size_t, bytes=c_size_t
)
NodeOptions = struct(
    "fusecl_node_options",
    struct_size=c_size_t,
    op=c_char_p,
    inputs=POINTER(c_char_p),
    input_count=c_size_t,
    outputs=POINTER(c_char_p),
    output_count=c_size_t,
    name=c_char_p,
)
SessionOptions = struct(
    "fusecl_session_options",
    struct_size=c_size_t,
    schedule=c_char_p,
    precision=c_char_p,
    no_fuse=c_bool,
    backends=POINTER(c_void_p),
    backend_count=c_size_t,
    progress=Progress,
    progress_user=c_void_p,
    flush_steps=c_size_t,
    seed=POINTER(c_uint64),
)
Range = struct("fusecl_range", input=c_size_t, axis=c_int, least=c_int64, most=c_int64, step=c_int64)
StepNode = struct("fusecl_step_node", name=c_char_p, op=c_char_p)
Step = struct(
    "fusecl_step",
    kind=c_char_p,
    name=c_char_p,
    source=c_char_p,
    backend=c_char_p,
    note=c_char_p,
    nodes=POINTER(POINTER(StepNode)),
    node_count=c_size_t,
    values=c_void_p,
    value_count=c_size_t,
    bytes_moved=c_uint64,
    flops=c_uint64,
    start_ms=c_double,
    time_ms=c_double,
    options=c_char_p,
    schedule=c_char_p,
)
Plan = struct(
    "fusecl_plan",
    steps=POINTER(POINTER(Step)),
    step_count=c_size_t,
    weight_bytes=c_uint64,
    activation_bytes=c_uint64,
)
Verdict = struct(
    "fusecl_verdict",
    difference=c_char_p,
    source=c_char_p,
    overflow=c_char_p,
    step_count=c_size_t,
    unchecked_count=c_size_t,
    element_count=c_uint64,
)
Tuning = struct(
    "fusecl_tuning",
    before_ms=c_double,
    after_ms=c_double,
    candidate_count=c_size_t,
    rejected_count=c_size_t,
    changed_count=c_size_t,
)
VisitDevice = CFUNCTYPE(None, c_void_p, POINTER(DeviceInfo))

# Arguments are not declared: a handle is a c_void_p, a size a c_size_t, and a struct goes by reference.
library = ctypes.CDLL(str(FOLDER / f"libfusecl{SUFFIX}"))
library.fusecl_version.restype = library.fusecl_type_name.restype = c_char_p
library.fusecl_device_get_info.restype = POINTER(DeviceInfo)
library.fusecl_model_input.restype = library.fusecl_model_output.restype = POINTER(ValueInfo)
library.fusecl_model_get_info.restype = POINTER(ModelInfo)
library.fusecl_tensor_get_info.restype = POINTER(TensorInfo)


class Thread(threading.local):
    def __init__(self) -> None:
        self.is_calling = False
        self.raised: list[BaseException] = []  # by callbacks, since an exception cannot pass through C
        self.garbage: list[object] = []  # what must not be released before the call ends


THREAD = Thread()


def invoke(name: str, *arguments: Any) -> int:
    """Calls a function that may call back, and raises the first exception of a callback."""
    try:
        THREAD.is_calling = True
        return getattr(library, name)(*arguments)
    finally:
        raised, THREAD.raised = THREAD.raised, []
        THREAD.is_calling = False
        THREAD.garbage.clear()
        if raised:
            del raised[1:]
            raise raised.pop()


def exception(status: int, failure: Any) -> Error:
    return BY_STATUS.get(status, Error)(failure.message.decode(errors="replace"))


def call(name: str, *arguments: Any) -> None:
    """Calls a function whose last parameter is a fusecl_error, and raises that."""
    failure = Failure()
    if status := invoke(name, *arguments, ctypes.byref(failure)):
        raise exception(status, failure)


def create(name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
    """Likewise, for one that gives a pointer through the parameter before that."""
    result = kind()
    call(name, *arguments, ctypes.byref(result))
    return result


def copy_fields(kind: Callable[..., T], source: Any) -> T:
    """As a dataclass whose fields have the names of the struct's."""
    values = (getattr(source, name) for name in kind.__annotations__)
    return kind(*(text(value) if isinstance(value, bytes) else value for value in values))


def log(user: int | None, level: int, message: bytes) -> None:
    severity = {1: logging.ERROR, 2: logging.WARNING}.get(level, logging.DEBUG)
    try:
        logging.getLogger("fusecl").log(severity, "%s", message.decode(errors="replace"))
    except BaseException as error:
        THREAD.raised.append(error)


HOST = options(Host, log=Log(log))


@functools.cache
def clblast() -> ctypes.CDLL | None:
    """The companion library, if it was built."""
    path = FOLDER / f"libfusecl-clblast{SUFFIX}"
    if not path.exists():
        return None
    companion = ctypes.CDLL(str(path))
    companion.fusecl_clblast_backend.restype = c_void_p
    return companion
