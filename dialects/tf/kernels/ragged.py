"""Ragged tensors: flat values, and for each ragged axis the splits at which its rows begin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels.host import bincount_rows, data_dependent
from xtac.dialects.tf.kernels.tensor import DType, Tensor, constant

INT64 = np.dtype(np.int64)


def splits_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(INT64)


def rows_and_columns(splits: Array) -> tuple[Array, Array]:
    """Return where each value is."""
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return rows, np.arange(len(rows)) - splits[rows]


def _places(nested: Sequence[Array]) -> tuple[Array, list[int]]:
    """Return the index of each value, and the least shape that holds all."""
    places = np.arange(len(nested[0]) - 1)[:, None]
    for splits in nested:
        rows, columns = rows_and_columns(splits)
        places = np.column_stack([places[rows], columns])
    return places, [len(nested[0]) - 1, *(np.diff(x).max(initial=0) for x in nested)]


@data_dependent("RaggedTensorToSparse")
def to_sparse(*operands: Tensor) -> list[Tensor]:
    *nested, values = (x.known() for x in operands)
    outer, shape = _places(nested)
    rows, *inner = np.indices(values.shape).reshape(values.ndim, -1)
    places, shape = np.column_stack([outer[rows], *inner]), [*shape, *values.shape[1:]]
    return [constant(places, INT64), constant(values.ravel()), constant(shape, INT64)]


def _as_splits(partitions: Sequence[Array], kinds: Sequence[str]) -> list[Array]:
    nested, rows = [], 0
    for partition, kind in zip(partitions, kinds, strict=True):
        if kind == "FIRST_DIM_SIZE":
            rows = partition.item()
            continue
        if kind not in ("ROW_SPLITS", "VALUE_ROWIDS"):
            raise ValueError(f"rows must be given by their splits or ids; they are {kind}")
        is_ids = kind == "VALUE_ROWIDS"
        nested.append(splits_of(np.bincount(partition, minlength=rows)) if is_ids else partition)
        rows = nested[-1][-1]
    return nested


@data_dependent("RaggedTensorToTensor")
def to_dense(
    shape: Tensor,
    values: Tensor,
    fill: Tensor,
    *partitions: Tensor,
    row_partition_types: Sequence[str],
) -> Tensor:
    """A length of -1 is the least that holds all. What does not fit is left out."""
    places, least = _places(_as_splits([x.known() for x in partitions], row_partition_types))
    outer, least = len(least), [*least, *values.shape[1:]]
    given = shape.ints() if shape.rank else [-1] * len(least)
    lengths = [n if n >= 0 else needed for n, needed in zip(given, least, strict=True)]
    dense = np.array(np.broadcast_to(fill.known(), lengths))
    fits = (places < lengths[:outer]).all(axis=1)
    dense[tuple(places[fits].T)] = values.known()[fits]
    return constant(dense)


@data_dependent("RaggedGather")
def gather(*operands: Tensor) -> list[Tensor]:
    *nested, values, indices = (x.known() for x in operands)
    taken, count = indices.ravel(), len(nested[0]) - 1
    if ((taken < 0) | (taken >= count)).any():
        raise ValueError(f"an index must lie in [0, {count}); they are {taken}")
    shape = indices.shape
    results = [np.arange(np.prod(shape[:i]) + 1) * shape[i] for i in range(1, len(shape))]
    for splits in nested:
        results.append(splits_of(np.diff(splits)[taken]))
        rows, columns = rows_and_columns(results[-1])
        taken = splits[taken][rows] + columns
    return [*(constant(x, nested[0].dtype) for x in results), constant(values[taken])]


@data_dependent("RaggedRange")
def ranges(starts: Tensor, limits: Tensor, steps: Tensor, *, first_dtype: DType) -> list[Tensor]:
    first, last, step = np.broadcast_arrays(*(x.known().ravel() for x in (starts, limits, steps)))
    if not step.all():
        raise ValueError("a step must not be 0")
    splits = splits_of(np.maximum(-((first - last) // step), 0))
    rows, columns = rows_and_columns(splits)
    values = first[rows] + columns * step[rows]
    return [constant(splits, first_dtype), constant(values, starts.dtype)]


@data_dependent("RaggedBincount")
def bincount(
    splits: Tensor, x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False
) -> Tensor:
    rows = constant(rows_and_columns(splits.known())[0])
    return bincount_rows(rows, x, (splits.size - 1, size.item()), weights, binary_output)
