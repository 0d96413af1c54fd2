"""Removing the copies that padding and transposing hold beside a tensor, with the same bits."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np
from xdsl.dialects.func import FuncOp

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import Value, bits, facts, scales, zero_points
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.context import PassContext, Statistics
from xtac.passes.framework.rule import Declined, Kind, Outcome, Rule, rewrite
from xtac.passes.memory.stripes.reach import zeros_add_nothing
from xtac.passes.rewrites.engine.greedy import apply_greedily
from xtac.passes.rewrites.reasoning.window_geometry import (
    Axis,
    Convolution,
    same_start,
    window_axes,
)
from xtac.passes.rewrites.speed.filters import pad_folds_into_convolution


@rewrite(tfl.TransposeOp, kind=Kind.EXACT)
def transpose_is_less(op: tfl.TransposeOp, b: Builder) -> Value | Declined:
    """transpose(transpose(x)) = transpose(x); transpose(x) = reshape(x), if only unit axes move"""
    made = b.transpose(op.input, known_ints(op.perm))
    if isinstance(again := made.owner, tfl.TransposeOp) and again.input is op.input:
        return Declined("it reorders longer axes")
    return made if facts(op.input).element == facts(op.output).element else Declined("it rescales")


@rewrite(tfl.Conv2DOp, tfl.DepthwiseConv2DOp, kind=Kind.EXACT)
def pad_is_same_padding(op: Convolution, b: Builder) -> Outcome:
    """conv(pad(x), w, VALID) = conv(x, w, SAME), where the amounts are those of SAME"""
    if not zeros_add_nothing(op.filter):
        return Declined("a weight may be infinite")
    return pad_folds_into_convolution(op, b)


@rewrite(tfl.Conv2DOp, tfl.DepthwiseConv2DOp, kind=Kind.EXACT)
def pad_is_wider_filter(op: Convolution, b: Builder) -> Value | Declined:
    """conv(pad(x), w, VALID) = conv(x, [w, 0], SAME), in integers

    With a stride of 2, PyTorch pads on both sides and SAME on one. A tap of zeros moves the window.
    """
    b.match(op.input, tfl.PadOp, sole_reader=True)
    stored, zeros = constant_array(op.filter), set(zero_points(op.filter))
    if not zero_points(op.input) or len(zeros) != 1 or bits(facts(op.filter).kind) != 8:
        return Declined("it is not in integers with 8-bit weights")
    if stored is None or not op.filter.has_one_use():
        return Declined("the filter is not a constant of its own")
    x, *axes = window_axes(op)
    added = [amounts for axis in axes if (amounts := _taps_to_add(axis))]
    if x is op.input or len(added) < len(axes):
        return Declined("no filter with a tap more on either side has the windows of SAME")
    wider = np.pad(stored, [(0, 0), *added, (0, 0)], constant_values=zeros.pop())
    return b.like(op, x, b.constant(wider, facts(op.filter).element), op.bias, padding="SAME")[0]


def _taps_to_add(axis: Axis) -> tuple[int, int] | None:
    for before, after in product((0, 1), repeat=2):
        start = same_start(axis.length, axis.taps + before + after, axis.stride, axis.dilation)
        is_aligned = start + before * axis.dilation == axis.start
        if is_aligned and axis.outputs == -(-axis.length // axis.stride):
            return before, after
    return None


@rewrite(tfl.BatchMatMulOp, kind=Kind.EXACT)
def product_takes_rows_and_columns(op: tfl.BatchMatMulOp, b: Builder) -> Value | Declined:
    """x @ y = x @ transpose(y), with adj_y

    TFLite Micro's kernel would transpose into a buffer that it keeps for good.
    """
    if op.adj_y and not op.adj_x:
        return Declined("the kernel reads both operands as they are")
    if bool(facts(op.x).quantization) != bool(facts(op.y).quantization):
        return Declined("the kernel quantizes an operand")
    x, y = _turned(b, op.x) if op.adj_x else op.x, op.y if op.adj_y else _turned(b, op.y)
    return b.like(op, x, y, adj_x=False, adj_y=True)[0]


def _turned(b: Builder, x: Value) -> Value:
    *outer, rows, columns = range(len(ranked_shape(x)))
    if (stored := constant_array(x)) is not None and x.has_one_use() and len(scales(x)) < 2:
        return b.constant(stored.swapaxes(rows, columns), facts(x).element)
    return b.transpose(x, [*outer, columns, rows])


FREE_FOLDS = (transpose_is_less, pad_is_same_padding)
ARENA_FOLDS = (*FREE_FOLDS, pad_is_wider_filter, product_takes_rows_and_columns)
"""The further ones can cost time, and save memory only in an arena."""


def fold(ctx: PassContext, function: FuncOp, rules: Sequence[Rule]) -> int:
    """Return how many ops changed. Trials must repeat, so nothing counts or bisects these."""
    quiet = ctx.clone()
    quiet.statistics, quiet.keeps_rewrite = Statistics(), None
    return len(apply_greedily(quiet, function, rules))
