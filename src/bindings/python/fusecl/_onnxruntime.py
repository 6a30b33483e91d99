"""What ONNX Runtime's InferenceSession takes and gives, so that a Session can stand in for one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from . import _c
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._handle import Handle

PROVIDER = "FuseclExecutionProvider"
NO_VERSION = 2**63 - 1
# Entries of SessionOptions that ask for other values than the model's own.
CHANGING_ENTRIES = ["session.set_denormal_as_zero", "optimization.enable_gelu_approximation"]

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def read_metadata(model: Handle) -> ModelMetadata:
    info = _c.library.fusecl_model_get_info(model)[0]
    texts = info.producer, info.graph_name, info.domain, info.description, info.graph_description
    producer, name, domain, description, graph_description = map(_c.text, texts)
    entries = {_c.text(info.keys[i]): _c.text(info.values[i]) for i in range(info.key_count)}
    version = NO_VERSION if info.version == -1 else info.version
    return ModelMetadata(producer, name, domain, description, graph_description, version, entries)


def check_session_options(options: Any) -> None:
    """Threads, arenas and levels of optimisation change no result, and are passed over."""
    if options is None:
        return
    if not hasattr(options, "get_session_config_entry"):
        raise InvalidArgumentError(f"sess_options is an onnxruntime.SessionOptions, not {options!r}")
    if options.optimized_model_filepath:
        raise UnsupportedError(
            "fusecl writes no optimised model, so optimized_model_filepath cannot be honoured"
        )
    for key in CHANGING_ENTRIES:
        try:
            value = options.get_session_config_entry(key)
        except RuntimeError:  # it is not set
            continue
        if value != "0":
            raise UnsupportedError(f"the option {key} would change the results, and fusecl cannot honour it")


def check_run_options(options: Any) -> None:
    if options.terminate:
        raise Error("the run was not started, since its options have `terminate` set")


def own_options(providers: Providers | None, options: Sequence[Mapping[str, Any]] | None) -> dict[str, Any]:
    """As keywords of a Session. Those of other providers say only how their own hardware is to work."""
    if isinstance(providers, str) or (options is not None and len(options) != len(providers or ())):
        raise InvalidArgumentError("providers is a list, and provider_options has an entry for each")
    chosen: dict[str, Any] = {}
    for position, provider in enumerate(providers or ()):
        name, given = (
            (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        )
        if name == PROVIDER:
            chosen |= given
    for key, value in chosen.items():
        if key not in ("schedule", "precision", "seed", "fuse"):
            raise InvalidArgumentError(
                f"a Session's provider has the options schedule, precision, seed and fuse, not {key!r}"
            )
        if key in ("seed", "fuse") and isinstance(value, str):
            if not value.isdecimal():
                raise InvalidArgumentError(f"the option {key!r} is a whole number, not {value!r}")
            chosen[key] = int(value)
    return chosen
