"""Ops that change how numbers are stored."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects.intervals import LONGEST, on_steps, or_nan, type_range, widened
from xtac.dialects.quant import Blockwise, Uniform
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Unknown, kernels, range_rules, ranked_shape, shape_rules
from xtac.dialects.tensors import Array, Shape, Value, bits, facts, numpy_dtype
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.elementwise import Unary
from xtac.dialects.tfl.op import LiteOp, Operand, Result
from xtac.dialects.tfl.unsettled import unsettled

_VECTOR = 8
"""QUANTIZE takes so many elements at a time, and the rest one by one."""


class DequantizeOp(Unary, op="dequantize", table="Dequantize"): ...


class QuantizeOp(Unary, op="quantize", table="Quantize"):
    property_names = frozenset({"qtype"})


class FakeQuantOp(Unary, op="fake_quant", table="FakeQuant"):
    min = o.real()
    max = o.real()
    num_bits = o.integer()
    narrow_range = o.boolean()


class DensifyOp(LiteOp, op="densify", table="Densify"):
    input = Operand()
    output = Result()


class BitcastOp(LiteOp, op="bitcast", table="Bitcast"):
    input = Operand()
    output = Result()


class StatsOp(LiteOp, op="stats", builtin=""):
    """The identity, noting the range that its operand was seen to have."""

    dialect = "quantfork"
    input = Operand()
    output = Result()
    property_names = frozenset({"layerStats", "axisStats", "axis"})


def _parameters(quantization: Uniform | Blockwise, shape: Shape) -> tuple[Array, Array]:
    """Return scales and zero points that broadcast against a tensor of `shape`."""
    if isinstance(quantization, Blockwise):
        scales, zero_points = quantization.scales, quantization.offsets
        for axis, size in quantization.blocks:
            scales, zero_points = scales.repeat(size, axis), zero_points.repeat(size, axis)
        return scales.astype(np.float32), zero_points.astype(np.int64)
    along = [-1 if axis == quantization.axis else 1 for axis in range(len(shape))]
    return (
        np.array(quantization.scales, np.float32).reshape(along),
        np.array(quantization.zero_points, np.int64).reshape(along),
    )


def require_symmetric(weights: Value) -> None:
    """A float op reads quantized weights as signed, with no zero points, whatever they claim."""
    found = facts(weights)
    quantization = found.quantization
    if quantization is None:
        if "int" in found.kind:
            raise Unknown("the weights have no scale")
    elif not quantization.storage.signed or np.any(quantization.zero_points):
        raise Unknown("the weights are not symmetric")


def dequantize(stored: Array, quantization: Uniform | Blockwise) -> Array:
    scales, zero_points = _parameters(quantization, stored.shape)
    return np.asarray((stored - zero_points) * scales.astype(np.float64), np.float32)


def half_away(steps: Array) -> Array:
    """Round to whole numbers as C's `round` does, in float64."""
    return np.asarray(np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64)))


def _stored(steps: Array, quantization: Uniform | Blockwise) -> Array:
    """Add the zero points to whole numbers of steps, and clamp."""
    low, high = quantization.storage.limits
    stored = np.nan_to_num(steps) + _parameters(quantization, steps.shape)[1]
    # It casts to int32 and adds before it clamps, so infinity can come out as either end.
    unsettled(
        "quantizing NaN, or more steps than 32 bits hold",
        lambda: ~(np.maximum(abs(steps), abs(stored)) <= max(high, LONGEST)),
    )
    return np.asarray(np.clip(stored, low, high), np.int64)


def quantize(real: Array, quantization: Uniform | Blockwise) -> Array:
    """Return the nearest stored values, as int64. Halves round away from zero. Raises `Unknown`."""
    with np.errstate(all="ignore"):
        steps = real.astype(np.float32) / _parameters(quantization, real.shape)[0]
    return _stored(half_away(steps), quantization)


@shape_rules.register(DensifyOp, StatsOp)
def _same_shape(op: DensifyOp) -> Shape:
    return ranked_shape(op.input)


@range_rules.register(DensifyOp, StatsOp)
def _same_range(op: LiteOp, x: Range) -> Range:
    return x


@kernels.register(DensifyOp, StatsOp)
def _identity(op: LiteOp, x: Array) -> Array:
    return x


@range_rules.register(DequantizeOp)
def _dequantize_range(op: DequantizeOp, x: Range) -> Range:
    source = facts(op.input)
    if source.quantization is None and "int" in source.kind:
        raise Unknown("the operand has no scale")
    if isinstance(source.quantization, Uniform) and any(source.quantization.zero_points):
        # It may scale the stored value and the zero point apart, and subtract.
        return widened(x, "float32", 1, type_range(source).magnitude * 2**-22)
    return x


@range_rules.register(QuantizeOp)
def _quantize_range(op: QuantizeOp, x: Range) -> Range:
    source, result = facts(op.input), facts(op.output)
    if not isinstance(result.quantization, Uniform) or not (
        source.quantization or "float" in source.kind
    ):
        raise Unknown("it does not go from real numbers to steps")
    scale = result.quantization.scales[0]
    if x.nan or x.magnitude > scale * (LONGEST >> 2):  # The steps are counted in int32.
        return type_range(result)
    if source.quantization:  # Its multiplier has few digits.
        x = Range(x.low - scale * (x.low != 0), x.high + scale * (x.high != 0))
    return on_steps(x, result)


@range_rules.register(FakeQuantOp)
def _fake_quant_range(op: FakeQuantOp, x: Range) -> Range:
    step = (op.max - op.min) / ((1 << op.num_bits) - 1)
    if not op.min <= 0 <= op.max or not step > 0:
        raise Unknown("its range does not hold zero")
    return or_nan(widened(Range(op.min - step, op.max + step), "float32", 8), x.nan)


@kernels.register(DequantizeOp)
def _dequantize(op: DequantizeOp, x: Array) -> Array:
    quantization = facts(op.input).quantization
    if quantization is None and x.dtype.kind in "iu":
        raise Unknown("the operand has no scale")
    return dequantize(x, quantization) if quantization else x


@kernels.register(QuantizeOp)
def _quantize(op: QuantizeOp, x: Array) -> Array:
    source, result = facts(op.input).quantization, facts(op.output).quantization
    if result is None:
        raise Unknown("the result has no scale")
    if not isinstance(result, Uniform) or result.axis is not None:
        return quantize(dequantize(x, source) if source else x, result)
    if isinstance(source, Uniform) and source.axis is None:
        return _stored(
            _rescaled(
                x.astype(np.int64) - source.zero_points[0], source.scales[0] / result.scales[0]
            ),
            result,
        )
    real = dequantize(x, source) if source else x
    stored = quantize(real, result)
    if x.size >= _VECTOR:  # The vector loop multiplies by a reciprocal, and may round to even.
        steps = real.astype(np.float32) * np.float32(1 / result.scales[0])
        others = (_stored(whole(steps), result) for whole in (np.rint, half_away))
        unsettled(
            "a value halfway between two steps", lambda: any((stored != y).any() for y in others)
        )
    return stored


def _rescaled(steps: Array, ratio: float) -> Array:
    """Multiply as in fixed point: by the mantissa, rounding, then by a shift, rounding again."""
    mantissa, exponent = math.frexp(ratio)
    product = np.floor(steps * math.ldexp(round(mantissa * 2**31), max(exponent, 0) - 31) + 0.5)
    shifted = np.ldexp(product, min(exponent, 0))
    if steps.size >= _VECTOR:
        unsettled("a value halfway between two steps", lambda: (shifted < 0) & (shifted % 1 == 0.5))
    return half_away(shifted)


@kernels.register(FakeQuantOp)
def _fake_quant(op: FakeQuantOp, x: Array) -> Array:
    """The range is moved so that zero is one of its steps."""
    steps = (1 << op.num_bits) - 1
    scale = np.float32(op.max - op.min) / steps
    low = -np.clip(np.floor(0.5 - op.min / scale), 0, steps) * scale
    x = np.where(np.isnan(x), low, x)
    return np.asarray(np.floor(np.clip((x - low) / scale, 0, steps) + 0.5) * scale + low)


@shape_rules.register(BitcastOp)
def _bitcast_shape(op: BitcastOp) -> Shape:
    if not op.results:
        raise Unknown("its shape depends on its result's element type")
    shape, old, new = (
        ranked_shape(op.input),
        bits(facts(op.input).kind),
        bits(facts(op.output).kind),
    )
    return (*shape, old // new) if old > new else shape[:-1] if old < new else shape


@kernels.register(BitcastOp)
def _bitcast(op: BitcastOp, x: Array) -> Array:
    dtype = numpy_dtype(facts(op.output).kind)
    result = np.ascontiguousarray(x[..., None] if x.itemsize >= dtype.itemsize else x).view(dtype)
    return result if x.itemsize > dtype.itemsize else result[..., 0]
