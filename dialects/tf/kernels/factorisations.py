"""Solving and factorising matrices, which LAPACK does on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.tensor import Tensor, constant, is_emitting

_factoring = partial(defines, host_only="xtac gives XLA no matrix factorisation")


def _computed(
    compute: Callable[..., Sequence[Any]], xs: Sequence[Tensor], *shapes: Sequence[int]
) -> list[Tensor]:
    """Each shape is that of a result, without the batch."""
    batch, dtype = np.broadcast_shapes(*(x.shape[:-2] for x in xs)), xs[0].dtype
    if is_emitting():
        return [Tensor((*batch, *shape), dtype) for shape in shapes]
    wide = np.complex128 if dtype.kind == "c" else np.float64
    return [constant(y, dtype) for y in compute(*(x.known().astype(wide) for x in xs))]


def _adjoint(a: Array, is_wanted: bool = True) -> Array:
    return a.conj().swapaxes(-1, -2) if is_wanted else a


def _with_unused(results: list[Tensor], count: int) -> list[Tensor]:
    return results + [constant([], results[0].dtype)] * (count - len(results))


_factoring("Cholesky")(lambda x: _computed(lambda a: [np.linalg.cholesky(a)], [x], x.shape[-2:]))
_factoring("MatrixDeterminant")(lambda x: _computed(lambda a: [np.linalg.det(a)], [x], ()))
_factoring("LogMatrixDeterminant")(lambda x: _computed(np.linalg.slogdet, [x], (), ()))


@_factoring("MatrixInverse")
def inverse(x: Tensor, *, adjoint: bool = False) -> list[Tensor]:
    return _computed(lambda a: [np.linalg.inv(_adjoint(a, adjoint))], [x], x.shape[-2:])


@_factoring("MatrixSolve")
def solve(x: Tensor, y: Tensor, *, adjoint: bool = False) -> list[Tensor]:
    return _computed(lambda a, b: [np.linalg.solve(_adjoint(a, adjoint), b)], [x, y], y.shape[-2:])


@_factoring("MatrixTriangularSolve")
def triangular_solve(
    x: Tensor, y: Tensor, *, lower: bool = True, adjoint: bool = False
) -> list[Tensor]:
    triangle = x if is_emitting() else constant((np.tril if lower else np.triu)(x.known()))
    return solve(triangle, y, adjoint=adjoint)


@_factoring("Qr")
def qr(x: Tensor, *, full_matrices: bool = False) -> list[Tensor]:
    rows, columns = x.shape[-2:]
    inner = rows if full_matrices else min(rows, columns)
    compute = partial(np.linalg.qr, mode="complete" if full_matrices else "reduced")
    return _computed(compute, [x], (rows, inner), (inner, columns))


@_factoring("SelfAdjointEigV2")
def eigen(x: Tensor, *, compute_v: bool = True) -> list[Tensor]:
    results = _computed(np.linalg.eigh, [x], x.shape[-1:], x.shape[-2:])
    return _with_unused(results[: 1 + compute_v], 2)


@_factoring("Svd")
def svd(x: Tensor, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Tensor]:
    def compute(a: Array) -> list[Array]:
        u, s, v = np.linalg.svd(a, full_matrices)
        return [s, u, _adjoint(v)]

    k = min(x.shape[-2:])
    results = _computed(compute, [x], [k], *((n, n if full_matrices else k) for n in x.shape[-2:]))
    return _with_unused(results[: 3 if compute_uv else 1], 3)
