"""Computing a part of a tensor, along one axis, from parts of the tensors that it comes from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, known_ints
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.reasoning.shapes import known_shape


class Part(NamedTuple):
    """In shares of an axis, since a reshape can join that with the axes after it."""

    start: Fraction
    size: Fraction

    def of(self, length: int) -> tuple[int, int]:
        """Return the first index, and how many there are. Raises `Unknown`."""
        start, size = self.start * length, self.size * length
        if length == DYNAMIC or start.denominator != 1 or size.denominator != 1:
            raise Unknown("a reshape mixes the part with the rest")
        return int(start), int(size)

    def shape(self, x: Value, axis: int) -> Shape:
        shape = known_shape(x)
        return (*shape[:axis], self.of(shape[axis])[1], *shape[axis + 1 :])


def operand_axes(op: Operation, axis: int, part: Part) -> dict[int, int] | None:
    """Return which axis of which operands this part of the result needs only that part of.

    It needs the other operands whole. None stands for an op that cannot be computed in parts.
    """
    if not isinstance(op, tfl.LiteOp) or len(op.results) != 1 or any(map(is_mutable, op.operands)):
        return None
    try:
        axes = _operand_axes(op, known_shape(op.results[0]), axis)
        for index, at in axes.items():
            part.shape(op.operands[index], at)
    except Unknown:
        return None
    values = (op.results[0], *(op.operands[index] for index in axes))
    has_one_scale = all(getattr(facts(x).quantization, "axis", None) is None for x in values)
    return axes if has_one_scale and not is_mutable(op.results[0]) else None


def _operand_axes(op: tfl.LiteOp, shape: Shape, axis: int) -> dict[int, int]:
    is_last = axis == len(shape) - 1
    if isinstance(op, tfl.SelectOp) and any(ranked_shape(x) != shape for x in op.operands):
        raise Unknown("the condition chooses along the leading axis")
    if isinstance(op, tfl.Elementwise) and not isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp):
        return _broadcast(op.operands, len(shape) - axis)
    if isinstance(op, tfl.BroadcastToOp) and DYNAMIC not in shape:
        return _broadcast([op.input], len(shape) - axis)
    if isinstance(op, tfl.Reshaping) and facts(op.input).element == facts(op.output).element:
        return {0: _same_axis(shape, axis, known_shape(op.input))}
    if isinstance(op, tfl.TransposeOp):
        return {0: known_ints(op.perm)[axis] % len(shape)}
    if isinstance(op, tfl.SliceOp) and ranked_shape(op.input)[axis] == shape[axis]:
        known_ints(op.begin), known_ints(op.size)
        return {0: axis}
    if isinstance(op, tfl.ConcatenationOp) and op.axis % len(shape) != axis:
        return dict.fromkeys(range(len(op.operands)), axis)
    if isinstance(op, tfl.SoftmaxOp | tfl.LogSoftmaxOp) and not is_last:
        return {0: axis}
    if isinstance(op, tfl.Reduction) and not facts(op.input).quantization:
        every, reduced = range(len(ranked_shape(op.input))), op.reduced_axes()
        return {0: axis if op.keep_dims else [i for i in every if i not in reduced][axis]}
    if isinstance(op, tfl.BatchMatMulOp):
        if is_last:
            return {1: len(ranked_shape(op.y)) - 1 - op.adj_y}
        if axis == len(shape) - 2:
            return {0: len(ranked_shape(op.x)) - 2 + op.adj_x}
        return _broadcast(op.operands, len(shape) - axis)
    if isinstance(op, tfl.FullyConnectedOp | tfl.Conv2DOp):
        return _layer_axes(op, shape, axis)
    raise Unknown("it mixes the elements")


def _layer_axes(op: tfl.FullyConnectedOp | tfl.Conv2DOp, shape: Shape, axis: int) -> dict[int, int]:
    given, weights = known_shape(op.input), ranked_shape(op.filter)
    if given[-1:] != weights[-1:]:
        raise Unknown("it is grouped, or flattens its input")
    is_float = facts(op.input).kind == facts(op.filter).kind == "float32"
    if axis == len(shape) - 1:
        if not is_float or constant_array(op.filter) is None:
            raise Unknown("the weights are not float32")
        return {1: 0} if is_absent(op.bias) else {1: 0, 2: len(ranked_shape(op.bias)) - 1}
    if isinstance(op, tfl.FullyConnectedOp):
        return {0: _same_axis(shape[:-1], axis, given[:-1])}
    # With quantized weights, a float convolution rounds its input by the range of the image.
    if is_float and (weights[axis], given[axis]) == (1, shape[axis]) and axis:
        return {0: axis}
    raise Unknown("it reads other pixels")


def _broadcast(values: Sequence[Value], back: int) -> dict[int, int]:
    shapes = enumerate(map(ranked_shape, values))
    return {i: len(shape) - back for i, shape in shapes if len(shape) >= back and shape[-back] != 1}


def _same_axis(shape: Shape, axis: int, other: Shape) -> int:
    """Return the axis of a reshaped tensor that begins where this one does."""
    for at in reversed(range(len(other))):
        # A dynamic length counts as -1, so the two must lie on the same side of it.
        if prod(other[at:]) == prod(shape[axis:]) > 0 or (
            prod(other[:at]) == prod(shape[:axis]) > 0 and other[at] != 1
        ):
            return at
    raise Unknown("a reshape mixes the part with the rest")


def cut(b: Builder, x: Value, axis: int, part: Part) -> Value:
    """Return the part of `x`, by a slice."""
    size = part.shape(x, axis)
    begin = [part.of(n)[0] if i == axis else 0 for i, n in enumerate(known_shape(x))]
    stored = constant_array(x)
    if stored is not None:
        kept = stored.take(range(begin[axis], begin[axis] + size[axis]), axis)
        return b.constant(kept, facts(x).element)
    if len(size) > 5:
        raise Unknown("SLICE takes at most 5 dimensions")
    return b.slice(x, begin, size)


def on_parts(
    b: Builder, op: tfl.LiteOp, axis: int, part: Part, operands: Mapping[int, Value]
) -> Value:
    """Return the part of the result of `op`, given the parts of the operands that need it."""
    shape = part.shape(op.results[0], axis)
    first, *others = (operands.get(index, x) for index, x in enumerate(op.operands))
    if isinstance(op, tfl.BroadcastToOp) and prod(shape) != facts(first).size:
        return b.like(op, first, b.ints(shape))[0]
    if isinstance(op, tfl.Reshaping | tfl.BroadcastToOp):
        return b.reshape(first, shape)
    if isinstance(op, tfl.TransposeOp):
        return b.transpose(first, known_ints(op.perm))
    if isinstance(op, tfl.SliceOp):
        return b.slice(first, known_ints(op.begin), shape)
    return b.like(op, first, *others)[0]
