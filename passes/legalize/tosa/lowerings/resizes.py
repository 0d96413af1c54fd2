"""Resizing. TOSA's output i lies at (i * step + offset) / unit of the input."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, dims, facts
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.integers import raw_rescale, saturated, shifted_away
from xtac.passes.legalize.tosa.lowering import in_float, lowers
from xtac.passes.legalize.tosa.ops import INT48, mode
from xtac.passes.legalize.tosa.types import UNSIGNED_OFFSET

Resize: TypeAlias = tfl.ResizeBilinearOp | tfl.ResizeNearestNeighborOp
_FINEST, _LONGEST, _MOST_SKIPPED = 2048, 16384, 16
_FRACTION_BITS = 10
"""Of a position, in LiteRT's kernel for signed integers."""


class _Grid(NamedTuple):
    length: int
    resized: int
    unit: int
    step: int
    offset: int

    @property
    def border(self) -> int:
        return (self.resized - 1) * self.step + self.offset - (self.length - 1) * self.unit

    def fits(self, t: Emitter) -> bool:
        unit, far = self.unit, _MOST_SKIPPED * self.unit
        most = t.environment.level.enlargement
        is_near = 0 < self.step < far and -unit <= self.offset < far and -far <= self.border < unit
        is_short = max(self.length, self.resized) < _LONGEST
        return is_near and is_short and unit <= min(_FINEST, most * self.step)

    def nearest(self) -> Array:
        places = np.arange(self.resized) * self.step + self.offset
        return np.asarray(((2 * places + self.unit) // (2 * self.unit)).clip(0, self.length - 1))


def _lengths(op: Resize) -> list[tuple[int, int]]:
    if op.align_corners and op.half_pixel_centers:
        raise Unknown("LiteRT does not both align corners and centre pixels")
    return list(zip(dims(op.input)[1:3], dims(op.output)[1:3], strict=True))


def _exact_grid(op: Resize, length: int, resized: int) -> _Grid:
    corners = op.align_corners and min(length, resized) > 1
    unit, step = 2 * (resized - corners), 2 * (length - corners)
    offset = (step - unit) // 2 * op.half_pixel_centers
    if isinstance(op, tfl.ResizeNearestNeighborOp) and not (corners or op.half_pixel_centers):
        offset = -unit // 2  # TOSA rounds a position, where LiteRT takes its floor.
    common = math.gcd(unit, step, offset)
    return _Grid(length, resized, unit // common, step // common, offset // common)


def _fixed_grid(op: Resize, length: int, resized: int) -> _Grid:
    corners, unit = op.align_corners and resized > 1, 1 << _FRACTION_BITS
    step = (unit * (length - corners) + (resized - corners) // 2) // (resized - corners)
    if length == 1:
        step = max(unit // resized, 1)
    return _Grid(length, resized, unit, step, (step // 2 - unit // 2) * op.half_pixel_centers)


def _resized(x: Tensor, grids: list[_Grid], how: str, kind: str | None = None) -> Tensor:
    t = x.t
    if not all(grid.fits(t) for grid in grids):
        raise Unknown("TOSA does not resize by such a ratio")
    scale = t.shape([n for grid in grids for n in (grid.unit, grid.step)])
    offset, border = t.shape([g.offset for g in grids]), t.shape([g.border for g in grids])
    shape = x.shape[0], *(grid.resized for grid in grids), x.shape[3]
    options = {"mode": mode("resize_mode", how)}
    return t.make("resize", x, scale, offset, border, shape=shape, kind=kind, **options)


def _taps(op: Resize) -> list[tuple[Array, Array]]:
    flags = isinstance(op, tfl.ResizeNearestNeighborOp), op.align_corners, op.half_pixel_centers
    return [tfl.resize_taps(*pair, *flags) for pair in _lengths(op)]


@lowers(tfl.ResizeNearestNeighborOp)
def nearest(op: tfl.ResizeNearestNeighborOp, t: Emitter) -> Tensor:
    """LiteRT's positions are floats. Where they round another way than TOSA's, it gathers."""
    x, grids = t.of(op.input), [_exact_grid(op, *pair) for pair in _lengths(op)]
    sources = [taps[:, 0] for taps, _ in _taps(op)]
    pairs = zip(grids, sources, strict=True)
    if x.kind != "int32" and all(g.fits(t) and (g.nearest() == at).all() for g, at in pairs):
        return _resized(x, grids, "NEAREST_NEIGHBOR")
    for axis, at in enumerate(sources, 1):
        x = x.take(t.const(at, "int32"), axis)
    return x


@lowers(tfl.ResizeBilinearOp, when=in_float)
def float_bilinear(op: tfl.ResizeBilinearOp, t: Emitter) -> Tensor:
    x, grids = t.of(op.input), [_exact_grid(op, *pair) for pair in _lengths(op)]
    if all(grid.fits(t) for grid in grids):
        return _resized(x, grids, "BILINEAR")
    for axis, (sources, weights) in enumerate(_taps(op), 1):
        first, second = (
            x.take(t.const(at, "int32"), axis) * share.reshape(-1, *[1] * (3 - axis))
            for at, share in zip(sources.T, weights.T, strict=True)
        )
        x = first + second
    return x


@lowers(tfl.ResizeBilinearOp, when=lambda op: "int" in facts(op.results[0]).kind)
def integer_bilinear(op: tfl.ResizeBilinearOp, t: Emitter) -> Tensor:
    """A tie goes away from a stored 0. LiteRT blends uint8 in floats, at exact positions."""
    x = t.of(op.input)
    if facts(op.input).kind == "uint8":
        grids = [_exact_grid(op, *pair) for pair in _lengths(op)]
        whole = grids[0].unit * grids[1].unit
        sums = _resized(x, grids, "BILINEAR", "int32") + (UNSIGNED_OFFSET * whole + whole // 2)
        return (t.each("intdiv", sums, whole) - UNSIGNED_OFFSET).cast("int8")
    grids, places = [_fixed_grid(op, *pair) for pair in _lengths(op)], 2 * _FRACTION_BITS
    if x.kind == "int8":
        return saturated(shifted_away(_resized(x, grids, "BILINEAR", "int32"), places), "int8")

    def ties_up(y: Tensor) -> Tensor:
        return raw_rescale(_resized(y, grids, "BILINEAR", INT48), [1], [places], "int16")

    up, down = ties_up(x), ~ties_up(~x)
    return (up.cast("int32") > 0).choose(up, down)
