"""The functions that LiteRT computes in fixed point, on whole arrays, to fill tables with.

A number in Qn has a sign and n whole bits, and the rest of its width is fraction. Arrays are int64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.dialects.tfl.numerics import (
    half_away,
    multiplier_and_shift,
    rescale,
    scale_and_zero,
    stored_limits,
)

_MOST = 2**31 - 1


def in_q(whole_bits: int, number: float, width: int = 32) -> int:
    return round(math.ldexp(number, width - 1 - whole_bits))


def _times(x: ArrayLike, y: ArrayLike, width: int = 32) -> Array:
    return np.asarray(np.multiply(x, y, dtype=np.int64) + 2 ** (width - 2) >> width - 1)


def _halved(x: Array, times: int) -> Array:
    """Ties go away from zero."""
    return np.asarray(np.sign(x) * (abs(x) + (1 << times >> 1) >> times))


def _doubled(x: Array, times: int, most: int = _MOST) -> Array:
    return np.asarray(np.clip(x << times, -most - 1, most))


def exp_of_negative(x: Array, whole_bits: int = 5, width: int = 32) -> Array:
    """To Q0: a series around -1/8 for the last quarter, and a factor for each bit above it."""
    times, most = partial(_times, width=width), 2 ** (width - 1) - 1
    quarter = in_q(whole_bits, 1 / 4, width)
    last = x % quarter - quarter
    d = (last << whole_bits) + in_q(0, 1 / 8, width)
    square = times(d, d)
    higher = times(_halved(times(square, square), 2) + times(square, d), in_q(0, 1 / 3, width))
    centre = in_q(0, math.exp(-1 / 8), width)
    y = np.minimum(centre + times(centre, d + _halved(higher + square, 1)), most)
    for bit in range(min(whole_bits, 5) + 2):
        factor = in_q(0, math.exp(-(2**bit) / 4), width)
        y = np.where((last - x) & quarter << bit, times(y, factor), y)
    return np.where(x == 0, most, np.where(x < -128 * quarter, 0, y))


def _gate_inverse(x: Array, whole_bits: int) -> Array:
    """Return 2 / (1 + exp(-abs(x))) in Q2 and 16 bits, by three rounds of Newton's method."""
    times = partial(_times, width=16)
    half = exp_of_negative(-abs(x), whole_bits, 16) + 2**15 >> 1
    y = times(half, in_q(2, -32 / 17, 16)) + in_q(2, 48 / 17, 16)
    for _ in range(3):
        y = y + (times(y, in_q(2, 1, 16) - times(half, y)) << 2)
    return y


@cache
def gate_logistic() -> Array:
    """An LSTM's, from Q3 to Q0, for every int16 from the least up."""
    x = np.arange(-(2**15), 2**15)
    y = _doubled(_gate_inverse(x, 3), 1, 2**15 - 1)
    return np.select([x > 0, x < 0], [y, 2**15 - 1 - y], 2**14).astype(np.int16)


@cache
def gate_tanh(whole_bits: int) -> Array:
    """As `gate_logistic`. With one more whole bit, the same integers are twice x."""
    x = np.arange(-(2**15), 2**15)
    y = _doubled(_gate_inverse(x, whole_bits + 1) - in_q(2, 1, 16), 2, 2**15 - 1)
    return np.asarray(np.sign(x) * y, np.int16)


def _inverse_root(steps: Array, factor: float) -> Array:
    """Return factor / sqrt(steps), for 1 to 255 steps, by five rounds of Newton's method in Q3."""
    pairs = (31 - np.frexp(steps)[1].astype(np.int64)) // 2 - 1
    half = _halved(steps << 2 * pairs >> 1, 1)
    y = np.full_like(steps, in_q(3, 1))
    for _ in range(5):
        cube = _doubled(_times(_times(y, y), y), 6)
        y = _doubled(_times(in_q(3, 1.5), y) - _times(half, cube), 3)
    y = _times(y, in_q(0, math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    y, shift = np.where(steps > 1, y, _MOST), np.minimum(pairs - 11, 0) * (steps > 1)
    multiplier, exponent = multiplier_and_shift(factor)
    return rescale(rescale(1, y, shift + 20), multiplier, exponent - 20)


def _hard_swish(steps: Array, scale: float, result_scale: float) -> Array:
    """It works in 16 bits, on steps that are 128 times as fine."""

    def times(x: Array, factor: np.float32) -> tuple[Array, int]:
        multiplier, exponent = multiplier_and_shift(float(factor))
        short = min(multiplier + 2**15 >> 16, 2**15 - 1)
        return _times(_doubled(x, max(exponent - 1, 0), 2**15 - 1), short, 16), exponent

    fine, fine_scale = steps << 7, np.float32(scale) / np.float32(128)
    line, line_exponent = times(fine, fine_scale / np.float32(result_scale))
    if line_exponent > 0:
        raise Unknown("LiteRT does not run it with so fine a scale for its result")
    gate, exponent = times(fine, fine_scale / np.float32(3 / 2**15))
    gate = _doubled(gate, 1, 2**15 - 1) if exponent > 0 else _halved(gate, -exponent)
    product = (gate + 2**15 >> 1) * line
    return _halved(np.sign(product) * (abs(product) >> 15), -line_exponent)


def byte_table(op: tfl.Unary) -> Array:
    """Return the stored results of an 8-bit HARD_SWISH or RSQRT, from the least operand up."""
    (given, zero_point), (made, offset) = scale_and_zero(op.input), scale_and_zero(op.output)
    steps = np.arange(256) + stored_limits(op.input)[0] - zero_point
    if isinstance(op, tfl.HardSwishOp):
        results = _hard_swish(steps, given, made)
    else:
        factor = 1 / float(np.sqrt(np.float32(given)) * np.float32(made))
        results = np.where(steps > 0, _inverse_root(steps.clip(1), factor), 255)
    return np.asarray((results + offset).clip(*stored_limits(op.output)))


def knots(function: Callable[[Array], Array], low: float, high: float, gain: float) -> Array:
    """As `numerics.lookup_table` for int16, but worked out in float64."""
    values = function(np.linspace(low, high, 1025)) * gain
    at, between = half_away(values[::2]), half_away(values[1::2])
    at[:-1] -= half_away((half_away((values[2::2] + at[:-1]) / 2) - between) / 2)
    return np.asarray(at.clip(-(2**15), 2**15 - 1), np.int16)
