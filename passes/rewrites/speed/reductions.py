"""Rules that give a reduction long rows to work on."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.constants import known_int
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import (
    BYTES,
    has_one_scale,
    require_whole_numbers,
)
from xtac.passes.rewrites.reasoning.magnification import could_magnify, magnifier
from xtac.passes.rewrites.reasoning.shapes import known_shape, length_of, outer_and_last_axes

_SUMS = (tfl.MeanOp, tfl.SumOp)
_LONGEST_SUM = 2048
"""The roundings of more equal terms can add up to the tolerance."""


@rewrite(*_SUMS, tfl.ReduceMaxOp, tfl.ReduceMinOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def reduce_outer_axes_first(op: tfl.Reduction, b: Builder) -> Value | Declined:
    """reduce(x, outer + last) = reduce(reduce(x, outer), last), where an axis between them stays

    A long sum of values with an offset loses digits, and loses others in another order.
    """
    outer, last = outer_and_last_axes(op)
    if isinstance(op, _SUMS) and facts(op.input).kind == "float32" and not _is_centred(op.input):
        if later := magnifier(op.output):
            return Declined(f"{could_magnify(later)}; --allow-inexact permits that")
        if not 0 < length_of([ranked_shape(op.input)[i] for i in outer + last]) <= _LONGEST_SUM:
            return Declined(f"it can have over {_LONGEST_SUM} terms; --allow-inexact permits that")
    return _in_two_steps(op, b)


@rewrite(*_SUMS, use=Use.SPEED, inexact=True)
def sum_outer_axes_first(op: tfl.Reduction, b: Builder) -> Value | Declined:
    """sum(x, outer + last) = sum(sum(x, outer), last), nearly, whatever reads it"""
    return _in_two_steps(op, b)


@rewrite(*_SUMS, use=Use.SPEED, kind=Kind.EXACT)
def integer_sum_along_rows(op: tfl.Reduction, b: Builder) -> Value | Declined:
    """sum(q, outer + last) = sum(q with those axes last), since integers add up in any order"""
    outer, last = outer_and_last_axes(op)
    if not has_one_scale(op.input, *BYTES):
        return Declined("the operand is not quantized to 8 bits")
    require_whole_numbers(b)
    rank, reduced = len(ranked_shape(op.input)), outer + last
    kept = [axis for axis in range(rank) if axis not in reduced]
    rows = b.transpose(op.input, [*kept, *reduced])
    return b.reshape(b.like(op, rows, b.ints([*range(len(kept), rank)]))[0], known_shape(op.output))


@rewrite(tfl.ArgReduction, use=Use.SPEED, kind=Kind.EXACT, any_shape=True)
def search_along_rows(op: tfl.ArgReduction, b: Builder) -> Value | Declined:
    """arg_max(q, axis) = arg_max(q with that axis last, -1), and so for arg_min"""
    if not has_one_scale(op.input, *BYTES):  # Among floats, each kernel treats NaN its own way.
        return Declined("the operand is not quantized to 8 bits")
    last = len(ranked_shape(op.input)) - 1
    if (axis := tfl.axis_index(known_int(op.dim), last + 1)) == last:
        return Declined("it searches the last axis already")
    perm = [*range(axis), *range(axis + 1, last + 1), axis]
    return b.like(op, b.op(tfl.TransposeOp, op.input, b.ints(perm)), b.ints(last))[0]


def _in_two_steps(op: tfl.Reduction, b: Builder) -> Value | Declined:
    outer, last = outer_and_last_axes(op)
    if isinstance(op, _SUMS) and facts(op.input).kind != "float32":
        return Declined("the first result would be rounded")
    if isinstance(op, tfl.SumOp) and b.precision is Precision.FP16:
        return Declined("the first sums could overflow fp16, where the whole does not")
    partial = b.op(type(op), op.input, b.ints(outer), keep_dims=True)
    return b.like(op, partial, b.ints(last if op.keep_dims else outer + last))[0]


def _is_centred(x: Value) -> bool:
    """Say whether `x` is y - mean(y), or its square."""
    op = x.owner.input.owner if isinstance(x.owner, tfl.SquareOp) else x.owner
    if not isinstance(op, tfl.SubOp | tfl.SquaredDifferenceOp):
        return False
    pairs = ((op.lhs, op.rhs.owner), (op.rhs, op.lhs.owner))
    return any(isinstance(mean, tfl.MeanOp) and mean.input is y for y, mean in pairs)
