"""Rules that look rows up in a table as it is stored, and widen only those."""

from __future__ import annotations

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


def _rows(b: Builder, op: tfl.EmbeddingLookupOp, table: Value, scales: list[float]) -> Value:
    """Look up the bytes of `table` as signed integers, with a scale for each row or one for all."""
    (rows, columns), width = _matrix(op), bits(facts(table).kind)
    _require_byte_rows(table, columns)
    if len(scales) < rows and not _has_room_for_scales(table, rows):
        whole = b.dequantize(relabelled(b, table, (rows, columns), symmetric(width, scales)))
        return b.op(tfl.GatherOp, whole, op.lookup)
    quantization = symmetric(width, scales * (rows // len(scales)))
    return b.like(op, op.lookup, relabelled(b, table, (rows, columns), quantization))[0]


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT, any_shape=True)
def table_has_a_scale_for_each_row(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, q) = embedding_lookup(i, q as signed, with its scale for each row)

    Beside short rows the scales would take too much room, so that is gather(dequantize(q), i).
    """
    quantization = quantization_of(op.value)
    if quantization.axis is not None and quantization.storage.signed:
        return Declined("it has that form already")
    if quantization.axis or any(quantization.zero_points):
        return Declined("LiteRT does not look up such a table")
    return _rows(b, op, op.value, [*quantization.scales])


@rewrite(tfl.EmbeddingLookupOp, kind=Kind.EXACT, any_shape=True)
def lookup_reads_quantized_table(op: tfl.EmbeddingLookupOp, b: Builder) -> Value | Declined:
    """embedding_lookup(i, dequantize(q)) = embedding_lookup(i, q), for a symmetric q"""
    real = op.value.owner.input if isinstance(op.value.owner, tfl.ReshapeOp) else op.value
    table = b.match(real, tfl.DequantizeOp).input
    quantization = quantization_of(table)
    if quantization.axis or fixed_shape(table)[:1] != _matrix(op)[:1]:
        return Declined("the scales do not follow the rows")
    if facts(table).kind not in ("int8", "int4", "int2") or any(quantization.zero_points):
        return Declined("the table is not symmetric, in at most 8 bits")
    return _rows(b, op, table, [*quantization.scales])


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
    (rows, columns), scales = _matrix(op), blocks.scales
    is_plain = scales.dtype == np.float16 and len(scales) == rows and not blocks.offsets.any()
    if not is_plain or facts(op.value).kind not in ("int4", "int2"):
        return Declined("LiteRT does not look up such a table")
    count = scales.shape[1]
    _require_byte_rows(op.value, columns // count)
    if count == 1 and _has_room_for_scales(op.value, rows):
        return _rows(b, op, op.value, scales.ravel().tolist())
    shape = known_shape(op.output)
    steps = b.reshape(_rows(b, op, op.value, [1.0]), (1, shape[0], count, columns // count))
    factors = b.cast(b.op(tfl.GatherOp, b.constant(scales), op.lookup), "float32")
    return b.reshape(b.op(tfl.MulOp, steps, b.reshape(factors, (1, shape[0], count, 1))), shape)
