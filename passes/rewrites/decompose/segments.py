"""Rules that reduce rows by the segment that each belongs to, with ops that only read."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, numpy_dtype
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.integers import narrowed
from xtac.passes.rewrites.reasoning.shapes import fixed_shape

_REDUCTIONS: dict[type[tfl.LiteOp], type[tfl.Reduction]] = {
    tfl.UnsortedSegmentMaxOp: tfl.ReduceMaxOp,
    tfl.UnsortedSegmentMinOp: tfl.ReduceMinOp,
    tfl.UnsortedSegmentProdOp: tfl.ReduceProdOp,
}
_FREE_ELEMENTS = 1 << 18
_MOST_COPIES = 4


def _neutral(reduction: type[tfl.Reduction], kind: str) -> float:
    dtype = numpy_dtype(kind)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    others = {tfl.ReduceMaxOp: limits.min, tfl.ReduceMinOp: limits.max, tfl.ReduceProdOp: 1}
    return others.get(reduction, 0)


def _members(ids: Array, count: int) -> Array:
    """Return the rows of each segment, filled up with the number of the row after the last."""
    rows = np.flatnonzero(ids >= 0)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    places = np.arange(len(rows)) - np.searchsorted(ids[rows], ids[rows])
    table = np.full((count, places.max(initial=0) + 1), len(ids))
    table[ids[rows], places] = rows
    return table


def _by_segment(
    b: Builder, reduction: type[tfl.Reduction], x: Value, ids: Value, count: int
) -> Value:
    """`x` has a row for each of `ids`, which are below `count`. One below 0 is in no segment."""
    kind, rows = facts(x).kind, facts(ids).size
    if kind not in ("float32", "int32") or facts(x).quantization:
        raise Unknown("it is not float32 or int32")
    known, width = constant_array(ids), facts(x).size // rows
    longest = rows if known is None else np.bincount(known[known >= 0], minlength=1).max()
    if count * longest * width > max(_MOST_COPIES * facts(x).size, _FREE_ELEMENTS):
        raise Unknown(f"{count} segments of up to {longest} rows would take too much memory")
    x, neutral = b.reshape(x, (1, 1, rows, width)), b.constant(_neutral(reduction, kind), kind)
    if reduction in (tfl.ReduceMaxOp, tfl.ReduceMinOp) and b.range(x).nan:  # A segment skips NaN.
        x = b.op(tfl.MaximumOp if reduction is tfl.ReduceMaxOp else tfl.MinimumOp, x, neutral)
    if known is None:
        numbers = b.ints(np.arange(count).reshape(1, -1, 1, 1))
        is_member = b.op(tfl.EqualOp, b.reshape(narrowed(b, ids), (1, 1, rows, 1)), numbers)
        x = b.op(tfl.SelectV2Op, is_member, x, neutral)
    else:
        table = _members(known.ravel(), count)
        if rows in table:
            x = b.op(tfl.PadV2Op, x, b.ints([(0, 0), (0, 0), (0, 1), (0, 0)]), neutral)
        picked = b.op(tfl.GatherOp, x, b.ints(table.ravel()), axis=2)
        x = b.reshape(picked, (1, *table.shape, width))
    return b.op(reduction, x, b.ints([2]), keep_dims=True)


@rewrite(tfl.SegmentReduction, kind=Kind.CONDITIONAL)
def segments_are_reduced_rows(op: tfl.SegmentReduction, b: Builder) -> Value | Declined:
    """segment_sum(x, ids)[i] = sum(select(ids == i, x, 0)), or of gathered rows, and so for max"""
    result, ids = fixed_shape(op.output), constant_array(op.segment_ids)
    if not isinstance(op, tfl.UnsortedSegments):
        if ids is None or not np.isin(np.diff(ids.ravel(), prepend=0), (0, 1)).all() or ids.min():
            return Declined("the ids are not constants that count up from 0")
    elif constant_array(op.num_segments) is None:
        return Declined("the number of segments is computed at run time")
    lead = fixed_shape(op.segment_ids)
    if fixed_shape(op.input) != (*lead, *result[1:]):
        return Declined("it does not have one id for each row")
    if not b.range(op.segment_ids).is_within(-(1 << 31), result[0] - 1):
        return Declined("an id may be out of range")
    reduction = _REDUCTIONS.get(type(op), tfl.SumOp)
    return b.reshape(_by_segment(b, reduction, op.input, op.segment_ids, result[0]), result)


@rewrite(tfl.ScatterNdOp, kind=Kind.CONDITIONAL)
def scatter_is_sum_of_rows(op: tfl.ScatterNdOp, b: Builder) -> Value | Declined:
    """scatter_nd(i, rows)[j] = sum(select(i == j, rows, 0)), or of gathered rows, for a valid i"""
    result, (*_, depth) = fixed_shape(op.output), (0, *fixed_shape(op.indices))
    if constant_array(op.shape) is None or not 0 < depth <= len(result):
        return Declined("the shape is not a constant that the indices fit")
    outer, known = result[:depth], constant_array(op.indices)
    strides = [math.prod(outer[axis + 1 :]) for axis in range(depth)]
    if known is not None and ((known >= 0) & (known < outer)).all():
        ids = b.ints(known.reshape(-1, depth) @ strides)
    elif b.range(op.indices).is_within(0, min(outer) - 1):
        ids = b.reshape(narrowed(b, op.indices), (1, 1, -1, depth))
        if depth > 1:
            terms = b.op(tfl.MulOp, ids, b.ints([[[strides]]]))
            ids = b.op(tfl.SumOp, terms, b.ints([3]), keep_dims=True)
    else:
        return Declined("an index may be out of range")
    fixed_shape(op.updates)
    return b.reshape(_by_segment(b, tfl.SumOp, op.updates, ids, math.prod(outer)), result)
