"""TFLite Micro's own planner: the largest buffer first, each at the lowest offset that is free."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from xtac.targets.memory.liveness import NEVER
from xtac.targets.memory.model import UNPLACED, Buffer

_Edges: TypeAlias = list[int]
"""The start and the end of each range of bytes, in order. No two ranges touch."""


def greedy_offsets(buffers: Sequence[Buffer]) -> list[int]:
    """Return an offset for each buffer. One that has an offset keeps it.

    Of two of one size, the later in the list goes first, so tensor numbers can change the plan.
    """
    later_first = range(len(buffers) - 1, -1, -1)
    order = sorted(later_first, key=lambda i: (buffers[i].offset == UNPLACED, -buffers[i].size))
    offsets = [0] * len(buffers)
    taken = _Taken(max((buffer.last for buffer in buffers), default=0))
    for index in order:
        offsets[index] = taken.place(buffers[index])
    return offsets


class _Taken:
    """The bytes that are taken at each step.

    Spans of steps are the nodes of a binary tree, so a buffer's life is a few of them. Each node
    has its bytes as merged ranges, so a buffer does not meet all the others that are in use.
    """

    def __init__(self, last: int) -> None:
        self._leaves = (1 << (last - NEVER).bit_length()) - NEVER
        """The node of step 0. The parent of node n is n // 2."""
        self._throughout: dict[int, _Edges] = defaultdict(list)
        self._ever: dict[int, _Edges] = defaultdict(list)
        """What the buffers of a node take, and what those of the nodes below take too."""

    def place(self, buffer: Buffer) -> int:
        own, above = _nodes(self._leaves + buffer.first, self._leaves + buffer.last)
        offset, size = buffer.offset, buffer.size
        if offset == UNPLACED:
            met = [*map(self._ever.get, own), *map(self._throughout.get, above)]
            offset = _lowest_gap([edges for edges in met if edges], size)
        for node in own:
            _add(self._throughout[node], offset, offset + size)
        for node in (*own, *above):
            _add(self._ever[node], offset, offset + size)
        return offset


def _nodes(first: int, last: int) -> tuple[list[int], set[int]]:
    """Return the fewest nodes that make up these leaves, and the nodes above them."""
    own, above = [], set[int]()
    low, high = first, last + 1
    while low < high:
        own += [low] * (low % 2) + [high - 1] * (high % 2)
        low, high = (low + 1) // 2, high // 2
    for node in own:
        while (node := node // 2) and node not in above:
            above.add(node)
    return own, above


def _add(edges: _Edges, start: int, end: int) -> None:
    low, high = bisect_left(edges, start), bisect_right(edges, end)
    edges[low:high] = [start] * (1 - low % 2) + [end] * (1 - high % 2)


def _lowest_gap(taken: Sequence[_Edges], size: int) -> int:
    offset, before = 0, -1
    while offset != before:
        before = offset
        for edges in taken:
            at = bisect_right(edges, offset) // 2 * 2
            while at < len(edges) and edges[at] < offset + size:
                offset, at = edges[at + 1], at + 2
    return offset


def extent(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    """Return the bytes that a plan takes."""
    return max((at + buffer.size for buffer, at in zip(buffers, offsets, strict=True)), default=0)
