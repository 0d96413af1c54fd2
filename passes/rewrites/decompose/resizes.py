"""Rules that build any enlargement from small ones, copies and pooling."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, bits, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import WIDTHS, require_whole_numbers
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements

_Resize: TypeAlias = tfl.ResizeBilinearOp | tfl.ResizeNearestNeighborOp
_LARGEST_FACTOR = _MOST_BANDS = 64
_CHANNEL_GROUP = 16
"""A device may pad channels to so many."""


def image_sizes(op: _Resize) -> tuple[Shape, Shape]:
    """Return the shapes of the operand and the result. Raises `Unknown`."""
    require_same_elements(op, op.input)
    before, after = fixed_shape(op.input), fixed_shape(op.output)
    if len(before) != 4:
        raise Unknown("the operand is not an image")
    if op.align_corners and op.half_pixel_centers:
        raise Unknown("it both aligns corners and uses half-pixel centres")
    return before, after


def _nearest_pixels(op: tfl.ResizeNearestNeighborOp, old: int, new: int) -> Array:
    """Return the position that each one of the result copies, in LiteRT's own arithmetic."""
    if op.align_corners and new > 1:
        scaled = np.arange(new, dtype=np.float32) * (np.float32(old - 1) / np.float32(new - 1))
        picks = np.floor(scaled.astype(np.float64) + 0.5)
    elif facts(op.input).kind == "uint8" and not (op.half_pixel_centers or op.align_corners):
        picks = np.arange(new) * ((old << 16) // new + 1) >> 16
    else:
        positions = np.arange(new, dtype=np.float32) + np.float32(op.half_pixel_centers / 2)
        picks = np.floor(positions * (np.float32(old) / np.float32(new)))
    return np.minimum(picks.astype(np.int64), old - 1)


def _step(b: Builder, down: int, across: int) -> int:
    """Return the greatest power of 2 that divides both factors, and that the device resizes by."""
    return math.gcd(down, across, 1 << (b.limits.largest_resize_step.bit_length() - 1))


def _repeat_pixels(b: Builder, x: Value, down: int, across: int) -> Value:
    """Resize by small powers of 2 as far as both factors allow, and tile for the rest."""
    while (step := _step(b, down, across)) > 1:
        _, height, width, _ = fixed_shape(x)
        size = b.ints([height * step, width * step])
        x = b.op(tfl.ResizeNearestNeighborOp, x, size, half_pixel_centers=True)
        down, across = down // step, across // step
    n, height, width, channels = fixed_shape(x)
    for count, rows, run in ((across, n * height * width, channels), (down, n * height, -1)):
        if count > 1:
            x = b.op(tfl.TileOp, b.reshape(x, (1, rows, 1, run)), b.ints([1, 1, count, 1]))
    return b.reshape(x, (n, height * down, width * across, channels))


@rewrite(tfl.ResizeNearestNeighborOp, kind=Kind.EXACT)
def nearest_resize_in_steps(op: tfl.ResizeNearestNeighborOp, b: Builder) -> Value | Declined:
    """nearest(x, f * g) = nearest(nearest(x, f), g), with TILE for the factors that are left"""
    before, after = image_sizes(op)
    factors, skipped = [], []
    for old, new in zip(before[1:3], after[1:3], strict=True):
        factor = (new - 1) // (old - 1) if op.align_corners and old > 1 else new // old
        shift = factor // 2 if op.align_corners and old > 1 else 0
        picks = _nearest_pixels(op, old, new)
        if not factor or not np.array_equal(picks, (np.arange(new) + shift) // factor):
            return Declined(f"{old} to {new} does not repeat every pixel alike")
        factors.append(factor)
        skipped.append(shift)
    if factors[0] == factors[1] == _step(b, *factors) > 1 and not op.align_corners:
        return Declined("one step is enough")
    return b.slice(_repeat_pixels(b, op.input, *factors), (0, *skipped, 0), after)


@rewrite(tfl.ResizeNearestNeighborOp, kind=Kind.EXACT)
def nearest_resize_is_gather(op: tfl.ResizeNearestNeighborOp, b: Builder) -> Value | Declined:
    """nearest(x) = gather(gather(x, rows, 1), columns, 2)"""
    before, after = image_sizes(op)
    x = op.input
    for axis in (1, 2):
        if before[axis] != after[axis]:
            picks = b.ints(_nearest_pixels(op, before[axis], after[axis]))
            x = b.op(tfl.GatherOp, x, picks, axis=axis)
    return x


def _whole_factors(op: tfl.ResizeBilinearOp) -> list[int]:
    before, after = image_sizes(op)
    factors = []
    for old, new in zip(before[1:3], after[1:3], strict=True):
        factor, rest = (
            divmod(new - 1, old - 1) if op.align_corners and old > 1 else divmod(new, old)
        )
        if rest or not 1 <= factor <= _LARGEST_FACTOR:
            raise Unknown(f"{old} to {new} is not a whole factor of at most {_LARGEST_FACTOR}")
        factors.append(factor)
    return factors


def _pooled_copies(op: tfl.ResizeBilinearOp, b: Builder, factors: list[int]) -> Value:
    """A window as long as the factor slides from the copies of one pixel to those of the next."""
    before, after = image_sizes(op)
    # Half-pixel centres with an even factor fall between copies, so it takes twice as many.
    stride = 2 if op.half_pixel_centers and any(f % 2 == 0 for f in factors) else 1
    windows = [stride * f for f in factors]
    borders, starts = [], []
    for old, window in zip(before[1:3], windows, strict=True):
        is_inside = op.align_corners and old > 1
        borders.append((int(op.half_pixel_centers), int(not is_inside)))
        starts.append((window + stride) // 2 if op.half_pixel_centers else 0)
    x = op.input
    if np.any(borders):
        x = b.op(tfl.MirrorPadOp, x, b.ints([(0, 0), *borders, (0, 0)]), mode="SYMMETRIC")
    (batch, _, columns, channels), (_, height, width, _) = fixed_shape(x), after
    options: dict[str, Any] = {"stride_h": stride, "stride_w": stride, "padding": "VALID"}
    options |= {"filter_height": windows[0], "filter_width": windows[1]}

    def band(rows: range) -> Value:
        """Return these rows of the result, from the copies of only the rows that they read."""
        spans = stride * (len(rows) - 1) + windows[0], stride * (width - 1) + windows[1]
        read, top = x, starts[0] + stride * rows.start
        if len(rows) < height:
            first, top = divmod(top, windows[0])
            size = batch, -(-(top + spans[0]) // windows[0]), columns, channels
            read = b.slice(x, (0, first, 0, 0), size)
        copies = _repeat_pixels(b, read, *windows)
        covered = b.slice(copies, (0, top, starts[1], 0), (batch, *spans, channels))
        return b.op(tfl.AveragePool2DOp, covered, **options)

    # The copies of a row take about half as much again while they are made, or pooled.
    row = batch * math.prod(windows) * columns * (channels + -channels % _CHANNEL_GROUP)
    held = b.limits.working_bytes // (row * bits(facts(x).kind) // 8 * 3 // 2)
    if held >= fixed_shape(x)[1]:
        return band(range(height))
    step = max(max(held - 2, 1) * factors[0], height // _MOST_BANDS)
    bands = [band(range(height)[start : start + step]) for start in range(0, height, step)]
    # Joined as whole rows, the result needs no room for the padding of its channels.
    flat = [b.reshape(y, (batch, -1, width * channels)) for y in bands]
    return b.reshape(b.concatenation(flat, 1), after)


def _may_have_own_kernel(op: _Resize) -> bool:
    """LiteRT has one for uint8 by 8, if the channels are a multiple of 8."""
    before, after = image_sizes(op)
    is_by_8 = after[1:3] == (8 * before[1], 8 * before[2]) and op.half_pixel_centers
    return is_by_8 and isinstance(op, tfl.ResizeBilinearOp) and facts(op.input).kind == "uint8"


def _rounds_as_pooling_does(op: tfl.ResizeBilinearOp, factors: list[int]) -> bool:
    """Integer kernels have exact weights only for powers of 2, and one for uint8 never does."""
    if _may_have_own_kernel(op):
        return fixed_shape(op.input)[3] % 8 != 0
    return all(factor.bit_count() == 1 for factor in factors)


@rewrite(tfl.ResizeBilinearOp, kind=Kind.EXACT)
def bilinear_resize_is_pooling(op: tfl.ResizeBilinearOp, b: Builder) -> Value | Declined:
    """bilinear(x, f) = average_pool(nearest(x, f), f by f), for integers and a power of 2"""
    if facts(op.input).kind not in WIDTHS:
        return Declined("a sum of many floats rounds far more than the resize does")
    require_whole_numbers(b)
    factors = _whole_factors(op)
    if not _rounds_as_pooling_does(op, factors):
        return Declined("the integer kernel rounds its weights; --allow-inexact permits that")
    return _pooled_copies(op, b, factors)


@rewrite(tfl.Resize, kind=Kind.EXACT)
def resize_batch_as_channels(op: _Resize, b: Builder) -> Value | Declined:
    """resize(x[n, h, w, c]) = transpose(resize(transpose(x) as [1, h, w, n * c]))"""
    (batch, height, width, channels), after = image_sizes(op)
    if batch == 1:
        return Declined("the batch is 1 already")
    if _may_have_own_kernel(op):
        return Declined("the uint8 kernel rounds by the number of channels")
    x = b.transpose(b.reshape(op.input, (batch, -1, channels)), (1, 0, 2))
    (resized,) = b.like(op, b.reshape(x, (1, height, width, -1)), op.size)
    return b.reshape(b.transpose(b.reshape(resized, (-1, batch, channels)), (1, 0, 2)), after)
