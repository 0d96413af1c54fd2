"""Rules that spell out the ops that pool squares, with squares that float16 holds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.formulas import activated, require_float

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


def _by(b: Builder, kind: type[tfl.Binary], x: Value, number: float) -> Value:
    return b.op(kind, x, b.constant(number))


def _fourth_root(
    b: Builder, x: Value, pool: Callable[[Value], Value], taps: int, weight: float, bias: float
) -> Value:
    """Return (bias + weight * pool(x * x)) ** (1 / 4), which float16 holds for any x that it does.

    It holds the squares of only a part of its numbers. So they are pooled at several scales, and
    each window takes its mean from the scale that suits it.
    """
    floor = math.sqrt(bias / weight)
    is_usual = taps < b.precision.counts_to and floor < b.precision.largest
    if not (is_usual and b.precision.smallest < weight**0.25 / math.sqrt(_LARGEST_SCALE) < 1):
        raise Unknown("float16 does not hold the scales that its squares need")
    scales = _scales(min(b.range(x).magnitude, b.precision.largest), floor, taps)
    sizes, roots = b.op(tfl.AbsOp, x) if len(scales) > 1 else x, list[Value]()
    for scale in reversed(scales):
        held = sizes if scale == scales[0] else _by(b, tfl.MinimumOp, sizes, _TOP / scale)
        mean = pool(b.op(tfl.SquareOp, _by(b, tfl.MulOp, held, scale)))
        mean = _by(b, tfl.AddOp, mean, (scale * floor) ** 2) if bias else mean
        root = _by(b, tfl.MulOp, _by(b, tfl.PowOp, mean, 0.25), weight**0.25 / math.sqrt(scale))
        if roots:
            root = b.op(tfl.SelectV2Op, _by(b, tfl.LessOp, mean, _LEAST_MEAN), roots[-1], root)
        roots.append(root)
    return roots[-1]


@rewrite(tfl.LocalResponseNormalizationOp, kind=Kind.ROUNDING)
def local_response_is_pooling(op: tfl.LocalResponseNormalizationOp, b: Builder) -> Value | Declined:
    """lrn(x) = x * (bias + alpha * n * average_pool(x * x, n channels)) ** -beta"""
    require_float(op.input)
    shape = ranked_shape(op.input)
    if len(shape) != 4 or shape[3] < 1:
        return Declined("it is not an image with a static number of channels")
    if op.radius < 0 or not (0 < op.alpha < math.inf and 0 <= op.bias < math.inf):
        return Declined("the radius or the bias is below 0, or alpha is not above 0")
    radius = min(op.radius, shape[3] - 1)
    taps, x, swap = 2 * radius + 1, op.input, (0, 1, 3, 2)

    def pool(squares: Value) -> Value:
        if not radius:
            return squares
        return b.op(
            tfl.AveragePool2DOp, squares, filter_height=1, filter_width=taps, padding="VALID"
        )

    rows = b.pad(b.transpose(x, swap), [(0, 0), (0, 0), (radius, radius), (0, 0)])
    if b.precision is Precision.FP32:
        total = _by(b, tfl.MulOp, pool(b.op(tfl.SquareOp, rows)), op.alpha * taps)
        factor = _by(b, tfl.PowOp, _by(b, tfl.AddOp, total, op.bias), -op.beta)
        return b.op(tfl.MulOp, x, b.transpose(factor, swap))
    root = _fourth_root(b, rows, pool, taps, op.alpha * taps, op.bias)
    # Half of the way, a number lies between the operand and the result, so float16 holds it.
    half = b.transpose(_by(b, tfl.PowOp, root, -2 * op.beta), swap)
    return b.op(tfl.MulOp, b.op(tfl.MulOp, x, half), half)


@rewrite(tfl.L2Pool2DOp, kind=Kind.ROUNDING, any_shape=True)
def l2_pool_is_average_pool(op: tfl.L2Pool2DOp, b: Builder) -> Value:
    """l2_pool(x) = sqrt(average_pool(x * x))"""
    require_float(op.input)

    def pool(squares: Value) -> Value:
        options: dict[str, Any] = op.option_values() | {"fused_activation_function": "NONE"}
        return b.op(tfl.AveragePool2DOp, squares, **options)

    if b.precision is Precision.FP32:
        x = b.op(tfl.SqrtOp, pool(b.op(tfl.SquareOp, op.input)))
    else:
        taps = op.filter_height * op.filter_width
        x = b.op(tfl.SquareOp, _fourth_root(b, op.input, pool, taps, 1.0, 0.0))
    return activated(b, x, op.fused_activation_function)
