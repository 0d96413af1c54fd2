"""Rules for ops that only change a shape."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts, static_shape
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.rule import Declined, Use, rewrite


@rewrite(tfl.Reshaping, use=Use.CANONICAL)
def merge_reshapes(op: tfl.Reshaping, b: Builder) -> Value | Declined:
    """reshape(reshape(x, a), b) = reshape(x, b), and reshape(x, shape(x)) = x"""
    shape, source = static_shape(op.output), op.input.owner
    if shape is None:
        return Declined("the result's shape is not static")
    if facts(op.input).element != facts(op.output).element:
        return Declined("the quantization changes")
    follows_reshape = isinstance(source, tfl.Reshaping) and (
        facts(source.input).element == facts(op.input).element
    )
    if not follows_reshape and static_shape(op.input) != shape:
        return Declined("the operand is not reshaped")
    return b.reshape(op.input, shape)
