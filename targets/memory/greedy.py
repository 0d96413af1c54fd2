"""TFLite Micro's own planner: the largest buffer first, each at the lowest offset that is free."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xtac.targets.memory.model import UNPLACED, Buffer

_STEPS_PER_BUCKET = 8


def greedy_offsets(buffers: Sequence[Buffer]) -> list[int]:
    """Return an offset for each buffer. One that has an offset keeps it.

    Of two of one size, the later in the list goes first, so tensor numbers can change the plan.
    """
    later_first = range(len(buffers) - 1, -1, -1)
    order = sorted(later_first, key=lambda i: (buffers[i].offset == UNPLACED, -buffers[i].size))
    return lowest_offsets(buffers, order)


def lowest_offsets(buffers: Sequence[Buffer], order: Iterable[int]) -> list[int]:
    """Place the buffers in this order, each in the lowest gap that holds it."""
    offsets = [0] * len(buffers)
    placed: dict[int, list[tuple[int, int, int, int]]] = {}
    for index in order:
        buffer = buffers[index]
        size, first, last, offset = buffer.size, buffer.first, buffer.last, buffer.offset
        # Steps are grouped, so that a buffer meets its neighbours in time and not all the others.
        span = range(min(first, last) // _STEPS_PER_BUCKET, last // _STEPS_PER_BUCKET + 1)
        buckets = [placed.setdefault(bucket, []) for bucket in span]
        if offset == UNPLACED:
            offset = 0
            met = [x for bucket in buckets for x in bucket if x[2] <= last and first <= x[3]]
            for start, end, _, _ in sorted(met):
                if start - offset >= size:
                    break
                if end > offset:
                    offset = end
        offsets[index] = offset
        for bucket in buckets:
            bucket.append((offset, offset + size, first, last))
    return offsets


def extent(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    """Return the bytes that a plan takes."""
    return max((at + buffer.size for buffer, at in zip(buffers, offsets, strict=True)), default=0)
