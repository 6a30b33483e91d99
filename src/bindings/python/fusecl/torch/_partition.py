"""Splits a graph that has no mutation between fusecl and PyTorch.

Each node takes the earliest stage that its operands allow: an odd one if fusecl can run it, else an even one.
Each odd stage is one subgraph, so there are as few as can be, and none needs its own results.

Views, and whatever follows from weights alone, are *shared*: each side that reads one has its own copy of the
node. So a subgraph takes and gives only tensors that own their memory, and every alias stays an alias.
"""

import collections
import operator
from collections.abc import Collection

import torch
from torch.fx import Graph, GraphModule, Node

from ._graph import expression
from ._report import Break, Options
from ._subgraph import Subgraph
from ._translate import is_number, refusal


def is_operator(node: Node) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem and not is_number(node)


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class Partition:
    def __init__(self, module: GraphModule, weights: Collection[int], options: Options):
        self.module, self.options = module, options
        inputs = module.graph.find_nodes(op="placeholder")
        sizes = [node for node in inputs if isinstance(node.meta.get("val"), torch.SymInt)]
        self.symbols = {expression(node.meta["val"]): node for node in sizes}
        self.weights = {node for i, node in enumerate(inputs) if i in weights}
        self.weights |= set(module.graph.find_nodes(op="get_attr"))
        self.shared: set[Node] = set()
        self.ours: set[Node] = set()
        self.stages: dict[Node, int] = {}
        self.classify()
        self.assign_stages()

    def classify(self) -> None:
        constants = set(self.weights)
        for node in self.module.graph.nodes:
            if node.target is operator.getitem:
                for kind in (constants, self.shared, self.ours):
                    kind.update([node] if node.args[0] in kind else [])
            elif not is_operator(node):
                continue
            elif reason := refusal(node, self.symbols):
                self.options.report.breaks.append(Break(node.name, str(node.target), reason))
            elif all(x in constants or is_number(x) for x in node.all_input_nodes) and (
                node.target.is_view or all(user.op != "output" for user in node.users)
            ):
                constants.add(node)
                self.shared.add(node)
            else:
                (self.shared if node.target.is_view else self.ours).add(node)

    def assign_stages(self) -> None:
        latest_effect = 0  # Random draws and other effects keep their order.
        for node in self.module.graph.nodes:
            stage = max((self.stages[source] for source in node.all_input_nodes), default=0)
            if node.op == "output":
                stage = max(self.stages.values(), default=0)
            if node not in self.shared:
                stage += stage % 2 != (node in self.ours)
            if node.op == "call_function" and node.is_impure():
                stage = latest_effect = max(stage, latest_effect)
            self.stages[node] = stage

    def groups(self) -> dict[int, list[Node]]:
        """By stage. Those that are too small go back to PyTorch."""
        groups = collections.defaultdict(list)
        for node in self.module.graph.nodes:
            if node in self.ours:
                groups[self.stages[node]].append(node)
        for stage, members in list(groups.items()):
            operators = list(filter(is_operator, members))
            if len(operators) < self.options.min_group_size:
                reason = (
                    f"its group has {len(operators)}, and min_group_size is {self.options.min_group_size}"
                )
                self.options.report.breaks += [
                    Break(node.name, str(node.target), reason) for node in operators
                ]
                self.ours -= set(groups.pop(stage))
        return groups

    def is_read_elsewhere(self, node: Node, members: Collection[Node]) -> bool:
        return any(
            self.is_read_elsewhere(user, members) if user in self.shared else user not in members
            for user in node.users
        )

    def extract(self, members: list[Node]) -> tuple[Subgraph, list[Node], list[Node]]:
        """Also returns its inputs and outputs, as nodes of the whole graph."""
        inside, sources = set(members), dict.fromkeys(self.symbols.values())
        outputs = [node for node in members if self.is_read_elsewhere(node, inside)]
        body = []
        for node in reversed(self.module.graph.nodes):
            if node in inside:
                body.append(node)
                inside.update(x for x in node.all_input_nodes if x in self.shared)
                sources.update(dict.fromkeys(x for x in node.all_input_nodes if x not in inside))
        graph, copies = Graph(), {}
        for node in sources:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["val"] = node.meta["val"]
        for node in reversed(body):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in outputs])
        operators = [str(node.target) for node in members if is_operator(node)]
        self.options.report.subgraphs.append(operators)
        weights = [i for i, node in enumerate(sources) if node in self.weights]
        return Subgraph(GraphModule(torch.nn.Module(), graph), weights, self.options), list(sources), outputs

    def rewrite(self) -> GraphModule:
        graph, groups = Graph(), self.groups()
        copies: dict[Node, Node] = {}
        for node in sorted(
            self.module.graph.nodes, key=lambda node: (self.stages[node], node not in self.ours)
        ):
            if node in self.ours and self.stages[node] in groups:
                subgraph, inputs, outputs = self.extract(groups.pop(self.stages[node]))
                results = graph.call_function(subgraph.run, tuple(copies[x] for x in inputs))
                for k, output in enumerate(outputs):
                    copies[output] = graph.call_function(operator.getitem, (results, k))
            elif node not in self.ours and all(x in copies for x in node.all_input_nodes):
                copies[node] = graph.node_copy(node, copies.__getitem__)
            else:
                assert node in self.ours or node in self.shared
        for node in reversed(copies):
            if node in self.shared and not copies[node].users:
                graph.erase_node(copies[node])
        return GraphModule(self.module, graph)


def partition(module: GraphModule, weights: Collection[int], options: Options) -> GraphModule:
    """`weights` are the positions of the inputs that are parameters and buffers."""
    for node in filter(mutates, module.graph.nodes):
        options.report.breaks.append(
            Break(node.name, str(node.target), "it writes in place, so its whole graph stays")
        )
        return module
    module.graph.eliminate_dead_code()
    return Partition(module, weights, options).rewrite()
