"""Rules that run an int8 op in float, with the very bits of its fixed-point kernel.

Such a kernel is close to its formula, so a result differs only where it is all but halfway between
two steps. A gain and an offset are fitted that settle each of those as the kernel does, and are
then checked on every value that the operands can hold.
"""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.fixed_functions import byte_table
from xtac.dialects.tfl.numerics import multiplier_and_shift, rescale, scale_and_zero
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import require_int8, require_whole_numbers
from xtac.passes.rewrites.reasoning.roundings import Bounds, Loops, dequantized, quantized

_STORED = np.arange(-128, 128)
_EPSILON = float(np.finfo(np.float32).eps)
_OFFSETS = sorted(np.arange(-16, 17) / 1024, key=abs)
"""In steps of the result."""
_WIDEST_GAIN = 1e-3
_SCALES = 2.0**-30, 2.0**30
"""Between these, no float here is subnormal or infinite."""
_NO_FIT = "no gain settles every near tie as the integer kernel does"


def _require_plain(op: tfl.LiteOp, b: Builder) -> None:
    require_int8(op)
    require_whole_numbers(b)
    for scale, _ in map(scale_and_zero, (*op.operands, *op.results)):
        if not _SCALES[0] < scale < _SCALES[1]:
            raise Unknown(f"a scale is {scale:g}")


def _times(b: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.op(tfl.MulOp, x, b.constant(np.float32(factor)))


def _fitted(b: Builder, y: Value, reals: Bounds, unit: float, table: Array, result: Value) -> Value:
    """Return quantize(y * gain + offset), which is `table` where `y` is `reals`.

    The gain is close to `unit`. Raises `Unknown` if there is none.
    """
    step, zero_point = scale_and_zero(result)
    edges = np.stack([table - 0.5, table + 0.5]) - zero_point
    edges[0, table == -128], edges[1, table == 127] = -np.inf, np.inf
    steps = np.stack(reals).astype(np.float64)[:, None] * unit / step
    for offset in _OFFSETS:
        with np.errstate(divide="ignore", invalid="ignore"):
            gains = (edges - offset) / steps
        least = gains.min(1).max(initial=1 - _WIDEST_GAIN)
        most = gains.max(1).min(initial=1 + _WIDEST_GAIN)
        is_roomy = least + 4 * _EPSILON < 1 < most - 4 * _EPSILON
        gain = np.float32(unit if is_roomy else unit * (least + most) / 2)
        shift = np.float32(offset * step)
        moved = Bounds(*(end * gain + shift for end in reals))
        if least < most and (np.stack(quantized(moved, result, Loops.BOTH)) == table).all():
            y = _times(b, y, float(gain))
            y = b.op(tfl.AddOp, y, b.constant(shift)) if offset else y
            return b.quantize(y, facts(result).element)
    raise Unknown(_NO_FIT)


def _widened(low: Array, high: Array, error: Array) -> Bounds:
    """Runtimes compute a formula in different ways, each within a few roundings."""
    return Bounds((low - error).astype(np.float32), (high + error).astype(np.float32))


@rewrite(tfl.RsqrtOp, kind=Kind.EXACT, any_shape=True)
def inverse_root_in_float(op: tfl.RsqrtOp, b: Builder) -> Value | Declined:
    """rsqrt(q) = quantize(rsqrt(max(dequantize(q), least)) * gain + offset), exactly"""
    _require_plain(op, b)
    if b.range(op.input).low < 0:
        return Declined("the operand can be negative, for which LiteRT stops the model")
    (scale, zero_point), step = scale_and_zero(op.input), scale_and_zero(op.output)[0]
    if not 2**-18 < scale**0.5 * step < 2**10:
        return Declined("the result's scale is far from that of the roots")
    least, stored = np.float32((512 * step) ** -2), _STORED[zero_point + 128 :]  # 0 saturates.
    ends = dequantized(stored, op.input, Loops.BOTH)
    high, low = (np.maximum(end, least).astype(np.float64) ** -0.5 for end in ends)
    y = b.op(tfl.RsqrtOp, b.op(tfl.MaximumOp, b.dequantize(op.input), b.constant(least)))
    table = byte_table(op)[stored + 128]
    return _fitted(b, y, _widened(low, high, 4 * _EPSILON * high), 1, table, op.output)


@rewrite(tfl.HardSwishOp, kind=Kind.EXACT, any_shape=True)
def hard_swish_in_float(op: tfl.HardSwishOp, b: Builder) -> Value | Declined:
    """hard_swish(q) = quantize(hard_swish(dequantize(q)) * gain + offset), exactly"""
    _require_plain(op, b)
    scale, step = (scale_and_zero(x)[0] for x in (op.input, op.output))
    if scale < max(step / 2**7, 2**-20):
        return Declined("the operand is so fine that the kernel shifts out all of its 16 bits")
    ends = np.stack(dequantized(_STORED, op.input, Loops.BOTH)).astype(np.float64)
    curve = ends * (ends / 6 + 0.5).clip(0, 1)
    reals = _widened(curve.min(0), curve.max(0), 4 * _EPSILON * np.abs(ends[0]))
    y = b.op(tfl.HardSwishOp, b.dequantize(op.input))
    return _fitted(b, y, reals, 1, byte_table(op), op.output)


def _in_fine_steps(b: Builder, x: Value, coarsest: float) -> tuple[Value, Array]:
    """Return `x` in 64ths of the coarsest step, as the kernel rounds it, and what that can hold."""
    scale, zero_point = scale_and_zero(x)
    multiplier, shift = multiplier_and_shift(scale / (2 * coarsest))
    steps = _STORED - zero_point
    wanted = rescale(steps << 7, multiplier, shift)
    if scale == coarsest:
        factors = [64 / scale]
    else:  # The kernel rounds twice: the second time, ties go away from zero.
        second = np.float32(2.0**shift * (1 + 2**-18))
        near = (np.float32(multiplier / 2**24 * (1 + n * _EPSILON / 2)) for n in (0, 1, -1, 2, -2))
        whole = steps.astype(np.float32)
        first = next((f for f in near if (np.rint(np.rint(whole * f) * second) == wanted).all()), 0)
        if not first:
            raise Unknown(_NO_FIT)
        factors = [1 / scale, float(first), float(second)]
    y = b.dequantize(x)
    for factor in factors:
        y = b.op(tfl.RoundOp, _times(b, y, factor))
    return y, wanted


@rewrite(tfl.SquaredDifferenceOp, kind=Kind.EXACT, any_shape=True)
def squared_difference_in_float(op: tfl.SquaredDifferenceOp, b: Builder) -> Value | Declined:
    """(p - q) ** 2 = quantize((whole(p) - whole(q)) ** 2 * gain), exactly"""
    _require_plain(op, b)
    coarsest = max(scale_and_zero(x)[0] for x in op.operands)
    unit, (step, zero_point) = (coarsest / 64) ** 2, scale_and_zero(op.output)
    if unit >= step:
        return Declined("LiteRT does not run it with so fine a scale for its result")
    (lhs, left), (rhs, right) = (_in_fine_steps(b, x, coarsest) for x in op.operands)
    distances = np.flatnonzero(np.bincount(np.abs(left[:, None] - right).ravel()))
    table = (rescale(distances**2, *multiplier_and_shift(unit / step)) + zero_point).clip(max=127)
    # Both forms rise with the distance, so they agree if they do on each side of every jump.
    is_edge = (np.diff(table, prepend=-256) != 0) | (np.diff(table, append=256) != 0)
    squares = Bounds.of(distances[is_edge].astype(np.float32) ** 2)
    y = b.op(tfl.SquaredDifferenceOp, lhs, rhs)
    return _fitted(b, y, squares, unit, table[is_edge], op.output)
