"""MediaPipe's custom operators, which XNNPACK runs, as builtin ones."""

from __future__ import annotations

import struct

from xtac.dialects import tfl
from xtac.dialects.gradients.step import expansion
from xtac.dialects.semantics import Unknown
from xtac.dialects.terms.term import Term, concatenate, where
from xtac.dialects.tfl.windows import Sweep


def _options(op: tfl.CustomOp, count: int) -> tuple[str, tuple[int, ...]]:
    """The options are a C struct of int32: the padding, then the strides and any others."""
    if len(op.custom_option) < 4 * (count + 1):
        raise Unknown("its options are too short")
    padding, *rest = struct.unpack_from(f"<{count + 1}i", op.custom_option)
    return "SAME" if padding == 1 else "VALID", tuple(rest)


@expansion("tfl.custom:Convolution2DTransposeBias")
def _transpose_with_bias(op: tfl.CustomOp, x: Term, weights: Term, bias: Term) -> Term:
    padding, (across, down) = _options(op, 2)
    shape = (x.shape[0], *Term(x.graph, op.results[0]).shape[1:])
    operands = [x.graph.ints(shape), weights, x, bias]
    options = {"padding": padding, "stride_h": down, "stride_w": across}
    return x.graph.emit("TransposeConv", operands, shape, x.kind, **options)


def _tiles(op: tfl.CustomOp) -> tuple[str, int, int]:
    padding, (across, down, width, height, activation) = _options(op, 5)
    if (across, down) != (width, height) or min(width, height) < 1 or activation:
        raise Unknown("its windows must tile the image, and have no activation")
    return padding, height, width


@expansion("tfl.custom:MaxPoolingWithArgmax2D")
def _pool_with_places(op: tfl.CustomOp, x: Term) -> list[Term]:
    """The second result numbers the taps of a window, for MaxUnpooling2D alone to read."""
    padding, height, width = _tiles(op)
    axes = [Sweep.of(padding, n, k, k) for n, k in zip(x.shape[1:3], (height, width), strict=True)]
    sides = zip(axes, x.shape[1:3], strict=True)
    amounts = [(a.before, a.covered - a.before - n) for a, n in sides]
    x = x.pad([(0, 0), *amounts, (0, 0)], float("-inf"))
    best, place = x[:, ::height, ::width], x.like(0)
    for tap in range(1, height * width):  # Column by column, as XNNPACK breaks ties.
        other = x[:, tap % height :: height, tap // height :: width]
        best, place = best.maximum(other), where(other > best, tap, place)
    return [best, place.broadcast_to(best.shape)]


@expansion("tfl.custom:MaxUnpooling2D")
def _unpool(op: tfl.CustomOp, x: Term, place: Term) -> Term:
    _, height, width = _tiles(op)
    batch, rows, columns, depth = x.shape
    lines = []
    for row in range(height):
        taps = [where(place.equals(column * height + row), x, 0) for column in range(width)]
        lines.append(concatenate(taps, 3).reshape([batch, rows, -1]))
    return concatenate(lines, 2).reshape([batch, rows * height, columns * width, depth])
