"""Giving a tensor the shape that its file leaves out."""

from __future__ import annotations

from operator import eq

from xdsl.dialects.func import ReturnOp

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.effects import is_pure
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.bodies import inferred_shapes
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.control.replay import is_as_precise, repeated


@rewrite(tfl.LiteOp, use=Use.FIRST, kind=Kind.EXACT)
def shape_is_inferred(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op(xs) = op(xs), with the shape that follows from theirs"""
    if is_tensor_source(op) or op.regions:
        return Declined("it computes nothing, or has side effects")
    inferred, stated = inferred_shapes(op), [facts(x).shape for x in op.results]
    if all(map(eq, inferred, stated)) or not all(map(is_as_precise, inferred, stated)):
        return Declined("no more is known of its shape than the file says")
    if not is_pure(op):
        return Declined("it computes nothing, or has side effects")
    if any(type(use.operation) is ReturnOp for x in op.results for use in x.uses) and not is_public(
        op.parent_op() or op
    ):
        return Declined("the callers of its function state the shape of its result")
    return repeated(b, op, op.operands).results
