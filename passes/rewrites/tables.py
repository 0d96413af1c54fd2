"""Looking up an 8-bit value in a table, exactly, with nothing but integer arithmetic.

Every tensor here holds whole numbers and every multiplier is 1, so no kernel has anything to round.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.views import fixed_shape

_ROW = 16
_FEW_STEPS = 2 * _ROW
_SMALLEST_PIECE, _MOST_PIECES = 4096, 8


def element(scale: float, zero_point: int = 0, bits: int = 8) -> QuantizedType:
    return QuantizedType(Uniform(Storage(bits), (float(np.float32(scale)),), (zero_point,)))


def scale_and_zero(value: Value) -> tuple[float, int]:
    """Return the quantization of a tensor that is known to have one scale."""
    found = facts(value).quantization
    assert isinstance(found, Uniform)
    return found.scales[0], found.zero_points[0]


def _signed(value: Value) -> QuantizedType:
    """Return the int8 type with the same real numbers as the 8-bit `value`."""
    scale, zero_point = scale_and_zero(value)
    return element(scale, zero_point - 128 * (facts(value).kind == "uint8"))


_FLAG = element(1, 126)
"""With a RELU, this saturates to 0 or 1."""


def _linear(
    b: Builder, x: Value, weights: ArrayLike, offsets: ArrayLike, result: QuantizedType
) -> Value:
    """Return weights @ x + offsets along the channels, in steps from each zero point."""
    assert isinstance(result.data, Uniform)
    matrix, scale = np.asarray(weights), result.data.scales[0]
    kernel = b.constant(matrix[:, None, None, :], element(scale / scale_and_zero(x)[0]))
    bias = b.constant(np.broadcast_to(offsets, len(matrix)), element(scale, bits=32))
    activation = "RELU" if result is _FLAG else "NONE"
    return b.op(tfl.Conv2DOp, x, kernel, bias, element=result, fused_activation_function=activation)


def _at_least(b: Builder, x: Value, thresholds: Array) -> Value:
    """Return a channel for each threshold, which is 1 where the stored `x` reaches it."""
    offsets = scale_and_zero(x)[1] - thresholds + 1
    return _linear(b, x, np.ones((len(thresholds), 1)), offsets, _FLAG)


def _rows_at(b: Builder, x: Value, first: int, rows: Array, result: QuantizedType) -> Value:
    """Return rows[:, x - first], as the first column plus each jump that `x` is past."""
    jumps = np.diff(rows)
    places = np.flatnonzero(jumps.any(0)) if jumps.any() else np.array([0])
    copies = max(-(-int(np.abs(jumps).max()) // 127), 1)  # A weight holds at most 127.
    shares = np.hstack([(jumps[:, places] + i) // copies for i in range(copies)])
    flags = _at_least(b, x, np.tile(places + first + 1, copies))
    return _linear(b, flags, shares, rows[:, 0], result)


def _look_up_piece(b: Builder, x: Value, table: Array, result: QuantizedType) -> Value:
    if np.count_nonzero(np.diff(table)) <= _FEW_STEPS:
        return _rows_at(b, x, -128, table[None], result)
    # The table as 16 rows: the low 4 bits of x pick a column, and the high ones keep one row of it.
    high = _at_least(b, x, np.arange(-128, 128, _ROW))
    row_start = _linear(
        b, high, [[0] + [_ROW] * (_ROW - 1)], -128 - scale_and_zero(x)[1], _signed(x)
    )
    low = b.op(tfl.SubOp, x, row_start, element=element(scale_and_zero(x)[0]))
    column = _rows_at(b, low, 0, table.reshape(_ROW, _ROW), result)
    is_row = _linear(b, high, np.eye(_ROW) - np.eye(_ROW, k=1), 0, _FLAG)
    return _linear(b, b.op(tfl.MulOp, column, is_row), np.ones((1, _ROW)), 0, result)


def look_up(b: Builder, x: Value, table: Array, like: Value) -> Value:
    """Return a tensor of the type of `like`. `table` has its stored value for each of `x`'s."""
    steps = table.astype(np.int64) - scale_and_zero(like)[1]
    size = facts(x).size
    # The work takes 16 bytes an element several times over, so a large tensor goes in pieces.
    count = max(min(size // _SMALLEST_PIECE, _MOST_PIECES), 1)
    width = max(n for n in range(1, 65) if size % n == 0)
    height = size // width
    grid = b.reshape(b.quantize(x, _signed(x)), (1, height, width, 1))
    starts = range(0, height, -(-height // count))
    pieces = [
        b.slice(grid, (0, start, 0, 0), (1, min(starts.step, height - start), width, 1))
        for start in starts
    ]
    found = [_look_up_piece(b, piece, steps, _signed(like)) for piece in pieces]
    whole = b.reshape(b.concatenation(found, 1), fixed_shape(like))
    return b.quantize(whole, facts(like).element)
