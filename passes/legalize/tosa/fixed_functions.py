"""The functions that LiteRT computes in fixed point, on whole arrays, to fill tables with.

A number in Qn has n whole bits, a sign, and 31 - n bits of fraction. Arrays are int64.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.dialects.tfl.numerics import half_away, multiplier_and_shift, rescale

_MOST = 2**31 - 1


def in_q(whole_bits: int, number: float) -> int:
    return round(math.ldexp(number, 31 - whole_bits))


def _times(x: ArrayLike, y: ArrayLike) -> Array:
    return rescale(x, y, 0)


def _halved(x: Array, times: int) -> Array:
    """Ties go away from zero."""
    return np.asarray(np.sign(x) * (abs(x) + (1 << times >> 1) >> times))


def _doubled(x: Array, times: int, most: int = _MOST) -> Array:
    return np.asarray(np.clip(x << times, -most - 1, most))


def exp_of_negative(x: Array) -> Array:
    """From Q5 to Q0: a series around -1/8 for the last quarter, and a factor for each bit above."""
    quarter = in_q(5, 1 / 4)
    last = x % quarter - quarter
    d = (last << 5) + in_q(0, 1 / 8)
    square = _times(d, d)
    higher = _times(_halved(_times(square, square), 2) + _times(square, d), in_q(0, 1 / 3))
    centre = in_q(0, math.exp(-1 / 8))
    y = centre + _times(centre, d + _halved(higher + square, 1))
    for bit in range(7):
        y = np.where((last - x) & quarter << bit, _times(y, in_q(0, math.exp(-(2**bit) / 4))), y)
    return np.where(x == 0, _MOST, y)


def inverse_root(steps: Array, factor: float) -> Array:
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


def hard_swish(steps: Array, scale: float, result_scale: float) -> Array:
    """It works in 16 bits, on steps that are 128 times as fine."""

    def times(x: Array, factor: np.float32) -> tuple[Array, int]:
        multiplier, exponent = multiplier_and_shift(float(factor))
        short = min(multiplier + 2**15 >> 16, 2**15 - 1)
        return _doubled(x, max(exponent - 1, 0), 2**15 - 1) * short + 2**14 >> 15, exponent

    fine, fine_scale = steps << 7, np.float32(scale) / np.float32(128)
    line, line_exponent = times(fine, fine_scale / np.float32(result_scale))
    if line_exponent > 0:
        raise Unknown("LiteRT does not run it with so fine a scale for its result")
    gate, exponent = times(fine, fine_scale / np.float32(3 / 2**15))
    gate = _doubled(gate, 1, 2**15 - 1) if exponent > 0 else _halved(gate, -exponent)
    product = (gate + 2**15 >> 1) * line
    return _halved(np.sign(product) * (abs(product) >> 15), -line_exponent)


def knots(function: Callable[[Array], Array], low: float, high: float, gain: float) -> Array:
    """As `numerics.lookup_table` for int16, but worked out in float64."""
    values = function(np.linspace(low, high, 1025)) * gain
    at, between = half_away(values[::2]), half_away(values[1::2])
    at[:-1] -= half_away((half_away((values[2::2] + at[:-1]) / 2) - between) / 2)
    return np.asarray(at.clip(-(2**15), 2**15 - 1), np.int16)
