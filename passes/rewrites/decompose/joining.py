"""Rules that state stacking, splitting and repeating in terms of slices and concatenations."""

from __future__ import annotations

from itertools import accumulate

from xtac.dialects import tfl
from xtac.dialects.constants import known_int, known_ints
from xtac.dialects.limits import MOST_GROWTH
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value, facts, static_shape
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.rewrites.reasoning.shapes import (
    fixed_shape,
    is_weights,
    known_shape,
    require_same_elements,
)


@rewrite(tfl.ExpandDimsOp, tfl.SqueezeOp, kind=Kind.EXACT)
def unit_axes_are_reshape(op: tfl.Reshaping, b: Builder) -> Value:
    """expand_dims(x) = reshape(x), and squeeze(x) = reshape(x)"""
    require_same_elements(op, op.input)
    return b.reshape(op.input, known_shape(op.output))


@rewrite(tfl.PackOp, kind=Kind.EXACT)
def pack_is_concat_of_reshapes(op: tfl.PackOp, b: Builder) -> Value:
    """pack(xs, axis) = concat([expand(x, axis) for x in xs], axis)"""
    require_same_elements(op, *op.values)
    shape = known_shape(op.output)
    part = tfl.with_length(shape, op.axis, 1)
    return b.concatenation([b.reshape(x, part) for x in op.values], op.axis % len(shape))


def _parts(b: Builder, x: Value, axis: int, lengths: list[int]) -> list[Value]:
    shape = fixed_shape(x)
    origin = (0,) * len(shape)
    return [
        b.slice(x, tfl.with_length(origin, axis, end - n), tfl.with_length(shape, axis, n))
        for n, end in zip(lengths, accumulate(lengths), strict=True)
    ]


@rewrite(tfl.UnpackOp, kind=Kind.EXACT)
def unpack_is_slices(op: tfl.UnpackOp, b: Builder) -> Outcome:
    """unpack(x, axis)[i] = reshape(x[..., i:i+1, ...])"""
    require_same_elements(op, op.input)
    shape = tfl.with_length(fixed_shape(op.input), op.axis)
    return [b.reshape(part, shape) for part in _parts(b, op.input, op.axis, [1] * len(op.outputs))]


@rewrite(tfl.SplitOp, tfl.SplitVOp, kind=Kind.EXACT)
def split_is_slices(op: tfl.SplitOp | tfl.SplitVOp, b: Builder) -> Outcome:
    """split(x, axis)[i] = x[..., start[i]:end[i], ...]"""
    require_same_elements(op, op.value)
    axis = tfl.axis_index(known_int(op.split_dim), len(fixed_shape(op.value)))
    return _parts(b, op.value, axis, [fixed_shape(part)[axis] for part in op.outputs])


@rewrite(tfl.ConcatenationOp, kind=Kind.EXACT)
def concatenation_drops_empty_operands(op: tfl.ConcatenationOp, b: Builder) -> Value | Declined:
    """concat([x, empty, y]) = concat([x, y]), and concat([x]) = x"""
    kept = [value for value in op.values if facts(value).size]
    if not kept or 1 < len(kept) == len(op.values):
        return Declined("there is nothing to drop")
    if any(ranked_shape(value)[op.axis] for value in op.values if not facts(value).size):
        return Declined("an operand is empty along another axis")
    if len(kept) > 1:
        return b.like(op, *kept)[0]
    if op.fused_activation_function != "NONE":
        return Declined("it has a fused activation")
    require_same_elements(op, *kept)
    return kept[0]


@rewrite(tfl.BroadcastToOp, tfl.FillOp, kind=Kind.EXACT)
def broadcast_is_tile(op: tfl.BroadcastToOp | tfl.FillOp, b: Builder) -> Value:
    """broadcast_to(x, shape) = tile(reshape(x), shape / shape(x)), and so for fill(shape, x)"""
    require_same_elements(op, op.input)
    source, result = fixed_shape(op.input), fixed_shape(op.output)
    source = (1,) * (len(result) - len(source)) + source
    x = b.reshape(op.input, source)
    times = [whole // n for whole, n in zip(result, source, strict=True)]
    return x if source == result else b.op(tfl.TileOp, x, b.ints(times))


def _repeated(b: Builder, x: Value, axis: int, times: int) -> Value:
    """More copies than one concatenation takes are made from copies of copies."""
    if times <= b.limits.most_copies:
        return b.concatenation([x] * times, axis)
    factor = max(n for n in range(1, b.limits.most_copies + 1) if times % n == 0)
    if factor == 1:
        return b.concatenation([_repeated(b, x, axis, times - 1), x], axis)
    return b.concatenation([_repeated(b, x, axis, times // factor)] * factor, axis)


@rewrite(tfl.TileOp, kind=Kind.EXACT)
def tile_is_concatenation(op: tfl.TileOp, b: Builder) -> Value | Declined:
    """tile(x, times) = concat([x] * times[axis], axis), for each axis"""
    require_same_elements(op, op.input)
    x, times = op.input, known_ints(op.multiples)
    if min(times, default=1) < 1:
        return Declined("the result is empty")
    if is_weights(x) and facts(op.output).byte_size > MOST_GROWTH:
        return Declined("folding would store the copies of a constant")
    for axis in reversed(range(len(times))):
        x = _repeated(b, x, axis, times[axis])
    return x


@rewrite(tfl.Binary, tfl.SelectV2Op, kind=Kind.EXACT)
def broadcasting_is_explicit(op: tfl.Elementwise, b: Builder) -> Value | Declined:
    """f(x, y) = f(broadcast_to(x, shape), broadcast_to(y, shape))"""
    shape = fixed_shape(op.output)
    if all(static_shape(value) == shape for value in op.operands):
        return Declined("no operand is broadcast")
    if isinstance(op, tfl.PReluOp):
        return Declined("a slope is meant to be broadcast")
    if isinstance(op, tfl.PowOp) and facts(op.rhs).size == 1:
        return Declined("LiteRT has a kernel of its own for one exponent")
    choices = (op.x, op.y) if isinstance(op, tfl.SelectV2Op) else ()
    if any(static_shape(x) != shape and facts(x).size > 1 for x in choices):
        return Declined("a choice is broadcast, which choices-are-repeated is for")

    def widened(x: Value) -> Value:
        return x if fixed_shape(x) == shape else b.op(tfl.BroadcastToOp, x, b.ints(shape))

    return b.like(op, *map(widened, op.operands))[0]


@rewrite(tfl.SelectOp, kind=Kind.EXACT)
def select_is_select_v2(op: tfl.SelectOp, b: Builder) -> Value:
    """select(c, x, y) = select_v2(c[:, None, ...], x, y), where c chooses along the first axis"""
    shape, given = known_shape(op.output), known_shape(op.condition)
    condition = b.reshape(op.condition, given + (1,) * (len(shape) - len(given)))
    return b.op(tfl.SelectV2Op, condition, op.x, op.y, element=facts(op.output).element)


@rewrite(tfl.SpaceToBatchNdOp, kind=Kind.EXACT)
def space_to_batch_is_transpose(op: tfl.SpaceToBatchNdOp, b: Builder) -> Value:
    """space_to_batch(x) = reshape(transpose(reshape(pad(x))))"""
    require_same_elements(op, op.input)
    block, flat = known_ints(op.block_shape), known_ints(op.paddings)
    result, count = fixed_shape(op.output), len(block)
    amounts = [(0, 0), *zip(flat[::2], flat[1::2], strict=True)]
    padded = b.pad(op.input, amounts + [(0, 0)] * (len(result) - len(amounts)))
    # [batch, h, block h, w, block w, rest] -> [block h, block w, batch, h, w, rest]
    split = [n for pair in zip(result[1:], block, strict=False) for n in pair]
    blocks = b.reshape(padded, [fixed_shape(op.input)[0], *split, -1])
    perm = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return b.reshape(b.transpose(blocks, perm), result)


@rewrite(tfl.BatchToSpaceNdOp, kind=Kind.EXACT)
def batch_to_space_is_transpose(op: tfl.BatchToSpaceNdOp, b: Builder) -> Value:
    """batch_to_space(x) = crop(reshape(transpose(reshape(x))))"""
    require_same_elements(op, op.input)
    block, crops = known_ints(op.block_shape), known_ints(op.crops)
    source, result, count = fixed_shape(op.input), fixed_shape(op.output), len(block)
    # [block h, block w, batch, h, w, rest] -> [batch, h, block h, w, block w, rest]
    blocks = b.reshape(op.input, [*block, result[0], *source[1 : count + 1], -1])
    woven = [axis for i in range(count) for axis in (count + 1 + i, i)]
    moved = b.transpose(blocks, [count, *woven, 2 * count + 1])
    sides = [n * k for n, k in zip(source[1:], block, strict=False)]
    whole = b.reshape(moved, [result[0], *sides, *source[count + 1 :]])
    return b.slice(whole, [0, *crops[::2], *[0] * (len(result) - count - 1)], result)
