"""The element type of a variable, which its handle may not state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from xtac.dialects.tensors import Value, facts, held_type, type_facts
from xtac.dialects.tf.op import is_resource
from xtac.dialects.tf.variables import VariableOp, VariableShapeOp, VarIsInitializedOp
from xtac.passes.cluster.analysis.aliases import ANY, Aliases
from xtac.passes.cluster.calls import CALLERS, Functions, arguments_of

_UNTELLING = (VariableShapeOp, VarIsInitializedOp)


class Elements:
    """What any handle of the variable states, or any op that uses one: in callees, then callers."""

    def __init__(self, functions: Functions) -> None:
        self._functions, self._aliases = functions, Aliases(functions)
        self._used: defaultdict[Hashable, set[Attribute | None]] = defaultdict(set)
        self._passed: defaultdict[Hashable, set[Attribute | None]] = defaultdict(set)
        for function in functions.callees_first:
            for handle, element in self._uses(function):
                for root in self._aliases.roots(handle) - {ANY} if element else ():
                    self._used[root].add(element)
        for function in reversed(functions.callees_first):
            for given, formal in self._bindings(function):
                self._passed[formal].add(self.of(given))

    def of(self, handle: Value) -> Attribute | None:
        if held := held_type(handle.type) or held_type(self._aliases.origin(handle).type):
            return type_facts(held).element
        roots = self._aliases.roots(handle)
        found = {x for root in roots for x in self._used[root] or self._passed[root] or [None]}
        return found.pop() if len(found) == 1 else None

    def _bindings(self, function: FuncOp) -> Iterator[tuple[Value, Value]]:
        for call in (op for op in function.walk() if isinstance(op, CALLERS)):
            for callee in (f for f in self._functions.called_by(call) if f.body.blocks):
                pairs = zip(arguments_of(call), callee.args, strict=True)
                yield from ((given, formal) for given, formal in pairs if is_resource(given))

    def _uses(self, function: FuncOp) -> Iterator[tuple[Value, Attribute | None]]:
        yield from ((given, self.of(formal)) for given, formal in self._bindings(function))
        for op in function.walk():
            if isinstance(op, VariableOp) and not isinstance(op, _UNTELLING):
                last = (*op.operands, *op.results)[-1]
                element = None if is_resource(last) else facts(last).element
                yield from ((handle, element) for handle in filter(is_resource, op.operands))
