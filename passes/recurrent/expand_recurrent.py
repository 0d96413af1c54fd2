"""The pass that replaces the recurrent layers on which a target fails."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.precision import Precision
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.recurrent.lowering import Kept, lower
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.placed import HARMFUL
from xtac.targets.verdicts import Answer

_RESETTING = (
    "the state of the recurrent layers is now in resource variables, which reset_all_variables() "
    "does not reset; load the model again for a new sequence, or compile with "
    "--allow-interface-change to have the app hold the state"
)


@dataclass(frozen=True)
class ExpandRecurrent(Pass):
    """Replace recurrent layers by plain ops, with their state in resource variables.

    The steps are unrolled while the file has room for that, and run in a loop otherwise.
    """

    name = "tfl-expand-recurrent"

    target: str = ""
    """Replace only the layers on which this target fails, and do so for its precision."""
    allow_inexact: bool = False
    """Also replace layers of integers, by floats. Outputs may then move by up to 5%."""
    room: int = 0
    """The bytes that unrolling may add. By default 60 kB, or half of the weights up to 1 MB."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        layers = [op for op in all_ops(module) if isinstance(op, tfl.Recurrent)]
        precision = Precision.FP32
        if self.target:
            target = ctx.targets[self.target]
            failing = (*HARMFUL, Answer.REFUSES) if target.only_cures else HARMFUL
            layers = [op for op in layers if target.verdict(op).answer in failing]
            precision = target.precision
        if not layers or why_fixed(module):
            return
        try:
            lower(module, layers, precision, inexact=self.allow_inexact, room=self.room)
        except Kept as kept:
            ctx.emit("warning", f"the recurrent layers stay as they are: {kept}", kept.layer)
            return
        ctx.count("changes", len(layers))
        ctx.emit("warning", _RESETTING)
