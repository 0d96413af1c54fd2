"""Rules that replace an IF by ops that always run."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.control.replay import Replay, as_results


@rewrite(tfl.IfOp, use=Use.FIRST, kind=Kind.EXACT)
def fixed_choice_is_its_branch(op: tfl.IfOp, b: Builder) -> Outcome:
    """if(true, f, g) = f(), and if(false, f, g) = g()"""
    chosen = Replay(b, op).chosen_branch(op, op.cond)
    if chosen is None:
        return Declined("the condition is computed at run time")
    return as_results(b, op, chosen)


@rewrite(tfl.IfOp, use=Use.FIRST, kind=Kind.EXACT)
def choice_is_select(op: tfl.IfOp, b: Builder) -> Outcome:
    """if(c, f, g) = select(c, f(), g()), where neither has a side effect, raises or hangs"""
    replay = Replay(b, op)
    return as_results(b, op, replay.both_branches(op, op.cond))
