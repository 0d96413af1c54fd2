"""Gradients of the ops that read or write part of a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.gradients.step import Step, gradient
from xtac.dialects.open import op_name
from xtac.dialects.tensors import Shape
from xtac.dialects.terms.term import Term, selection, where


def spaced(g: Term, axis: int, step: int) -> Term:
    """Put `step - 1` zeros after each element along `axis`, unless there is only one."""
    n = g.shape[axis]
    if step == 1 or n == 1:
        return g
    rows = g.reshape([math.prod(g.shape[:axis]), n, 1, math.prod(g.shape[axis + 1 :])])
    return rows.pad_along(2, 0, step - 1).reshape(g.resized(axis, n * step))


def placed(g: Term, ranges: Sequence[range], shape: Shape) -> Term:
    """Return zeros of `shape`, with `g` at these indices of each axis: a slice, transposed."""
    if not g.size:
        return g.graph.zeros(shape, g.kind)
    g = g.reshape([len(chosen) for chosen in ranges])
    for axis, chosen in enumerate(ranges):
        g = spaced(g.reverse(axis) if chosen.step < 0 else g, axis, abs(chosen.step))
    starts = [min(chosen[0], chosen[-1]) for chosen in ranges]
    return g.pad([(a, n - a - m) for a, m, n in zip(starts, g.shape, shape, strict=True)])


def scattered(indices: Term, updates: Term, shape: Shape) -> Term:
    """Add up `updates` at `indices`, whose last axis holds the coordinates."""
    graph, depth = updates.graph, indices.shape[-1]
    if not updates.size:
        return graph.zeros(shape, updates.kind)
    rows = indices.cast("int32").reshape([-1, depth])
    operands = [rows, updates.reshape([rows.shape[0], *shape[depth:]]), graph.ints(shape)]
    return graph.emit("ScatterNd", operands, shape, updates.kind)


def ungathered(g: Term, indices: Term, shape: Shape, axis: int, batch_dims: int = 0) -> Term:
    """Return the cotangent of a tensor of `shape`, from that of a gather from it."""
    batch, n = math.prod(shape[:batch_dims]), shape[axis]
    outer, inner = math.prod(shape[batch_dims:axis]), math.prod(shape[axis + 1 :])
    count = math.prod(indices.shape[batch_dims:])
    rows = indices.cast("int32").reshape([batch, count])
    if batch > 1:
        rows += np.arange(batch)[:, None] * n
    updates = g.reshape([batch, outer, count, inner]).transpose([0, 2, 1, 3])
    sums = scattered(rows.reshape([batch * count, 1]), updates, (batch * n, outer * inner))
    return sums.reshape([batch, n, outer, inner]).transpose([0, 2, 1, 3]).reshape(shape)


def _window(start: Term, axis: int, length: int) -> Term:
    """Return the indices along `axis` of a window whose corner is only known at run time."""
    return start.cast("int32")[axis] + np.arange(length)


@gradient("tfl.slice tf.Slice")
def _slice(step: Step) -> Term:
    g, shape, begin = step.g, step.x.shape, step.operands[1]
    if step.graph.known(begin.value) is not None:
        return placed(
            g, [range(a, a + n) for a, n in zip(begin.ints(), g.shape, strict=True)], shape
        )
    for axis, n in enumerate(shape):
        if g.shape[axis] != n:
            g = ungathered(g, _window(begin, axis, g.shape[axis]), g.resized(axis, n), axis)
    return g


@gradient("tfl.strided_slice tf.StridedSlice")
def _strided_slice(step: Step) -> Term:
    masks = tfl.StridedSliceOp.create()  # The two dialects have the same ones.
    for name, option in masks.declaration.options.items():
        setattr(masks, name, step.option(name, option.default))
    subscript = masks.subscript(step.x.shape, *(x.ints() for x in step.operands[1:4]))
    return placed(step.g, selection(step.x.shape, subscript)[0], step.x.shape)


@gradient("tfl.gather tf.Gather tf.GatherV2")
def _gather(step: Step) -> Term:
    x, indices, *given = step.operands
    axis = x.axis(given[0].ints()[0] if given else step.option("axis", 0))
    batch_dims = step.option("batch_dims", 0)
    return ungathered(step.g, indices, x.shape, axis, batch_dims + indices.rank * (batch_dims < 0))


@gradient("tfl.embedding_lookup")
def _embedding_lookup(step: Step) -> Term:
    return ungathered(step.g, step.operands[0], step.x.shape, 0)


@gradient("tfl.gather_nd tf.GatherNd")
def _gather_nd(step: Step) -> Term:
    return scattered(step.operands[1], step.g, step.x.shape)


@gradient("tfl.scatter_nd tf.ScatterNd")
def _scatter_nd(step: Step) -> Term:
    return step.graph.emit("GatherNd", [step.g, step.operands[0]], step.x.shape)


@gradient("tf.TensorScatterAdd tf.TensorScatterSub tf.TensorScatterUpdate")
def _tensor_scatter(step: Step) -> Term:
    g, (_, indices, updates), name = step.g, step.operands, op_name(step.op)
    if step.wrt == 2:
        chosen = step.graph.emit("GatherNd", [g, indices], updates.shape)
        return -chosen if name.endswith("Sub") else chosen
    if not name.endswith("Update"):
        return g
    blank = step.graph.zeros(updates.shape, g.kind)
    return step.graph.emit("TensorScatterUpdate", [g, indices, blank], g.shape)


@gradient("tf.MatrixBandPart")
def _band(step: Step) -> Term:
    return step.graph.emit("MatrixBandPart", [step.g, *step.operands[1:]], step.x.shape)


@gradient("tfl.sparse_to_dense")
def _sparse_to_dense(step: Step) -> Term:
    g, indices = step.g, step.operands[0]
    rows = indices.reshape([-1, g.rank])
    chosen = step.graph.emit("GatherNd", [g, rows], rows.shape[:1])
    return chosen.sum_to(step.x.shape) if step.wrt == 2 else g.sum() - chosen.sum()


@gradient("tfl.dynamic_update_slice")
def _dynamic_update_slice(step: Step) -> Term:
    g, (x, update, start) = step.g, step.operands
    if step.wrt == 0:
        return step.graph.emit(
            "DynamicUpdateSlice", [g, g.graph.zeros(update.shape, g.kind), start], x.shape
        )
    corner = start.cast("int32").maximum(0).minimum(np.subtract(x.shape, update.shape))
    for axis, n in enumerate(update.shape):
        if n != x.shape[axis]:
            g = g.gather(_window(corner, axis, n), axis)
    return g


@gradient("tfl.one_hot tf.OneHot")
def _one_hot(step: Step) -> Term:
    g, indices = step.g.move_axis(step.option("axis", -1), -1), step.operands[0]
    hot = indices.reshape([*indices.shape, 1]).equals(np.arange(g.shape[-1]))
    return (where(hot, g, 0) if step.wrt == 2 else where(hot, 0, g)).sum().reshape(step.x.shape)


@gradient("tfl.matrix_diag tfl.matrix_set_diag tf.MatrixDiag")
def _diagonal(step: Step) -> Term:
    g = step.g
    diagonal = step.graph.constant(np.eye(g.shape[-2], g.shape[-1]), "bool")
    if step.x.rank == g.rank:
        return where(diagonal, 0, g)
    return where(diagonal, g, 0).sum(-1)[..., : step.x.shape[-1]]
