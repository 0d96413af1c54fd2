"""The ops that refer to a function, for rules that follow a result out of it."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import functions_of, referenced_symbols, symbols_within

_unused: ContextVar[Container[FuncOp]] = ContextVar("unused functions", default=())


@contextmanager
def knowing_entries(module: ModuleOp) -> Iterator[None]:
    """Spare `users_of` its search for each function that nothing refers to. No rule adds a user."""
    functions = functions_of(module)
    may_call = len(functions) > 1 or sum(bool(op.regions) for op in all_ops(module)) > 2
    used = symbols_within(module) if may_call else ()  # A module and a function have regions.
    token = _unused.set({f for symbol, f in functions.items() if symbol not in used})
    try:
        yield
    finally:
        _unused.reset(token)


def users_of(function: FuncOp) -> list[Operation]:
    module, symbol = function.parent_op(), function.sym_name.data
    ops = () if module is None or function in _unused.get() else all_ops(module)
    return [op for op in ops if symbol in referenced_symbols(op)]
