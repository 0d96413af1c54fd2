"""Choosing among the views of each subgraph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xtac.dialects.construction import ops_in
from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import op_error
from xtac.passes.tac import attributes as tac
from xtac.targets.target import Target

# A smaller saving, with nothing else gained, is within the error of any cost model.
_LEAST_SAVING = 0.01


@dataclass(frozen=True)
class PickSubgraphs(Pass):
    """Point each call at the best view of its subgraph. The input is always a candidate.

    Among several devices, all the calls of a function are decided together, at the least total
    cost of views, transfers and conversions. It warns of a pin that it cannot keep.
    """

    name = "tfl-pick-subgraphs"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = tac.runtime_target(ctx, module)
        views: dict[str | None, list[FuncOp]] = {}
        for function in functions_of(module).values():
            views.setdefault(tac.string_of(function, tac.INTERFACE_NAME), []).append(function)
        callers = views.pop(None, [])
        if target is None:
            from xtac.passes.tac.device_choice import pick_devices

            pick_devices(ctx, module, views)
            return
        for caller in callers:
            for call in caller.walk():
                candidates = views.get(tac.string_of(call, tac.INTERFACE_NAME))
                if isinstance(call, CallOp) and candidates:
                    best = min(candidates, key=_merit)
                    call.callee = SymbolRefAttr(best.sym_name)
                    _warn_of_broken_pins(ctx, target, best)


def _warn_of_broken_pins(ctx: PassContext, target: Target, view: FuncOp) -> None:
    broken: dict[str, list[Operation]] = {}
    for op in ops_in(view.body.block):
        if tac.SKIP not in op.attributes and tac.PINNED not in op.attributes:
            continue
        wanted = tac.HOST if tac.SKIP in op.attributes else target.name
        if tac.string_of(op, tac.DEVICE) not in (wanted, None):
            verdict = tac.strings_of(op.attributes.get(tac.VERDICT))
            why = f"{target.name}'s runtime places ops itself, and reads no pin"
            if wanted != tac.HOST and len(verdict) == 3:
                why = verdict[1]
            broken.setdefault(f"the pin to {wanted} is not kept: {why}", []).append(op)
    for message, (first, *others) in broken.items():
        more = f" (nor are those of {len(others)} more)" if others else ""
        ctx.emit("warning", message + more, first)


def _merit(view: FuncOp) -> tuple[float, ...]:
    figures = view.attributes.get(tac.MERIT)
    if not isinstance(figures, ArrayAttr) or not figures.data:
        raise op_error(view, f"has no {tac.MERIT}; run tfl-compute-cost first")
    merit = [x.value.data for x in figures.data if isinstance(x, FloatAttr)]
    is_rewritten = tac.REWRITES in view.attributes
    return tac.FORCED not in view.attributes, *standing(merit, is_rewritten=is_rewritten)


def standing(merit: Sequence[float], *, is_rewritten: bool) -> tuple[float, ...]:
    """Return what is least for the view to pick, given what `Target.merit` says of it."""
    *first, cost = merit
    return *first, cost * (1 + _LEAST_SAVING * is_rewritten)
