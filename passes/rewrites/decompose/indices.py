"""Rules that compute indices in int32, where the model has them in int64 or in floats.

A float that is cast to int64 can be any number, but a clamp, a comparison, a mask or a lookup
cannot tell two apart that are far enough out. For such a reader the float is clamped first.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import TypeGuard

import numpy as np

from xtac.dialects import intervals, tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.masked_ranges import Choice, masked
from xtac.dialects.tfl.whole_numbers import integer_source, is_whole, uncounted
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.integers import INT32, before_widening_cast, narrowed
from xtac.passes.rewrites.reasoning.reuse import reused
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, require_same_elements

_MOST_OPS = 128
_FARTHEST = 1 << 30
"""Adding as much again to less than this does not overflow int32."""
_JOINS: tuple[type[tfl.ConcatenationOp | tfl.PackOp], ...] = (tfl.ConcatenationOp, tfl.PackOp)
_RING: dict[type, Callable[..., Range]] = {
    tfl.AddOp: intervals.add,
    tfl.SubOp: intervals.subtract,
    tfl.MulOp: intervals.multiply,
    tfl.NegOp: intervals.negative,
}
"""The low 32 bits of their results follow from those of their operands."""


def _require_int64(x: Value) -> None:
    if facts(x).kind != "int64" or facts(x).quantization:
        raise Unknown("no tensor is int64")


def _is_plain(op: object) -> bool:
    return getattr(op, "fused_activation_function", "NONE") == "NONE"


def _is_from_float(op: object) -> TypeGuard[tfl.CastOp]:
    return isinstance(op, tfl.CastOp) and facts(op.input).kind == "float32"


def _in_int32(b: Builder, op: tfl.LiteOp, operands: list[Value], result: Value) -> Value:
    """Make `op` again on int32 operands, and return what stands for `result`."""
    shapes = [facts(x).shape for x in op.results]
    return b.like(op, *operands, element="int32", shapes=shapes)[op.results.index(result)]


class _Narrowing:
    """Makes int32 forms of the int64 tensors that lead to `reader`."""

    def __init__(self, b: Builder, reader: tfl.LiteOp) -> None:
        self._b, self._shared, self._room = b, partial(reused, reader), _MOST_OPS

    def near(self, x: Value, reach: float) -> Value:
        """Return `x` where it is nearer to 0 than `reach`, and elsewhere no nearer, on its side."""
        b, op = self._b, self._source(x)
        if reach > _FARTHEST // 2:
            raise Unknown("a value may not fit 32 bits")
        if (stored := constant_array(x)) is not None:
            return b.ints(stored.clip(-_FARTHEST, _FARTHEST))
        if _is_from_float(op):
            return self._cast(op.input, reach)
        held = b.range(x)
        if held.magnitude <= b.precision.counts_to:
            return self._shared(narrowed(b, x))
        if isinstance(op, tfl.AddOp | tfl.SubOp) and _is_plain(op):
            shift = min(b.range(y).magnitude for y in op.operands)
            if shift <= b.precision.counts_to:
                return self._again(op, [self.near(y, reach + shift) for y in op.operands], x)
        elif isinstance(op, tfl.MaximumOp | tfl.MinimumOp | tfl.NegOp | tfl.Select):
            return self._again(op, [self._if_wide(y, reach) for y in op.operands], x)
        elif isinstance(op, tfl.Movement) and _is_plain(op):
            copied = Counter(op.copied())
            if sum(y in copied for y in op.operands) != copied.total():
                raise Unknown("a tensor is both the data and the indices of an op")
            operands = [self._if_wide(y, reach) if y in copied else y for y in op.operands]
            return self._again(op, operands, x)
        if not held.is_within(*INT32):
            raise Unknown("a value may not fit 32 bits")
        return self._clamped(self._shared(narrowed(b, x)), _FARTHEST)

    def chosen(self, x: Value, choice: Choice) -> tuple[Value, Range]:
        """Return the low 32 bits of `x` wherever the choice is made, and its range there."""
        op, whole = self._source(x), self._b.range
        if whole(x).is_within(*INT32) and not _is_from_float(op):
            return self._shared(narrowed(self._b, x)), choice.range(x, whole)
        try:
            # The mask may have been narrowed already, and then it compares the int32 form.
            forms = (choice.range(form, whole) for form in (x, self.near(x, 1)))
            held = min(forms, key=lambda found: found.magnitude)
            return self.near(x, held.magnitude + 1), held
        except Unknown:
            if not isinstance(op, tuple(_RING)) or not _is_plain(op):
                raise
        assert isinstance(op, tfl.LiteOp)
        operands, ranges = zip(*(self.chosen(y, choice) for y in op.operands), strict=True)
        return self._again(op, [*operands], x), _RING[type(op)](*ranges)

    def _source(self, x: Value) -> object:
        self._room -= 1
        if self._room < 0:
            raise Unknown(f"it takes over {_MOST_OPS} ops to compute the integers")
        if is_mutable(x) or facts(x).quantization:
            raise Unknown("a tensor is quantized or written in place")
        return x.owner

    def _if_wide(self, x: Value, reach: float) -> Value:
        return self.near(x, reach) if facts(x).kind == "int64" else x

    def _cast(self, x: Value, reach: float) -> Value:
        """All readers get the same clamp, whatever their reach, and so can share it."""
        most = self._b.precision.counts_to
        if is_mutable(x):
            raise Unknown("a tensor is written in place")
        if min(reach - 1, self._b.range(x).magnitude) > most:
            raise Unknown(f"a value may be above {most}, where the device's floats stop counting")
        return self._shared(self._b.cast(self._clamped(x, 2 * most), "int32"))

    def _clamped(self, x: Value, limit: int) -> Value:
        held, kind = self._b.range(x), facts(x).kind
        for function, end, is_past in (
            (tfl.MinimumOp, limit, held.high > limit),
            (tfl.MaximumOp, -limit, held.low < -limit),
        ):
            if is_past:
                x = self._shared(self._b.op(function, x, self._b.constant(end, kind)))
        return x

    def _again(self, op: tfl.LiteOp, operands: list[Value], x: Value) -> Value:
        return self._shared(_in_int32(self._b, op, operands, x))


@rewrite(tfl.MaximumOp, tfl.MinimumOp, kind=Kind.CONDITIONAL)
def clamp_moves_before_cast(op: tfl.Binary, b: Builder) -> Value:
    """clamp(int64(x) + c) = int64(clamp(int32(clamp(x)) + c)), for a float x"""
    _require_int64(op.output)
    narrowing, reach = _Narrowing(b, op), b.range(op.output).magnitude + 1
    operands = [narrowing.near(x, reach) for x in op.operands]
    return b.cast(b.op(type(op), *operands, shape=facts(op.output).shape), "int64")


@rewrite(tfl.Comparison, kind=Kind.CONDITIONAL)
def comparison_of_clamped_cast(op: tfl.Comparison, b: Builder) -> Value:
    """(int64(x) + c < n) = (int32(clamp(x)) + c < n), for a float x and any comparison"""
    _require_int64(op.lhs)
    narrowing, reach = _Narrowing(b, op), min(b.range(x).magnitude for x in op.operands) + 1
    operands = [narrowing.near(x, reach) for x in op.operands]
    return b.like(op, *operands, shapes=[facts(op.output).shape])[0]


@rewrite(tfl.Select, tfl.MulOp, kind=Kind.CONDITIONAL)
def masked_int64_is_int32(op: tfl.Select | tfl.MulOp, b: Builder) -> Value | Declined:
    """select(0 <= i < n, f(i), 0) = int64(select(0 <= i < n, f(int32(i)), 0)), or as a product"""
    _require_int64(op.output)
    if not (found := masked(op)):
        return Declined("no mask compares numbers")
    narrowing, shape = _Narrowing(b, op), facts(op.output).shape
    chosen = (narrowing.chosen(choice.value, choice) for choice in found.choices)
    (x, *others), ranges = zip(*chosen, strict=True)
    if not intervals.hull(*ranges).is_within(*INT32):
        return Declined("a value may not fit 32 bits")
    if others:
        made = b.op(type(op), found.condition, x, *others, shape=shape)
    else:
        made = b.op(tfl.MulOp, x, b.cast(found.condition, "int32"), shape=shape)
    return b.cast(made, "int64")


@rewrite(tfl.Lookup, kind=Kind.CONDITIONAL)
def lookup_at_clamped_cast(op: tfl.GatherOp | tfl.GatherNdOp, b: Builder) -> Value | Declined:
    """gather(x, int64(f) + c) = gather(x, int32(clamp(f)) + c), where a bad index stays bad"""
    _require_int64(op.indices)
    shape = ranked_shape(op.params)
    if isinstance(op, tfl.GatherNdOp):
        lengths = shape[: ranked_shape(op.indices)[-1]]
    else:
        lengths = (shape[tfl.axis_index(op.axis, len(shape))],)
    if not lengths or DYNAMIC in lengths:
        return Declined("the table has no static length")
    if b.range(op.indices).magnitude <= b.precision.counts_to:
        return Declined("the indices are small already")
    indices = _Narrowing(b, op).near(op.indices, max(lengths))
    return b.like(op, op.params, indices, shapes=[facts(op.output).shape])[0]


def _counted(b: Builder, reader: tfl.LiteOp, value: Value) -> Value:
    """Return a float as int32, with integer ops for those that the device's floats would round."""
    is_small = b.range(value).magnitude <= b.precision.counts_to
    large = set() if is_small else uncounted(value, b.precision)

    @cache
    def integers(x: Value) -> Value:
        return reused(reader, made(x))

    def made(x: Value) -> Value:
        if (stored := constant_array(x)) is not None:
            return b.ints(stored)
        if (given := integer_source(x)) is not None:
            return b.cast(before_widening_cast(given), "int32")
        if x not in large:
            return b.cast(x, "int32")
        step = x.owner
        assert isinstance(step, tfl.LiteOp)
        operands = [integers(y) if facts(y).kind == "float32" else y for y in step.operands]
        if isinstance(step, tfl.ReluOp):
            return b.op(tfl.MaximumOp, *operands, b.ints(0))
        return _in_int32(b, step, operands, x)

    return integers(value)


@rewrite(tfl.CastOp, kind=Kind.CONDITIONAL)
def whole_floats_are_integers(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """int32(y * n + x) = int32(y) * n + int32(x), for whole numbers that floats would round"""
    if (facts(op.input).kind, facts(op.output).kind) != ("float32", "int32"):
        return Declined("it does not cast float32 to int32")
    if b.range(op.input).magnitude <= b.precision.counts_to:
        return Declined("the device's floats count every value")
    return b.cast(_counted(b, op, op.input), facts(op.output).element)


def _cast_float(b: Builder, x: Value) -> Value:
    """Return the float that an int64 tensor is a cast of."""
    _require_int64(x)
    given = b.match(x, tfl.CastOp).input
    if facts(given).kind != "float32":
        raise Unknown("the integers are not cast from float32")
    return given


@rewrite(tfl.CastOp, kind=Kind.CONDITIONAL)
def narrowed_cast_is_cast(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """int32(int64(x)) = int32(x), for a float x whose whole part the device holds exactly"""
    if facts(op.output).kind != "int32" or facts(op.output).quantization:
        return Declined("it does not cast to int32")
    if not isinstance(op.input.owner, tfl.Reshaping):
        return _counted(b, op, _cast_float(b, op.input))
    x = _cast_float(b, b.match(op.input, tfl.Reshaping).input)
    return b.reshape(_counted(b, op, x), known_shape(op.output))


@rewrite(tfl.CastOp, kind=Kind.CONDITIONAL)
def float_of_cast_is_truncation(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """float(int64(x) + c) = maximum(floor(x), minimum(ceil(x), 0)) + c, for a float x"""
    if facts(op.output).kind != "float32":
        return Declined("it does not cast to float32")
    integers, shift = op.input, np.zeros((), np.int64)
    if isinstance(integers.owner, tfl.AddOp | tfl.SubOp):
        step = b.match(integers, (tfl.AddOp, tfl.SubOp), fused_activation_function="NONE")
        stored = constant_array(step.rhs)
        if stored is None or b.range(step.rhs).magnitude > b.precision.counts_to:
            return Declined("what is added is not a small constant")
        integers, shift = step.lhs, stored if isinstance(step, tfl.AddOp) else -stored
    x = _cast_float(b, integers)
    if not is_whole(x):
        above = b.op(tfl.MinimumOp, b.op(tfl.CeilOp, x), b.constant(0.0))
        x = b.op(tfl.MaximumOp, b.op(tfl.FloorOp, x), above)
    # Adding 0 too makes a difference: no integer is minus zero.
    return b.op(tfl.AddOp, x, b.constant(shift, "float32"), shape=facts(op.output).shape)


@rewrite(tfl.Select, use=Use.SPEED, kind=Kind.CONDITIONAL)
def settled_choice_is_operand(op: tfl.Select, b: Builder) -> Value | Declined:
    """select(i < 0, i + n, i) = i, for integers, where the ranges leave the condition no choice"""
    if facts(op.output).kind not in ("int32", "int64"):
        return Declined("it does not choose among int32 or int64")
    held = b.range(op.condition)
    if held.low != held.high:
        return Declined("the condition can go either way")
    x = op.x if held.low else op.y
    require_same_elements(op, x)
    shape = fixed_shape(op.output)
    return x if fixed_shape(x) == shape else b.op(tfl.BroadcastToOp, x, b.ints(shape))


def _coordinate(b: Builder, x: Value) -> Value:
    """Return a column of indices as int32, without its last axis, and not broadcast if it can."""
    shape = fixed_shape(x)[:-1]
    x = b.reshape(x, shape)
    if isinstance(x.owner, tfl.BroadcastToOp) and not is_mutable(x.owner.input):
        x = x.owner.input
    if (stored := constant_array(x)) is None:
        return narrowed(b, x)
    for axis in range(stored.ndim):
        first = stored.take([0], axis)
        stored = first if (stored == first).all() else stored
    return b.ints(stored.reshape((1,) * (len(shape) - stored.ndim) + stored.shape))


def _joined_indices(b: Builder, op: tfl.GatherNdOp) -> tfl.ConcatenationOp | tfl.PackOp:
    """Return the op that joins the coordinates of each index, before reshapes and widening."""
    indices = op.indices
    while isinstance(indices.owner, tfl.Reshaping) or before_widening_cast(indices) is not indices:
        indices = b.match(indices, (tfl.Reshaping, tfl.CastOp)).operands[0]
    joined, shape = b.match(indices, _JOINS), fixed_shape(indices)
    is_last = joined.axis in (-1, len(shape) - 1) and shape[-1:] == fixed_shape(op.indices)[-1:]
    if not (is_last and _is_plain(joined)):
        raise Unknown("the indices are not joined from columns")
    return joined


@rewrite(tfl.GatherNdOp, kind=Kind.CONDITIONAL)
def batch_of_one_needs_no_index(op: tfl.GatherNdOp, b: Builder) -> Value | Declined:
    """gather_nd(x, concat([0, i], -1)) = gather_nd(x[0], i), for an x with a batch of 1"""
    (batch, *shape), (*outer, depth) = fixed_shape(op.params), fixed_shape(op.indices)
    zeros, *others = _joined_indices(b, op).values
    is_column = facts(zeros).size == math.prod(outer)
    if batch != 1 or len(others) != 1 or not is_column or b.range(zeros) != Range(0, 0):
        return Declined("the indices are not a column of zeros for a batch of 1, and the rest")
    table = reused(op, b.reshape(op.params, shape))
    return b.like(op, table, b.reshape(others[0], (*outer, depth - 1)))[0]


@rewrite(tfl.GatherNdOp, kind=Kind.CONDITIONAL)
def gather_nd_of_columns(op: tfl.GatherNdOp, b: Builder) -> Value | Declined:
    """gather_nd(x, concat([i, j], -1)) = gather(reshape(x), i * stride + j), for valid i and j"""
    require_same_elements(op, op.params)
    shape, (*outer, depth) = fixed_shape(op.params), fixed_shape(op.indices)
    joined = _joined_indices(b, op)
    if len(joined.values) != depth:
        return Declined("the indices are not joined from single columns")
    if (rows := math.prod(shape[:depth])) > INT32[1]:
        return Declined("the rows cannot be numbered in int32")
    terms = []
    for axis, column in enumerate(joined.values):
        if not (held := b.range(column)).is_within(0, shape[axis] - 1):
            return Declined("an index may be out of range")
        if held != Range(0, 0):
            x = _coordinate(b, b.reshape(column, (*outer, 1)))
            stride = math.prod(shape[axis + 1 : depth])
            if (stored := constant_array(x)) is not None:
                terms.append(b.ints(stored * stride))
            else:
                terms.insert(0, x if stride == 1 else b.op(tfl.MulOp, x, b.ints(stride)))
    if not terms or constant_array(terms[0]) is not None:
        return Declined("the indices are constant")
    total = reduce(partial(b.op, tfl.AddOp), terms)
    if fixed_shape(total) != tuple(outer):
        total = b.op(tfl.BroadcastToOp, total, b.ints(outer))
    table = reused(op, b.reshape(op.params, (rows, -1)))
    picked = b.op(tfl.GatherOp, table, b.reshape(total, (-1,)))
    return b.reshape(picked, fixed_shape(op.output))
