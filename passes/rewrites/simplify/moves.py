"""A rule that does the work of several transposes, slices and concatenations in one pass."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.moves import MOVES, Moves, moves_to, strides_of
from xtac.passes.rewrites.reasoning.shapes import known_shape

_MOST_TRANSPOSED_AXES, _MOST_SLICED_AXES = 6, 5
_LAST_MOVES = (tfl.TransposeOp, tfl.ConcatenationOp, tfl.SliceOp, tfl.StridedSliceOp)


@rewrite(*_LAST_MOVES, use=Use.SPEED, kind=Kind.ROUNDING, early=True)
def moves_are_one_transpose(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """move(f(move(x))) = f(transpose(slice(x))), where those put each element in the same place"""
    *_, moves = Moves(op.results[0], []), *moves_to(op.results[0], past_unary=True)
    functions = [step for step in moves.ops if not MOVES[type(step)]]
    copies = sum(not isinstance(step, tfl.Reshaping) for step in moves.ops) - len(functions)
    if copies < 2:
        return Declined("no other move comes before it")
    places, x = moves.places(), moves.source
    strides = strides_of(places)
    # The axes of the source, from the outside in, each as long as the step of the one before.
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis].step)
    steps = [facts(x).size, *(strides[axis].step for axis in order), 1]
    if any(inner < 1 or outer % inner for outer, inner in pairwise(steps)):
        raise Unknown("the elements are not in the order of a transpose")
    shape = [outer // inner for outer, inner in pairwise(steps)]
    size = [*(strides[axis].length for axis in order), 1]
    begin = [int(at) for at in np.unravel_index(places.flat[0], shape)]
    perm = [*map(order.index, range(len(order))), len(order)]
    if any(at + count > n for at, count, n in zip(begin, size, shape, strict=True)):
        raise Unknown("the elements are not in the order of a transpose")
    if shape[-1] == 1 and order:
        shape, size, begin, perm = shape[:-1], size[:-1], begin[:-1], perm[:-1]
    if not facts(x).is_static:
        shape, size, begin = [DYNAMIC, *shape], [DYNAMIC, *size], [0, *begin]
        perm = [0, *(axis + 1 for axis in perm)]
    if (size != shape) + (perm != sorted(perm)) >= copies:
        return Declined("it would take as many moves")
    if len(shape) > (_MOST_TRANSPOSED_AXES if size == shape else _MOST_SLICED_AXES):
        return Declined(f"it would take {len(shape)} axes")
    x = b.transpose(b.slice(b.reshape(x, shape), begin, size), perm)
    x = b.reshape(x, known_shape(op.results[0]))
    for function in functions:
        (x,) = b.like(function, x)
    return x
