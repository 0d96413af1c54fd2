"""SOFTMAX, in floats and as LiteRT's reference kernels do it in fixed point."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, bits
from xtac.dialects.tfl.fixed_functions import exp_of_negative, in_q, knots
from xtac.dialects.tfl.numerics import multiplier_and_shift, rescale
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.floats import quotient
from xtac.passes.legalize.tosa.integers import (
    held_kind,
    looked_up,
    saturated,
    scale_of,
    scaled,
    zero_of,
)
from xtac.passes.legalize.tosa.lowering import in_bits, in_float, lowers

_SUM_BITS = 12
"""The whole bits of the sum of 8-bit exponentials."""


@lowers(tfl.SoftmaxOp, when=in_float)
def softmax(op: tfl.SoftmaxOp, t: Emitter) -> Tensor:
    x = t.of(op.input)
    powers = ((x - x.reduce("max", -1)) * op.beta).through("exp")
    return quotient(powers, powers.reduce("sum", -1))


def _below_greatest(op: tfl.SoftmaxOp, t: Emitter) -> Tensor:
    x = t.of(op.input).cast("int32")
    return x - x.reduce("max", -1)


def _times(x: Tensor, y: Tensor | int) -> Tensor:
    return x.t.each("mul", x, y, shift=31)


def _inverse(x: Tensor) -> Tensor:
    """Return 1 / (2 * x) for x from 1/2 to 1, both in Q0, by three rounds of Newton's method."""
    y = _times(x, in_q(2, -32 / 17)) + in_q(2, 48 / 17)
    for _ in range(3):
        y = y + (_times(y, in_q(2, 1) - _times(x, y)) << 2)
    return y.at_most(2**30 - 1) + y.at_most(2**30)  # Twice y, saturated.


def _exponentials(op: tfl.SoftmaxOp) -> Array:
    """Return them in Q0, from 255 steps below the greatest up. What Q5 cannot hold gives 0."""
    multiplier, shift = multiplier_and_shift(min(op.beta * scale_of(op.input) * 2**26, 2**31 - 1))
    if shift < 0 or not multiplier:
        raise Unknown("LiteRT does not run it with so small a product of beta and scale")
    steps, reach = np.arange(-255, 1), 31 * 2**26 >> shift
    powers = exp_of_negative(rescale(steps.clip(-reach), multiplier, shift))
    return np.where(steps < -reach, 0, powers).astype(np.int32)


def _limited_sum(terms: Tensor) -> Tensor:
    """4096 terms could overflow. From a sum of 1024 on, every 8-bit result is 0."""
    if terms.shape[-1] < 2**_SUM_BITS:
        return terms.reduce("sum", -1)
    high, low = (part.reduce("sum", -1) for part in (terms >> 10, terms & 1023))
    return (high.at_most(2**19) << 10) + low


@lowers(tfl.SoftmaxOp, when=in_bits(8))
def narrow_softmax(op: tfl.SoftmaxOp, t: Emitter) -> Tensor:
    kind = held_kind(op.output)
    width, least = bits(kind), -(1 << bits(kind) - 1)
    if zero_of(op.output) != least or not math.isclose(
        scale_of(op.output), 2**-width, rel_tol=1e-2
    ):
        raise Unknown(f"its result does not go from 0 to 1 in steps of 2 ** -{width}")
    steps = _below_greatest(op, t)
    if steps.shape[-1] >= (2**20 if width == 8 else 2**_SUM_BITS):
        raise Unknown(f"the sum of a row of {steps.shape[-1]} can overflow")
    powers = looked_up((steps + 127).cast("int8"), _exponentials(op))
    total = _limited_sum(powers.shifted_right(_SUM_BITS))
    room = total.through("clz")
    shares = _times(powers, _inverse(total << room - 1))
    # The whole shift may pass 31, so the last place, which rounds, is taken apart.
    places = (_SUM_BITS + 30 - width - room).at_most(31)
    return saturated((shares >> places).shifted_right(1) + least, kind)


@lowers(tfl.SoftmaxOp, when=in_bits(16))
def wide_softmax(op: tfl.SoftmaxOp, t: Emitter) -> Tensor:
    """One table has exp from -10 to 0, and another 1 / x from 1 to 2."""
    steps = _below_greatest(op, t)
    if held_kind(op.output) != "int16" or steps.shape[-1] > 2**16:
        raise Unknown("its result is not int16, or the sum of a row can overflow")
    factor = float(np.float32(scale_of(op.input)) * np.float32(op.beta)) / (10 / 65535)
    place = saturated(scaled(steps, factor, largest=2**16) + 32767, "int16")
    powers = looked_up(place, knots(np.exp, -10, 0, 2**15)).cast("int32")
    total = powers.reduce("sum", -1)
    room = total.through("clz")
    place = saturated((total << room - 1).shifted_right(14) - 3 * 2**15, "int16")
    inverse = looked_up(place, knots(np.reciprocal, 1, 2, 2**15)).cast("int32")
    return (powers * inverse).shifted_right(31 - room).clamp(0, 32767).cast("int16")
