"""What torch.compile is told, and what it tells."""

import dataclasses
from typing import Any

from .._device import Device


@dataclasses.dataclass(frozen=True)
class Break:
    """Something that stays in PyTorch."""

    node: str  # empty, unless it is one node of a graph
    op: str
    reason: str


@dataclasses.dataclass(eq=False)
class Report:
    """Pass one as the option "report". It grows with each graph that is compiled."""

    graphs: int = 0  # that TorchDynamo has captured
    subgraphs: list[list[str]] = dataclasses.field(default_factory=list)  # the operators of each
    breaks: list[Break] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"graphs captured: {self.graphs}", f"subgraphs in fusecl: {len(self.subgraphs)}"]
        lines += [f"  {len(ops)} of {', '.join(dict.fromkeys(ops))}" for ops in self.subgraphs]
        lines += [f"left to PyTorch: {len(self.breaks)}"]
        lines += [f"  {entry.op}{entry.node and f' ({entry.node})'}: {entry.reason}" for entry in self.breaks]
        return "\n".join(lines)


@dataclasses.dataclass(frozen=True)
class Options:
    min_group_size: int = 1
    check_weights: bool = True
    report: Report = dataclasses.field(default_factory=Report)
    device: Device | int | str | None = None
    session: dict[str, Any] = dataclasses.field(default_factory=dict)
