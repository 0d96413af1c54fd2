"""Choosing among the views of each subgraph."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp

from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import op_error
from xtac.passes.tac import attributes as tac

# A smaller saving, with nothing else gained, is within the error of any cost model.
_LEAST_SAVING = 0.01


@dataclass(frozen=True)
class PickSubgraphs(Pass):
    """Point each call at the best view of its subgraph. The input is always a candidate."""

    name = "tfl-pick-subgraphs"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if tac.runtime_target(ctx, module) is None:
            return
        views: dict[str | None, list[FuncOp]] = {}
        for function in functions_of(module).values():
            views.setdefault(tac.string_of(function, tac.INTERFACE_NAME), []).append(function)
        for caller in views.pop(None, ()):
            for call in caller.walk():
                candidates = views.get(tac.string_of(call, tac.INTERFACE_NAME))
                if isinstance(call, CallOp) and candidates:
                    call.callee = SymbolRefAttr(min(candidates, key=_merit).sym_name)


def _merit(view: FuncOp) -> tuple[float, ...]:
    figures = view.attributes.get(tac.MERIT)
    if not isinstance(figures, ArrayAttr) or not figures.data:
        raise op_error(view, f"has no {tac.MERIT}; run tfl-compute-cost first")
    *first, cost = (x.value.data for x in figures.data if isinstance(x, FloatAttr))
    handicap = 1 + _LEAST_SAVING * (tac.REWRITES in view.attributes)
    return (tac.FORCED not in view.attributes, *first, cost * handicap)
