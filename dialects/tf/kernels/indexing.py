"""Ops that read or write parts of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import floor_mod
from xtac.dialects.tf.kernels.shapes import pack
from xtac.dialects.tf.kernels.tensor import BOOL, Tensor, constant, full, where


@defines("Slice XlaDynamicSlice")
def slice_of(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts = m.scalars(begin)
    sizes = [x.shape[i] - starts[i].item() if n == -1 else n for i, n in enumerate(size.ints())]
    return m.dynamic_slice(x, starts, sizes)


defines("XlaDynamicUpdateSlice")(lambda x, new, starts: m.dynamic_update(x, new, m.scalars(starts)))


@dataclass
class _Selection:
    """What a strided slice picks, as a list with an entry for each axis of the whole."""

    whole: Sequence[int]
    ranges: list[range] = field(default_factory=list)
    moved: dict[int, Tensor] = field(default_factory=dict)
    """The axes whose one index is only known at run time. Their range is [0, 1)."""
    shape: list[int] = field(default_factory=list)
    """Of the result."""

    def take(self, picked: range) -> None:
        self.ranges.append(picked)
        self.shape.append(len(picked))

    def take_one(self, index: Tensor) -> None:
        axis = len(self.ranges)
        n, first = self.whole[axis], 0
        if index.array is None:
            self.moved[axis] = where(index < 0, index + n, index)
        elif -n <= index.item() < n:
            first = index.item() % n
        else:
            raise ValueError(f"the index {index.item()} is outside an axis of length {n}")
        self.ranges.append(range(first, first + 1))

    @property
    def rising(self) -> list[range]:
        return [r if r.step > 0 else r[::-1] for r in self.ranges]

    @property
    def backwards(self) -> list[int]:
        return [axis for axis, r in enumerate(self.ranges) if r.step < 0]

    @property
    def starts(self) -> list[Tensor | int]:
        return [self.moved.get(axis, 0) for axis in range(len(self.whole))]

    @property
    def frame(self) -> list[int]:
        return [1 if axis in self.moved else n for axis, n in enumerate(self.whole)]

    def read(self, x: Tensor) -> Tensor:
        if x.parts is not None and not self.shape and not self.moved:
            return x.parts[self.ranges[0].start]
        x = m.dynamic_slice(x, self.starts, self.frame) if self.moved else x
        return m.reshape(m.reverse(m.static_slice(x, self.rising), self.backwards), self.shape)

    def spread(self, part: Tensor) -> Tensor:
        """Return the whole, with zeros outside `part`."""
        zeros = full(self.whole, 0, part.dtype)
        if not part.size:
            return zeros
        part = m.reverse(m.reshape(part, [len(r) for r in self.ranges]), self.backwards)
        padding = [(r[0], n - 1 - r[-1]) for r, n in zip(self.rising, self.frame, strict=True)]
        part = m.pad(part, padding, gaps=[r.step - 1 for r in self.rising])
        return m.dynamic_update(zeros, part, self.starts) if self.moved else part


def _select(whole: Sequence[int], bounds: Sequence[Tensor], masks: Sequence[int]) -> _Selection:
    begin, end, strides = m.scalars(bounds[0]), m.scalars(bounds[1]), bounds[2].ints()
    flags = [[bool(mask >> i & 1) for mask in masks] for i in range(len(strides))]
    named = sum(not (ellipsis or new) for _, _, ellipsis, new, _ in flags)
    selection = _Selection(whole)
    for i, (from_start, to_end, ellipsis, new_axis, shrink) in enumerate(flags):
        axis = len(selection.ranges)
        if ellipsis:
            for n in whole[axis : axis + len(whole) - named]:
                selection.take(range(n))
        elif new_axis:
            selection.shape.append(1)
        elif shrink:
            selection.take_one(begin[i])
        else:
            first, last = None if from_start else begin[i].item(), None if to_end else end[i].item()
            selection.take(range(whole[axis])[first : last : strides[i]])
    for n in whole[len(selection.ranges) :]:
        selection.take(range(n))
    return selection


def _strided(name: str) -> Callable[..., Tensor]:
    @defines(name)
    def strided(
        x: Tensor,
        *rest: Tensor,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Tensor:
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        if name == "StridedSliceGrad":
            return _select(x.ints(), rest, masks).spread(rest[3])
        selection = _select(x.shape, rest, masks)
        if name == "StridedSlice":
            return selection.read(x)
        inside = full(selection.shape, True, BOOL)
        return where(selection.spread(inside), selection.spread(where(inside, rest[3], 0)), x)

    return strided


_strided("StridedSlice")
_strided("StridedSliceGrad")
update_slice = _strided("TensorStridedSliceUpdate")


@defines("Gather GatherV2")
def gather(
    x: Tensor, indices: Tensor, dimension: Tensor | None = None, *, batch_dims: int = 0
) -> Tensor:
    batch = batch_dims + indices.rank * (batch_dims < 0)
    axis = x.axis(dimension.item()) if dimension else batch
    column = m.expand(indices, indices.rank)
    rows = [m.iota(column.shape, i, indices.dtype) for i in range(batch)]
    # batch, indices, between, rest
    picked = m.gather_nd(m.move_axis(x, axis, batch), m.concatenate([*rows, column], indices.rank))
    end = indices.rank + axis - batch
    order = [*range(batch), *range(indices.rank, end), *range(batch, indices.rank)]
    return m.transpose(picked, [*order, *range(end, picked.rank)])


def _tensor_scatter(name: str, combine: str) -> None:
    defines(name)(lambda x, indices, updates: m.scatter_nd(combine, x, indices, updates))


COMBINATIONS = {
    "Update": "replace",
    "Add": "add",
    "Sub": "subtract",
    "Max": "maximum",
    "Min": "minimum",
}
for _name, _combine in COMBINATIONS.items():
    _tensor_scatter(f"TensorScatter{_name}", _combine)
defines("GatherNd")(m.gather_nd)


@defines("ScatterNd")
def scatter_nd(indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    return m.scatter_nd("add", full(shape.ints(), 0, updates.dtype), indices, updates)


@defines("DynamicStitch ParallelDynamicStitch")
def dynamic_stitch(*operands: Tensor) -> Tensor:
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    length = 1 + max((n for index in indices for n in index.ints()), default=-1)
    result = full((length, *parts[0].shape[indices[0].rank :]), 0, parts[0].dtype)
    for index, part in zip(indices, parts, strict=True):
        result = m.scatter_nd("replace", result, m.expand(index, index.rank), part)
    return result


@defines("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    order = [batch_dim, seq_dim, *(i for i in range(x.rank) if i not in (batch_dim, seq_dim))]
    x, ends = m.transpose(x, order), m.expand(lengths, 1)
    steps = m.iota(x.shape[:2], 1, lengths.dtype)
    picked = gather(x, where(steps < ends, ends - 1 - steps, steps), batch_dims=1)
    return m.transpose(picked, [order.index(axis) for axis in range(x.rank)])


@defines("Roll")
def roll(x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    for shift, axis in zip(
        m.scalars(m.reshape(shifts, [shifts.size])), map(x.axis, axes.ints()), strict=True
    ):
        n = x.shape[axis]
        cut = floor_mod(-shift, constant(max(n, 1), shift.dtype))
        if cut.array is None:
            x = m.dynamic_slice(m.concatenate([x, x], axis), [*[0] * axis, cut], x.shape)
        else:
            parts = m.section(x, axis, cut.item(), n), m.section(x, axis, 0, cut.item())
            x = m.concatenate(parts, axis)
    return x


@defines("InvertPermutation")
def invert_permutation(order: Tensor) -> Tensor:
    places = m.iota(order.shape, 0, order.dtype)
    return m.scatter_nd("replace", places, m.expand(order, 1), places)


@defines("UnravelIndex")
def unravel(flat: Tensor, shape: Tensor) -> Tensor:
    places = []
    for n in reversed(m.scalars(shape)):
        places.append(floor_mod(flat, n))
        flat = flat / n
    return pack(*reversed(places))


def _row_scatter(name: str, combine: str) -> None:
    defines(name)(lambda x, rows, new: m.scatter_nd(combine, x, m.expand(rows, rows.rank), new))


for _name in ("Update", "Add", "Sub"):
    _row_scatter(f"Inplace{_name}", COMBINATIONS[_name])
