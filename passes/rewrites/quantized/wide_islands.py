"""Rules that compute a float island in int16, precisely enough to round as the float ops did."""

from __future__ import annotations

import math
from functools import partial
from typing import TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.quantized.corrections import corrected, require_within_a_step
from xtac.passes.rewrites.quantized.island_values import Island, float_op, source, sources_of
from xtac.passes.rewrites.quantized.tables import filled_out, look_up
from xtac.passes.rewrites.reasoning.integer_layers import element, require_whole_numbers, signed
from xtac.passes.rewrites.reasoning.roundings import Bounds, followed

_Form: TypeAlias = tuple[Island, Value, Bounds]
"""An island, its replacement, and what that holds in each case."""

_LARGEST = np.iinfo(np.int16).max
_MOST_STEPS = 1 << 11
"""Beyond this many steps of the result, two int16 halves are less precise than the float ops."""
_MOST_BEND = 1e-3
"""In steps: more than float32 arithmetic bends a straight line of 8-bit results."""


def _widened(b: Builder, x: Value, low_bits: int = 0) -> Value:
    require_whole_numbers(b)
    return b.quantize(x, element(scale_and_zero(x)[0] / 2**low_bits, bits=16))


def _narrowed(b: Builder, x: Value, like: Value) -> Value:
    return b.quantize(b.quantize(x, signed(like)), facts(like).element)


def _product(b: Builder, x: Value, y: Value, unit: float) -> Value:
    return b.op(tfl.MulOp, x, y, element=element(unit, bits=16))


def _sum(b: Builder, x: Value, y: Value, unit: float) -> Value:
    return b.op(tfl.AddOp, x, y, element=element(unit, bits=16), pot_scale_int16=False)


def _halves(numbers: Array, unit: float, parts: int) -> tuple[Array, Array]:
    """Return `numbers` as whole units, and what is left in `parts` of a unit."""
    high = np.round(numbers / unit)
    return high, np.round((numbers / unit - high) * parts)


def _product_form(op: tfl.QuantizeOp, b: Builder) -> _Form:
    inner = float_op(op, tfl.MulOp, tfl.SquareOp)
    x, y = source(inner.operands[0]), source(inner.operands[-1])
    # Each operand gains 7 low bits, which puts the kernel's first rounding far below a step.
    wide = {z: _widened(b, z, 7) for z in dict.fromkeys((x, y))}
    result = element(scale_and_zero(op.output)[0], bits=16)
    product = b.op(tfl.MulOp, wide[x], wide[y], element=result, **inner.option_values())
    island, new = Island.of(b, op.input, x, y), _narrowed(b, product, op.output)
    return island, new, followed(new, island.cases)


def _affine_form(op: tfl.QuantizeOp, b: Builder) -> _Form:
    float_op(op, tfl.Elementwise)
    (x,), step = sources_of(op.input), scale_and_zero(op.output)[0]
    island = Island.of(b, op.input, x)
    reals = island.reals.low.astype(np.float64)
    shape = reals.shape[1:]
    if tfl.broadcast_shapes(ranked_shape(x), shape) != ranked_shape(op.output):
        raise Unknown("a constant of one repeated value broadcasts the operand")
    if not np.abs(reals).max() <= _MOST_STEPS * step:
        raise Unknown("the result is much finer than the operand")
    scale, zero_point = scale_and_zero(x)
    stored, rows = island.cases[x].ravel() - zero_point, reals.reshape(len(reals), -1)
    slope, offset = np.polyfit(stored, rows, 1)
    if np.abs(stored[:, None] * slope + offset - rows).max() > _MOST_BEND * step:
        raise Unknown("the formula is not a product plus a constant")
    reach = max(np.abs(reals).max(), np.abs(stored).max() * np.abs(slope).max(), step)
    unit = step * 2.0 ** math.ceil(math.log2(reach / step / (_LARGEST - 256)))
    wide, parts = _widened(b, x), []

    def constant(values: Array, unit: float) -> Value:
        return b.constant(values.reshape(shape), element(unit, bits=16))

    # A low half of the slope has 15 bits, of which its product keeps 7.
    slopes = zip(_halves(slope, unit, 1 << 15), (unit, unit / (1 << 15)), strict=True)
    offsets = zip(_halves(offset, unit, 1 << 7), (unit, unit / (1 << 7)), strict=True)
    for (factor, factor_unit), (term, term_unit) in zip(slopes, offsets, strict=True):
        part = _product(b, wide, constant(factor, factor_unit / scale), term_unit)
        parts.append(_sum(b, part, constant(term, term_unit), term_unit) if term.any() else part)
    new = _narrowed(b, _sum(b, parts[0], parts[1], step), op.output)
    return island, new, followed(new, island.cases)


def _looked_up_halves(
    b: Builder, x: Value, stored: Array, factors: Array, unit: float
) -> dict[Value, Array]:
    """Return two int16 tensors that add up to factors[x]: whole units, and 2^-15ths of one.

    With each comes what it holds for these stored values of `x`.
    """
    tables, held = [], _halves(factors, unit, 1 << 15)
    for half in held:
        upper = np.floor(half.ravel() / 256 + 0.5)
        tables += [upper, half.ravel() - 256 * upper]
    looked_up = look_up(b, x, filled_out(x, stored, np.array(tables, np.int64)), element(1))
    digits, halves = [_widened(b, y) for y in looked_up], []
    for upper_and_lower, part in ((digits[:2], unit), (digits[2:], unit / (1 << 15))):
        worths = (b.constant([worth], element(part, bits=16)) for worth in (256, 1))
        upper_part, lower_part = map(partial(_product, b, unit=part), upper_and_lower, worths)
        halves.append(_sum(b, upper_part, lower_part, part))
    return dict(zip(halves, held, strict=True))


def _quotient_form(op: tfl.QuantizeOp, b: Builder) -> _Form:
    inner = float_op(op, tfl.DivOp, tfl.MulOp)
    assert isinstance(inner, tfl.Arithmetic)
    left, right = inner.operands
    if isinstance(inner, tfl.MulOp) and not isinstance(left.owner, tfl.DequantizeOp):
        left, right = right, left
    if inner.fused_activation_function != "NONE":
        raise Unknown("it has a fused activation")
    if not ranked_shape(op.output):
        raise Unknown("the tensor is a scalar")
    x, (y,) = source(left), sources_of(right)
    if tfl.broadcast_shapes(ranked_shape(x), ranked_shape(y)) != ranked_shape(op.output):
        raise Unknown("a constant of one repeated value broadcasts the operand")
    wide, formula = _widened(b, x), Island.of(b, right, y)
    formula.require_one_result_a_case()
    island = Island.of(b, op.input, x, y)
    scale, step = scale_and_zero(x)[0], scale_and_zero(op.output)[0]
    with np.errstate(all="ignore"):
        factors = np.mean(formula.reals, 0, np.float64) ** (-1 if type(inner) is tfl.DivOp else 1)
    # From 254.5 steps of the result for one of p, every product but 0 saturates.
    largest, stored = 254.75 * step / scale, island.cases[y]
    factors = np.nan_to_num(factors).clip(-largest, largest).reshape(stored.shape)
    halves = _looked_up_halves(b, y, stored, factors, step / scale / (1 << 7))
    high, low = halves
    parts = _product(b, wide, high, step / (1 << 7)), _product(b, wide, low, step / (1 << 15))
    new = _narrowed(b, _sum(b, *parts, step), op.output)
    return island, new, followed(new, island.cases | halves)


def _exact(op: tfl.QuantizeOp, b: Builder, form: _Form) -> Value:
    island, new, got = form
    return corrected(b, island, op.output, new, got)


def _near(op: tfl.QuantizeOp, form: _Form) -> Value:
    island, new, got = form
    require_within_a_step(island, op.output, got)
    return new


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def product_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(p) * dequantize(q)) = narrow(widen(p) * widen(q)), also for SQUARE"""
    return _exact(op, b, _product_form(op, b))


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def affine_island_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(q) * c + d) = narrow(q * high(c) + high(d) + q * low(c) + low(d))"""
    return _exact(op, b, _affine_form(op, b))


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def quotient_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(p) / f(dequantize(q))) = narrow(p * table[q]), and so for a product"""
    return _exact(op, b, _quotient_form(op, b))


@rewrite(tfl.QuantizeOp, inexact=True)
def affine_island_nearly_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(q) * c + d) = narrow(q * c + d), within one step"""
    return _near(op, _affine_form(op, b))


@rewrite(tfl.QuantizeOp, inexact=True)
def quotient_nearly_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(p) / f(dequantize(q))) = narrow(p * table[q]), within one step"""
    return _near(op, _quotient_form(op, b))
