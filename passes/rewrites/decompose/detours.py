"""Rules that reach the same result through other ops, where a runtime mishandles the direct one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value, facts, is_absent, tensor_type, uniform
from xtac.dialects.tfl.builder import Builder, constant_op
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, require_same_elements

_WIDER = {"int16": "int32", "float16": "float32", "bfloat16": "float32"}
_LEAST_SCALE = 2.0**-10
"""With less, small weights and their products would vanish in float16."""
_MARKS = QuantizedType(Uniform(Storage(8, True), (1.0,), (0,)))


@rewrite(tfl.TransposeOp, kind=Kind.EXACT, any_shape=True)
def transpose_in_32_bits(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(x) = narrow(transpose(widen(x))), for an x of 16 bits"""
    require_same_elements(op, op.input)
    found = facts(op.output)
    if found.kind not in _WIDER:
        return Declined(f"it moves {found.kind}")
    moved = b.op(tfl.TransposeOp, b.cast(op.input, _WIDER[found.kind]), op.perm, shape=found.shape)
    return b.cast(moved, found.element)


@rewrite(tfl.ReshapeOp, kind=Kind.EXACT)
def scalar_gains_or_loses_unit_axes(op: tfl.ReshapeOp, b: Builder) -> Value | Declined:
    """reshape(scalar) = reshape(expand_dims(scalar)), and reshape(x, []) = squeeze(x)"""
    require_same_elements(op, op.input)
    given, made = fixed_shape(op.input), fixed_shape(op.output)
    if bool(given) == bool(made):
        return Declined("it is not between a scalar and a tensor")
    if not made:
        return b.op(tfl.SqueezeOp, op.input, squeeze_dims=tuple(range(len(given))))
    vector = b.op(tfl.ExpandDimsOp, op.input, b.ints(0))
    return vector if len(made) == 1 else b.op(tfl.ReshapeOp, vector, b.ints(made))


@rewrite(tfl.MeanOp, kind=Kind.EXACT)
def mean_keeps_its_axes(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(x, axes) = reshape(mean(x, axes, keep_dims))"""
    if op.keep_dims:
        return Declined("it keeps them already")
    return b.reshape(b.like(op, *op.operands, keep_dims=True)[0], known_shape(op.output))


@rewrite(tfl.Pool, tfl.Convolution, kind=Kind.EXACT, any_shape=True)
def padded_operand_is_copy(op: tfl.Pool | tfl.Convolution, b: Builder) -> Outcome:
    """f(pad(x)) = f(-(-pad(x))), which keeps a runtime from merging the padding into f"""
    b.match(op.input, tfl.Padding)
    require_float(op.input)
    copy = b.op(tfl.NegOp, b.op(tfl.NegOp, op.input))
    return b.like(op, copy, *op.operands[1:], shapes=[facts(op.output).shape])


@rewrite(tfl.Select, kind=Kind.EXACT, any_shape=True)
def constant_condition_is_computed(op: tfl.Select, b: Builder) -> Outcome:
    """select(c, x, y) = select(dequantize(c as 0 or 1) > 0.5, x, y), for a constant c"""
    if (stored := constant_array(op.condition)) is None:
        return Declined("the condition is not a constant")
    marks = b.dequantize(b.constant(stored, _MARKS))
    condition = b.op(tfl.GreaterOp, marks, b.constant(0.5))
    return b.like(op, condition, op.x, op.y, shapes=[facts(op.output).shape])


@rewrite(
    *(tfl.Reshaping, tfl.TransposeOp, tfl.TileOp, tfl.BroadcastToOp, tfl.SliceOp),
    tfl.StridedSliceOp,
    kind=Kind.EXACT,
    any_shape=True,
)
def comparison_follows_move(op: tfl.Rearrangement, b: Builder) -> Outcome:
    """move(x < c) = move(x) < c, for one number c and any comparison"""
    comparison = b.match(op.input, tfl.Comparison)
    x = comparison.lhs if constant_array(comparison.lhs) is None else comparison.rhs
    stored = constant_array(comparison.rhs if x is comparison.lhs else comparison.lhs)
    if stored is None or stored.size != 1 or ranked_shape(x) != ranked_shape(op.input):
        return Declined("it does not compare a tensor with one number")
    require_float(x)
    shapes, limit = [facts(op.output).shape], b.constant(stored.reshape(()))
    (moved,) = b.like(op, x, *op.operands[1:], element="float32", shapes=shapes)
    operands = (moved, limit) if x is comparison.lhs else (limit, moved)
    return b.like(comparison, *operands, shapes=shapes)


@rewrite(tfl.FloorOp, kind=Kind.EXACT, any_shape=True)
def floor_is_floor_div(op: tfl.FloorOp, b: Builder) -> Value:
    """floor(x) = floor_div(x, 1)"""
    require_float(op.input)
    return b.op(tfl.FloorDivOp, op.input, b.constant(1.0))


@rewrite(tfl.FullyConnectedOp, kind=Kind.ROUNDING, any_shape=True)
def row_scales_are_product(op: tfl.FullyConnectedOp, b: Builder) -> Value | Declined:
    """fully_connected(x, w) = fully_connected(x, w with one scale s) * (scales / s)

    The least scale keeps each sum below its result, so that none overflows on the way.
    """
    require_float(op.input, op.output)
    found, stored = uniform(op.filter), constant_elements(op.filter)
    if not found or stored is None or (found.axis, facts(op.filter).kind) != (0, "int8"):
        return Declined("the weights are not int8 constants with a scale for each row")
    if any(found.zero_points) or not min(found.scales) > 0:
        return Declined("a row has a zero point, or no positive scale")
    if not is_absent(op.bias):
        return Declined("it has a bias, which would be scaled too")
    shared = max(min(found.scales), min(max(found.scales), _LEAST_SCALE))
    if max(found.scales) / shared > b.precision.largest:
        return Declined("the scales lie too far apart")
    element = QuantizedType(replace(found, scales=(shared,), zero_points=(0,), axis=None))
    (weights,) = b.insert(constant_op(stored, tensor_type(element, fixed_shape(op.filter))))
    shapes, activation = [facts(op.output).shape], op.fused_activation_function
    (product,) = b.like(op, op.input, weights, fused_activation_function="NONE", shapes=shapes)
    ratios = b.constant((np.array(found.scales) / shared).astype(np.float32))
    return b.op(tfl.MulOp, product, ratios, fused_activation_function=activation)
