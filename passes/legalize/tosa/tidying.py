"""Removing what the lowerings of neighbouring ops made twice, or for nothing."""

from __future__ import annotations

from collections.abc import Hashable
from hashlib import blake2b

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation
from xdsl.rewriter import Rewriter

from xtac.dialects.construction import ops_in, set_operand
from xtac.dialects.effects import is_dead


def _key(op: Operation) -> Hashable:
    values = op.properties.get("values")
    if not isinstance(values, DenseIntOrFPElementsAttr):
        return op
    return op.results[0].type, blake2b(values.data.data).digest()


def tidy(block: Block) -> None:
    """Each block keeps its own constants, so `cse` would not do."""
    first: dict[Hashable, Operation] = {}
    for op in ops_in(block):
        op.attributes.clear()
        for region in op.regions:
            tidy(region.block)
        if op.name == "tosa.reshape":
            source = op.operands[0].owner
            if isinstance(source, Operation) and source.name == op.name:
                set_operand(op, 0, source.operands[0])
            if op.operands[0].type == op.results[0].type:
                op.results[0].replace_all_uses_with(op.operands[0])
        elif (same := first.setdefault(_key(op), op)) is not op:
            op.results[0].replace_all_uses_with(same.results[0])
    for op in reversed(ops_in(block)):
        if is_dead(op):
            Rewriter.erase_op(op)
