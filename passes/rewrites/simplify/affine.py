"""Rules that spare a pass over a tensor, which scaling, shifting or normalising it would make."""

from __future__ import annotations

from typing import TypeAlias, get_args

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints, is_mutable
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.analysis.order import comes_before
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import activated
from xtac.passes.rewrites.reasoning.reuse import some_readers

_Layer: TypeAlias = tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.FullyConnectedOp
_LAYERS: tuple[type[_Layer], ...] = get_args(_Layer)
_LONGEST_PATH = 8
_LEAST_SCALE = 2**-6
_MOST_SHIFT = 256
"""Against a layer's gain. A far larger one is how x + c - c rounds x."""


@rewrite(tfl.MulOp, tfl.AddOp, use=Use.SPEED, kind=Kind.ROUNDING, any_shape=True)
def constant_folds_into_layer(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """layer(x, w, bias) * c = layer(x, w * c, bias * c), and so for + c; also across reshapes"""
    x, other = (op.lhs, op.rhs) if constant_array(op.lhs) is None else (op.rhs, op.lhs)
    c, shape, scales = constant_array(other), facts(x).shape, isinstance(op, tfl.MulOp)
    if c is None or c.dtype != np.float32 or not shape or x.type != op.output.type:
        return Declined("it is not float32, with a constant that leaves the shape alone")
    if c.size not in (1, *c.shape[-1:]) or c.size not in (1, shape[-1]) or not np.isfinite(c).all():
        return Declined("the constant is not one finite number for each channel")
    path: list[tfl.LiteOp] = []
    while len(path) < _LONGEST_PATH and x.has_one_use() and not is_mutable(x):
        step = x.owner
        if isinstance(step, tfl.Reshaping):
            passes = c.size == 1 or (facts(step.input).shape or ())[-1:] == shape[-1:]
        elif isinstance(step, tfl.BatchMatMulOp):
            is_plain = facts(step.y).kind == "float32" and op.fused_activation_function == "NONE"
            # The product's operand is scaled in its place, and must neither overflow nor vanish.
            passes = c.size == 1 and scales and is_plain and _LEAST_SCALE <= abs(c.item()) <= 1
        else:
            passes = c.size == 1 and isinstance(step, tfl.TransposeOp)
        if not (passes and isinstance(step, tfl.LiteOp)) or any(map(is_mutable, step.operands)):
            break
        path.append(step)
        x = step.operands[0]
    layer = b.match(x, _LAYERS, fused_activation_function="NONE", sole_reader=True)
    filter, weights = layer.filter, constant_array(layer.filter)
    bias = np.float32(0) if is_absent(layer.bias) else constant_array(layer.bias)
    if weights is None or weights.dtype != np.float32 or bias is None or not filter.has_one_use():
        return Declined("the layer does not have float32 weights of its own")
    axis = weights.ndim - 1 if isinstance(layer, tfl.DepthwiseConv2DOp) else 0
    c = np.broadcast_to(c.ravel(), weights.shape[axis])
    if not scales and np.abs(c).max(initial=0) > _MOST_SHIFT * _largest_gain(weights, axis):
        return Declined("the constant would round away digits that a later op could bring out")
    if scales:
        filter = scaled(b, weights, c.reshape(-1, *[1] * (weights.ndim - 1 - axis)), axis)
    moved = held(
        b, np.ravel(bias) * c.astype(float) if scales else np.ravel(bias) + c.astype(float)
    )
    options = {"fused_activation_function": op.fused_activation_function}
    (x,) = b.like(layer, layer.input, filter, moved, shapes=[facts(x).shape], **options)
    for step in reversed(path):
        (x,) = b.like(step, x, *step.operands[1:], shapes=[facts(step.results[0]).shape])
    return x


def _largest_gain(weights: Array, axis: int) -> float:
    others = tuple(i for i in range(weights.ndim) if i != axis)
    return float(np.abs(weights).sum(others, float).max(initial=0))


def held(b: Builder, values: Array) -> Value:
    if not np.abs(values).max(initial=0) <= b.precision.largest:
        raise Unknown(f"a folded constant would overflow {b.precision.value}")
    return b.constant(values, "float32")


def scaled(b: Builder, weights: Array, factors: Array, channel: int) -> Value:
    """Raises `Unknown` if a channel would lose more of its weights than rounding does."""
    with np.errstate(all="ignore"):
        sizes = np.abs(weights)
        vanish = (sizes >= b.precision.smallest) & (sizes * np.abs(factors) < b.precision.smallest)
        others = tuple(axis for axis in range(weights.ndim) if axis != channel)
        lost = sizes.sum(others, where=vanish & (factors != 0))
        if (lost > b.precision.epsilon * sizes.sum(others)).any():
            raise Unknown(f"scaled weights would vanish in {b.precision.value}")
        return held(b, weights * factors)


@rewrite(tfl.SubOp, use=Use.SPEED, inexact=True, any_shape=True)
def centred_mean_is_zero(op: tfl.SubOp, b: Builder) -> Value | Declined:
    """v - mean(x - mean(x)) ** 2 = v, nearly: the correction of a variance for rounding

    The correction matters where the offset of x is far larger than its spread.
    """
    square = b.match(op.rhs, tfl.SquareOp)
    outer = b.match(square.input, tfl.MeanOp)
    centred = b.match(outer.input, tfl.SubOp, fused_activation_function="NONE")
    inner = b.match(centred.rhs, tfl.MeanOp, keep_dims=True)
    axes = constant_ints(inner.axes)
    if not (inner.input is centred.lhs and axes and axes == constant_ints(outer.axes)):
        return Declined("the two means are not of the same elements")
    tensors = (inner.input, inner.output, centred.output, outer.output, op.output)
    if any(facts(x).kind != "float32" for x in tensors):
        return Declined("it is not float32, so the correction may matter")
    if op.lhs.type != op.output.type or op.rhs.type != op.output.type:
        return Declined("it broadcasts")
    return activated(b, op.lhs, op.fused_activation_function)


@rewrite(tfl.SquaredDifferenceOp, use=Use.SPEED, kind=Kind.EXACT, any_shape=True)
def square_of_known_difference(op: tfl.SquaredDifferenceOp, b: Builder) -> Value | Declined:
    """squared_difference(x, y) = square(x - y), where x - y or y - x is computed anyway"""
    if facts(op.output).kind != "float32":
        return Declined("it is not float32")
    for other in some_readers(op.rhs, op.lhs):
        if type(other) is tfl.SubOp and {other.lhs, other.rhs} == {op.lhs, op.rhs}:
            is_plain = other.fused_activation_function == "NONE" and not is_mutable(other.output)
            if is_plain and comes_before(other, op):
                return b.op(tfl.SquareOp, other.output, shape=facts(op.output).shape)
    return Declined("no earlier op computes the difference")
