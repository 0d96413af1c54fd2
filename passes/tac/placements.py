"""Handing a function's placement from pass to pass, so that it is worked out once.

Nothing here notices a change to a function. So placements are kept only after `keep_placements`,
which is for a pipeline in which each pass that changes an annotated function annotates it again.
"""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.passes.context import PassContext
from xtac.passes.tac import attributes as tac
from xtac.targets.placement import Placement
from xtac.targets.target import Target


def keep_placements(ctx: PassContext, *known: Placement) -> None:
    ctx._placements = {_key(placement.function): placement for placement in known}


def annotate(ctx: PassContext, placement: Placement) -> None:
    """Write a placement onto the ops of its function, and keep it if placements are kept."""
    tac.annotate(placement)
    if ctx._placements is not None:
        ctx._placements[_key(placement.function)] = placement


def kept(ctx: PassContext, target: Target, function: FuncOp) -> Placement | None:
    found = ctx._placements.get(_key(function)) if ctx._placements else None
    if found is None or found.target is not target:
        return None
    found.function = function
    return found


def annotated(ctx: PassContext, target: Target, function: FuncOp) -> Placement:
    """Return the placement that `annotate` wrote."""
    found = kept(ctx, target, function)
    return found or Placement(target, function, tac.annotated_verdicts(target, function))


def _key(function: FuncOp) -> Operation:
    """Raising and inlining move a body to another function, so it goes by its first op."""
    block = function.body.first_block
    return (block and block.first_op) or function
