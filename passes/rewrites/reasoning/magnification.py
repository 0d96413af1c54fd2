"""Whether a later op can magnify an error that is small against a tensor's largest magnitude.

A rule that cancels leaves such an error on every element, however small the element is. It stays
small only while the large elements stay beside it. Nearly any op can end that: a clamp or a slice
drops them, a sum cancels them, and a logarithm or a quotient lifts the small ones.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.passes.analysis.callers import users_of

_KEEP_EVERY_MAGNITUDE = (
    *(tfl.Reshaping, tfl.TransposeOp, tfl.ReverseV2Op, tfl.TileOp, tfl.BroadcastToOp, tfl.PadOp),
    *(tfl.ConcatenationOp, tfl.PackOp, tfl.SpaceToDepthOp, tfl.DepthToSpaceOp),
    *(tfl.NegOp, tfl.AbsOp, tfl.SquareOp),
)
_MOST_OPS = 16
_WIDEST_SPREAD = 16
"""Between the weights with which a layer reads two elements."""


def magnifier(value: Value, *, past_sums: bool = False) -> Operation | None:
    """Return an op that can magnify an error of a float tensor on its way to the outputs.

    `past_sums` is for an error of a few roundings of the largest element. A sum that reads every
    element with a like weight has such an error of its own, even where it cancels.
    """
    pending, count = [value], 0
    while pending:
        for op, onward in readers(pending.pop()):
            count += 1
            if onward is None and count <= _MOST_OPS and _keeps_proportions(op, past_sums):
                pending += op.results
            elif onward is None:
                return op
            else:
                pending += onward
    return None


def could_magnify(op: Operation) -> str:
    """Word the answer of `magnifier` as the reason of a decline."""
    later = "caller" if type(op) is ReturnOp else tfl.builtin_name(op)
    return f"a later {later} could magnify the error"


def readers(value: Value) -> Iterator[tuple[Operation, list[Value] | None]]:
    """Yield each op that reads `value`. A return comes with what its callers get for it.

    That is nothing for an output of the model, and None where it cannot be followed.
    """
    for use in value.uses:
        op = use.operation
        yield op, _returned_as(op, use.index) if type(op) is ReturnOp else None


def _returned_as(op: Operation, index: int) -> list[Value] | None:
    function = op.parent_op()
    if not isinstance(function, FuncOp) or function.parent is None:
        return None
    users = users_of(function)
    is_followed = all(type(user) is CallOp for user in users)
    if not is_followed or any(map(function.is_ancestor, users)):
        return None
    return [user.results[index] for user in users] if users or is_public(function) else None


def _keeps_proportions(op: Operation, past_sums: bool) -> bool:
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        return False
    if any(facts(x).kind != "float32" or is_mutable(x) for x in op.results):
        return False
    if past_sums and _sums_every_element(op):
        return True
    if isinstance(op, tfl.MulOp | tfl.DivOp):
        factors = map(constant_array, op.operands[isinstance(op, tfl.DivOp) :])
        return any(c is not None and c.size == 1 and np.isfinite(c).all() for c in factors)
    return isinstance(op, _KEEP_EVERY_MAGNITUDE)


def _sums_every_element(op: Operation) -> bool:
    if isinstance(op, tfl.MulOp):
        return op.lhs is op.rhs
    if not isinstance(op, tfl.Conv2DOp | tfl.FullyConnectedOp):
        return isinstance(op, tfl.AddOp | tfl.SubOp | tfl.SumOp | tfl.MeanOp)
    weights, shape = constant_array(op.filter), facts(op.input).shape
    if weights is None or weights.dtype != np.float32 or not weights.size or not shape:
        return False
    if isinstance(op, tfl.Conv2DOp):
        for n, sweep in zip(
            shape[1:3], tfl.sweeps(op, shape[1:3], weights.shape[1:3]), strict=True
        ):
            has_gaps = sweep.dilation > 1 or sweep.stride > sweep.taps
            if n == DYNAMIC or has_gaps or sweep.covered - sweep.before < n:
                return False
        if weights.shape[3] != shape[3]:
            return False
    strongest = np.abs(weights).max(0)
    return bool(strongest.min() * _WIDEST_SPREAD >= strongest.max())
