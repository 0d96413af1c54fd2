"""Rules that reach the same result through other ops, where a runtime mishandles the direct one."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import require_same_elements

_WIDER = {"int16": "int32", "float16": "float32", "bfloat16": "float32"}


@rewrite(tfl.TransposeOp, kind=Kind.EXACT, any_shape=True)
def transpose_in_32_bits(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(x) = narrow(transpose(widen(x))), for an x of 16 bits"""
    require_same_elements(op, op.input)
    found = facts(op.output)
    if found.kind not in _WIDER:
        return Declined(f"it moves {found.kind}")
    moved = b.op(tfl.TransposeOp, b.cast(op.input, _WIDER[found.kind]), op.perm, shape=found.shape)
    return b.cast(moved, found.element)
