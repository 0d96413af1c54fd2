"""Showing rules the batch of a static model as dynamic, so that what they make suits any batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints
from xtac.dialects.construction import ops_in, set_type
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, tensor_type, type_facts
from xtac.dialects.tfl.bodies import inferred_shapes
from xtac.passes.inputs.infer_shapes import refine
from xtac.targets.partitioning import used_values

_MOST_PROBED = 16


def fixes_its_shape(op: Operation) -> bool:
    """Say whether `op` is a RESHAPE that gives one shape, and raises on any other size."""
    lengths = constant_ints(op.shape) if type(op) is tfl.ReshapeOp else None
    return lengths is not None and DYNAMIC not in lengths


def open_batches(function: FuncOp) -> dict[Value, Shape]:
    """Return the inputs whose static batch the function does not insist on, with that dynamic."""
    shapes: dict[Value, Shape] = {
        x: (DYNAMIC, *shape[1:])
        for x in function.args
        if (shape := facts(x).shape) and shape[0] != DYNAMIC
    }
    trial = Loosened(function, shapes)
    trial.restore()
    return {x: shape for x, shape in shapes.items() if x not in trial.pinned}


def all_lengths(function: FuncOp) -> dict[Value, Shape]:
    """Return the arguments with no static length. In a loop's body, any may be the batch."""
    return {x: (DYNAMIC,) * len(shape) for x in function.args if (shape := facts(x).shape)}


class Loosened:
    """Gives arguments these shapes, and every length that follows them becomes dynamic too."""

    def __init__(self, function: FuncOp, shapes: Mapping[Value, Shape]) -> None:
        self._function = function
        self._static: dict[Value, Attribute] = {}
        self._slots: dict[tuple[Operation, int], Shape | None] = {}
        """The static shape of each loosened operand, whatever value comes to stand there."""
        # For each value that the arguments reach, a bit for each of those that its shape follows.
        follows = {x: 1 << i for i, x in enumerate(shapes)}
        pinned = 0
        for x, shape in shapes.items():
            self._loosen(x, shape)
        self._ops = dict.fromkeys(ops_in(function.body.block) if shapes else ())
        for op in self._ops:
            masks = [follows[x] for x in used_values(op) if x in follows]
            if masks and op.results:
                is_one = len({*masks}) == 1
                shown = masks if is_one else [follows.get(x, 0) for x in self._shown(op)]
                follows |= self._follow(op, reduce(or_, shown, 0))
                held = masks if fixes_its_shape(op) else [follows[x] for x in self._held(op)]
                pinned = reduce(or_, held, pinned)
        self.pinned = {x for x in shapes if follows[x] & pinned}
        """The arguments with which the function raises, if those lengths change."""

    def _follow(self, op: Operation, mask: int) -> Iterable[tuple[Value, int]]:
        shapes = inferred_shapes(op)
        # A SQUEEZE that names no axis drops the batch only while that is 1.
        has_any_rank = not shapes and (
            isinstance(op, tfl.SqueezeOp)
            or any(x in self._static and facts(x).shape is None for x in op.operands)
        )
        for i, result in enumerate(op.results):
            declared = facts(result).shape or ()
            is_known = i < len(shapes) and len(shapes[i]) == len(declared)
            found = shapes[i] if is_known else (DYNAMIC,) * len(declared)
            pairs = zip(declared, found, strict=True)
            loose = tuple(n if n == DYNAMIC else m for m, n in pairs)
            self._loosen(result, None if has_any_rank else loose)
            # Of several free axes, one may follow one argument and be held, and leave the others.
            is_mixed = mask.bit_count() > 1 and loose.count(DYNAMIC) > declared.count(DYNAMIC) + 1
            is_followed = is_known and result in self._static and not (is_mixed or _may_crop(op))
            yield result, mask * is_followed

    def _shown(self, op: Operation) -> list[Value]:
        """Return the loosened operands whose lengths show in the results, as a table's do not."""
        loose = [x for x in dict.fromkeys(op.operands) if x in self._static]
        if len(loose) > _MOST_PROBED:
            return []
        free, fixed = inferred_shapes(op), self._shapes_with_static(op, loose)
        return [
            x
            for x in loose
            if self._shapes_with_static(op, [x]) != free
            or self._shapes_with_static(op, [y for y in loose if y is not x]) != fixed
        ]

    def _shapes_with_static(self, op: Operation, operands: Iterable[Value]) -> Sequence[Shape]:
        types = {x: x.type for x in operands}
        for x in types:
            set_type(x, self._static[x])
        shapes = inferred_shapes(op)
        for x, type in types.items():
            set_type(x, type)
        return shapes

    def _held(self, op: Operation) -> Iterable[Value]:
        """Yield each operand with a loosened length that has to equal another's static one."""
        if not isinstance(op, tfl.Elementwise | tfl.ConcatenationOp):
            return
        made = (facts(op.output).shape or ())[::-1]
        # SELECT's condition lines up with the first axes, and the other operands with the last.
        for x in filter(self._static.__contains__, op.operands[type(op) is tfl.SelectOp :]):
            loose, static = facts(x).shape or (), type_facts(self._static[x]).shape or ()
            lengths = zip(loose[::-1], static[::-1], made, strict=False)
            if any(now == DYNAMIC != was == kept for now, was, kept in lengths):
                yield x

    def _loosen(self, value: Value, shape: Shape | None) -> None:
        found = facts(value)
        if shape not in ((), found.shape):
            self._slots |= {(use.operation, use.index): found.shape for use in value.uses}
            self._static[value] = value.type
            set_type(value, tensor_type(found.element, shape))

    def __bool__(self) -> bool:
        return bool(self._static)

    def restore(self) -> None:
        """Give the old values their types back, and the new ones the shapes that follow."""
        for value, type in self._static.items():
            set_type(value, type)
        for (op, index), shape in self._slots.items():
            if op.parent and op.operands:  # An op in an erased region has lost only those.
                refine(op.operands[index], shape)
        for op in ops_in(self._function.body.block) if self._static else ():
            if op not in self._ops and not all(facts(result).is_static for result in op.results):
                for result, shape in zip(op.results, inferred_shapes(op), strict=False):
                    if not any(use.operation in self._ops for use in result.uses):
                        refine(result, shape)


def _may_crop(op: Operation) -> bool:
    """Say whether several lengths of a dynamic axis can give `op`'s result one shape."""
    if isinstance(op, tfl.FullyConnectedOp):
        return DYNAMIC in (facts(op.input).shape or ())[-1:]
    if isinstance(op, tfl.Window2D | tfl.SpaceToDepthOp):
        return DYNAMIC in (facts(op.results[0]).shape or ())[1:]
    if not isinstance(op, tfl.StridedSliceOp):
        return False
    entries = (entry for entry in op.constant_subscript() if entry is not None)
    return any(
        n == DYNAMIC and isinstance(entry, slice) and (entry.stop, entry.step or 1) != (None, 1)
        for n, entry in zip(facts(op.input).shape or (), entries, strict=False)
    )
