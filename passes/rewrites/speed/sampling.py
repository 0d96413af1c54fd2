"""Rules for lookups that find the same place in every channel, as grid sampling does.

PyTorch's converter repeats the places for each channel, and only then computes with them.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cache

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, known_ints
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.parts import Part, cut, on_parts, operand_axes
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements

_DEEPEST_SUM = 8
_DEEPEST_COUNT = 4
_DEEPEST_PLACES = 64
_BLENDS = (tfl.AddOp, tfl.MulOp)


@rewrite(
    tfl.GatherNdOp,
    *_BLENDS,
    use=Use.SPEED,
    kind=Kind.ROUNDING,
    early=True,
    needs=(tfl.GatherNdOp,),
)
def channels_are_gathered_together(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """x[.., channel, f(repeat(p))] * g(repeat(p)) + .. = transpose(rows of x[f(p)] * g(p) + ..)"""
    lookup = _first_lookup(op, _DEEPEST_SUM)
    if lookup is None:
        return Declined("it does not blend what a GATHER_ND finds")
    shape = fixed_shape(op.results[0])
    for axis, length in enumerate(shape):
        if length > 1 and (channels := _Channels(b, shape, axis)).column_in(lookup) is not None:
            return b.transpose(channels.last(op.results[0]), np.argsort(channels.perm).tolist())
    return Declined("the places differ from channel to channel")


def _first_lookup(op: object, depth: int) -> tfl.GatherNdOp | None:
    if type(op) is tfl.GatherNdOp:
        return op
    if depth and isinstance(op, _BLENDS):
        for x in op.operands:
            is_private = x.type == op.output.type and x.has_one_use()
            if is_private and (found := _first_lookup(x.owner, depth - 1)):
                return found
    return None


def _stored(x: Value, depth: int = _DEEPEST_COUNT) -> Array | None:
    """Return a constant that may have been reshaped, broadcast, and chosen from others."""
    op = x.owner
    if not (depth and isinstance(op, tfl.Reshaping | tfl.BroadcastToOp | tfl.Select)):
        return constant_array(x)
    operands = [_stored(y, depth - 1) for y in op.operands]
    return None if any(y is None for y in operands) else np.asarray(kernels[op](op, *operands))


class _Channels:
    """The tensors of one shape, with one of its axes taken for the channels."""

    def __init__(self, b: Builder, shape: tuple[int, ...], axis: int) -> None:
        self._b, self._shape, self._axis = b, shape, axis
        self._one = Part(Fraction(0), Fraction(1, shape[axis]))
        self.perm = [*(i for i in range(len(shape)) if i != axis), axis]
        self._is_alike, self._once = cache(self._find_if_alike), cache(self._compute_once)
        self._moved, self._depth = cache(b.transpose), 0

    def column_in(self, op: tfl.GatherNdOp) -> int | None:
        """Return the column of the indices that counts the channels, if no other depends on it."""
        joined, table, column = op.indices.owner, fixed_shape(op.params), (*self._shape, 1)
        if not isinstance(joined, tfl.ConcatenationOp) or is_mutable(op.params):
            return None
        if len(table) < 2 or [*map(fixed_shape, joined.values)] != [column] * len(table):
            return None
        if joined.axis % len(column) != len(self._shape) or is_mutable(op.indices):
            return None
        count = self._shape[self._axis]
        counting = np.arange(count).reshape(-1, *[1] * (len(self._shape) - self._axis))
        for index, x in enumerate(joined.values):
            stored = _stored(x) if table[index] == count else None
            if stored is not None and (stored == counting).all():
                others = (y for i, y in enumerate(joined.values) if i != index)
                return index if all(self._is_alike(y, self._axis) for y in others) else None
        return None

    def last(self, x: Value, depth: int = _DEEPEST_SUM) -> Value:
        """Return `x`, which may be broadcast, with the channels as its last axis."""
        b, op, shape = self._b, x.owner, fixed_shape(x)
        at = self._axis - len(self._shape) + len(shape)
        if at >= 0 and shape[at] > 1 and self._is_alike(x, at):
            x = self._once(x, at)
        elif shape == self._shape and not is_mutable(x):
            if isinstance(op, tfl.GatherNdOp) and (column := self.column_in(op)) is not None:
                return self._rows(op, column)
            if isinstance(op, _BLENDS) and _first_lookup(op, depth):
                return b.like(op, *(self.last(y, depth - 1) for y in op.operands))[0]
        full = (1,) * (len(self._shape) - len(shape)) + fixed_shape(x)
        return b.transpose(b.reshape(x, full), self.perm) if facts(x).size > 1 else x

    def _rows(self, op: tfl.GatherNdOp, column: int) -> Value:
        b, joined = self._b, op.indices.owner
        assert isinstance(joined, tfl.ConcatenationOp)
        require_same_elements(op, op.params)
        kept = [i for i in range(len(joined.values)) if i != column]
        places = (*(self._shape[i] for i in self.perm[:-1]), 1)
        columns = [b.reshape(self._once(joined.values[i], self._axis), places) for i in kept]
        return b.like(op, self._moved(op.params, (*kept, column)), b.concatenation(columns, -1))[0]

    def _find_if_alike(self, x: Value, axis: int) -> bool:
        """Say whether `x` only repeats itself along the axis."""
        op = x.owner
        if (stored := constant_array(x)) is not None:
            bits = np.ascontiguousarray(np.moveaxis(stored, axis, 0)).reshape(
                stored.shape[axis], -1
            )
            return stored.dtype != object and not np.ptp(bits.view(np.uint8), 0).any()
        if isinstance(op, tfl.TileOp) and fixed_shape(op.input)[axis] == 1:
            return not is_mutable(op.input)
        axes = operand_axes(op, axis, self._one) if isinstance(op, tfl.LiteOp) else None
        if axes is None or not isinstance(op, tfl.LiteOp):
            return False
        if self._depth > _DEEPEST_PLACES:
            raise Unknown("too many ops lead to the places")
        self._depth += 1
        is_alike = all(self._is_alike(op.operands[index], at) for index, at in axes.items())
        self._depth -= 1
        return is_alike

    def _compute_once(self, x: Value, axis: int) -> Value:
        """Return what `x` is in one channel."""
        b, op = self._b, x.owner
        if constant_array(x) is not None:
            return cut(b, x, axis, self._one)
        assert isinstance(op, tfl.LiteOp)
        if isinstance(op, tfl.TileOp):
            times = [*known_ints(op.multiples)]
            times[axis] = self._one.of(times[axis])[1]
            return b.like(op, op.input, b.ints(times))[0] if max(times) > 1 else op.input
        axes = operand_axes(op, axis, self._one) or {}
        operands = {index: self._once(op.operands[index], at) for index, at in axes.items()}
        return on_parts(b, op, axis, self._one, operands)


@rewrite(tfl.ReshapeOp, use=Use.SPEED, kind=Kind.EXACT, needs=(tfl.GatherOp,))
def indices_take_the_shape(op: tfl.ReshapeOp, b: Builder) -> Value | Declined:
    """reshape(gather(x, reshape(i))) = gather(x, reshape(i)), where whole rows stay together"""
    lookup = b.match(op.input, tfl.GatherOp, axis=0, batch_dims=0, sole_reader=True)
    b.match(lookup.indices, tfl.Reshaping, sole_reader=True)
    require_same_elements(op, op.input)
    shape, row = fixed_shape(op.output), fixed_shape(lookup.params)[1:]
    count = len(shape) - len(row)
    if count < 1 or shape[count:] != row:
        return Declined("the reshape changes the rows")
    return b.like(lookup, lookup.params, b.reshape(lookup.indices, shape[:count]))[0]
