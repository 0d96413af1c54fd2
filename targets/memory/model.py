"""What a target knows of its memory, and what it finds for one model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.tensors import Value

UNPLACED = -1


@dataclass(slots=True)
class Buffer:
    """Bytes that are in use from the step `first` to the step `last`, both included.

    The model's inputs start at step -1. What no step uses has the steps -2 to -2.
    """

    size: int
    first: int
    last: int
    value: Value | None = None
    """The tensor that it holds. Without one, it is the scratch of the op at `first`."""
    offset: int = UNPLACED


def bytes_in_use(buffers: Iterable[Buffer], steps: int) -> list[int]:
    """Return the sum of the sizes at each step. No plan without overlaps needs less."""
    changes = [0] * (steps + 1)
    for buffer in buffers:
        if buffer.last >= 0:
            changes[max(buffer.first, 0)] += buffer.size
            changes[buffer.last + 1] -= buffer.size
    return list(accumulate(changes[:-1]))


@dataclass
class Memory:
    """What one model needs. It holds for the module as it was when it was measured."""

    parts: Mapping[str, int]
    """Bytes by what they are for, in the words of a message. They add up to `total`."""
    steps: Sequence[Operation]
    """The ops in the order in which they run. A loop or branch recurs before each subgraph."""
    buffers: Sequence[Buffer]

    @property
    def total(self) -> int:
        return sum(self.parts.values())

    @cached_property
    def over_steps(self) -> list[int]:
        """The bytes of the buffers that are in use at each step."""
        return bytes_in_use(self.buffers, len(self.steps))

    @cached_property
    def peak_steps(self) -> list[int]:
        """The steps at which the most is in use."""
        most = max(self.over_steps, default=0)
        return [step for step, used in enumerate(self.over_steps) if used == most]

    def in_use(self, step: int) -> list[Buffer]:
        """Return the buffers of a step, the largest first."""
        found = (buffer for buffer in self.buffers if buffer.first <= step <= buffer.last)
        return sorted(found, key=lambda buffer: -buffer.size)

    @property
    def at_peak(self) -> list[Buffer]:
        return self.in_use(self.peak_steps[0]) if self.steps else []


class MemoryModel(ABC):
    """A target's `memory`. Passes ask for `ctx.analysis(target.memory.measure, module)`."""

    name: str
    """What messages call the memory: "arena", "SRAM"."""

    @abstractmethod
    def measure(self, module: ModuleOp) -> Memory:
        """Return what the module needs as xtac would write it."""
