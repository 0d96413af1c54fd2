"""Rules that give a convolution a filter of another shape, which may have a faster kernel."""

from __future__ import annotations

import itertools

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.quant import Blockwise, Uniform
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, bits, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.infinities import require_room_for_parts
from xtac.passes.rewrites.reasoning.window_geometry import (
    Axis,
    Convolution,
    crop_or_pad,
    same_start,
    stored_weights,
    window_axes,
)


def _new_filter(b: Builder, like: Value, stored: Array) -> Value:
    """Return `stored` as a filter that is held as `like` is, with the same output channels."""
    source = stored_weights(like)[1]
    found = facts(source)
    quantization = found.quantization
    along_taps = isinstance(quantization, Uniform) and quantization.axis in (1, 2)
    if along_taps or isinstance(quantization, Blockwise) or bits(found.kind) < 8:
        raise Unknown("the filter's values cannot be moved one by one")
    held = b.constant(np.ascontiguousarray(stored), found.element)
    return held if source is like else b.dequantize(held)


@rewrite(tfl.Convolution, use=Use.SPEED, kind=Kind.ROUNDING)
def large_filter_is_sum_of_bands(op: Convolution, b: Builder) -> Value | Declined:
    """depthwise(x, w) = the sum of depthwise(x shifted, band), over bands of w with few taps"""
    _, height, width, depth = ranked_shape(op.filter)
    if isinstance(op, tfl.Conv2DOp) and depth != 1:
        return Declined("the filter reads several channels")
    if height * width <= b.limits.most_taps:
        return Declined(f"the filter has only {height * width} taps")
    if facts(op.filter).kind != "float32" or facts(op.input).kind != "float32":
        return Declined("each band's sum would be rounded")
    if op.fused_activation_function not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        return Declined("the fused activation is not a clamp")
    require_room_for_parts(b)
    x, rows, columns = window_axes(op)
    weights, channels = stored_weights(op.filter)[0], ranked_shape(op.output)[3]
    if not np.isfinite(weights).all():
        return Declined("a weight is not finite, and would meet the padding")
    tall, wide = _band_shape(height, width, b.limits.most_taps)
    parts: list[Value] = []
    for top, left in itertools.product(range(0, height, tall), range(0, width, wide)):
        band = weights[:, top : top + tall, left : left + wide]
        starts = (rows.start + top * rows.dilation, columns.start + left * columns.dilation)
        spans = (rows.span(band.shape[1]), columns.span(band.shape[2]))
        shifted = crop_or_pad(b, x, starts, spans, (rows.stride, columns.stride))
        if shifted is not None:
            has_bias = not parts and not is_absent(op.bias)
            bias = op.bias if has_bias else b.constant(np.zeros(channels, np.float32))
            operands = (shifted, _new_filter(b, op.filter, band), bias)
            parts += b.like(op, *operands, padding="VALID", fused_activation_function="NONE")
    if len(parts) < 2:
        return Declined("only one band reaches the image")
    total = parts[0]
    for part in parts[1:]:
        activation = op.fused_activation_function if part is parts[-1] else "NONE"
        total = b.op(tfl.AddOp, total, part, fused_activation_function=activation)
    return total


def _band_shape(height: int, width: int, most_taps: int) -> tuple[int, int]:
    """Return the shape that gives the fewest bands; of those, whole rows if possible."""
    shapes = [(most_taps // wide, wide) for wide in range(min(width, most_taps), 0, -1)]
    return min(shapes, key=lambda shape: -(-height // shape[0]) * -(-width // shape[1]))


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def stride_is_space_to_depth(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, w, stride s) = conv(space_to_depth(x, s), space_to_depth(w, s), stride 1)"""
    if op.stride_h != op.stride_w:
        return Declined("the two strides differ")
    return _fold_stride(op, b, op.stride_h, op.stride_w)


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def stride_folds_into_channels(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, w, stride_w s) = conv(x', w', stride_w 1), where s neighbouring pixels become one"""
    return _fold_stride(op, b, 1, op.stride_w)


def _fold_stride(op: tfl.Conv2DOp, b: Builder, tall: int, wide: int) -> Value | Declined:
    """Treat each block of `tall` by `wide` pixels as one pixel with more channels."""
    if wide == 1:
        return Declined("the stride is 1")
    if tall > 1 and facts(op.input).kind == "int16":
        return Declined("SPACE_TO_DEPTH has no 16-bit kernel")
    x, rows, columns = window_axes(op)
    count, height, width, depth = ranked_shape(op.filter)
    if depth != ranked_shape(x)[3] or (rows.dilation, columns.dilation) != (1, 1):
        return Declined("the convolution is grouped or dilated")
    if height < tall or width < wide:
        return Declined("the filter is smaller than the stride")
    if facts(x).kind != facts(op.filter).kind and facts(x).quantization is None:
        return Declined("the input is quantized at run time, by its range")
    weights, source = stored_weights(op.filter)
    quantization = facts(source).quantization
    zero_points = set(quantization.zero_points) if isinstance(quantization, Uniform) else {0}
    if len(zero_points) > 1 or getattr(quantization, "axis", None):
        return Declined("the filter's zero is not one number")
    # [count, height, width, depth] -> [count, h, tall, w, wide, depth] -> [count, h, w, block]
    h, w = -(-height // tall), -(-width // wide)
    growth = ((0, 0), (0, h * tall - height), (0, w * wide - width), (0, 0))
    if np.any(growth) and not (facts(x).quantization or b.range(x).is_finite):
        return Declined(f"the filter gains zeros, which would spread an infinity or NaN{STATE_IT}")
    blocks = np.pad(weights, growth, constant_values=zero_points.pop())
    blocks = blocks.reshape(count, h, tall, w, wide, depth).swapaxes(2, 3).reshape(count, h, w, -1)
    spans = (rows.span(h * tall), columns.span(w * wide))
    image = crop_or_pad(b, x, (rows.start, columns.start), spans)
    if image is None:
        return Declined("the filter reads only padding")
    shape = (ranked_shape(x)[0], spans[0] // tall, spans[1] // wide, blocks.shape[3])
    if tall == 1:
        image = b.reshape(image, shape)
    else:
        image = b.op(tfl.SpaceToDepthOp, image, block_size=tall, shape=shape)
    options = {"padding": "VALID", "stride_h": rows.stride // tall, "stride_w": 1}
    return b.like(op, image, _new_filter(b, op.filter, blocks), op.bias, **options)[0]


@rewrite(tfl.Convolution, use=Use.SPEED, kind=Kind.ROUNDING)
def pad_folds_into_convolution(op: Convolution, b: Builder) -> Value | Declined:
    """conv(pad(x), w, VALID) = conv(x, w, SAME), where the amounts are those of SAME"""
    b.match(op.input, tfl.PadOp)
    x, rows, columns = window_axes(op)
    if x is op.input or not (_is_same(rows) and _is_same(columns)):
        return Declined("the amounts are not those of SAME")
    return b.like(op, x, op.filter, op.bias, padding="SAME")[0]


def _is_same(axis: Axis) -> bool:
    start = same_start(axis.length, axis.taps, axis.stride, axis.dilation)
    return (axis.start, axis.outputs) == (start, -(-axis.length // axis.stride))


@rewrite(tfl.Convolution, kind=Kind.EXACT, any_shape=True)
def spell_out_convolution(op: Convolution, b: Builder) -> Value | Declined:
    """conv(x, w) = conv(x, w, bias 0), with the depth multiplier that the shapes imply"""
    depth, channels = ranked_shape(op.input)[3], ranked_shape(op.output)[3]
    if min(depth, channels) < 1:
        return Declined("the number of channels is not static")
    changes, bias = {}, op.bias
    if isinstance(op, tfl.DepthwiseConv2DOp) and op.depth_multiplier != channels // depth:
        changes["depth_multiplier"] = channels // depth
    if is_absent(bias) and facts(op.input).kind == "float32":
        bias = b.constant(np.zeros(channels, np.float32))
    if bias is op.bias and not changes:
        return Declined("nothing is left out")
    return b.like(op, op.input, op.filter, bias, **changes)[0]


@rewrite(tfl.AveragePool2DOp, tfl.MaxPool2DOp, kind=Kind.CONDITIONAL)
def sparse_pool_is_depthwise(op: tfl.Pool, b: Builder) -> Value | Declined:
    """pool(x, window, stride) = depthwise(x, 1 / window, stride), if the stride skips pixels"""
    shape, window = facts(op.input).shape, (op.filter_height, op.filter_width)
    if op.stride_h <= window[0] and op.stride_w <= window[1]:
        return Declined("the stride skips no pixel")
    if window != (1, 1) and (isinstance(op, tfl.MaxPool2DOp) or op.padding == "SAME"):
        return Declined("the result is not one weighted sum of each window")
    if facts(op.input).kind != "float32" or not shape or shape[3] < 1:
        return Declined("the operand is not float32, with static channels")
    if isinstance(op, tfl.MaxPool2DOp) and b.range(op.input).nan:
        return Declined("an element can be NaN, which the pool drops")
    weights = np.full((1, *window, shape[3]), 1 / (window[0] * window[1]), np.float32)
    kept = ("stride_h", "stride_w", "padding", "fused_activation_function")
    return b.op(
        tfl.DepthwiseConv2DOp,
        *(op.input, b.constant(weights), b.constant(np.zeros(shape[3], np.float32))),
        **{name: getattr(op, name) for name in kept},
    )
