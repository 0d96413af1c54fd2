"""LiteRT's fixed-point arithmetic, in TOSA ops that give the same bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, bits, facts, type_facts
from xtac.dialects.tfl.numerics import (
    activation_bounds,
    clamp_limits,
    multiplier_and_shift,
    scale_and_zero,
)
from xtac.passes.legalize.tosa.emitter import Tensor
from xtac.passes.legalize.tosa.ops import INT48, mode
from xtac.passes.legalize.tosa.types import TYPES, UNSIGNED_OFFSET

_HALF = 1 << 30
"""The multiplier of a power of 2."""
_LONGEST_SHIFT = 62
TABLE_FRACTION = 7
"""The bits that a 16-bit TABLE adds by interpolating."""


def offset_of(value: Value) -> int:
    """Return what is taken from the stored values of a tensor to hold them."""
    return UNSIGNED_OFFSET * (facts(value).kind == "uint8")


def zero_of(value: Value) -> int:
    """Return the held number that stands for zero."""
    return (scale_and_zero(value)[1] if facts(value).quantization else 0) - offset_of(value)


def scale_of(value: Value) -> float:
    scale = scale_and_zero(value)[0]
    if not 0 < scale < np.inf:
        raise Unknown(f"a scale is {scale}")
    return scale


def short_ratio(factors: Sequence[float], scale: float) -> float:
    """Return the product of `factors` over `scale` in float32, as some kernels work it out."""
    return float(np.prod(factors, dtype=np.float32) / np.float32(scale))


def held_kind(value: Value) -> str:
    return type_facts(TYPES[value.type]).kind


def widened(x: Tensor, zero: int = 0) -> Tensor:
    """Return x - zero in int32."""
    if zero and x.kind == "int8":
        return raw_rescale(x, [_HALF], [30], "int32", zeros=(zero, 0))
    return x.cast("int32") - zero


def saturated(x: Tensor, kind: str) -> Tensor:
    limit = 1 << bits(kind) - 1
    return x.clamp(-limit, limit - 1).cast(kind)


def raw_rescale(
    x: Tensor,
    multipliers: Sequence[int],
    shifts: Sequence[int],
    kind: str,
    *,
    zeros: tuple[int, int] = (0, 0),
    twice: bool = False,
) -> Tensor:
    """Return (x - zero) * multiplier >> shift + zero, rounded and saturated."""
    t, is_wide = x.t, x.kind == INT48
    if not 2 <= min(shifts) <= max(shifts) <= _LONGEST_SHIFT:
        raise Unknown("the ratio of its scales is beyond what TOSA rescales by")
    factors = t.const(multipliers, "int16" if is_wide else "int32"), t.const(shifts, "int8")
    ends = zip(zeros, (x.kind, kind), strict=True)
    return t.make(
        "rescale",
        x,
        *factors,
        *(t.const([zero], "int8" if end == "uint8" else end) for zero, end in ends),
        kind=kind,
        scale32=not is_wide,
        rounding_mode=mode("rounding_mode", "DOUBLE_ROUND" if twice else "SINGLE_ROUND"),
        per_channel=len(shifts) > 1,
        input_unsigned=x.kind == "uint8",
        output_unsigned=kind == "uint8",
    )


def multiplied(
    x: Tensor,
    factors: Sequence[tuple[int, int]],
    kind: str = "int32",
    *,
    zeros: tuple[int, int] = (0, 0),
    largest: float | None = None,
    once: bool = False,
) -> Tensor:
    """As `numerics.rescale` of x - zero, plus a zero, with one factor or one for each channel.

    `largest` bounds x - zero, where its type does not. With `once`, only the product is rounded.
    """
    if zeros[0] and x.kind != "int8":  # Only 8 bits have a zero point in TOSA.
        x, zeros, largest = widened(x, zeros[0]), (0, zeros[1]), largest or 2 ** bits(x.kind)
    if zeros[1] and kind != "int8":
        wide = multiplied(x, factors, zeros=(zeros[0], 0), largest=largest, once=once)
        return saturated(wide + zeros[1], kind)
    multipliers = [m for m, _ in factors]
    shifts = [31 - s if m else _LONGEST_SHIFT for m, s in factors]
    if x.kind == INT48:  # LiteRT keeps 15 bits of the multiplier, and rounds once.
        short = [min(m + (1 << 15) >> 16, 0x7FFF) for m in multipliers]
        return raw_rescale(x, short, [n - 16 for n in shifts], kind, zeros=zeros)
    largest = largest or (255 if x.kind == "int8" else 2 ** (bits(x.kind) - 1))
    if min(shifts) < 32 and largest >= 2.0 ** (min(shifts) - 1):  # TOSA's result is undefined then.
        if largest * 2.0 ** (31 - min(shifts)) > 2**31 or len(shifts) > 1:
            raise Unknown("the ratio of its scales can overflow 32 bits")
        product = x.t.each("mul", widened(x, zeros[0]) << 31 - shifts[0], multipliers[0], shift=31)
        return saturated(product + zeros[1], kind)
    twice = max(shifts) > 31 and not once
    if not twice or "doubleround" in x.t.environment.features:
        return raw_rescale(x, multipliers, shifts, kind, zeros=zeros, twice=twice)
    first, rest = [min(n, 31) for n in shifts], [max(n - 31, 0) for n in shifts]
    x = raw_rescale(x, multipliers, first, "int32", zeros=(zeros[0], 0))
    # One less, where it is negative and shifted further, takes a tie away from zero.
    x = x + ((x >> 31) & np.squeeze(-np.sign(rest)))
    if largest >= 2**29 and min(rest) < 2:
        return saturated(x.shifted_right(np.squeeze(rest)) + zeros[1], kind)
    return raw_rescale(x, [_HALF] * len(rest), [30 + n for n in rest], kind, zeros=(0, zeros[1]))


def scaled(x: Tensor, factor: float, zero: int = 0, largest: float | None = None) -> Tensor:
    """Return (x - zero) * factor in int32."""
    return multiplied(x, [multiplier_and_shift(factor)], zeros=(zero, 0), largest=largest)


def as_result(
    op: tfl.LiteOp, x: Tensor, *factors: float, zero: int = 0, largest: float | None = None
) -> Tensor:
    """Return (x - zero) * factors as the result of `op`: at its zero point, and activated."""
    result, pairs = op.results[0], [multiplier_and_shift(factor) for factor in factors]
    zeros = zero, zero_of(result)
    return activated(op, multiplied(x, pairs, held_kind(result), zeros=zeros, largest=largest))


def activated(op: tfl.LiteOp, x: Tensor) -> Tensor:
    """Clamp the held result of `op`, of any type, as a RELU or a fused activation does."""
    result = op.results[0]
    low, high = activation_bounds(op) if facts(result).quantization else clamp_limits(op)
    return x.clamp(low - offset_of(result), high - offset_of(result))


def shifted_away(x: Tensor, places: int) -> Tensor:
    """Return x / 2 ** places, with ties away from zero."""
    return (x + (x >> 31)).shifted_right(places) if places else x


def from_bytes(parts: Sequence[Tensor]) -> Tensor:
    """Return the int32 that has these int8 bytes, from the lowest up."""
    *low, top = (x.cast("int32") for x in parts)
    for byte in reversed(low):
        top = top << 8 | byte & 0xFF
    return top


def looked_up(x: Tensor, table: Array) -> Tensor:
    """As `numerics.look_up`. A table of int32, for an int8 x, is one table for each byte."""
    t = x.t
    if table.dtype == np.int32:
        planes = table.astype("<i4").view(np.int8).reshape(-1, 4).T
        return from_bytes([looked_up(x, plane) for plane in planes])
    if x.kind == "int8":
        return t.make("table", x, t.const(table, "int8"))
    if abs(np.diff(table.astype(int)) + 0.5).max() > 2**15:
        raise Unknown("its table is too steep for TOSA to interpolate")
    fine = t.make("table", x, t.const(table, "int16"), kind="int32")
    return raw_rescale(fine, [_HALF], [30 + TABLE_FRACTION], "int16")
