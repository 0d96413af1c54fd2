"""A rule for softplus, which converters spell with an exponential that float16 cannot hold."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.protect.floors import is_tested, number, require_half


@rewrite(tfl.LogOp, use=Use.PROTECT, kind=Kind.ROUNDING, any_shape=True)
def softplus_stays_finite(op: tfl.LogOp, b: Builder) -> Value | Declined:
    """log(exp(x) + 1) = x where that sum is infinite, which in float16 is from x = 11.1"""
    require_half(b)
    require_float(op.input)
    total = b.match(op.input, tfl.AddOp, fused_activation_function="NONE")
    power, one = total.operands if number(total.lhs) is None else total.operands[::-1]
    x = b.match(power, tfl.ExpOp).input
    if number(one) != 1 or x.type != op.output.type:
        return Declined("it is not the logarithm of an exponential plus 1")
    if b.range(op.input).high <= b.precision.largest:
        return Declined("the exponential fits float16")
    if is_tested(op):
        return Declined("its operand is tested already")
    is_infinite = b.op(tfl.EqualOp, op.input, b.constant(math.inf))
    return b.op(tfl.SelectV2Op, is_infinite, x, b.op(tfl.LogOp, op.input))
