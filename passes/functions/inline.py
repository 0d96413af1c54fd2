"""Replacing calls by the ops of the functions that they call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue

from xtac.dialects.construction import all_ops, clone_op, insert_before, ops_in
from xtac.dialects.limits import MOST_OPS
from xtac.dialects.symbols import callee_of, functions_of
from xtac.dialects.tensors import Value
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import op_error
from xtac.passes.functions.symbol_dce import remove_unused_symbols

_Replace: TypeAlias = Callable[[Value, Value], None]
"""Gives the uses of one value to another. A dialect may need a cast between them."""


def empty_body(
    body: Block,
    arguments: Iterable[Value],
    insert: Callable[[Operation], object],
    replace: _Replace = SSAValue.replace_all_uses_with,
) -> list[Value]:
    """Hand the ops of `body`, reading `arguments`, to `insert`. Return what its terminator gave."""
    for argument, value in zip(body.args, arguments, strict=True):
        replace(argument, value)
    *ops, terminator = ops_in(body)
    results, terminator.operands = list(terminator.operands), ()
    for op in ops:
        insert(body.detach_op(op))
    return results


def inline_body(
    op: Operation,
    body: Block,
    arguments: Iterable[Value] = (),
    replace: _Replace = SSAValue.replace_all_uses_with,
) -> None:
    """Replace `op` by the ops of `body`, which is left unusable."""
    values = empty_body(body, arguments, partial(insert_before, op), replace)
    for result, value in zip(op.results, values, strict=True):
        replace(result, value)
    op.detach()
    op.erase()


def inline_call(call: CallOp, callee: FuncOp) -> None:
    """Replace `call` by a copy of the callee's one block."""
    inline_body(call, clone_op(callee).body.block, call.operands)


@dataclass(frozen=True)
class Inline(Pass):
    """Inline every call that is not recursive, and remove the private functions that this frees."""

    name = "inline"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = functions_of(module)

        def is_allowed(call: Operation) -> bool:
            marked = call, functions[str(callee_of(call))]
            is_for_xla = "mhlo.frontend_attributes" in call.attributes  # They would be lost.
            return not is_for_xla and not any("no_inline" in op.attributes for op in marked)

        if count := inline_calls(module, is_allowed):
            ctx.count("inlined", count)


def inline_calls(module: ModuleOp, is_wanted: Callable[[Operation], bool]) -> int:
    """Inline each wanted `func.call`, and count them. Raises `CompileError` before any change."""
    planned = _planned(module, lambda op: isinstance(op, CallOp) and is_wanted(op))
    for call, callee in planned:
        inline_call(cast(CallOp, call), callee)
    remove_unused_symbols(module, {callee.sym_name.data for _, callee in planned})
    return len(planned)


def check_inlined_size(module: ModuleOp) -> None:
    """Raise `CompileError` if inlining the calls, of any dialect, would add too many ops."""
    if len(functions_of(module)) > 1:
        _planned(module, lambda op: op.name != "stablehlo.composite")


def _planned(
    module: ModuleOp, is_wanted: Callable[[Operation], bool]
) -> list[tuple[Operation, FuncOp]]:
    """Return the calls that can be inlined, innermost first, each with its callee.

    Nested calls can double a program at each level, so the sizes are added up before any is made.
    """
    functions = {s: f for s, f in functions_of(module).items() if f.body.blocks}
    ops = {symbol: all_ops(function) for symbol, function in functions.items()}
    calls = {s: {op: to for op in held if (to := callee_of(op))} for s, held in ops.items()}
    sizes = {symbol: len(held) - 2 for symbol, held in ops.items()}  # Less its head and its end.
    order, recursive = _callees_first(calls)
    planned, added = [], 0
    for caller in order:
        for call, symbol in calls.get(caller, {}).items():
            callee = None if symbol in recursive else functions.get(symbol)
            if callee and len(callee.body.blocks) == 1 and is_wanted(call):
                sizes[caller] += sizes[symbol]
                added += sizes[symbol]
                if added > MOST_OPS:
                    raise op_error(call, f"would take inlining past its limit of {MOST_OPS} ops")
                planned.append((call, callee))
    return planned


def _callees_first(calls: dict[str, dict[Operation, str]]) -> tuple[list[str], set[str]]:
    """Return an order for the functions, and those that must stay to break every cycle."""
    recursive: set[str] = set()
    while True:
        graph = {symbol: sorted({*made.values()} - recursive) for symbol, made in calls.items()}
        try:
            return list(TopologicalSorter(graph).static_order()), recursive
        except CycleError as error:
            recursive.update(error.args[1])
