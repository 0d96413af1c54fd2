"""Rules for a SELECT_V2 whose choices have other shapes than its result."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, require_same_elements


def _spread(b: Builder, stored: Value, over: Value) -> Value:
    """Broadcast a constant over a computed tensor, so that no copies of it go into the file."""
    kind = facts(stored).kind
    over = over if facts(over).kind == "bool" else b.op(tfl.LessOp, over, b.constant(0, kind))
    ones = b.op(tfl.MaximumOp, b.cast(over, kind), b.constant(1, kind))
    return b.op(tfl.MulOp, ones, stored)


def _survives_product(x: Value) -> bool:
    """LiteRT's MUL clamps an infinity."""
    stored, found = constant_array(x), facts(x)
    is_plain = found.kind in ("float32", "int32") and not found.quantization
    return is_plain and stored is not None and bool(np.isfinite(stored).all())


@rewrite(tfl.SelectV2Op, kind=Kind.EXACT)
def choices_are_repeated(op: tfl.SelectV2Op, b: Builder) -> Value | Declined:
    """select(c, x, y) = select(c, tile(x), tile(y)), but for a choice of one number"""
    require_same_elements(op, op.x, op.y)
    shape = fixed_shape(op.output)
    computed = [x for x in op.operands if constant_array(x) is None]

    def repeated(x: Value) -> Value:
        if fixed_shape(x) == shape:
            return x
        if facts(x).size == 1 and x not in computed:
            return b.reshape(x, ())
        x = b.reshape(x, (1,) * (len(shape) - len(known_shape(x))) + known_shape(x))
        if computed and _survives_product(x):
            x = _spread(b, x, computed[0])
        times = [whole // n for whole, n in zip(shape, fixed_shape(x), strict=True)]
        return b.op(tfl.TileOp, x, b.ints(times)) if max(times, default=1) > 1 else x

    choices = [repeated(op.x), repeated(op.y)]
    if choices == [op.x, op.y]:
        return Declined("no choice is broadcast")
    if all(fixed_shape(x) != shape for x in (op.condition, *choices)):
        return Declined("the result takes its shape from a choice of one number")
    return b.like(op, op.condition, *choices)[0]
