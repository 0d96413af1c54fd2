"""Tensors that a loop puts together, or takes apart, along one axis.

A turn that writes one row would copy them all. Here it only notes where each stretch comes from,
and the tensor is joined once, when some op needs the whole of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir import Attribute, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_mutable
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, scales
from xtac.dialects.tfl.builder import Builder

MOST_SLICED_AXES = 5


class Stretch(NamedTuple):
    source: Value
    start: int
    length: int


@dataclass(eq=False)
class Pieces:
    """The concatenation of `stretches` along `axis`."""

    axis: int
    stretches: list[Stretch]
    shape: Shape
    element: Attribute
    joined: Value | None = None


Held: TypeAlias = Value | Pieces


def shape_of(x: Held) -> Shape | None:
    return x.shape if isinstance(x, Pieces) else facts(x).shape


def element_of(x: Held) -> Attribute:
    return x.element if isinstance(x, Pieces) else facts(x).element


def joined(b: Builder, x: Held) -> Value:
    if not isinstance(x, Pieces):
        return x
    if x.joined is None:
        parts = [_cut(b, x.axis, stretch) for stretch in x.stretches]
        x.joined = b.concatenation(parts, x.axis)
    return x.joined


def _cut(b: Builder, axis: int, stretch: Stretch) -> Value:
    shape = facts(stretch.source).shape or ()
    begin = tfl.with_length((0,) * len(shape), axis, stretch.start)
    return b.slice(stretch.source, begin, tfl.with_length(shape, axis, stretch.length))


def in_pieces(b: Builder, op: Operation, operands: Sequence[Held]) -> Held | None:
    """Return what `op` gives for these operands, if it only moves stretches of one axis."""
    kinds = (tfl.ConcatenationOp, tfl.DynamicUpdateSliceOp, tfl.SliceOp, tfl.StridedSliceOp)
    if not isinstance(op, (*kinds, tfl.GatherOp)) or len(scales(op.results[0])) > 1:
        return None
    count = len(operands) if isinstance(op, tfl.ConcatenationOp) else 1
    count += isinstance(op, tfl.DynamicUpdateSliceOp)
    data = operands[:count]
    numbers = [None if isinstance(x, Pieces) else constant_ints(x) for x in operands[count:]]
    known = [ints for ints in numbers if ints is not None]
    shapes = [shape for x in data if (shape := shape_of(x)) and len(shape) <= MOST_SLICED_AXES]
    if len(known) + len(shapes) < len(operands) or len(set(map(len, shapes))) > 1:
        return None
    if any(element_of(x) != facts(op.results[0]).element for x in data):
        return None
    if isinstance(op, tfl.ConcatenationOp):
        is_plain = op.fused_activation_function == "NONE"
        return _concatenated(data, shapes, op.axis % len(shapes[0])) if is_plain else None
    if isinstance(op, tfl.DynamicUpdateSliceOp):
        return _updated(data, shapes, known[0])
    if isinstance(op, tfl.SliceOp):
        spans = zip(*known, strict=True)
        return _sliced(data[0], [(at, None if n == DYNAMIC else at + n) for at, n in spans])
    index_shape = shape_of(operands[1])
    return _picked(b, op, data[0], shapes[0], known, index_shape or ())


def _concatenated(parts: Sequence[Held], shapes: Sequence[Shape], axis: int) -> Pieces | None:
    others = {tfl.with_length(shape, axis, 0) for shape in shapes}
    if len(others) > 1 or any(shape[axis] == DYNAMIC for shape in shapes):
        return None
    windows = [_window(x, axis, 0, shape[axis]) for x, shape in zip(parts, shapes, strict=True)]
    return _pieces(parts[0], axis, windows)


def _updated(data: Sequence[Held], shapes: Sequence[Shape], start: Sequence[int]) -> Pieces | None:
    (x, part), (shape, sizes) = data, shapes
    axes = [axis for axis, n in enumerate(shape) if n != sizes[axis]] or [0]
    if len(axes) > 1 or DYNAMIC in shape + sizes or len(start) != len(shape):
        return None
    axis = axes[0]
    n, size = shape[axis], sizes[axis]
    at = min(max(start[axis], 0), n - size)
    spans = (x, 0, at), (part, 0, size), (x, at + size, n)
    windows = [_window(held, axis, first, last) for held, first, last in spans]
    return _pieces(x, axis, windows) if size <= n else None


def _sliced(x: Held, spans: Sequence[tuple[int, int | None]]) -> Pieces | None:
    """A span whose end is None takes the rest of its axis."""
    shape = shape_of(x) or ()
    if len(spans) != len(shape):
        return None
    cut = [i for i, (at, end) in enumerate(spans) if at or end not in (None, shape[i])]
    axis = cut[0] if cut else x.axis if isinstance(x, Pieces) else 0
    at, end = spans[axis]
    end = shape[axis] if end is None else end
    if len(cut) > 1 or not 0 <= at <= end <= shape[axis]:
        return None
    return _pieces(x, axis, [_window(x, axis, at, end)])


def _picked(
    b: Builder, op: Operation, x: Held, shape: Shape, known: Sequence[Shape], index_shape: Shape
) -> Value | None:
    """Return one row of what was joined before, for a GATHER or a STRIDED_SLICE that takes one."""
    if isinstance(op, tfl.GatherOp) and not op.batch_dims and len(known[0]) == 1:
        axis, at = op.axis % len(shape), known[0][0]
        wanted = shape[:axis] + index_shape + shape[axis + 1 :]
    elif isinstance(op, tfl.StridedSliceOp):
        entries = enumerate(op.subscript(shape, *known))
        whole = (slice(None), slice(None, None, 1), slice(0, None, 1))
        match [(axis, entry) for axis, entry in entries if entry not in whole]:
            case [(axis, int() as at)]:
                at, wanted = at + shape[axis] * (at < 0), shape[:axis] + shape[axis + 1 :]
            case _:
                return None
    else:
        return None
    is_valid = 0 <= at < shape[axis] and wanted.count(DYNAMIC) <= 1
    match _window(x, axis, at, at + 1) if is_valid else None:
        case [Stretch(source, _, _)] if (facts(source).shape or ())[axis] == 1:
            return b.reshape(source, wanted)
    return None


def _stretches(x: Held, axis: int) -> list[Stretch] | None:
    """Return the parts of `x` along `axis`, if it is known to have any."""
    if isinstance(x, Pieces):
        return x.stretches if x.axis == axis else None
    op, found = x.owner, facts(x)
    if not isinstance(op, tfl.ConcatenationOp) or op.fused_activation_function != "NONE":
        return None
    parts = [Stretch(part, 0, (facts(part).shape or ())[axis:][0]) for part in _alike(op, axis)]
    return parts if sum(part.length for part in parts) == (found.shape or ())[axis] else None


def _alike(op: tfl.ConcatenationOp, axis: int) -> Sequence[Value]:
    """Return the operands, if they are joined along `axis` and differ in nothing else."""
    made = facts(op.output)
    rest = tfl.with_length(made.shape or (), axis, 0)

    def fits(x: Value) -> bool:
        shape = facts(x).shape or ()
        is_alike = len(shape) == len(rest) and tfl.with_length(shape, axis, 0) == rest
        return is_alike and shape[axis] > 0 and facts(x).element == made.element

    is_plain = op.axis % len(rest) == axis and not any(map(is_mutable, op.values))
    return op.values if is_plain and all(map(fits, op.values)) else ()


def _window(x: Held, axis: int, first: int, last: int) -> list[Stretch] | None:
    """Return the stretches of x[first:last], or None if `x` has to be joined for that."""
    if first == last:
        return []
    found, at = [], 0
    for source, start, length in _stretches(x, axis) or ():
        low, high = max(first, at), min(last, at + length)
        found += [Stretch(source, start + low - at, high - low)] * (low < high)
        at += length
    whole = x.joined if isinstance(x, Pieces) else x
    # What has been joined already is cheaper to slice than to join again.
    if whole is not None and len(found) != 1:
        return [Stretch(whole, first, last - first)]
    return found or None


def _pieces(like: Held, axis: int, windows: Sequence[list[Stretch] | None]) -> Pieces | None:
    if None in windows:
        return None
    stretches = [stretch for window in windows for stretch in window or ()]
    shape = tfl.with_length(shape_of(like) or (), axis, sum(part.length for part in stretches))
    if not stretches:  # It is empty, and one op can still make it.
        source = like.stretches[0].source if isinstance(like, Pieces) else like
        if isinstance(like, Pieces) and like.axis != axis:
            return None
        stretches = [Stretch(source, 0, 0)]
    return Pieces(axis, stretches, shape, element_of(like))
