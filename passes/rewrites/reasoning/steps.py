"""Whether a quantized tensor may be one step off, with no output more than one step off.

A rule that asks puts an op in the way that does not pass a step on, and replaces none that does.
So no second rule can add its step on the same path.
"""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.numerics import stored_limits
from xtac.passes.rewrites.reasoning.integer_layers import WIDTHS, has_one_scale
from xtac.passes.rewrites.reasoning.magnification import readers
from xtac.passes.rewrites.reasoning.roundings import INTEGER_KERNELS, Bounds, integer_results

MAGNIFIED = "later ops could magnify a step; --allow-inexact permits that"
_MOST_FOLLOWED = 256
"""Each op of a chain may ask, so a longer way than this is taken to magnify."""

_PICK = (
    *(tfl.Movement, tfl.MaxPool2DOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.MaximumOp),
    *(tfl.MinimumOp, tfl.ResizeNearestNeighborOp, tfl.AbsOp),
    *(tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op),
)


def passes_a_step_on(op: Operation, x: Value) -> bool:
    """Say whether one step of the operand `x` moves the results of `op` by at most one step."""
    if not all(has_one_scale(y, *WIDTHS) and not is_mutable(y) for y in (x, *op.results)):
        return False
    if isinstance(op, _PICK):
        return all(facts(y).element == facts(x).element for y in op.results)
    if not isinstance(op, INTEGER_KERNELS):
        return False
    if isinstance(op, tfl.Arithmetic) and facts(x).kind == "int16":
        return False
    first, last = stored_limits(x)
    operands, computed = [], []
    for y in op.operands:
        if (stored := constant_array(y)) is None:
            computed.append(y)
        operands.append(
            np.arange(first, last + 1)[:, None] if stored is None else np.unique(stored)
        )
    # Two operands that are each a step off would add up.
    if computed != [x] or not all(has_one_scale(y, facts(x).kind) for y in op.operands):
        return False
    try:
        low, high = integer_results(op, [*map(Bounds.of, operands)])
    except Unknown:
        return False
    return bool(Bounds(low[1:], high[1:]).distances(Bounds(low[:-1], high[:-1])).max() <= 1)


def may_move_a_step(value: Value) -> bool:
    """Say whether only ops that pass a step on lie between `value` and the model's outputs."""
    pending, seen = [value], {value}
    while pending:
        for op, onward in readers(x := pending.pop()):
            if len(seen) > _MOST_FOLLOWED or (onward is None and not passes_a_step_on(op, x)):
                return False
            reached = [y for y in (op.results if onward is None else onward) if y not in seen]
            seen.update(reached)
            pending += reached
    return True
