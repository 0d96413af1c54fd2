"""The ops that a change of the interface could cure, so that their messages can offer it."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.construction import set_type
from xtac.dialects.tensors import facts, rank, tensor_type
from xtac.passes.interface import edges
from xtac.passes.interface.ports import SIDES, Port, interfaces_of
from xtac.passes.interface.record import Kind
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.placement import Placement

WEIGHED = "tac.interface_is_weighed"
"""On a module that tfl-change-interface has run on. What it left is no use offering."""

_OF_STATE = (tfl.VarHandleOp, tfl.ReadVariableOp, tfl.AssignVariableOp, tfl.CallOnceOp)


def curable_ops(placement: Placement) -> set[Operation]:
    """This looks only at each op. Whether the whole model gains takes a fitting to tell."""
    target, function, module = placement.target, placement.function, placement.function.parent_op()
    if not isinstance(module, ModuleOp) or WEIGHED in module.attributes or why_fixed(module):
        return set()
    own = [x for x in interfaces_of(module) if x.function is function]
    found = {
        op
        for port in (port for x in own for side in SIDES for port in x.ports(side))
        for op in _beside(port)
        if op in placement.verdicts and op not in placement.partition_of
        for kind in edges.KINDS
        if _is_at_fault(placement, op, port, kind) and edges.is_open(port, kind)
    }
    kinds = set(map(type, placement.verdicts))
    has_layers = any(issubclass(kind, tfl.Recurrent) for kind in kinds)
    for op in placement.verdicts if own and has_layers else ():
        is_layer = isinstance(op, tfl.Recurrent) and facts(op.input).kind == "float32"
        if is_layer and not target.why_incurable(op):
            found.add(op)
    if not kinds.isdisjoint(_OF_STATE):
        from xtac.passes.interface.state import calls, hidden_state

        starts = [op for op in placement.verdicts if isinstance(op, tfl.CallOnceOp)]
        for variable in hidden_state(module):
            found.update(variable.ops, (op for op in starts if calls(op, variable.initializer)))
    return found


def _beside(port: Port) -> list[Operation]:
    x = port.value
    if port.side == "input":
        return [use.operation for use in x.uses]
    return [x.op] if isinstance(x, OpResult) else []


def _is_at_fault(placement: Placement, op: Operation, port: Port, kind: Kind) -> bool:
    """Say whether the verdict on `op` is owed to what this kind of change would remove."""
    if kind == "merge":
        is_ranked = "dimensions" in placement.verdicts[op].rule
        return is_ranked and rank(port.value) > edges.MOST_AXES
    if kind != "narrow":
        return True
    wide = {x: x.type for x in (*op.operands, *op.results) if facts(x).kind == "int64"}
    for x in wide:
        set_type(x, tensor_type("int32", facts(x).shape))
    try:
        return bool(wide) and placement.target.verdict(op) != placement.verdicts[op]
    finally:
        for x, type in wide.items():
            set_type(x, type)
