"""Converting the types that functions take and return, and those of their calls."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects.builtin import FunctionType
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects.construction import all_ops, set_operand, set_type
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value
from xtac.passes.legalize.conversion.builder import ConversionBuilder
from xtac.passes.legalize.conversion.patterns import Left
from xtac.passes.legalize.conversion.types import Bridge, TypeConverter


def convert_signatures(root: Operation, types: TypeConverter) -> list[Left]:
    """Return the functions that have a type which cannot be converted."""
    left = []
    for op in all_ops(root):
        if isinstance(op, FuncOp):
            try:
                _convert_function(op, types)
            except Unknown as unknown:
                left.append(Left(op, (("", f"in its signature, {unknown}"),)))
        elif isinstance(op, CallOp | ReturnOp):
            with suppress(Unknown):  # The function that has the type says so.
                op.operands = [*map(ConversionBuilder(op, types).converted, op.operands)]
                _retype(op.results, types, InsertPoint.after(op))
    return left


def _convert_function(function: FuncOp, types: TypeConverter) -> None:
    old = function.function_type
    sides = ([types[type] for type in side] for side in (old.inputs, old.outputs))
    function.properties["function_type"] = FunctionType.from_lists(*sides)
    if entry := function.body.first_block:
        _retype(entry.args, types, InsertPoint.at_start(entry))


def _retype(values: Sequence[Value], types: TypeConverter, point: InsertPoint) -> None:
    for value in values:
        old, uses = value.type, list(value.uses)
        if (new := types[old]) != old:
            set_type(value, new)
            bridge = Bridge.create(operands=[value], result_types=[old])
            Rewriter.insert_op(bridge, point)
            for use in uses:
                set_operand(use.operation, use.index, bridge.results[0])
