"""What is done before and after a function is rewritten, so that resizing stays safe."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import ops_in
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts
from xtac.passes.resizing.batch import Loosened, all_lengths, fixes_its_shape, open_batches
from xtac.passes.resizing.guards import Guards
from xtac.passes.rewrites.engine.editor import Change
from xtac.targets.partitioning import used_values
from xtac.targets.placed import improves
from xtac.targets.placement import Placement
from xtac.targets.target import Resizing, Target

_COUNTING = (tfl.ShapeQuery, tfl.ArgReduction, tfl.TopKV2Op, tfl.WhereOp, tfl.SumOp, tfl.CumsumOp)
_CHEAP = 0.005
"""Guards that take less than this share of the time are not worth moving."""


def free_lengths(
    target: Target, entries: Iterable[FuncOp], callees: Iterable[FuncOp]
) -> dict[FuncOp, dict[Value, Shape]]:
    """Return the arguments that rules are to see with dynamic lengths, and those shapes."""
    if target.resizing is not Resizing.BATCH:
        return {}
    free = {function: open_batches(function) for function in entries}
    if any(free.values()):
        free |= {function: all_lengths(function) for function in callees}
    return free


class ResizableRewriting:
    """Make one before rewriting `function`, and call `finish` afterwards."""

    def __init__(self, target: Target, function: FuncOp, free: dict[Value, Shape]) -> None:
        self._target, self._function = target, function
        self._loosened = Loosened(function, free)
        self._guards = Guards(target, {})

    @property
    def has_other_types(self) -> bool:
        """Whether the rules see other types than the function has."""
        return bool(self._loosened)

    def finish(self, changes: Sequence[Change]) -> Placement | None:
        """Restore the types, and add guards. Returns the placement, if either was needed."""
        target, function = self._target, self._function
        lengths = {n for x in function.args for n in facts(x).shape or ()}
        may_guard = target.resizing is not Resizing.FIXED and lengths - {DYNAMIC}
        relied_on = _relied_on(function, changes) if may_guard else set()
        choices = [_shapes(values) for values in _places_to_guard(function, relied_on)]
        self._loosened.restore()
        self._guards = Guards(target, choices[0] if choices else {})
        if not self._guards.ops:
            return Placement(target, function) if changes and self._loosened else None
        placement = Placement(target, function)
        is_placed = all(op in placement.partition_of for op in self._guards.ops)
        is_cheap = sum(map(target.op_cost, self._guards.ops)) < _CHEAP * placement.cost
        if (is_placed and is_cheap) or choices[0] == choices[1]:
            return placement
        merit, later = target.merit(placement), self._guard(choices[1])
        return later if improves(target.merit(later), merit, margin=0) else self._guard(choices[0])

    def restore_types(self) -> None:
        """For after `finish`, if undoing a rewrite has brought back a type that the rules saw."""
        self._loosened.restore()

    def remove_guards(self) -> None:
        self._guards.remove()

    def _guard(self, shapes: dict[Value, Shape]) -> Placement:
        self._guards.remove()
        self._guards = Guards(self._target, shapes)
        return Placement(self._target, self._function)


def _shapes(values: Iterable[Value]) -> dict[Value, Shape]:
    return {x: facts(x).shape or () for x in values}


def _relied_on(function: FuncOp, changes: Sequence[Change]) -> set[Value]:
    """Return the tensors whose lengths a rewrite may have taken for granted."""
    found: set[Value] = set()
    for change in changes:
        replaced = (result for op in change.erased for result in op.results)
        if not change.suits_any_shape or not found.isdisjoint(replaced):
            found.update(change.read, *(op.operands for op in change.created))
    return found.union(*map(_lengths_told_by, ops_in(function.body.block) if found else ()))


def _lengths_told_by(op: Operation) -> Sequence[Value]:
    """Return the operands whose lengths show in the results' values, range or rank."""
    if isinstance(op, tfl.GatherNdOp):
        return [op.indices]
    counts = isinstance(op, _COUNTING) and "int" in facts(op.results[-1]).kind
    return op.operands[:1] if counts and not facts(op.results[-1]).quantization else ()


def _places_to_guard(function: FuncOp, relied_on: set[Value]) -> Iterator[list[Value]]:
    """Yield two sets of tensors that decide those lengths: the inputs, and the latest."""
    if relied_on:
        sources = _sources(function, ())
        mask = reduce(or_, (sources.get(x, 0) for x in relied_on))
        yield [x for x in function.args if sources[x] & mask]
        yield [x for x in _sources(function, relied_on) if x in relied_on]


def _sources(function: FuncOp, guarded: Container[Value]) -> dict[Value, int]:
    """Return each tensor whose shape can change, with a bit for each input that can change it."""
    sources: dict[Value, int] = {x: 1 << x.index for x in function.args}
    for op in ops_in(function.body.block):
        mask = 0
        for x in used_values(op):
            if x not in guarded:
                mask |= sources.get(x, 0)
        if mask and not fixes_its_shape(op):
            for result in op.results:
                sources[result] = mask
    return sources
