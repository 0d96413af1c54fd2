"""Winograd's F(2x2, 3x3): 16 products make four pixels of a 3x3 convolution, not 36.

Unlike the larger forms, it takes each pixel from that pixel's own window alone, with factors of
at most 1. So NaN spreads no further than it did, and the error is that of the plain sum.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.infinities import is_finite_or_disputed
from xtac.passes.rewrites.reasoning.window_geometry import crop_or_pad, window_axes

_FEWEST_CHANNELS = 32
_FEWEST_TILES = 36
"""With fewer, the time goes into fetching the weights, which nearly double."""
_WIDEST_SPREAD = 16
"""Between the sizes of the weights at two places of the window."""
_MOST_BEFORE_CLAMP = 1 << 10
"""The roundings of a larger sum are no longer small against the limits of RELU6."""


class _Point(NamedTuple):
    """Along one axis: `mix` weighs two of a tile's four inputs, and `blend` the three taps."""

    first: int
    step: int
    mix: tuple[float, float]
    blend: tuple[float, float, float]


# Halves of the inputs are added, which cannot overflow.
_POINTS = (
    _Point(0, 2, (0.5, -0.5), (2, 0, 0)),
    _Point(1, 1, (0.5, 0.5), (1, 1, 1)),
    _Point(1, 1, (-0.5, 0.5), (1, -1, 1)),
    _Point(1, 2, (0.5, -0.5), (0, 0, 2)),
)


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def winograd_tiles(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, 3x3) = sums of sixteen conv(mixed pixels of x, 1x1), each on a quarter of them"""
    weights = _filter(op)
    x, rows, columns = window_axes(op)
    tiles = -(-rows.outputs // 2), -(-columns.outputs // 2)
    if min(tiles) < 2 or tiles[0] * tiles[1] < _FEWEST_TILES:
        return Declined("the image is too small to pay for the larger filter")
    if b.precision is not Precision.FP32:
        return Declined(f"the sums cancel too much for {b.precision.value}")
    if not is_finite_or_disputed(b, x):
        return Declined(f"the sums would turn an infinity into NaN{STATE_IT}")
    sizes = np.abs(weights)
    if not (_are_alike(sizes.sum(0, float), (0, 1)) and _are_alike(sizes.sum(3, float), (1, 2))):
        return Declined("a pixel that the filter hardly reads would leave its rounding behind")
    activation = op.fused_activation_function
    gain = sizes.sum((1, 2, 3), float).max()
    if activation not in ("NONE", "RELU") and not b.range(x).magnitude * gain < _MOST_BEFORE_CLAMP:
        return Declined(f"its activation could magnify the error{STATE_IT}")

    (batch, *_, depth), count = ranked_shape(x), len(weights)
    no_shift, no_bias = (b.constant(np.zeros(n, np.float32)) for n in (depth, count))
    m: list[Value] = []
    for down, across in product(_POINTS, repeat=2):
        starts = rows.start + down.first, columns.start + across.first
        spans = 2 * tiles[0] - 1 + down.step, 2 * tiles[1] - 1 + across.step
        image = crop_or_pad(b, x, starts, spans, (2, 2))
        if image is None:
            return Declined("the filter reads only padding")
        taps = np.outer(down.mix, across.mix).reshape(1, 2, 2, 1).repeat(depth, 3)
        mixed = b.op(
            tfl.DepthwiseConv2DOp,
            *(image, b.constant(taps, "float32"), no_shift),
            padding="VALID",
            stride_h=2,
            stride_w=2,
            dilation_h_factor=down.step,
            dilation_w_factor=across.step,
        )
        blended = np.tensordot(weights, np.outer(down.blend, across.blend), ((1, 2), (0, 1)))
        # This product is in every pixel of the result once, so it carries the bias.
        bias = op.bias if down is across is _POINTS[1] and not is_absent(op.bias) else no_bias
        filter = b.constant(blended.reshape(count, 1, 1, depth), "float32")
        m.append(b.op(tfl.Conv2DOp, mixed, filter, bias, padding="VALID"))
    left, right = zip(*(_pair(b, m[i : i + 4]) for i in range(0, len(m), 4)), strict=True)
    pixels = zip(_pair(b, left, activation), _pair(b, right, activation), strict=True)
    joined = b.concatenation([pixel for row in pixels for pixel in row], 3)
    whole = b.op(tfl.DepthToSpaceOp, joined, block_size=2)
    return b.slice(whole, (0, 0, 0, 0), (batch, rows.outputs, columns.outputs, count))


def _filter(op: tfl.Conv2DOp) -> Array:
    """Raises `Unknown` unless the convolution suits."""
    count, *window, depth = ranked_shape(op.filter)
    steps = {op.stride_h, op.stride_w, op.dilation_h_factor, op.dilation_w_factor}
    if window != [3, 3] or steps != {1} or depth != ranked_shape(op.input)[3]:
        raise Unknown("the filter is not 3x3, dense and for all channels, with stride 1")
    if min(count, depth) < _FEWEST_CHANNELS:
        raise Unknown("there are too few channels to pay for mixing the pixels")
    weights = constant_array(op.filter)
    if weights is None or {facts(op.filter).kind, facts(op.input).kind} != {"float32"}:
        raise Unknown("it is not float32, with a constant filter")
    if op.fused_activation_function not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        raise Unknown("the fused activation is not a clamp")
    return weights


def _are_alike(sizes: Array, window: tuple[int, int]) -> bool:
    largest = sizes.max(window)
    is_finite = largest < Precision.FP32.largest / _WIDEST_SPREAD
    return bool((is_finite & (sizes.min(window) * _WIDEST_SPREAD >= largest)).all())


def _pair(b: Builder, m: Sequence[Value], activation: str = "NONE") -> tuple[Value, Value]:
    """Return the two results of a tile along one axis, from the products at the four points."""
    last = {"fused_activation_function": activation}
    return (
        b.op(tfl.AddOp, b.op(tfl.AddOp, m[1], m[2]), m[0], **last),
        b.op(tfl.SubOp, b.op(tfl.SubOp, m[1], m[2]), m[3], **last),
    )
