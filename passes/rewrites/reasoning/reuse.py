"""Sharing what a rule makes for one reader of a tensor with the next."""

from __future__ import annotations

from itertools import islice

import numpy as np
from xdsl.ir import Operation, OpResult

from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.tensors import Value
from xtac.passes.analysis.order import comes_before

_MOST_READERS = 64
"""So many of a tensor's readers are looked at, the newest first. Each of them may ask in turn."""


def some_readers(*values: Value) -> list[Operation]:
    """Return readers of the value that has the fewest: where to look for an op that reads all."""
    each = ([use.operation for use in islice(x.uses, _MOST_READERS)] for x in values)
    return min(each, key=len)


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
    for twin in some_readers(op.operands[0]):
        if (
            (type(twin), twin.result_types) == (type(op), op.result_types)
            and twin.results[x.index].first_use
            and twin.properties == op.properties
            and len(twin.operands) == len(op.operands)
            and all(map(_is_same, twin.operands, op.operands))
            and not any(map(is_mutable, twin.results))
            and comes_before(twin, reader)
        ):
            return twin.results[op.results.index(x)]
    return x
