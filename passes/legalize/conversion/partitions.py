"""Giving each group of ops that a partial conversion made a function of its own."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import count

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from xtac.dialects.construction import clone_op, insert_before, ops_in, set_operand
from xtac.dialects.effects import is_dead, is_pure
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value
from xtac.passes.functions.outlining import SymbolNames, inputs_of, outline_ops
from xtac.targets.partitioning import partitions_of

PARTITION = "xtac.partition"
"""On a function that holds one partition: the name of the target that runs it."""


def outline_partitions(module: ModuleOp, members: Container[Operation], target: str) -> int:
    """Return how many functions that took. Each has its own copy of the constants that it reads."""
    names, numbers = SymbolNames(module), count()
    for block in [block for f in functions_of(module).values() for block in f.body.blocks]:
        *ops, _ = ops_in(block)
        constants = dict.fromkeys(
            op for op in ops if op in members and not (op.operands or op.regions) and is_pure(op)
        )
        others = [op for op in ops if op not in constants]
        for group in partitions_of(others, members, lambda op: not is_pure(op)):
            name = names.claim(f"partition_{next(numbers)}")
            function, _ = outline_ops([*_copied_for(group, constants), *group], name)
            function.attributes[PARTITION] = StringAttr(target)
            module.body.block.add_op(function)
        for op in filter(is_dead, constants):
            block.erase_op(op)
    return next(numbers)


def _copied_for(group: Sequence[Operation], constants: Container[object]) -> list[Operation]:
    sources = dict.fromkeys(x.owner for x in inputs_of(group) if x.owner in constants)
    values: dict[Value, Value] = {}
    copies = [clone_op(op, values) for op in sources if isinstance(op, Operation)]
    for copy in copies:
        insert_before(group[0], copy)
    for reader in (inner for op in group for inner in op.walk()):
        for index, x in enumerate(reader.operands):
            if x in values:
                set_operand(reader, index, values[x])
    return copies
