"""The memory that is in use while one function runs, without measuring all the others again."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xtac.dialects.constants import is_mutable
from xtac.dialects.symbols import is_public, main_function
from xtac.passes.analysis.callers import Callers
from xtac.targets.memory.model import Buffer, Memory, MemoryModel


class FunctionMemory:
    """Entries run one at a time. So the rest of a module adds its state, and what callers hold."""

    def __init__(self, model: MemoryModel, module: ModuleOp, callers: Callers) -> None:
        self._model, self._module, self._callers = model, module, callers
        self._main = main_function(module)
        self.given = model.measure(module)
        self._state = sum(buffer.size for buffer in self.given.buffers if _is_state(buffer))
        self._held: dict[FuncOp, dict[Operation, int]] = {}
        """The bytes that a function holds when each of its ops starts."""

    def changed(self, functions: Iterable[FuncOp]) -> None:
        for function in functions:
            self._held.pop(function, None)

    def during(self, function: FuncOp) -> Memory:
        """Return a memory that has at least the steps of `function`, if that ever runs."""
        # The buffers of a function that two ops call are in use from the one to the other.
        own = None if self._callers.has_repeated_calls() else self._alone(function)
        if own is None:
            return self._model.measure(self._module)
        around, seen = self._state, {function}
        while not self._is_entry(function):
            loop = self._op_that_runs(function)
            if loop is None or not isinstance(caller := loop.parent_op(), FuncOp) or caller in seen:
                return Memory({}, [], [])
            around += self._held_by(caller).get(loop, 0)
            seen.add(function := caller)
        if any(type(user) is CallOp for user in self._callers.of(function)):
            return self._model.measure(self._module)
        return Memory({}, own.steps, [*own.buffers, Buffer(around, -1, len(own.steps) - 1)])

    def _is_entry(self, function: FuncOp) -> bool:
        return function is self._main or is_public(function)

    def _op_that_runs(self, function: FuncOp) -> Operation | None:
        return next((x.parent_op() for x in self._callers.of(function) if type(x) is CallOp), None)

    def _alone(self, function: FuncOp) -> Memory | None:
        """Return what it needs as an entry, but for state."""
        memory = self._model.measure_entry(function)
        return memory and Memory({}, memory.steps, [x for x in memory.buffers if not _is_state(x)])

    def _held_by(self, function: FuncOp) -> dict[Operation, int]:
        if function not in self._held:
            memory = self._alone(function)
            assert memory
            self._held[function] = dict(
                zip(reversed(memory.steps), reversed(memory.over_steps), strict=True)
            )
        return self._held[function]


def _is_state(buffer: Buffer) -> bool:
    return buffer.value is not None and is_mutable(buffer.value)
