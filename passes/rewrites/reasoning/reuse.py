"""Sharing what a rule makes for one reader of a tensor with the next."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation, OpResult

from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.tensors import Value


def _is_same(x: Value, y: Value) -> bool:
    if x is y or x.type != y.type:
        return x is y
    first, second = constant_array(x), constant_array(y)
    return first is not None and second is not None and np.array_equal(first, second)


def reused(reader: Operation, x: Value) -> Value:
    """Return `x`, which was just made for `reader`, or the same from an op that was there."""
    if not isinstance(x, OpResult) or not x.op.operands or x.first_use:
        return x
    op: Operation = x.op
    for use in op.operands[0].uses:
        twin: Operation = use.operation
        if (
            (type(twin), twin.result_types) == (type(op), op.result_types)
            and twin.results[x.index].first_use
            and twin.properties == op.properties
            and len(twin.operands) == len(op.operands)
            and all(map(_is_same, twin.operands, op.operands))
            and not any(map(is_mutable, twin.results))
            and twin.is_before_in_block(reader)
        ):
            return twin.results[op.results.index(x)]
    return x
