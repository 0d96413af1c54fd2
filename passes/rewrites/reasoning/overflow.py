"""How large the numbers of a tensor can be, for rules that are right only if no sum overflows.

The range analysis has no bound after a normalisation of an unbounded tensor. But a normalisation
gives bounded numbers or NaN, unless it overflows itself, and then the kernels disagree on it.
"""

from __future__ import annotations

from math import inf

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.range_analysis import range_of, remembering_ranges
from xtac.passes.rewrites.reasoning.infinities import OTHER_INFINITIES

_MOST_TENSORS = 128
_MOST_BEFORE_SQUARE = 2.0**66
"""The square of anything larger overflows float32, with room for rounding."""
_FROM_FACTOR_TO_SQUARE = (
    *((tfl.MulOp, False), (tfl.RsqrtOp, True), (tfl.AddOp, True)),
    *((tfl.SubOp, False), (tfl.MeanOp, True)),
)


def _largest_number(b: Builder, x: Value) -> float:
    """Return a bound on the magnitudes in `x`, which may hold NaN besides."""
    known: dict[Value, Range] = {}
    values = [x]
    for value in values:
        op, held = value.owner, b.range(value)
        if (most := _normalised_bound(b, value)) < held.magnitude:
            known[value] = Range(-most, most)  # Its NaN stays NaN, and makes no number larger.
        elif held.is_finite or not isinstance(op, Operation) or len(values) > _MOST_TENSORS:
            known[value] = held
        else:
            values += (y for y in dict.fromkeys(op.operands) if y not in values)
    with remembering_ranges(known):
        return range_of(x).magnitude


def require_finite_sums(b: Builder, x: Value, gain: float) -> None:
    """Raise `Unknown` if a sum of elements of `x`, with weights of this total, can be infinite."""
    if not _largest_number(b, x) * gain < b.precision.largest / 2:
        raise Unknown(OTHER_INFINITIES)


def unshaped(x: Value) -> Value:
    while isinstance(op := x.owner, tfl.Reshaping) and not is_mutable(op.input):
        x = op.input
    return x


def _normalised_bound(b: Builder, y: Value) -> float:
    """For (x - m) * r or x * r + (c - m * r), where r falls with the variance of x; or infinity."""
    last = y.owner
    op = last.lhs.owner if isinstance(last, tfl.AddOp) else last
    if is_mutable(y) or not isinstance(op, tfl.MulOp):
        return inf
    x, factor = unshaped(op.lhs), unshaped(op.rhs)
    if not (terms := _squared_terms(factor)):
        return inf
    most = _MOST_BEFORE_SQUARE * b.range(factor).magnitude
    if not isinstance(last, tfl.AddOp):
        parts = [*map(unshaped, x.owner.operands)] if isinstance(x.owner, tfl.SubOp) else [x]
        return most if terms in ([x], parts) else inf
    shift = unshaped(last.rhs).owner
    if not (isinstance(shift, tfl.SubOp) and isinstance(offset := shift.rhs.owner, tfl.MulOp)):
        return inf
    is_centred = terms[0] is x and {*map(unshaped, offset.operands)} == {*terms[1:], factor}
    return most + b.range(shift.lhs).magnitude if is_centred else inf


def _squared_terms(factor: Value) -> list[Value]:
    """Return [x, m] or [x], if `factor` is 0 or NaN wherever the square of x - m or x overflows."""
    for kind, is_needed in _FROM_FACTOR_TO_SQUARE:
        if isinstance(step := factor.owner, kind) and not is_mutable(factor):
            if getattr(step, "fused_activation_function", "NONE") not in ("NONE", "RELU"):
                return []
            factor = unshaped(step.operands[0])
        elif is_needed:
            return []
    op = factor.owner
    if isinstance(op, tfl.SquaredDifferenceOp | tfl.SquareOp):
        return [*map(unshaped, op.operands)]
    return [unshaped(op.lhs)] if isinstance(op, tfl.MulOp) and op.lhs is op.rhs else []
