"""Ops that only the host can run: they print, check, or give shapes that depend on data."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines, definitions
from xtac.dialects.tf.kernels.strings import summary
from xtac.dialects.tf.kernels.tensor import (
    INT32,
    DType,
    Tensor,
    apply,
    constant,
    convert,
    full,
    is_emitting,
    where,
)

_data_dependent = partial(defines, host_only="the shape of its result depends on its data")
_reporting = partial(defines, host_only="only the host can report")
_factoring = partial(defines, host_only="StableHLO has no op for it")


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


_data_dependent("Where")(lambda x: constant(np.argwhere(x.known()), np.dtype(np.int64)))


@_data_dependent("Unique UniqueWithCounts")
def unique(x: Tensor, *, dtype: DType, result_count: int) -> list[Tensor]:
    """The values are in the order in which they first appear."""
    values, first, places, counts = np.unique(x.known(), True, True, True)
    order = np.argsort(first)
    indices = [constant(np.argsort(order)[places], dtype), constant(counts[order], dtype)]
    return [constant(values[order]), *indices][:result_count]


@_data_dependent("DynamicPartition")
def partition(x: Tensor, parts: Tensor, *, result_count: int) -> list[Tensor]:
    return [constant(x.known()[parts.known() == i]) for i in range(result_count)]


@defines("ListDiff")
def list_difference(x: Tensor, y: Tensor, *, dtype: DType) -> list[Tensor]:
    """Gradients use it on axes, where it folds."""
    kept = np.flatnonzero(~np.isin(x.known(), y.known()))
    return [constant(x.known()[kept]), constant(kept, dtype)]


def _sorted_segments(name: str) -> None:
    @_data_dependent(f"Segment{name}")
    def segments(x: Tensor, ids: Tensor) -> Tensor:
        """A segment with no member is 0, or 1 for a product."""
        number = constant(max(ids.ints(), default=-1) + 1)
        unsorted = definitions[f"tf.UnsortedSegment{name.replace('Mean', 'Sum')}"].function
        sizes = constant(np.bincount(ids.ints()).reshape(-1, *[1] * (x.rank - 1)), x.dtype)
        result: Tensor = unsorted(x, ids, number)
        return where(sizes > 0, result / sizes if name == "Mean" else result, int(name == "Prod"))


for _name in ("Sum", "Mean", "Max", "Min", "Prod"):
    _sorted_segments(_name)


@defines("Bincount DenseBincount")
def bincount(
    x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False, result_type: Any
) -> Tensor:
    by_row = x.rank == 2 and result_type.shape is not None and len(result_type.shape) == 2
    columns = [m.iota((*x.shape, 1), 0)] * by_row + [m.expand(convert(x, INT32), x.rank)]
    zeros = full((*x.shape[:by_row], size.item()), 0, weights.dtype)
    amounts = weights if weights.size and not binary_output else constant(1, weights.dtype)
    combine = "maximum" if binary_output else "add"
    return m.scatter_nd(combine, zeros, m.concatenate(columns, x.rank), amounts)


def _matrix(compute: Callable[..., Any], *xs: Tensor, adjoint: bool = False) -> Tensor:
    def adjusted(a: Any, *rest: Any) -> Any:
        return compute(a.conj().swapaxes(-1, -2) if adjoint else a, *rest)

    return apply("host", adjusted, xs, xs[-1].shape)


_factoring("Cholesky")(lambda x: _matrix(np.linalg.cholesky, x))
_factoring("MatrixDeterminant")(lambda x: apply("host", np.linalg.det, [x], x.shape[:-2]))
_factoring("MatrixInverse")(lambda x, *, adjoint=False: _matrix(np.linalg.inv, x, adjoint=adjoint))
_factoring("MatrixSolve")(
    lambda a, b, *, adjoint=False: _matrix(np.linalg.solve, a, b, adjoint=adjoint)
)


@_factoring("MatrixTriangularSolve")
def triangular_solve(a: Tensor, b: Tensor, *, lower: bool = True, adjoint: bool = False) -> Tensor:
    triangle = apply("host", np.tril if lower else np.triu, [a], a.shape)
    return _matrix(np.linalg.solve, triangle, b, adjoint=adjoint)
