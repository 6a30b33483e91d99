"""A group of operators, as a session whose constants follow PyTorch's weights."""

import collections
import logging
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
import xxhash

from .._errors import InvalidModelError, UnsupportedError
from .._handle import Guard, using
from .._session import Session
from ._graph import Graph, Value, expression, from_array, to_array
from ._report import Break, Options
from ._translate import is_number, translate


def fingerprint(tensor: torch.Tensor, by_content: bool) -> Hashable:
    """A write through `.data` or NumPy leaves no trace but the content."""
    if by_content:
        return tensor.shape, xxhash.xxh3_128_digest(np.ascontiguousarray(to_array(tensor)).view(np.uint8))
    return tensor.shape, tensor.data_ptr(), tensor.is_inference() or tensor._version


def memory_order(example: torch.Tensor) -> list[int]:
    """Its axes, from the outermost. Later views were traced for these strides."""
    strides = [
        int(expression(stride).subs({s: 2 for s in expression(stride).free_symbols}))
        for stride in example.stride()
    ]
    return sorted(range(example.dim()), key=lambda axis: -strides[axis])


class Subgraph:
    def __init__(self, module: torch.fx.GraphModule, weights: Sequence[int], options: Options):
        self.module, self.options = module, options
        self.inputs = module.graph.find_nodes(op="placeholder")
        self.outputs = module.graph.output_node().args[0]
        self.orders = [memory_order(node.meta["val"]) for node in self.outputs]
        self.constants: dict[int, Hashable] = dict.fromkeys(weights)  # by position: the session's fingerprint
        self.builds: collections.Counter[int] = collections.Counter()
        self.session: Session | None = None
        self.refused = False
        self.guard = Guard()

    def build(self, arguments: Sequence[Any]) -> Session:
        sizes = {
            expression(node.meta["val"]): i
            for i, node in enumerate(self.inputs)
            if isinstance(node.meta["val"], torch.SymInt)
        }
        g, names = Graph(sizes), {}
        self.fed_tensors = {}
        for i, node in enumerate(self.inputs):
            if i in self.constants:
                names[node] = g.operand(to_array(arguments[i]))
            elif not is_number(node):
                g.inputs.append(Value(node.name, node.meta["val"].dtype, node.meta["val"].shape))
                names[node], self.fed_tensors[node.name] = node.name, i
        for node in self.module.graph.nodes:
            if node.op == "call_function":
                names[node] = translate(g, node, names)
        self.fed_sizes = {name: sizes[size] for size, name in g.fed_symbols.items()}
        return Session(
            g.build([names[node] for node in self.outputs]),
            device=self.options.device,
            **self.options.session,
        )

    def follow_weights(self, arguments: Sequence[Any]) -> None:
        """A weight may change once, as when a checkpoint is loaded. After that it becomes an input."""
        for i, known in list(self.constants.items()):
            self.constants[i] = fingerprint(arguments[i], self.options.check_weights)
            if self.constants[i] != known:
                self.session = None
                self.builds[i] += 1
            if self.builds[i] > 2:
                del self.constants[i]

    def run_session(self, arguments: Sequence[Any]) -> list[np.ndarray]:
        with using(self.guard):
            self.follow_weights(arguments)
            self.session = self.session or self.build(arguments)
            feeds = {name: to_array(arguments[i]) for name, i in self.fed_tensors.items()}
            return self.session.run(
                None, feeds | {name: np.array([arguments[i]], np.int64) for name, i in self.fed_sizes.items()}
            )

    def run(self, *arguments: Any) -> list[torch.Tensor]:
        if self.refused:
            return self.module(*arguments)
        try:
            arrays = self.run_session(arguments)
        except (UnsupportedError, InvalidModelError) as error:
            logging.getLogger("fusecl").warning("a subgraph stays in PyTorch: %s", error)
            self.options.report.breaks.append(Break("", "a subgraph", str(error)))
            self.refused, self.session = True, None
            return self.module(*arguments)
        results = [
            from_array(x, node.meta["val"].dtype) for x, node in zip(arrays, self.outputs, strict=True)
        ]
        return [
            torch.empty_permuted(x.shape, order, dtype=x.dtype, device="cpu").copy_(x)
            for x, order in zip(results, self.orders, strict=True)
        ]
