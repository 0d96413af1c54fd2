"""The 8-bit SOFTMAX as the float steps that LiteRT's kernel takes, which round as they do there."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import (
    element,
    require_int8,
    require_whole_numbers,
)

_STEPS = 256
_UNDER_A_HALF = np.nextafter(np.float32(0.5), np.float32(0))
"""With this added, FLOOR takes a tie upwards, and nothing below one. QUANTIZE takes it to even."""


@rewrite(tfl.SoftmaxOp, kind=Kind.EXACT, any_shape=True)
def softmax_in_float_steps(op: tfl.SoftmaxOp, b: Builder) -> Value | Declined:
    """softmax(q) = quantize(round(e * (256 / sum(e))) / 256) for e = exp(q - max(q)), exactly"""
    require_int8(op)
    require_whole_numbers(b)
    scale = scale_and_zero(op.input)[0]
    if scale_and_zero(op.output) != (1 / _STEPS, -128):
        return Declined("the result's steps are not 256ths from 0")
    if not (2**-30 < scale < 2**30 and 2**-30 < op.beta < 2**30):
        return Declined("the scale or beta is extreme")
    if not (rank := len(ranked_shape(op.input))):
        return Declined("the tensor is a scalar")
    last = b.ints([rank - 1])
    highest = b.op(tfl.ReduceMaxOp, op.input, last, keep_dims=True)
    below = b.op(tfl.SubOp, op.input, highest, element=element(scale, 127))
    # The same integers, at a power of 2 for a scale: only then does DEQUANTIZE not round.
    unit = 2.0 ** math.ceil(math.log2(scale))
    below = b.op(tfl.LeakyReluOp, below, alpha=unit / scale, element=element(unit, 127))
    factor = b.constant(np.float32(scale) * np.float32(op.beta) / np.float32(unit))
    terms = b.op(tfl.ExpOp, b.op(tfl.MulOp, b.dequantize(below), factor))
    total = b.op(tfl.SumOp, terms, last, keep_dims=True)
    steps = b.op(tfl.MulOp, terms, b.op(tfl.DivOp, b.constant(float(_STEPS)), total))
    whole = b.op(tfl.FloorOp, b.op(tfl.AddOp, steps, b.constant(_UNDER_A_HALF)))
    return b.quantize(b.op(tfl.MulOp, whole, b.constant(1 / _STEPS)), facts(op.output).element)
