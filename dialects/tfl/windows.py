"""Ops that slide a window over an image: convolutions, pooling and resizing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from xtac.dialects import intervals
from xtac.dialects.constants import known_ints
from xtac.dialects.ranges import ANY, Range
from xtac.dialects.semantics import (
    Unknown,
    kernels,
    range_rules,
    ranked_shape,
    reading,
    shape_rules,
)
from xtac.dialects.tensors import DYNAMIC, Array, Shape, facts
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.activations import activate, activated
from xtac.dialects.tfl.op import LiteOp, Operand, Result
from xtac.dialects.tfl.unsettled import unsettled, unsettled_products


class Window2D(LiteOp):
    output = Result()
    padding = o.padding()
    stride_w = o.integer()
    stride_h = o.integer()


class Convolution(Window2D):
    input = Operand()
    filter = Operand()
    bias = Operand(optional=True)


class Conv2DOp(Convolution, op="conv_2d", table="Conv2D"):
    """The filter is [out, height, width, in / groups]."""

    fused_activation_function = o.activation()
    dilation_w_factor = o.integer(1)
    dilation_h_factor = o.integer(1)
    quantized_bias_type = o.kind().extra()


class DepthwiseConv2DOp(Convolution, op="depthwise_conv_2d", table="DepthwiseConv2D"):
    """The filter is [1, height, width, in * depth_multiplier]."""

    depth_multiplier = o.integer()
    fused_activation_function = o.activation()
    dilation_w_factor = o.integer(1)
    dilation_h_factor = o.integer(1)


class TransposeConvOp(Window2D, op="transpose_conv", table="TransposeConv"):
    """The weights are [out, height, width, in]."""

    output_shape = Operand()
    weights = Operand()
    input = Operand()
    bias = Operand(optional=True)
    fused_activation_function = o.activation()
    quantized_bias_type = o.kind().extra()


class Window3D(LiteOp, table="Conv3D"):
    output = Result()
    padding = o.padding()
    stride_d = o.integer()
    stride_w = o.integer()
    stride_h = o.integer()
    fused_activation_function = o.activation()
    dilation_d_factor = o.integer(1)
    dilation_w_factor = o.integer(1)
    dilation_h_factor = o.integer(1)


class Conv3DOp(Window3D, op="conv_3d"):
    input = Operand()
    filter = Operand()
    bias = Operand(optional=True)


class Conv3DTransposeOp(Window3D, op="conv_3d_transpose"):
    output_shape = Operand()
    filter = Operand()
    input = Operand()
    bias = Operand(optional=True)


class Pool(Window2D, table="Pool2D"):
    input = Operand()
    filter_width = o.integer()
    filter_height = o.integer()
    fused_activation_function = o.activation()


# fmt: off
class AveragePool2DOp(Pool, op="average_pool_2d"): ...
class L2Pool2DOp(Pool, op="l2_pool_2d"): ...
class MaxPool2DOp(Pool, op="max_pool_2d"): ...
# fmt: on


class Resize(LiteOp):
    input = Operand()
    size = Operand()
    output = Result()


class ResizeBilinearOp(Resize, op="resize_bilinear", table="ResizeBilinear"):
    new_height = o.retired()
    new_width = o.retired()
    align_corners = o.boolean()
    half_pixel_centers = o.boolean().optional()


class ResizeNearestNeighborOp(Resize, op="resize_nearest_neighbor", table="ResizeNearestNeighbor"):
    align_corners = o.boolean()
    half_pixel_centers = o.boolean().optional()


def _window_shape(op: Window2D | Window3D, source: Shape, span: Shape, channels: int) -> Shape:
    """`span` is the depth, if there is one, the height and the width that a window covers."""

    def positions(length: int, covered: int, stride: int) -> int:
        if length == DYNAMIC:
            return DYNAMIC
        return max(length - (covered if op.padding == "VALID" else 1) + stride, 0) // stride

    strides = (*([op.stride_d] if isinstance(op, Window3D) else []), op.stride_h, op.stride_w)
    sides = zip(source[1:-1], span, strides, strict=True)
    return (source[0], *(positions(*side) for side in sides), channels)


@shape_rules.register(Conv3DOp)
def _conv_3d_shape(op: Conv3DOp) -> Shape:
    *window, _, channels = ranked_shape(op.filter)
    factors = op.dilation_d_factor, op.dilation_h_factor, op.dilation_w_factor
    span = tuple((n - 1) * k + 1 for n, k in zip(window, factors, strict=True))
    return _window_shape(op, ranked_shape(op.input), span, channels)


@shape_rules.register(Conv2DOp, DepthwiseConv2DOp)
def _convolution_shape(op: Conv2DOp | DepthwiseConv2DOp) -> Shape:
    first, h, w, last = ranked_shape(op.filter)
    span = (h - 1) * op.dilation_h_factor + 1, (w - 1) * op.dilation_w_factor + 1
    channels = first if isinstance(op, Conv2DOp) else last
    return _window_shape(op, ranked_shape(op.input), span, channels)


@shape_rules.register(TransposeConvOp, Conv3DTransposeOp)
def _transpose_conv_shape(op: TransposeConvOp | Conv3DTransposeOp) -> Shape:
    if min(op.stride_h, op.stride_w) < 1:
        raise Unknown("a stride is less than 1")
    return known_ints(op.output_shape)


@shape_rules.register(Pool)
def _pool_shape(op: Pool) -> Shape:
    source = ranked_shape(op.input)
    return _window_shape(op, source, (op.filter_height, op.filter_width), source[-1])


@range_rules.register(Pool)
def _pool_range(op: Pool, x: Range) -> Range:
    count, kind = op.filter_height * op.filter_width, facts(op.output).kind
    if isinstance(op, AveragePool2DOp):
        x = intervals.mean(x, count, kind)
    elif isinstance(op, L2Pool2DOp):
        squares = intervals.fitted(intervals.square(x), facts(op.output))
        x = intervals.widened(
            intervals.mapped(np.sqrt, intervals.mean(squares, count, kind)), kind, 2
        )
    elif x.nan:  # A window of nothing else keeps the least float, which it starts from.
        x = Range(-np.inf, x.high, nan=True)
    return activated(op.fused_activation_function, x)


@range_rules.register(Resize)
@reading("input")
def _resize_range(op: Resize, x: Range) -> Range:
    if isinstance(op, ResizeNearestNeighborOp):
        return x
    found = facts(op.output)
    if not intervals.float_format(found.kind):
        raise Unknown("it blends integers")
    if x.magnitude > intervals.fitted(Range(np.inf, np.inf), found).low / 4:
        return ANY
    # At a border a weight can be negative, so the error follows the largest value.
    error = intervals.widened(intervals.absolute(x), found.kind, 16).high - x.magnitude
    return Range(x.low - error * (x.low != 0), x.high + error * (x.high != 0), x.nan)


@shape_rules.register(Resize)
def _resize_shape(op: Resize) -> Shape:
    n, _, _, c = ranked_shape(op.input)
    return (n, *known_ints(op.size), c)


class Sweep(NamedTuple):
    """How a window moves along an axis: output i reads i * stride + tap * dilation - before."""

    outputs: int
    taps: int
    stride: int
    dilation: int
    before: int

    @classmethod
    def of(cls, padding: str, length: int, taps: int, stride: int = 1, dilation: int = 1) -> Sweep:
        span = (taps - 1) * dilation + 1
        outputs = (length - (span if padding == "VALID" else 1)) // stride + 1
        before = max((outputs - 1) * stride + span - length, 0) // 2
        return cls(outputs, taps, stride, dilation, before)

    @property
    def covered(self) -> int:
        """The positions from the start of the first window to the end of the last."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def padding(self, length: int) -> tuple[int, int]:
        """Return how far the windows reach past each end of an axis of `length`."""
        return self.before, max(self.covered - self.before - length, 0)

    def tap(self, index: int) -> slice:
        """Return the covered positions that one tap reads."""
        start = index * self.dilation
        return slice(start, start + (self.outputs - 1) * self.stride + 1, self.stride)


def sweeps(op: Window2D | Window3D, lengths: Sequence[int], taps: Sequence[int]) -> list[Sweep]:
    """Return the sweep along each spatial axis. For a transposed op, give its result's lengths."""
    names = "dhw" if isinstance(op, Window3D) else "hw"
    return [
        Sweep.of(
            op.padding, n, k, getattr(op, f"stride_{a}"), getattr(op, f"dilation_{a}_factor", 1)
        )
        for a, n, k in zip(names, lengths, taps, strict=True)
    ]


def pool_sweeps(op: Pool, image: Shape) -> list[Sweep]:
    return sweeps(op, image[1:3], (op.filter_height, op.filter_width))


def _windows(x: Array, axes: Sequence[Sweep], outside: float = 0) -> Iterator[tuple[Shape, Array]]:
    """Yield each tap, with what it reads for all the outputs."""
    amounts = [a.padding(n) for a, n in zip(axes, x.shape[1:-1], strict=True)]
    x = np.pad(x, [(0, 0), *amounts, (0, 0)], constant_values=outside)
    for taps in np.ndindex(*(a.taps for a in axes)):
        yield taps, x[(slice(None), *map(Sweep.tap, axes, taps))]


def window_counts(axes: Sequence[Sweep], image: Shape) -> Array:
    """Return how many elements of each window lie inside the image."""
    return reduce(np.add, (part for _, part in _windows(np.ones((1, *image[1:-1], 1)), axes)))


def _finished(op: LiteOp, total: Array, bias: Array | None) -> Array:
    return activate(
        op.option_values()["fused_activation_function"], total if bias is None else total + bias
    )


@kernels.register(Conv2DOp, DepthwiseConv2DOp, Conv3DOp)
def _convolution(op: Convolution | Conv3DOp, x: Array, weights: Array, bias: Array | None) -> Array:
    def product(taps: Shape, part: Array) -> Array:
        if isinstance(op, Conv3DOp):
            return np.asarray(part @ weights[taps])
        layer = weights[:, taps[0], taps[1]]
        if isinstance(op, DepthwiseConv2DOp):
            return np.asarray(part.repeat(layer.size // x.shape[3], 3) * layer)
        groups = x.shape[3] // layer.shape[1]
        pairs = zip(np.split(part, groups, 3), np.split(layer, groups), strict=True)
        return np.concatenate([np.tensordot(a, b, (3, 1)) for a, b in pairs], 3)

    unsettled_products(weights.size, x, weights, bias=bias)
    window = weights.shape[:3] if isinstance(op, Conv3DOp) else weights.shape[1:3]
    parts = _windows(x, sweeps(op, x.shape[1:-1], window))
    return _finished(op, reduce(np.add, (product(*part) for part in parts)), bias)


@kernels.register(TransposeConvOp, Conv3DTransposeOp)
def _transpose_convolution(
    op: Window2D | Window3D, size: Array, weights: Array, x: Array, bias: Array | None
) -> Array:
    unsettled_products(weights.size, x, weights, bias=bias)
    if isinstance(op, TransposeConvOp):
        weights = weights.transpose(1, 2, 0, 3)
    batch, *lengths, channels = size.tolist()
    found = zip(sweeps(op, lengths, weights.shape[:-2]), x.shape[1:-1], strict=True)
    axes = [a._replace(outputs=n) for a, n in found]
    inside = [slice(a.before, a.before + n) for a, n in zip(axes, lengths, strict=True)]
    room = [max(a.covered, part.stop) for a, part in zip(axes, inside, strict=True)]
    total = np.zeros((batch, *room, channels), x.dtype)
    for taps in np.ndindex(weights.shape[:-2]):
        total[(slice(None), *map(Sweep.tap, axes, taps))] += x @ weights[taps].T
    return _finished(op, total[(slice(None), *inside)], bias)


@kernels.register(Pool)
def _pool(op: Pool, x: Array) -> Array:
    axes = pool_sweeps(op, x.shape)
    if isinstance(op, MaxPool2DOp):
        unsettled("the greatest of values with NaN", lambda: x != x)
        least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        best = np.array(least, x.dtype)
        for _, part in _windows(x, axes, least):
            best = np.where(part > best, part, best)
        return _finished(op, best, None)
    is_l2 = isinstance(op, L2Pool2DOp)
    unsettled_products(op.filter_height * op.filter_width, *[x] * (1 + is_l2))
    total = reduce(np.add, (part for _, part in _windows(x * x if is_l2 else x, axes)))
    mean = total / window_counts(axes, x.shape).astype(x.dtype)
    return _finished(op, np.sqrt(mean) if is_l2 else mean, None)


def resize_taps(
    length: int, resized: int, nearest: bool, align_corners: bool, half_pixel_centers: bool
) -> tuple[Array, Array]:
    """Return the inputs that each output reads along an axis, and their weights.

    Positions are worked out in float32, as LiteRT's are, so that they round the same way.
    """
    corners = int(align_corners and resized > 1)
    scale = np.float32(length - corners) / np.float32(resized - corners)
    half = np.float32(half_pixel_centers / 2)
    at = ((np.arange(resized, dtype=np.float32) + half) * scale)[:, None]
    if nearest:
        sources, weights = np.floor(at.astype(float) + align_corners / 2), np.ones_like(at)
    else:
        lower, fraction = np.divmod(at - half, 1)
        sources, weights = np.hstack([lower, lower + 1]), np.hstack([1 - fraction, fraction])
    return np.clip(sources, 0, length - 1).astype(int), weights


@kernels.register(Resize)
def _resize(op: ResizeBilinearOp | ResizeNearestNeighborOp, x: Array, size: Array) -> Array:
    nearest = isinstance(op, ResizeNearestNeighborOp)
    if not nearest:
        unsettled_products(4, x)
    flags = op.align_corners, op.half_pixel_centers
    for axis, resized in enumerate(size.ravel().tolist(), 1):
        sources, weights = resize_taps(x.shape[axis], resized, nearest, *flags)
        if nearest:
            x = x.take(sources[:, 0], axis)
        else:
            along = weights.reshape(resized, 2, *[1] * (3 - axis))
            x = (x.take(sources, axis) * along).sum(axis + 1)
    return x
