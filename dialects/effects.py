"""Which ops may be moved, merged or removed."""

from __future__ import annotations

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation
from xdsl.traits import IsTerminator, Pure, is_side_effect_free

from xtac.dialects.constants import is_mutable, is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.tfl.op import LiteOp

_PURE = Pure()


def is_terminator(op: Operation) -> bool:
    return op.has_trait(IsTerminator, value_if_unregistered=False)


def is_pure(op: Operation) -> bool:
    """Say whether the results of `op` depend on its operands alone, and it does nothing else."""
    if isinstance(op, LiteOp):
        free = _PURE in op.traits.traits
    elif isinstance(op, UnregisteredOp):
        free = is_tensor_source(op)
    else:
        free = is_side_effect_free(op) and not is_terminator(op)
    return free and not any(map(is_mutable, operands_of(op) + op.results))


def is_dead(op: Operation) -> bool:
    for result in op.results:
        if result.first_use is not None:
            return False
    return is_pure(op)
