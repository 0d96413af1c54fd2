"""Rules that bring an op to rank 4, from above or below, with a batch of 1 where they can.

Each puts reshapes around the op. Those between two such ops merge, so a whole group moves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeVar

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_int, known_ints
from xtac.dialects.precision import Precision
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.rewrites.decompose.limits import axes_last, reduce_like
from xtac.passes.rewrites.reasoning.shapes import (
    RANK,
    Grouping,
    fixed_shape,
    known_shape,
    require_same_elements,
)

_T = TypeVar("_T")
_ALREADY = Declined("it has that form already")


def _restored(b: Builder, op: Operation, made: list[Value]) -> list[Value]:
    return [b.reshape(new, known_shape(old)) for new, old in zip(made, op.results, strict=True)]


def _is_in_view(view: Grouping, *values: Value) -> bool:
    return all(view.shape(known_shape(value)) == known_shape(value) for value in values)


def _is_single_constant(value: Value) -> bool:
    return facts(value).shape == () and constant_array(value) is not None


def _have_one_shape(values: Sequence[Value]) -> bool:
    return len({known_shape(value) for value in values}) == 1


@rewrite(tfl.Elementwise, kind=Kind.EXACT)
def elementwise_at_rank_4(op: tfl.Elementwise, b: Builder) -> Outcome:
    """f(xs) = reshape(f(reshape(xs))), joining neighbouring axes that broadcast alike"""
    result = known_shape(op.output)
    if isinstance(op, tfl.SelectOp) and known_shape(op.condition) not in (result, ()):
        return Declined("the condition chooses along the leading axis")
    if len(op.operands) == 1 and len(result) < RANK and result[:1] == (DYNAMIC,):
        return Declined("it broadcasts nothing, and its dynamic batch would not stay first")
    # A power of two scalars keeps its kernel only if neither is broadcast.
    is_plain_power = isinstance(op, tfl.PowOp) and _have_one_shape(op.operands)
    tensors = [value for value in op.operands if is_plain_power or not _is_single_constant(value)]
    shapes = [(1,) * (len(result) - len(s)) + s for s in map(known_shape, tensors)]
    # A dynamic length may turn out to be 1 in only one operand, so it joins no other.
    view = Grouping(
        [
            None if n == 1 else axis if DYNAMIC in (n, *given) else tuple(m == 1 for m in given)
            for axis, (n, *given) in enumerate(zip(result, *shapes, strict=True))
        ]
    )
    if not view.fits:
        return Declined("the operands take turns to broadcast along more than 4 axes")
    if _is_in_view(view, *tensors):
        return _ALREADY
    viewed = set(tensors)
    operands = [view.of(b, value) if value in viewed else value for value in op.operands]
    return _restored(b, op, [*b.like(op, *operands)])


@rewrite(tfl.Reduction, kind=Kind.ROUNDING)
def reduction_at_rank_4(op: tfl.Reduction, b: Builder) -> Outcome:
    """reduce(x, axes) = reshape(reduce(reshape(x))), in several steps if the axes lie far apart

    In float16 the axes of a sum move together instead, since a partial sum could overflow.
    """
    x, axes = op.input, op.reduced_axes()
    if not axes:
        return Declined("it reduces no axis")
    whole = Grouping.around(known_shape(x), axes, joinable=True)
    if whole.fits and _is_in_view(whole, x):
        return _ALREADY
    is_rounded = facts(x).quantization or (isinstance(op, tfl.MeanOp) and "int" in facts(x).kind)
    can_overflow = b.precision is Precision.FP16 and isinstance(op, tfl.SumOp | tfl.ReduceProdOp)
    if not whole.fits and can_overflow and facts(x).kind == "float32":
        count = prod(fixed_shape(x)[axis] for axis in axes)
        rows = b.reshape(axes_last(b, x, axes), (1, 1, -1, count))
        return _restored(b, op, [*b.like(op, rows, b.ints([3]), keep_dims=True)])
    if not whole.fits and is_rounded:
        return Declined("the axes lie far apart, and each step would round")
    for step in [axes] if whole.fits else [(axis,) for axis in reversed(axes)]:
        shape = known_shape(x)
        view = Grouping.around(shape, step, joinable=True)
        x = reduce_like(b, op, view.of(b, x), sorted({view.axis(axis) for axis in step}))
        x = b.reshape(x, [1 if axis in step else n for axis, n in enumerate(shape)])
    return _restored(b, op, [x])


def _along_axes(
    b: Builder,
    op: tfl.Rearrangement,
    entries: dict[int, _T],
    apply: Callable[[Value, Grouping, dict[int, _T]], Value],
) -> Value | Declined:
    """Rebuild an op that does something to each axis of `entries`, whatever it does to others."""
    require_same_elements(op, op.input)
    x, result = op.input, known_shape(op.output)
    if not entries:
        return b.reshape(x, result)
    whole = Grouping.around(known_shape(x), entries)
    if whole.fits and _is_in_view(whole, x):
        return _ALREADY
    for step in [entries] if whole.fits else [{axis: entry} for axis, entry in entries.items()]:
        shape = known_shape(x)
        view = Grouping.around(shape, step)
        x = apply(view.of(b, x), view, step)
        x = b.reshape(x, [result[axis] if axis in step else n for axis, n in enumerate(shape)])
    return x


def _picked(op: tfl.SliceOp | tfl.StridedSliceOp, shape: Shape) -> list[range] | None:
    if isinstance(op, tfl.SliceOp):
        sizes = fixed_shape(op.output)
        return [range(at, at + n) for at, n in zip(known_ints(op.begin), sizes, strict=True)]
    slices = [entry for entry in op.constant_subscript() if isinstance(entry, slice)]
    if not len(slices) == len(shape) == len(fixed_shape(op.output)):
        return None
    return [range(n)[entry] for n, entry in zip(shape, slices, strict=True)]


@rewrite(tfl.SliceOp, tfl.StridedSliceOp, kind=Kind.EXACT)
def slice_at_rank_4(op: tfl.SliceOp | tfl.StridedSliceOp, b: Builder) -> Value | Declined:
    """x[ranges] = reshape(reshape(x)[ranges]), joining the axes that are taken whole"""
    shape = fixed_shape(op.input)
    picked = _picked(op, shape)
    if picked is None or any(indices.step < 0 for indices in picked):
        return Declined("it adds, drops or reverses an axis")

    def apply(x: Value, view: Grouping, step: dict[int, range]) -> Value:
        ranges = view.spread(step, [range(n) for n in fixed_shape(x)])
        begin = [indices[0] for indices in ranges]
        if all(indices.step == 1 for indices in ranges):
            return b.slice(x, begin, [len(indices) for indices in ranges])
        end, strides = [r[-1] + 1 for r in ranges], [r.step for r in ranges]
        return b.op(tfl.StridedSliceOp, x, b.ints(begin), b.ints(end), b.ints(strides))

    return _along_axes(b, op, {i: r for i, r in enumerate(picked) if len(r) != shape[i]}, apply)


@rewrite(tfl.Padding, kind=Kind.EXACT)
def pad_at_rank_4(op: tfl.Padding, b: Builder) -> Value | Declined:
    """pad(x, amounts) = reshape(pad(reshape(x))), joining the axes that are not padded"""
    flat = known_ints(op.padding)
    amounts = {
        i: pair for i, pair in enumerate(zip(flat[::2], flat[1::2], strict=True)) if any(pair)
    }

    def apply(x: Value, view: Grouping, step: dict[int, tuple[int, int]]) -> Value:
        return b.like(op, x, b.ints(view.spread(step, [(0, 0)] * RANK)), *op.operands[2:])[0]

    return _along_axes(b, op, amounts, apply)


@rewrite(tfl.TileOp, kind=Kind.EXACT)
def tile_at_rank_4(op: tfl.TileOp, b: Builder) -> Value | Declined:
    """tile(x, times) = reshape(tile(reshape(x))), joining the axes that are not repeated"""

    def apply(x: Value, view: Grouping, step: dict[int, int]) -> Value:
        return b.op(tfl.TileOp, x, b.ints(view.spread(step, [1] * RANK)))

    return _along_axes(
        b, op, {i: n for i, n in enumerate(known_ints(op.multiples)) if n != 1}, apply
    )


@rewrite(tfl.ReverseV2Op, kind=Kind.EXACT)
def reverse_at_rank_4(op: tfl.ReverseV2Op, b: Builder) -> Value | Declined:
    """reverse(x, axes) = reshape(reverse(reshape(x))), joining the other axes"""
    rank = len(known_shape(op.input))

    def apply(x: Value, view: Grouping, step: dict[int, None]) -> Value:
        for axis in step:
            x = b.op(tfl.ReverseV2Op, x, b.ints([view.axis(axis)]))
        return x

    axes = sorted(tfl.axis_index(axis, rank) for axis in known_ints(op.axis))
    return _along_axes(b, op, dict.fromkeys(axes), apply)


@rewrite(tfl.ConcatenationOp, kind=Kind.EXACT)
def concatenation_at_rank_4(op: tfl.ConcatenationOp, b: Builder) -> Outcome:
    """concat(xs, axis) = reshape(concat(reshape(xs))), joining the axes on either side"""
    shape = known_shape(op.output)
    axis = tfl.axis_index(op.axis, len(shape))
    view = Grouping.around(shape, {axis})
    if _is_in_view(view, op.output):
        return _ALREADY
    parts = [view.of(b, value) for value in op.values]
    return _restored(b, op, [*b.like(op, *parts, axis=view.axis(axis))])


@rewrite(tfl.ArgReduction, tfl.CumsumOp, kind=Kind.EXACT)
def scan_at_rank_4(op: tfl.ArgReduction | tfl.CumsumOp, b: Builder) -> Outcome:
    """f(x, axis) = reshape(f(reshape(x))) for ARG_MAX, ARG_MIN and CUMSUM"""
    shape, given = known_shape(op.input), known_int(op.operands[1])
    axis = tfl.axis_index(given, len(shape))
    view = Grouping.around(shape, {axis})
    if _is_in_view(view, op.input) and given == axis and facts(op.operands[1]).kind == "int32":
        return _ALREADY
    return _restored(b, op, [*b.like(op, view.of(b, op.input), b.ints(view.axis(axis)))])


@rewrite(tfl.SoftmaxOp, tfl.LogSoftmaxOp, tfl.L2NormalizationOp, tfl.TopKV2Op, kind=Kind.EXACT)
def rows_at_rank_4(op: tfl.Normalization | tfl.TopKV2Op, b: Builder) -> Outcome:
    """f(x) = reshape(f(reshape(x))) for an op along the last axis, such as SOFTMAX"""
    shape = known_shape(op.input)
    view = Grouping.around(shape, {len(shape) - 1})
    if _is_in_view(view, op.input):
        return _ALREADY
    return _restored(b, op, [*b.like(op, view.of(b, op.input), *op.operands[1:])])


@rewrite(tfl.DynamicUpdateSliceOp, kind=Kind.EXACT)
def update_at_rank_4(op: tfl.DynamicUpdateSliceOp, b: Builder) -> Outcome:
    """update(x, part, start) = reshape(update(reshape(x))), joining the axes that part fills"""
    shape, sizes = fixed_shape(op.input), fixed_shape(op.update)
    partial = {axis: axis for axis, n in enumerate(shape) if n != sizes[axis]}
    view = Grouping.around(shape, partial)
    if not view.fits:
        return Declined("the part falls short along more than 4 axes")
    if not shape or _is_in_view(view, op.input):
        return _ALREADY
    # A start is clamped, so any will do for an axis that the part fills.
    start = b.op(tfl.GatherOp, op.start_indices, b.ints(view.spread(partial, [0] * RANK)))
    return _restored(b, op, [*b.like(op, view.of(b, op.input), view.of(b, op.update), start)])
