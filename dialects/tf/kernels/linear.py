"""Matrix products."""

from __future__ import annotations

import numpy as np

from xtac.dialects.protos import Schema
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import conjugate
from xtac.dialects.tf.kernels.shapes import pack, unpack
from xtac.dialects.tf.kernels.sums import dot_general, reduce
from xtac.dialects.tf.kernels.tensor import (
    DType,
    Tensor,
    broadcast,
    broadcast_in_dim,
    convert,
    where,
)


@defines("MatMul")
def matmul(x: Tensor, y: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    return dot_general(x, y, ([1 - transpose_a], [int(transpose_b)]))


@defines("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(
    x: Tensor, y: Tensor, *, dtype: DType, adj_x: bool = False, adj_y: bool = False
) -> Tensor:
    x, y = conjugate(x) if adj_x else x, conjugate(y) if adj_y else y
    x, y, batch = convert(x, dtype), convert(y, dtype), range(0)
    if y.rank > 2:  # A lone matrix on the right needs no copy for each of the batch.
        lead = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        x, y = (broadcast(t, (*lead, *t.shape[-2:])) for t in (x, y))
        batch = range(len(lead))
    return dot_general(x, y, ([x.rank - 1 - adj_x], [y.rank - 2 + adj_y]), (batch, batch))


_XLA = Schema(
    DotDimensionNumbers="""
        repeated int64 lhs_contracting = 1; repeated int64 rhs_contracting = 2;
        repeated int64 lhs_batch = 3; repeated int64 rhs_batch = 4"""
)


@defines("XlaDot XlaDotV2")
def xla_dot(x: Tensor, y: Tensor, *, dimension_numbers: str | bytes, dtype: DType) -> Tensor:
    axes = _XLA.parse("DotDimensionNumbers", dimension_numbers)
    contracting = [*axes.lhs_contracting], [*axes.rhs_contracting]
    batch = [*axes.lhs_batch], [*axes.rhs_batch]
    return dot_general(convert(x, dtype), convert(y, dtype), contracting, batch)


def _labels(term: str, rank: int) -> list[str]:
    """An ellipsis becomes numbers that count from its end, so that it broadcasts."""
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"'{term}' does not fit an operand of rank {rank}")
    return [*before, *map(str, reversed(range(hidden))), *after]


def _on_diagonals(x: Tensor, labels: list[str]) -> Tensor:
    """Return `x` with zeros where the axes of a repeated label disagree."""
    for axis, label in enumerate(labels):
        if (first := labels.index(label)) < axis:
            x = where(m.iota(x.shape, first).equals(m.iota(x.shape, axis)), x, 0)
    return x


def _reduced(x: Tensor, labels: list[str], needed: set[str]) -> tuple[Tensor, list[str]]:
    """Take the diagonal of a repeated label, and sum over those that are not needed."""
    x = _on_diagonals(x, labels)
    kept = [i for i, label in enumerate(labels) if label in needed and labels.index(label) == i]
    return reduce("add", x, [i for i in range(x.rank) if i not in kept]), [labels[i] for i in kept]


@defines("Einsum XlaEinsum")
def einsum(*xs: Tensor, equation: str) -> Tensor:
    left, _, right = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.rank) for term, x in zip(left.split(","), xs, strict=True)]
    hidden = max(sum(map(str.isdigit, term)) for term in terms)
    wanted = _labels(right, len(right.replace("...", "")) + hidden * ("..." in right))
    x, labels = _reduced(xs[0], terms[0], {*wanted, *(terms[1] if xs[1:] else ())})
    if xs[1:]:
        y, others = _reduced(xs[1], terms[1], {*wanted, *labels})
        shared = [label for label in labels if label in others]
        x_shape, y_shape = list(x.shape), list(y.shape)
        for i, j in ((labels.index(label), others.index(label)) for label in shared):
            x_shape[i] = y_shape[j] = y.shape[j] if x.shape[i] == 1 else x.shape[i]

        def axes(group: list[str]) -> tuple[list[int], list[int]]:
            return [labels.index(k) for k in group], [others.index(k) for k in group]

        batch, summed = [k for k in shared if k in wanted], [k for k in shared if k not in wanted]
        x = dot_general(broadcast(x, x_shape), broadcast(y, y_shape), axes(summed), axes(batch))
        labels = batch + [label for label in labels + others if label not in shared]
    firsts = [axis for axis, label in enumerate(wanted) if wanted.index(label) == axis]
    shape = [x.shape[labels.index(label)] for label in wanted]
    x = m.transpose(x, [labels.index(wanted[axis]) for axis in firsts])
    return _on_diagonals(broadcast_in_dim(x, shape, firsts), wanted)


@defines("Cross")
def cross(x: Tensor, y: Tensor) -> Tensor:
    a, b = unpack(x, axis=-1), unpack(y, axis=-1)
    return pack(*(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)), axis=-1)
