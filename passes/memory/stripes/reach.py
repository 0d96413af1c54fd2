"""Which rows of its operands an op needs for some rows of its result, and the op that gives them.

A row is one index of any axis, the channels included. No sum is ever split, so a stripe has the
bits that the whole has.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements, is_mutable, known_ints
from xtac.dialects.quant import Blockwise
from xtac.dialects.semantics import Unknown, contradiction
from xtac.dialects.tensors import Shape, Value, all_tensors, bits, dims, facts, is_absent, rank
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.windows import Sweep, pool_sweeps, sweeps
from xtac.passes.rewrites.engine.damage import surplus
from xtac.targets.memory.subgraphs import stored_shape

_KINDS = ("float32", "int8", "uint8", "int16", "int32", "bool")


class Borders(Enum):
    """Which ops with SAME padding get a PAD in a stripe, which is a copy of their operand.

    The others keep their padding, and so compute a wrong row at each cut, which nothing reads.
    """

    NONE = ()
    DENSE = (tfl.Conv2DOp,)
    ALL = (tfl.Conv2DOp, tfl.DepthwiseConv2DOp)


class Take(NamedTuple):
    """One op's share of a stripe."""

    read: range
    """The rows of its operands."""
    made: range
    """The rows of its result. Those that were asked for are among them, and are right."""
    border: tuple[int, int] | None = None
    """The zeros before and after what it reads, if a PAD has to add them."""
    is_same: bool = False
    """Whether a window pads for itself."""


@dataclass(eq=False)
class Reach:
    """How `op` is cut along `axis` of its result. In this class each row needs just that row."""

    op: tfl.LiteOp
    axis: int
    axes: Sequence[int | None]
    """The axis along which each operand is cut, or None if all of it is needed."""

    @cached_property
    def result(self) -> Value:
        return self.op.results[0]

    @cached_property
    def cut(self) -> list[tuple[Value, int]]:
        """The operands that are cut, with their axes."""
        pairs = zip(self.op.operands, self.axes, strict=True)
        return list(dict.fromkeys((x, axis) for x, axis in pairs if axis is not None))

    def deals_out(self, x: Value) -> bool:
        """Say whether each stripe gets its own part of a constant, as channels have no halo."""
        return self.axis == rank(self.result) - 1 and constant_elements(x) is not None

    def take(self, wanted: range, borders: Borders) -> Take:
        return Take(wanted, wanted)

    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        """Return the rows `take.made`, given the rows `take.read`."""
        return self._like(b, operands, take)

    def _shape(self, take: Take) -> Shape:
        return with_length(dims(self.result), self.axis, len(take.made))

    def _like(self, b: Builder, operands: Sequence[Value], take: Take, **changes: Any) -> Value:
        return b.like(self.op, *operands, shapes=[self._shape(take)], **changes)[0]


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def zeros_add_nothing(weights: Value) -> bool:
    """A kernel skips what is outside the image, where zero times infinity would be NaN."""
    if facts(weights).quantization:
        return True
    return (stored := constant_array(weights)) is not None and bool(np.isfinite(stored).all())


@dataclass(eq=False)
class _Window(Reach):
    op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.Pool
    along: Sweep
    across: Sweep

    def __post_init__(self) -> None:
        image = dims(self.op.input)
        self._length, self._span = image[self.axis], self.along._replace(outputs=1).covered
        after = self.across.covered - self.across.before - image[3 - self.axis]
        self._sides = self.across.before, max(after, 0)
        self._can_pad = isinstance(self.op, tfl.Convolution) and zeros_add_nothing(self.op.filter)

    def take(self, wanted: range, borders: Borders) -> Take:
        stride, before = self.along.stride, self.along.before
        start = wanted.start * stride - before
        stop = (wanted.stop - 1) * stride - before + self._span
        read = range(max(start, 0), min(stop, self._length))
        border = read.start - start, stop - read.stop
        if not any(border + self._sides):
            return Take(read, wanted)
        if type(self.op) in borders.value and self._can_pad:
            return Take(read, wanted, border)
        # SAME puts its first window where the length says, which must be where the whole has one.
        for extra in range(2 * stride - 1):
            length = len(read) + extra
            sweep = Sweep.of("SAME", length, self._span, stride)
            for first in range(read.start, max(read.start - extra, 0) - 1, -1):
                row, is_between = divmod(first - sweep.before + before, stride)
                made = range(row, row + sweep.outputs)
                is_inside = first + length <= self._length and row <= wanted.start
                if is_inside and not is_between and made.stop >= wanted.stop:
                    return Take(range(first, first + length), made, is_same=True)
        raise AssertionError("dropping whole strides from each end keeps the windows in place")

    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        x, *weights = operands
        if take.border:
            sides = (take.border, self._sides) if self.axis == 1 else (self._sides, take.border)
            x = b.pad(x, [(0, 0), *sides, (0, 0)])
        return self._like(b, [x, *weights], take, padding="SAME" if take.is_same else "VALID")


@dataclass(eq=False)
class _Border(Reach):
    op: tfl.PadOp | tfl.PadV2Op

    def take(self, wanted: range, borders: Borders) -> Take:
        """A stripe that is all border still reads a row: no tensor may be empty."""
        before, length = known_ints(self.op.padding)[2 * self.axis], dims(self.op.input)[self.axis]
        start = min(max(wanted.start - before, 0), length - 1)
        stop = max(min(wanted.stop - before, length), start + 1)
        made = range(min(wanted.start, start + before), max(wanted.stop, stop + before))
        return Take(range(start, stop), made)

    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        x, _, *fill = operands
        amounts = np.reshape(known_ints(self.op.padding), (-1, 2))
        before = amounts[self.axis, 0]
        first, last = take.read.start + before, take.read.stop + before
        amounts[self.axis] = first - take.made.start, take.made.stop - last
        if not amounts.any() and facts(x).element == facts(self.op.output).element:
            return x
        return self._like(b, [x, b.ints(amounts), *fill], take)


@dataclass(eq=False)
class _Enlarging(Reach):
    """Each row becomes `factor` rows. Those of the halo come out wrong."""

    factor: int
    halo: int

    def take(self, wanted: range, borders: Borders) -> Take:
        start = max(wanted.start // self.factor - self.halo, 0)
        length = dims(self.result)[self.axis] // self.factor
        stop = min(-(-wanted.stop // self.factor) + self.halo, length)
        return Take(range(start, stop), range(start * self.factor, stop * self.factor))

    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        if isinstance(self.op, tfl.Resize):
            operands = [operands[0], b.ints(self._shape(take)[1:3])]
        elif isinstance(self.op, tfl.TransposeConvOp):
            operands = [b.ints(self._shape(take)), *operands[1:]]
        return self._like(b, operands, take)


class _Slicing(Reach):
    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        return self._like(b, [*operands[:2], b.ints(self._shape(take))], take)


class _Reshaping(Reach):
    def remake(self, b: Builder, operands: Sequence[Value], take: Take) -> Value:
        shape, element = self._shape(take), facts(self.result).element
        return b.op(tfl.ReshapeOp, operands[0], b.ints(shape), element=element, shape=shape)


def reach_of(op: Operation, axis: int) -> Reach | None:
    """Return how `op` is cut along an axis of its result, if it can be."""
    if not isinstance(op, tfl.LiteOp) or len(op.results) != 1 or axis >= rank(op.results[0]):
        return None
    if not all(map(_has_known_rows, all_tensors(op))) or surplus(op) or contradiction(op):
        return None
    try:
        reach = _reach(op, axis)
    except Unknown:
        return None
    if reach is None or not _is_plain(op.results[0]):
        return None
    return reach if all(_can_cut(x, reach) for x, _ in reach.cut) else None


def _has_known_rows(x: Value) -> bool:
    """A dynamic length is 1 on a device that cannot resize, unless the file has another."""
    is_opaque = is_mutable(x) or isinstance(x.owner, tfl.StatsOp)
    return not is_opaque and facts(x).size > 0 and stored_shape(x) == dims(x)


def _is_plain(x: Value) -> bool:
    found = facts(x)
    is_per_tensor = not found.quantization or getattr(found.quantization, "axis", 0) is None
    return found.shape is not None and rank(x) <= 5 and found.kind in _KINDS and is_per_tensor


def _can_cut(x: Value, reach: Reach) -> bool:
    if not reach.deals_out(x):
        return _is_plain(x)
    found = facts(x)
    is_own = x.has_one_use() or rank(x) == 1  # Another reader would keep the whole in the file.
    return is_own and bits(found.kind) >= 8 and not isinstance(found.quantization, Blockwise)


def _first_only(op: Operation, axis: int) -> list[int | None]:
    return [axis, *[None] * (len(op.operands) - 1)]


def _is_hybrid(x: Value, weights: Value) -> bool:
    """Such a kernel quantizes its operand by the range of what it is given."""
    return not facts(x).quantization and facts(weights).kind != facts(x).kind


def _by_filters(op: tfl.Convolution | tfl.FullyConnectedOp, axis: int) -> Reach | None:
    """Each stripe has some of the filters."""
    weights = [x for x in (op.filter, op.bias) if not is_absent(x)]
    if any(constant_elements(x) is None for x in weights) or any(rank(x) != 1 for x in weights[1:]):
        return None
    bias, depth = None if is_absent(op.bias) else 0, dims(op.input)[-1]
    if isinstance(op, tfl.Convolution) and dims(op.filter)[3] != depth:
        return None
    is_depthwise = isinstance(op, tfl.DepthwiseConv2DOp)
    return Reach(op, axis, [3, 3, bias] if is_depthwise else [None, 0, bias])


@singledispatch
def _reach(op: tfl.LiteOp, axis: int) -> Reach | None:
    return None


@_reach.register(tfl.Conv2DOp)
@_reach.register(tfl.DepthwiseConv2DOp)
def _convolution(op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp, axis: int) -> Reach | None:
    if _is_hybrid(op.input, op.filter):
        return None
    if axis == 3:
        return _by_filters(op, axis)
    return _sliding(op, axis, sweeps(op, dims(op.input)[1:3], dims(op.filter)[1:3]))


@_reach.register(tfl.Pool)
def _pool(op: tfl.Pool, axis: int) -> Reach | None:
    return _sliding(op, axis, pool_sweeps(op, dims(op.input)))


def _sliding(
    op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.Pool, axis: int, both: Sequence[Sweep]
) -> Reach:
    if axis not in (1, 2):
        return Reach(op, axis, _first_only(op, axis))
    return _Window(op, axis, _first_only(op, axis), both[axis - 1], both[2 - axis])


@_reach.register(tfl.Elementwise)
def _elementwise(op: tfl.Elementwise, axis: int) -> Reach | None:
    # LiteRT picks POW's kernel by the shapes, and SELECT's condition may follow the first axis.
    if isinstance(op, tfl.PowOp | tfl.SelectOp):
        return None
    return Reach(op, axis, [_broadcast_axis(x, op.results[0], axis) for x in op.operands])


def _broadcast_axis(x: Value, result: Value, axis: int) -> int | None:
    own = axis - rank(result) + rank(x)
    return own if own >= 0 and dims(x)[own] == dims(result)[axis] else None


@_reach.register(tfl.PadOp)
@_reach.register(tfl.PadV2Op)
def _pad(op: tfl.PadOp | tfl.PadV2Op, axis: int) -> Reach | None:
    return _Border(op, axis, _first_only(op, axis)) if min(known_ints(op.padding)) >= 0 else None


@_reach.register(tfl.TransposeOp)
def _transpose(op: tfl.TransposeOp, axis: int) -> Reach | None:
    return Reach(op, axis, [known_ints(op.perm)[axis] % rank(op.input), None])


@_reach.register(tfl.Reshaping)
def _reshape(op: tfl.Reshaping, axis: int) -> Reach | None:
    return _Reshaping(op, axis, _first_only(op, _same_axis(dims(op.input), dims(op.output), axis)))


def _same_axis(given: Shape, made: Shape, axis: int) -> int:
    """An axis survives a reshape if it has the same length, and as many elements before it."""
    for own, length in enumerate(given):
        if length == made[axis] and math.prod(given[:own]) == math.prod(made[:axis]):
            return own
    raise Unknown("the axis is split or merged")


@_reach.register(tfl.ConcatenationOp)
def _concatenation(op: tfl.ConcatenationOp, axis: int) -> Reach | None:
    return None if op.axis % rank(op.output) == axis else Reach(op, axis, [axis] * len(op.values))


@_reach.register(tfl.Resize)
def _resize(op: tfl.ResizeBilinearOp | tfl.ResizeNearestNeighborOp, axis: int) -> Reach | None:
    """Only by a power of two are the positions exact, and so the same from any first row."""
    if axis not in (1, 2):
        return None
    factor, rest = divmod(known_ints(op.size)[axis - 1], dims(op.input)[axis])
    if rest or factor.bit_count() != 1 or factor > 256 or op.align_corners:
        return None
    return _Enlarging(op, axis, [axis, None], factor, isinstance(op, tfl.ResizeBilinearOp))


@_reach.register(tfl.TransposeConvOp)
def _transposed_convolution(op: tfl.TransposeConvOp, axis: int) -> Reach | None:
    if axis not in (1, 2) or _is_hybrid(op.input, op.weights):
        return None
    stride, taps = op.stride_h if axis == 1 else op.stride_w, dims(op.weights)[axis]
    is_even = dims(op.output)[axis] == stride * dims(op.input)[axis]
    if not is_even or (op.padding != "SAME" and taps != stride):
        return None
    overhang = (max(taps - stride, 0) + 1) // 2
    return _Enlarging(op, axis, [None, None, axis, None], stride, -(-overhang // stride))


@_reach.register(tfl.DepthToSpaceOp)
def _depth_to_space(op: tfl.DepthToSpaceOp, axis: int) -> Reach | None:
    return _Enlarging(op, axis, [axis], op.block_size, 0) if axis in (1, 2) else None


@_reach.register(tfl.SliceOp)
def _slice(op: tfl.SliceOp, axis: int) -> Reach | None:
    is_whole = dims(op.input)[axis] == dims(op.output)[axis] and not known_ints(op.begin)[axis]
    is_narrow = facts(op.begin).kind == "int32"
    return _Slicing(op, axis, _first_only(op, axis)) if is_whole and is_narrow else None


@_reach.register(tfl.Normalization)
def _normalization(op: tfl.Normalization, axis: int) -> Reach | None:
    return Reach(op, axis, [axis]) if axis < rank(op.input) - 1 else None


@_reach.register(tfl.Reduction)
def _reduction(op: tfl.Reduction, axis: int) -> Reach | None:
    reduced = {n % rank(op.input) for n in known_ints(op.axes)}
    kept = [n for n in range(rank(op.input)) if op.keep_dims or n not in reduced]
    return None if kept[axis] in reduced else Reach(op, axis, [kept[axis], None])


@_reach.register(tfl.FullyConnectedOp)
def _fully_connected(op: tfl.FullyConnectedOp, axis: int) -> Reach | None:
    if _is_hybrid(op.input, op.filter) or op.weights_format != "DEFAULT":
        return None
    given, made = dims(op.input), dims(op.output)
    if axis == len(made) - 1:
        return _by_filters(op, axis)
    if given[-1] != dims(op.filter)[-1]:
        return None
    return Reach(op, axis, _first_only(op, _same_axis(given[:-1], made, axis)))


@_reach.register(tfl.BatchMatMulOp)
def _product(op: tfl.BatchMatMulOp, axis: int) -> Reach | None:
    from_end = rank(op.output) - axis
    if _is_hybrid(op.x, op.y) or from_end == 1:
        return None
    if from_end == 2:
        return Reach(op, axis, [rank(op.x) - (1 if op.adj_x else 2), None])
    return Reach(op, axis, [_broadcast_axis(x, op.output, axis) for x in (op.x, op.y)])
