"""Fourier transforms as products with small matrices."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.sums import dot_general
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.passes.rewrites.formulas.builtin import take
from xtac.passes.rewrites.formulas.complex_numbers import as_complex

_MOST_ENTRIES, _MOST_OF_A_STAGE = 64 * 64, 32 * 32
"""Of a matrix whose length can be split. Its two parts then take 32 kB, or 8."""
_LARGEST_PRIME = 89
"""Its matrices take 64 kB, by which any file may grow."""


def _roots(rows: int, columns: int, length: int, sign: int) -> Array:
    """Parts that should be 0 are exactly so."""
    turns = np.outer(range(rows), range(columns)) % length / length
    return np.asarray(np.exp(sign * 2j * np.pi * turns).round(12))


def _complex(array: Array) -> Tensor:
    return constant(array, np.dtype(np.complex64))


def _transform(
    rows: Tensor,
    length: int,
    bins: int,
    *,
    inverse: bool,
    scale: float = 1,
    most: int = _MOST_ENTRIES,
) -> Tensor:
    """Return the first `bins` of the transform of each row, to which zeros are added."""
    count, given = rows.shape
    sign = 1 if inverse else -1
    short = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if given * bins <= most or (short == 1 and given * bins <= _LARGEST_PRIME**2):
        matrix = _roots(given, bins, length, sign) * scale / (length if inverse else 1)
        return dot_general(as_complex(rows), _complex(matrix), ([1], [0]))
    if short == 1:
        raise Unknown(f"its length has the factor {length}, whose matrices would be too large")
    # As Cooley and Tukey do: time is i * long + j, and frequency is k + short * h.
    long, stage = length // short, partial(_transform, inverse=inverse, most=_MOST_OF_A_STAGE)
    x = m.reshape(m.pad(rows, [(0, 0), (0, length - given)]), (count, short, long))
    x = m.reshape(m.transpose(x, (0, 2, 1)), (count * long, short))  # [j, i]
    x = m.reshape(stage(x, short, short, scale=scale), (count, long, short))
    x = x * _complex(_roots(long, short, length, sign))  # [j, k]
    x, high = m.reshape(m.transpose(x, (0, 2, 1)), (count * short, long)), -(-bins // short)
    x = m.reshape(stage(x, long, high), (count, short, high))  # [k, h]
    return m.section(m.reshape(m.transpose(x, (0, 2, 1)), (count, high * short)), 1, 0, bins)


def _rows(x: Tensor) -> Tensor:
    return m.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def fourier(x: Tensor, *, kind: str, length: int) -> Tensor:
    """Transform the last axis, as NumPy's function `kind` does."""
    if kind == "irfft":
        # A bin stands for its mirror image too, unless it is its own.
        halves = np.where(2 * np.arange(x.shape[-1]) % length, 1, 0.5)
        y = _transform(_rows(x) * _complex(halves), length, length, inverse=True, scale=2)
        y = as_complex(y).real
    else:
        bins = length // 2 + 1 if kind == "rfft" else length
        y = _transform(_rows(x), length, bins, inverse=kind == "ifft")
    return m.reshape(y, (*x.shape[:-1], y.shape[1]))


def part_of_spectrum(frames: Tensor, length: int, *, imaginary: bool) -> Tensor:
    """Return one part of the transform of real rows, with an error that is small against it.

    The real part is the transform of a row's even part, and the imaginary one of its odd part. So
    neither has the error of the other, which may be far larger.
    """
    x = m.pad(frames, [(0, 0), (0, length - frames.shape[1])])
    mirrored = take(x, -np.arange(length) % length, 1)
    twice = x - mirrored if imaginary else x + mirrored
    y = as_complex(_transform(twice, length, length // 2 + 1, inverse=False, scale=0.5))
    return y.imaginary if imaginary else y.real
