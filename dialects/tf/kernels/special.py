"""The error, gamma and Bessel functions, which StableHLO lacks, as series."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import (
    absolute,
    exp,
    floor,
    log,
    log1p,
    minimum,
    sign,
    sqrt,
)
from xtac.dialects.tf.kernels.movement import expand
from xtac.dialects.tf.kernels.sums import reduce
from xtac.dialects.tf.kernels.tensor import Tensor, constant, convert, unary, where, widened

_ERFC_ENDS_AT = 26.0  # Beyond it, erfc is below the smallest double.
_LEAST_T = 2 / (2 + _ERFC_ENDS_AT)


@cache
def _erfc_series(degree: int) -> list[float]:
    """Fit p in erfc(z) = t * exp(p(t) - z * z), where t = 2 / (2 + z), on Chebyshev's basis."""

    def p(u: float) -> float:
        t = _LEAST_T + (u + 1) * (1 - _LEAST_T) / 2
        z = 2 / t - 2
        return math.log(math.erfc(z) / t) + z * z

    fit: Any = np.polynomial.chebyshev.chebinterpolate
    return [round(float(c), 14) for c in fit(np.vectorize(p), degree)]


def _erfc_of_positive(z: Tensor) -> Tensor:
    """StableHLO has no error function."""
    t = 2 / (2 + minimum(z, _ERFC_ENDS_AT))
    u = (t - _LEAST_T) * (2 / (1 - _LEAST_T)) - 1
    first, *rest = _erfc_series(22 if z.dtype.itemsize > 4 else 9)
    twice, b1, b2 = u * 2, constant(0, z.dtype), constant(0, z.dtype)
    for c in reversed(rest):
        b1, b2 = twice * b1 - b2 + c, b1
    return t * exp(u * b1 - b2 + first - z * z)


@defines("Erfc")
def erfc(x: Tensor) -> Tensor:
    tail = _erfc_of_positive(absolute(widened(x)))
    return convert(where(x < 0, 2 - tail, tail), x.dtype)


@defines("Erf")
def erf(x: Tensor) -> Tensor:
    z = widened(x)
    # Near 0, subtracting from 1 would lose the digits, and Taylor's series is short.
    square, series = z * z, constant(0, z.dtype)
    for n in reversed(range(9 if z.dtype.itemsize > 4 else 5)):
        series = series * square + (-1) ** n * 2 / (
            math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)
        )
    far = sign(z) * (1 - _erfc_of_positive(absolute(z)))
    return convert(where(square < 1 / 16, z * series, far), x.dtype)


@defines("Erfinv")
def erfinv(given: Tensor) -> Tensor:
    """Winitzki's estimate is right to three digits, and each of Halley's steps triples those."""
    y = absolute(widened(given))
    logs, a = -log1p(-y) - log1p(y), 0.147
    middle = 2 / (math.pi * a) - logs / 2
    x = sqrt(sqrt(middle * middle + logs / a) - middle)
    x = where(y < 0.05, y * (math.sqrt(math.pi) / 2), x)  # There the estimate cancels.
    for _ in range(y.dtype.itemsize // 4):
        excess = where(y < 0.5, erf(x) - y, (1 - y) - _erfc_of_positive(x))
        x = x - excess / (2 / math.sqrt(math.pi) * exp(-x * x) + x * excess)
    return sign(given) * convert(where(y.equals(1), math.inf, x), given.dtype)


defines("Ndtri")(lambda p: erfinv(2 * p - 1) * math.sqrt(2))

_SHIFT = 8  # From here on, Stirling's series is exact to a double's digits.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _stirling(z: Tensor, divisors: list[int]) -> Tensor:
    """Return the sum over k of B(2k) / (divisor(k) * z^(2k))."""
    total, inverse = constant(0, z.dtype), 1 / (z * z)
    for bernoulli, divisor in reversed(list(zip(_BERNOULLI, divisors, strict=True))):
        total = (total + bernoulli / divisor) * inverse
    return total


def _angle(x: Tensor) -> Tensor:
    return (x - floor(x)) * math.pi


@defines("Lgamma")
def log_gamma(given: Tensor) -> Tensor:
    """Below 1/2 by reflection, and below `_SHIFT` by gamma(z + 1) = z * gamma(z)."""
    x = widened(given)
    z = where(x < 0.5, 1 - x, x)
    small, product = minimum(z, _SHIFT), constant(1, x.dtype)
    for i in range(_SHIFT):
        product = product * ((small + i) / _SHIFT)  # Scaled, so that float16 holds it.
    shifted = where(z < _SHIFT, log(product) + _SHIFT * math.log(_SHIFT), 0)
    z = where(z < _SHIFT, z + _SHIFT, z)
    series = _stirling(z, [2 * k * (2 * k - 1) for k in range(1, 8)]) * z
    y = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series - shifted
    reflected = math.log(math.pi) - log(absolute(unary("sine", _angle(absolute(x))))) - y
    return convert(where(x < 0.5, reflected, y), given.dtype)


@defines("Digamma")
def digamma(given: Tensor) -> Tensor:
    x = widened(given)
    z = where(x < 0.5, 1 - x, x)
    y = log(z + _SHIFT) - 0.5 / (z + _SHIFT) - _stirling(z + _SHIFT, [2 * k for k in range(1, 8)])
    for i in range(_SHIFT):
        y = y - 1 / (z + i)
    return convert(where(x < 0.5, y - math.pi / unary("tan", _angle(x)), y), given.dtype)


_NODES = (np.arange(32) + 0.5) * (math.pi / 32)
_BESSEL_IS_FAR = 40  # The midpoint rule is exact to a double's digits below, and the series above.


def _scaled_bessel(order: int, given: Tensor) -> Tensor:
    """I(x) / exp(|x|), where I(x) / x^order is the mean of sin(t)^(2 order) * exp(x * cos(t))."""
    x = absolute(widened(given))
    powers = exp(expand(x, x.rank) * constant(np.cos(_NODES) - 1, x.dtype))
    near = reduce("add", powers * constant(np.sin(_NODES) ** (2 * order) / 32, x.dtype), [-1])
    far = constant(1, x.dtype)
    for k in range(12, 0, -1):
        far = 1 + far * (((2 * k - 1) ** 2 - 4 * order) / (8 * k)) / x
    y = where(x < _BESSEL_IS_FAR, near * x if order else near, far / sqrt(x) / math.sqrt(math.tau))
    return convert(y, given.dtype) * (sign(given) if order else 1)


def _bessel(order: int) -> None:
    defines(f"BesselI{order}e")(lambda x: _scaled_bessel(order, x))
    defines(f"BesselI{order}")(lambda x: _scaled_bessel(order, x) * exp(absolute(x)))


_bessel(0)
_bessel(1)
