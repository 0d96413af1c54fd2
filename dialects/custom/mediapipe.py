"""NumPy kernels for MediaPipe's custom ops, which compute what its own CPU kernels do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from xtac.dialects.semantics import Unknown, kernels, ranked_shape, shape_rules
from xtac.dialects.tensors import DYNAMIC, Array, Shape, describe_shape, facts, shapes_agree
from xtac.dialects.tfl import CustomOp
from xtac.dialects.tfl import mediapipe as names
from xtac.dialects.tfl.activations import activate
from xtac.dialects.tfl.mediapipe import pool_options, pool_sweeps
from xtac.dialects.tfl.versions import op_version

PLACE_OFFSET = 0.1
"""The number of a tap is a float, with this added so that truncating it is safe."""

_FLOATS = {"float32", "float64"}  # Gradients are tested in the wider.
_IMAGE, _MATRIX = (DYNAMIC,) * 4, (1, 4, 4)
_ONE_IMAGE = (1, *_IMAGE[1:])


def _defines(name: str, shapes: Callable[[CustomOp], Shape | list[Shape]]) -> Callable[..., Any]:
    shape_rules.register(f"{CustomOp.name}:{name}")(shapes)

    def add(kernel: Callable[..., Array | list[Array]]) -> None:
        @kernels.register(f"{CustomOp.name}:{name}")
        def checked(op: CustomOp, *arrays: Array) -> Array | list[Array]:
            shapes(op)
            return kernel(op, *arrays)

    return add


def _operands(op: CustomOp, *wanted: Shape, version: int = 1) -> list[Shape]:
    """Return the shapes of the operands, if they fit `wanted`. Raises `Unknown`."""
    if op_version(op) != version:
        raise Unknown(f"MediaPipe runs version {version} of it; it is {op_version(op)}")
    if len(kinds := {facts(x).kind for x in (*op.operands, *op.results)}) > 1 or kinds - _FLOATS:
        raise Unknown("its tensors are not floats of one type")
    shapes = [ranked_shape(x) for x in op.operands]
    if len(shapes) != len(wanted) or not all(map(shapes_agree, shapes, wanted)):
        given, fitting = (", ".join(map(describe_shape, s)) for s in (shapes, wanted))
        raise Unknown(f"its operands must be {fitting}; they are {given}")
    return shapes


def _pooled_shapes(op: CustomOp) -> list[Shape]:
    (shape,) = _operands(op, _IMAGE)
    sweeps = zip(shape[1:3], pool_sweeps(op, shape), strict=True)
    return [(shape[0], *(n if n == DYNAMIC else s.outputs for n, s in sweeps), shape[3])] * 2


@_defines(names.POOL, _pooled_shapes)
def _pool(op: CustomOp, x: Array) -> list[Array]:
    """The first of equal elements wins, row by row, and NaN never does."""
    down, across = sweeps = pool_sweeps(op, x.shape)
    lowest = np.finfo(np.float32).min
    x = np.pad(x, [(0, 0), *((s.before, s.taps) for s in sweeps), (0, 0)], constant_values=lowest)
    taps = [x[:, down.tap(i), across.tap(j)] for i, j in np.ndindex(down.taps, across.taps)]
    windows = np.fmax(taps, lowest)
    best = activate(pool_options(op).activation, windows.max(0))
    return [best, windows.argmax(0).astype(np.float32) + np.float32(PLACE_OFFSET)]


def _unpooled_shape(op: CustomOp) -> Shape:
    (batch, *lengths, depth), _ = _operands(op, *[ranked_shape(op.operands[0])] * 2)
    options = pool_options(op)
    if options.strides != options.sizes or len(lengths) != 2:
        raise Unknown("its windows do not tile an image")
    grown = (max(n * k, DYNAMIC) for n, k in zip(lengths, options.sizes, strict=True))
    return (batch, *grown, depth)


@_defines(names.UNPOOL, _unpooled_shape)
def _unpool(op: CustomOp, x: Array, places: Array) -> Array:
    height, width = pool_options(op).sizes
    if not ((places > -1) & (places < height * width)).all():
        raise Unknown("a place lies outside its window")
    down, across = np.divmod(places.astype(int), width)
    batch, row, column, channel = np.indices(x.shape)
    out = np.zeros(np.multiply(x.shape, (1, height, width, 1)), x.dtype)
    out[batch, row * height + down, column * width + across, channel] = x
    return out


def _sampled(image: Array, x: Array, y: Array, inside: Array) -> Array:
    """Interpolate between the four pixels around each point. Beyond the border there are zeros."""
    x, y = np.where(inside, x, 0), np.where(inside, y, 0)
    left, top = np.floor(x), np.floor(y)
    image = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    batch = np.arange(len(image))[:, None, None]
    total = sum(
        image[batch, top.astype(int) + 1 + i, left.astype(int) + 1 + j]
        * (abs(1 - i - (y - top)) * abs(1 - j - (x - left)))[..., None]
        for i, j in np.ndindex(2, 2)
    )
    return np.where(inside[..., None], total, 0)


def _resampled_shape(op: CustomOp) -> Shape:
    image, warp = _operands(op, _IMAGE, (*ranked_shape(op.operands[0])[:3], 2))
    return (*warp[:3], image[3])


@_defines(names.RESAMPLER, _resampled_shape)
def _resample(op: CustomOp, image: Array, warp: Array) -> Array:
    x, y = warp[..., 0], warp[..., 1]
    if x.shape != image.shape[:3]:
        raise Unknown("the warp has not the size of the image")
    return _sampled(image, x, y, (x > -1) & (y > -1) & (x < x.shape[2]) & (y < x.shape[1]))


def _transformed_image_shape(op: CustomOp) -> Shape:
    """MediaPipe takes the size from the file's own tensor."""
    image, _ = _operands(op, _ONE_IMAGE, _MATRIX, version=2)
    shape = ranked_shape(op.results[0])
    if len(shape) != 4 or DYNAMIC in shape[1:3]:
        raise Unknown("its result is no image of a static size")
    return (1, *shape[1:3], image[3])


@_defines(names.TRANSFORM_IMAGE, _transformed_image_shape)
def _transform_image(op: CustomOp, image: Array, matrix: Array) -> Array:
    """The matrix takes the centres of the result's pixels to points of the image."""
    if len(image) != 1 or len(matrix) != 1:
        raise Unknown("it transforms one image")
    row, column = np.indices(_transformed_image_shape(op)[:3], np.float32)[1:]
    x, y = (
        a * column + b * row + (shift + ((a + b) / 2 - 0.5)) for a, b, _, shift in matrix[0, :2]
    )
    height, width = image.shape[1:3]
    return _sampled(image, x, y, (x >= 0) & (y >= 0) & (x <= width - 1) & (y <= height - 1))


def _landmarks_shape(op: CustomOp) -> Shape:
    shape, _ = _operands(op, (1, DYNAMIC, DYNAMIC), _MATRIX, version=2)
    if shape[2] not in (2, 3):
        raise Unknown(f"a landmark has 2 or 3 coordinates; it has {shape[2]}")
    return shape


@_defines(names.TRANSFORM_LANDMARKS, _landmarks_shape)
def _transform_landmarks(op: CustomOp, points: Array, matrix: Array) -> Array:
    """A third coordinate stays as it is."""
    if len(points) != 1 or len(matrix) != 1:
        raise Unknown("it transforms one set of landmarks")
    moved = points[..., :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    return np.concatenate([moved, points[..., 2:]], -1)


@dataclass(frozen=True)
class Crop:
    """A box around the `subset` of the landmarks, turned so that `left` to `right` has `angle`."""

    subset: list[int]
    left: int
    right: int
    angle: float
    scales: tuple[float, float]
    size: tuple[int, int]
    """Of the image that the box is to fill. Both pairs are across, and then down."""


def crop_options(op: CustomOp) -> Crop:
    """Raises `Unknown`."""
    try:
        held = flexbuffers.GetRoot(bytes(op.custom_option)).AsMap
        keys = {key.AsKey for key in held.Keys}
        crop = Crop(
            [index.AsInt for index in held["subset_idxs"].AsTypedVector],
            held["left_rotation_idx"].AsInt,
            held["right_rotation_idx"].AsInt,
            held[key].AsFloat if (key := "target_rotation_radians") in keys else 0.0,
            (held["scale_x"].AsFloat, held["scale_y"].AsFloat),
            (held["output_width"].AsInt, held["output_height"].AsInt),
        )
    except Exception:  # The library has no error of its own for bytes that are no flexbuffer.
        raise Unknown("its options are damaged") from None
    count = ranked_shape(op.operands[0])[1]
    are_landmarks = all(0 <= i < count for i in (*crop.subset, crop.left, crop.right))
    if not (crop.subset and are_landmarks and all(n > 0 for n in (*crop.scales, *crop.size))):
        raise Unknown("its options are not valid")
    return crop


def _matrix_shape(op: CustomOp) -> Shape:
    _operands(op, (1, DYNAMIC, 3), version=2)
    return _MATRIX


@_defines(names.LANDMARKS_TO_MATRIX, _matrix_shape)
def _landmarks_to_matrix(op: CustomOp, landmarks: Array) -> Array:
    """The matrix takes the pixels of the crop to points of the image."""
    crop = crop_options(op)
    (points,) = landmarks[..., :2]
    across, down = points[crop.right] - points[crop.left]
    angle = np.float32(crop.angle) - np.arctan2(down, across)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turned = points[crop.subset] @ turn.T
    low, high = turned.min(0), turned.max(0)
    matrix = np.eye(4)
    matrix[:2, :2] = turn.T * ((high - low) * crop.scales / crop.size)
    matrix[:2, 3] = turn.T @ (low + high) / 2 - matrix[:2, :2] @ crop.size / 2
    return matrix[None]
