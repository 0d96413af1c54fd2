"""Winograd's F(2x2, 3x3): 16 products make four pixels of a 3x3 convolution, not 36.

Unlike the larger forms, it takes each pixel from that pixel's own window alone, with factors of
at most 1. So NaN spreads no further than it did, and the error is that of the plain sum.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import activated
from xtac.passes.rewrites.reasoning.infinities import OTHER_INFINITIES, is_finite_or_disputed
from xtac.passes.rewrites.reasoning.window_geometry import crop_or_pad, in_blocks, window_axes

_FEWEST_CHANNELS = 32
_FEWEST_TILES = 36
"""With fewer, the time goes into fetching the weights, which nearly double."""
_WIDEST_SPREAD = 16
"""Between the sizes of the weights at two places of the window."""
_MOST_BEFORE_CLAMP = 1 << 10
"""The roundings of a larger sum are no longer small against the limits of RELU6."""


class _Point(NamedTuple):
    """Along one axis: `mix` weighs some of a tile's inputs, and `blend` the filter's taps."""

    first: int
    step: int
    mix: tuple[float, ...]
    blend: tuple[float, ...]
    has_bias: bool = False
    """Its product is in every pixel of the result once."""


# For each length of a filter. Halves of the inputs are added, which cannot overflow.
_POINTS = {
    1: [_Point(0, 1, (1,), (1,), has_bias=True)],
    3: [
        _Point(0, 2, (0.5, -0.5), (2, 0, 0)),
        _Point(1, 1, (0.5, 0.5), (1, 1, 1), has_bias=True),
        _Point(1, 1, (-0.5, 0.5), (1, -1, 1)),
        _Point(1, 2, (0.5, -0.5), (0, 0, 2)),
    ],
}


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def winograd_tiles(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, 3x3) = sums of 16 conv(mixed pixels of x, 1x1), each on a quarter; so for 1x3"""
    weights = _filter(op)
    x, rows, columns = window_axes(op)
    tall, wide = (min(axis.taps, 2) for axis in (rows, columns))
    tiles = -(-rows.outputs // tall), -(-columns.outputs // wide)
    if tiles[0] * tiles[1] < _FEWEST_TILES:
        return Declined("the image is too small to pay for the larger filter")
    _require_plain_error(b, x, weights, op.fused_activation_function)

    (batch, *_, depth), count = ranked_shape(x), len(weights)
    no_shift, no_bias = (b.constant(np.zeros(n, np.float32)) for n in (depth, count))

    def product(down: _Point, across: _Point) -> Value:
        starts = rows.start + down.first, columns.start + across.first
        sides = zip((tall, wide), tiles, (down, across), strict=True)
        spans = [side * (n - 1) + (side - 1) * point.step + 1 for side, n, point in sides]
        image = crop_or_pad(b, x, starts, spans, (tall, wide))
        if image is None:
            raise Unknown("a part of the filter reads only padding")
        taps = np.outer(down.mix, across.mix).reshape(1, tall, wide, 1).repeat(depth, 3)
        mixed = b.op(
            tfl.DepthwiseConv2DOp,
            *(image, b.constant(taps, "float32"), no_shift),
            padding="VALID",
            stride_h=tall,
            stride_w=wide,
            dilation_h_factor=down.step,
            dilation_w_factor=across.step,
        )
        blended = np.tensordot(weights, np.outer(down.blend, across.blend), ((1, 2), (0, 1)))
        has_bias = down.has_bias and across.has_bias and not is_absent(op.bias)
        filter = b.constant(blended.reshape(count, 1, 1, depth), "float32")
        return b.op(tfl.Conv2DOp, mixed, filter, op.bias if has_bias else no_bias, padding="VALID")

    each = _POINTS[rows.taps], _POINTS[columns.taps]
    across = [_pixels(b, [product(down, point) for point in each[1]]) for down in each[0]]
    down = [_pixels(b, m) for m in zip(*across, strict=True)]
    whole = in_blocks(b, [pixel for row in zip(*down, strict=True) for pixel in row], tall, wide)
    kept = b.slice(whole, (0, 0, 0, 0), (batch, rows.outputs, columns.outputs, count))
    return activated(b, kept, op.fused_activation_function)


def _require_plain_error(b: Builder, x: Value, weights: Array, activation: str) -> None:
    if b.precision is not Precision.FP32:
        raise Unknown(f"the sums cancel too much for {b.precision.value}")
    if not is_finite_or_disputed(b, x):
        raise Unknown(OTHER_INFINITIES)
    sizes = np.abs(weights)
    if not (_are_alike(sizes.sum(0, float), (0, 1)) and _are_alike(sizes.sum(3, float), (1, 2))):
        raise Unknown("a pixel that the filter hardly reads would leave its rounding behind")
    gain = sizes.sum((1, 2, 3), float).max()
    if activation not in ("NONE", "RELU") and not b.range(x).magnitude * gain < _MOST_BEFORE_CLAMP:
        raise Unknown(f"its activation could magnify the error{STATE_IT}")


def _filter(op: tfl.Conv2DOp) -> Array:
    """Raises `Unknown` unless the convolution suits."""
    count, *window, depth = ranked_shape(op.filter)
    steps = {op.stride_h, op.stride_w, op.dilation_h_factor, op.dilation_w_factor}
    if {*window} not in ({3}, {1, 3}) or steps != {1} or depth != ranked_shape(op.input)[3]:
        raise Unknown("the filter is not 3x3 or 1x3, dense and for all channels, with stride 1")
    if min(count, depth) < _FEWEST_CHANNELS:
        raise Unknown("there are too few channels to pay for mixing the pixels")
    weights = constant_array(op.filter)
    if weights is None or {facts(op.filter).kind, facts(op.input).kind} != {"float32"}:
        raise Unknown("it is not float32, with a constant filter")
    return weights


def _are_alike(sizes: Array, window: tuple[int, int]) -> bool:
    largest = sizes.max(window)
    is_finite = largest < Precision.FP32.largest / _WIDEST_SPREAD
    return bool((is_finite & (sizes.min(window) * _WIDEST_SPREAD >= largest)).all())


def _pixels(b: Builder, m: Sequence[Value]) -> Sequence[Value]:
    """Return the results of a tile along one axis, from the products at its points."""
    if len(m) == 1:
        return m
    return (
        b.op(tfl.AddOp, b.op(tfl.AddOp, m[1], m[2]), m[0]),
        b.op(tfl.SubOp, b.op(tfl.SubOp, m[1], m[2]), m[3]),
    )
