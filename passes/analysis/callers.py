"""The ops that refer to a function, for rules that follow a result out of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import referenced_symbols


class Callers:
    """The users of a module's functions, for which only what has changed is searched again."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._stale = dict.fromkeys(module.ops)
        self._symbols: dict[Operation, list[tuple[str, Operation]]] = {}
        self._users: dict[str, dict[Operation, None]] = defaultdict(dict)
        self._calls, self._repeated = Counter[str](), set[str]()

    def changed(self, functions: Iterable[FuncOp]) -> None:
        """Note that these were added or removed, or that anything in them has changed."""
        self._stale |= dict.fromkeys(functions)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Answer `users_of` in the block."""
        token = _served.set(self)
        try:
            yield
        finally:
            _served.reset(token)

    def of(self, function: FuncOp) -> list[Operation]:
        self._refresh()
        # A function that calls itself may be in the middle of an edit.
        return [op for op in self._users[function.sym_name.data] if self._module.is_ancestor(op)]

    def has_repeated_calls(self) -> bool:
        """Say whether two ops call one function."""
        self._refresh()
        return bool(self._repeated)

    def _refresh(self) -> None:
        stale, self._stale = self._stale, {}
        for function in stale:
            for symbol, op in self._symbols.pop(function, ()):
                self._users[symbol].pop(op, None)
                self._count(symbol, op, -1)
            ops = all_ops(function) if function.parent else ()
            self._symbols[function] = [(x, op) for op in ops for x in referenced_symbols(op)]
            for symbol, op in self._symbols[function]:
                self._users[symbol][op] = None
                self._count(symbol, op, 1)

    def _count(self, symbol: str, user: Operation, change: int) -> None:
        self._calls[symbol] += change * (type(user) is CallOp)
        if self._calls[symbol] > 1:
            self._repeated.add(symbol)
        else:
            self._repeated.discard(symbol)


_served: ContextVar[Callers | None] = ContextVar("callers", default=None)


def users_of(function: FuncOp) -> list[Operation]:
    module = function.parent_op()
    return (_served.get() or Callers(module)).of(function) if isinstance(module, ModuleOp) else []
