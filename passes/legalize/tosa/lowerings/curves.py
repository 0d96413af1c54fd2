"""Functions of one quantized number, as tables."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.tensors import Array, facts
from xtac.dialects.tfl.fixed_functions import byte_table
from xtac.dialects.tfl.numerics import half_away, lookup_table, scale_and_zero, stored_limits
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import looked_up, offset_of, scale_of
from xtac.passes.legalize.tosa.lowering import in_bits, lowers

_SIGMOID_STEPS = 24
"""The 16-bit kernels know the logistic function at every 24th, up to 255 of them."""


def _real_limit(op: tfl.Unary, end: int) -> np.float32:
    scale, zero = scale_and_zero(op.output)
    return np.float32(stored_limits(op.output)[end] - zero) * np.float32(scale)


def _function(op: tfl.Unary) -> Callable[[Array], Array]:
    if isinstance(op, tfl.LogOp | tfl.RsqrtOp):
        beyond = _real_limit(op, isinstance(op, tfl.RsqrtOp))
        return lambda x: np.where(x > 0, kernels[op](op, x), beyond)
    return lambda x: np.asarray(kernels[op](op, x))


def _tabulated(op: tfl.Unary, t: Emitter) -> Tensor:
    table = lookup_table(_function(op), op.input, op.output)
    x = t.of(op.input)
    return looked_up(x, (table.astype(int) - offset_of(op.output)).astype(x.kind))


@lowers(tfl.EluOp, tfl.ExpOp, tfl.GeluOp, tfl.LogOp, tfl.LogisticOp, tfl.TanhOp, when=in_bits(8))
def table(op: tfl.Unary, t: Emitter) -> Tensor:
    return _tabulated(op, t)


@lowers(tfl.ExpOp, tfl.GeluOp, tfl.LogOp, tfl.RsqrtOp, when=in_bits(16))
def interpolated_table(op: tfl.Unary, t: Emitter) -> Tensor:
    return _tabulated(op, t)


@lowers(tfl.HardSwishOp, tfl.RsqrtOp, when=in_bits(8))
def fixed_point_table(op: tfl.Unary, t: Emitter) -> Tensor:
    return looked_up(t.of(op.input), (byte_table(op) - offset_of(op.output)).astype(np.int8))


def _sigmoid_table() -> Array:
    """Each knot is raised by half of what its piece would lie below the curve. The last is 1."""
    curve = 2**16 / (1 + np.exp(-np.arange(-1, 512) / (2 * _SIGMOID_STEPS)))
    at, below, above = curve[1::2], curve[:-1:2], curve[2::2]
    knots = half_away(at + (2 * at - below - above) / 4)
    return np.append(knots[:-1], 2**16 - 1).astype(np.int32)


@lowers(tfl.LogisticOp, tfl.TanhOp, when=in_bits(16))
def wide_sigmoid(op: tfl.Unary, t: Emitter) -> Tensor:
    """tanh(x) = 2 * logistic(2 * x) - 1, and both are symmetric."""
    if facts(op.output).kind != "int16" or abs(math.log2(scale_of(op.output)) + 15) > 1e-3:
        raise Unknown("LiteRT gives the result only in int16, at a scale of 2 ** -15")
    factor = scale_of(op.input) * _SIGMOID_STEPS * 512
    if not 2**-16 < factor < 2**15:
        raise Unknown("the scale of its operand is beyond what LiteRT's kernel takes")
    shift = max(math.floor(math.log2(32767 / factor)), 0)
    x = (t.of(op.input).cast("int32") * int(factor * 2**shift)).shifted_right(shift)
    places, knots = 9 if isinstance(op, tfl.LogisticOp) else 8, _sigmoid_table()
    last = (2**16 - 2 if places == 9 else 2**16 - 1) << places
    piece = abs(x) >> places
    index = (piece.at_most(255) - 128).cast("int8")
    slopes = np.diff(knots, append=knots[-1]).astype(np.int32)
    y = (looked_up(index, knots) << places) + looked_up(index, slopes) * (abs(x) & 2**places - 1)
    y = (piece >= 255).choose(last, y)
    if places == 9:
        return ((x < 0).choose(2**25 + 511 - y, y + 512) >> 10).cast("int16")
    return ((x < 0).choose(2**23 + 127 - y, y + (128 - 2**23)) >> 8).cast("int16")
