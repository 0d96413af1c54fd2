"""Rules that give layers other forms, in which their weights stay as small as they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.versions import VERSION, computed_version, op_version, version_attribute
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.quantized.stored import quantization_of, relabelled, symmetric
from xtac.passes.rewrites.reasoning.shapes import RANK, fixed_shape, known_shape, length_of

_FIRST_VERSION = 1
"""The quantizer leaves versions as they were in floats. LiteRT has one kernel for them all."""
_MOST_GROUPS = 128
_UNDILATED = {"dilation_h_factor": 1, "dilation_w_factor": 1}


@rewrite(tfl.DequantizeOp, kind=Kind.EXACT, any_shape=True)
def weights_widen_at_rank_4(op: tfl.DequantizeOp, b: Builder) -> Value | Declined:
    """dequantize(c) = reshape(dequantize(c at rank 4)), with the same bytes"""
    quantization, shape = quantization_of(op.input), fixed_shape(op.input)
    if not 0 < len(shape) < RANK:
        return Declined(f"rank is {len(shape)}")
    added = RANK - len(shape)
    if quantization.axis:
        quantization = replace(quantization, axis=quantization.axis + added)
    weights = relabelled(b, op.input, (shape[0], *[1] * added, *shape[1:]), quantization)
    return b.reshape(b.dequantize(weights), shape)


@rewrite(tfl.DequantizeOp, tfl.Conv2DOp, kind=Kind.EXACT, any_shape=True)
def version_is_the_quantizers(op: tfl.DequantizeOp | tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """op on quantized weights at version n = op at version 1, as ai-edge-quantizer writes it"""
    quantization_of(op.filter if isinstance(op, tfl.Conv2DOp) else op.input)
    if op_version(op) == _FIRST_VERSION:
        return Declined("it has that version already")
    (same,) = b.like(op, *op.operands, shapes=[facts(op.output).shape])
    same.op.attributes[VERSION] = version_attribute(_FIRST_VERSION, computed_version(op))
    return same


@rewrite(tfl.FullyConnectedOp, tfl.Conv2DOp, kind=Kind.EXACT, any_shape=True)
def unsigned_weights_are_signed(
    op: tfl.FullyConnectedOp | tfl.Conv2DOp, b: Builder
) -> Value | Declined:
    """layer(float x, uint8 w) = layer(x, the same bytes as int8), which is how LiteRT reads them"""
    if (facts(op.input).kind, facts(op.filter).kind) != ("float32", "uint8"):
        return Declined("it is not a float layer with uint8 weights")
    scales = quantization_of(op.filter).scales
    if len(scales) > 1:
        return Declined("the weights have a scale for each channel")
    weights = relabelled(b, op.filter, fixed_shape(op.filter), symmetric(8, scales))
    return b.like(op, op.input, weights, op.bias, shapes=[facts(op.output).shape])[0]


@rewrite(tfl.FullyConnectedOp, kind=Kind.EXACT)
def fully_connected_keeps_its_axes(op: tfl.FullyConnectedOp, b: Builder) -> Value | Declined:
    """fully_connected(x, quantized w) = reshape(fully_connected(x, w, keep_num_dims))"""
    shape = known_shape(op.input)
    if not facts(op.filter).quantization or op.weights_format != "DEFAULT":
        return Declined("the weights are not plainly quantized")
    if op.keep_num_dims or len(shape) < 3:
        return Declined("it joins no axes")
    if shape[-1] != fixed_shape(op.filter)[-1]:
        return Declined("its rows are not those of its input")
    (product,) = b.like(op, *op.operands, keep_num_dims=True)
    return b.reshape(product, known_shape(op.output))


def _point_filter(op: tfl.Conv2DOp) -> tuple[int, int]:
    """Return the channels out and in of a quantized 1x1 filter. Raises `Unknown`."""
    units, height, width, depth = fixed_shape(op.filter)
    if (height, width) != (1, 1):
        raise Unknown(f"the filter is {height}x{width}")
    if quantization_of(op.filter).axis:
        raise Unknown("the scales do not follow the result's channels")
    return units, depth


@rewrite(tfl.Conv2DOp, kind=Kind.EXACT)
def point_filter_has_several_taps(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, 1x1 w) = conv(each pixel of x as n pixels, the bytes of w as 1xn, stride n)

    A float layer rounds its input by the range of all of it, so it must not be given a part.
    """
    units, depth = _point_filter(op)
    *rows, width, channels = known_shape(op.input)
    taps = next((n for n in range(2, depth + 1) if depth % n == 0), None)
    if taps is None or channels == DYNAMIC:
        return Declined("the channels cannot be shared out")
    # [pixels, groups, taps, depth / taps] -> [pixels, taps, groups, depth / taps]
    parts = length_of([*rows, width]), channels // depth, taps, depth // taps
    spread = b.transpose(b.reshape(op.input, parts), (0, 2, 1, 3))
    image = b.reshape(spread, (*rows, length_of([width, taps]), channels // taps))
    filter = relabelled(b, op.filter, (units, 1, taps, depth // taps), quantization_of(op.filter))
    options = {"padding": "VALID", "stride_w": op.stride_w * taps, **_UNDILATED}
    return b.like(op, image, filter, op.bias, **options)[0]


@rewrite(tfl.Conv2DOp, kind=Kind.EXACT, any_shape=True)
def point_filter_is_padded(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, 1x1 w) = conv(x, [w, 0] as 1x2, SAME), where the pixels cannot be spread"""
    _, depth = _point_filter(op)
    if depth > 1 and ranked_shape(op.input).count(DYNAMIC) <= 1:
        return Declined("it would double a filter that can stay as it is")
    stored = constant_array(op.filter)
    assert stored is not None
    if any(quantization_of(op.filter).zero_points):
        return Declined("the filter has a zero point")
    padded = np.concatenate([stored, np.zeros_like(stored)], axis=2)
    filter = b.constant(padded, facts(op.filter).element)
    options = {"padding": "SAME", "shapes": [facts(op.output).shape], **_UNDILATED}
    return b.like(op, op.input, filter, op.bias, **options)[0]


@rewrite(tfl.Conv2DOp, kind=Kind.ROUNDING)
def groups_are_convolutions(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(x, computed w, groups) = concat([conv(a group of x, its part of w)])"""
    if facts(op.filter).kind != "float32" or constant_array(op.filter) is not None:
        return Declined("the filter is not computed in floats")
    (units, *window, depth), (*pixels, channels) = fixed_shape(op.filter), ranked_shape(op.input)
    groups = channels // depth
    if not 1 < groups <= _MOST_GROUPS or units % groups:
        return Declined(f"it does not have 2 to {_MOST_GROUPS} groups")
    bias = np.zeros(units, np.float32) if is_absent(op.bias) else constant_array(op.bias)
    if bias is None:
        return Declined("the bias is not a constant")
    each, parts = units // groups, list[Value]()
    for group, part in enumerate(bias.reshape(groups, each)):
        x = b.slice(op.input, (0, 0, 0, group * depth), (*pixels, depth))
        filter = b.slice(op.filter, (group * each, 0, 0, 0), (each, *window, depth))
        parts += b.like(op, x, filter, b.constant(part))
    return b.concatenation(parts, 3)


@rewrite(tfl.DepthwiseConv2DOp, kind=Kind.EXACT, any_shape=True)
def depthwise_filter_is_widened(op: tfl.DepthwiseConv2DOp, b: Builder) -> Value | Declined:
    """depthwise(x, dequantize(c)) = depthwise(x, a constant), since such filters are small"""
    weights = b.match(op.filter, tfl.DequantizeOp).input
    quantization, stored = quantization_of(weights), constant_array(weights)
    assert stored is not None
    filter = b.constant(tfl.dequantize(stored, quantization))
    return b.like(op, op.input, filter, op.bias, shapes=[facts(op.output).shape])[0]
