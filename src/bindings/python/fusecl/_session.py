"""A model on a device."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_double, c_size_t, c_uint64, c_void_p
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _c, _model, _progress, _reports, _types
from ._device import Device, Tensor, as_device, read_tensor, write_tensor
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._handle import Handle, using
from ._model import ValueInfo

Feeds = Mapping[str, ArrayLike | Tensor]


def choose_backends(matmul: str) -> list[int]:
    if matmul not in ("auto", "clblast", "generated"):
        raise InvalidArgumentError(f"matmul is 'auto', 'clblast' or 'generated', not {matmul!r}")
    companion = None if matmul == "generated" else _c.clblast()
    if not companion and matmul == "clblast":
        raise UnsupportedError("this fusecl was built without CLBlast")
    return [companion.fusecl_clblast_backend(int(matmul == "clblast"))] if companion else []


def pointers(handles: Sequence[Handle | None]) -> tuple[Any, c_size_t]:
    return _c.array(c_void_p, [handle and handle._as_parameter_ for handle in handles]), c_size_t(
        len(handles)
    )


def position(name: str, positions: Mapping[str, int], side: str) -> int:
    if name not in positions:
        raise InvalidArgumentError(
            f"the model has no {side} {name!r}; it has {', '.join(map(repr, positions)) or 'none'}"
        )
    return positions[name]


class Session:
    """A model on a device. Threads take turns to use it.

    `model` is a path, the bytes of an ONNX file or an onnx.ModelProto. `device` is a Device, or a name for
    one. `schedule`, `matmul`, `precision`, `fuse` and `seed` are as on the command line. `progress` is called
    with the share of a compile that is done, and cancels it by raising an exception.
    """

    def __init__(
        self,
        model: _model.Source | Handle,
        *,
        device: Device | int | str | None = None,
        schedule: Literal["auto", "cpu", "mali", "adreno", "intel", "amd"] = "auto",
        matmul: Literal["auto", "clblast", "generated"] = "auto",
        precision: Literal["fp32", "fp16"] = "fp32",
        fuse: bool = True,
        progress: Callable[[float], object] | None = None,
        seed: int | None = None,
    ):
        if seed is not None and not 0 <= operator.index(seed) < 2**64:
            raise InvalidArgumentError(f"a seed is a whole number from 0 to 2**64 - 1, not {seed}")
        backends, listener = choose_backends(matmul), _progress.listener(progress)
        options = _c.options(
            _c.SessionOptions,
            schedule=_c.chars(schedule),
            precision=_c.chars(precision),
            no_fuse=not fuse,
            backends=_c.array(c_void_p, backends),
            backend_count=len(backends),
            progress=_progress.CALLBACK,
            progress_user=id(listener),
            seed=None if seed is None else _c.array(c_uint64, [operator.index(seed)]),
        )
        with using():
            handle, memory = (model, None) if isinstance(model, Handle) else _model.load(model)
            self._describe(handle)
            self.device = as_device(device)
            session = _c.create("fusecl_session_create", self.device._handle, handle, byref(options))
            self._handle = Handle("session", session, memory, options, listener)

    def _describe(self, handle: Handle) -> None:
        inputs = list(_model.declarations(handle, "input"))
        self._inputs = [_model.describe(info) for info in inputs]
        self._outputs = [_model.describe(info) for info in _model.declarations(handle, "output")]
        self._input_types = [info.type for info in inputs]
        self._required = sum(not info.has_default for info in inputs)
        self._input_at = {value.name: i for i, value in enumerate(self._inputs)}
        self._output_at = {value.name: k for k, value in enumerate(self._outputs)}
        # The tensors that arrays pass through, kept from run to run.
        self._staged: list[Handle | None] = [None] * len(self._inputs)
        self._results: list[Handle | None] = [None] * len(self._outputs)

    def get_inputs(self) -> list[ValueInfo]:
        """Those that a run must be given."""
        return self._inputs[: self._required]

    def get_overridable_initializers(self) -> list[ValueInfo]:
        """The inputs that have a default."""
        return self._inputs[self._required :]

    def get_outputs(self) -> list[ValueInfo]:
        return self._outputs[:]

    def run(self, output_names: Sequence[str] | None, input_feed: Feeds) -> list[np.ndarray]:
        """Returns the named outputs, or all of them, as new arrays. A run with new shapes compiles."""
        wanted = self._positions(output_names)
        with self._fed(input_feed) as inputs:
            results = self._run(inputs)
            return [read_tensor(results[k]) for k in wanted]

    def run_on_device(self, output_names: Sequence[str] | None, input_feed: Feeds) -> list[Tensor]:
        """As `run`, but the results stay on the device, where a later run can read them."""
        wanted = self._positions(output_names)
        with self._fed(input_feed) as inputs:
            results = self._run(inputs)
            for k in wanted:
                self._results[k] = None
            return [Tensor.__new__(Tensor)._adopt(results[k]) for k in wanted]

    def plan(self, input_feed: Feeds) -> _reports.Plan:
        """The steps of a run with these inputs."""
        with self._fed(input_feed) as inputs:
            plan = _c.create("fusecl_session_plan", self._handle, *inputs, kind=POINTER(_c.Plan))
            return _reports.read_plan(plan[0])

    def verify(self, input_feed: Feeds) -> _reports.Verdict:
        """Compares what each kernel writes with what the host computes. It takes far longer than a run."""
        with self._fed(input_feed) as inputs:
            verdict = _c.create("fusecl_session_verify", self._handle, *inputs, kind=POINTER(_c.Verdict))
            return _c.copy_fields(_reports.Verdict, verdict[0])

    def tune(self, input_feed: Feeds, seconds: float = 60) -> _reports.Tuning:
        """Looks for faster kernels. They serve this session and, through the device's cache, later ones."""
        with self._fed(input_feed) as inputs:
            tuning = _c.create(
                "fusecl_session_tune", self._handle, *inputs, c_double(seconds), kind=POINTER(_c.Tuning)
            )
            return _c.copy_fields(_reports.Tuning, tuning[0])

    def _positions(self, names: Sequence[str] | None) -> Sequence[int]:
        return (
            [position(name, self._output_at, "output") for name in names]
            if names
            else range(len(self._outputs))
        )

    def _stage(self, name: str, i: int, value: ArrayLike) -> Handle:
        """An array keeps its type. Python's own numbers and lists take the one that the model declares."""
        array, declared = np.asarray(value), self._input_types[i]
        if declared and isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            dtype = _types.dtype_of(declared)
            if array.dtype.kind in ("biu" if dtype.kind in "iu" else "b" if dtype.kind == "b" else "biuf"):
                array = np.array(value, dtype)
        try:
            handle = self._staged[i] = write_tensor(self.device, self._staged[i], array)
        except Error as error:
            raise type(error)(f"input {name!r}: {error}") from None
        return handle

    @contextlib.contextmanager
    def _fed(self, feeds: Feeds) -> Iterator[tuple[Any, c_size_t]]:
        """Gives the arguments `inputs` and `input_count`, with the session and those tensors locked."""
        with using(self._handle):  # which also guards the tensors that only this session knows
            inputs: list[Handle | None] = [None] * len(self._inputs)
            for name, value in feeds.items():
                i = position(name, self._input_at, "input")
                inputs[i] = value._handle if isinstance(value, Tensor) else self._stage(name, i, value)
            with using(*inputs):
                yield pointers(inputs)

    def _run(self, inputs: tuple[Any, c_size_t]) -> list[Handle]:
        outputs, count = pointers(self._results)
        try:
            _c.call("fusecl_session_run", self._handle, *inputs, outputs, count)
        finally:
            for k, pointer in enumerate(outputs):
                if pointer and not self._results[k]:
                    self._results[k] = Handle("tensor", c_void_p(pointer))
        return list(filter(None, self._results))
