"""A rule that computes only what a slice keeps, such as the one token that a classifier reads."""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from itertools import islice
from typing import TypeAlias

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.parts import Part, cut, on_parts, operand_axes
from xtac.passes.rewrites.reasoning.shapes import known_shape, require_same_elements

_Slice: TypeAlias = tfl.SliceOp | tfl.StridedSliceOp
_MOST_OPS = 96
_MOST_KEPT = Fraction(3, 4)
_MOST_SHARED_BYTES = 1 << 20
_PRODUCTS = (tfl.FullyConnectedOp, tfl.Conv2DOp, tfl.BatchMatMulOp)


@rewrite(tfl.SliceOp, tfl.StridedSliceOp, use=Use.SPEED, kind=Kind.ROUNDING, early=True)
def slice_comes_first(op: _Slice, b: Builder) -> Value | Declined:
    """f(x)[part] = f(x[part]), through all the layers and other ops that keep that axis apart"""
    if not op.input.has_one_use():
        return Declined("the operand has other readers")
    axis, part = _kept(op)
    if part.size > _MOST_KEPT:
        return Declined("it keeps nearly everything")
    require_same_elements(op, op.input)
    region = _region(op.input, axis, part)
    if not any(isinstance(step, _PRODUCTS) for step in region):
        return Declined("no product is computed for it alone")
    made: dict[Value, Value] = {}
    sliced = cache(lambda x, at: cut(b, x, at, part))
    for step, (at, axes) in reversed(region.items()):
        given = ((index, step.operands[index], axes[index]) for index in axes)
        operands = {index: made.get(x) or sliced(x, along) for index, x, along in given}
        made[step.results[0]] = on_parts(b, step, at, part, operands)
    return b.reshape(made[op.input], known_shape(op.output))


def _kept(op: _Slice) -> tuple[int, Part]:
    """Return the one axis that `op` shortens, and what it keeps of that. Raises `Unknown`."""
    shape = ranked_shape(op.input)
    if isinstance(op, tfl.SliceOp):
        pairs = zip(known_ints(op.begin), known_ints(op.size), strict=True)
        entries = [slice(at, None if n == -1 else at + n) for at, n in pairs]
    else:
        given = (entry for entry in op.constant_subscript() if entry is not None)
        entries = [e if isinstance(e, slice) else slice(e, e + 1 or None) for e in given]
    found = []
    for axis, (n, entry) in enumerate(zip(shape, entries, strict=True)):
        if n == DYNAMIC and (entry.start or 0, entry.stop, entry.step or 1) != (0, None, 1):
            raise Unknown("it slices a dynamic axis")
        if n != DYNAMIC and (kept := range(n)[entry]) != range(n):
            found.append((axis, kept))
    if len(found) != 1 or found[0][1].step != 1 or not found[0][1]:
        raise Unknown("it does not keep one range of one axis")
    axis, kept = found[0]
    return axis, Part(Fraction(kept.start, shape[axis]), Fraction(len(kept), shape[axis]))


def _region(last: Value, axis: int, part: Part) -> dict[tfl.LiteOp, tuple[int, dict[int, int]]]:
    """Return the ops of whose results only the part is read, readers first, with their axes."""
    region: dict[tfl.LiteOp, tuple[int, dict[int, int]]] = {}
    wanted, ready = {last: [axis]}, [last]
    while ready and len(region) < _MOST_OPS:
        op, at = ready[0].owner, wanted[ready.pop(0)][0]
        if not isinstance(op, tfl.LiteOp) or (axes := operand_axes(op, at, part)) is None:
            continue
        region[op] = at, axes
        for index, along in axes.items():
            x = op.operands[index]
            if constant_array(x) is not None:
                if facts(x).byte_size > _MOST_SHARED_BYTES and not x.has_one_use():
                    raise Unknown("it would copy a constant that has other readers")
                continue
            wanted.setdefault(x, []).append(along)
            is_last = len([*islice(x.uses, len(wanted[x]) + 1)]) == len(wanted[x])
            if is_last and len({*wanted[x]}) == 1:
                ready.append(x)
    return region
