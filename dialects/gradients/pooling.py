"""Gradients of pooling and resizing, which are taken along one axis at a time."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.gradients.convolutions import Convolution
from xtac.dialects.gradients.elementwise import activated
from xtac.dialects.gradients.indexing import placed
from xtac.dialects.gradients.reductions import shared_among_ties
from xtac.dialects.gradients.step import Step, expansion, gradient
from xtac.dialects.open import op_name
from xtac.dialects.tensors import Array
from xtac.dialects.terms.term import Term, concatenate, where
from xtac.dialects.tfl.windows import Sweep, pool_sweeps, resize_taps, window_counts


def _uncovered(g: Term, axis: int, sweep: Sweep, length: int) -> Term:
    """Go from the positions that the windows cover back to those of the image."""
    return g.pad_along(axis, -sweep.before, length + sweep.before - g.shape[axis])


@gradient("tfl.average_pool_2d")
def _average_pool(step: Step) -> Term:
    op, shape = step.op, step.x.shape
    assert isinstance(op, tfl.Pool)
    axes = pool_sweeps(op, shape)
    shares = 1 / window_counts(axes, shape)
    g = step.g * (shares.flat[0] if shares.min() == shares.max() else shares)
    if any(a.outputs > 1 and a.stride != a.taps for a in axes):
        filter = (1, axes[0].taps, axes[1].taps, shape[3])
        sides = Convolution(shape, filter, axes, op.padding, depthwise=True)
        return sides.input_cotangent(g, g.like(np.ones(filter)))
    for axis, a in enumerate(axes, 1):  # The windows tile the image, so each value is repeated.
        outer, inner = math.prod(g.shape[: axis + 1]), math.prod(g.shape[axis + 1 :])
        copies = g.reshape([outer, 1, inner]).broadcast_to([outer, a.taps, inner])
        g = _uncovered(copies.reshape(g.resized(axis, -1)), axis, a, shape[axis])
    return g


@expansion("tfl.l2_pool_2d")
def _l2_pool(op: tfl.L2Pool2DOp, x: Term) -> Term:
    rows, columns = pool_sweeps(op, x.shape)
    shape = (x.shape[0], rows.outputs, columns.outputs, x.shape[3])
    options = op.option_values() | {"fused_activation_function": "NONE"}
    mean = x.graph.emit("AveragePool2D", [x * x], shape, **options)
    root = where(mean > 0, where(mean > 0, mean, 1).sqrt(), 0)
    return activated(op.fused_activation_function, root)


def _to_first_maximum(g: Term, y: Term, x: Term, axis: int, sweep: Sweep) -> Term:
    """Send each of `g` to the first element of its window along `axis` that equals `y`."""
    length = x.shape[axis]
    x = x.pad_along(axis, sweep.before, sweep.covered - sweep.before - length, -math.inf)
    parts = []
    for i in range(sweep.taps - 1):
        is_maximum = x.along(axis, sweep.tap(i)) >= y
        parts.append(where(is_maximum, g, 0))
        g = g - parts[-1]
    parts.append(g)
    if sweep.stride == sweep.taps:
        rows = [math.prod(g.shape[: axis + 1]), -1]
        total = concatenate([part.reshape(rows) for part in parts], 1).reshape(x.shape)
    else:
        total = None
        for i, part in enumerate(parts):
            ranges = [
                range(n)[sweep.tap(i)] if k == axis else range(n) for k, n in enumerate(x.shape)
            ]
            part = placed(part, ranges, x.shape)
            total = part if total is None else total + part
    assert total is not None
    return _uncovered(total, axis, sweep, length)


@gradient("tfl.max_pool_2d")
def _max_pool(step: Step) -> Term:
    """The maximum of a window is the maximum of its rows' maxima."""
    op, x = step.op, step.x
    assert isinstance(op, tfl.Pool)
    rows, columns = pool_sweeps(op, x.shape)
    if step.y.shape[1:3] == (1, 1) and (rows.taps, columns.taps) == x.shape[1:3]:
        return shared_among_ties(step.g, x.max([1, 2], keep_dims=True), x, [1, 2])
    options = op.option_values() | {"fused_activation_function": "NONE"}
    options |= {"filter_height": 1, "stride_h": 1}
    across = x.graph.emit("MaxPool2D", [x], x.resized(2, columns.outputs), **options)
    g = _to_first_maximum(step.g, step.y, across, 1, rows)
    return _to_first_maximum(g, across, x, 2, columns)


def _transposed(sources: Array, weights: Array, length: int) -> tuple[Array, Array]:
    """From what each output reads, return the outputs that read each input, and how much."""
    readers: list[dict[int, float]] = [{} for _ in range(length)]
    for (output, tap), source in np.ndenumerate(sources):
        if weight := weights[output, tap]:
            readers[source][output] = readers[source].get(output, 0) + weight
    most = max(map(len, readers))
    indices, shares = np.zeros((length, most), np.int32), np.zeros((length, most))
    for source, found in enumerate(readers):
        indices[source, : len(found)], shares[source, : len(found)] = [*found], [*found.values()]
    return indices, shares


@gradient("tfl.resize_bilinear tfl.resize_nearest_neighbor")
@gradient("tf.ResizeBilinear tf.ResizeNearestNeighbor")
def _resize(step: Step) -> Term:
    g, nearest = step.g.cast(step.x.kind), "nearest" in op_name(step.op).lower()
    flags = bool(step.option("align_corners")), bool(step.option("half_pixel_centers"))
    for axis in (1, 2):
        length, resized = step.x.shape[axis], g.shape[axis]
        if length == resized:
            continue
        indices, shares = _transposed(*resize_taps(length, resized, nearest, *flags), length)
        rows = g.reshape([math.prod(g.shape[:axis]), resized, -1])
        if not np.array_equal(indices.ravel(), np.arange(resized)):
            rows = rows.gather(indices.ravel(), 1)
        rows = rows.reshape([rows.shape[0], *indices.shape, -1])
        rows = rows if (shares == 1).all() else rows * shares[..., None]
        g = rows.sum(2).reshape(g.resized(axis, length))
    return g
