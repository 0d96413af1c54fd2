"""Rules for the small constant that keeps a tensor above zero, and that float16 rounds to zero."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.reasoning.shapes import before_widening


def require_half(b: Builder) -> None:
    """Raises `Unknown`."""
    if b.precision is not Precision.FP16:
        raise Unknown("the device computes in float32")


def as_stored(value: Value) -> Value:
    """Look through the DEQUANTIZE that a model with float16 weights has after every constant."""
    source = before_widening(value)
    return source if facts(source).kind == "float16" else value


def number(value: Value) -> float | None:
    """Return what a float constant holds, if that is the same in every element."""
    stored = constant_array(as_stored(value)) if facts(value).kind == "float32" else None
    if stored is None or not stored.size or stored.min() != stored.max():
        return None
    return float(stored.flat[0])


def _is_zero(b: Builder, x: Value) -> Value:
    return b.op(tfl.EqualOp, x, b.constant(0.0))


def above_zero(b: Builder, x: Value, stand_in: float = 1.0) -> Value:
    """Return `x`, which float32 keeps positive, with `stand_in` where float16 has not."""
    return b.op(tfl.SelectV2Op, _is_zero(b, x), b.constant(stand_in), x)


def is_tested(op: tfl.LogOp) -> bool:
    """Say whether an equality chooses between the result of `op` and something else."""
    choices = (use.operation for use in op.output.uses if isinstance(use.operation, tfl.Select))
    return any(isinstance(choice.condition.owner, tfl.EqualOp) for choice in choices)


def _vanishing_floor(b: Builder, x: Value) -> float:
    """Return the least value of `x`, if a constant that float16 lacks is why. Raises `Unknown`."""
    require_half(b)
    require_float(x)
    source = x.owner
    while isinstance(source, tfl.Reshaping | tfl.SqrtOp):
        source = source.input.owner
    operands = source.operands if isinstance(source, tfl.AddOp | tfl.MaximumOp) else ()
    least = b.range(x).low
    is_lost = any(0 < (number(v) or 0) < b.precision.smallest for v in operands)
    if not is_lost or least < Precision.FP32.smallest:
        raise Unknown("no constant that vanishes in float16 keeps the operand positive")
    return least


@rewrite(tfl.DivOp, tfl.RsqrtOp, use=Use.PROTECT, kind=Kind.EXACT, any_shape=True)
def divisor_stays_positive(op: tfl.DivOp | tfl.RsqrtOp, b: Builder) -> Value:
    """x / y = x / select(y == 0, c, y), and likewise rsqrt(y), for y such as maximum(count, 1e-9)

    Mostly x is zero too where y vanishes, and this gives 0 in place of NaN. With the smallest float
    for c, any other quotient is large, as a clamp after it expects.
    """
    *others, y = op.operands
    _vanishing_floor(b, y)
    positive = above_zero(b, y, b.precision.smallest if others else 1.0)
    return b.like(op, *others, positive, shapes=[facts(op.output).shape])[0]


@rewrite(tfl.LogOp, use=Use.PROTECT, kind=Kind.EXACT, any_shape=True)
def logarithm_keeps_its_floor(op: tfl.LogOp, b: Builder) -> Value | Declined:
    """log(y) = log(floor) where y == 0, for y such as maximum(x, floor)"""
    floor = _vanishing_floor(b, op.input)
    if is_tested(op):
        return Declined("its operand is tested for zeros already")
    at_floor = b.constant(math.log(floor))
    return b.op(tfl.SelectV2Op, _is_zero(b, op.input), at_floor, b.op(tfl.LogOp, op.input))
