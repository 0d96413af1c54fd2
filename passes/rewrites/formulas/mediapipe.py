"""MediaPipe's custom ops as builtins."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.custom.mediapipe import PLACE_OFFSET, crop_options
from xtac.dialects.semantics import Unknown, contradiction, infer_shapes, ranked_shape
from xtac.dialects.tensors import Value
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.elementwise import atan2, floor, maximum, minimum
from xtac.dialects.tf.kernels.sums import reduce
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    INT32,
    Tensor,
    constant,
    convert,
    unary,
    where,
)
from xtac.dialects.tfl import mediapipe as names
from xtac.dialects.tfl.activations import activation_limits
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.mediapipe import pool_options, pool_sweeps
from xtac.passes.rewrites.formulas.builtin import builtin, take
from xtac.passes.rewrites.formulas.lowering import lowered

_MOST_TAPS = 64


def _window(op: tfl.CustomOp) -> tuple[int, int]:
    sizes = pool_options(op).sizes
    if math.prod(sizes) > _MOST_TAPS:
        raise Unknown(f"its window has {math.prod(sizes)} taps; the limit is {_MOST_TAPS}")
    return sizes


def _pool(op: tfl.CustomOp, x: Tensor) -> list[Tensor]:
    sizes, sweeps = _window(op), pool_sweeps(op, x.shape)
    sides = zip(sweeps, x.shape[1:3], strict=True)
    amounts = [(s.before, max(s.covered - s.before - n, 0)) for s, n in sides]
    x = m.pad(x, [(0, 0), *amounts, (0, 0)], constant(-np.inf, FLOAT32))
    taps = []
    for tap in np.ndindex(sizes):
        ranges = [range(s.covered)[s.tap(i)] for s, i in zip(sweeps, tap, strict=True)]
        taps.append(m.static_slice(x, [range(x.shape[0]), *ranges, range(x.shape[3])]))
    best, place = taps[0], taps[0].zeros_like() + PLACE_OFFSET
    for number, other in enumerate(taps[1:], 1):
        best, place = maximum(best, other), where(other > best, number + PLACE_OFFSET, place)
    low, high = activation_limits(pool_options(op).activation)
    best = maximum(best, low) if low > -math.inf else best
    return [minimum(best, high) if high < math.inf else best, place]


def _unpool(op: tfl.CustomOp, x: Tensor, places: Tensor) -> list[Tensor]:
    (height, width), (batch, rows, columns, depth) = _window(op), x.shape
    places, lines = floor(maximum(places, 0)), []
    for row in range(height):
        taps = [where(places.equals(row * width + column), x, 0) for column in range(width)]
        lines.append(m.concatenate(taps, 3))
    return [m.reshape(m.concatenate(lines, 2), (batch, rows * height, columns * width, depth))]


def _sampled(image: Tensor, x: Tensor, y: Tensor, inside: Tensor) -> Tensor:
    """The coordinates are images of one channel. A border of zeros keeps each lookup inside."""
    batch, height, width, depth = image.shape
    table = m.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    table = m.reshape(table, (batch, (height + 2) * (width + 2), depth))
    x, y = where(inside, x, 0), where(inside, y, 0)
    left, top = floor(x), floor(y)
    corner = convert(top, INT32) * (width + 2) + convert(left, INT32)
    corner = m.reshape(corner, (batch, x.shape[1] * x.shape[2]))

    def pixels(down: int, across: int) -> Tensor:
        places = corner + ((1 + down) * (width + 2) + 1 + across)
        rows = builtin(tfl.GatherOp, [table, places], (*places.shape, depth), axis=1, batch_dims=1)
        return m.reshape(rows, (*x.shape[:3], depth))

    right, below = x - left, y - top
    upper, lower = (pixels(i, 0) * (1 - right) + pixels(i, 1) * right for i in (0, 1))
    return where(inside, upper * (1 - below) + lower * below, 0)


def _resample(op: tfl.CustomOp, image: Tensor, warp: Tensor) -> list[Tensor]:
    x, y = (m.section(warp, 3, i, i + 1) for i in (0, 1))
    inside = (x > -1) & (y > -1) & (x < image.shape[2]) & (y < image.shape[1])
    return [_sampled(image, x, y, inside)]


def _rows(matrix: Tensor) -> list[list[Tensor]]:
    """Return the factors of x and y and the shift, for the new x and then the new y."""
    flat = m.reshape(matrix, (1, 1, 1, 16))
    return [[m.section(flat, 3, i, i + 1) for i in row] for row in ((0, 1, 3), (4, 5, 7))]


def _transform_image(op: tfl.CustomOp, image: Tensor, matrix: Tensor) -> list[Tensor]:
    image = m.reshape(image, (1, *image.shape[1:]))
    height, width = ranked_shape(op.results[0])[1:3]
    row = constant(np.arange(height).reshape(1, -1, 1, 1), FLOAT32)
    column = constant(np.arange(width).reshape(1, 1, -1, 1), FLOAT32)
    x, y = (a * column + b * row + (shift + ((a + b) * 0.5 - 0.5)) for a, b, shift in _rows(matrix))
    inside = (x >= 0) & (y >= 0) & (x <= image.shape[2] - 1) & (y <= image.shape[1] - 1)
    return [_sampled(image, x, y, inside)]


def _transform_landmarks(op: tfl.CustomOp, points: Tensor, matrix: Tensor) -> list[Tensor]:
    line = m.reshape(points, (1, 1, *points.shape[1:]))
    x, y, *rest = (m.section(line, 3, i, i + 1) for i in range(line.shape[3]))
    moved = [a * x + b * y + shift for a, b, shift in _rows(matrix)]
    return [m.reshape(m.concatenate([*moved, *rest], 3), points.shape)]


def _landmarks_to_matrix(op: tfl.CustomOp, landmarks: Tensor) -> list[Tensor]:
    crop, line = crop_options(op), m.reshape(landmarks, (1, 1, *landmarks.shape[1:]))

    def coordinates(points: Tensor) -> list[Tensor]:
        return [m.section(points, 3, i, i + 1) for i in (0, 1)]

    left, right = (m.section(line, 2, i, i + 1) for i in (crop.left, crop.right))
    angle = crop.angle - atan2(*coordinates(right - left)[::-1])
    cosine, sine = unary("cosine", angle), unary("sine", angle)
    x, y = coordinates(take(line, crop.subset, 2))
    turned = cosine * x - sine * y, sine * x + cosine * y
    steps, corners = [], []  # Along the crop's own axes: the size of a pixel, and the first one.
    for along, scale, size in zip(turned, crop.scales, crop.size, strict=True):
        low, high = (reduce(end, along, [2], keep=True) for end in ("minimum", "maximum"))
        steps.append((high - low) * (scale / size))
        corners.append((low + high - (high - low) * scale) * 0.5)
    entries = []
    for a, b in ((cosine, sine), (-sine, cosine)):
        entries += [a * steps[0], b * steps[1], a.zeros_like(), a * corners[0] + b * corners[1]]
    rest = constant(np.eye(4)[2:].reshape(1, 1, 1, 8), FLOAT32)
    return [m.reshape(m.concatenate([*entries, rest], 3), (1, 4, 4))]


_FORMULAS: dict[str, Callable[..., list[Tensor]]] = {
    names.POOL: _pool,
    names.UNPOOL: _unpool,
    names.RESAMPLER: _resample,
    names.TRANSFORM_IMAGE: _transform_image,
    names.TRANSFORM_LANDMARKS: _transform_landmarks,
    names.LANDMARKS_TO_MATRIX: _landmarks_to_matrix,
}


def as_builtins(op: tfl.CustomOp, b: Builder) -> list[Value]:
    """Raises `Unknown`."""
    infer_shapes(op)  # The rule checks the operands.
    if why := contradiction(op):
        raise Unknown(why)
    return lowered(b, partial(_FORMULAS[op.custom_code], op), op.operands)
