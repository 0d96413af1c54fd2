"""Sparse tensors: a row of indices for each value, the values, and the dense shape."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import reduce

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import conjugate, maximum, sqrt
from xtac.dialects.tf.kernels.fingerprint import fingerprint
from xtac.dialects.tf.kernels.host import bincount_rows, data_dependent
from xtac.dialects.tf.kernels.indexing import gather
from xtac.dialects.tf.kernels.ragged import INT64, rows_and_columns, splits_of
from xtac.dialects.tf.kernels.shapes import unpack
from xtac.dialects.tf.kernels.tensor import Tensor, broadcast, broadcast_in_dim, constant, full

_MIXER, _WORD = 0xC6A4A7935BD1E995, 1 << 64


@defines("SparseToDense")
def to_dense(indices: Tensor, shape: Tensor, values: Tensor, fill: Tensor) -> Tensor:
    indices = indices if indices.rank == 2 else m.reshape(indices, (indices.size, 1))
    return m.scatter_nd("replace", broadcast(fill, shape.ints()), indices, values)


defines("SparseTensorDenseAdd")(lambda indices, x, _, y: m.scatter_nd("add", y, indices, x))


@defines("SparseDenseCwiseMul")
def multiply(indices: Tensor, x: Tensor, shape: Tensor, y: Tensor) -> Tensor:
    return x * m.gather_nd(broadcast(y, shape.ints()), indices)


def _summed(x: Tensor, ids: Tensor, count: int) -> Tensor:
    return m.scatter_nd("add", full((count, *x.shape[1:]), 0, x.dtype), m.expand(ids, 1), x)


@defines("SparseTensorDenseMatMul")
def matmul(
    indices: Tensor,
    x: Tensor,
    shape: Tensor,
    y: Tensor,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    places, y = unpack(indices, axis=1), m.transpose(conjugate(y), (1, 0)) if adjoint_b else y
    terms = m.expand(conjugate(x) if adjoint_a else x, 1) * gather(y, places[1 - adjoint_a])
    return _summed(terms, places[adjoint_a], m.scalars(shape)[adjoint_a].item())


def _segments(name: str, divisor: Callable[[Tensor], Tensor] | None) -> None:
    def divided(x: Tensor, ids: Tensor) -> Tensor:
        """`x` has a row for each segment."""
        if divisor is None:
            return x
        sizes = _summed(full(ids.shape, 1, x.dtype), ids, x.shape[0])
        return x / broadcast_in_dim(divisor(maximum(sizes, 1)), x.shape, [0])

    @defines(f"SparseSegment{name}WithNumSegments")
    def counted(x: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        return divided(_summed(gather(x, indices), ids, count.item()), ids)

    @data_dependent(f"SparseSegment{name}")
    def uncounted(x: Tensor, indices: Tensor, ids: Tensor) -> Tensor:
        return counted(x, indices, ids, constant(max(ids.ints(), default=-1) + 1))

    @defines(f"SparseSegment{name}Grad")
    def gradient(dy: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        return _summed(gather(divided(dy, ids), ids), indices, count.item())

    @data_dependent(f"SparseSegment{name}GradV2")
    def sparse_gradient(dy: Tensor, indices: Tensor, ids: Tensor, _: Tensor) -> list[Tensor]:
        used, places = map(constant, np.unique(indices.known(), return_inverse=True))
        return [gradient(dy, places, ids, constant(used.size)), used]


_segments("Sum", None)
_segments("Mean", lambda n: n)
_segments("SqrtN", sqrt)


@defines("SparseBincount")
def bincount(
    indices: Tensor,
    x: Tensor,
    shape: Tensor,
    size: Tensor,
    weights: Tensor,
    *,
    binary_output: bool = False,
) -> Tensor:
    if shape.size == 1:
        return bincount_rows(None, x, [size.item()], weights, binary_output)
    lengths = m.scalars(shape)[0].item(), size.item()
    return bincount_rows(unpack(indices, axis=1)[0], x, lengths, weights, binary_output)


@data_dependent("SparseReshape")
def reshape(indices: Tensor, old: Tensor, new: Tensor) -> list[Tensor]:
    shape = np.broadcast_to(0, old.ints()).reshape(new.ints()).shape
    flat = np.ravel_multi_index(tuple(indices.known().T), old.ints())
    return [constant(np.stack(np.unravel_index(flat, shape), 1), INT64), constant(shape, INT64)]


@data_dependent("SparseReorder")
def reorder(indices: Tensor, values: Tensor, _: Tensor) -> list[Tensor]:
    order = np.lexsort(indices.known().T[::-1])
    return [constant(x.known()[order]) for x in (indices, values)]


@data_dependent("SparseFillEmptyRows")
def fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, fill: Tensor) -> list[Tensor]:
    """Also gives which rows were empty, and where each value went."""
    is_empty = np.bincount(indices.known()[:, 0], minlength=shape.ints()[0]) == 0
    new = np.flatnonzero(is_empty)[:, None] * (np.arange(shape.size) == 0)
    places = np.concatenate([indices.known(), new])
    filled = np.concatenate([values.known(), np.broadcast_to(fill.known(), len(new))])
    order = np.argsort(places[:, 0], kind="stable")
    moved = np.argsort(order)[: values.size]
    return list(map(constant, (places[order], filled[order], is_empty, moved)))


@data_dependent("SparseFillEmptyRowsGrad")
def fill_empty_rows_grad(moved: Tensor, dy: Tensor) -> list[Tensor]:
    return [gather(dy, moved), constant(np.delete(dy.known(), moved.known()).sum(), dy.dtype)]


def _chained(seed: int, feature: int | bytes) -> int:
    def mixed(x: int) -> int:
        x = x * _MIXER % _WORD
        return x ^ x >> 47

    word = fingerprint(feature) if isinstance(feature, bytes) else feature
    return mixed(mixed(seed ^ _MIXER ^ mixed(word) * _MIXER % _WORD))


def _text(feature: int | bytes) -> bytes:
    return feature if isinstance(feature, bytes) else b"%d" % feature


@data_dependent("SparseCross")
def cross(*operands: Tensor, hashed_output: bool, num_buckets: int, hash_key: int) -> list[Tensor]:
    """Takes the indices of the sparse columns, their values, their shapes, and the dense ones."""
    arrays, n = [x.known() for x in operands], sum(x.rank == 1 for x in operands) // 2
    batch = int(arrays[2 * n][0]) if n else len(arrays[0])
    columns: list[Array | list[Array]] = [
        np.split(values, np.searchsorted(indices[:, 0], np.arange(1, batch)))
        for indices, values in zip(arrays[:n], arrays[n : 2 * n], strict=True)
    ]
    columns += arrays[3 * n :]
    rows = [list(itertools.product(*(x[i].tolist() for x in columns))) for i in range(batch)]
    crossed, buckets = list(itertools.chain(*rows)), num_buckets or _WORD // 2 - 1
    values = (
        np.array([reduce(_chained, x, hash_key % _WORD) % buckets for x in crossed], INT64)
        if hashed_output
        else np.array([b"_X_".join(map(_text, x)) for x in crossed], object)
    )
    lengths = np.array(list(map(len, rows)), INT64)
    places = np.stack(rows_and_columns(splits_of(lengths)), 1)
    return list(map(constant, (places, values, np.array([batch, lengths.max(initial=0)], INT64))))
