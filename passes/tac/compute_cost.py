"""Costing each view."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, ModuleOp, f32, f64

from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.tac import attributes as tac
from xtac.targets.placement import Placement


@dataclass(frozen=True)
class ComputeCost(Pass):
    """Set `tac.cost` on each raised function: microseconds, as the runtime will partition it."""

    name = "tfl-compute-cost"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = tac.runtime_target(ctx, module)
        if target is None:
            return
        for function in functions_of(module).values():
            if tac.INTERFACE_NAME in function.attributes:
                placement = Placement(target, function, tac.annotated_verdicts(target, function))
                merit = ArrayAttr(FloatAttr(float(x), f64) for x in target.merit(placement))
                function.attributes |= {tac.COST: FloatAttr(placement.cost, f32), tac.MERIT: merit}
