"""One registry for each thing that may be known about an op, shared by all dialects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from xdsl.ir import Operation

from xtac.dialects.tensors import Array, Shape, Value, facts

_Entry = TypeVar("_Entry", bound=Callable[..., Any])
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Unknown(Exception):
    """A shape rule or a kernel has no answer for this op. The message says why."""


class OpRegistry(Generic[_Entry]):
    """Functions keyed by op class. A class inherits the entry of its family."""

    def __init__(self, concern: str) -> None:
        self.concern = concern
        self._entries: dict[type, Any] = {}

    def register(self, *ops: type[Operation]) -> Callable[[_Function], _Function]:
        def add(function: _Function) -> _Function:
            for op in ops:
                if op in self._entries:
                    name = getattr(op, "name", op.__name__)
                    raise ValueError(f"a {self.concern} is already registered for {name}")
                self._entries[op] = function
            return function

        return add

    def find(self, op: type[Operation]) -> _Entry | None:
        return next((self._entries[c] for c in op.__mro__ if c in self._entries), None)

    def __getitem__(self, op: Operation) -> _Entry:
        entry = self.find(type(op))
        if entry is None:
            raise Unknown(f"{op.name} has no {self.concern}")
        return entry


shape_rules: OpRegistry[Callable[[Any], Shape | list[Shape]]] = OpRegistry("shape rule")
"""`rule(op)` gives the result's shape, or a list with one shape for each result."""

kernels: OpRegistry[Callable[..., Array | list[Array]]] = OpRegistry("NumPy kernel")
"""`kernel(op, *arrays)` computes on stored values. An absent operand is None."""


def infer_shapes(op: Operation) -> Sequence[Shape]:
    """Return the shapes of the results of `op`, from its operands. Raises `Unknown`."""
    shapes = shape_rules[op](op)
    return shapes if isinstance(shapes, list) else [shapes]


def ranked_shape(value: Value) -> Shape:
    """Return the shape of `value`, whose lengths may be dynamic. Raises `Unknown`."""
    shape = facts(value).shape
    if shape is None:
        raise Unknown("an operand's rank is not known")
    return shape
