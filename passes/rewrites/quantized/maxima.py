"""Rules that find the place of a maximum, and use it, with 8-bit arithmetic alone.

A place is held as flags: one channel for each candidate, of which exactly one is 1.
"""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.limits import axes_last
from xtac.passes.rewrites.quantized.places import Cases, arg_axis, cases_of
from xtac.passes.rewrites.reasoning.integer_layers import (
    BYTES,
    FLAG,
    element,
    has_one_scale,
    linear,
    require_whole_numbers,
    signed,
)
from xtac.passes.rewrites.reasoning.roundings import Bounds, Loops, overflows, quantized
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step


def _candidates(b: Builder, op: tfl.ArgReduction) -> Value:
    """Return the operand of `op` as int8, in the shape [1, results, 1, candidates]."""
    if not has_one_scale(op.input, *BYTES):
        raise Unknown("the operand is not quantized to 8 bits")
    axis = arg_axis(op)
    x = axes_last(b, b.quantize(op.input, signed(op.input)), [axis])
    return b.reshape(x, (1, -1, 1, fixed_shape(op.input)[axis]))


def _in_two_steps(b: Builder, x: Value) -> tuple[Value, Value]:
    """Lay the candidates out in rows. Return the best of each row, and the first best row."""
    _, count, _, length = fixed_shape(x)
    fewest = min(math.isqrt(length - 1) + 1, b.limits.longest_arg_max)
    width = min(range(fewest, b.limits.longest_arg_max + 1), key=lambda n: -length % n)
    if extra := -length % width:
        lowest = b.constant(np.full((1, count, 1, extra), -128), facts(x).element)
        x = b.concatenation([x, lowest], 3)
    grid = b.reshape(x, (1, count, -1, width))
    best = b.reshape(b.op(tfl.ReduceMaxOp, grid, b.ints([3]), keep_dims=True), (1, count, 1, -1))
    # The mask saturates: it is the highest value in the best row, and the lowest elsewhere.
    flags = b.reshape(_first_maximum(b, best), (1, count, -1, 1))
    mask = linear(b, flags, [[127]], -64, signed(x), gain=8)
    only_best = b.op(tfl.MinimumOp, grid, mask)
    return best, b.op(tfl.ReduceMaxOp, only_best, b.ints([2]), keep_dims=True)


def _both(b: Builder, major: Value, minor: Value) -> Value:
    """Return the flags of each pair of candidates."""
    count = fixed_shape(major)[1]
    pairs = b.op(tfl.MulOp, b.reshape(major, (1, count, -1, 1)), minor)
    return b.reshape(pairs, (1, count, 1, -1))


def _leading(b: Builder, flags: Value, length: int) -> Value:
    return b.slice(flags, (0, 0, 0, 0), (*fixed_shape(flags)[:3], length))


def _first_maximum(b: Builder, x: Value) -> Value:
    length = fixed_shape(x)[3]
    if length > b.limits.longest_arg_max:
        best, row = _in_two_steps(b, x)
        return _leading(b, _both(b, _first_maximum(b, best), _first_maximum(b, row)), length)
    top = b.op(tfl.ReduceMaxOp, x, b.ints([3]), keep_dims=True)
    shortfall = b.op(tfl.SubOp, x, top, element=element(scale_and_zero(x)[0], 127))
    is_top = linear(b, shortfall, np.eye(length), 1, FLAG)
    return linear(b, is_top, np.eye(length) - np.tri(length, k=-1), 0, FLAG)


def _flags(b: Builder, cases: Cases, deciders: Array) -> Value:
    """Return, for each of these results of the ARG_MAX ops, the flags of the cases."""
    flags, *others = (_first_maximum(b, _candidates(b, op)) for op in cases.sources)
    for minor in others:
        flags = _both(b, flags, minor)
    if np.array_equal(deciders, np.arange(fixed_shape(flags)[1])):
        return flags
    return b.op(tfl.GatherOp, flags, b.ints(deciders), axis=1)


@rewrite(tfl.ArgMinOp, kind=Kind.EXACT)
def arg_min_of_complement(op: tfl.ArgMinOp, b: Builder) -> Value | Declined:
    """arg_min(q) = arg_max(-1 - q), for an 8-bit q"""
    if not has_one_scale(op.input, *BYTES):
        return Declined("the operand is not quantized to 8 bits")
    require_whole_numbers(b)
    x = b.quantize(op.input, signed(op.input))
    scale, zero_point = scale_and_zero(x)
    mirrored = b.op(tfl.SubOp, b.real_constant([0], x), x, element=element(scale, -1 - zero_point))
    return b.op(tfl.ArgMaxOp, mirrored, op.dim, element=facts(op.output).element)


@rewrite(tfl.ArgMaxOp, kind=Kind.EXACT)
def arg_max_in_two_steps(op: tfl.ArgMaxOp, b: Builder) -> Value | Declined:
    """arg_max(q) = arg_max(best of each row) * width + arg_max(that row), with q cut into rows"""
    x = _candidates(b, op)
    if fixed_shape(x)[3] <= b.limits.longest_arg_max:
        return Declined(f"the axis has at most {b.limits.longest_arg_max} elements")
    best, row = _in_two_steps(b, x)
    major, minor = (b.op(tfl.ArgMaxOp, y, b.ints(3), element="int32") for y in (best, row))
    place = b.op(tfl.AddOp, b.op(tfl.MulOp, major, b.ints([fixed_shape(row)[3]])), minor)
    return b.cast(b.reshape(place, fixed_shape(op.output)), facts(op.output).element)


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def formula_of_place_is_table(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(arg_max(q))) = sum(one_hot(arg_max(q)) * quantize(f([0, 1, ...])))"""
    result = facts(op.output)
    if facts(op.input).kind != "float32" or not has_one_scale(op.output, *BYTES):
        return Declined("it does not quantize float32 to 8 bits")
    cases = cases_of(op.input)
    if overflows(Bounds.of(cases.values), op.output).any():
        return Declined("a result is NaN, or overflows QUANTIZE")
    cases = cases.without_idle_sources()
    reals = Bounds.of(cases.values.reshape(len(cases.values), -1).T)
    wanted = quantized(reals, op.output, Loops.of(op.output))
    if not wanted.is_certain and not may_move_a_step(op.output):
        return Declined(f"QUANTIZE rounds a tie by its place in the tensor, and {MAGNIFIED}")
    stored = wanted.low - 128 * (result.kind == "uint8")
    table = b.constant(stored[None, :, None], signed(op.output))
    picked = b.op(tfl.MulOp, table, _flags(b, cases, cases.deciders.ravel().clip(0)))
    total = linear(b, picked, np.ones((1, len(cases.values))), 0, signed(op.output))
    return b.quantize(b.reshape(total, fixed_shape(op.output)), result.element)


def _rows_and_deciders(
    op: tfl.Lookup, cases: Cases, lengths: tuple[int, ...]
) -> tuple[Array, Array]:
    """Return the row of each pick in each case, and what decides it."""
    places = cases.values.reshape(len(cases.values), -1, len(lengths)).astype(np.int64)
    deciders = cases.deciders.reshape(-1, len(lengths))
    if ((deciders >= 0) & (deciders != deciders.max(1, keepdims=True))).any():
        raise Unknown("an index depends on several maxima")
    if not ((places >= 0) & (places < lengths)).all():
        raise Unknown(f"an index of {tfl.builtin_name(op)} may be out of range")
    rows = np.ravel_multi_index(tuple(np.moveaxis(places, 2, 0)), lengths)
    return np.asarray(rows), deciders.max(1).clip(0)


@rewrite(tfl.GatherOp, tfl.GatherNdOp, kind=Kind.EXACT)
def gather_at_place_is_matmul(op: tfl.GatherOp | tfl.GatherNdOp, b: Builder) -> Value | Declined:
    """gather(x, f(arg_max(q))) = one_hot(arg_max(q)) @ gather(x, f([0, 1, ...]))"""
    require_same_elements(op, op.params)
    if not has_one_scale(op.params, *BYTES):
        return Declined("the operand is not quantized to 8 bits")
    shape, cases = fixed_shape(op.params), cases_of(op.indices).without_idle_sources()
    if isinstance(op, tfl.GatherNdOp):
        lengths = shape[: fixed_shape(op.indices)[-1]]
    else:
        axis = tfl.axis_index(op.axis, len(shape))
        if op.batch_dims or math.prod(shape[:axis]) > 1:
            return Declined("it does not pick whole rows")
        lengths = (shape[axis],)
    rows, deciders = _rows_and_deciders(op, cases, lengths)
    (count, picks), width = rows.shape, math.prod(shape) // math.prod(lengths)
    flags = _flags(b, cases, deciders)
    x = b.reshape(b.quantize(op.params, signed(op.params)), (-1, width))

    def chosen(numbers: Array) -> Value:
        is_all = np.array_equal(numbers, np.arange(math.prod(lengths)))
        return x if is_all else b.op(tfl.GatherOp, x, b.ints(numbers))

    if (rows == rows[:, :1]).all():
        operands = b.reshape(flags, (picks, count)), chosen(rows[:, 0])
        found = b.op(tfl.BatchMatMulOp, *operands, element=signed(op.params))
    else:
        if np.array_equal(rows.T.ravel(), np.arange(rows.size)):
            each = b.reshape(chosen(rows.T.ravel()), (picks, count, width))
        else:
            each = b.transpose(b.reshape(chosen(rows.ravel()), (count, picks, width)), (1, 0, 2))
        operands = b.reshape(flags, (picks, 1, count)), each
        found = b.op(tfl.BatchMatMulOp, *operands, element=signed(op.params))
    return b.quantize(b.reshape(found, fixed_shape(op.output)), facts(op.output).element)
