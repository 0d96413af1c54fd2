"""Rules that look rows up in a table as it is stored, and widen only those."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_elements
from xtac.dialects.quant import Blockwise
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, bits, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.quantized.stored import quantization_of, relabelled, symmetric
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape

_BYTES_PER_SCALE = 12
"""With its zero point."""
_FREE_BYTES = 4096


def _require_byte_rows(table: Value, columns: int) -> None:
    """LiteRT's lookup starts each row at a whole byte."""
    if columns * bits(facts(table).kind) % 8:
        raise Unknown("a row does not fill whole bytes")


def _matrix(op: tfl.EmbeddingLookupOp) -> tuple[int, int]:
    """Return the shape of a table whose rows come out as floats. Raises `Unknown`."""
    shape = fixed_shape(op.value)
    if len(shape) != 2 or facts(op.output).kind != "float32":
        raise Unknown("it does not take float32 rows from a matrix")
    return shape[0], shape[1]


def _has_room_for_scales(table: Value, rows: int) -> bool:
    return rows * _BYTES_PER_SCALE <= max(facts(table).byte_size / 3, _FREE_BYTES)


def _signed(b: Builder, op: tfl.EmbeddingLookupOp, table: Value, scales: Sequence[float]) -> Value:
    """Return the bytes of `table` as the signed matrix that LiteRT takes them for."""
    shape = _matrix(op)
    _require_byte_rows(table, shape[1])
    return relabelled(b, table, shape, symmetric(bits(facts(table).kind), scales))


def _rows(b: Builder, op: tfl.EmbeddingLookupOp, table: Value, scales: Sequence[float]) -> Value:
    return b.like(op, op.lookup, _signed(b, op, table, scales))[0]


def _scales(table: Value) -> tuple[float, ...]:
    """Return the one scale of a table, or that of each row. Raises `Unknown`."""
    quantization = quantization_of(table)
    if quantization.axis or any(quantization.zero_points) or quantization.storage.bits > 8:
        raise Unknown("the table is not symmetric in at most 8 bits, with scales by row")
    return quantization.scales


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT, any_shape=True)
def table_has_a_scale_for_each_row(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, q) = embedding_lookup(i, q as signed, with its scale for each row)"""
    scales, (rows, _) = _scales(op.value), _matrix(op)
    if len(scales) == rows and facts(op.value).kind != "uint8":
        return Declined("it has that form already")
    if len(scales) < rows and not _has_room_for_scales(op.value, rows):
        return Declined("the scales would take too much room beside such short rows")
    return _rows(b, op, op.value, scales * (rows // len(scales)))


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT, any_shape=True)
def lookup_gathers_widened_table(op: tfl.EmbeddingLookupOp, b: Builder) -> Value:
    """embedding_lookup(i, q) = gather(dequantize(q), i)"""
    return b.op(tfl.GatherOp, b.dequantize(_signed(b, op, op.value, _scales(op.value))), op.lookup)


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT, any_shape=True)
def lookup_reads_quantized_table(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, dequantize(q)) = embedding_lookup(i, q), for a symmetric q"""
    real = op.value.owner.input if isinstance(op.value.owner, tfl.ReshapeOp) else op.value
    table = b.match(real, tfl.DequantizeOp).input
    scales = _scales(table)
    if facts(table).kind.startswith("u") or fixed_shape(table)[:1] != _matrix(op)[:1]:
        return Declined("the lookup would read other numbers from those bytes")
    return _rows(b, op, table, scales)


@rewrite(tfl.EmbeddingLookupOp, tfl.Lookup, kind=Kind.EXACT, any_shape=True)
def lookup_reads_half_table(op: tfl.EmbeddingLookupOp | tfl.Lookup, b: Builder) -> Value | Declined:
    """gather(dequantize(float16 c), i) = cast(gather(c, i))"""
    is_embedding = isinstance(op, tfl.EmbeddingLookupOp)
    real, indices = op.operands[::-1] if is_embedding else op.operands
    table = b.match(real, tfl.DequantizeOp).input
    if facts(table).kind != "float16" or constant_elements(table) is None:
        return Declined("the table is not a float16 constant")
    kind, options = (tfl.GatherOp, {}) if is_embedding else (type(op), op.option_values())
    return b.cast(b.op(kind, table, indices, **options), "float32")


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT)
def blocks_are_scaled_after_lookup(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, q in blocks) = embedding_lookup(i, q at scale 1) * gather(scales, i)"""
    blocks = facts(op.value).quantization
    if not isinstance(blocks, Blockwise):
        return Declined("the table is not quantized in blocks")
    (rows, columns), scales = _matrix(op), blocks.scales.astype(np.float16)
    is_plain = np.array_equal(scales, blocks.scales) and not blocks.offsets.any()
    if not is_plain or len(scales) != rows or facts(op.value).kind not in ("int4", "int2"):
        return Declined("LiteRT does not look up such a table")
    count = scales.shape[1]
    _require_byte_rows(op.value, columns // count)
    if count == 1 and _has_room_for_scales(op.value, rows):
        return _rows(b, op, op.value, scales.ravel().tolist())
    shape = known_shape(op.output)
    steps = b.reshape(_rows(b, op, op.value, [1.0]), (1, shape[0], count, columns // count))
    factors = b.cast(b.op(tfl.GatherOp, b.constant(scales), op.lookup), "float32")
    return b.reshape(b.op(tfl.MulOp, steps, b.reshape(factors, (1, shape[0], count, 1))), shape)
