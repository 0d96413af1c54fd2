"""What a target knows of its memory, and what it finds for one model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.tensors import Value
from xtac.targets.memory.subgraphs import Subgraph

UNPLACED = -1
PLANNED, PERSISTENT, STARTING = "tensors and scratch", "persistent data", "room to start"
"""Parts of a memory. The last is what the runtime needs, over the others, while it starts."""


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
    may_overlap: bool = False
    """Whether an offline plan gave it its offset, and so may have put it over another."""


def aligned(size: int, alignment: int = 16) -> int:
    return size + -size % alignment


def bytes_in_use(buffers: Iterable[Buffer], steps: int) -> list[int]:
    """Return the bytes that the buffers cover at each step. Those that two share count once."""
    changes, shared = [0] * (steps + 1), defaultdict[int, list[tuple[int, int]]](list)
    for buffer in buffers:
        if buffer.last < 0:
            continue
        if buffer.may_overlap:
            for step in range(max(buffer.first, 0), buffer.last + 1):
                shared[step].append((buffer.offset, buffer.offset + buffer.size))
        else:
            changes[max(buffer.first, 0)] += buffer.size
            changes[buffer.last + 1] -= buffer.size
    used = list(accumulate(changes[:-1]))
    for step, spans in shared.items():
        covered = 0
        for start, end in sorted(spans):
            used[step] += max(end - max(start, covered), 0)
            covered = max(covered, end)
    return used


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
        """What the model must be given."""
        return sum(self.parts.values())

    @property
    def used(self) -> int:
        """What the runtime reports once it has started."""
        return self.total - self.parts.get(STARTING, 0)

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
        return self.in_use_at([step])[0]

    def in_use_at(self, steps: Sequence[int]) -> list[list[Buffer]]:
        """Return the same for each of `steps`, which are in order."""
        found: list[list[Buffer]] = [[] for _ in steps]
        for buffer in sorted(self.buffers, key=lambda buffer: -buffer.size):
            for held in found[bisect_left(steps, buffer.first) : bisect_right(steps, buffer.last)]:
                held.append(buffer)
        return found

    @property
    def at_peak(self) -> list[Buffer]:
        return self.in_use(self.peak_steps[0]) if self.steps else []


class MemoryModel(ABC):
    """A target's `memory`. Passes ask for `ctx.analysis(target.memory.measure, module)`."""

    name: str
    """What messages call the memory: "arena", "SRAM"."""
    replanning = "tfl-drop-arena-plan"
    """The pass that `xtac compile` runs last on a model that came with an offline plan."""

    @abstractmethod
    def measure(self, module: ModuleOp) -> Memory:
        """Return what the module needs as xtac would write it."""

    def measure_entry(self, function: FuncOp) -> Memory | None:
        """Return what `function` would need as the only entry, if the others cannot move that."""
        return None

    def packed(self, module: ModuleOp) -> Memory:
        """Return what it would need with the plan that xtac can write for it, if there is one."""
        return self.measure(module)

    def as_stored(self, module: ModuleOp, graphs: Sequence[Subgraph]) -> Memory:
        """Return what the module's own file needs. `graphs` has that file's numbers."""
        return self.measure(module)
