"""Rules that restate a quantized op as other quantized ops, with the very same bits.

One step that differs can spread through a transformer until its outputs are 5% off. So these are
the cures for such a model, even with `--allow-inexact`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import (
    activation_bounds,
    multiplier_and_shift,
    rescale,
    scale_and_zero,
    stored_limits,
)
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.quantized.island_values import every_stored
from xtac.passes.rewrites.reasoning.integer_layers import (
    NOT_INT8,
    WIDTHS,
    element,
    has_one_scale,
    require_int8,
    require_whole_numbers,
)
from xtac.passes.rewrites.reasoning.lengths import length_sources
from xtac.passes.rewrites.reasoning.roundings import MOST_NARROWED, Bounds, integer_results
from xtac.passes.rewrites.reasoning.shapes import is_weights, known_shape

_CLAMPS = {tfl.ReluOp: "RELU", tfl.Relu6Op: "RELU6", tfl.Relu1Op: "RELU_N1_TO_1"}
_OTHER_WAY = "ADD and MUL would round some values the other way"
_FACTOR_ERROR = 2.0**-20
_FINEST = 512
"""A constant is held in parts of the result's step: at most so many."""


def _all_bytes(x: Value) -> Array:
    first, last = stored_limits(x)
    return np.arange(first, last + 1)[:, None]


def _results(value: Value, x: Value, constants: ArrayLike) -> Bounds:
    """Return what the op of `value` gives: a row for each `x`, a column for each other operand."""
    op = value.owner
    assert isinstance(op, tfl.Arithmetic)
    stored = (_all_bytes(x) if y is x else np.asarray(constants) for y in op.operands)
    return integer_results(op, [*map(Bounds.of, stored)])


def _rescaled(steps: Array, scale: float, result: Value, ends: tuple[int, int]) -> Bounds:
    """Return what a kernel stores. Some versions work the factor out in float32."""
    step, zero_point = scale_and_zero(result)
    if scale / step * np.abs(steps).max() >= MOST_NARROWED:
        raise Unknown("the result is much finer than the operand")
    factors = scale / step, float(np.float32(scale) / np.float32(step))
    stored = (rescale(steps, *multiplier_and_shift(factor)) + zero_point for factor in factors)
    return Bounds.of(*(y.clip(*ends) for y in stored))


def _rounded_once(steps: Array, scale: float, result: Value, ends: tuple[int, int]) -> Bounds:
    """Return what a delegate stores. It rounds only at the end, but its factor has fewer bits."""
    step, zero_point = scale_and_zero(result)
    factors = (scale / step * (1 + error) for error in (-_FACTOR_ERROR, _FACTOR_ERROR))
    return Bounds.of(*((np.rint(steps * factor) + zero_point).clip(*ends) for factor in factors))


@rewrite(tfl.QuantizeOp, use=Use.SPEED, kind=Kind.EXACT, any_shape=True)
def drop_idle_requantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(q) = q, where the quantization stays the same"""
    is_idle = op.input.type == op.output.type and has_one_scale(op.input, *WIDTHS)
    return op.input if is_idle else Declined("the quantization changes")


@rewrite(tfl.BatchMatMulOp, kind=Kind.EXACT)
def zero_point_joins_product(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """p @ (q - z) = concat([p, p]) @ concat([q, -z]), whose right operand has no zero point"""
    require_int8(op)
    (scale, zero_point), shape = scale_and_zero(op.y), known_shape(op.y)
    if not zero_point or is_weights(op.y):
        return Declined("the right operand is constant, or has no zero point")
    if scale_and_zero(op.x)[0] * scale >= scale_and_zero(op.output)[0]:
        return Declined("the result is finer than the sums")
    if (depth := shape[-2 + op.adj_y]) == DYNAMIC:
        return Declined("the length of the sums is not static")
    require_whole_numbers(b)
    last = len(shape) - 1
    rests = [64, 64] if zero_point == -128 else [-zero_point]  # No int8 is 128.
    # Kernels pack the right operand by vectors only if the sums run along its last axis.
    rows = op.y if op.adj_y else b.transpose(op.y, [*range(last - 1), last, last - 1])
    padded = b.pad(rows, [(0, 0)] * last + [(0, depth * len(rests))])
    # Adding z to q - z gives the stored q. The padding is 0, and becomes the rests.
    offsets = b.constant(np.repeat([zero_point, *rests], depth), element(scale))
    right = b.op(tfl.AddOp, padded, offsets, element=element(scale))
    left = b.concatenation([op.x] * (1 + len(rests)), len(known_shape(op.x)) - 1 - op.adj_x)
    return b.like(op, left, right, adj_y=True)[0]


@rewrite(*_CLAMPS, kind=Kind.EXACT, any_shape=True)
def clamp_is_arithmetic(op: tfl.Unary, b: Builder) -> Value | Declined:
    """relu(q) = add(q, 0, RELU), or else mul(q, 1, RELU): whichever rounds as the clamp does"""
    require_int8(op)
    x, result, ends = op.input, op.output, activation_bounds(op)
    scale, zero_point = scale_and_zero(x)
    steps = _all_bytes(x) - zero_point
    wanted = _rescaled(steps, scale, result, ends)
    if _rounded_once(steps, scale, result, ends).distances(wanted).any():
        return Declined(_OTHER_WAY)
    activation = "NONE" if ends == stored_limits(result) else _CLAMPS[type(op)]
    for kind, stored, unit in ((tfl.AddOp, 0, scale), (tfl.MulOp, 1, 1)):
        other, made = b.constant(stored, element(unit)), facts(result).element
        new = b.op(kind, x, other, element=made, fused_activation_function=activation)
        if not _results(new, x, stored).distances(wanted).any():
            return new
    return Declined(_OTHER_WAY)


@rewrite(tfl.PReluOp, kind=Kind.EXACT, any_shape=True)
def quantized_prelu_is_two_parts(op: tfl.PReluOp, b: Builder) -> Value | Declined:
    """prelu(q, a) = relu(q) + min(q, 0) * a, where each part has the result's quantization"""
    require_int8(op)
    x, made, slopes = op.lhs, facts(op.output).element, constant_array(op.rhs)
    if slopes is None:
        return Declined("the slope is not constant")
    (scale, zero_point), (unit, flat) = map(scale_and_zero, (x, op.rhs))
    ends = stored_limits(op.output)
    if not _rescaled(np.arange(128 - zero_point), scale, op.output, ends).is_certain:
        return Declined("some results lie halfway between two steps")
    # With this zero point, all that is positive saturates to 0.
    below = b.op(tfl.AddOp, x, b.constant(0, element(scale)), element=element(scale, 127))
    sloped, slopes = b.op(tfl.MulOp, below, op.rhs, element=made), np.unique(slopes).astype(int)
    products = (_all_bytes(below) - 127) * (slopes - flat)
    wanted = _rescaled(products, scale * unit, op.output, ends)
    if _results(sloped, below, slopes).distances(wanted).any():
        return Declined("MUL would round some values the other way")
    return b.op(tfl.AddOp, b.op(tfl.ReluOp, x, element=made), sloped)


def _computed_and_constant(op: tfl.Arithmetic) -> tuple[Value, Value, Array]:
    """Return the two operands, and what the second holds."""
    require_int8(op)
    x, c = op.operands[:: 1 if constant_array(op.lhs) is None else -1]
    if (stored := constant_array(c)) is None or constant_array(x) is not None:
        raise Unknown("it is not of one constant and one computed operand")
    if scale_and_zero(c)[0] * _FINEST * 2 > scale_and_zero(op.output)[0]:
        raise Unknown("the constant is not far finer than the result")
    return x, c, stored


@rewrite(tfl.AddOp, tfl.SubOp, use=Use.SPEED, kind=Kind.EXACT)
def drop_fine_constant(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """q + c = q, for a c so far below a step that it changes no result

    Quantizers give the epsilon of a normalisation, and a mask of zeros, such a scale.
    """
    if facts(op.output).kind != "int8":  # Every sum of every model is asked, so this comes first.
        return Declined(NOT_INT8)
    x, _, stored = _computed_and_constant(op)
    shape, given = known_shape(op.output), known_shape(x)
    is_broadcast = shape != (1,) * (len(shape) - len(given)) + given
    if is_broadcast or facts(x).element != facts(op.output).element:
        return Declined("the result has another quantization or size")
    if _results(op.output, x, np.unique(stored)).distances(Bounds.of(_all_bytes(x))).any():
        return Declined("it changes some values")
    return b.reshape(x, shape)


@rewrite(tfl.AddOp, tfl.SubOp, kind=Kind.EXACT, any_shape=True)
def fine_constant_is_coarser(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """q + c = q + round(c), for a c far below a step, where no result changes"""
    x, c, stored = _computed_and_constant(op)
    (scale, zero_point), step = scale_and_zero(c), scale_and_zero(op.output)[0]
    values, places = np.unique(stored.astype(int), return_inverse=True)
    reals = (values - zero_point) * scale
    unit = max(step / _FINEST, float(np.abs(reals).max(initial=0)) / 127)
    rounded = np.rint(reals / unit).astype(int)
    coarse = b.constant(rounded[places].reshape(stored.shape), element(unit))
    (new,) = b.like(op, *(coarse if y is c else x for y in op.operands))
    if _results(new, x, rounded).distances(_results(op.output, x, values)).any():
        return Declined("some results lie halfway between two steps")
    return new


@rewrite(tfl.AddOp, tfl.SubOp, use=Use.SPEED, kind=Kind.EXACT)
def fine_operand_is_zero(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """q + r = q + 0, for a computed r so far below a step that it changes no result

    Keras corrects a variance by the squared mean of the deviations, which is such a one.
    """
    if facts(op.output).kind != "int8":
        return Declined(NOT_INT8)
    require_int8(op)
    r, x = sorted(op.operands, key=scale_and_zero)
    is_fine = scale_and_zero(r)[0] * _FINEST * 2 <= scale_and_zero(op.output)[0]
    if r is x or not is_fine or any(map(is_weights, op.operands)):
        return Declined("neither of two computed operands is far finer than the result")
    if known_shape(x) != known_shape(op.output) or {*length_sources(r)} - {*length_sources(x)}:
        return Declined("the finer operand may decide the shape")
    zero = b.constant(0, element(scale_and_zero(x)[0]))
    (new,) = b.like(op, *(zero if y is r else x for y in op.operands))
    if _results(new, x, 0).distances(_results(op.output, x, every_stored(b, r))).any():
        return Declined("it changes some values")
    return new
