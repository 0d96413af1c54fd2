"""Adding resource variables to a module, with the subgraph that gives them their first values."""

from __future__ import annotations

from functools import cached_property, partial
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, insert_before
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, Value
from xtac.dialects.tfl.builder import Builder, Element


class NewVariables:
    """The module stays as it is until a variable is added."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        handles = (op for op in all_ops(module) if isinstance(op, tfl.VarHandleOp))
        self._taken = {*functions_of(module), *(op.shared_name for op in handles)}
        self._starts: dict[FuncOp, Builder] = {}

    def fresh(self, stem: str) -> str:
        """Return a name that no function or variable has."""
        name = next(name for n in count() if (name := f"{stem}_{n}") not in self._taken)
        self._taken.add(name)
        return name

    def add(self, stem: str, first: Array, element: Element | None = None) -> str:
        """Return the name of a new variable that starts as `first`."""
        end, name = self._initializer.body.block.last_op, self.fresh(stem)
        assert end is not None
        b = Builder(partial(insert_before, end))
        b.ops(tfl.AssignVariableOp, _handle(b, name), b.constant(first, element), shapes=[])
        return name

    def handle(self, name: str, function: FuncOp) -> Value:
        return _handle(self.start_of(function), name)

    def start_of(self, function: FuncOp) -> Builder:
        """Return a builder for the start of `function`, where the variables have their values."""
        if function not in self._starts:
            block, made = function.body.block, list[Operation]()

            def insert(op: Operation) -> None:
                following = made[-1].next_op if made else block.first_op
                assert following is not None
                insert_before(following, op)
                made.append(op)

            b = self._starts[function] = Builder(insert)
            symbol = self._initializer.sym_name.data
            b.ops(tfl.CallOnceOp, session_init_function=symbol, shapes=[])
        return self._starts[function]

    @cached_property
    def _initializer(self) -> FuncOp:
        body = Region(Block([ReturnOp()]))
        function = FuncOp(self.fresh("first_state"), ((), ()), body, "private")
        self._module.body.block.add_op(function)
        return function


def _handle(b: Builder, name: str) -> Value:
    return b.op(tfl.VarHandleOp, element="resource", shape=(), shared_name=name)
