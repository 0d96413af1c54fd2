"""Offsets for blocks of buffers, in less room than the largest-first planner takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xtac.targets.memory.model import Buffer, bytes_in_use

_MOST_ROUNDS = 60
_MOST_WORK = 400_000
"""Clashes that all the rounds may look at. It is a count, so that each machine gives one plan."""

_Clashes: TypeAlias = list[list[tuple[int, int, int]]]
"""For each block, (other, low, high): its base may not lie between these, from the other's."""


def packed_offsets(pieces: Sequence[Buffer], blocks: Sequence[Sequence[int]]) -> list[int] | None:
    """Return an offset for each piece, or None if too many are in use at once to try.

    The pieces of a block keep their offsets from each other. Blocks go to the lowest place that is
    free, and those that end up too high move forward in the order, until none does.
    """
    if (clashes := _clashes(pieces, blocks)) is None:
        return None
    lows = [min(pieces[i].offset for i in block) for block in blocks]
    highs = [max(pieces[i].offset + pieces[i].size for i in block) for block in blocks]
    least = max(bytes_in_use(_apart(pieces, blocks, lows, highs), _steps(pieces)), default=0)
    least = max(least, *(high - low for low, high in zip(lows, highs, strict=True)))
    rounds = min(_MOST_ROUNDS, _MOST_WORK // (1 + sum(map(len, clashes))))
    best: tuple[int, list[int]] | None = None
    orders = list(_orders(pieces, blocks))
    for number in range(max(rounds, 1)):
        order = orders[number % len(orders)]
        bases = _lowest_bases(order, clashes, lows)
        tops = [base + high for base, high in zip(bases, highs, strict=True)]
        if best is None or max(tops) < best[0]:
            best = max(tops), bases
        if best[0] <= least:
            break
        aim = (least + best[0]) // 2 if number // len(orders) % 2 else best[0] - 1
        order.sort(key=lambda block: tops[block] <= aim)
    assert best
    offsets = [0] * len(pieces)
    for block, base in zip(blocks, best[1], strict=True):
        for index in block:
            offsets[index] = base + pieces[index].offset
    return offsets


def _steps(pieces: Sequence[Buffer]) -> int:
    return 1 + max(piece.last for piece in pieces)


def _apart(
    pieces: Sequence[Buffer], blocks: Sequence[Sequence[int]], lows: list[int], highs: list[int]
) -> Iterator[Buffer]:
    """Yield the pieces with their blocks one above another."""
    top = 0
    for block, low, high in zip(blocks, lows, highs, strict=True):
        for x in map(pieces.__getitem__, block):
            yield Buffer(x.size, x.first, x.last, None, top + x.offset - low, len(block) > 1)
        top += high - low


def _orders(pieces: Sequence[Buffer], blocks: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Yield the blocks by size, by size and time, and by when they end."""
    members = [[pieces[i] for i in block] for block in blocks]
    sizes = [max(x.size for x in block) for block in members]
    areas = [sum(x.size * (x.last - x.first + 1) for x in block) for block in members]
    ends = [max(x.last for x in block) for block in members]
    for weights in (sizes, areas, ends):
        yield sorted(range(len(blocks)), key=weights.__getitem__, reverse=True)


def _clashes(pieces: Sequence[Buffer], blocks: Sequence[Sequence[int]]) -> _Clashes | None:
    found: list[set[tuple[int, int, int]]] = [set() for _ in blocks]
    placed = [(pieces[i], number) for number, block in enumerate(blocks) for i in block]
    in_use: list[tuple[Buffer, int]] = []
    work = 0
    for x, ours in sorted(placed, key=lambda pair: pair[0].first):
        in_use = [pair for pair in in_use if pair[0].last >= x.first]
        if (work := work + len(in_use)) > _MOST_WORK:
            return None
        for y, theirs in in_use:
            if ours != theirs:
                low, high = y.offset - x.offset - x.size, y.offset + y.size - x.offset
                found[ours].add((theirs, low, high))
                found[theirs].add((ours, -high, -low))
        in_use.append((x, ours))
    return list(map(list, found))


def _lowest_bases(order: Sequence[int], clashes: _Clashes, lows: Sequence[int]) -> list[int]:
    bases: dict[int, int] = {}
    for block in order:
        base = -lows[block]
        barred = [
            (bases[x] + low, bases[x] + high) for x, low, high in clashes[block] if x in bases
        ]
        for low, high in sorted(barred):
            if low >= base:
                break
            if high > base:
                base = high
        bases[block] = base
    return [bases[block] for block in range(len(order))]
