"""Offsets for blocks of buffers, in less room than the largest-first planner takes."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from xtac.targets.memory.model import Buffer, aligned, bytes_in_use

_MOST_CLASHES = 400_000
_MOST_WORK = 600_000
"""Clashes that the search may look at. It is a count, so that each machine gives one plan."""
_MOST_TRIES, _TRIES_IN_A_ROW = 3000, 12
_CHANCE_OF_TURNING = 0.3
_LEANING = 2
"""Steps by which one end of a block must outlive the other to count."""


class Packing:
    """The pieces of a block keep their offsets from each other.

    Blocks are placed in turn in a given room, each as low or as high as it can go. One that finds
    no place moves ahead of a block that it clashes with. Each success makes the room smaller.
    """

    def __init__(self, pieces: Sequence[Buffer], blocks: Sequence[Sequence[int]]) -> None:
        self._pieces, self._blocks = pieces, blocks
        self._members = members = [[pieces[index] for index in block] for block in blocks]
        self._lows = [min(x.offset for x in block) for block in members]
        self._highs = [max(x.offset + x.size for x in block) for block in members]
        self._clashes: list[list[tuple[int, int, int]]] = []
        """For each block, (other, low, high): its base, less the other's, is not between these."""
        self._work = 0
        used = bytes_in_use(self._apart(), 1 + max(piece.last for piece in pieces))
        self.least = max(*used, *map(int.__sub__, self._highs, self._lows), 0)
        """No plan takes less."""

    def offsets(self) -> list[int] | None:
        """Return an offset for each piece, or None if too many are in use at once to try."""
        if not self._find_clashes():
            return None
        bases, offsets = self._search(), [0] * len(self._pieces)
        for number, block in enumerate(self._blocks):
            for index in block:
                offsets[index] = bases[number] + self._pieces[index].offset
        return offsets

    def _apart(self) -> Iterator[Buffer]:
        """Yield the pieces with their blocks one above another."""
        top = 0
        for block, low, high in zip(self._members, self._lows, self._highs, strict=True):
            for x in block:
                yield Buffer(x.size, x.first, x.last, None, top + x.offset - low, len(block) > 1)
            top += high - low

    def _find_clashes(self) -> bool:
        found: list[set[tuple[int, int, int]]] = [set() for _ in self._blocks]
        pieces = [(x, number) for number, block in enumerate(self._members) for x in block]
        in_use: list[tuple[Buffer, int]] = []
        count = 0
        for x, ours in sorted(pieces, key=lambda pair: pair[0].first):
            in_use = [pair for pair in in_use if pair[0].last >= x.first]
            if (count := count + len(in_use)) > _MOST_CLASHES:
                return False
            for y, theirs in in_use:
                if ours != theirs:
                    low, high = y.offset - x.offset - x.size, y.offset + y.size - x.offset
                    found[ours].add((theirs, low, high))
                    found[theirs].add((ours, -high, -low))
            in_use.append((x, ours))
        self._clashes = list(map(list, found))
        return True

    def _orders(self, sides: Sequence[int]) -> Iterator[list[int]]:
        """Yield the blocks by size, by size and time, and by when they end; wedges first or not."""
        sizes = [max(x.size for x in block) for block in self._members]
        areas = [sum(x.size * (x.last - x.first + 1) for x in block) for block in self._members]
        ends = [max(x.last for x in block) for block in self._members]
        for weights in (sizes, areas, ends):
            yield (order := sorted(range(len(sides)), key=weights.__getitem__, reverse=True))
            if any(sides):
                yield sorted(order, key=lambda block: not sides[block])

    def _search(self) -> dict[int, int]:
        sides, chance = list(map(_side, self._members)), random.Random(0).random
        starts = [(order, [side > 0 for side in sides]) for order in self._orders(sides)]
        order, goes_high = winner = starts[0][0], [False] * len(sides)
        best = self._place(*winner, sum(self._highs) - sum(self._lows))
        room = self._top(best)
        for number in range(_MOST_TRIES):
            if room <= self.least or self._work > _MOST_WORK:
                break
            turn, within = divmod(number, _TRIES_IN_A_ROW)
            if not within:  # Turns alternate between the first orders and the best so far.
                order, goes_high = winner if turn % 2 else starts[turn // 2 % len(starts)]
                if turn % 2:
                    order, goes_high = list(order), list(goes_high)
            # The lower bound is often within reach. Where it is not, small gains are more likely.
            gain = (room - self.least) * chance() ** 2
            bases = self._place(order, goes_high, room - aligned(int(gain) or 1))
            if len(bases) == len(order):
                best, room, winner = bases, self._top(bases), (list(order), list(goes_high))
                continue
            stuck = order.pop(len(bases))
            rivals = {other for other, _, _ in self._clashes[stuck]}
            places = [place for place, block in enumerate(bases) if block in rivals] or [0]
            order.insert(places[int(chance() * len(places))], stuck)
            if not sides[stuck] and chance() < _CHANCE_OF_TURNING:
                goes_high[stuck] = not goes_high[stuck]
        return best

    def _top(self, bases: dict[int, int]) -> int:
        return max(base + self._highs[block] for block, base in bases.items())

    def _place(self, order: Sequence[int], goes_high: Sequence[bool], room: int) -> dict[int, int]:
        """Return the base of each block, up to the first that finds no place."""
        bases: dict[int, int] = {}
        for block in order:
            clashes = self._clashes[block]
            self._work += len(clashes) + 1
            lowest, highest = -self._lows[block], room - self._highs[block]
            barred = [(bases[x] + low, bases[x] + high) for x, low, high in clashes if x in bases]
            if goes_high[block]:
                base = -_first_free(-highest, [(-high, -low) for low, high in barred])
            else:
                base = _first_free(lowest, barred)
            if not lowest <= base <= highest:
                break
            bases[block] = base
        return bases


def _first_free(start: int, barred: list[tuple[int, int]]) -> int:
    """Return the least number from `start` on that is strictly inside none of the spans."""
    for low, high in sorted(barred):
        if low >= start:
            break
        if high > start:
            start = high
    return start


def _side(block: Sequence[Buffer]) -> int:
    """Return -1 for a block that belongs at the bottom, 1 for one at the top, and else 0.

    A tensor that stripes fill or empty is a wedge. With its long side outwards, two of them leave
    the free bytes between them in one piece.
    """
    low, high = min(x.offset for x in block), max(x.offset + x.size for x in block)
    bottom = [x for x in block if x.offset == low]
    top = [x for x in block if x.offset + x.size == high]
    lives = [max(x.last for x in end) - min(x.first for x in end) for end in (bottom, top)]
    return (lives[1] > lives[0] + _LEANING) - (lives[0] > lives[1] + _LEANING)
