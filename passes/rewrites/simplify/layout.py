"""Rules that cancel the transposes around the layers of a model exported in another layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints, is_mutable, known_int, known_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.decompose.limits import reduce_like
from xtac.passes.rewrites.quantized.islands import require_any_place
from xtac.passes.rewrites.reasoning.shapes import is_weights, known_shape

Permutation: TypeAlias = Sequence[int]

_ANY_LAYOUT = (
    *(tfl.Unary, tfl.Binary, tfl.SelectV2Op, tfl.ConcatenationOp, tfl.Padding, tfl.SliceOp),
    *(tfl.TileOp, tfl.Reduction, tfl.SplitOp, tfl.SplitVOp),
)


def _permutation(value: Value) -> list[int] | None:
    """Return the permutation that made `value`, if it is a plain transpose."""
    op = value.owner
    if not isinstance(op, tfl.TransposeOp) or is_mutable(op.input):
        return None
    perm = constant_ints(op.perm)
    if not perm or facts(op.input).element != facts(value).element:
        return None
    return [axis % len(perm) for axis in perm]


def _inverse(perm: Permutation) -> list[int]:
    return sorted(range(len(perm)), key=perm.__getitem__)


def _data(op: Operation) -> Sequence[Value]:
    if isinstance(op, tfl.Elementwise | tfl.ConcatenationOp):
        return op.operands
    return [op.value] if isinstance(op, tfl.SplitOp) else op.operands[:1]


def _has_one_scale(value: Value) -> bool:
    found = facts(value).quantization
    return found is None or (isinstance(found, Uniform) and found.axis is None)


def _can_move(op: Operation) -> bool:
    values = (*op.operands, *op.results)
    return isinstance(op, _ANY_LAYOUT) and all(
        _has_one_scale(x) and not is_mutable(x) for x in values
    )


def _permuted(b: Builder, value: Value, perm: Permutation) -> Value:
    """Transpose an operand, which may have fewer axes and be broadcast."""
    shape, stored = ranked_shape(value), constant_array(value)
    if all(n == 1 for n in shape):
        return value
    full = (1,) * (len(perm) - len(shape)) + shape
    if stored is not None:
        return b.constant(stored.reshape(full).transpose(perm), facts(value).element)
    source = value.owner
    if isinstance(source, tfl.DequantizeOp) and is_weights(value) and _has_one_scale(source.input):
        return b.like(source, _permuted(b, source.input, perm))[0]
    return b.transpose(b.reshape(value, full), perm)


def _in_layout(
    b: Builder, op: Operation, perm: Permutation, permuted: Callable[[Value], Value]
) -> Sequence[Value]:
    """Return the results of `op` transposed by `perm`, with reduced axes kept."""
    assert isinstance(op, tfl.LiteOp)
    data, rank = [*map(permuted, _data(op))], len(perm)

    def moved_axis(axis: int) -> int:
        return perm.index(tfl.axis_index(axis, rank))

    def moved_rows(value: Value) -> Value:
        return b.ints(np.reshape(known_ints(value), ranked_shape(value))[list(perm)])

    if isinstance(op, tfl.Elementwise):
        require_any_place(b, op, op.output)
        return b.like(op, *data)
    if isinstance(op, tfl.ConcatenationOp):
        return b.like(op, *data, axis=moved_axis(op.axis))
    if isinstance(op, tfl.Reduction):
        return [reduce_like(b, op, data[0], [*map(moved_axis, op.reduced_axes())])]
    if isinstance(op, tfl.SplitOp | tfl.SplitVOp):
        axis = b.ints(moved_axis(known_int(op.split_dim)))
        operands = (axis, *data) if isinstance(op, tfl.SplitOp) else (*data, op.size_splits, axis)
        return b.like(op, *operands)
    if isinstance(op, tfl.Padding):
        return b.like(op, *data, moved_rows(op.padding), *op.operands[2:])
    return b.like(op, *data, *map(moved_rows, op.operands[1:]))


@rewrite(tfl.TransposeOp, use=Use.CANONICAL, kind=Kind.EXACT)
def merge_transposes(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(transpose(x, p), q) = transpose(x, p[q]), which may be x or a reshape of it"""
    perm = _permutation(op.output)
    if perm is None or _permutation(op.input) is None:
        return Declined("the operand is not transposed")
    return b.transpose(op.input, perm)


@rewrite(tfl.TransposeOp, use=Use.SPEED, kind=Kind.EXACT)
def transpose_of_unit_axes_joins_reshape(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(reshape(x), p) = reshape(x), where p moves only axes of length 1"""
    perm = _permutation(op.output)
    if perm is None or not isinstance(op.input.owner, tfl.Reshaping):
        return Declined("the operand is not reshaped")
    moved = [axis for axis in perm if ranked_shape(op.input)[axis] != 1]
    if moved != sorted(moved):
        return Declined("it reorders longer axes")
    return b.reshape(op.input, known_shape(op.output))


@rewrite(*_ANY_LAYOUT, use=Use.SPEED, kind=Kind.ROUNDING, needs=(tfl.TransposeOp,))
def sink_transpose(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(transpose(x, p), transpose(y, p)) = transpose(f(x, y), p), for an op of any layout"""
    if tfl.TransposeOp not in [type(value.owner) for value in operands_of(op)]:
        return Declined("no operand is transposed")
    rank = len(
        facts(op.results[0] if isinstance(op, tfl.Elementwise) else _data(op)[0]).shape or ()
    )
    perms = (perm for perm in map(_permutation, _data(op)) if perm and len(perm) == rank)
    perm = next(perms, None)
    if perm is None:
        return Declined("no operand is transposed")
    if not _can_move(op):
        return Declined("a tensor is quantized along an axis")
    back = _inverse(perm)
    moved = _in_layout(b, op, back, lambda value: _permuted(b, value, back))
    results = [b.transpose(value, perm) for value in moved]
    if isinstance(op, tfl.Reduction) and not op.keep_dims:
        return b.reshape(results[0], known_shape(op.output))
    return results


def _private_region(op: tfl.TransposeOp, rank: int) -> list[Operation]:
    """Return, in order, the ops of any layout whose results serve nothing but `op`."""
    region: dict[Operation, None] = {op: None}
    pending = [op.input.owner]
    while pending:
        source = pending.pop()
        if not isinstance(source, Operation) or source in region or not _can_move(source):
            continue
        is_private = all(use.operation in region for x in source.results for use in x.uses)
        shapes = {len(facts(x).shape or ()) for x in (*source.results, _data(source)[0])}
        if isinstance(source, tfl.Elementwise):
            shapes = {len(facts(source.output).shape or ())}
        if is_private and shapes == {rank}:
            region[source] = None
            pending += [value.owner for value in _data(source)]
    return list(reversed(region))[:-1]


@rewrite(tfl.TransposeOp, use=Use.SPEED, kind=Kind.ROUNDING)
def transposes_cancel_across_ops(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(f(g(transpose(x, p))), p inverted) = f(g(x)), across any ops of any layout"""
    perm = _permutation(op.output)
    if perm is None:
        raise Unknown("it is not a plain transpose")
    region = _private_region(op, len(perm))
    if not any(_permutation(x) == _inverse(perm) for inner in region for x in _data(inner)):
        return Declined("no opposite transpose comes before it")
    moved: dict[Value, Value] = {}

    def permuted(value: Value) -> Value:
        if value not in moved:
            moved[value] = _permuted(b, value, perm)
        return moved[value]

    for inner in region:
        moved.update(zip(inner.results, _in_layout(b, inner, perm, permuted), strict=True))
    return moved[op.input]
