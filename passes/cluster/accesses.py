"""How one block uses each variable, and replacing those uses by values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from xdsl.ir import Attribute, Block, Operation

from xtac.dialects.tensors import Value
from xtac.dialects.tf.op import is_resource
from xtac.dialects.tf.variables import (
    AssignVariableOp,
    DestroyResourceOp,
    ReadVariableOp,
    VarHandleOp,
    held_type,
)
from xtac.passes.cluster.editing import erase, refined, replace_op


@dataclass
class Access:
    ops: list[Operation] = field(default_factory=list)
    """The reads and assignments that are directly in the block, in order."""
    others: list[Operation] = field(default_factory=list)
    """Any other ops that use the handle. If there is one, the variable has to stay a variable."""

    @property
    def writes(self) -> bool:
        return any(isinstance(op, AssignVariableOp) for op in self.ops)

    @property
    def overwrites(self) -> bool:
        """Whether the value that the variable had before the block is of no account."""
        return bool(self.ops) and isinstance(self.ops[0], AssignVariableOp)

    def promote(self, initial: Value | None) -> Value:
        """Give each read the value last assigned, remove the ops, and return the last value."""
        current = initial
        for op in self.ops:
            if isinstance(op, AssignVariableOp):
                current = op._operands[1]
                erase(op)
            else:
                assert current is not None
                replace_op(op, [current])
        assert current is not None
        return current


def accesses_in(block: Block) -> defaultdict[Value, Access]:
    """Return the uses of each handle, in the order of their first use."""
    found: defaultdict[Value, Access] = defaultdict(Access)
    for op in block.ops:
        handles = [v for inner in op.walk() for v in inner._operands if is_resource(v)]
        is_plain = isinstance(op, ReadVariableOp | AssignVariableOp) and len(handles) == 1
        for handle in handles:
            (found[handle].ops if is_plain else found[handle].others).append(op)
    return found


def value_type(handle: Value, accesses: Iterable[Access]) -> Attribute:
    """Return the most precise type that the handle and its uses give to the variable's value."""
    uses = [(*op._operands, *op.results)[-1].type for access in accesses for op in access.ops]
    return refined([*filter(None, [held_type(handle)]), *uses])


def is_defined_in(value: Value, block: Block) -> bool:
    return value.owner is block or value.owner.parent is block


def promote_temporaries(block: Block) -> None:
    """Remove the anonymous variables that live and die in `block`."""
    made = [op for op in block.ops if isinstance(op, VarHandleOp) and op.shared_name is None]
    accesses = accesses_in(block) if made else {}
    for op in made:
        access = accesses.get(op.results[0], Access())
        if access.overwrites and all(isinstance(o, DestroyResourceOp) for o in access.others):
            access.promote(None)
            for dead in (*access.others, op):
                erase(dead)
