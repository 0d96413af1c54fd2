"""The ops that a change of the interface could cure, so that their messages can offer it."""

from __future__ import annotations

from functools import cache, cached_property, partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, set_type
from xtac.dialects.tensors import facts, rank, tensor_type
from xtac.passes.interface import edges
from xtac.passes.interface.ports import SIDES, Port, interfaces_of
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.placement import Placement

WEIGHED = "tac.interface_is_weighed"
"""On a module that tfl-change-interface has run on. What it left is no use offering."""

_OF_STATE = (tfl.VarHandleOp, tfl.ReadVariableOp, tfl.AssignVariableOp, tfl.CallOnceOp)


class Offers:
    """Each op is looked at alone. Whether the whole model gains takes a fitting to tell."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._is_open = WEIGHED not in module.attributes and not why_fixed(module)
        self._interfaces = {x.function: x for x in interfaces_of(module)} if self._is_open else {}

    def curable_ops(self, placement: Placement) -> set[Operation]:
        found, ops = set[Operation](), placement.verdicts
        classes = set(map(type, ops))
        if interface := self._interfaces.get(placement.function):
            is_too_wide = cache(partial(_is_too_wide, placement))
            for port in (port for side in SIDES for port in interface.ports(side)):
                left = [op for op in _beside(port) if op in ops if op not in placement.partition_of]
                for kind in edges.KINDS:
                    at_fault = left
                    if kind == "narrow":
                        at_fault = [*filter(is_too_wide, left)]
                    elif kind == "merge":
                        is_high = bool(left) and rank(port.value) > edges.MOST_AXES
                        at_fault = [op for op in left if is_high and "dimensions" in ops[op].rule]
                    if at_fault and edges.is_open(port, kind):
                        found.update(at_fault)
            for op in ops if any(issubclass(x, tfl.Recurrent) for x in classes) else ():
                is_layer = isinstance(op, tfl.Recurrent) and facts(op.input).kind == "float32"
                if is_layer and not placement.target.why_incurable(op):
                    found.add(op)
        if self._is_open and not classes.isdisjoint(_OF_STATE):
            found.update(filter(self._of_hidden_state.__contains__, ops))
        return found

    @cached_property
    def _of_hidden_state(self) -> set[Operation]:
        from xtac.passes.interface.state import hidden_state

        variables = hidden_state(self._module)
        initializers = {variable.initializer.sym_name.data for variable in variables}
        starts = (op for op in all_ops(self._module) if isinstance(op, tfl.CallOnceOp))
        found: set[Operation] = {op for op in starts if op.session_init_function in initializers}
        return found.union(*(variable.ops for variable in variables))


def _beside(port: Port) -> list[Operation]:
    x = port.value
    if port.side == "input":
        return [use.operation for use in x.uses]
    return [x.op] if isinstance(x, OpResult) else []


def _is_too_wide(placement: Placement, op: Operation) -> bool:
    """Say whether the verdict on `op` is owed to its int64 tensors."""
    wide = {x: x.type for x in (*op.operands, *op.results) if facts(x).kind == "int64"}
    for x in wide:
        set_type(x, tensor_type("int32", facts(x).shape))
    try:
        return bool(wide) and placement.target.verdict(op) != placement.verdicts[op]
    finally:
        for x, type in wide.items():
            set_type(x, type)
