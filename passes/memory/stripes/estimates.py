"""What a stage would need and cost in stripes, worked out on sizes alone, with no new IR."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, dims, facts
from xtac.passes.memory.stripes.reach import Borders, Reach
from xtac.passes.memory.stripes.stage import Stage
from xtac.targets.costs import Costs, multiplies
from xtac.targets.memory.arena import TENSOR_BYTES, Arena, persistent_bytes
from xtac.targets.memory.model import MemoryModel
from xtac.targets.memory.sharing import Kind, shares

_MOST_STRIPES = 64
_SLICE_BYTES, _PAD_BYTES, _JOIN_BYTES, _CHANNEL_BYTES = 112, 160, 176, 8
"""What the ops that stripes add keep in an arena, with their share of new constants."""


class Price(NamedTuple):
    """What stripes add to a model."""

    kept: float = 0
    """Bytes of persistent data."""
    time: float = 0
    multiplies: float = 0
    ops: float = 0

    def plus(self, other: Price, times: int = 1) -> Price:
        return Price(*[a + times * b for a, b in zip(self, other, strict=True)])


def counted_multiplies(op: Operation) -> int:
    """Return those of a convolution or a dense layer. A limit on the growth is about these."""
    return multiplies(op) if isinstance(op, tfl.Convolution | tfl.FullyConnectedOp) else 0


@dataclass(frozen=True)
class Runtime:
    """How a runtime holds the parts of tensors."""

    costs: Costs
    is_arena: bool
    """Each op then keeps data, a PAD is a copy, and a plan frees and fills tensors row by row.

    Otherwise it is an NPU, which pads as it reads, and works on any part of a whole tensor.
    """

    @staticmethod
    def of(model: MemoryModel, costs: Costs) -> Runtime:
        return Runtime(costs, isinstance(model, Arena))

    def is_in_place(self, x: Value, axis: int) -> bool:
        """Say whether some rows of `x` need no bytes besides those of `x`."""
        return not self.is_arena or (math.prod(dims(x)[:axis]) == 1 and _row(x, axis) % 16 == 0)


def _row(x: Value, axis: int) -> int:
    return facts(x).byte_size // dims(x)[axis]


class _Read(NamedTuple):
    value: Value
    row: int
    is_in_place: bool
    is_last: bool


class _Step(NamedTuple):
    """An op, with its figures for one row of its result."""

    reads: list[_Read]
    row: int
    overwrites: bool
    scratch: int
    """In an arena, for one row: it holds sums. An NPU's holds weights."""
    kept: int
    kept_by_row: int
    time: float
    multiplies: float


class _Work(NamedTuple):
    peak: int
    """What a stripe needs, besides the rows before and after its own."""
    price: Price
    has_wrong_rows: bool
    """Whether an output has some, and so cannot be written in its place."""


class Estimate:
    """`ending` has the tensors from before the stage that nothing reads after it."""

    def __init__(
        self,
        stage: Stage,
        borders: Borders,
        runtime: Runtime,
        ending: Collection[Value],
        scratch: Mapping[Operation, int],
    ) -> None:
        self._stage, self._borders, self._runtime = stage, borders, runtime
        self._known: dict[tuple[int, bool, bool], _Work] = {}
        self._last = {x: reach for reach in stage.reaches for x, _ in reach.cut}
        self._steps = [self._step(reach, scratch.get(reach.op, 0)) for reach in stage.reaches]
        held = {
            x
            for reach in stage.reaches
            for x, axis in zip(reach.op.operands, reach.axes, strict=True)
            if axis is None or not (runtime.is_arena and runtime.is_in_place(x, axis))
        }
        self._freed = {x: facts(x).byte_size for x in ending if x not in held}
        self._held = sum(facts(x).byte_size for x in ending if x in held)
        self._to_free = sum(self._freed.values())
        self._to_fill = sum(facts(x).byte_size for x in stage.outputs)
        self._is_filled = all(runtime.is_in_place(*output) for output in stage.outputs.items())
        whole = [
            Price(step.kept + step.kept_by_row * rows, step.time * rows, step.multiplies * rows, 1)
            for step, reach in zip(self._steps, stage.reaches, strict=True)
            for rows in [dims(reach.result)[reach.axis]]
        ]
        joins = len(stage.outputs)
        copying = joins * runtime.costs.per_op + self._copying(self._to_fill)
        self._fixed = Price(_JOIN_BYTES * joins * runtime.is_arena, copying, 0, joins)
        self._fixed = self._fixed.plus(Price(*map(sum, zip(*whole, strict=True))), -1)

    @property
    def effort(self) -> int:
        """How many ops it has gone through."""
        return len(self._known) * len(self._steps)

    def _copying(self, size: int) -> float:
        return 2 * size * self._runtime.costs.per_byte * self._runtime.is_arena

    def _step(self, reach: Reach, scratch: int) -> _Step:
        op, runtime, rows = reach.op, self._runtime, dims(reach.result)[reach.axis]
        dealt = [x for x, _ in reach.cut if reach.deals_out(x)]
        reads = [
            _Read(x, _row(x, axis), runtime.is_in_place(x, axis), self._last[x] is reach)
            for x, axis in reach.cut
            if x not in dealt
        ]
        kept = by_row = 0
        if runtime.is_arena:
            by_row = _CHANNEL_BYTES * (bool(dealt) and isinstance(op, tfl.Convolution))
            kept = persistent_bytes(op) - by_row * rows + TENSOR_BYTES * len(dealt)
        scratch //= rows if runtime.is_arena else 1
        overwrites = any(kind is not Kind.PART for kind, _, _ in shares(op))
        time = (runtime.costs.of_op(op) - runtime.costs.per_op) / rows
        row = _row(reach.result, reach.axis)
        return _Step(
            reads, row, overwrites, scratch, kept, by_row, time, counted_multiplies(op) / rows
        )

    def within(self, cap: int) -> tuple[int, tuple[range, ...], Price] | None:
        """Return the peak, the units and the price of the fewest stripes that need at most `cap`.

        Each is as tall as fits, so they differ as the operands empty and the outputs fill.
        """
        units, stripes, peak, price = self._stage.units, list[range](), 0, self._fixed
        start, is_filled = 0, self._is_filled
        while start < units:
            stops = range(start + 1, units + bool(start))
            fitting = bisect_right(stops, cap, key=lambda stop: self._peak(range(start, stop)))
            if not fitting or len(stripes) == _MOST_STRIPES:
                return None
            stripes.append(stripe := range(start, stops[fitting - 1]))
            work = self._work(stripe)
            peak, price, start = max(peak, self._peak(stripe)), price.plus(work.price), stripe.stop
            is_filled &= not work.has_wrong_rows
        peak = max(peak, self._to_fill * (1 if is_filled else 2))
        return (peak, tuple(stripes), price) if peak <= cap else None

    def _peak(self, stripe: range) -> int:
        units = self._stage.units
        filled = stripe.start if self._runtime.is_arena else units
        others = self._to_free * (units - stripe.stop) + self._to_fill * filled
        return self._held + others // units + self._work(stripe).peak

    def _work(self, stripe: range) -> _Work:
        """Stripes of one height are taken to be alike, except at the ends."""
        key = len(stripe), stripe.start == 0, stripe.stop == self._stage.units
        if key not in self._known:
            self._known[key] = self._simulated(stripe)
        return self._known[key]

    def _simulated(self, stripe: range) -> _Work:
        stage, is_arena, per_op = self._stage, self._runtime.is_arena, self._runtime.costs.per_op
        takes, made = stage.takes(stripe, self._borders), dict[Value, range]()
        sizes = Counter({x: size * len(stripe) // stage.units for x, size in self._freed.items()})
        in_use = given = sizes.total()
        # What outlives an operand's rows and meets an output's can take the place of neither.
        early: dict[Value, int] = {}
        unread = len(self._freed)
        halos: dict[Value, int] = {}
        peak = slices = pads = copied = kept = 0
        time = products = 0.0
        has_wrong_rows = False
        for reach, step, take in zip(stage.reaches, self._steps, takes, strict=True):
            rows, result = len(take.made), reach.result
            size, copies, dying, is_early = step.row * rows, 0, 0, unread > 0
            for x, row, is_in_place, is_last in step.reads:
                is_sliced = made.get(x) != take.read
                slices += is_sliced
                if x in self._freed:
                    unread -= is_last
                    before = self._freed[x] * stripe.start // stage.units
                    halos[x] = max(halos.get(x, 0), before - take.read.start * row)
                copied += row * len(take.read) * is_sliced
                copies += row * len(take.read) * (is_sliced and not is_in_place)
                dying += sizes[x] * (is_last and not (is_arena and x in stage.outputs))
            if take.border:
                pads += 1
                padded = step.reads[0].row * (len(take.read) + sum(take.border))
                copied += padded
                if is_arena:
                    peak = max(peak, in_use + copies + padded)
                    in_use, copies, dying = in_use - dying, padded, 0
            if copies and dying:
                peak = max(peak, in_use + copies)
                in_use, dying = in_use - dying, 0
            if result in stage.outputs:
                is_cropped = take.made != stage.share(result, stripe)
                slices, has_wrong_rows = slices + is_cropped, has_wrong_rows or is_cropped
                size *= is_arena or is_cropped
                between = copies * is_early + sum(early.get(x.value, 0) for x in step.reads)
                peak = max(peak, given + between + size * bool(between and not step.overwrites))
            elif is_early and not step.overwrites:
                early[result] = size
            reused = size * (step.overwrites and dying + copies >= size)
            peak = max(
                peak, in_use + copies + size - reused + step.scratch * (rows if is_arena else 1)
            )
            in_use += size - dying
            made[result], sizes[result] = take.made, size
            kept += step.kept + step.kept_by_row * rows
            time += step.time * rows
            products += step.multiplies * rows
        kept += (_SLICE_BYTES * slices + _PAD_BYTES * pads) * is_arena
        time += per_op * (len(takes) + (slices + pads) * is_arena) + self._copying(copied)
        price = Price(kept, time, products, len(takes) + slices + pads)
        return _Work(peak + sum(halos.values()), price, has_wrong_rows)
