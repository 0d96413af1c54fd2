"""Variables. TOSA declares each in the module, with its type and its first value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast
from urllib.parse import quote

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, constant_array, is_tensor_source
from xtac.dialects.construction import all_ops, ops_in
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of, is_public
from xtac.dialects.tensors import (
    Array,
    Value,
    bits,
    facts,
    numpy_dtype,
    tensor_type,
    type_facts,
    zero_points,
)
from xtac.dialects.tfl.evaluation import evaluate
from xtac.dialects.tosa import op_class
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.tosa import ops
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import from_bytes
from xtac.passes.legalize.tosa.types import UNSIGNED_OFFSET

_STATE_NAME = "xtac.variable"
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


def name_states(module: ModuleOp) -> dict[str, Array]:
    """Name the variable tensors of recurrent layers, and return what LiteRT resets them to."""
    initial: dict[str, Array] = {}
    for op in (op for op in all_ops(module) if IS_VARIABLE in op.attributes):
        found, name = facts(op.results[0]), f"state#{len(initial)}"
        if found.quantization and found.is_static:
            op.attributes[_STATE_NAME] = StringAttr(name)
            zero = zero_points(op.results[0])[0] if found.kind == "int8" else 0
            initial[name] = np.full(found.size, zero, numpy_dtype(found.kind))
    return initial


def state_name(state: Value) -> str:
    """Raises `Unknown` unless `state` is a variable tensor that one layer has to itself."""
    source = state.owner
    if not isinstance(source, tfl.Constant) or IS_VARIABLE not in source.attributes:
        raise Unknown("its state is not a variable tensor")
    function = source.parent_op()
    if not (state.has_one_use() and isinstance(function, FuncOp) and is_public(function)):
        raise Unknown("its state is shared, or in a loop or a branch")
    return cast(StringAttr, source.attributes.get(_STATE_NAME, StringAttr("state"))).data


def read_variable(name: str, like: Value, t: Emitter) -> Tensor:
    """TOSA's variables hold int8 and floats. Other integers lie along a last axis of bytes."""
    held = type_facts(t.b.type_of(like))
    shape, count = held.shape or (), bits(held.kind) // 8
    is_plain = held.kind == "int8" or "float" in held.kind
    type = t.b.type_of(like) if is_plain else tensor_type("int8", (*shape, count))
    x = Tensor(t, t.insert("variable_read", [], [type], name=name)[0])
    if is_plain:
        return x
    return from_bytes([x.part(-1, i, 1) for i in range(count)]).reshape(*shape).cast(held.kind)


def write_variable(name: str, x: Tensor) -> None:
    if x.kind != "int8" and "float" not in x.kind:
        wide = x.cast("int32").reshape(*x.shape, 1)
        x = (wide >> np.arange(0, bits(x.kind), 8)).cast("int8")
    x.t.insert("variable_write", [x], [], name=name)


def _accesses(root: Operation) -> list[tuple[str, Operation]]:
    found = (op for op in all_ops(root) if isinstance(op, _READ | _WRITE))
    return [(cast(StringAttr, op.properties["name"]).data, op) for op in found]


def variables_of(function: FuncOp) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _accesses(function)))


def declared_variables(module: ModuleOp, initial: Mapping[str, Array]) -> dict[str, Operation]:
    """Raises `CompileError`. LiteRT fails on reading what was never assigned; here that is 0."""
    types: dict[str, Attribute] = {}
    for name, op in _accesses(module):
        type = (*op.operands, *op.results)[0].type
        is_resized = name in initial and initial[name].nbytes != type_facts(type).byte_size
        if types.setdefault(name, type) != type or is_resized:
            raise CompileError(f"a variable has one type in TOSA; that of '{name}' changes", op)
    declarations: dict[str, Operation] = {}
    for name, type in types.items():
        found = type_facts(type)
        array = initial.get(name, np.zeros(found.byte_size, np.int8))
        array = np.ravel(array ^ UNSIGNED_OFFSET if array.dtype == np.uint8 else array)
        array = array.view(numpy_dtype(found.kind)).reshape(found.shape or ())
        properties = {
            "sym_name": StringAttr(name),
            "var_shape": ops.shape_elements(array.shape),
            "type": found.element,
            "initial_value": ops.elements(array, found.kind),
        }
        declarations[name] = op_class("variable").create(properties=properties)
    return declarations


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
