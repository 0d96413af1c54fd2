"""Ops that pass a tensor on unchanged, and make LiteRT raise if it has other lengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_mutable, is_tensor_source
from xtac.dialects.construction import insert_before, set_operand
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.resizing.batch import fixes_its_shape
from xtac.passes.rewrites.reasoning.shapes import RANK
from xtac.targets.target import Answer, Target

_Form: TypeAlias = Callable[[Builder, Value, Sequence[int]], Value]
_SPLIT_KINDS = ("float32", "int8", "uint8", "int16", "int32", "int64")
_JOINED_KINDS = (*_SPLIT_KINDS, "bool", "float16", "bfloat16", "uint32")


def _joined(b: Builder, x: Value, axes: Sequence[int], rows: int = 0) -> Value:
    """A concatenation checks every axis but its own, which is the dynamic one if there is one.

    It joins `x` with nothing, or with `rows` that a slice drops again.
    """
    found = facts(x)
    shape = found.shape or ()
    free = [axis for axis in range(len(shape)) if axis not in axes]
    if found.kind not in _JOINED_KINDS or len(free) > 1:
        raise Unknown("one concatenation cannot check it")
    if len(shape) > 1:
        axis = free[0] if free else shape.index(max(shape)) * bool(rows)
        extra = b.constant(np.zeros(tfl.with_length(shape, axis, rows)), found.element)
        if rows:
            longer = b.concatenation([extra, x], axis)
            longer = longer if free else _counted(b, longer, axes)
            sizes = tfl.with_length(shape, axis, DYNAMIC) if free else shape
            return b.slice(longer, tfl.with_length((0,) * len(shape), axis, rows), sizes)
        x = b.op(tfl.ConcatenationOp, x, extra, axis=axis, shape=shape)
    return x if free else _counted(b, x, axes)


def _joined_at_rank_4(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """A PACK of one tensor adds an axis, and unlike a RESHAPE passes its lengths on."""
    shape = facts(x).shape or ()
    if not 1 < len(shape) < RANK:
        raise Unknown("it has no axes to gain")
    added = RANK - len(shape)
    for _ in range(added):
        x = b.op(tfl.PackOp, x, axis=0, values_count=1)
    checked = _joined(b, x, [*range(added), *(added + axis for axis in axes)], rows=1)
    return b.reshape(checked, shape)


def _split_in_one(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """The one part of a SPLIT_V has to be as long as the axis. A GPU drops such an op."""
    found = facts(x)
    if found.kind not in (*_SPLIT_KINDS, "bool"):
        raise Unknown("SPLIT_V has no kernel for it")
    x = b.cast(x, "float32") if found.kind == "bool" else x
    for axis in axes:
        sizes = b.ints((found.shape or ())[axis : axis + 1])
        x = b.op(tfl.SplitVOp, x, sizes, b.ints(axis), num_splits=1, shape=found.shape)
    return b.cast(x, found.element)


def _counted(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """A RESHAPE takes any kind, but checks only the number of elements."""
    shape = facts(x).shape or ()
    if len(axes) < len(shape):
        raise Unknown("a length is free")
    return b.op(tfl.ReshapeOp, x, b.ints(shape))


def _checked_by(op: Operation | None) -> set[int]:
    """Return the axes that `op` checks, if it is part of a guard."""
    if op is None or len(op.results) != 1 or not op.operands:
        return set()
    shape = facts(op.results[0]).shape or ()
    if shape != facts(op.operands[0]).shape:
        return set()
    if isinstance(op, tfl.SplitVOp) and constant_ints(op.size_splits) not in (None, (DYNAMIC,)):
        return {axis % len(shape) for axis in constant_ints(op.split_dim) or ()}
    if isinstance(op, tfl.ConcatenationOp) and len(op.values) == 2:
        is_guard = is_tensor_source(op.values[1].owner) if type(op.values[1]) is OpResult else False
        return set(range(len(shape))) - {op.axis % len(shape)} if is_guard else set()
    return set()


def _unchecked_axes(x: Value, shape: Shape) -> list[int]:
    axes = {axis for axis, n in enumerate(shape) if n != DYNAMIC}
    while checked := _checked_by(op := x.get_user_of_unique_use()):
        assert op is not None
        axes, x = axes - checked, op.results[0]
    is_counted = op is not None and fixes_its_shape(op) and DYNAMIC not in shape
    return [] if is_counted and len(axes) == 1 else sorted(axes)


def _has_fixed_channels(x: Value) -> bool:
    """A convolution's filter has them."""
    return all(isinstance(use.operation, tfl.Convolution) and not use.index for use in x.uses)


class Guards:
    """Guards on some tensors, each with the shape whose static lengths it is to have."""

    def __init__(self, target: Target, shapes: dict[Value, Shape]) -> None:
        self._target = target
        self._made: list[Operation] = []
        self._guarded: list[tuple[Value, Value]] = []
        for x, shape in shapes.items():
            axes = _unchecked_axes(x, shape)
            is_needless = not axes or (axes == [len(shape) - 1] and _has_fixed_channels(x))
            if not (is_needless or is_mutable(x) or 0 in shape):
                self._guard(x, axes)

    @property
    def ops(self) -> list[Operation]:
        return self._ops_from(0)

    def remove(self) -> None:
        while self._guarded:
            x, checked = self._guarded.pop()
            checked.replace_all_uses_with(x)
        self._erase_from(0)

    def _guard(self, x: Value, axes: Sequence[int]) -> None:
        """Use the first form that the target takes, or else the first that it leaves alone."""
        uses = [use for use in x.uses if type(use.operation) is not ReturnOp]
        first, ranked = len(self._made), list[tuple[tuple[int, bool], int, _Form]]()
        for form in (_joined, _split_in_one, partial(_joined, rows=1), _joined_at_rank_4):
            with suppress(Unknown):
                # A verdict may depend on whether the result is read.
                reader = ReturnOp(self._build(form, x, axes))
                verdicts = [self._target.verdict(op) for op in self._ops_from(first)]
                reader.drop_all_references()
                worst = max((list(Answer).index(v.answer), v.wants_a_cure) for v in verdicts)
                ranked.append((worst, len(ranked), form))
            self._erase_from(first)
        with suppress(Unknown):
            checked = self._build(min(ranked)[2] if ranked else _counted, x, axes)
            for use in uses:
                set_operand(use.operation, use.index, checked)
            self._guarded.append((x, checked))

    def _ops_from(self, first: int) -> list[Operation]:
        return [op for op in self._made[first:] if not is_tensor_source(op)]

    def _build(self, form: _Form, x: Value, axes: Sequence[int]) -> Value:
        owner = x.owner
        following = owner.next_op if isinstance(owner, Operation) else owner.first_op
        assert following is not None

        def insert(op: Operation) -> None:
            insert_before(following, op)
            self._made.append(op)

        return form(Builder(insert, following.location), x, axes)

    def _erase_from(self, first: int) -> None:
        while len(self._made) > first:
            op = self._made.pop()
            op.detach()
            op.drop_all_references()
