"""Checking each converted op on LiteRT's own operands, so that no later op can hide a mistake."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValues

from xtac.dialects.constants import is_mutable, is_tensor_source
from xtac.dialects.construction import clone_op, ops_in, set_operand
from xtac.dialects.notes import ENTRY_FUNCTION
from xtac.dialects.symbols import (
    all_functions,
    callee_of,
    functions_of,
    functions_reached,
    is_public,
)
from xtac.dialects.tensors import Value, bits, facts
from xtac.passes.legalize.conversion import storage_type

_MOST_BYTES = 128 << 20


def comparable(function: FuncOp, replacements: Mapping[Value, Value]) -> dict[Value, Value]:
    """Return the tensors of `function` that a lowered function holds in the same form, in order."""
    found: dict[Value, Value] = {}
    taken, room = set[Value](), _MOST_BYTES
    for old in (y for op in function.body.ops if not is_tensor_source(op) for y in op.results):
        new, held = replacements.get(old), facts(old)
        if not isinstance(new, OpResult) or new in taken or not new.op.operands:
            continue
        is_plain = held.shape is not None and bits(held.kind) >= 8 and not is_mutable(old)
        is_alike = new.type in (old.type, storage_type(old.type))
        if is_plain and is_alike and isinstance(new.op.parent_op(), FuncOp):
            if (room := room - held.byte_size) < 0:
                break
            found[old] = new
            taken.add(new)
    return found


def cut_at(module: ModuleOp, function: FuncOp, values: Sequence[Value]) -> tuple[ModuleOp, FuncOp]:
    """Return copies in which `function` gives just `values`, which it or its partitions compute.

    It also takes each as a further argument, which the readers of that value read in its place.
    """
    twins: dict[Value, Value] = {}
    reached = functions_reached([function])
    others = {f for name, f in functions_of(module).items() if is_public(f) and name not in reached}
    kept = [clone_op(op, twins) for op in module.ops if op not in others]
    copy = ModuleOp(kept, dict(module.attributes))
    main = all_functions(copy)[function.sym_name.data]
    calls = {callee_of(op): op for op in main.body.ops}
    outputs = []
    for x in (twins[value] for value in values):
        holder = x.owner.parent_op()
        assert isinstance(holder, FuncOp)
        argument = _further_argument(holder, x)
        for use in list(x.uses):
            set_operand(use.operation, use.index, argument)
        if holder is not main:
            call, end = calls[holder.sym_name.data], _end(holder)
            end.operands = [*end.operands, x]
            call.operands = [*call.operands, _further_argument(main, x)]
            call.results = SSAValues([*call.results, OpResult(x.type, call, len(call.results))])
            holder.update_function_type()
        outputs.append(x if holder is main else call.results[-1])
    _end(main).operands = outputs
    main.update_function_type()
    main.arg_attrs = main.res_attrs = None
    main.attributes.pop(ENTRY_FUNCTION, None)
    return copy, main


def _further_argument(function: FuncOp, like: Value) -> Value:
    return function.body.block.insert_arg(like.type, len(function.args))


def _end(function: FuncOp) -> Operation:
    return ops_in(function.body.block)[-1]
