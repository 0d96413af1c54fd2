"""The least and the greatest result that LiteRT's kernels give for quantized tensors, bit for bit.

A fast kernel has a vector loop and a scalar one for the elements that are left over, and the two
may round differently. So one number can have two results, by its place in the tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Flag, auto
from functools import reduce
from typing import NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.numerics import (
    activation_bounds,
    half_away,
    multiplier_and_shift,
    rescale,
    scale_and_zero,
    stored_limits,
)

MOST_STEPS = 2.0**31 - 2**16
"""Beyond this many, QUANTIZE overflows an int32."""
MOST_NARROWED = 2**15 - 256
"""In steps. The 8-bit ADD and MUL narrow to 16 bits before they clamp."""
INTEGER_KERNELS = (tfl.QuantizeOp, tfl.AddOp, tfl.SubOp, tfl.MulOp)
_LANES = 8
_FLOATS = (np.float32, np.float64)


class Bounds(NamedTuple):
    """For each case, the least and the greatest result."""

    low: Array
    high: Array

    @classmethod
    def of(cls, *results: Array) -> Bounds:
        return cls(reduce(np.minimum, results), reduce(np.maximum, results))

    @property
    def is_certain(self) -> bool:
        return self.low is self.high or np.array_equal(self.low, self.high, equal_nan=True)

    def distances(self, other: Bounds) -> Array:
        """Return how far apart the two can be in each case."""
        return np.asarray(np.maximum(self.high - other.low, other.high - self.low))


def corners(operands: Iterable[Bounds]) -> Iterator[tuple[Array, ...]]:
    """Yield each combination of the operands' ends."""
    return itertools.product(*(x[:1] if x.is_certain else x for x in operands))


class Loops(Flag):
    """The loops of QUANTIZE or DEQUANTIZE that a tensor's elements go through."""

    VECTOR = auto()
    SCALAR = auto()
    BOTH = VECTOR | SCALAR

    @classmethod
    def of(cls, value: Value) -> Loops:
        found = facts(value)
        if found.size % _LANES == 0:
            return cls.VECTOR
        return cls.SCALAR if found.is_static and found.size < _LANES else cls.BOTH


def dequantized(stored: Array, x: Value, loops: Loops) -> Bounds:
    """Return what DEQUANTIZE makes of these values of `x`."""
    scale, zero_point = scale_and_zero(x)
    with np.errstate(all="ignore"):
        by_loop = {
            Loops.VECTOR: stored.astype(np.float32) * scale + np.float32(-zero_point * scale),
            Loops.SCALAR: ((stored.astype(np.int64) - zero_point) * scale).astype(np.float32),
        }
    return Bounds.of(*(by_loop[loop] for loop in loops))


def overflows(reals: Bounds, result: Value) -> Array:
    """Say where a QUANTIZE to `result` is given NaN, or a number that is too large for it."""
    limit = np.float64(MOST_STEPS * scale_and_zero(result)[0])
    return np.asarray(~((reals.low > -limit) & (reals.high < limit)))


def quantized(reals: Bounds, result: Value, loops: Loops) -> Bounds:
    """Return what a QUANTIZE to `result` makes of these floats. What overflows wraps, as on x86."""
    (scale, zero_point), results = scale_and_zero(result), []
    with np.errstate(all="ignore"):
        for (x,), loop in itertools.product(corners([reals]), loops):
            if loop is Loops.VECTOR:
                steps = np.rint(x.astype(np.float32) * np.float32(1 / scale)).astype(np.float64)
            else:
                steps = half_away(x.astype(np.float64) / scale)
            whole = np.where(np.abs(steps) < 2**31, steps, -(2**31)).astype(np.int64) + zero_point
            results.append(whole.astype(np.int32).astype(np.int64).clip(*stored_limits(result)))
    return Bounds.of(*results)


def tabulated(reals: Bounds, result: Value) -> Bounds:
    """Return what a kernel's table holds for these floats. It rounds like neither of the loops."""
    scale, zero_point = scale_and_zero(result)
    steps = (half_away(x.astype(np.float32) * (1 / np.float32(scale))) for x in reals)
    return Bounds(*((y + zero_point).clip(*stored_limits(result)).astype(np.int64) for y in steps))


def _scaled(x: Array, factor: float, ties_may_rise: bool = False) -> list[Array]:
    """Multiply as the kernels do, rounding twice. Some of them round a negative tie upwards."""
    digits, exponent = multiplier_and_shift(factor)
    if int(np.abs(x).max()) * 2.0**exponent >= 2**31:
        raise Unknown("the integer kernel overflows")
    results = [rescale(x, digits, exponent)]
    if exponent < 0 and ties_may_rise:
        results.append(rescale(x, digits, 0) + (1 << -exponent - 1) >> -exponent)
    return results


def _sums(op: tfl.LiteOp, steps: Sequence[Array]) -> list[Array]:
    """Each operand first comes to a finer scale, which each kernel rounds its own way."""
    is_wide = facts(op.results[0]).kind == "int16"
    bits, scales = 15 if is_wide else 20, [scale_and_zero(x)[0] for x in op.operands]
    unit, low, high = 2 * max(scales), np.int64(0), np.int64(0)
    signs = 1, -1 if isinstance(op, tfl.SubOp) else 1
    for x, scale, sign in zip(steps, scales, signs, strict=True):
        digits, exponent = multiplier_and_shift(scale / unit)
        term, shift = sign * x * digits, 31 - bits - exponent
        low, high = low + (term >> shift), high - (-term >> shift)
    factor = unit / 2**bits / scale_and_zero(op.results[0])[0]
    if factor >= 1:
        raise Unknown("the integer kernel overflows")
    return [y for total in (low, high) for y in _scaled(np.asarray(total), factor, is_wide)]


def integer_results(op: tfl.LiteOp, operands: Sequence[Bounds]) -> Bounds:
    """Return what one of `INTEGER_KERNELS` makes of these stored values. Raises `Unknown`."""
    (result,), results = op.results, []
    scales, zero_points = zip(*map(scale_and_zero, (*op.operands, result)), strict=True)
    for stored in corners(operands):
        steps = [x.astype(np.int64) - zero for x, zero in zip(stored, zero_points, strict=False)]
        if isinstance(op, tfl.QuantizeOp):
            results += _scaled(steps[0], scales[0] / scales[1], ties_may_rise=True)
        elif isinstance(op, tfl.MulOp):
            # Some versions work the factor out in float32.
            with np.errstate(all="ignore"):
                factors = {float(kind(scales[0]) * scales[1] / scales[2]) for kind in _FLOATS}
            results += [y for factor in factors for y in _scaled(steps[0] * steps[1], factor)]
        else:
            results += _sums(op, steps)
    low, high = (x + zero_points[-1] for x in Bounds.of(*results))
    is_narrowed = isinstance(op, tfl.Arithmetic) and facts(result).kind != "int16"
    if is_narrowed and max(-low.min(), high.max()) > MOST_NARROWED:
        raise Unknown("the result can be so far out of range that the integer kernel wraps")
    ends = activation_bounds(op)
    return Bounds(low.clip(*ends), high.clip(*ends))


def followed(value: Value, given: Mapping[Value, Array]) -> Bounds:
    """Return what `value` holds, which `INTEGER_KERNELS` compute from constants and `given`."""
    known = {x: Bounds.of(stored) for x, stored in given.items()}

    def bounds(x: Value) -> Bounds:
        if x not in known and (stored := constant_array(x)) is not None:
            known[x] = Bounds.of(stored)
        elif x not in known:
            assert isinstance(x.owner, INTEGER_KERNELS)
            known[x] = integer_results(x.owner, [*map(bounds, x.owner.operands)])
        return known[x]

    return bounds(value)
