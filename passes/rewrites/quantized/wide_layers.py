"""Keeping ops on 16-bit activations from a device that takes them for plain integers."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.constants import known_ints
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import has_one_scale
from xtac.passes.rewrites.reasoning.shapes import known_shape


@rewrite(
    *(tfl.Binary, tfl.AbsOp, tfl.SelectV2Op),
    *(tfl.SumOp, tfl.ReduceProdOp, tfl.ConcatenationOp),
    kind=Kind.EXACT,
)
def wide_op_above_largest_rank(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(q) = reshape(f(q with more axes)), which a device leaves to the CPU, for 16-bit q"""
    if not any(has_one_scale(x, "int16") for x in op.operands):
        return Declined("it is not quantized to 16 bits")
    data = op.operands[:1] if isinstance(op, tfl.Reduction) else op.operands
    rank, own = b.limits.largest_rank + 1, max(len(known_shape(x)) for x in data)
    if own >= rank:
        return Declined("it has that form already")

    def moved(axis: int) -> int:
        return tfl.axis_index(axis, own) + rank - own

    operands = [b.reshape(x, (*[1] * rank, *known_shape(x))[-rank:]) for x in data]
    if isinstance(op, tfl.Reduction):
        operands.append(b.ints([*map(moved, known_ints(op.axes))]))
    options = {"axis": moved(op.axis)} if isinstance(op, tfl.ConcatenationOp) else {}
    return b.reshape(b.like(op, *operands, **options)[0], known_shape(op.results[0]))
