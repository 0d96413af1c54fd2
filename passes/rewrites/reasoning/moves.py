"""Where the elements of a tensor come from, through any number of ops that only move them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, known_ints
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.op import Among

_MOST_OPS = 24
_MOST_ELEMENTS = 1 << 22
MOVES = Among(
    *(tfl.Reshaping, tfl.TransposeOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.ConcatenationOp),
    *(tfl.TileOp, tfl.BroadcastToOp, tfl.GatherOp, tfl.ResizeNearestNeighborOp),
    *(tfl.SpaceToDepthOp, tfl.DepthToSpaceOp),
)


def _is_move(op: tfl.LiteOp) -> bool:
    """Say whether `op` copies elements by a fixed plan, and never from one sample to another."""
    if not MOVES[type(op)]:
        return False
    data, made = _moved_by(op), facts(op.results[0])
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        return False
    if any(constant_array(x) is None for x in op.operands[len(data) :]):
        return False
    if getattr(made.quantization, "axis", None) is not None or not _is_batched(op.results[0]):
        return False
    for x in data:
        found = facts(x)
        if found.element != made.element or is_mutable(x) or not _is_batched(x):
            return False
        if found.is_static != made.is_static:
            return False
    if made.is_static or isinstance(op, tfl.Reshaping):
        return True
    if isinstance(op, tfl.StridedSliceOp):
        first = op.constant_subscript()[0]
        return isinstance(first, slice) and first in (slice(None, None, 1), slice(0, None, 1))
    if isinstance(op, tfl.TileOp):
        return known_ints(op.multiples)[0] == 1
    if isinstance(op, tfl.ConcatenationOp):
        return op.axis % len(made.shape or (1,)) > 0
    return not isinstance(op, tfl.SliceOp | tfl.BroadcastToOp)


def _moved_by(op: tfl.LiteOp) -> list[Value]:
    return op.copied() if isinstance(op, tfl.Movement) else [op.operands[0]]


def _is_batched(x: Value) -> bool:
    shape = facts(x).shape
    return shape is not None and 0 not in shape and DYNAMIC not in shape[1:]


@dataclass
class Moves:
    """Ops, in order, that make their last result from the elements of `source` alone."""

    source: Value
    ops: list[tfl.LiteOp]

    def places(self) -> Array:
        """Return the flat index in the source of each element, for one sample of a batch."""
        shape = [abs(n) for n in facts(self.source).shape or ()]
        if max(prod(shape), *(facts(op.results[0]).size for op in self.ops)) > _MOST_ELEMENTS:
            raise Unknown("a tensor is too large")
        known = {self.source: np.arange(prod(shape), dtype=np.int32).reshape(shape)}
        try:
            for op in self.ops:
                operands = (known[x] if x in known else constant_array(x) for x in op.operands)
                made = kernels[op](op, *operands) if MOVES[type(op)] else next(operands)
                known[op.results[0]] = np.asarray(made)
        except (IndexError, ValueError):
            raise Unknown("the ops do not move each sample by itself") from None
        return known[self.ops[-1].results[0]]


def moves_to(value: Value, *, past_unary: bool = False) -> Iterator[Moves]:
    """Yield ever more moves that lead to `value` from one tensor, and that serve nothing else.

    With `past_unary`, elementwise functions that every element passes count among them.
    """
    first, ops = value, list[tfl.LiteOp]()
    reads, ready = dict[Value, int](), [value]
    while ready and len(ops) < _MOST_OPS:
        op = (x := ready.pop()).owner
        is_function = past_unary and x is first and _is_function(op)
        if not (isinstance(op, tfl.LiteOp) and (is_function or _is_move(op))):
            continue
        ops.append(op)
        reads.pop(x, None)
        for source in _moved_by(op):
            reads[source] = reads.get(source, 0) + 1
            if not source.has_more_than_one_use() or reads[source] == _few_uses(source):
                ready.append(source)
        if len(reads) == 1:
            yield Moves(first := next(iter(reads)), ops[::-1])


def _few_uses(x: Value) -> int:
    return sum(1 for _ in zip(range(_MOST_OPS + 1), x.uses, strict=False))


def _is_function(op: object) -> bool:
    if not isinstance(op, tfl.Unary) or is_mutable(op.input):
        return False
    return facts(op.input).kind == facts(op.output).kind == "float32"


class Stride(NamedTuple):
    length: int
    step: int


def strides_of(places: Array) -> list[Stride]:
    """Return the fewest nested loops that count through `places`. Raises `Unknown`."""
    strides, starts = list[Stride](), places.ravel()
    while len(starts) > 1:
        step = int(starts[1] - starts[0])
        others = np.diff(starts) != step
        length = int(others.argmax()) + 1 if others.any() else len(starts)
        runs = starts[: len(starts) // length * length].reshape(-1, length)
        if len(starts) % length or (np.diff(runs) != step).any():
            raise Unknown("the elements are not in the order of a transpose")
        strides.insert(0, Stride(length, step))
        starts = runs[:, 0]
    return strides
