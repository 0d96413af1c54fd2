"""Rules that fit reductions, transposes and SOFTMAX to hardware with short counters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xtac.dialects import tfl
from xtac.dialects.constants import known_int, known_ints
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Shape, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.transposes import merged_transpose
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, require_same_elements

_MOST_PIECES = 64


def two_factors(length: int) -> tuple[int, int]:
    """Return the two most alike."""
    first = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
    return first, length // first


def _is_spatial(x: Value, axes: Sequence[int], keep_dims: bool) -> bool:
    return keep_dims and len(ranked_shape(x)) == 4 and sorted(axes) == [1, 2]


def has_spatial_kernel(op: tfl.Reduction) -> bool:
    """LiteRT has a second kernel, which rounds differently, for an 8-bit spatial MEAN."""
    is_8_bit_mean = isinstance(op, tfl.MeanOp) and facts(op.input).kind in ("int8", "uint8")
    return is_8_bit_mean and _is_spatial(op.input, op.reduced_axes(), op.keep_dims)


def reduce_like(b: Builder, op: tfl.Reduction, x: Value, axes: Sequence[int]) -> Value:
    """Repeat `op` on other axes, which stay with length 1, with the same rounding."""
    keep_dims = True
    if isinstance(op, tfl.MeanOp) and facts(x).kind in ("int8", "uint8"):
        was_spatial = has_spatial_kernel(op)
        if was_spatial and not _is_spatial(x, axes, True):
            raise Unknown("a mean over other axes would round differently")
        # Its vector loop takes 16 channels at a time, and rounds a negative tie upwards.
        depths = {ranked_shape(y)[-1] for y in (x, op.input)}
        is_alike = len(depths) == 1 or all(n % 16 == 0 for n in depths) or max(depths) < 16
        if was_spatial and facts(x).kind == "int8" and not is_alike:
            raise Unknown("a mean of another number of channels would round differently")
        keep_dims = was_spatial or not _is_spatial(x, axes, True)
    (reduced,) = b.like(op, x, b.ints(sorted(axes)), keep_dims=keep_dims)
    return b.reshape(reduced, [1 if i in axes else n for i, n in enumerate(known_shape(x))])


def transposed(b: Builder, x: Value, shape: Shape, perm: Sequence[int]) -> Value:
    """Transpose `x`, seen as `shape`, at the lowest rank. The caller reshapes the result."""
    merged, order = merged_transpose(shape, perm)
    return b.transpose(b.reshape(x, merged), order) if len(merged) > 1 else x


def axes_last(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """Return the elements of `x` in the order that has these axes last. The caller reshapes it."""
    shape = fixed_shape(x)
    return transposed(b, x, shape, [*(i for i in range(len(shape)) if i not in axes), *axes])


@rewrite(tfl.MeanOp, kind=Kind.ROUNDING)
def mean_of_rows(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(x, axes) = reshape(mean(rows, -1)), with the axes last and as one"""
    shape, axes = fixed_shape(op.input), op.reduced_axes()
    count = math.prod(shape[axis] for axis in axes)
    rows = (1, math.prod(shape) // count, 1, count)
    if (shape, axes) == (rows, (3,)):
        return Declined("it has that form already")
    x = b.reshape(axes_last(b, op.input, axes), rows)
    return b.reshape(reduce_like(b, op, x, [3]), fixed_shape(op.output))


@rewrite(tfl.MeanOp, kind=Kind.ROUNDING)
def mean_is_spatial(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(x, axes) = reshape(mean(image, [1, 2])), with the axes as a square and the rest last"""
    shape, axes = fixed_shape(op.input), op.reduced_axes()
    count = math.prod(shape[axis] for axis in axes)
    image = (1, *two_factors(count), math.prod(shape) // count)
    if count == 1:
        return Declined("it averages nothing")
    if (shape, axes) == (image, (1, 2)):
        return Declined("it has that form already")
    rest = [axis for axis in range(len(shape)) if axis not in axes]
    x = b.reshape(transposed(b, op.input, shape, [*axes, *rest]), image)
    return b.reshape(reduce_like(b, op, x, (1, 2)), fixed_shape(op.output))


@rewrite(tfl.MeanOp, kind=Kind.EXACT)
def mean_of_each_image(op: tfl.MeanOp, b: Builder) -> Value | Declined:
    """mean(q, [1, 2]) = concat([mean(image, [1, 2]) for image in q]), for an 8-bit q"""
    if not has_spatial_kernel(op):
        return Declined("it is not an 8-bit mean of images that keeps its axes")
    batch, *rest = fixed_shape(op.input)
    if not 1 < batch <= _MOST_PIECES:
        return Declined(f"the batch is {batch}, not 2 to {_MOST_PIECES}")
    images = (b.slice(op.input, (i, 0, 0, 0), (1, *rest)) for i in range(batch))
    return b.concatenation([b.like(op, image, op.axes)[0] for image in images], 0)


@rewrite(tfl.ArgReduction, kind=Kind.CONDITIONAL)
def arg_reduction_of_last_axis(op: tfl.ArgReduction, b: Builder) -> Value | Declined:
    """arg_max(x, axis) = arg_max(transpose(x) as one image, -1), and so for ARG_MIN"""
    shape = fixed_shape(op.input)
    axis = tfl.axis_index(known_int(op.dim), len(shape))
    if axis == len(shape) - 1 and math.prod(shape[:-3]) == 1:
        return Declined("it has that form already")
    if axis != len(shape) - 1 and b.range(op.input).nan:
        return Declined("the operand can be NaN, which the last axis's kernel ranks another way")
    grid = two_factors(math.prod(shape) // shape[axis])
    x = b.reshape(axes_last(b, op.input, [axis]), (1, *grid, shape[axis]))
    return b.reshape(b.like(op, x, b.ints(3))[0], fixed_shape(op.output))


@rewrite(tfl.TransposeOp, kind=Kind.EXACT)
def transpose_with_split_axis(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(x[m * n, k]) = reshape(transpose(x[m, n, k])), for a matrix with a long side"""
    require_same_elements(op, op.input)
    shape, _ = merged_transpose(fixed_shape(op.input), known_ints(op.perm))
    longest = b.limits.longest_axis
    if len(shape) != 2 or max(shape) <= longest:
        return Declined(f"it is not a matrix with a side above {longest}")
    if len(fixed_shape(op.input)) == 3 and max(fixed_shape(op.input)) <= longest:
        return Declined("it has that form already")
    if two_factors(max(shape))[0] == 1:
        return Declined(f"{max(shape)} is prime")
    rows, columns = shape
    if rows > columns:
        moved = b.transpose(b.reshape(op.input, (*two_factors(rows), columns)), (2, 0, 1))
    else:
        moved = b.transpose(b.reshape(op.input, (rows, *two_factors(columns))), (1, 2, 0))
    return b.reshape(moved, fixed_shape(op.output))


def _extent(shape: Shape) -> int:
    """Return the longest axis that the swaps making up a transpose of `shape` can meet."""
    return max(shape) if len(shape) <= 3 else math.prod(sorted(shape)[2:])


def _batch_last(b: Builder, x: Value, shape: Shape, perm: Sequence[int], step: int) -> Value:
    """Transpose all axes but a long first one. Vela would repeat an op for each of its rows."""
    (count, *rest), pieces = shape, []
    rows, inner = b.reshape(x, (count, -1)), [*(axis - 1 for axis in perm[1:]), len(rest)]
    for start in range(0, count, step):
        n = min(step, count - start)
        columns = b.transpose(b.slice(rows, (start, 0), (n, math.prod(rest))), (1, 0))
        moved = transposed(b, columns, (*rest, n), inner)
        pieces.append(b.transpose(b.reshape(moved, (-1, n)), (1, 0)))
    return b.concatenation(pieces, 0)


@rewrite(tfl.TransposeOp, kind=Kind.EXACT)
def transpose_in_pieces(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(x) = concat([transpose(piece) for piece in x]), cut along the longest axis"""
    require_same_elements(op, op.input)
    shape, perm = merged_transpose(fixed_shape(op.input), known_ints(op.perm))
    longest = b.limits.longest_axis
    if len(shape) < 2 or _extent(shape) <= longest:
        return Declined("it is small enough")
    axis = shape.index(max(shape))
    lengths = (-(-shape[axis] // count) for count in range(2, _MOST_PIECES + 1))
    step = next((n for n in lengths if _extent(tfl.with_length(shape, axis, n)) <= longest), 0)
    if not step:
        return Declined(f"it would take over {_MOST_PIECES} pieces")
    if len(shape) > 3 and axis == perm[0] == 0:
        return b.reshape(_batch_last(b, op.input, shape, perm, step), fixed_shape(op.output))
    x, pieces = b.reshape(op.input, shape), []
    for start in range(0, shape[axis], step):
        begin = tfl.with_length((0,) * len(shape), axis, start)
        size = tfl.with_length(shape, axis, min(step, shape[axis] - start))
        pieces.append(b.transpose(b.slice(x, begin, size), perm))
    return b.reshape(b.concatenation(pieces, perm.index(axis)), fixed_shape(op.output))


@rewrite(tfl.SoftmaxOp, kind=Kind.ROUNDING)
def softmax_in_pieces(op: tfl.SoftmaxOp, b: Builder) -> Value | Declined:
    """softmax(x) = concat([softmax(piece) for piece in x]), each of few enough rows"""
    shape = fixed_shape(op.input)
    rows = math.prod(shape[:-1])
    count = -(-rows // b.limits.longest_axis)
    if not 1 < count <= _MOST_PIECES:
        return Declined(f"{rows} rows make {count} such pieces, not 2 to {_MOST_PIECES}")
    x, step = b.reshape(op.input, (1, 1, rows, shape[-1])), -(-rows // count)
    pieces = [
        b.like(op, b.slice(x, (0, 0, start, 0), (1, 1, min(step, rows - start), shape[-1])))[0]
        for start in range(0, rows, step)
    ]
    return b.reshape(b.concatenation(pieces, 2), shape)


@rewrite(tfl.DepthToSpaceOp, tfl.SpaceToDepthOp, kind=Kind.EXACT)
def block_move_is_transpose(
    op: tfl.DepthToSpaceOp | tfl.SpaceToDepthOp, b: Builder
) -> Value | Declined:
    """depth_to_space(x) = reshape(transpose(reshape(x))), and so for SPACE_TO_DEPTH"""
    require_same_elements(op, op.input)
    (n, height, width, _), block = fixed_shape(op.input), op.block_size
    if isinstance(op, tfl.DepthToSpaceOp):
        grid = (n * height, width, block, -1)
    else:
        grid = (n * height // block, block, width // block, -1)
    return b.reshape(b.transpose(b.reshape(op.input, grid), (0, 2, 1, 3)), fixed_shape(op.output))
