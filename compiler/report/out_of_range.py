"""What a run showed of the tensors that leave float16's range."""

from __future__ import annotations

from dataclasses import dataclass

from xtac.compiler.report.subgraphs import Subgraph


@dataclass(frozen=True)
class OutOfRange:
    """An op with such a tensor. `index` is its position in its subgraph."""

    op: str
    index: int
    name: str
    subgraph: Subgraph
    actual: str
    breaks_outputs: bool
    """Whether it is the first with which an output moves too far."""


@dataclass(frozen=True)
class RangeSurvey:
    inputs: tuple[str, ...]
    """What the model ran on."""
    failure: str
    """Why it did not run on the user's inputs, or on any."""
    ops: tuple[OutOfRange, ...]

    @property
    def breaks_outputs(self) -> bool:
        return any(op.breaks_outputs for op in self.ops)
