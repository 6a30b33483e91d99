"""`torch.compile(model, backend="fusecl")`, for inference.

AOTAutograd turns the captured graph into core ATen operators with no mutation, and afterwards writes back
what the program wrote in place. `_partition` groups the operators that `_operators` can translate, and each
group becomes a `_subgraph.Subgraph`, with a session of its own.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from ._decompositions import decompositions
from ._partition import partition
from ._report import Break, Options, Report

__all__ = ["Break", "Report", "backend"]


def needs_gradients(module: torch.fx.GraphModule) -> bool:
    values = torch.utils._pytree.tree_leaves(
        [node.meta.get("example_value") for node in module.graph.nodes if node.op != "placeholder"]
    )
    return any(isinstance(value, torch.Tensor) and value.grad_fn is not None for value in values)


def backend(
    module: torch.fx.GraphModule, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` are those of torch.compile: see docs/python.md."""
    settings = Options(**(options or {}))
    report = settings.report

    def leave(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        report.breaks.append(
            Break("", "the whole graph", "it needs gradients: call it under torch.no_grad()")
        )
        return graph.forward

    def lower(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        weights = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        return partition(graph, set(weights), settings).forward

    compiler = aot_autograd(fw_compiler=leave, inference_compiler=lower, decompositions=decompositions())
    compiled = (leave if needs_gradients(module) else compiler)(module, inputs)
    # Not sooner: the compiler may have TorchDynamo start again.
    report.graphs += 1
    ending = getattr(module, "compile_subgraph_reason", None)
    if ending and ending.graph_break:
        report.breaks.append(Break("", "TorchDynamo", ending.reason.partition("\n")[0]))
    logging.getLogger("fusecl").info("%s", report)
    return compiled
