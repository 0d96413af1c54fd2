"""Integer and boolean ops from ADD, SUB, MUL, DIV, comparisons and logic."""

from __future__ import annotations

from functools import reduce

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, known_int, known_ints
from xtac.dialects.limits import MOST_GROWTH
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape

_MOST_FACTORS = 16


def _require_int32(*values: Value) -> None:
    for value in values:
        if facts(value).kind != "int32" or facts(value).quantization:
            raise Unknown(f"a tensor is {facts(value).element}, not int32")


@rewrite(tfl.NegOp, tfl.AbsOp, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def negative_is_difference(op: tfl.NegOp | tfl.AbsOp, b: Builder) -> Value:
    """-x = 0 - x, and abs(x) = maximum(x, 0 - x), in int32"""
    _require_int32(op.input)
    negative = b.op(tfl.SubOp, b.ints(0), op.input)
    return negative if isinstance(op, tfl.NegOp) else b.op(tfl.MaximumOp, op.input, negative)


@rewrite(tfl.FloorDivOp, tfl.FloorModOp, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def floor_division_is_division(op: tfl.FloorDivOp | tfl.FloorModOp, b: Builder) -> Value:
    """x // y = x / y, less 1 where the remainder and y differ in sign; so for x % y, in int32"""
    _require_int32(*op.operands)
    x, y, zero = op.lhs, op.rhs, b.ints(0)
    quotient = b.op(tfl.DivOp, x, y)
    rest = b.op(tfl.SubOp, x, b.op(tfl.MulOp, quotient, y))
    is_modulo = isinstance(op, tfl.FloorModOp)
    if b.range(x).low >= 0 and b.range(y).low >= 0:
        return rest if is_modulo else quotient
    is_off = b.op(tfl.LessOp, rest, zero)
    if b.range(y).low < 0:
        differs = b.op(tfl.NotEqualOp, is_off, b.op(tfl.LessOp, y, zero))
        is_off = b.op(tfl.LogicalAndOp, differs, b.op(tfl.NotEqualOp, rest, zero))
    step = b.cast(is_off, "int32")
    if is_modulo:
        return b.op(tfl.AddOp, rest, b.op(tfl.MulOp, step, y))
    return b.op(tfl.SubOp, quotient, step)


@rewrite(tfl.SelectV2Op, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def choice_is_arithmetic(op: tfl.SelectV2Op, b: Builder) -> Value:
    """select(c, x, y) = c * x + (1 - c) * y in int32, and c and x or not c and y for booleans"""
    if facts(op.x).kind == "bool":
        other = b.op(tfl.LogicalAndOp, b.op(tfl.LogicalNotOp, op.condition), op.y)
        return b.op(tfl.LogicalOrOp, b.op(tfl.LogicalAndOp, op.condition, op.x), other)
    _require_int32(op.x, op.y)
    flags = b.cast(op.condition, "int32")
    other = b.op(tfl.MulOp, b.op(tfl.SubOp, b.ints(1), flags), op.y)
    return b.op(tfl.AddOp, b.op(tfl.MulOp, flags, op.x), other)


@rewrite(tfl.ReduceAnyOp, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def any_is_not_all_not(op: tfl.ReduceAnyOp, b: Builder) -> Value:
    """any(x) = not all(not x)"""
    lacks, shape = b.op(tfl.LogicalNotOp, op.input), facts(op.output).shape
    none = b.ops(tfl.ReduceAllOp, lacks, op.axes, keep_dims=op.keep_dims, shapes=[shape])[0]
    return b.op(tfl.LogicalNotOp, none)


@rewrite(tfl.ReduceProdOp, use=Use.RESORT)
def product_is_multiplications(op: tfl.ReduceProdOp, b: Builder) -> Value | Declined:
    """reduce_prod(x, axis) = x[0] * x[1] * ..., for short axes"""
    x, shape = op.input, fixed_shape(op.input)
    if facts(x).kind != "float32":
        _require_int32(x)
    axes = sorted({tfl.axis_index(axis, len(shape)) for axis in known_ints(op.axes)})
    if not all(0 < shape[axis] <= _MOST_FACTORS for axis in axes):
        return Declined(f"an axis is empty, or longer than {_MOST_FACTORS}")
    for axis in axes:
        size, corner = tfl.with_length(fixed_shape(x), axis, 1), (0,) * len(shape)
        parts = [b.slice(x, tfl.with_length(corner, axis, n), size) for n in range(shape[axis])]
        x = reduce(lambda left, right: b.op(tfl.MulOp, left, right), parts)
    return b.reshape(x, known_shape(op.output))


@rewrite(tfl.OneHotOp, use=Use.RESORT, kind=Kind.EXACT)
def one_hot_is_comparison(op: tfl.OneHotOp, b: Builder) -> Value | Declined:
    """one_hot(i, n, on, off) = select(i[..., None] == range(n), on, off)"""
    _require_int32(op.indices)
    shape, depth = known_shape(op.indices), known_int(op.depth)
    if not 0 < depth <= MOST_GROWTH // 4:
        return Declined("the places cannot be listed")
    axis = tfl.axis_index(op.axis, len(shape) + 1)
    places = b.ints(np.arange(depth).reshape(-1, *[1] * (len(shape) - axis)))
    is_hot = b.op(tfl.EqualOp, b.reshape(op.indices, (*shape[:axis], 1, *shape[axis:])), places)
    return b.op(tfl.SelectV2Op, is_hot, op.on_value, op.off_value)


@rewrite(tfl.TransposeOp, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def axes_count_from_the_front(op: tfl.TransposeOp, b: Builder) -> Outcome:
    """transpose(x, p) = transpose(x, p mod the rank)"""
    perm = constant_ints(op.perm) or ()
    if min(perm, default=0) >= 0:
        return Declined("no axis is negative")
    return b.like(op, op.input, b.ints([tfl.axis_index(axis, len(perm)) for axis in perm]))
