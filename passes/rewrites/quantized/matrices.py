"""Rules that write a linear map along one axis of a quantized tensor as a 1x1 convolution."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero, stored_limits
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.limits import axes_last, has_spatial_kernel, two_factors
from xtac.passes.rewrites.decompose.resizes import image_sizes
from xtac.passes.rewrites.reasoning.integer_layers import WIDTHS, has_one_scale, linear, signed
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, is_weights, require_same_elements
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step

_MOST_WEIGHTS = 1 << 18
_FINEST_MEAN = 0.25
"""In steps of the result, the most that one step of one element may add."""
_ONE = 127
"""The weight that stands for 1 in an interpolation."""


def _as_signed(b: Builder, x: Value) -> Value:
    if not has_one_scale(x, *WIDTHS):
        raise Unknown("the operand is not quantized to 8 or 16 bits")
    return b.quantize(x, signed(x))


def _require_small(rows: int, columns: int) -> None:
    if rows * columns > _MOST_WEIGHTS:
        raise Unknown(f"a matrix of {rows}x{columns} would be too large")


def _along(b: Builder, x: Value, axis: int, matrix: Array, gain: float = 1) -> Value:
    """Return gain * matrix @ x along one axis of a signed tensor."""
    shape = fixed_shape(x)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    image = b.transpose(b.reshape(x, (1, outer, shape[axis], inner)), (0, 1, 3, 2))
    mapped = b.transpose(linear(b, image, matrix, 0, signed(x), gain), (0, 1, 3, 2))
    return b.reshape(mapped, tfl.with_length(shape, axis, len(matrix)))


@rewrite(tfl.GatherOp, kind=Kind.EXACT)
def constant_gather_is_matrix(op: tfl.GatherOp, b: Builder) -> Value | Declined:
    """gather(q, constant i, axis) = one_hot(i) @ q along the axis, for a quantized q"""
    require_same_elements(op, op.params)
    if op.batch_dims or constant_array(op.indices) is None or is_weights(op.params):
        return Declined("it does not pick at constant indices from a computed tensor")
    x, shape = _as_signed(b, op.params), fixed_shape(op.params)
    axis, indices = tfl.axis_index(op.axis, len(shape)), np.array(known_ints(op.indices))
    _require_small(len(indices), shape[axis])
    if not 0 <= indices.min(initial=0) <= indices.max(initial=0) < shape[axis]:
        return Declined("an index is out of range")
    picked = _along(b, x, axis, indices[:, None] == np.arange(shape[axis]))
    return b.quantize(b.reshape(picked, fixed_shape(op.output)), facts(op.output).element)


@rewrite(tfl.MeanOp, kind=Kind.CONDITIONAL)
def mean_is_matrix(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(q, axes) = ones @ q / count, within one step, where no later op magnifies a step

    It is for a long mean whose count has no two small factors.
    """
    new = _mean_as_matrix(op, b)
    return new if may_move_a_step(op.output) else Declined(MAGNIFIED)


@rewrite(tfl.MeanOp, inexact=True)
def mean_is_nearly_matrix(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(q, axes) = ones @ q / count, within one step"""
    return _mean_as_matrix(op, b)


def _mean_as_matrix(op: tfl.MeanOp, b: Builder) -> Value:
    x, shape, axes = _as_signed(b, op.input), fixed_shape(op.input), op.reduced_axes()
    count = math.prod(shape[axis] for axis in axes)
    if not has_one_scale(op.output, facts(op.input).kind):
        raise Unknown("the result has another type")
    if two_factors(count)[1] <= b.limits.longest_mean:
        raise Unknown(f"{count} has two factors of at most {b.limits.longest_mean}")
    _require_small(1, count)
    (scale, zero_point), step = scale_and_zero(op.input), scale_and_zero(op.output)[0]
    ratio, is_wide = scale / step, facts(op.input).kind == "int16"
    if count * max(map(abs, stored_limits(op.input))) >= 2**31 or ratio > _FINEST_MEAN * count:
        raise Unknown("the integer kernel can overflow")
    excess = 0.0
    if has_spatial_kernel(op):  # It rounds the share of the zero point apart from the sum.
        share = np.float32(zero_point) * scale / step
        excess = zero_point * ratio - int(share + math.copysign(0.5, share))
    # An int16 convolution keeps 15 bits of its gain. A third of it may use those better.
    weight = 3 if is_wide and math.frexp(ratio / count)[0] < 0.6 else 1
    rows, gain = b.reshape(axes_last(b, x, axes), (1, -1, 1, count)), ratio / count / weight
    ones = np.full((1, count), weight)
    means = linear(b, rows, ones, round(excess / gain), signed(op.output), gain)
    return b.quantize(b.reshape(means, fixed_shape(op.output)), facts(op.output).element)


def _interpolation(op: tfl.ResizeBilinearOp, old: int, new: int) -> Array:
    """Return the weights of each new position. Signed kernels hold the spacing in 10 bits."""
    inset = op.align_corners and new > 1
    spacing = (old - inset) / (new - inset)
    if facts(op.input).kind != "uint8":
        spacing = math.floor(spacing * 1024 + 0.5) / 1024
    centre = op.half_pixel_centers / 2
    positions = ((np.arange(new) + centre) * spacing - centre).clip(0, old - 1)
    positions = np.round(positions * _ONE)
    return np.asarray(_ONE - np.abs(positions[:, None] - _ONE * np.arange(old))).clip(0)


@rewrite(tfl.ResizeBilinearOp, inexact=True)
def bilinear_resize_is_matrices(op: tfl.ResizeBilinearOp, b: Builder) -> Value | Declined:
    """bilinear(q) = rows @ q @ columns, nearly, with 7-bit weights, for any size"""
    before, after = image_sizes(op)
    x = _as_signed(b, op.input)
    for axis in (1, 2):
        if before[axis] != after[axis]:
            _require_small(after[axis], before[axis])
            x = _along(b, x, axis, _interpolation(op, before[axis], after[axis]), 1 / _ONE)
    return b.quantize(x, facts(op.output).element)
