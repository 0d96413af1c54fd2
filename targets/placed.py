"""A function whose ops have their places: what a target counts and judges."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.targets.partitioning import Partition
from xtac.targets.verdicts import PINNED, SKIP, Answer, Verdict

HARMFUL = (Answer.FAILS_LATE, Answer.MISCOMPUTES)


def improves(after: Sequence[float], before: Sequence[float], *, margin: float = 0.01) -> bool:
    """Say whether a change is worth making, given `Target.merit` after it and before it.

    If it only saves time, that must be the share `margin`: less is within a cost model's error.
    """
    *counts, cost = after
    return (*counts, cost * (1 + margin)) < tuple(before)


class Placed(ABC):
    """`Placement` works one out for a target."""

    def __init__(
        self, function: FuncOp, verdicts: dict[Operation, Verdict], partitions: list[Partition]
    ) -> None:
        self.obstacles = [op for op, verdict in verdicts.items() if verdict.stops_loading]
        """The ops that keep the model from loading. The device then gets nothing."""
        partitions = [] if self.obstacles else partitions
        self.function, self.verdicts, self.partitions = function, verdicts, partitions
        self.partition_of = {op: i for i, group in enumerate(partitions) for op in group}
        self.host_faults: dict[Operation, Verdict] = {}
        """The ops that stay behind and fail or miscompute there, with the host's verdicts."""

    @property
    def left_on_host(self) -> int:
        return len(self.verdicts) - len(self.partition_of)

    @cached_property
    def hazards(self) -> list[Operation]:
        """The obstacles, or the ops that fail or miscompute where they run."""
        harmful = [op for op in self.partition_of if self.verdicts[op].answer in HARMFUL]
        return self.obstacles or [*harmful, *self.host_faults]

    @cached_property
    def unportable(self) -> list[Operation]:
        """The ops that reach the device and are right there, in a form that the target avoids."""
        verdicts, takes = self.verdicts, Answer.TAKES
        return [
            op for op in self.partition_of if verdicts[op].rule and verdicts[op].answer is takes
        ]

    @cached_property
    def misplaced(self) -> list[Operation]:
        """The ops that do not run where they are pinned."""
        place = self.partition_of
        return [op for op in self.verdicts if (SKIP if op in place else PINNED) in op.attributes]

    @property
    @abstractmethod
    def cost(self) -> float:
        """Microseconds for one call."""
