"""Variables. TOSA declares each in the module, with its type and its first value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast
from urllib.parse import quote

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_tensor_source
from xtac.dialects.construction import all_ops, ops_in
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, Value, type_facts
from xtac.dialects.tfl.evaluation import evaluate
from xtac.dialects.tosa import op_class
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.tosa import ops
from xtac.passes.legalize.tosa.types import UNSIGNED_OFFSET

_READ, _WRITE = op_class("variable_read"), op_class("variable_write")


def variable_name(handle: Value) -> str:
    """Both parts are quoted, so that different variables get different names."""
    source = handle.owner
    if not isinstance(source, tfl.VarHandleOp):
        raise Unknown("its variable is passed in, and TOSA's are named")
    parts = (quote(part, safe="/") for part in (source.container, source.shared_name))
    return ":".join(parts).removeprefix(":") or ":"


def initial_values(op: tfl.CallOnceOp) -> dict[str, Array]:
    """Return what the function of `op` assigns. Raises `Unknown` if it does anything else."""
    module = op.get_toplevel_object()
    function = (
        functions_of(module).get(op.session_init_function) if isinstance(module, ModuleOp) else None
    )
    if function is None:
        raise Unknown("its function is missing")
    known: dict[Value, Array | None] = {}
    assigned: dict[str, Array] = {}
    for step in ops_in(function.body.block)[:-1]:
        if isinstance(step, tfl.AssignVariableOp):
            if (array := known.get(step.value)) is None:
                raise Unknown("a variable's first value is not a constant")
            assigned[variable_name(step.resource_id)] = array
        elif is_tensor_source(step):
            known[step.results[0]] = constant_array(step.results[0])
        elif not isinstance(step, tfl.VarHandleOp):
            arrays = evaluate(step, [known.get(x) for x in step.operands])
            known.update(zip(step.results, arrays, strict=True))
    return assigned


def _accesses(root: Operation) -> list[tuple[str, Operation]]:
    found = (op for op in all_ops(root) if isinstance(op, _READ | _WRITE))
    return [(cast(StringAttr, op.properties["name"]).data, op) for op in found]


def declare_variables(module: ModuleOp, initial: Mapping[str, Array]) -> None:
    """Raises `CompileError`. LiteRT fails on reading what was never assigned; here that is 0."""
    types: dict[str, Attribute] = {}
    for name, op in _accesses(module):
        type = (*op.operands, *op.results)[0].type
        first = initial.get(name)
        if types.setdefault(name, type) != type or (
            first is not None and first.size != type_facts(type).size
        ):
            raise CompileError(f"a variable has one type in TOSA; that of '{name}' changes", op)
    for name, type in reversed(types.items()):
        found = type_facts(type)
        array = initial.get(name, np.zeros(found.size, np.int8)).reshape(found.shape or ())
        if array.dtype == np.uint8:
            array = array.astype(int) - UNSIGNED_OFFSET
        properties = {
            "sym_name": StringAttr(name),
            "var_shape": ops.shape_elements(array.shape),
            "type": found.element,
            "initial_value": ops.elements(array, found.kind),
        }
        declaration = op_class("variable").create(properties=properties)
        Rewriter.insert_op(declaration, InsertPoint.at_start(module.body.block))


def forward_variables(module: ModuleOp) -> None:
    """Leave a function at most one read of a variable, and then one write.

    A runtime that orders ops by their operands alone then has nothing else to get wrong. A
    variable that a loop or a branch touches is left as it is.
    """
    for function in functions_of(module).values():
        accesses = _accesses(function)
        nested = {name for name, op in accesses if op.parent_op() is not function}
        values: dict[str, Value] = {}
        writes: dict[str, Operation] = {}
        for name, op in (access for access in accesses if access[0] not in nested):
            if isinstance(op, _WRITE):
                if name in writes:
                    Rewriter.erase_op(writes[name])
                values[name], writes[name] = op.operands[0], op
            elif values.setdefault(name, op.results[0]) is not op.results[0]:
                Rewriter.replace_op(op, [], [values[name]])
