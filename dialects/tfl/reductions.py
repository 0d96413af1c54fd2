"""Ops that combine or rank the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from xtac.dialects import intervals
from xtac.dialects.constants import constant_ints, known_int, known_ints
from xtac.dialects.intervals import ZERO, total, type_range
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import (
    Unknown,
    kernels,
    range_rules,
    ranked_shape,
    reading,
    shape_rules,
)
from xtac.dialects.tensors import DYNAMIC, Array, Shape, Value, facts, most_elements
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.indexing import indices_along
from xtac.dialects.tfl.layout import axis_index, with_length
from xtac.dialects.tfl.op import LiteOp, Operand, Result
from xtac.dialects.tfl.unsettled import unsettled


class Reduction(LiteOp, table="Reducer"):
    input = Operand()
    axes = Operand()
    output = Result()
    keep_dims = o.boolean().optional()

    def reduced_axes(self) -> tuple[int, ...]:
        """Return the axes in order, counted from the front. Raises `Unknown`."""
        rank = len(ranked_shape(self.input))
        return tuple(sorted({axis_index(axis, rank) for axis in known_ints(self.axes) if rank}))


class ArgReduction(LiteOp):
    input = Operand()
    dim = Operand()
    output = Result()
    output_type = o.result_kind()


class SegmentReduction(LiteOp):
    input = Operand()
    segment_ids = Operand()
    output = Result()


class UnsortedSegments(SegmentReduction):
    num_segments = Operand()


# fmt: off
class MeanOp(Reduction, op="mean"): ...
class ReduceAllOp(Reduction, op="reduce_all"): ...
class ReduceAnyOp(Reduction, op="reduce_any"): ...
class ReduceMaxOp(Reduction, op="reduce_max"): ...
class ReduceMinOp(Reduction, op="reduce_min"): ...
class ReduceProdOp(Reduction, op="reduce_prod"): ...
class SumOp(Reduction, op="sum"): ...

class ArgMaxOp(ArgReduction, op="arg_max", table="ArgMax"): ...
class ArgMinOp(ArgReduction, op="arg_min", table="ArgMin"): ...

class SegmentSumOp(SegmentReduction, op="segment_sum", table="SegmentSum"): ...
class UnsortedSegmentMaxOp(UnsortedSegments, op="unsorted_segment_max", table="UnsortedSegmentMax"): ...  # noqa: E501
class UnsortedSegmentMinOp(UnsortedSegments, op="unsorted_segment_min", table="UnsortedSegmentMin"): ...  # noqa: E501
class UnsortedSegmentProdOp(UnsortedSegments, op="unsorted_segment_prod", table="UnsortedSegmentProd"): ...  # noqa: E501
class UnsortedSegmentSumOp(UnsortedSegments, op="unsorted_segment_sum", table="UnsortedSegmentSum"): ...  # noqa: E501
# fmt: on


class CumsumOp(LiteOp, op="cumsum", table="Cumsum"):
    input = Operand()
    axis = Operand()
    output = Result()
    exclusive = o.boolean().optional()
    reverse = o.boolean().optional()


class TopKV2Op(LiteOp, op="topk_v2", table="TopKV2"):
    input = Operand()
    k = Operand()
    values = Result()
    indices = Result()


class ReduceWindowOp(LiteOp, op="reduce_window", table="ReduceWindow"):
    input = Operand()
    init_value = Operand()
    window_shape = Operand()
    window_strides = Operand()
    window_dilations = Operand()
    output = Result()
    reduce_function = o.choice(
        "UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY", wire="i"
    )


class NonMaxSuppression(LiteOp):
    boxes = Operand()
    scores = Operand()
    max_output_size = Operand()
    iou_threshold = Operand()
    score_threshold = Operand()
    selected_indices = Result()


class NonMaxSuppressionV4Op(
    NonMaxSuppression, op="non_max_suppression_v4", table="NonMaxSuppressionV4"
):
    valid_outputs = Result()


class NonMaxSuppressionV5Op(
    NonMaxSuppression, op="non_max_suppression_v5", table="NonMaxSuppressionV5"
):
    soft_nms_sigma = Operand()
    selected_scores = Result()
    valid_outputs = Result()


@shape_rules.register(Reduction)
def _reduced_shape(op: Reduction) -> Shape:
    return _without(op, ranked_shape(op.input), op.reduced_axes())


def _without(op: Reduction, shape: Shape, axes: Shape) -> Shape:
    return tuple(
        1 if i in axes else n for i, n in enumerate(shape) if op.keep_dims or i not in axes
    )


def _terms(op: Reduction) -> tuple[float, float]:
    """Return the least and the greatest number of elements that make one result."""
    if constant_ints(op.axes) is None or facts(op.input).shape is None:
        most = most_elements(op.input)
        return (1, most) if 0 < most < inf else (0, inf)
    most = most_elements(op.input, op.reduced_axes())
    return 0 if most == inf else most, most


@range_rules.register(SumOp)
@reading("input")
def _sum_range(op: SumOp, x: Range) -> Range:
    return intervals.hull(*(total(x, count, facts(op.output).kind) for count in _terms(op)))


@range_rules.register(MeanOp)
@reading("input")
def _mean_range(op: MeanOp, x: Range) -> Range:
    (least, most), kind = _terms(op), facts(op.output).kind
    mean = intervals.mean(x, min(most, intervals.LONGEST), kind)
    return mean if least else intervals.or_nan(mean | ZERO)


@range_rules.register(ReduceMaxOp, ReduceMinOp, ReduceAllOp, ReduceAnyOp)
@reading("input")
def _extreme_range(op: Reduction, x: Range) -> Range:
    """Of no elements it is an end of the type, and so it may be if they are all NaN."""
    if _terms(op)[0] and not x.nan:
        return x
    whole = type_range(facts(op.output))
    if isinstance(op, ReduceMaxOp | ReduceAnyOp):
        return Range(whole.low, x.high, x.nan)
    return Range(x.low, whole.high, x.nan)


@range_rules.register(ReduceProdOp)
@reading("input")
def _product_range(op: ReduceProdOp, x: Range) -> Range:
    most, kind = _terms(op)[1], facts(op.output).kind
    largest = max(intervals.widened(x, kind, 2).magnitude, 1)
    if largest > 1 and most > 1 << 10:
        raise Unknown("the product may overflow")
    largest = largest**most if largest > 1 else 1
    product = intervals.fitted(Range(-largest if x.low < 0 else 0, largest), facts(op.output))
    return intervals.or_nan(product, x.nan or not product.is_finite)


def _extreme(x: Array, axes: Shape, function: np.ufunc) -> Array:
    """LiteRT folds from the first element on, and forgets what came before a NaN."""
    kept = [n for i, n in enumerate(x.shape) if i not in axes]
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, -1)
    if x.dtype.kind != "f":
        return np.asarray(function.reduce(rows, -1))
    unsettled("the extreme of values with NaN", lambda: np.isnan(x))
    backwards = rows[..., ::-1]
    is_forgotten = np.logical_or.accumulate(np.isnan(backwards), -1)
    backwards = np.where(is_forgotten, backwards[..., :1], backwards)
    at = (np.argmax if function is np.maximum else np.argmin)(backwards, -1, keepdims=True)
    return np.take_along_axis(backwards, at, -1)  # Of two zeros, it is the later.


def _sum(x: Array, axes: Shape) -> Array:
    if x.dtype.kind != "f":
        return np.asarray(x.sum(axes))
    largest = float(np.finfo(x.dtype).max)
    unsettled(
        "a sum that may overflow",
        lambda: abs(x).sum(axes, np.float64, where=np.isfinite(x)) > largest / 2,
    )
    return np.asarray(x.sum(axes, initial=-0.0 if x.size else 0))


def _mean(x: Array, axes: Shape) -> Array:
    if not (count := math.prod(x.shape[axis] for axis in axes)):
        raise ValueError("a mean of no elements is not defined")
    sums = _sum(x, axes)
    return sums / count if x.dtype.kind == "f" else (sums - np.fmod(sums, count)) // count


def _product(x: Array, axes: Shape) -> Array:
    def leaves_the_floats() -> Array:
        exponents = np.log2(abs(x), dtype=np.float64)
        is_plain, limit = np.isfinite(exponents), np.finfo(x.dtype).maxexp - 2
        sides = (
            exponents.sum(axes, where=is_plain & side) for side in (exponents > 0, exponents < 0)
        )
        return np.asarray(np.maximum(*map(abs, sides)) > limit)

    if x.dtype.kind == "f":
        unsettled("a product that may overflow or vanish", leaves_the_floats)
    return np.asarray(x.prod(axes))


_REDUCERS: dict[type[Reduction], Callable[[Array, Shape], Any]] = {
    MeanOp: _mean,
    ReduceAllOp: np.all,
    ReduceAnyOp: np.any,
    ReduceMaxOp: partial(_extreme, function=np.maximum),
    ReduceMinOp: partial(_extreme, function=np.minimum),
    ReduceProdOp: _product,
    SumOp: _sum,
}


@kernels.register(Reduction)
def _reduce(op: Reduction, x: Array, axes: Array) -> Array:
    distinct = tuple(sorted({axis_index(i, x.ndim) for i in axes.ravel().tolist() if x.ndim}))
    return np.asarray(_REDUCERS[type(op)](x, distinct)).reshape(_without(op, x.shape, distinct))


@shape_rules.register(ArgReduction)
def _arg_reduced_shape(op: ArgReduction) -> Shape:
    return with_length(ranked_shape(op.input), known_int(op.dim))


def _constant_axis(axis: Value) -> int | None:
    return None if constant_ints(axis) is None else known_int(axis)


@range_rules.register(ArgReduction)
@reading()
def _arg_reduced_range(op: ArgReduction) -> Range:
    return indices_along(op.input, _constant_axis(op.dim))


@kernels.register(ArgReduction)
def _arg_reduce(op: ArgReduction, x: Array, dim: Array) -> Array:
    """NaN never wins, but in the vector loop it can hide the winner."""
    axis, is_max = axis_index(dim.item(), x.ndim), isinstance(op, ArgMaxOp)
    unsettled("the place of the extreme of values with NaN", lambda: x != x)
    best = (np.fmax if is_max else np.fmin).reduce(x, axis, keepdims=True)
    return np.asarray((x == best).argmax(axis))


@shape_rules.register(CumsumOp)
def _cumsum_shape(op: CumsumOp) -> Shape:
    return ranked_shape(op.input)


@range_rules.register(CumsumOp)
@reading("input")
def _cumsum_range(op: CumsumOp, x: Range) -> Range:
    axis = _constant_axis(op.axis)
    count = most_elements(op.input, None if axis is None else [axis])
    return total(x, count, facts(op.output).kind) | (ZERO if op.exclusive else x)


@kernels.register(CumsumOp)
def _cumsum(op: CumsumOp, x: Array, axis: Array) -> Array:
    step = -1 if op.reverse else 1
    sums = np.cumsum(np.moveaxis(x, axis.item(), 0)[::step], 0) + 0  # It starts from plus zero.
    if op.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.asarray(np.moveaxis(sums[::step], 0, axis.item()))


@shape_rules.register(UnsortedSegments)
def _segments_shape(op: UnsortedSegments) -> Shape:
    return known_ints(op.num_segments) + ranked_shape(op.input)[len(ranked_shape(op.segment_ids)) :]


def window_positions(shape: Shape, taps: Shape, strides: Shape, gaps: Shape) -> Shape:
    """Return how many windows fit along each axis. Raises `Unknown`."""
    if any(len(each) != len(shape) or min(each, default=0) < 1 for each in (taps, strides, gaps)):
        raise Unknown("the window does not have positive numbers for each axis")
    return tuple(
        n if n == DYNAMIC else max((n - (size - 1) * gap - 1) // stride + 1, 0)
        for n, size, stride, gap in zip(shape, taps, strides, gaps, strict=True)
    )


@shape_rules.register(ReduceWindowOp)
def _reduce_window_shape(op: ReduceWindowOp) -> Shape:
    return window_positions(ranked_shape(op.input), *map(known_ints, op.operands[2:]))


@shape_rules.register(TopKV2Op)
def _top_k_shape(op: TopKV2Op) -> list[Shape]:
    return [with_length(ranked_shape(op.input), -1, known_int(op.k))] * 2


@range_rules.register(TopKV2Op)
@reading("input")
def _top_k_range(op: TopKV2Op, x: Range) -> list[Range]:
    return [x, indices_along(op.input, -1)]


@kernels.register(TopKV2Op)
def _top_k(op: TopKV2Op, x: Array, k: Array) -> list[Array]:
    """Of equal values, the earlier comes first. NaN comes last."""
    if not 0 <= k.item() <= x.shape[-1]:
        raise Unknown("k is out of range")
    backwards = x[..., ::-1]
    is_number = backwards == backwards
    rising = np.lexsort((backwards, is_number))
    indices = (x.shape[-1] - 1 - rising[..., ::-1])[..., : k.item()]
    return [np.take_along_axis(x, indices, -1), indices]


@shape_rules.register(SegmentSumOp)
def _segment_sum_shape(op: SegmentSumOp) -> Shape:
    ids = constant_ints(op.segment_ids)
    return (max(ids) + 1 if ids else DYNAMIC, *ranked_shape(op.input)[1:])


@range_rules.register(SegmentSumOp, UnsortedSegmentSumOp)
@reading("input")
def _segment_sum_range(op: SegmentReduction, x: Range) -> Range:
    return total(x | ZERO, most_elements(op.segment_ids), facts(op.output).kind)


@kernels.register(SegmentReduction)
def _reduce_segments(
    op: SegmentReduction, x: Array, ids: Array, count: Array | None = None
) -> Array:
    """An element with a negative id is dropped, and an empty segment holds the neutral value."""
    if count is None and ids.size and (ids[0] or not np.isin(np.diff(ids), (0, 1)).all()):
        raise Unknown("the ids do not count up from 0")
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    others: dict[type, tuple[Any, Any]] = {
        UnsortedSegmentMaxOp: (np.fmax, limits.min),
        UnsortedSegmentMinOp: (np.fmin, limits.max),
        UnsortedSegmentProdOp: (np.multiply, 1),
    }
    function, neutral = others.get(type(op), (np.add, 0))
    segments = ids.max(initial=-1) + 1 if count is None else count.item()
    result = np.full((segments, *x.shape[ids.ndim :]), neutral, x.dtype)
    function.at(result, ids[ids >= 0], x[ids >= 0])
    return result
