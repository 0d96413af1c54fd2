"""Rules for the ops that move elements along a diagonal, or by a length of each row's own."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements


def _to_length(b: Builder, x: Value, length: int) -> Value:
    """Crop the last of four axes, or pad it with zeros."""
    *outer, given = fixed_shape(x)
    x = b.pad(x, [(0, 0), (0, 0), (0, 0), (0, max(length - given, 0))])
    return b.slice(x, (0, 0, 0, 0), (*outer, length))


@rewrite(tfl.MatrixDiagOp, kind=Kind.EXACT)
def diagonal_is_padded_column(op: tfl.MatrixDiagOp, b: Builder) -> Value | Declined:
    """matrix_diag(d) = reshape(flatten(pad(d as a column, n to the right))[: n * n])"""
    require_same_elements(op, op.input)
    if facts(op.input).quantization:
        return Declined("LiteRT fills in stored zeros, where PAD has real ones")
    result = fixed_shape(op.output)
    rows = _to_length(b, b.reshape(op.input, (1, -1, result[-1], 1)), result[-1] + 1)
    flat = b.reshape(rows, (1, 1, math.prod(result[:-2]), -1))
    return b.reshape(_to_length(b, flat, result[-1] ** 2), result)


@rewrite(tfl.MatrixSetDiagOp, kind=Kind.EXACT)
def diagonal_is_first_column(op: tfl.MatrixSetDiagOp, b: Builder) -> Value | Declined:
    """matrix_set_diag(x, d) = concat([d, y[:, 1:]]), where y is x in rows that are one longer"""
    require_same_elements(op, op.input, op.diagonal)
    *batch, height, width = shape = fixed_shape(op.input)
    count, length = math.prod(batch), min(height, width)
    if fixed_shape(op.diagonal) != (*batch, length):
        return Declined("the diagonal does not fit the matrix")
    flat, spanned = b.reshape(op.input, (1, 1, count, -1)), length * (width + 1)
    rows = b.reshape(_to_length(b, flat, spanned), (1, count, length, width + 1))
    rest = b.slice(rows, (0, 0, 0, 1), (1, count, length, width))
    rows = b.concatenation([b.reshape(op.diagonal, (1, count, length, 1)), rest], 3)
    parts = [_to_length(b, b.reshape(rows, (1, 1, count, -1)), min(spanned, height * width))]
    if spanned < height * width:
        parts.append(b.slice(flat, (0, 0, 0, spanned), (1, 1, count, height * width - spanned)))
    return b.reshape(b.concatenation(parts, 3), shape)


@rewrite(tfl.ReverseSequenceOp, kind=Kind.EXACT)
def reverse_sequence_is_gather(op: tfl.ReverseSequenceOp, b: Builder) -> Value | Declined:
    """reverse_sequence(x, n)[i] = x[n - 1 - i if i < n else i], for each row and its n"""
    require_same_elements(op, op.input)
    shape, axes = fixed_shape(op.input), (op.batch_dim, op.seq_dim)
    is_valid = len({*axes} & {*range(len(shape))}) == 2
    if not is_valid or fixed_shape(op.seq_lengths) != (shape[op.batch_dim],):
        return Declined("it does not have two axes, and a length for each row")
    order = [*axes, *(axis for axis in range(len(shape)) if axis not in axes)]
    batch, length, kind = shape[op.batch_dim], shape[op.seq_dim], facts(op.seq_lengths).kind
    ends = b.op(tfl.MaximumOp, b.reshape(op.seq_lengths, (1, 1, batch, 1)), b.constant(0, kind))
    after = b.constant(np.arange(1, length + 1).reshape(1, 1, 1, -1), kind)
    mirrored = b.op(tfl.SubOp, ends, after)
    # This is `after - 1`, in the shape of `mirrored`.
    own = b.op(tfl.SubOp, b.op(tfl.SubOp, ends, mirrored), b.constant(1, kind))
    is_past = b.op(tfl.LessOp, mirrored, b.constant(0, kind))
    places = b.reshape(b.op(tfl.SelectV2Op, is_past, own, mirrored), (batch, length))
    rows = b.reshape(b.transpose(op.input, order), (batch, length, -1))
    picked = b.op(tfl.GatherOp, rows, places, axis=1, batch_dims=1)
    return b.transpose(b.reshape(picked, [shape[i] for i in order]), np.argsort(order).tolist())
