"""MediaPipe's custom operators, which XNNPACK runs, as builtin ones."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.gradients.step import expansion
from xtac.dialects.semantics import Unknown
from xtac.dialects.terms.term import Term, concatenate, where
from xtac.dialects.tfl.mediapipe import pool_options, pool_sweeps, transpose_conv_options


@expansion("tfl.custom:Convolution2DTransposeBias")
def _transpose_with_bias(op: tfl.CustomOp, x: Term, weights: Term, bias: Term) -> Term:
    if (options := transpose_conv_options(op)) is None:
        raise Unknown("its options are not valid")
    shape = (x.shape[0], *Term(x.graph, op.results[0]).shape[1:])
    operands = [x.graph.ints(shape), weights, x, bias]
    return x.graph.emit("TransposeConv", operands, shape, x.kind, **options)


def _tiles(op: tfl.CustomOp) -> tuple[int, int]:
    options = pool_options(op)
    if options.strides != options.sizes or options.activation != "NONE":
        raise Unknown("its windows must tile the image, and have no activation")
    return options.sizes


@expansion("tfl.custom:MaxPoolingWithArgmax2D")
def _pool_with_places(op: tfl.CustomOp, x: Term) -> list[Term]:
    """The second result numbers the taps of a window, for MaxUnpooling2D alone to read."""
    height, width = _tiles(op)
    sides = zip(pool_sweeps(op, x.shape), x.shape[1:3], strict=True)
    amounts = [(a.before, a.covered - a.before - n) for a, n in sides]
    x = x.pad([(0, 0), *amounts, (0, 0)], float("-inf"))
    best, place = x[:, ::height, ::width], x.like(0)
    for tap in range(1, height * width):  # Column by column, as XNNPACK breaks ties.
        other = x[:, tap % height :: height, tap // height :: width]
        best, place = best.maximum(other), where(other > best, tap, place)
    return [best, place.broadcast_to(best.shape)]


@expansion("tfl.custom:MaxUnpooling2D")
def _unpool(op: tfl.CustomOp, x: Term, place: Term) -> Term:
    height, width = _tiles(op)
    batch, rows, columns, depth = x.shape
    lines = []
    for row in range(height):
        taps = [where(place.equals(column * height + row), x, 0) for column in range(width)]
        lines.append(concatenate(taps, 3).reshape([batch, rows, -1]))
    return concatenate(lines, 2).reshape([batch, rows * height, columns * width, depth])
