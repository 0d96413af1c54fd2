"""Ops that only the host can run: they print, check, or give shapes that depend on data."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines, definitions
from xtac.dialects.tf.kernels.elementwise import maximum, minimum
from xtac.dialects.tf.kernels.shapes import pack
from xtac.dialects.tf.kernels.strings import summary
from xtac.dialects.tf.kernels.tensor import (
    INT32,
    DType,
    Tensor,
    constant,
    convert,
    full,
    is_emitting,
    where,
)

data_dependent = partial(defines, host_only="the shape of its result depends on its data")
_reporting = partial(defines, host_only="only the host can report")


@_reporting("PrintV2")
def print_text(text: Tensor, *, output_stream: str = "stderr", end: str = "\n") -> None:
    if not is_emitting():
        stream = sys.stdout if output_stream == "stdout" else sys.stderr
        stream.write(summary(text.known()) + end)


@_reporting("Assert")
def check(condition: Tensor, *data: Tensor, summarize: int = 3) -> None:
    if not is_emitting() and not condition.known().all():
        shown = " ".join(summary(x.known(), summarize) for x in data)
        raise ValueError(f"the assertion failed: {shown}")


@_reporting("CheckNumerics CheckNumericsV2")
def check_numerics(x: Tensor, *, message: str = "") -> Tensor:
    if not is_emitting() and not np.isfinite(x.known()).all():
        raise ValueError(f"{message}: the tensor holds NaN or an infinity")
    return x


data_dependent("Where")(lambda x: constant(np.argwhere(x.known()), np.dtype(np.int64)))


@data_dependent("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2")
def unique(
    x: Tensor, axes: Tensor | None = None, *, dtype: DType, result_count: int
) -> list[Tensor]:
    """The values are in the order in which they first appear. Each NaN is a value of its own."""
    axis = x.axis(axes.item()) if axes and axes.size else 0
    _, first, places, counts = np.unique(
        x.known(), True, True, True, axis if x.rank > 1 else None, equal_nan=False
    )
    order = np.argsort(first)
    indices = [constant(np.argsort(order)[places.ravel()], dtype), constant(counts[order], dtype)]
    return [constant(x.known().take(first[order], axis)), *indices][:result_count]


@data_dependent("DynamicPartition")
def partition(x: Tensor, parts: Tensor, *, result_count: int) -> list[Tensor]:
    return [constant(x.known()[parts.known() == i]) for i in range(result_count)]


@defines("ListDiff")
def list_difference(x: Tensor, y: Tensor, *, dtype: DType) -> list[Tensor]:
    """Gradients use it on axes, where it folds."""
    kept = np.flatnonzero(~np.isin(x.known(), y.known()))
    return [constant(x.known()[kept]), constant(kept, dtype)]


def _sorted_segments(name: str) -> None:
    @data_dependent(f"Segment{name}")
    def segments(x: Tensor, ids: Tensor) -> Tensor:
        """A segment with no member is 0, or 1 for a product."""
        number = constant(max(ids.ints(), default=-1) + 1)
        unsorted = definitions[f"tf.UnsortedSegment{name.replace('Mean', 'Sum')}"].function
        sizes = constant(np.bincount(ids.ints()).reshape(-1, *[1] * (x.rank - 1)), x.dtype)
        result: Tensor = unsorted(x, ids, number)
        return where(sizes > 0, result / sizes if name == "Mean" else result, int(name == "Prod"))


for _name in ("Sum", "Mean", "Max", "Min", "Prod"):
    _sorted_segments(_name)


def bincount_rows(
    rows: Tensor | None, x: Tensor, shape: Sequence[int], weights: Tensor, is_binary: bool
) -> Tensor:
    """Count each element of `x` in its row of the result, if that has rows."""
    places = pack(*(convert(i, INT32) for i in (rows, x) if i), axis=-1)
    amounts = weights if weights.size and not is_binary else constant(1, weights.dtype)
    combine = "maximum" if is_binary else "add"
    return m.scatter_nd(combine, full(shape, 0, weights.dtype), places, amounts)


@defines("Bincount")
def bincount(x: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return bincount_rows(None, x, [size.item()], weights, False)


@defines("DenseBincount")
def dense_bincount(
    x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False
) -> Tensor:
    rows = m.iota(x.shape, 0) if x.rank == 2 else None
    return bincount_rows(rows, x, [*x.shape[:-1], size.item()], weights, binary_output)


@defines("HistogramFixedWidth")
def histogram(x: Tensor, ends: Tensor, bins: Tensor, *, dtype: DType) -> Tensor:
    """What lies outside the range counts for the nearest bin."""
    x, low, high = (convert(y, np.dtype(np.float64)) for y in (x, *m.scalars(ends)))
    places = minimum(maximum(x - low, 0) / ((high - low) / bins.item()), bins.item() - 1)
    return bincount(places, bins, constant([], dtype))


@data_dependent("CTCGreedyDecoder")
def decode_greedily(
    logits: Tensor, lengths: Tensor, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[Tensor]:
    """Takes time, batch and class. Gives the labels as a sparse tensor, and minus their scores."""
    scores = logits.known().swapaxes(0, 1)
    best, is_within = scores.argmax(2), np.arange(scores.shape[1]) < lengths.known()[:, None]
    is_kept = is_within & (best != blank_index % scores.shape[2])
    if merge_repeated:
        is_kept &= np.diff(best, prepend=-1) != 0
    places = np.stack([np.nonzero(is_kept)[0], is_kept.cumsum(1)[is_kept] - 1], 1)
    shape = np.array([len(best), is_kept.sum(1).max(initial=0)])
    total = -scores.max(2).sum(1, keepdims=True, where=is_within)
    return list(map(constant, (places, best[is_kept], shape, total)))
