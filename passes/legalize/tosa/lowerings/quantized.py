"""Elementwise arithmetic on quantized integers."""

from __future__ import annotations

import math

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, bits, facts
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import (
    activated,
    as_result,
    held_kind,
    saturated,
    scale_of,
    scaled,
    shifted_away,
    short_ratio,
    widened,
    zero_of,
)
from xtac.passes.legalize.tosa.lowering import in_bits, lowers
from xtac.passes.legalize.tosa.lowerings.elementwise import COMPARISONS


def _ratio(op: tfl.Elementwise, *factors: float) -> float:
    return short_ratio(factors, scale_of(op.output))


def _span(value: Value) -> int:
    """Return the greatest distance of a stored value from the zero point."""
    return (1 << bits(held_kind(value)) - 1) + abs(zero_of(value))


def _steps(value: Value, t: Emitter) -> Tensor:
    return widened(t.of(value), zero_of(value))


def _finer(value: Value, places: int, factor: float, t: Emitter) -> Tensor:
    """Return steps * 2 ** places * factor, rounded as a product of the first two is."""
    x, zero, largest = t.of(value), zero_of(value), _span(value) << places
    if factor == 0.5:
        places, factor = places - 1, 1
    x = (
        scaled(x, 2.0**places, zero)
        if x.kind == "int8" and places > 8
        else widened(x, zero) << places
    )
    return x if factor == 1 else scaled(x, factor, largest=largest)


def _aligned(op: tfl.Binary, places: int, t: Emitter) -> tuple[Tensor, Tensor, float]:
    """Return both operands at one finer scale, and that scale."""
    common = 2 * max(scale_of(op.lhs), scale_of(op.rhs))
    x, y = (_finer(value, places, scale_of(value) / common, t) for value in op.operands)
    return x, y, common / 2**places


def _places_to_result(op: tfl.AddOp | tfl.SubOp) -> list[int] | None:
    """With scales that are powers of 2, the 16-bit kernel only shifts its operands."""
    *given, made = powers = [math.log2(scale_of(x)) for x in (*op.operands, op.output)]
    if not op.pot_scale_int16 or any(abs(x - round(x)) >= 1e-3 for x in powers):
        return None
    places = [round(made) - round(x) for x in given]
    if min(places) != 0 or max(places) > 31:
        raise Unknown("LiteRT does not add int16 at these powers of 2")
    return places


@lowers(tfl.AddOp, tfl.SubOp, when=in_bits(8, 16))
def add(op: tfl.AddOp | tfl.SubOp, t: Emitter) -> Tensor:
    name, is_wide = "add" if isinstance(op, tfl.AddOp) else "sub", facts(op.lhs).kind == "int16"
    if is_wide and (places := _places_to_result(op)):
        terms = (shifted_away(_steps(x, t), n) for x, n in zip(op.operands, places, strict=True))
        return activated(op, saturated(t.each(name, *terms), "int16"))
    x, y, scale = _aligned(op, 15 if is_wide else 20, t)
    largest = 2 ** (30 if is_wide else 28)
    return as_result(op, t.each(name, x, y), scale / scale_of(op.output), largest=largest)


@lowers(tfl.SquaredDifferenceOp, when=in_bits(8))
def squared_difference(op: tfl.SquaredDifferenceOp, t: Emitter) -> Tensor:
    x, y, scale = _aligned(op, 7, t)
    difference = x - y
    factor = scale * scale / scale_of(op.output)
    return as_result(op, difference * difference, factor, largest=(255 << 7) ** 2)


@lowers(tfl.MulOp, when=in_bits(8, 16))
def multiply(op: tfl.MulOp, t: Emitter) -> Tensor:
    factor, largest = _ratio(op, scale_of(op.lhs), scale_of(op.rhs)), _span(op.lhs) * _span(op.rhs)
    return as_result(op, _steps(op.lhs, t) * _steps(op.rhs, t), factor, largest=largest)


@lowers(*tfl.RELU_LIMITS, when=in_bits(8, 16))
def relu(op: tfl.Unary, t: Emitter) -> Tensor:
    x = t.of(op.input)
    if facts(op.input).quantization == facts(op.output).quantization:
        return activated(op, x)
    return as_result(op, x, _ratio(op, scale_of(op.input)), zero=zero_of(op.input))


@lowers(tfl.AbsOp, when=in_bits(8, 16))
def magnitude(op: tfl.AbsOp, t: Emitter) -> Tensor:
    factor = _ratio(op, scale_of(op.input))
    return as_result(op, abs(_steps(op.input, t)), factor, largest=_span(op.input))


@lowers(tfl.LeakyReluOp, tfl.PReluOp, when=in_bits(8, 16))
def leaky(op: tfl.LeakyReluOp | tfl.PReluOp, t: Emitter) -> Tensor:
    source = op.operands[0]
    x, scale, span = _steps(source, t), scale_of(source), _span(source)
    if isinstance(op, tfl.PReluOp):
        factor, largest = _ratio(op, scale, scale_of(op.rhs)), span * _span(op.rhs)
        below = scaled(x * _steps(op.rhs, t), factor, largest=largest)
    else:
        below = scaled(x, _ratio(op, scale, abs(op.alpha)), largest=span)
        below = -below if op.alpha < 0 else below
    y = (x < 0).choose(below, scaled(x, _ratio(op, scale), largest=span))
    return saturated(y + zero_of(op.output), held_kind(op.output))


@lowers(*COMPARISONS, when=in_bits(8))
def comparison(op: tfl.Comparison, t: Emitter) -> Tensor:
    """LiteRT compares real values in steps of 1 / 256."""
    if max(map(scale_of, op.operands)) >= 1:
        raise Unknown("LiteRT's comparison is undefined at a scale of 1 or more")
    return COMPARISONS[type(op)](*(_finer(x, 8, scale_of(x), t) for x in op.operands))
