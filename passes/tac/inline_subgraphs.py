"""Putting the chosen views back where their ops came from."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp

from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.inline import inline_call
from xtac.passes.tac import attributes as tac


@dataclass(frozen=True)
class InlineSubgraphs(Pass):
    """Inline the calls to raised functions, and remove the views that were not picked.

    Unlike `inline`, it leaves the model's own subgraphs alone.
    """

    name = "tfl-inline-subgraphs"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = functions_of(module)
        views = {s: f for s, f in functions.items() if tac.INTERFACE_NAME in f.attributes}
        calls = [
            (caller, op)
            for symbol, caller in functions.items()
            if symbol not in views
            for op in caller.walk()
            if isinstance(op, CallOp) and op.callee.string_value() in views
        ]
        last_calls = {call.callee: call for _, call in calls}
        for caller, call in calls:
            view = views[call.callee.string_value()]
            if tac.REWRITES in view.attributes:
                caller.attributes[tac.REWRITES] = view.attributes[tac.REWRITES]
            inline_call(call, view, consume=last_calls[call.callee] is call)
        for view in views.values():
            view.detach()
