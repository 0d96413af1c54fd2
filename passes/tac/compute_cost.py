"""Costing each view."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, ModuleOp, f32, f64

from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import op_error
from xtac.passes.tac import attributes as tac
from xtac.passes.tac import placements
from xtac.passes.tac.devices import Devices, placeable_ops


@dataclass(frozen=True)
class ComputeCost(Pass):
    """Set `tac.cost` on each raised function.

    For one target it is in microseconds, as the function will be partitioned. Among several
    devices it is the sum of the ops' costs on the view's device.
    """

    name = "tfl-compute-cost"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = tac.runtime_target(ctx, module)
        if target is None:
            _add_up(Devices(ctx, module), module)
            return
        for function in tac.views_of(module):
            placement = placements.annotated(ctx, target, function)
            merit = ArrayAttr(FloatAttr(float(x), f64) for x in target.merit(placement))
            function.attributes |= {tac.COST: FloatAttr(placement.cost, f32), tac.MERIT: merit}


def _add_up(devices: Devices, module: ModuleOp) -> None:
    for view in tac.views_of(module):
        device = tac.string_of(view, tac.DEVICE)
        if not device:
            raise op_error(view, f"has no {tac.DEVICE}, so it cannot be costed")
        cost = sum(devices.op_cost(device, op) for op in placeable_ops(view))
        view.attributes[tac.COST] = FloatAttr(float(cost), f32)
