"""Checking each converted op on LiteRT's own operands, so that no later op can hide a mistake."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, OpResult

from xtac.dialects.constants import is_mutable, is_tensor_source
from xtac.dialects.construction import clone_op, set_operand
from xtac.dialects.notes import ENTRY_FUNCTION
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
        if is_plain and is_alike and _holder(new) == function.sym_name:
            if (room := room - held.byte_size) < 0:
                break
            found[old] = new
            taken.add(new)
    return found


def _holder(value: OpResult) -> object:
    function = value.op.parent_op()
    return function.sym_name if isinstance(function, FuncOp) else None


def cut_at(module: ModuleOp, values: Sequence[Value]) -> tuple[ModuleOp, FuncOp]:
    """Return a copy of the module and of the function that has `values`, which gives just those.

    It also takes each as a further argument, which the readers of that value read in its place.
    """
    twins: dict[Value, Value] = {}
    copy = clone_op(module, twins)
    block = twins[values[0]].owner.parent
    assert isinstance(block, Block) and block.last_op is not None
    for x in (twins[value] for value in values):
        argument = block.insert_arg(x.type, len(block.args))
        for use in list(x.uses):
            set_operand(use.operation, use.index, argument)
    block.last_op.operands = [twins[value] for value in values]
    function = block.parent_op()
    assert isinstance(function, FuncOp)
    function.update_function_type()
    function.arg_attrs = function.res_attrs = None
    function.attributes.pop(ENTRY_FUNCTION, None)
    return copy, function
