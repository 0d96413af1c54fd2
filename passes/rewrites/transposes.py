"""Rules that lower the rank of a transpose."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xtac.dialects import tfl
from xtac.dialects.constants import known_ints
from xtac.dialects.tensors import Shape, Value, facts, static_shape
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.rule import Declined, rewrite


def merged_transpose(shape: Shape, perm: Sequence[int]) -> tuple[Shape, tuple[int, ...]]:
    """Return the shape and permutation of the lowest rank that move the elements alike."""
    kept = [axis for axis, length in enumerate(shape) if length != 1]
    runs: list[list[int]] = []  # Axes that are neighbours before and after, in the result's order.
    for axis in (axis % len(shape) for axis in perm):
        if axis not in kept:
            continue
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    ordered = sorted(runs)
    lengths = tuple(math.prod(shape[axis] for axis in run) for run in ordered)
    return lengths, tuple(map(ordered.index, runs))


@rewrite(tfl.TransposeOp)
def merge_adjacent_axes(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(x, p) = reshape(transpose(reshape(x), q)), joining axes that move together"""
    shape, result = static_shape(op.input), static_shape(op.output)
    if shape is None or result is None:
        return Declined("the shape is not static")
    if facts(op.input).element != facts(op.output).element:
        return Declined("the quantization changes")
    merged, perm = merged_transpose(shape, known_ints(op.perm))
    if len(merged) == len(shape):
        return Declined("no two neighbouring axes move together")
    return b.reshape(b.transpose(b.reshape(op.input, merged), perm), result)
