"""What it takes to compute on quantized integers as LiteRT's kernels do.

Lowerings, kernels and rules share these. Each raises `Unknown` where it has no answer, which in a
pattern or a rule is a decline.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts, numpy_dtype, uniform
from xtac.dialects.tensors import scales as scales
from xtac.dialects.tensors import zero_points as zero_points
from xtac.dialects.tfl.fixed_point import clamp_limits as clamp_limits
from xtac.dialects.tfl.quantization import half_away as half_away

_SEGMENTS = 512
"""A table for 16 bits has so many straight pieces."""


def scale_and_zero(value: Value) -> tuple[float, int]:
    """Return the quantization of a tensor that has one scale."""
    found = uniform(value)
    if found is None or len(found.scales) != 1:
        has_some = facts(value).quantization is not None
        raise Unknown("a tensor has several scales" if has_some else "a tensor is not quantized")
    return found.scales[0], found.zero_points[0]


def stored_limits(value: Value) -> tuple[int, int]:
    """Return the least and the greatest integer that a quantized tensor can hold."""
    found = facts(value).quantization
    if found is None:
        raise Unknown("a tensor is not quantized")
    return found.storage.limits


def multiplier_and_shift(factor: float) -> tuple[int, int]:
    """Return the m and s of factor = m * 2 ** (s - 31), where m has 31 bits.

    A factor so small that every product would be shifted out gives 0 and 0.
    """
    if not 0 <= factor < math.inf:
        raise Unknown("the ratio of the scales overflows")
    fraction, exponent = math.frexp(factor)
    digits = math.floor(fraction * 2**31 + 0.5)
    digits, exponent = (2**30, exponent + 1) if digits == 2**31 else (digits, exponent)
    return (digits, exponent) if exponent >= -31 else (0, 0)


def rescale(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """Return x * multiplier * 2 ** (shift - 31) as int64, for sums of 32 bits. All broadcast.

    It rounds twice, as the reference kernels do: the product with ties upwards, and then the
    shift with ties away from zero.
    """
    left, right = (np.maximum(sign * np.asarray(shift, np.int64), 0) for sign in (1, -1))
    product = (np.asarray(x, np.int64) << left) * np.asarray(multiplier, np.int64) + 2**30 >> 31
    return np.asarray(product + (1 << right >> 1) - ((product < 0) & (right > 0)) >> right)


def layer_factors(op: tfl.LiteOp) -> tuple[float, ...]:
    """Return what takes the sums of a convolution or FULLY_CONNECTED to its result's scale.

    There is one for each scale of the weights, which are the second operand.
    """
    source = op.input if isinstance(op, tfl.TransposeConvOp) else op.operands[0]
    given, made = scale_and_zero(source)[0], scale_and_zero(op.results[0])[0]
    if not (weights := scales(op.operands[1])) or not made:
        raise Unknown("the result's scale is 0" if weights else "the weights have no plain scales")
    is_dense = isinstance(op, tfl.FullyConnectedOp)
    if len(weights) == 1 and (is_dense or facts(source).kind == "uint8"):
        return (float(np.float32(given * weights[0])) / made,)  # These multiply in float32.
    return tuple(given * scale / made for scale in weights)


def activation_bounds(op: tfl.LiteOp) -> tuple[int, int]:
    """Return the stored values between which a RELU or a fused activation keeps the result."""
    scale, zero_point = scale_and_zero(op.results[0])
    with np.errstate(all="ignore"):
        steps = np.array(clamp_limits(op), np.float32) / np.float32(scale)
    stored = np.nan_to_num(half_away(steps)) + zero_point
    low, high = stored.clip(*stored_limits(op.results[0])).tolist()
    return int(low), int(high)


def explicit_padding(op: tfl.Window2D | tfl.Window3D) -> list[tuple[int, int]]:
    """Return what SAME or VALID adds before and after each spatial axis of the op's input.

    For a transposed convolution, that is what it crops from its whole result. The last window may
    end before the input does; the rest is then not read, and "after" is 0.
    """
    if isinstance(op, tfl.Pool):
        taps: tuple[int, ...] = op.filter_height, op.filter_width
    else:
        weights = ranked_shape(op.operands[1])
        taps = weights[:3] if isinstance(op, tfl.Window3D) else weights[1:3]
    is_transposed = isinstance(op, tfl.TransposeConvOp | tfl.Conv3DTransposeOp)
    lengths = ranked_shape(op.output if is_transposed else op.operands[0])[1:-1]
    if DYNAMIC in taps or (DYNAMIC in lengths and op.padding == "SAME"):
        raise Unknown("the padding depends on a length that is not static")
    if op.padding == "VALID":
        return [(0, 0)] * len(taps)
    axes = zip(tfl.sweeps(op, lengths, taps), lengths, strict=True)
    return [sweep.padding(length) for sweep, length in axes]


def lookup_table(function: Callable[[Array], Array], source: Value, result: Value) -> Array:
    """Return the stored results of an elementwise `function` on float32, from the least input up.

    For 8 bits there are 256. For 16 bits there are 513, which `look_up` interpolates between.
    """
    (given, offset), (made, zero_point) = scale_and_zero(source), scale_and_zero(result)
    (low, high), kind = stored_limits(source), facts(result).kind
    with np.errstate(all="ignore"):
        if high - low < 256:
            reals = np.float32(given) * np.arange(low - offset, high - offset + 1, dtype=np.float32)
            steps = np.asarray(function(reals), np.float32) * (1 / np.float32(made))
            stored = half_away(steps) + zero_point
        elif facts(source).kind == kind == "int16" and zero_point == 0:
            ends = np.float32(given) * np.array([low - offset, high - offset], np.float32)
            stored = _knots(function, ends, np.float32(made))
        else:
            raise Unknown("a table is for 8 bits, or for int16 to int16 with no zero point")
    if np.isnan(stored).any():
        raise Unknown("the function has no value for some input")
    return np.asarray(stored.clip(*stored_limits(result)), numpy_dtype(kind))


def _knots(function: Callable[[Array], Array], ends: Array, scale: np.float32) -> Array:
    """Each knot moves by half of what interpolation would be off by in the middle of its piece."""
    width = (ends[1] - ends[0]) / np.float32(_SEGMENTS)
    gain = np.float32(2**16) / (scale * np.float32(2**15 - 1) + scale * np.float32(2**15))
    places = ends[0] + np.arange(_SEGMENTS + 1, dtype=np.float32) * width
    at, between, last = (
        np.asarray(function(x), np.float32) * gain
        for x in (places, places[:-1] + width / np.float32(2), ends[1:])
    )
    knots = half_away(at[:-1])
    error = half_away((at[1:] + knots.astype(np.float32)) / np.float32(2)) - half_away(between)
    return np.concatenate([knots - half_away(error / 2), half_away(last)])


def look_up(table: Array, stored: Array) -> Array:
    """Return what a `lookup_table` gives for stored values, whose dtype says where it starts."""
    place = stored.astype(np.int64) - np.iinfo(stored.dtype).min
    if len(table) != _SEGMENTS + 1:
        return np.asarray(table[place])
    base = table[place >> 7].astype(np.int64)
    slope = table[(place >> 7) + 1] - base
    return np.asarray(base + (slope * (place & 127) + 64 >> 7), table.dtype)
