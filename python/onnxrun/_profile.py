"""Descriptions of plans, and the times of their steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from onnxrun._library import Pointer, choose, decode, listed, read_record, take_text

Description: TypeAlias = Literal["ir", "plan", "dot"]


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    """One call of a kernel. Several fused nodes go by the name of one of them."""

    node: str
    operator: str
    kernel: str
    flops: float
    """In matmuls, convolutions and attention; a multiply-add is two."""
    bytes: float
    """Read and written, each operand once."""
    seconds: float
    """In all the runs that were profiled."""
    calls: int
    divided_seconds: float
    """Of those, the ones in which each of `Context.simulate_threads` would have had a task."""


def read_steps(accessor: Callable[..., Pointer], owner: Pointer) -> list[PlanStep]:
    return [
        read_record(PlanStep, step, operator=decode(step.operator_name))
        for step in listed(accessor, owner)
    ]


def describe(function: Callable[..., None], owner: Pointer, what: Description) -> str:
    return take_text(function, owner, choose("onr_description", what))
