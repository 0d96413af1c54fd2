"""StableHLO's ops that move elements, each with its NumPy form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels.tensor import (
    BINARY,
    INT32,
    Body,
    DType,
    Tensor,
    apply,
    binary,
    broadcast_in_dim,
    constant,
    convert,
    current_emitter,
    folds,
)

Padding: TypeAlias = Sequence[tuple[int, int]]


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    if x.shape == tuple(shape):
        return x
    if math.prod(shape) != x.size:
        raise ValueError(f"cannot reshape {x} to {list(shape)}")
    return apply("reshape", lambda a: a.reshape(shape), [x], shape)


def expand(x: Tensor, axis: int) -> Tensor:
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(order) != list(range(x.rank)):
        raise ValueError(f"{list(order)} is no permutation of the axes of {x}")
    if list(order) == sorted(order):
        return x
    shape = [x.shape[axis] for axis in order]
    return apply("transpose", lambda a: a.transpose(order), [x], shape, permutation=list(order))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)


def reverse(x: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes:
        return x
    return apply("reverse", lambda a: np.flip(a, tuple(axes)), [x], x.shape, dimensions=list(axes))


def iota(shape: Sequence[int], axis: int, dtype: DType = INT32) -> Tensor:
    n = shape[axis]
    line = apply("iota", lambda: np.arange(n), [], [n], dtype, iota_dimension=0)
    return broadcast_in_dim(line, shape, [axis])


def static_slice(x: Tensor, ranges: Sequence[range]) -> Tensor:
    """Each range rises."""
    if any(r and (r.start < 0 or r[-1] >= n) for r, n in zip(ranges, x.shape, strict=True)):
        raise ValueError(f"the slice {[(r.start, r.stop) for r in ranges]} lies outside {x}")
    shape = tuple(map(len, ranges))
    if shape == x.shape:
        return x
    return apply(
        "slice",
        lambda a: a[tuple(slice(r.start, r.stop, r.step) for r in ranges)],
        [x],
        shape,
        start_indices=[r.start for r in ranges],
        limit_indices=[min(r.stop, n) for r, n in zip(ranges, x.shape, strict=True)],
        strides=[r.step for r in ranges],
    )


def section(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    ranges = [range(n) for n in x.shape]
    ranges[axis] = range(start, stop)
    return static_slice(x, ranges)


def scalars(vector: Tensor) -> Sequence[Tensor]:
    if vector.parts is not None:
        return vector.parts
    return [reshape(section(vector, 0, i, i + 1), ()) for i in range(vector.size)]


def _window(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    """As in XLA, a window that would stick out is moved inside."""
    firsts = [min(max(int(s), 0), n - k) for s, n, k in zip(starts, x.shape, sizes, strict=True)]
    return tuple(slice(first, first + k) for first, k in zip(firsts, sizes, strict=True))


def _starts(x: Tensor, starts: Sequence[Tensor | int]) -> list[Tensor]:
    given = [convert(s if isinstance(s, Tensor) else constant(s), INT32) for s in starts]
    return given + [constant(0, INT32)] * (x.rank - len(given))


def dynamic_slice(x: Tensor, starts: Sequence[Tensor | int], sizes: Sequence[int]) -> Tensor:
    """Starts that are left out are 0."""
    if any(k > n for k, n in zip(sizes, x.shape, strict=True)):
        raise ValueError(f"a slice of {list(sizes)} does not fit in {x}")
    return apply(
        "dynamic_slice",
        lambda a, *at: a[_window(a, at, sizes)],
        [x, *_starts(x, starts)],
        sizes,
        slice_sizes=list(sizes),
    )


def dynamic_update(x: Tensor, update: Tensor, starts: Sequence[Tensor | int]) -> Tensor:
    def compute(a: Array, new: Array, *at: Array) -> Array:
        a = a.copy()
        a[_window(a, at, new.shape)] = new
        return a

    return apply("dynamic_update_slice", compute, [x, update, *_starts(x, starts)], x.shape)


def concatenate(xs: Sequence[Tensor], axis: int) -> Tensor:
    xs = [x for x in xs if x.size] or xs
    if len({(x.shape[:axis], x.shape[axis + 1 :], x.dtype) for x in xs}) > 1:
        raise ValueError(f"cannot join {', '.join(map(str, xs))} along axis {axis}")
    if len(xs) == 1:
        return xs[0]
    shape = list(xs[0].shape)
    shape[axis] = sum(x.shape[axis] for x in xs)
    return apply("concatenate", lambda *a: np.concatenate(a, axis), xs, shape, dimension=axis)


def padded_shape(shape: Sequence[int], padding: Padding, gaps: Sequence[int]) -> list[int]:
    return [
        low + n + max(n - 1, 0) * gap + high
        for n, (low, high), gap in zip(shape, padding, gaps, strict=True)
    ]


def pad_array(x: Array, value: Any, padding: Padding, gaps: Sequence[int]) -> Array:
    """`gaps` go between the elements. Negative padding cuts."""
    grown = [(max(low, 0), max(high, 0)) for low, high in padding]
    out = np.full(padded_shape(x.shape, grown, gaps), value, x.dtype)
    edges = zip(grown, gaps, out.shape, strict=True)
    out[tuple(slice(low, n - high, gap + 1) for (low, high), gap, n in edges)] = x
    cuts = zip(padding, out.shape, strict=True)
    return out[tuple(slice(max(-low, 0), n + min(high, 0)) for (low, high), n in cuts)]


def pad(
    x: Tensor, padding: Padding, value: Tensor | None = None, gaps: Sequence[int] | None = None
) -> Tensor:
    interior = list(gaps or [0] * x.rank)
    if not any(interior) and not any(low or high for low, high in padding):
        return x
    return apply(
        "pad",
        lambda a, fill: pad_array(a, fill, padding, interior),
        [x, value or constant(0, x.dtype)],
        padded_shape(x.shape, padding, interior),
        edge_padding_low=[low for low, _ in padding],
        edge_padding_high=[high for _, high in padding],
        interior_padding=interior,
    )


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    """The last axis of `indices` picks along the first axes of `x`. Indices are clamped."""
    *outer, depth = indices.shape
    if depth > x.rank:
        raise ValueError(f"indices of length {depth} do not fit {x}")
    shape = (*outer, *x.shape[depth:])
    if not depth:
        return broadcast_in_dim(x, shape, range(len(outer), len(shape)))
    return apply(
        "gather",
        lambda a, i: a[tuple(np.clip(i[..., d], 0, a.shape[d] - 1) for d in range(depth))],
        [x, indices],
        shape,
        dimension_numbers={
            "offset_dims": range(len(outer), len(shape)),
            "collapsed_slice_dims": range(depth),
            "start_index_map": range(depth),
            "index_vector_dim": len(outer),
        },
        slice_sizes=[1] * depth + list(x.shape[depth:]),
    )


def combiner(name: str, dtype: DType) -> Body:
    """Return the region that combines two scalars with a binary op, or "replace"s the first."""
    scalar = Tensor((), dtype)
    return [scalar, scalar], lambda x, y: [y if name == "replace" else binary(name, x, y)]


def scatter_nd(combine: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """The inverse of `gather_nd`. An update whose index is out of range is dropped."""
    *outer, depth = indices.shape
    shape = (*outer, *x.shape[depth:])
    updates = broadcast_in_dim(updates, shape, range(updates.rank))

    def compute(a: Array, at: Array, new: Array) -> Array:
        a, at = a.copy(), at.reshape(-1, depth)
        inside = ((at >= 0) & (at < a.shape[:depth])).all(axis=1)
        index, new = tuple(at[inside].T), new.reshape(len(at), *a.shape[depth:])[inside]
        if combine == "replace":
            a[index] = new
        else:
            getattr(BINARY[combine], "at", np.divide.at)(a, index, new)
        return a

    return apply(
        "scatter",
        compute,
        [x, indices, updates],
        x.shape,
        regions=[combiner(combine, x.dtype)],
        scatter_dimension_numbers={
            "update_window_dims": range(len(outer), len(shape)),
            "inserted_window_dims": range(depth),
            "scatter_dims_to_operand_dims": range(depth),
            "index_vector_dim": len(outer),
        },
    )


def sort_descending(x: Tensor) -> list[Tensor]:
    """Return the last axis in order, and where each element was. Equal ones keep their order."""
    if folds([x], x.size):
        order = x.shape[-1] - 1 - np.argsort(x.known()[..., ::-1], -1, "stable")[..., ::-1]
        return [constant(np.take_along_axis(x.known(), order, -1)), constant(order, INT32)]
    operands = [x, iota(x.shape, x.rank - 1)]
    key, place = Tensor((), x.dtype), Tensor((), INT32)
    greater: Body = [key, key, place, place], lambda a, b, *_: [a > b]
    attributes = {"dimension": x.rank - 1, "is_stable": True}
    return current_emitter().emit("sort", operands, operands, attributes, [greater])
