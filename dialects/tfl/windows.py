"""Ops that slide a window over an image: convolutions, pooling and resizing."""

from __future__ import annotations

from xtac.dialects.constants import known_ints
from xtac.dialects.semantics import ranked_shape, shape_rules
from xtac.dialects.tensors import DYNAMIC, Shape
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.op import LiteOp, Operand, Result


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
    return known_ints(op.output_shape)


@shape_rules.register(Pool)
def _pool_shape(op: Pool) -> Shape:
    source = ranked_shape(op.input)
    return _window_shape(op, source, (op.filter_height, op.filter_width), source[-1])


@shape_rules.register(Resize)
def _resize_shape(op: Resize) -> Shape:
    n, _, _, c = ranked_shape(op.input)
    return (n, *known_ints(op.size), c)
