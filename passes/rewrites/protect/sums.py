"""A rule for a sum that overflows float16 before it is divided."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.protect.floors import number, require_half
from xtac.passes.rewrites.reasoning.shapes import fixed_shape

_MANY = 64
"""Fewer terms overflow only if they are near the limit themselves."""


@rewrite(tfl.MulOp, tfl.DivOp, use=Use.PROTECT, kind=Kind.ROUNDING, needs=(tfl.SumOp,))
def divided_sum_is_mean(op: tfl.MulOp | tfl.DivOp, b: Builder) -> Value | Declined:
    """sum(x) / c = mean(x) * (count / c)"""
    require_half(b)
    require_float(op.output)
    is_swapped = isinstance(op, tfl.MulOp) and number(op.rhs) is None
    data, constant = (op.rhs, op.lhs) if is_swapped else (op.lhs, op.rhs)
    shaped = data.owner.input if isinstance(data.owner, tfl.Reshaping) else data
    total, given = b.match(shaped, tfl.SumOp, sole_reader=True), number(constant)
    if not given or facts(data).shape != facts(op.output).shape:
        return Declined("the sum is not scaled by one constant")
    count = math.prod(fixed_shape(total.input)[axis] for axis in total.reduced_axes())
    factor = count * (given if isinstance(op, tfl.MulOp) else 1 / given)
    if count < _MANY or not b.precision.smallest <= abs(factor) <= count / 2:
        return Declined("the sum is short, or the result is about as large")
    if b.range(total.output).magnitude <= b.precision.largest:
        return Declined("the sum fits float16")
    mean = b.op(tfl.MeanOp, total.input, total.axes, keep_dims=total.keep_dims)
    mean = b.reshape(mean, fixed_shape(op.output))
    activation = op.fused_activation_function
    return b.op(tfl.MulOp, mean, b.constant(factor), fused_activation_function=activation)
