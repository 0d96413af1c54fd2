"""Rules that pick the wanted part of a layer's work before it is done, rather than after."""

from __future__ import annotations

from math import prod
from typing import TypeAlias, get_args

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, known_int, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Replacements, Use, rewrite
from xtac.passes.rewrites.quantized.islands import require_any_place
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, require_same_elements

Selection: TypeAlias = tfl.GatherNdOp | tfl.GatherOp | tfl.SliceOp
_RowByRow: TypeAlias = tfl.Conv2DOp | tfl.FullyConnectedOp | tfl.Unary | tfl.Binary

_ROW_BY_ROW: tuple[type[_RowByRow], ...] = get_args(_RowByRow)
_LONGEST_PATH = 6


@rewrite(tfl.GatherNdOp, tfl.GatherOp, tfl.SliceOp, use=Use.SPEED, kind=Kind.ROUNDING)
def pick_rows_first(op: Selection, b: Builder) -> Value | Declined:
    """f(x)[rows] = f(x[rows]), for a 1x1 convolution, FULLY_CONNECTED or an elementwise op"""
    whole = op.operands[0]
    layer = b.match(whole, _ROW_BY_ROW, sole_reader=True)
    shape, picked = known_shape(whole), fixed_shape(op.output)
    if not _keeps_rows(op) or 2 * prod(picked) > facts(whole).size:
        return Declined("it does not pick a few whole rows")
    require_same_elements(op, whole)
    rows = prod(picked[:-1])

    def pick(x: Value) -> Value:
        *outer, depth = known_shape(x) or (1,)
        if prod(outer) == 1:
            return b.reshape(x, (depth,))
        found = facts(x)
        if tuple(outer) != shape[:-1] or getattr(found.quantization, "axis", None) is not None:
            raise Unknown("an operand has other rows, or a scale for each channel")
        if found.kind != facts(whole).kind and found.kind not in ("float32", "int8", "uint8"):
            raise Unknown(f"an operand is {found.kind}")
        if isinstance(op, tfl.SliceOp):
            return b.slice(x, known_ints(op.begin), (*picked[:-1], depth))
        return b.like(op, x, op.indices, element=found.element)[0]

    if isinstance(layer, tfl.Unary | tfl.Binary):
        if len({x for x in layer.operands if not facts(x).is_static}) > 1:
            return Declined("an operand may be broadcast along a dynamic axis")
        require_any_place(b, layer, op.output)
        return b.reshape(b.like(layer, *map(pick, layer.operands))[0], picked)
    form = [rows, -1]
    if isinstance(layer, tfl.Conv2DOp):
        if fixed_shape(layer.filter)[1:3] != (1, 1) or (layer.stride_h, layer.stride_w) != (1, 1):
            return Declined("the convolution reads other pixels")
        if facts(layer.input).kind != facts(layer.filter).kind and not facts(whole).quantization:
            return Declined("the input is quantized at run time, by its range")
        form = [1, 1, *form]
    x = b.reshape(pick(layer.input), form)
    return b.reshape(b.like(layer, x, layer.filter, layer.bias)[0], picked)


def _keeps_rows(op: Selection) -> bool:
    """Say whether `op` leaves the last axis alone."""
    shape = known_shape(op.operands[0])
    if DYNAMIC in shape[-1:]:
        return False
    if isinstance(op, tfl.GatherNdOp):
        return fixed_shape(op.indices)[-1] < len(shape)
    if isinstance(op, tfl.GatherOp):
        return op.axis % len(shape) < len(shape) - 1
    return fixed_shape(op.output)[-1:] == shape[-1:]


@rewrite(tfl.SplitOp, use=Use.SPEED, kind=Kind.ROUNDING)
def split_layer_is_layers(op: tfl.SplitOp, b: Builder) -> Outcome:
    """split(layer(x, w)) = [layer(x, part) for part in split(w)], also across moves of axes"""
    axis = known_int(op.split_dim) % len(fixed_shape(op.value))
    if not op.value.has_one_use():
        return Declined("the operand has other readers")
    return _in_parts(b, op.value, axis, len(op.results))


@rewrite(tfl.TransposeOp, tfl.ReshapeOp, use=Use.SPEED, kind=Kind.ROUNDING, needs=(tfl.SliceOp,))
def sliced_layer_is_layers(op: tfl.Rearrangement, b: Builder) -> Replacements | Declined:
    """slices of move(layer(x, w)) = [move(layer(x, part)) for part in split(w)]"""
    readers = [use.operation for use in op.output.uses]
    slices = [reader for reader in readers if isinstance(reader, tfl.SliceOp)]
    if len(slices) < max(len(readers), 2):
        return Declined("the result is not read by slices alone")
    shape = fixed_shape(op.output)
    size, *others = {fixed_shape(reader.output) for reader in slices}
    axes = [axis for axis, n in enumerate(shape) if n != size[axis]]
    if others or len(axes) != 1 or shape[axes[0]] != len(slices) * size[axes[0]]:
        return Declined("the slices are not equal parts along one axis")
    (axis,) = axes
    slices.sort(key=lambda reader: known_ints(reader.begin)[axis])
    if [known_ints(x.begin)[axis] for x in slices] != [*range(0, shape[axis], size[axis])]:
        return Declined("the slices are not equal parts along one axis")
    parts = _in_parts(b, op.output, axis, len(slices))
    return {reader.output: part for reader, part in zip(slices, parts, strict=True)}


@rewrite(tfl.SliceOp, use=Use.SPEED, kind=Kind.EXACT)
def slice_of_joined_is_part(op: tfl.SliceOp, b: Builder) -> Value | Declined:
    """concat([x, y])[where y is] = y"""
    joined = b.match(op.input, tfl.ConcatenationOp, fused_activation_function="NONE")
    if not facts(op.output).is_static:  # Two dynamic lengths may differ.
        return Declined("the shape is not static")
    begin, start = known_ints(op.begin), 0
    for part in joined.values:
        if part.type == op.output.type and begin[joined.axis] == start:
            require_same_elements(op, op.input)
            return part
        start += fixed_shape(part)[joined.axis]
    return Declined("the slice is not one of the joined tensors")


def _in_parts(b: Builder, value: Value, axis: int, count: int) -> list[Value]:
    """Return equal parts of `value`, each from a layer of its own. Raises `Unknown`."""
    moves: list[tuple[tfl.Rearrangement, int]] = []
    while isinstance(move := value.owner, tfl.TransposeOp | tfl.Reshaping):
        if len(moves) == _LONGEST_PATH or not move.input.has_one_use() or is_mutable(move.input):
            raise Unknown("the layer's result has other readers")
        moves.append((move, axis))
        before, value = prod(fixed_shape(value)[:axis]), move.input
        shape = fixed_shape(value) or (1,)
        if isinstance(move, tfl.TransposeOp):
            axis = known_ints(move.perm)[axis] % len(shape)
        else:
            axis = max(i for i in range(len(shape)) if prod(shape[:i]) <= before)
            if prod(shape[:axis]) != before or shape[axis] % count:
                raise Unknown("a reshape mixes the parts")
    layer, shape = value.owner, fixed_shape(value)
    if not isinstance(layer, tfl.FullyConnectedOp | tfl.Conv2DOp) or axis != len(shape) - 1:
        raise Unknown("the parts are not channels of a layer")
    weights = constant_array(layer.filter)
    bias = np.zeros(shape[-1], np.float32) if is_absent(layer.bias) else constant_array(layer.bias)
    if weights is None or bias is None or weights.dtype != np.float32 or is_mutable(layer.input):
        raise Unknown("the layer does not have float32 weights")
    if isinstance(layer, tfl.Conv2DOp) and weights.shape[3] != fixed_shape(layer.input)[3]:
        raise Unknown("the convolution is grouped")
    parts = []
    for held in zip(np.split(weights, count), np.split(bias.ravel(), count), strict=True):
        x: Value = b.like(layer, layer.input, *map(b.constant, held))[0]
        for move, at in reversed(moves):
            if isinstance(move, tfl.TransposeOp):
                x = b.transpose(x, known_ints(move.perm))
            else:
                whole = fixed_shape(move.output)
                x = b.reshape(x, (*whole[:at], whole[at] // count, *whole[at + 1 :]))
        parts.append(x)
    return parts
