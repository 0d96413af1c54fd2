"""Replacing a named operation by the ops that define it."""

from __future__ import annotations

from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.symbols import function_named
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.functions.inline import empty_body


@rewrite(CompositeOp, kind=Kind.EXACT)
def composite_is_its_decomposition(op: CompositeOp, b: Builder) -> Outcome:
    """composite(xs) = the ops of its decomposition, on xs"""
    function = function_named(op, op.decomposition)
    if function is None or len(function.body.blocks) != 1:
        return Declined("its decomposition has no body")
    if function.is_ancestor(op):
        return Declined("it is part of its own decomposition")
    *_, terminator = function.body.block.ops
    inner, outer = (*function.args, *terminator.operands), (*op.operands, *op.results)
    if [(facts(x).shape, facts(x).element) for x in inner] != [
        (facts(x).shape, facts(x).element) for x in outer
    ]:
        return Declined("its decomposition has other types than it has")
    return empty_body(function.clone().body.block, op.operands, b.insert)
