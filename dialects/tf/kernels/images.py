"""Resizing and warping images, with the gradients of resizing. Images are NHWC."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import absolute, floor, maximum, minimum, sign
from xtac.dialects.tf.kernels.shapes import pack, unpack
from xtac.dialects.tf.kernels.sums import dot_general
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    INT32,
    DType,
    Tensor,
    constant,
    convert,
    where,
)

Weights: TypeAlias = Callable[[int, int], Array]
"""Gives the matrix, old length by new, that resizes an axis."""

_MOST_GATHERED = 4  # With more taps, a product is faster.
_CUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table.


def _floats(x: Tensor) -> Tensor:
    return x if x.dtype == np.float64 else convert(x, FLOAT32)


def _resized_axis(x: Tensor, axis: int, weights: Array) -> Tensor:
    """Gathers keep an infinity or a NaN among its neighbours, and copies exact."""
    is_used = weights != 0
    taps = max(int(is_used.sum(axis=0).max(initial=0)), 1)
    if taps > _MOST_GATHERED:
        return _multiplied(x, axis, weights)
    order = np.argsort(~is_used, axis=0, kind="stable")[:taps]
    shares = np.take_along_axis(weights, order, 0)
    x, terms = m.move_axis(x, axis, 0), []
    for places, share in zip(np.where(shares != 0, order, order[0]), shares, strict=True):
        rows = m.gather_nd(x, constant(places[:, None], INT32))
        terms.append(
            rows if (share == 1).all() else rows * constant(share[:, None, None, None], x.dtype)
        )
    return m.move_axis(sum(terms[1:], terms[0]), 0, axis)


def _multiplied(x: Tensor, axis: int, matrix: Array) -> Tensor:
    return m.move_axis(dot_general(x, constant(matrix, x.dtype), ([axis], [0])), 3, axis)


def _resized(x: Tensor, size: Tensor, weights: Sequence[Weights]) -> Tensor:
    for axis, n, matrix in zip((1, 2), size.ints(), weights, strict=True):
        x = _resized_axis(x, axis, matrix(x.shape[axis], n))
    return x


def _carried_back(dy: Tensor, original: Tensor, weights: Sequence[Weights]) -> Tensor:
    """`original` is the image, or its size."""
    size, dy = original.shape[1:3] if original.rank > 1 else original.ints(), _floats(dy)
    for axis, n, matrix in zip((1, 2), size, weights, strict=True):
        dy = _multiplied(dy, axis, matrix(n, dy.shape[axis]).T)
    return dy


def _scale(old: int, new: int, corners: bool) -> np.float32:
    return np.float32((old - 1) / (new - 1) if corners and new > 1 else old / new)


def _places(old: int, new: int, corners: bool, centres: bool) -> Array:
    return (np.arange(new, dtype=np.float32) + np.float32(centres / 2)) * _scale(old, new, corners)


def _nearest(old: int, new: int, corners: bool, centres: bool) -> Array:
    places = np.minimum(np.floor(_places(old, new, corners, centres) + corners / 2), old - 1)
    return np.asarray(np.arange(old)[:, None] == places, float)


def _bilinear(old: int, new: int, corners: bool, centres: bool) -> Array:
    places = np.clip(_places(old, new, corners, centres) - centres / 2, 0, old - 1)
    return _triangle(abs(np.arange(old)[:, None] - places))


def _bicubic(old: int, new: int, corners: bool, centres: bool) -> Array:
    """A tap outside the image is dropped with `centres`, and else reads the edge."""
    places = np.rint((_places(old, new, corners, centres) - centres / 2) * _CUBIC_STEPS)
    rows = np.arange(-2, old + 3)
    weights = _cubic(0, 0.5 if centres else 0.75, abs(rows[:, None] - places / _CUBIC_STEPS))
    if centres:
        return _normalized(weights[2:-3])
    return np.asarray(np.eye(old)[np.clip(rows, 0, old - 1)].T @ weights)


def _area(old: int, new: int, corners: bool, centres: bool) -> Array:
    starts, scale = _places(old, new, corners, False), _scale(old, new, corners)
    rows = np.arange(old)[:, None]
    ends = np.where(rows == old - 1, np.inf, rows + 1)  # What lies beyond reads the edge.
    return np.asarray(
        np.maximum(np.minimum(ends, starts + scale) - np.maximum(rows, starts), 0) / scale
    )


def _resizing(name: str, matrix: Callable[..., Array], *, gradient: bool = False) -> None:
    @defines(name)
    def resize(
        x: Tensor,
        other: Tensor,
        *,
        dtype: DType,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        weights = [partial(matrix, corners=align_corners, centres=half_pixel_centers)] * 2
        if gradient:
            return convert(_carried_back(x, other, weights), dtype)
        return convert(_resized(x if matrix is _nearest else _floats(x), other, weights), dtype)


for _name, _matrix in {
    "NearestNeighbor": _nearest,
    "Bilinear": _bilinear,
    "Bicubic": _bicubic,
}.items():
    _resizing(f"Resize{_name}", _matrix)
    _resizing(f"Resize{_name}Grad", _matrix, gradient=True)
_resizing("ResizeArea", _area)


def _triangle(x: Array) -> Array:
    return np.asarray(np.maximum(1 - x, 0))


def _cubic(b: float, c: float, x: Array) -> Array:
    """Mitchell and Netravali's family."""
    near = np.polyval([12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b], x)
    far = np.polyval([-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c], x)
    return np.select([x < 1, x < 2], [near, far]) / 6


def _lanczos(radius: int, x: Array) -> Array:
    return np.where(x < radius, np.sinc(x) * np.sinc(x / radius), 0)


def _normalized(weights: Array) -> Array:
    total = weights.sum(axis=0)
    return np.asarray(weights / np.where(abs(total) < 1e-35, np.inf, total))


_FILTERS: dict[str, Callable[[Array], Array]] = {
    "box": lambda x: (1 + np.sign(0.5 - x)) / 2,
    "gaussian": lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0),
    "keyscubic": partial(_cubic, 0, 0.5),
    "mitchellcubic": partial(_cubic, 1 / 3, 1 / 3),
    "triangle": _triangle,
    **{f"lanczos{radius}": partial(_lanczos, radius) for radius in (1, 3, 5)},
}


def _filtered(
    kind: str, antialias: bool, scale: np.float32, shift: np.float32, old: int, new: int
) -> Array:
    step = 1 / scale
    places = (np.arange(new, dtype=np.float32) + 0.5) * step - step * shift
    distances = abs(np.arange(old, dtype=np.float32)[:, None] + 0.5 - places)
    weights = _FILTERS[kind.lower()](distances * (1 / np.maximum(step, 1) if antialias else 1))
    return np.asarray(_normalized(weights) * ((places >= 0) & (places <= old)))


def _scaling(name: str, apply: Callable[[Tensor, Tensor, Sequence[Weights]], Tensor]) -> None:
    @defines(name)
    def scale_and_translate(
        x: Tensor,
        other: Tensor,
        scales: Tensor,
        shifts: Tensor,
        *,
        kernel_type: str = "lanczos3",
        antialias: bool = True,
    ) -> Tensor:
        pairs = zip(scales.known(), shifts.known(), strict=True)
        weights = [partial(_filtered, kernel_type, antialias, *pair) for pair in pairs]
        return apply(convert(x, FLOAT32), other, weights)


_scaling("ScaleAndTranslate", _resized)
_scaling("ScaleAndTranslateGrad", _carried_back)


def _brought_inside(x: Tensor, n: int, mode: str) -> Tensor:
    """Return the place on an axis of length `n` that stands for `x`."""
    if mode == "CONSTANT":
        return x
    if mode == "REFLECT":
        x = where(x < 0, -x - 1, x)
        x = x - floor(maximum(x, 0) / (2 * n)) * (2 * n)
        x = where(x >= n, 2 * n - 1 - x, x)
    elif mode == "WRAP" and n > 1:  # TensorFlow counts turns of n - 1, and moves by n for each.
        turns = floor(absolute(x) / (n - 1))
        x = where(x < 0, x + n * (turns + 1), where(x > n - 1, x - n * turns, x))
    elif mode not in ("WRAP", "NEAREST"):
        raise ValueError(f"there is no fill mode '{mode}'")
    return minimum(maximum(x, 0), n - 1)


def _neighbours(x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the two whole places around `x`, with their weights."""
    low = floor(x)
    return [(low, low + 1 - x), (low + 1, x - low)]


@defines("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def warp(
    images: Tensor,
    transforms: Tensor,
    size: Tensor,
    fill_value: Tensor | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Tensor:
    """Each row of `transforms` maps a pixel of the result to where it is read."""
    batch, height, width, _ = images.shape
    grid = (batch, *size.ints())
    down, across = m.iota(grid, 1, FLOAT32), m.iota(grid, 2, FLOAT32)
    t = unpack(m.reshape(transforms, (transforms.shape[0], 1, 1, 8)), axis=3)
    depth = t[6] * across + t[7] * down + 1
    x = _brought_inside((t[0] * across + t[1] * down + t[2]) / depth, width, fill_mode)
    y = _brought_inside((t[3] * across + t[4] * down + t[5]) / depth, height, fill_mode)
    fill = convert(fill_value or constant(0), images.dtype)

    def read(row: Tensor, column: Tensor) -> Tensor:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places = pack(m.iota(grid, 0), convert(row, INT32), convert(column, INT32), axis=3)
        return where(m.expand(is_inside, 3), m.gather_nd(images, places), fill)

    if interpolation == "NEAREST":
        pixels = read(*(sign(z) * floor(absolute(z) + 0.5) for z in (y, x)))
    else:
        first, *others = (
            convert(read(row, column), FLOAT32) * m.expand(a * b, 3)
            for (row, a), (column, b) in itertools.product(_neighbours(y), _neighbours(x))
        )
        pixels = convert(sum(others, first), images.dtype)
    return where(m.expand(depth.equals(0), 3), fill, pixels)
