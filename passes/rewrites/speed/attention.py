"""Rules for attention, whose scores are far larger than its operands and its result."""

from __future__ import annotations

from functools import cache
from math import inf, prod

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Shape, Value, facts, static_shape
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.overflow import require_finite_sums
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape
from xtac.passes.rewrites.speed.inner_loops import grouped

_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 64
_LONGEST_PATH = 12
_LONGEST_ROW, _FEWEST_ROWS = 64, 1024
"""Beyond these, the saving on each row does not pay for four more ops on several threads."""


@rewrite(tfl.SelectOp, tfl.SelectV2Op, kind=Kind.CONDITIONAL)
def mask_is_clamp(op: tfl.Select, b: Builder) -> Value | Declined:
    """softmax(select(m, x, c)) = softmax(clamp(x, select(m, -inf, c), select(m, inf, c)))"""
    if not isinstance(op.output.get_user_of_unique_use(), tfl.SoftmaxOp):
        return Declined("the result is not the operand of a softmax")
    x, filler = (op.x, op.y) if constant_array(op.x) is None else (op.y, op.x)
    stored, shape, mask = constant_array(filler), fixed_shape(op.output), fixed_shape(op.condition)
    if stored is None or stored.size != 1 or facts(x).kind != "float32" or np.isnan(stored).any():
        return Declined("neither branch is one float32 number")
    if isinstance(op, tfl.SelectOp) or fixed_shape(x) != shape or 2 * prod(mask) > prod(shape):
        return Declined("the mask is not broadcast over the other branch")
    if b.range(x).nan:
        return Declined("a score can be NaN, which the select drops and a clamp need not")

    def bound(open: float) -> Value:
        branches = b.constant(open), b.constant(stored.item())
        return b.op(tfl.SelectV2Op, op.condition, *branches[:: 1 if x is op.x else -1])

    below = b.op(tfl.MinimumOp, x, bound(inf))
    return below if stored.item() == -inf else b.op(tfl.MaximumOp, below, bound(-inf))


@rewrite(tfl.BatchMatMulOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def softmax_divides_last(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """softmax(x) @ v = (e @ v) / sum(e), where e = exp(x - max(x)), for many short rows"""
    source = op.x.owner
    weights = source.input if isinstance(source, tfl.Reshaping) and op.x.has_one_use() else op.x
    softmax = b.match(weights, tfl.SoftmaxOp, beta=1.0, sole_reader=True)
    *_, length = shape = known_shape(op.x)
    if op.adj_x or {facts(x).kind for x in (softmax.input, *op.operands)} != {"float32"}:
        return Declined("it is not float32, with the rows on the left")
    is_short = 0 < length <= _LONGEST_ROW and ranked_shape(weights)[-1] == length
    if not is_short or facts(op.x).size < _FEWEST_ROWS * length:
        return Declined("the rows are long, or few")
    if b.precision is not Precision.FP32:
        return Declined(f"the product could overflow {b.precision.value} before it is divided")
    require_finite_sums(b, op.y, length)  # Before the division, each weight can be 1.
    x, last = b.reshape(softmax.input, shape), b.ints([len(shape) - 1])
    e = b.op(tfl.ExpOp, b.op(tfl.SubOp, x, b.op(tfl.ReduceMaxOp, x, last, keep_dims=True)))
    total = b.op(tfl.SumOp, e, last, keep_dims=True)
    return b.op(tfl.DivOp, b.like(op, e, op.y)[0], total)


@rewrite(tfl.BatchMatMulOp, use=Use.SPEED, kind=Kind.ROUNDING)
def attention_in_blocks(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """f(q @ k) @ v = concat([f(rows of q @ k) @ v, ...]), for blocks of scores that fit a cache"""
    if facts(op.x).byte_size < _FEWEST_BLOCKS * b.limits.cache_bytes:
        return Declined("the left operand is small")
    path = None if op.adj_x else _path(op.x, _LONGEST_PATH)
    if path is None:
        return Declined("the left operand is not computed, row by row, from a product")
    *outer, columns = fixed_shape(op.output)
    rows, shapes = prod(outer), [fixed_shape(step.results[0])[:-1] for step in (*path, op)]
    sizes = set.intersection(*map(_block_sizes, shapes))
    sizes = {size for size in sizes if _FEWEST_BLOCKS <= rows // size <= _MOST_BLOCKS}
    if not sizes or prod(shapes[0]) != rows:
        return Declined("the rows do not divide into equal blocks")
    most = b.limits.cache_bytes * rows // facts(op.x).byte_size
    size = max((size for size in sizes if size <= most), default=min(sizes))
    cut = cache(b.slice)
    blocks = []
    for first in range(0, rows, size):
        previous, block = None, op.x
        for step, shape in zip((*path, op), shapes, strict=True):
            begin, lengths = _box(shape, first, size)
            if not isinstance(step, tfl.Reshaping):
                operands = [
                    b.reshape(block, (*lengths, -1))
                    if value is previous
                    else cut(value, *_part(step, index, begin, lengths))
                    for index, value in enumerate(step.operands)
                ]
                (block,) = b.like(step, *operands)
            previous = step.results[0]
        blocks.append(b.reshape(block, (size, columns)))
    return b.reshape(b.concatenation(grouped(b, blocks, 0), 0), (*outer, columns))


def _path(value: Value, depth: int) -> list[tfl.LiteOp] | None:
    """Return a product and the ops that take each of its rows to one of `value`, or None."""
    op, shape = value.owner, static_shape(value)
    if not (depth and shape and value.has_one_use() and isinstance(op, tfl.LiteOp)):
        return None
    if any(map(is_mutable, (value, *op.operands))):
        return None
    if isinstance(op, tfl.BatchMatMulOp):
        return None if op.adj_x else [op]
    sources = []
    if isinstance(op, tfl.Reshaping):
        is_same = facts(op.input).element == facts(value).element
        sources = [op.input] * (is_same and (static_shape(op.input) or ())[-1:] == shape[-1:])
    elif isinstance(op, tfl.Unary | tfl.Binary | tfl.SelectV2Op | tfl.SoftmaxOp):
        sources = [operand for operand in op.operands if static_shape(operand) == shape]
    paths = (_path(source, depth - 1) for source in sources)
    return next(([*path, op] for path in paths if path), None)


def _block_sizes(shape: Shape) -> set[int]:
    """Return the numbers of neighbouring elements that are always a slice of `shape`."""
    return {
        length * prod(shape[axis + 1 :])
        for axis, whole in enumerate(shape)
        for length in range(1, whole + 1)
        if whole % length == 0
    }


def _box(shape: Shape, first: int, size: int) -> tuple[Shape, Shape]:
    """Return where the slice of `size` elements from the `first` begins, and its lengths."""
    lengths = (min(max(size // prod(shape[i + 1 :]), 1), n) for i, n in enumerate(shape))
    return tuple(map(int, np.unravel_index(first, shape))), tuple(lengths)


def _part(op: tfl.LiteOp, index: int, begin: Shape, lengths: Shape) -> tuple[Shape, Shape]:
    """Return the slice of an operand that these rows of the result need. Raises `Unknown`."""
    value = op.operands[index]
    shape, quantization = fixed_shape(value), facts(value).quantization
    if len(shape) > 5 or getattr(quantization, "axis", None) is not None:
        raise Unknown("an operand cannot be sliced")
    whole = 2 if isinstance(op, tfl.BatchMatMulOp) and index == 1 else 1
    skipped = len(begin) + 1 - len(shape)
    ranges = [
        (begin[skipped + i], lengths[skipped + i]) if n > 1 and i < len(shape) - whole else (0, n)
        for i, n in enumerate(shape)
    ]
    return tuple(start for start, _ in ranges), tuple(length for _, length in ranges)
