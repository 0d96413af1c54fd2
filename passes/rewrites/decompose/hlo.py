"""Rules that state the StableHLO ops that LiteRT runs as its older builtins."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.integers import INT32
from xtac.passes.rewrites.decompose.limits import transposed
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements

_NUMBERS = ("float32", "int32", "int64")
_TWINS: dict[type[stablehlo.Binary], tuple[type[tfl.Binary], tuple[str, ...]]] = {
    stablehlo.AddOp: (tfl.AddOp, _NUMBERS),
    stablehlo.MultiplyOp: (tfl.MulOp, _NUMBERS),
    stablehlo.MaximumOp: (tfl.MaximumOp, _NUMBERS),
    stablehlo.MinimumOp: (tfl.MinimumOp, _NUMBERS),
    stablehlo.AndOp: (tfl.LogicalAndOp, ("bool",)),
}


@rewrite(*_TWINS, kind=Kind.ROUNDING)
def hlo_arithmetic_is_builtin(op: stablehlo.Binary, b: Builder) -> Value | Declined:
    """stablehlo.add(x, y) = add(y, x), and so for multiply, maximum, minimum and the logical and"""
    require_same_elements(op, op.lhs, op.rhs)
    (twin, kinds), found = _TWINS[type(op)], facts(op.lhs)
    if found.kind not in kinds or found.quantization:
        return Declined(f"it is not plain {' or '.join(kinds)}")
    if fixed_shape(op.lhs) != fixed_shape(op.rhs):
        return Declined("the operands differ in shape")
    if not fixed_shape(op.lhs):
        return Declined("an op on scalars may be the body of a scatter, which goes by its kind")
    # Against NaN, StableHLO's extremes give their first operand, and the builtins their second.
    return b.op(twin, op.rhs, op.lhs)


@rewrite(stablehlo.GatherOp, kind=Kind.EXACT)
def hlo_gather_is_gather(op: stablehlo.GatherOp, b: Builder) -> Value | Declined:
    """stablehlo.gather(x, starts) = gather(rows of x, sum(clamp(starts) * strides) + offsets)"""
    require_same_elements(op, op.input)
    shape, given, sizes = fixed_shape(op.input), fixed_shape(op.start_indices), op.slice_sizes
    moved, along = list(op.start_index_map), op.index_vector_dim
    others = [axis for axis in range(len(shape)) if axis not in moved]
    kept = [axis for axis in range(len(shape)) if axis not in op.collapsed_slice_dims]
    batch = [n for axis, n in enumerate(given) if axis != along]
    if not (
        len(sizes) == len(shape) == len(moved) + len(others)
        and (*given, 1)[along:][:1] == (len(moved),)
        and len(kept) == len(op.offset_dims)
        and all(0 < size <= n for size, n in zip(sizes, shape, strict=True))
    ):
        return Declined("its axes do not describe slices of the operand")
    lengths = [shape[axis] for axis in moved]
    if math.prod(lengths) > INT32[1]:
        return Declined("the rows cannot be numbered in int32")

    starts, kind = op.start_indices, facts(op.start_indices).kind
    if along < len(given):
        starts = transposed(
            b, starts, given, [*(i for i in range(len(given)) if i != along), along]
        )
    starts = b.reshape(starts, (1, 1, -1, len(moved)))
    last = [[[[shape[axis] - sizes[axis] for axis in moved]]]]
    starts = b.op(tfl.MaximumOp, starts, b.constant(0, kind))
    rows = b.cast(b.op(tfl.MinimumOp, starts, b.constant(last, kind)), "int32")
    strides = [math.prod(lengths[i + 1 :]) for i in range(len(moved))]
    if len(moved) > 1:
        terms = b.op(tfl.MulOp, rows, b.ints([[[strides]]]))
        rows = b.op(tfl.SumOp, terms, b.ints([3]), keep_dims=True)
    offsets = np.dot(strides, np.indices([sizes[axis] for axis in moved]).reshape(len(moved), -1))
    if len(offsets) > 1:
        rows = b.op(tfl.AddOp, rows, b.ints(offsets.reshape(1, 1, 1, -1)))

    wanted = tuple(n if axis in moved else sizes[axis] for axis, n in enumerate(shape))
    table = transposed(b, b.slice(op.input, [0] * len(shape), wanted), wanted, moved + others)
    picked = b.op(tfl.GatherOp, b.reshape(table, (math.prod(lengths), -1)), b.reshape(rows, (-1,)))
    # [batch, the axes of a slice as the table has them] -> the slice's axes at `offset_dims`
    held = [axis for axis in moved + others if axis in kept]
    order = list(range(len(batch)))
    for place, axis in zip(op.offset_dims, kept, strict=True):
        order.insert(place, len(batch) + held.index(axis))
    picked = transposed(b, picked, (*batch, *(sizes[axis] for axis in held)), order)
    return b.reshape(picked, fixed_shape(op.output))
