"""The element type of a variable, which its handle may not state."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from xtac.dialects.tensors import Value, facts, held_type, type_facts
from xtac.dialects.tf.op import is_resource
from xtac.dialects.tf.variables import VariableOp, VariableShapeOp, VarIsInitializedOp
from xtac.passes.cluster.analysis.aliases import Aliases
from xtac.passes.cluster.calls import CALLERS, Functions, arguments_of

_UNTELLING = (VariableShapeOp, VarIsInitializedOp)


class Elements:
    """What the types of a function's arguments say, or else what the ops that use them do."""

    def __init__(self, module: ModuleOp) -> None:
        functions = Functions(module)
        origin = Aliases(functions).origin
        self._found: dict[Value, Attribute] = {}
        for op in (op for function in functions.callees_first for op in function.walk()):
            if isinstance(op, VariableOp) and not isinstance(op, _UNTELLING):
                last = (*op.operands, *op.results)[-1]
                if not is_resource(last):
                    for handle in filter(is_resource, op.operands):
                        self._found.setdefault(origin(handle), facts(last).element)
            for callee in functions.called_by(op) if isinstance(op, CALLERS) else ():
                formals = callee.args if callee.body.blocks else ()
                for given, formal in zip(arguments_of(op), formals, strict=False):
                    if is_resource(given) and (element := self.of(formal)):
                        self._found.setdefault(origin(given), element)

    def of(self, argument: Value) -> Attribute | None:
        held = held_type(argument.type)
        return type_facts(held).element if held else self._found.get(argument)
