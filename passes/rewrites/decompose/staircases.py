"""Rules that spell out the ops that sort floats into steps."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float

_MOST_BOUNDARIES = 32


@rewrite(tfl.BucketizeOp, kind=Kind.EXACT, any_shape=True)
def bucket_is_count_of_boundaries(op: tfl.BucketizeOp, b: Builder) -> Value | Declined:
    """bucketize(x, boundaries) = n - the sum of int32(x < boundary), over the n boundaries"""
    require_float(op.input)
    boundaries = list(op.boundaries)
    if not 0 < len(boundaries) <= _MOST_BOUNDARIES or boundaries != sorted(boundaries):
        return Declined(f"it does not have 1 to {_MOST_BOUNDARIES} boundaries in order")
    if not all(abs(boundary) <= b.precision.largest for boundary in boundaries):
        return Declined(f"{b.precision.value} does not hold a boundary")
    count, shape = b.ints(len(boundaries)), facts(op.output).shape
    for boundary in boundaries:
        is_below = b.op(tfl.LessOp, op.input, b.constant(boundary, "float32"), shape=shape)
        count = b.op(tfl.SubOp, count, b.cast(is_below, "int32"), shape=shape)
    return count


@rewrite(tfl.FakeQuantOp, kind=Kind.ROUNDING, any_shape=True)
def fake_quant_is_rounding(op: tfl.FakeQuantOp, b: Builder) -> Value | Declined:
    """fake_quant(x) = floor((clamp(x, low, high) - low) / step + 1 / 2) * step + low"""
    require_float(op.input)
    if op.narrow_range or not -math.inf < op.min <= 0 <= op.max < math.inf or op.min == op.max:
        return Declined("its range is narrow, or does not hold 0")
    if not 0 < op.num_bits < b.precision.counts_to.bit_length() - 1:
        return Declined(f"{b.precision.value} does not round to {op.num_bits} bits")
    # LiteRT moves the range so that 0 is one of its steps, and does that in float32.
    steps, least = np.float32((1 << op.num_bits) - 1), np.float32(op.min)
    step = (np.float32(op.max) - least) / steps
    zero = np.float32(min(math.floor(float(-least / step) + 0.5), int(steps)))
    low, high = -zero * step, (steps - zero) * step
    if not b.precision.smallest <= step <= b.precision.largest / steps:
        return Declined(f"{b.precision.value} does not hold its steps")
    x = op.input
    for kind, number in (
        *((tfl.MaximumOp, low), (tfl.MinimumOp, high), (tfl.SubOp, low)),
        *((tfl.MulOp, np.float32(1) / step), (tfl.AddOp, 0.5)),
    ):
        x = b.op(kind, x, b.constant(number, "float32"))
    return b.op(tfl.AddOp, b.op(tfl.MulOp, b.op(tfl.FloorOp, x), b.constant(step)), b.constant(low))
