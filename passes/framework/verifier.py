"""Checking that IR is valid, with a located error if it is not.

xDSL's own walk prints the whole module into each error, and does not check that a value is
defined before it is used.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from xdsl.dialects.builtin import FunctionType, UnregisteredOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, OpTraits, Region
from xdsl.irdl import IRDLOperation, OpDef
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    NoTerminator,
    OpTrait,
    SymbolUserOpInterface,
)
from xdsl.utils.exceptions import DiagnosticException

from xtac.dialects.construction import operands_of, ops_in
from xtac.dialects.symbols import function_named
from xtac.dialects.tfl.op import LiteOp
from xtac.passes.framework.diagnostics import op_error


def verify(root: Operation) -> None:
    """Raise a `CompileError` at the first op in `root` that is not valid."""
    _verify_op(root, set(map(id, root.operands)), set())


def _verify_op(op: Operation, visible: set[int], valid: set[Hashable]) -> None:
    """`valid` has the forms of the ops so far: one that repeats a form needs no more checks.

    `visible` has the ids of values, which xDSL would hash in Python.
    """
    if not visible.issuperset(map(id, operands_of(op))):
        number = next(i for i, value in enumerate(operands_of(op)) if id(value) not in visible)
        raise op_error(op, f"operand #{number} does not dominate this use")
    if type(op).verify_ is LiteOp.verify_ and isinstance(op, LiteOp) and not op.regions:
        if (form := op.form()) in valid:
            return
        valid.add(form)
    if op.regions:
        isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        for region in op.regions:
            _verify_region(op, region, set() if isolated else visible, valid)
    try:
        if type(op) is FuncOp:
            _verify_function(op)
        elif type(op) is CallOp:
            _verify_call(op)
        else:
            op.verify_()
    except DiagnosticException as error:
        raise op_error(op, " ".join(str(error).split())) from None
    except KeyError as error:  # A call is verified before a callee that follows it.
        raise op_error(op, f"names an op that lacks the attribute {error}") from None


def _verify_function(function: FuncOp) -> None:
    """As its `verify_`, less the slow search for outside values, which dominance rules out."""
    _definition(FuncOp, IsolatedFromAbove).verify(function)
    entry = function.body.first_block
    if entry and tuple(entry.arg_types) != function.function_type.inputs.data:
        function.verify_()


def _verify_call(call: CallOp) -> None:
    """As its `verify_`, which searches the module for the callee, and so is left to word errors."""
    _definition(CallOp, SymbolUserOpInterface).verify(call)
    callee = function_named(call, call.callee.string_value())
    stated = callee and callee.properties.get("function_type")
    if stated != FunctionType.from_lists(call.operand_types, call.result_types):
        call.verify_()


@cache
def _definition(kind: type[IRDLOperation], without: type[OpTrait]) -> OpDef:
    traits = tuple(trait for trait in kind.traits if not isinstance(trait, without))
    return replace(kind.get_irdl_definition(), traits=OpTraits(lambda: traits))


def _verify_region(
    owner: Operation, region: Region, visible: set[int], valid: set[Hashable]
) -> None:
    blocks = {block: ops_in(block) for block in region.blocks}
    defined = [id(value) for block in blocks for value in block.args]
    defined += [id(value) for ops in blocks.values() for op in ops for value in op.results]
    # Order is only checked within a lone block of an op that is known not to hold a graph.
    ordered = len(blocks) == 1 and not isinstance(owner, UnregisteredOp)
    ordered = ordered and not getattr(owner, "has_graph_regions", False)
    visible.update(map(id, region.block.args) if ordered else defined)
    for ops in blocks.values():
        for op in ops:
            _verify_op(op, visible, valid)
            visible.update(map(id, op.results))
        _verify_terminator(owner, ops)
    visible.difference_update(defined)


def _verify_terminator(owner: Operation, ops: list[Operation]) -> None:
    last = ops[-1] if ops else None
    if not owner.has_trait(NoTerminator) and not (last and last.has_trait(IsTerminator)):
        raise op_error(last or owner, "ends a block, but the block has no terminator")
    kinds = {type(op): op for op in reversed(ops[:-1])}
    for op in kinds.values():
        if op.has_trait(IsTerminator, value_if_unregistered=False):
            raise op_error(op, "must be the last operation in the parent block")
