"""The rule that spells out LOCAL_RESPONSE_NORMALIZATION, with squares that float16 holds."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float

_TOP = 128.0
"""Float16 holds twice the square of this."""
_LEAST_MEAN = 2.0**-8
"""Squares that are too small for float16 make up less than 2% of a mean above this."""
_LARGEST_SCALE = 1024.0
"""It takes the least float16 that has all of its digits to the root of that mean."""


def _scales(largest: float, floor: float, taps: int) -> list[float]:
    """Return rising factors. Where one leaves a mean square too small, the next has room for it."""
    scales = [min(_TOP / max(largest, floor, 1 / _LARGEST_SCALE), _LARGEST_SCALE)]
    while (scales[-1] * floor) ** 2 < 2 * _LEAST_MEAN and scales[-1] < _LARGEST_SCALE:
        step = _TOP / math.sqrt(2 * taps * _LEAST_MEAN)
        scales.append(min(scales[-1] * step, _LARGEST_SCALE))
    return scales


@rewrite(tfl.LocalResponseNormalizationOp, kind=Kind.ROUNDING)
def local_response_is_pooling(op: tfl.LocalResponseNormalizationOp, b: Builder) -> Value | Declined:
    """lrn(x) = x * (bias + alpha * n * average_pool(x * x, n channels)) ** -beta

    Float16 holds the squares of only a part of its numbers. So they are pooled at up to four
    scales, and each window takes the fourth root of its sum from the scale that suits it.
    """
    require_float(op.input)
    shape = ranked_shape(op.input)
    if len(shape) != 4 or shape[3] < 1:
        return Declined("it is not an image with a static number of channels")
    if op.radius < 0 or not (0 < op.alpha < math.inf and 0 <= op.bias < math.inf):
        return Declined("the radius or the bias is below 0, or alpha is not above 0")
    radius = min(op.radius, shape[3] - 1)
    taps, x = 2 * radius + 1, op.input
    weight = op.alpha * taps

    def apply(kind: type[tfl.Binary], y: Value, number: float) -> Value:
        return b.op(kind, y, b.constant(number))

    def pooled_squares(y: Value) -> Value:
        squares = b.op(tfl.SquareOp, y)
        if not radius:
            return squares
        return b.op(
            tfl.AveragePool2DOp, squares, filter_height=1, filter_width=taps, padding="VALID"
        )

    swap = (0, 1, 3, 2)
    rows = b.pad(b.transpose(x, swap), [(0, 0), (0, 0), (radius, radius), (0, 0)])
    if b.precision is Precision.FP32:
        total = apply(tfl.AddOp, apply(tfl.MulOp, pooled_squares(rows), weight), op.bias)
        return b.op(tfl.MulOp, x, b.transpose(apply(tfl.PowOp, total, -op.beta), swap))

    floor = math.sqrt(op.bias / weight)
    is_usual = taps < b.precision.counts_to and floor < b.precision.largest
    if not (is_usual and b.precision.smallest < weight**0.25 / 32 < 1):
        return Declined("float16 does not hold the scales that its alpha, bias and radius need")
    scales = _scales(min(b.range(x).magnitude, b.precision.largest), floor, taps)
    sizes, root = b.op(tfl.AbsOp, rows) if len(scales) > 1 else rows, None
    for scale in reversed(scales):
        held = sizes if scale == scales[0] else apply(tfl.MinimumOp, sizes, _TOP / scale)
        mean = apply(tfl.AddOp, pooled_squares(apply(tfl.MulOp, held, scale)), (scale * floor) ** 2)
        here = apply(tfl.MulOp, apply(tfl.PowOp, mean, 0.25), weight**0.25 / math.sqrt(scale))
        if root is not None:
            here = b.op(tfl.SelectV2Op, apply(tfl.LessOp, mean, _LEAST_MEAN), root, here)
        root = here
    assert root is not None
    # Half of the way, a number lies between the operand and the result, so float16 holds it.
    half = b.transpose(apply(tfl.PowOp, root, -2 * op.beta), swap)
    return b.op(tfl.MulOp, b.op(tfl.MulOp, x, half), half)
