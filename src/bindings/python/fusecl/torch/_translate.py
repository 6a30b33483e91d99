"""Adds one node of an FX graph to a Graph."""

import operator
from typing import Any

import torch
from torch.fx import Node

from ._graph import NUMBERS, Graph, Unsupported, Value, widened
from ._operators import FORMULAS, Formula

MAX_RANK = 8  # Some formulas add axes, and the library's limit is 10.


def check_tensor(tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise Unsupported(f"a value is a {type(tensor).__name__}, and not a tensor")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise Unsupported(f"a tensor is {tensor.layout} on {tensor.device}, and not dense on the CPU")
    if tensor.dtype not in NUMBERS or tensor.dim() > MAX_RANK:
        raise Unsupported(f"a tensor of {tensor.dtype} and rank {tensor.dim()} is not supported")


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def find_formula(target: Any) -> Formula:
    if isinstance(target, torch._ops.OpOverload):
        name = target._schema.name.removeprefix("aten::")
        found = FORMULAS.get(f"{name}.{target._overloadname}") or FORMULAS.get(name)
        if found:
            return found
    raise Unsupported("the operator is not supported")


def all_arguments(node: Node) -> list[Any]:
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]


def translate(g: Graph, node: Node, names: dict[Node, Any]) -> Any:
    """Returns the name of its result, or a list of them. `names` has those of the nodes that it reads."""
    if node.target is operator.getitem:
        return names[node.args[0]][node.args[1]]

    def operand(source: Node) -> Any:
        example = source.meta.get("val")
        if is_number(source):
            return example
        check_tensor(example)
        wide = widened(example.dtype)
        return Value(
            g.cast(Value(names[source], example.dtype, ()), wide), wide, example.shape, example.dtype
        )

    formula, examples = find_formula(node.target), node.meta["val"]
    first = examples[0] if isinstance(examples, list | tuple) else examples
    check_tensor(first)
    g.label, g.dtype, g.shape = node.name, widened(first.dtype), first.shape
    results = formula(g, *torch.fx.map_arg(all_arguments(node), operand))
    if isinstance(results, str):
        return g.cast(results, first.dtype)
    if any(user.users and user.args[1] >= len(results) for user in node.users):
        raise Unsupported("only its first result is supported")
    return [g.cast(result, first.dtype) for result in results]


def refusal(node: Node, symbols: Any) -> str | None:
    """Why it cannot be translated, if it cannot."""
    try:
        translate(Graph(symbols), node, {source: source.name for source in node.all_input_nodes})
    except Unsupported as reason:
        return str(reason)
    return None
