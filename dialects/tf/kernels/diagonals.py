"""Reading and writing the diagonals of matrices. Diagonal k is where column - row is k."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.shapes import pack, unpack
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, broadcast, constant, where


def _offsets(shape: Sequence[int], dtype: DType = INT32) -> Tensor:
    return m.iota(shape[-2:], 1, dtype) - m.iota(shape[-2:], 0, dtype)


@defines("MatrixBandPart")
def band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    offsets = _offsets(x.shape, lower.dtype)
    return where(((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper)), x, 0)


def _band(ends: Tensor | None) -> range:
    """Return its diagonals in the order in which they are stored: from the highest."""
    given = ends.ints() if ends else [0]
    if given[0] > given[-1]:
        raise ValueError(f"a band must have its lowest diagonal first; it is {given}")
    return range(given[-1], given[0] - 1, -1)


def _length(shape: Sequence[int], k: int) -> int:
    return max(min(shape[-2] + min(k, 0), shape[-1] - max(k, 0)), 0)


def _margin(shape: Sequence[int], k: int, longest: int, align: str) -> int:
    """Return the room before a short diagonal. `align` names the side above, then that below."""
    return longest - _length(shape, k) if align.split("_")[k < 0] == "RIGHT" else 0


def _padded(x: Tensor, before: int, length: int, fill: Tensor | None = None) -> Tensor:
    return m.pad(x, [(0, 0)] * (x.rank - 1) + [(before, length - before - x.shape[-1])], fill)


def _diagonal(x: Tensor, k: int = 0) -> Tensor:
    *batch, rows, columns = x.shape
    first, step = max(k, -k * columns), columns + 1
    places = range(first, first + _length(x.shape, k) * step, step)
    return m.static_slice(m.reshape(x, (*batch, rows * columns)), [*map(range, batch), places])


def _with_diagonal(x: Tensor, diagonal: Tensor, k: int, shape: Sequence[int]) -> Tensor:
    """`x` broadcasts to `shape`."""
    column = m.expand(_padded(diagonal, max(-k, 0), shape[-2]), diagonal.rank)
    return where(_offsets(shape).equals(k), column, x)


def _with_band(x: Tensor, stored: Tensor, band: range, align: str, shape: Sequence[int]) -> Tensor:
    for k, row in zip(band, unpack(stored, axis=-2) if band[1:] else [stored], strict=True):
        start = _margin(shape, k, row.shape[-1], align)
        row = m.section(row, row.rank - 1, start, start + _length(shape, k))
        x = _with_diagonal(x, row, k, shape)
    return x


def _versions(suffixes: Sequence[str], usual: str) -> None:
    def names(stem: str) -> str:
        return " ".join(stem + suffix for suffix in suffixes)

    @defines(names("MatrixDiagPart"))
    def read(
        x: Tensor, ends: Tensor | None = None, fill: Tensor | None = None, *, align: str = usual
    ) -> Tensor:
        band = _band(ends)
        n = max(_length(x.shape, k) for k in band)
        rows = [_padded(_diagonal(x, k), _margin(x.shape, k, n, align), n, fill) for k in band]
        return pack(*rows, axis=-2) if rows[1:] else rows[0]

    @defines(names("MatrixSetDiag"))
    def write(
        x: Tensor, stored: Tensor, ends: Tensor | None = None, *, align: str = usual
    ) -> Tensor:
        return broadcast(_with_band(x, stored, _band(ends), align, x.shape), x.shape)

    @defines(names("MatrixDiag"))
    def make(
        stored: Tensor, ends: Tensor | None = None, *rest: Tensor, align: str = usual
    ) -> Tensor:
        """The rest are the rows, the columns and what fills. A length of -1 is as small as fits."""
        band, n = _band(ends), stored.shape[-1]
        given, least = [x.item() for x in rest[:2]], [n - min(band[0], 0), n + max(band[-1], 0)]
        is_square = max(given, default=-1) < 0
        shape = [max(least)] * 2 if is_square else list(map(max, given, least))
        return _with_band(
            rest[2] if rest else constant(0, stored.dtype), stored, band, align, shape
        )


_versions(["", "V2"], "LEFT_LEFT")
_versions(["V3"], "RIGHT_LEFT")


@defines("Diag")
def diag(x: Tensor) -> Tensor:
    matrix = _with_diagonal(constant(0, x.dtype), m.reshape(x, [x.size]), 0, [x.size] * 2)
    return m.reshape(matrix, x.shape * 2)


@defines("DiagPart")
def diag_part(x: Tensor) -> Tensor:
    half = x.shape[: x.rank // 2]
    return m.reshape(_diagonal(m.reshape(x, [math.prod(half)] * 2)), half)
