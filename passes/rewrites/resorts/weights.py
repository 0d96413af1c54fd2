"""Weights in a form that a small runtime reads: dense, in whole bytes, and with one scale."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.quant import Blockwise, QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, facts, is_absent, scales, uniform
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.detection import POST_PROCESS
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.dialects.tfl.quantization import require_symmetric
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import element, has_one_scale
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape

_FLOAT_BYTES = 4


@rewrite(tfl.DequantizeOp, use=Use.RESORT, kind=Kind.EXACT)
def halves_are_floats(op: tfl.DequantizeOp, b: Builder) -> Value | Declined:
    """dequantize(float16 c) = the same constant in float32, at twice the size"""
    stored = constant_array(op.input)
    if stored is None or facts(op.input).kind != "float16":
        return Declined("the operand is not a float16 constant")
    return b.constant(stored, "float32")


@rewrite(tfl.FullyConnectedOp, use=Use.RESORT, kind=Kind.CONDITIONAL)
def sparse_weights_are_dense(op: tfl.FullyConnectedOp, b: Builder) -> Outcome:
    """fully_connected(x, sparse w) = fully_connected(x, densify(w)), for a finite x"""
    reals = b.range(op.input)
    if tfl.sparse_constant(op.filter) and (reals.nan or reals.magnitude == math.inf):
        return Declined(f"a weight of 0 would spread an infinity or NaN{STATE_IT}")
    return sparse_weights_are_nearly_dense(op, b)


@rewrite(tfl.FullyConnectedOp, use=Use.RESORT, inexact=True)
def sparse_weights_are_nearly_dense(op: tfl.FullyConnectedOp, b: Builder) -> Outcome:
    """fully_connected(x, sparse w) = fully_connected(x, densify(w)), but where x is not finite"""
    if not tfl.sparse_constant(op.filter):
        return Declined("the weights are not sparse")
    dense = b.op(tfl.DensifyOp, op.filter)
    return b.like(op, op.input, dense, op.bias, shapes=[facts(op.output).shape])


@rewrite(tfl.Convolution, tfl.FullyConnectedOp, use=Use.RESORT, kind=Kind.EXACT)
def narrow_weights_are_bytes(op: tfl.Convolution | tfl.FullyConnectedOp, b: Builder) -> Outcome:
    """layer(q, int4 w) = layer(q, the same numbers as int8)"""
    found, stored = uniform(op.filter), constant_array(op.filter)
    if not found or stored is None or found.storage.bits >= 8 or not uniform(op.input):
        return Declined("it is not an integer layer with weights of under 8 bits")
    wider = b.constant(stored, QuantizedType(replace(found, storage=Storage(8))))
    return b.like(op, op.input, wider, op.bias, shapes=[facts(op.output).shape])


@rewrite(tfl.BatchMatMulOp, use=Use.RESORT, any_shape=True)
def factor_is_widened(op: tfl.BatchMatMulOp, b: Builder) -> Outcome:
    """int16 x @ int8 y = x @ the same numbers as int16"""
    if not (has_one_scale(op.x, "int16") and has_one_scale(op.y, "int8")):
        return Declined("it does not multiply int16 by int8")
    wide = b.quantize(op.y, element(scale_and_zero(op.y)[0], bits=16))
    return b.like(op, op.x, wide, shapes=[facts(op.output).shape])


def _grid(x: Value) -> tuple[Shape, Array, Array]:
    """Return a shape for `x`, and its scales and zero points as they broadcast against that."""
    found, shape = facts(x).quantization, known_shape(x)
    if isinstance(found, Uniform):
        along = [-1 if axis == found.axis else 1 for axis in range(len(shape))]
        return shape, np.reshape(found.scales, along), np.reshape(found.zero_points, along)
    if not isinstance(found, Blockwise) or found.scales.shape[:-1] != shape[:-1]:
        raise Unknown("it has neither a scale for each channel nor blocks along its last axis")
    blocks = *found.scales.shape, shape[-1] // found.scales.shape[-1]
    return blocks, found.scales[..., None], found.offsets[..., None]


def _scaled(b: Builder, steps: Value, factors: Value, zeros: Value | None) -> Value:
    real = b.cast(steps, "float32")
    return b.op(tfl.MulOp, b.op(tfl.SubOp, real, zeros) if zeros else real, factors)


def _real(b: Builder, x: Value, part: slice = slice(None)) -> Value:
    """Return `x`, or a part of a constant's first axis, in floats, by ops that need one scale."""
    (grid, factors, zeros), stored = _grid(x), constant_array(x)
    if stored is None:
        steps, shape = x, grid
    else:
        if facts(x).kind == "uint8":
            stored, zeros = (stored ^ 0x80).view(np.int8), zeros.astype(np.int64) - 128
        shape, stored = stored[part].shape, stored.reshape(grid)[part]
        factors, zeros = (y[part] if y.shape[:1] == grid[:1] else y for y in (factors, zeros))
        if factors.size == 1 and stored.dtype == np.int8:
            whole = element(factors.item(), zeros.item())
            return b.dequantize(b.constant(stored.reshape(shape), whole))
        steps = b.constant(stored)
    offsets = b.constant(zeros, "float32") if zeros.any() else None
    return b.reshape(_scaled(b, steps, b.constant(factors, "float32"), offsets), shape)


@rewrite(tfl.DequantizeOp, use=Use.RESORT, kind=Kind.EXACT)
def scales_are_product(op: tfl.DequantizeOp, b: Builder) -> Value | Declined:
    """dequantize(q) = (cast(q) - zero points) * scales, for many scales or under 8 bits"""
    found = facts(op.input).quantization
    if found is None or (len(scales(op.input)) == 1 and found.storage.bits >= 8):
        return Declined("it has one scale, in whole bytes")
    if isinstance(found, Blockwise) and constant_array(op.input) is None:
        return Declined("its blocks are computed")
    return _real(b, op.input)


@rewrite(tfl.EmbeddingLookupOp, use=Use.RESORT)
def rows_are_scaled_after_lookup(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, q) = cast(gather(q, i)) * gather(scales, i)"""
    stored = constant_array(op.value)
    if stored is None or stored.dtype != np.int8 or facts(op.output).kind != "float32":
        return Declined("it does not make floats of a signed constant")
    grid, factors, zeros = _grid(op.value)
    if zeros.any() or (factors.size > 1 and len(factors) != grid[0]):
        return Declined("LiteRT does not look up such a table")
    rows, each = b.constant(stored.reshape(grid)), b.constant(factors, "float32")
    each = b.op(tfl.GatherOp, each, op.lookup) if factors.size > 1 else each
    real = _scaled(b, b.op(tfl.GatherOp, rows, op.lookup), each, None)
    return b.reshape(real, known_shape(op.output))


def _piece_count(op: tfl.Convolution | tfl.FullyConnectedOp, b: Builder) -> int:
    """Joining the pieces holds the result twice, so they are worth it only for larger weights."""
    widened, depth = _FLOAT_BYTES * facts(op.filter).size, fixed_shape(op.filter)[-1]
    is_grouped = isinstance(op, tfl.Conv2DOp) and known_shape(op.input)[-1] != depth
    if is_grouped or isinstance(op, tfl.DepthwiseConv2DOp):
        return 1
    if not is_absent(op.bias) and constant_array(op.bias) is None:
        return 1
    return math.ceil(widened / max(b.limits.cache_bytes, 2 * facts(op.output).byte_size))


@rewrite(tfl.Convolution, tfl.FullyConnectedOp, use=Use.RESORT, inexact=True)
def hybrid_layer_is_float(
    op: tfl.Convolution | tfl.FullyConnectedOp, b: Builder
) -> Value | Declined:
    """layer(float x, quantized w) = concat([layer(x, dequantize(part)) for part in w]), nearly

    The weights stay small in the file, and only one part at a time is held in floats.
    """
    weights = facts(op.filter)
    if facts(op.input).kind != "float32" or not weights.quantization:
        return Declined("it is not a float layer with quantized weights")
    if constant_array(op.filter) is None or not weights.size:
        return Declined("the weights are not a constant")
    if isinstance(weights.quantization, Blockwise):
        if weights.quantization.offsets.any():
            return Declined("the weights are not symmetric")
    else:
        require_symmetric(op.filter)
    units, count = fixed_shape(op.filter)[0], _piece_count(op, b)
    if count == 1:
        return b.like(op, op.input, _real(b, op.filter), op.bias)[0]
    step, biases, pieces = math.ceil(units / count), constant_array(op.bias), list[Value]()
    for part in (slice(start, start + step) for start in range(0, units, step)):
        bias = op.bias if biases is None else b.constant(biases.reshape(-1)[part])
        pieces += b.like(op, op.input, _real(b, op.filter, part), bias)
    return b.concatenation(pieces, len(known_shape(pieces[0])) - 1)


@rewrite(tfl.CustomOp, use=Use.RESORT, any_shape=True)
def detections_are_of_floats(op: tfl.CustomOp, b: Builder) -> Outcome:
    """detection_post_process(qs) = detection_post_process(dequantize(qs))"""
    if op.custom_code != POST_PROCESS or not any(map(uniform, op.operands)):
        return Declined(f"it is not a {POST_PROCESS} of quantized tensors")
    floats = [b.dequantize(x) for x in op.operands]
    twin = op.create(operands=floats, result_types=op.result_types, properties=op.properties)
    return b.insert(twin)
