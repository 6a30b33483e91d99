"""A model on a device."""

import operator
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_double, c_size_t, c_uint64, c_void_p
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _c, _model, _onnxruntime, _progress, _reports, _types
from ._device import Device, Tensor, TensorHandle, as_device
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._handle import Handle, stop_if_left_behind, thread_lock, using
from ._model import ValueInfo

Feeds = Mapping[str, ArrayLike | Tensor]
T = TypeVar("T")


def choose_backends(matmul: str) -> list[int]:
    if matmul not in ("auto", "clblast", "generated"):
        raise InvalidArgumentError(f"matmul is 'auto', 'clblast' or 'generated', not {matmul!r}")
    companion = None if matmul == "generated" else _c.clblast()
    if not companion and matmul == "clblast":
        raise UnsupportedError("this fusecl was built without CLBlast")
    return [companion.fusecl_clblast_backend(int(matmul == "clblast"))] if companion else []


def as_range(i: int, axis: int, sizes: int | range) -> Any:
    if isinstance(sizes, range):
        return _c.Range(i, axis, sizes.start, sizes.stop - 1, sizes.step)
    return _c.Range(i, axis, operator.index(sizes), operator.index(sizes))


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
    with the share of a compile that is done, and cancels it by raising an exception. The other arguments are
    those of onnxruntime.InferenceSession.
    """

    def __init__(
        self,
        model: _model.Source | Handle | None = None,
        sess_options: Any = None,
        providers: _onnxruntime.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        path_or_bytes: _model.Source | None = None,
        enable_fallback: object = None,
        disabled_optimizers: object = None,
        device: Device | int | str | None = None,
        schedule: Literal["auto", "cpu", "mali", "adreno", "intel", "amd"] = "auto",
        matmul: Literal["auto", "clblast", "generated"] = "auto",
        precision: Literal["fp32", "fp16"] = "fp32",
        fuse: bool = True,
        progress: Callable[[float], object] | None = None,
        seed: int | None = None,
    ):
        model = path_or_bytes if model is None else model
        if model is None:
            raise InvalidArgumentError("a Session needs a model")
        _onnxruntime.check_session_options(sess_options)
        chosen = _onnxruntime.own_options(providers, provider_options)
        schedule, precision = chosen.get("schedule", schedule), chosen.get("precision", precision)
        fuse, seed = chosen.get("fuse", fuse), chosen.get("seed", seed)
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
            self._renew_tensors()

    def _describe(self, handle: Handle) -> None:
        inputs = list(_model.declarations(handle, "input"))
        self._inputs = [_model.describe(info) for info in inputs]
        self._outputs = [_model.describe(info) for info in _model.declarations(handle, "output")]
        self._metadata = _onnxruntime.read_metadata(handle)
        self._input_types = [info.type for info in inputs]
        self._required = sum(not info.has_default for info in inputs)
        self._input_at = {value.name: i for i, value in enumerate(self._inputs)}
        self._output_at = {value.name: k for k, value in enumerate(self._outputs)}
        self._input_array, self._input_count = c_void_p * len(inputs), c_size_t(len(inputs))
        self._output_array, self._output_count = c_void_p * len(self._outputs), c_size_t(len(self._outputs))

    def _renew_tensors(self) -> None:
        """Those that arrays pass through, from run to run. The session's lock guards them."""
        self._staged: dict[int, TensorHandle] = {}
        self._results: dict[int, TensorHandle] = {}

    def get_inputs(self) -> list[ValueInfo]:
        """Those that a run must be given."""
        return self._inputs[: self._required]

    def get_overridable_initializers(self) -> list[ValueInfo]:
        """The inputs that have a default."""
        return self._inputs[self._required :]

    def get_outputs(self) -> list[ValueInfo]:
        return self._outputs[:]

    def get_modelmeta(self) -> _onnxruntime.ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        """fusecl runs every node, whichever providers were asked for."""
        return [_onnxruntime.PROVIDER]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: Any = None
    ) -> list[np.ndarray]:
        """Returns the named outputs, or all of them, as new arrays. The first run compiles."""
        if run_options is not None:
            _onnxruntime.check_run_options(run_options)
        return self._feed(input_feed, self._run_and_read, self._positions(output_names))

    def run_on_device(self, output_names: Sequence[str] | None, input_feed: Feeds) -> list[Tensor]:
        """As `run`, but the results stay on the device, where a later run can read them."""
        return self._feed(input_feed, self._run_and_keep, self._positions(output_names))

    def prepare(
        self, shapes: Mapping[str, Sequence[int | range]] | None = None, examples: Feeds | None = None
    ) -> None:
        """Compiles ahead, and takes the memory, so that the first run with any of these shapes is fast too.

        An input is zeros unless it has an example, which those need whose values decide a shape or a branch.
        """
        ranges = [
            as_range(position(name, self._input_at, "input"), axis, sizes)
            for name, shape in (shapes or {}).items()
            for axis, sizes in enumerate(shape)
        ]
        rest = self._input_count, _c.array(_c.Range, ranges), c_size_t(len(ranges))
        self._feed(
            examples or {}, lambda inputs: _c.call("fusecl_session_prepare", self._handle, inputs, *rest)
        )

    def trim(self) -> None:
        """Gives back the memory that has grown with the runs. Kernels and weights stay."""
        with using(self._handle):
            self._renew_tensors()
            _c.invoke("fusecl_session_trim", self._handle)

    def plan(self, input_feed: Feeds) -> _reports.Plan:
        """The steps of a run with these inputs."""
        return self._feed(input_feed, lambda inputs: _reports.read_plan(self._ask("plan", _c.Plan, inputs)))

    def verify(self, input_feed: Feeds) -> _reports.Verdict:
        """Compares what each kernel writes with what the host computes. It takes far longer than a run."""
        return self._feed(
            input_feed,
            lambda inputs: _c.copy_fields(_reports.Verdict, self._ask("verify", _c.Verdict, inputs)),
        )

    def tune(self, input_feed: Feeds, seconds: float = 60) -> _reports.Tuning:
        """Looks for faster kernels. They serve this session and, through the device's cache, later ones."""
        limit = c_double(seconds)
        return self._feed(
            input_feed,
            lambda inputs: _c.copy_fields(_reports.Tuning, self._ask("tune", _c.Tuning, inputs, limit)),
        )

    def _positions(self, names: Sequence[str] | None) -> Sequence[int]:
        return (
            [position(name, self._output_at, "output") for name in names]
            if names
            else range(len(self._outputs))
        )

    def _as_array(self, i: int, value: ArrayLike) -> np.ndarray:
        """An array keeps its type. Python's own numbers and lists take the one that the model declares."""
        array, declared = np.asarray(value), self._input_types[i]
        if declared and isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            dtype = _types.dtype_of(declared)
            if array.dtype.kind in ("biu" if dtype.kind in "iu" else "b" if dtype.kind == "b" else "biuf"):
                return np.array(value, dtype)
        return array

    def _stage(self, i: int, value: ArrayLike) -> TensorHandle:
        array = value if type(value) is np.ndarray else self._as_array(i, value)
        try:
            handle = self._staged.get(i) or self._staged.setdefault(i, TensorHandle.create(self.device))
            handle.write(array)
        except Error as error:
            raise type(error)(f"input {self._inputs[i].name!r}: {error}") from None
        return handle

    def _feed(self, feeds: Feeds, action: Callable[..., T], *arguments: Any) -> T:
        """Calls `action` with the library's array of inputs, with the session and those tensors locked."""
        with thread_lock(), self._handle.lock:  # as `using` does, in a fraction of its time
            stop_if_left_behind()
            inputs, shared = self._input_array(), []
            for name, value in feeds.items():
                i = position(name, self._input_at, "input")
                if isinstance(value, Tensor):
                    shared.append(handle := value._handle)
                else:
                    handle = self._stage(i, value)
                inputs[i] = handle._as_parameter_.value
            if not shared:
                return action(inputs, *arguments)
            with using(*shared):
                return action(inputs, *arguments)

    def _ask(self, verb: str, kind: Any, inputs: Any, *arguments: Any) -> Any:
        """The struct that a call gives, which lasts until the next."""
        name = f"fusecl_session_{verb}"
        return _c.create(name, self._handle, inputs, self._input_count, *arguments, kind=POINTER(kind))[0]

    def _run(self, inputs: Any) -> dict[int, TensorHandle]:
        """The library makes the outputs that the session lacks."""
        session, outputs, results = self._handle._as_parameter_, self._output_array(), self._results
        for k, result in results.items():
            outputs[k] = result._as_parameter_.value
        try:
            _c.call("fusecl_session_run", session, inputs, self._input_count, outputs, self._output_count)
        finally:
            if len(results) < len(outputs):
                made = enumerate(outputs[:])
                results.update((k, TensorHandle(c_void_p(at))) for k, at in made if at and k not in results)
        return results

    def _run_and_read(self, inputs: Any, wanted: Sequence[int]) -> list[np.ndarray]:
        results = self._run(inputs)
        return [results[k].read() for k in wanted]

    def _run_and_keep(self, inputs: Any, wanted: Sequence[int]) -> list[Tensor]:
        results, taken = self._run(inputs), set(wanted)
        self._results = {k: result for k, result in results.items() if k not in taken}
        return [Tensor._adopt(results[k]) for k in wanted]
