"""What a session reports, copied out of the library's memory."""

import dataclasses
from typing import Any

from . import _c


@dataclasses.dataclass(frozen=True)
class Step:
    """One launch. The fields are those of `fusecl plan --json`."""

    kind: str
    nodes: list[str]
    ops: list[str]
    bytes_moved: int
    flops: int
    name: str | None
    backend: str | None
    note: str | None
    source: str | None = dataclasses.field(repr=False)
    options: str | None = None
    schedule: str | None = None


@dataclasses.dataclass(frozen=True)
class Plan:
    steps: list[Step]
    weight_bytes: int
    activation_bytes: int


@dataclasses.dataclass(frozen=True)
class Verdict:
    """True if all is well."""

    difference: str | None  # the first step that differs from the host, its operators, and the error
    overflow: str | None  # the first float16 tensor that overflows
    step_count: int
    element_count: int
    source: str | None = dataclasses.field(repr=False)  # of the step that differs

    def __bool__(self) -> bool:
        return not (self.difference or self.overflow)


@dataclasses.dataclass(frozen=True)
class Tuning:
    before_ms: float  # a run, by the device's clock
    after_ms: float
    candidate_count: int  # that were timed
    rejected_count: int  # that were faster, but gave a wrong result
    changed_count: int  # that were kept


def read_step(step: Any) -> Step:
    nodes = [node[0] for node in step.nodes[: step.node_count]]
    names, ops = [_c.text(node.name) for node in nodes], [_c.text(node.op) for node in nodes]
    fields = step.name, step.backend, step.note, step.source, step.options, step.schedule
    texts = [chars and _c.text(chars) or None for chars in fields]
    return Step(_c.text(step.kind), names, ops, step.bytes_moved, step.flops, *texts)


def read_plan(plan: Any) -> Plan:
    steps = [read_step(step[0]) for step in plan.steps[: plan.step_count]]
    return Plan(steps, plan.weight_bytes, plan.activation_bytes)
