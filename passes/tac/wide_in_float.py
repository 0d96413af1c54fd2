"""The pass that computes 16-bit activations in floats, for a target with no kernels for them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import all_tensors
from xtac.passes.analysis.ranges import applying_rules
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.rule import Declined, Kind, Rule, Use
from xtac.passes.rewrites.engine.editor import Editor
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.passes.rewrites.quantized.wide_floats import HAVE_TWINS, Twins, is_wide
from xtac.passes.rewrites.reasoning.shapes import is_weights
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.partitioning import operators
from xtac.targets.target import Answer, Target
from xtac.targets.verdicts import PINNED, SKIP


@dataclass(frozen=True)
class WideInFloat(Pass):
    """Compute the ops on 16-bit activations in floats, which can move outputs by up to 5%.

    Weights stay quantized, and inputs and outputs keep their types. A function stays as it is
    unless the target then refuses fewer of its ops. Op by op, fitting could not see that gain.
    """

    name = "tfl-wide-in-float"

    target: str = "litert-gpu"
    """Its answers decide, and its floats must hold the tensors' ranges."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if why_fixed(module):
            return
        target = ctx.targets[self.target]
        for function in functions_of(module).values():
            if len(function.body.blocks) == 1:
                self._convert(ctx, target, function)

    def _convert(self, ctx: PassContext, target: Target, function: FuncOp) -> None:
        ops = [
            op
            for op in operators(function)
            if isinstance(op, HAVE_TWINS) and any(map(is_wide, all_tensors(op)))
            if not (SKIP in op.attributes or PINNED in op.attributes)
        ]
        if not ops:
            return
        rule = Rule(self.name, HAVE_TWINS, Twins().in_float, Use.CURE, Kind.INEXACT, True)
        editor, before = Editor(ctx, target.precision), _refusals(target, function)
        with applying_rules(ctx):
            outcomes = {op: editor.apply(rule, op) for op in ops}
        if _refusals(target, function) >= before:
            editor.undo(0)
            return
        protect_shared_tensors(function)
        kept = [(op, why) for op, why in outcomes.items() if isinstance(why, Declined)]
        ctx.count("changes", len(ops) - len(kept))
        if kept:
            op, why = kept[0]
            more = f" ({len(kept)} ops do)" if kept[1:] else ""
            ctx.emit("warning", f"it stays in 16 bits{more}: {why.reason}", op)


def _refusals(target: Target, function: FuncOp) -> int:
    """The widening of weights does not count: fitting has cures for that."""
    ops = (op for op in operators(function) if not all(map(is_weights, op.operands)))
    return sum(target.verdict(op).answer is Answer.REFUSES for op in ops)
