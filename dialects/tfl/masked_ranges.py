"""Ranges of what a mask lets through, as in `select((0 <= i) & (i < n), i * stride, 0)`.

Elementwise ops all broadcast alike. So where a condition holds for an element of the result, it
holds for the elements that this one is computed from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from xtac.dialects.constants import constant_elements, constant_ints, is_mutable
from xtac.dialects.intervals import ZERO, both, fitted, hull
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Reading, range_rules
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl import elementwise as e
from xtac.dialects.tfl.layout import Reshaping
from xtac.dialects.tfl.reductions import ReduceAllOp, ReduceAnyOp

_DEEPEST = 6
_PLAIN = ("float32", "int32", "int64")
_ORDERS = (e.LessOp, e.LessEqualOp, e.GreaterOp, e.GreaterEqualOp)
_FOLLOWED = (
    *(e.CastOp, e.FloorOp, e.CeilOp, e.RoundOp, e.NegOp, e.AbsOp, e.MaximumOp, e.MinimumOp),
    *(e.AddOp, e.SubOp, e.MulOp),
)


class Order(NamedTuple):
    """That `lesser <= greater`, or that one of them is NaN."""

    lesser: Value
    greater: Value
    is_strict: bool
    allows_nan: bool


class Choice(NamedTuple):
    """A tensor, with what holds wherever it is chosen."""

    value: Value
    orders: tuple[Order, ...]

    def range(self, x: Value, whole: Callable[[Value], Range], depth: int = _DEEPEST) -> Range:
        """Return what `x` holds wherever the choice is made, given what tensors hold anywhere."""
        held = whole(x)
        if depth and (op := _followed(x)):
            rule = range_rules[op]
            assert not isinstance(rule, Reading)
            made = rule(op, *(self.range(operand, whole, depth - 1) for operand in op.operands))
            assert isinstance(made, Range)
            held = _within(held, fitted(made, facts(x)))
        for lesser, greater, is_strict, allows_nan in self.orders:
            if x in (lesser, greater):
                other = whole(greater if x is lesser else lesser)
                if is_strict:
                    other = _inside(other, facts(x).kind)
                low, high = (-inf, other.high) if x is lesser else (other.low, inf)
                if not (allows_nan and other.nan):
                    held = _within(held, Range(low, high, allows_nan))
        return held


class Masked(NamedTuple):
    """`select(condition, *choices)`. A product with a mask has only the first: the other is 0."""

    condition: Value
    choices: tuple[Choice, ...]


def masked(op: Operation) -> Masked | None:
    """Return `op` as a choice, if its condition compares numbers."""
    if isinstance(op, e.Select) and _is_elementwise(op):
        condition, values = op.condition, [op.x, op.y]
    elif isinstance(op, e.MulOp) and (pair := _mask_and_factor(op)):
        condition, *values = pair
    else:
        return None
    if not _is_plain(op.output):
        return None
    choices = tuple(Choice(x, (*_orders(condition, not i),)) for i, x in enumerate(values))
    return Masked(condition, choices) if any(choice.orders for choice in choices) else None


def masked_plan(op: Operation) -> tuple[Callable[..., Range], list[Value]] | None:
    """Return a range rule for `op` that minds its condition, and the values that it takes."""
    if not (found := masked(op)):
        return None
    values = [found.condition]
    for choice in found.choices:
        values += [*_sources(choice.value), *(x for order in choice.orders for x in order[:2])]

    def rule(op: Operation, condition: Range, *ranges: Range) -> Range:
        whole = dict(zip(values[1:], ranges, strict=True))
        x, y, *_ = (
            *(choice.range(choice.value, whole.__getitem__) for choice in found.choices),
            ZERO,
        )
        return hull(*[x] * bool(condition.high), *[y] * (not condition.low))

    return rule, values


def _is_plain(x: Value) -> bool:
    return facts(x).kind in _PLAIN and not facts(x).quantization and not is_mutable(x)


def _is_elementwise(op: e.Select) -> bool:
    """The condition of a SELECT may instead be a vector that chooses rows."""
    shape = facts(op.condition).shape
    return isinstance(op, e.SelectV2Op) or (shape is not None and shape == facts(op.output).shape)


def _mask_and_factor(op: e.MulOp) -> tuple[Value, Value] | None:
    if "int" in facts(op.output).kind and op.fused_activation_function == "NONE":
        for mask, x in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            if isinstance(cast := mask.owner, e.CastOp) and facts(cast.input).kind == "bool":
                return None if is_mutable(mask) else (cast.input, x)
    return None


def _inside(x: Range, kind: str) -> Range:
    """Return the next number above the low end, and the next below the high one."""
    if "int" in kind:
        return Range(x.low + 1, x.high - 1)
    low, high = np.nextafter(np.array([x.low, x.high], kind), np.array([inf, -inf], kind)).tolist()
    return Range(low, high, x.nan)


def _within(x: Range, limits: Range) -> Range:
    """Where nothing is left, the choice is never made, and any range will do."""
    left = both(x, limits)
    return left if left.low <= left.high else x


def _orders(condition: Value, holds: bool, depth: int = 2 * _DEEPEST) -> Iterator[Order]:
    op = condition.owner
    if not depth or is_mutable(condition):
        return
    if isinstance(op, e.LogicalNotOp):
        yield from _orders(op.input, not holds, depth - 1)
    elif isinstance(op, e.LogicalAndOp if holds else e.LogicalOrOp):
        for operand in dict.fromkeys(op.operands):
            yield from _orders(operand, holds, depth - 1)
    elif isinstance(op, _ORDERS) and all(map(_is_plain, op.operands)):
        is_rising = isinstance(op, e.LessOp | e.LessEqualOp) == holds
        lesser, greater = op.operands if is_rising else op.operands[::-1]
        yield Order(lesser, greater, isinstance(op, e.LessOp | e.GreaterOp) == holds, not holds)
    elif (each := _before_reduction(condition, ReduceAllOp if holds else ReduceAnyOp)) is not None:
        yield from _orders(each, holds, depth - 1)


def _before_reduction(x: Value, kind: type[ReduceAllOp | ReduceAnyOp]) -> Value | None:
    """Return what `x` is that reduction of, if it broadcasts back over it."""
    op = x.owner.input.owner if isinstance(x.owner, Reshaping) else x.owner
    if not isinstance(op, kind) or constant_ints(op.axes) is None or is_mutable(op.output):
        return None
    shape = facts(op.input).shape
    if shape is None or DYNAMIC in shape[1:] or 0 in shape:
        return None
    axes = op.reduced_axes()
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    return op.input if facts(x).shape == kept else None


def _followed(x: Value) -> e.Elementwise | None:
    """Between two computed floats, a range rule may draw on whole rows of them."""
    op = x.owner
    if not isinstance(op, _FOLLOWED) or not all(map(_is_plain, (x, *op.operands))):
        return None
    if isinstance(op, e.Arithmetic) and facts(x).kind == "float32":
        return op if any(constant_elements(y) is not None for y in op.operands) else None
    return op


def _sources(x: Value, depth: int = _DEEPEST) -> Iterator[Value]:
    yield x
    if depth and (op := _followed(x)):
        for operand in op.operands:
            yield from _sources(operand, depth - 1)
