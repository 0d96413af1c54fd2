"""Looking up an 8-bit value in a table, exactly, with nothing but integer arithmetic.

Every tensor here holds whole numbers and every multiplier is 1, so no kernel has anything to round.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.quant import QuantizedType
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero, stored_limits
from xtac.passes.rewrites.reasoning.integer_layers import FLAG, element, linear, signed
from xtac.passes.rewrites.reasoning.shapes import known_shape

_ROW = 16
_FEW_STEPS = 2 * _ROW
_SMALLEST_PIECE, _MOST_PIECES = 4096, 8
_MOST_TIGHT_PIECES = 32
"""Each takes a few kB of the file."""


def _at_least(b: Builder, x: Value, thresholds: Array) -> Value:
    """Return a channel for each threshold, which is 1 where the stored `x` reaches it."""
    offsets = scale_and_zero(x)[1] - thresholds + 1
    return linear(b, x, np.ones((len(thresholds), 1)), offsets, FLAG)


def _rows_at(b: Builder, x: Value, first: int, rows: Array, result: QuantizedType) -> Value:
    """Return rows[:, x - first], as the first column plus each jump that `x` is past."""
    jumps = np.diff(rows)
    places = np.flatnonzero(jumps.any(0)) if jumps.any() else np.array([0])
    copies = max(-(-int(np.abs(jumps).max()) // 127), 1)  # A weight holds at most 127.
    shares = np.hstack([(jumps[:, places] + i) // copies for i in range(copies)])
    flags = _at_least(b, x, np.tile(places + first + 1, copies))
    return linear(b, flags, shares, rows[:, 0], result)


def _look_up_piece(b: Builder, x: Value, tables: Array, result: QuantizedType) -> Value:
    """Return a channel for each table."""
    if np.count_nonzero(np.diff(tables).any(0)) <= _FEW_STEPS:
        return _rows_at(b, x, -128, tables, result)
    # A table as 16 rows: the low 4 bits of x pick a column, and the high ones keep one row of it.
    scale, zero_point = scale_and_zero(x)
    high = _at_least(b, x, np.arange(-128, 128, _ROW))
    row_start = linear(b, high, [[0] + [_ROW] * (_ROW - 1)], -128 - zero_point, signed(x))
    low = b.op(tfl.SubOp, x, row_start, element=element(scale))
    columns = _rows_at(b, low, 0, tables.reshape(-1, _ROW), result)
    is_row = linear(b, high, np.tile(np.eye(_ROW) - np.eye(_ROW, k=1), (len(tables), 1)), 0, FLAG)
    kept = b.op(tfl.MulOp, columns, is_row)
    return linear(b, kept, np.eye(len(tables)).repeat(_ROW, 1), 0, result)


def filled_out(x: Value, stored: Array, tables: Array) -> Array:
    """Extend tables, whose last axis is for these values of `x`, to all 256 of them."""
    first, last = stored_limits(x)
    return tables[..., (np.arange(first, last + 1) - stored.min()).clip(0, stored.size - 1)]


def look_up(b: Builder, x: Value, tables: Array, result: QuantizedType) -> Sequence[Value]:
    """Return an int8 tensor for each table, which has its steps from zero for each value of `x`."""
    size, shape = facts(x).size, known_shape(x)
    batch = DYNAMIC if DYNAMIC in shape else 1
    # The work takes a row for each element several times over, so a large tensor goes in pieces.
    needed = -(-size * _ROW * (2 * len(tables) + 1) // b.limits.working_bytes)
    count = max(min(size // _SMALLEST_PIECE, _MOST_PIECES), min(needed, _MOST_TIGHT_PIECES), 1)
    width = max(n for n in range(1, 65) if size % n == 0)
    height = size // width
    grid = b.reshape(b.quantize(x, signed(x)), (batch, height, width, 1))
    starts = range(0, height, max(height // count, 1) if needed > 1 else -(-height // count))
    pieces = [
        b.slice(grid, (0, start, 0, 0), (batch, min(starts.step, height - start), width, 1))
        for start in starts
        if count > 1
    ]
    found = b.concatenation([_look_up_piece(b, y, tables, result) for y in pieces or [grid]], 1)
    if len(tables) == 1:
        return [b.reshape(found, shape)]
    channels = (b.slice(found, (0, 0, 0, i), (batch, height, width, 1)) for i in range(len(tables)))
    return [b.reshape(channel, shape) for channel in channels]
