"""Dialects that are too large to declare in full."""

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Dialect, Operation


class OpenDialect(Dialect):
    """Its undeclared ops, types and attributes are carried along; such ops have side effects."""


def op_name(op: Operation) -> str:
    """Return the name of `op`. xDSL calls every undeclared op `builtin.unregistered`."""
    if op.name != UnregisteredOp.name:
        return op.name
    assert isinstance(op, UnregisteredOp)
    return op.op_name.data
