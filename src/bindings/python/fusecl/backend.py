"""ONNX's backend interface, for its test runner and other tools. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from . import InvalidArgumentError, NoDeviceError, Session, devices


class BackendRep(base.BackendRep):
    def __init__(self, session: Session):
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are by name, or in the model's order, or one array."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [value.name for value in self.session.get_inputs()]
            if len(arrays) != len(names):
                raise InvalidArgumentError(f"{len(arrays)} inputs were given, and the model has {len(names)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = base.namedtupledict("Outputs", [value.name for value in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


class Backend(base.Backend):
    """ONNX knows only the devices "CPU" and "CUDA". The first stands for fusecl's default device."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return device.partition(":")[0] == "CPU" and bool(devices())
        except NoDeviceError:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`kwargs` may have `options`, a dictionary of keywords for Session."""
        if device.partition(":")[0] != "CPU":
            raise NoDeviceError(
                f"{device!r} is not supported: choose a device with options={{'device': ...}}"
            )
        return BackendRep(Session(model, **kwargs.get("options", {})))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        sides = [
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (feeds, node.output)
        ]
        version = kwargs.get("opset_version", 1 if node.domain else min(onnx.defs.onnx_opset_version(), 29))
        graph = helper.make_graph([node], "node", sides[0], sides[1])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
