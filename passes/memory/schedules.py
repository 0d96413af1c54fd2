"""The order of a graph's steps in which the most that is in use at once is least."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_MOVES = 150_000
"""Steps that a search may try. It is a count, so that each machine gives one order."""


class Tensor(NamedTuple):
    size: int
    readers: int
    """A bit for each step that reads it, and one past the last if it is an output."""


@dataclass
class Step:
    after: int = 0
    """A bit for each step that it waits for. Those come before it in the list."""
    made: int = 0
    """The bytes of its results that something reads."""
    briefly: int = 0
    """The bytes of its scratch, and of its other results."""
    reads: list[Tensor] = field(default_factory=list)
    reuses: list[Tensor] = field(default_factory=list)
    """Those that its result can take the place of, if nothing else will read them."""


class _State(NamedTuple):
    peak: int
    in_use: int
    done: int
    ready: tuple[int, ...]
    path: tuple[int, _State] | None


class Schedule:
    """The search goes through the sets of finished steps, by size, with the best way to each.

    It is exact while there are few enough of one size. Past that it keeps the most promising.
    """

    def __init__(self, steps: Sequence[Step], at_start: int) -> None:
        """`at_start` is the bytes of the inputs that something reads."""
        self._steps = steps
        self._waiting: list[list[int]] = [[] for _ in steps]
        for number, step in enumerate(steps):
            rest = step.after
            while rest:
                self._waiting[earlier := rest.bit_length() - 1].append(number)
                rest ^= 1 << earlier
        ready = tuple(number for number, step in enumerate(steps) if not step.after)
        self._start = _State(0, at_start, 0, ready, None)

    def peak(self, order: Sequence[int]) -> int:
        peak, in_use, done = 0, self._start.in_use, 0
        for number in order:
            during, in_use = self._run(number, in_use, done)
            peak, done = max(peak, during), done | 1 << number
        return peak

    def best(self) -> list[int]:
        """Return the order of the list, unless another has a lower peak."""
        known = min(list(range(len(self._steps))), self._depth_first(), key=self.peak)
        return self._search(self.peak(known)) or known

    def _run(self, number: int, in_use: int, done: int) -> tuple[int, int]:
        """Return what is in use during a step, and after it."""
        step, pending = self._steps[number], ~(done | 1 << number)
        during = in_use + step.made + step.briefly
        if step.reuses:
            during -= max([0, *(size for size, readers in step.reuses if not readers & pending)])
        freed = sum([size for size, readers in step.reads if not readers & pending])
        return during, in_use + step.made - freed

    def _depth_first(self) -> list[int]:
        """Return the order in which each step comes as late as it can."""
        order, done = [], 0
        pending = [number for number, later in enumerate(self._waiting) if not later][::-1]
        while pending:
            if missing := self._steps[pending[-1]].after & ~done:
                pending.append((missing & -missing).bit_length() - 1)
            else:
                order.append(pending.pop())
                done |= 1 << order[-1]
        return order

    def _search(self, bound: int) -> list[int] | None:
        """Return the best order that was found with a peak below `bound`."""
        steps, moves_left = self._steps, _MOST_MOVES
        # No order is below what one step needs, so peaks under that are all as good.
        floor = max(self._alone(step) for step in steps) if steps else bound
        states = [self._start._replace(peak=floor)] if floor < bound else []
        for left in range(len(steps), 0, -1):
            reached: dict[int, _State] = {}
            # A narrow graph is wide in a few places, which may take much more than an even share.
            allowed = moves_left - 8 * moves_left // (left + 7)
            for state in states:
                for number, during, after in self._moves(state):
                    peak, done = max(state.peak, during), state.done | 1 << number
                    if peak < (reached[done].peak if done in reached else bound):
                        ready = [n for n in state.ready if n != number]
                        ready += [n for n in self._waiting[number] if not steps[n].after & ~done]
                        reached[done] = _State(peak, after, done, tuple(ready), (number, state))
                moves_left -= len(state.ready)
                if moves_left < allowed and reached:
                    break
            if moves_left < 0:
                return None
            states = sorted(reached.values(), key=lambda state: (state.peak, state.in_use))
        order, path = [], states[0].path if states else None
        while path:
            order.append(path[0])
            path = path[1].path
        return order[::-1] or None

    @staticmethod
    def _alone(step: Step) -> int:
        reused = max((size for size, _ in step.reuses), default=0)
        return step.made + step.briefly + sum(size for size, _ in step.reads) - reused

    def _moves(self, state: _State) -> list[tuple[int, int, int]]:
        """A step that frees as much as it makes, within the peak, loses nothing by going now."""
        moves = []
        for number in state.ready:
            during, after = self._run(number, state.in_use, state.done)
            if during <= state.peak and after <= state.in_use:
                return [(number, during, after)]
            moves.append((number, during, after))
        return moves
