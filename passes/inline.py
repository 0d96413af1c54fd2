"""Replacing calls by the ops of the functions that they call."""

from __future__ import annotations

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp

from xtac.dialects.construction import clone_op, move_before
from xtac.dialects.limits import MOST_OPS
from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import op_error
from xtac.passes.symbol_dce import remove_unused_symbols


def inline_call(call: CallOp, callee: FuncOp, *, consume: bool = False) -> None:
    """Replace `call` by the callee's one block. With `consume`, the callee is left unusable."""
    block, body = call.parent, (callee if consume else clone_op(callee)).body.block
    assert block is not None
    for argument, value in zip(body.args, call.operands, strict=True):
        argument.replace_all_uses_with(value)
    move_before(call, body)
    (terminator,) = body.ops
    for result, value in zip(call.results, terminator.operands, strict=True):
        result.replace_all_uses_with(value)
    body.erase_op(terminator)
    block.erase_op(call)


@dataclass(frozen=True)
class Inline(Pass):
    """Inline every call that is not recursive, and remove the private functions that this frees."""

    name = "inline"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = {s: f for s, f in functions_of(module).items() if f.body.blocks}
        calls = {s: [op for op in f.walk() if isinstance(op, CallOp)] for s, f in functions.items()}
        order, recursive = _callees_first(calls)
        inlined: set[str] = set()
        added = 0
        for call in (call for symbol in order for call in calls.get(symbol, ())):
            symbol = call.callee.string_value()
            callee = functions.get(symbol)
            if callee is None or symbol in recursive or len(callee.body.blocks) > 1:
                continue
            if "no_inline" in callee.attributes or "no_inline" in call.attributes:
                continue
            added += sum(1 for _ in callee.walk())
            if added > MOST_OPS:  # Nested calls can double a program at each level.
                raise op_error(call, f"would take inlining past its limit of {MOST_OPS} ops")
            inline_call(call, callee)
            inlined.add(symbol)
            ctx.count("inlined")
        remove_unused_symbols(module, inlined)


def _callees_first(calls: dict[str, list[CallOp]]) -> tuple[list[str], set[str]]:
    """Return an order for the functions, and those that must stay to break every cycle."""
    recursive: set[str] = set()
    while True:
        graph = {
            symbol: sorted({call.callee.string_value() for call in made} - recursive)
            for symbol, made in calls.items()
        }
        try:
            return list(TopologicalSorter(graph).static_order()), recursive
        except CycleError as error:
            recursive.update(error.args[1])
