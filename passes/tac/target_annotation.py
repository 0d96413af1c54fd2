"""Marking each op with the device that it will run on."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr

from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import CompileError
from xtac.passes.tac import attributes as tac
from xtac.targets.placement import Placement


@dataclass(frozen=True)
class TargetAnnotation(Pass):
    """Set `tac.device` on each op, and `tac.verdict` on those that the target does not take."""

    name = "tfl-target-annotation"

    device_specs: tuple[str, ...]
    """The target."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if len(self.device_specs) != 1:
            raise CompileError(f"device-specs needs one target; it has {len(self.device_specs)}")
        target = ctx.targets[self.device_specs[0]]
        module.attributes[tac.TARGET] = StringAttr(self.device_specs[0])
        for function in functions_of(module).values():
            tac.annotate(Placement(target, function))
