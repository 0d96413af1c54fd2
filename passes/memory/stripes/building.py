"""Replacing the ops of each stage by its stripes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import NameLoc, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects.constants import constant_array, is_tensor_source
from xtac.dialects.construction import insert_before, set_type
from xtac.dialects.notes import notes, op_label, set_notes
from xtac.dialects.quant import QuantizedType
from xtac.dialects.tensors import Value, dims, facts, uniform
from xtac.dialects.tfl.builder import Builder
from xtac.passes.memory.stripes.reach import with_length
from xtac.passes.memory.stripes.stage import Stage, Striping
from xtac.targets.partitioning import operators

_LONGEST_NAME = 24


class _Builder(Builder):
    """Makes each list of integers once, since even a constant tensor has a record in the arena."""

    def __init__(self, following: Operation, made: dict[object, Value]) -> None:
        super().__init__(partial(insert_before, following))
        self._made = made

    def ints(self, values: ArrayLike) -> Value:
        key = np.shape(values), *np.ravel(values).tolist()
        if key not in self._made:
            self._made[key] = super().ints(values)
        return self._made[key]


def apply_stripings(function: FuncOp, stripings: Sequence[Striping]) -> None:
    """The stages come in the order of their ops."""
    ops, ints = operators(function), dict[object, Value]()
    for striping in stripings:
        replaced = ops[striping.start : striping.stop]
        stage, following = Stage.of(replaced, striping.axis), replaced[-1].next_op
        assert stage and following
        b = _Builder(following, ints)
        parts = {rows.start: _stripe(b, stage, rows, striping) for rows in striping.stripes}
        for old, axis in stage.outputs.items():
            assert isinstance(old, OpResult)
            b.location = _location(old.op)
            new = _joined(
                b, [parts[start][old] for start in sorted(parts)], axis, striping.most_joined
            )
            assert isinstance(new, OpResult)
            set_type(new, old.type)
            new.op.location = old.op.location
            if noted := notes(old):
                set_notes(new, noted)
            old.replace_all_uses_with(new)
        _erase(replaced[::-1])


def _erase(ops: Sequence[Operation]) -> None:
    """Erase ops that nothing reads, and the constants that only they did."""
    for op in ops:
        sources = {x.op: None for x in op.operands if isinstance(x, OpResult)}
        op.detach()
        op.drop_all_references()
        _erase([s for s in sources if is_tensor_source(s) and not s.results[0].uses])


def _location(op: Operation) -> NameLoc:
    """New tensors are named after this. A converter's names are long, and each copy takes flash."""
    name = op_label(op).partition(";")[0][-_LONGEST_NAME:]
    return NameLoc(StringAttr(f"{name}/stripe"), op.location)


def _stripe(b: Builder, stage: Stage, stripe: range, striping: Striping) -> dict[Value, Value]:
    """Return this stripe's part of each output."""
    made: dict[Value, tuple[Value, int]] = {}
    slices: dict[tuple[Value, int, range], Value] = {}

    def rows_of(x: Value, axis: int, rows: range) -> Value:
        if (x, axis, rows) not in slices:
            held, first = made.get(x, (x, 0))
            begin = with_length((0,) * len(dims(x)), axis, rows.start - first)
            size = with_length(dims(x), axis, len(rows))
            slices[x, axis, rows] = held if size == dims(held) else b.slice(held, begin, size)
        return slices[x, axis, rows]

    parts = {}
    for reach, take in zip(stage.reaches, stage.takes(stripe, striping.borders), strict=True):
        b.location, operands = _location(reach.op), []
        for x, axis in zip(reach.op.operands, reach.axes, strict=True):
            if axis is not None:
                x = (partial(_dealt, b) if reach.deals_out(x) else rows_of)(x, axis, take.read)
            operands.append(x)
        made[reach.result] = reach.remake(b, operands, take), take.made.start
        if (x := reach.result) in stage.outputs:
            parts[x] = rows_of(x, reach.axis, stage.share(x, stripe))
    return parts


def _dealt(b: Builder, x: Value, axis: int, rows: range) -> Value:
    """Return some rows of a constant, with their scales."""
    stored = constant_array(x)
    assert stored is not None
    element, found, part = facts(x).element, uniform(x), slice(rows.start, rows.stop)
    if found and found.axis is not None and len(found.scales) > 1:
        if found.axis == axis or stored.ndim == 1:
            found = replace(found, scales=found.scales[part], zero_points=found.zero_points[part])
        element = QuantizedType(found)
    return b.constant(stored[(slice(None),) * axis + (part,)], element)


def _joined(b: Builder, parts: Sequence[Value], axis: int, most: int) -> Value:
    if len(parts) > most:
        groups = (parts[i : i + most] for i in range(0, len(parts), most))
        return _joined(b, [b.concatenation(group, axis) for group in groups], axis, most)
    return b.concatenation(parts, axis)
