"""TFLite Micro's own planner: the largest buffer first, each at the lowest offset that is free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xtac.targets.memory.model import UNPLACED, Buffer

_STEPS_PER_GROUP = 8


def greedy_offsets(buffers: Sequence[Buffer]) -> list[int]:
    """Return an offset for each buffer. One that has an offset keeps it.

    Of two of one size, the later in the list goes first, so tensor numbers can change the plan.
    """
    later_first = range(len(buffers) - 1, -1, -1)
    order = sorted(later_first, key=lambda i: (buffers[i].offset == UNPLACED, -buffers[i].size))
    offsets = [0] * len(buffers)
    # Steps are grouped, so that a buffer meets its neighbours in time and not all the others.
    starting: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    going_on: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    for index in order:
        buffer = buffers[index]
        size, first, last, offset = buffer.size, buffer.first, buffer.last, buffer.offset
        span = range(min(first, last) // _STEPS_PER_GROUP, last // _STEPS_PER_GROUP + 1)
        if offset == UNPLACED:
            offset = 0
            near = [going_on[span[0]], *(starting[group] for group in span)]
            met = [x for placed in near for x in placed if x[2] <= last and first <= x[3]]
            for start, end, _, _ in sorted(met):
                if start - offset >= size:
                    break
                if end > offset:
                    offset = end
        offsets[index] = offset
        entry = offset, offset + size, first, last
        starting[span[0]].append(entry)
        for group in span[1:]:
            going_on[group].append(entry)
    return offsets


def extent(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    """Return the bytes that a plan takes."""
    return max((at + buffer.size for buffer, at in zip(buffers, offsets, strict=True)), default=0)
