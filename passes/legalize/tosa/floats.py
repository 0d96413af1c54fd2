"""Division and rounding, which TOSA lacks, from products and FLOOR."""

from __future__ import annotations

import math

import numpy as np

from xtac.passes.legalize.tosa.emitter import Tensor

_DIGITS = 24


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Veltkamp's split: two floats of 12 bits, so that their products are exact."""
    wide = x * 4097.0
    high = wide - (wide - x)
    return high, x - high


def quotient(x: Tensor, y: Tensor) -> Tensor:
    """Return x / y to within two units in the last place."""
    magnitudes = None if y.array is None else abs(y.array[y.array != 0])
    if magnitudes is not None and ((magnitudes > 2.0**-126) & (magnitudes < 2.0**126)).all():
        with np.errstate(divide="ignore"):
            return x * (np.float32(1) / np.asarray(y.array, np.float32))
    return x * y.through("reciprocal")


def rounded_quotient(x: Tensor, y: Tensor) -> Tensor:
    """Return x / y as a divider rounds it, so that a whole quotient is whole.

    The rough quotient is mended by its exact remainder, unless that overflows.
    """
    inverse = y.through("reciprocal")
    rough = x * inverse
    (a, b), (c, d), product = _halves(rough), _halves(y), rough * y
    remainder = (x - product) - (a * c - product + a * d + b * c + b * d)
    mended = rough + remainder * inverse
    return (abs(mended) < math.inf).choose(mended, rough)


def steps_of(x: Tensor, scale: float, width: int) -> Tensor:
    """Return round(x / scale) as C has it in float32, for results of `width` bits and a sign.

    A product with the reciprocal finds the nearest tie, and the exact remainder the side of it.
    """
    size = abs(x).clamp(0, scale * 2.0**width)
    tie = (size * (1 / scale)).through("floor") + 0.5
    remainder, left = size, scale
    while left:  # Each piece is short enough for its product with the tie to be exact.
        unit = 2.0 ** (math.frexp(left)[1] - (_DIGITS - width - 2))
        piece = left // unit * unit
        remainder, left = remainder - tie * piece, left - piece
    steps = tie + (tie + remainder * (1 / scale) >= tie).choose(0.5, -0.5)
    return (x < 0).choose(-steps, steps)


def half_away(x: Tensor) -> Tensor:
    """As C's `round`."""
    size = abs(x)
    whole = size.through("floor")
    whole = (size - whole >= 0.5).choose(whole + 1, whole)
    return (x < 0).choose(-whole, whole)


def towards_zero(x: Tensor) -> Tensor:
    return (x < 0).choose(x.through("ceil"), x.through("floor"))


def square_root(x: Tensor) -> Tensor:
    """It is right at 0 and at infinity, where x * rsqrt(x) is not."""
    return x.through("rsqrt").through("reciprocal")
