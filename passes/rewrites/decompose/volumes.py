"""The rule that states a transposed convolution of a volume as one of its frames."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.tensors import Value, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.windows import Sweep, sweeps
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.decompose.matmuls import shallow_parts
from xtac.passes.rewrites.reasoning.shapes import before_widening, fixed_shape


def _overlapped(b: Builder, x: Value, sweep: Sweep, length: int) -> Value:
    """Add up what each tap of each position gives to each place of an axis of `length`.

    `x` is [outer, positions * taps, middle, inner]. A place that fewer reach reads a row of zeros.
    """
    places = np.add.outer(
        np.arange(sweep.outputs) * sweep.stride, np.arange(sweep.taps) * sweep.dilation
    ).ravel()
    sources = [np.flatnonzero(places == sweep.before + place) for place in range(length)]
    table = np.full((max(1, *map(len, sources)), length), places.size)
    for place, rows in enumerate(sources):
        table[: len(rows), place] = rows
    if np.array_equal(table, [np.arange(places.size)]):
        return x
    if places.size in table:
        x = b.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)])
    terms = (b.op(tfl.GatherOp, x, b.ints(rows), axis=1) for rows in table)
    return reduce(partial(b.op, tfl.AddOp), terms)


def _filter(b: Builder, op: tfl.Conv3DTransposeOp, order: list[int], shape: list[int]) -> Value:
    """Return the filter transposed and reshaped. Float16 weights stay float16."""
    source = before_widening(op.filter)
    stored = constant_array(source)
    if stored is None or stored.dtype.kind != "f":
        return b.reshape(b.transpose(op.filter, order), shape)
    return b.dequantize(b.constant(stored.transpose(order).reshape(shape)))


@rewrite(tfl.Conv3DTransposeOp, kind=Kind.ROUNDING)
def conv_3d_transpose_is_transpose_conv(op: tfl.Conv3DTransposeOp, b: Builder) -> Value | Declined:
    """conv_3d_transpose(x, w)[s * i + t] += transpose_conv(frame i of x, w[t]), for each depth t

    TRANSPOSE_CONV has no dilation, so a dilated height or width is treated as the depth is.
    """
    require_float(op.input, op.filter, op.output)
    (batch, *given, depth), result = fixed_shape(op.input), fixed_shape(op.output)
    *taps, channels, _ = fixed_shape(op.filter)
    axes = sweeps(op, result[1:4], taps)
    if [axis.outputs for axis in axes] != given or (result[0], result[4]) != (batch, channels):
        return Declined("the result's shape does not come from the operand's")
    apart = [i for i, axis in enumerate(axes) if i == 0 or (axis.dilation > 1 and axis.taps > 1)]
    plane = [Sweep(n, 1, 1, 1, 0) if i in apart else axes[i] for i, n in enumerate(given)][1:]
    lengths = [n if i in apart else result[i + 1] for i, n in enumerate(given)]

    # [depth, height, width, out, in] -> [the taps apart * out, height, width, in]
    wide = math.prod(taps[i] for i in apart) * channels
    order = [*apart, 3, *(i for i in range(3) if i not in apart), 4]
    weights = _filter(b, op, order, [wide, plane[0].taps, plane[1].taps, depth])
    frames, parts = b.reshape(op.input, (batch * given[0], *given[1:], depth)), []
    for run in shallow_parts(b, depth, math.prod(-(-axis.taps // axis.stride) for axis in plane)):
        w, x = (
            b.slice(y, (0, 0, 0, run.start), (*fixed_shape(y)[:3], len(run)))
            for y in (weights, frames)
        )
        size = b.ints((batch * given[0], *lengths[1:], wide))
        strides: dict[str, Any] = {"stride_h": plane[0].stride, "stride_w": plane[1].stride}
        parts.append(b.op(tfl.TransposeConvOp, size, w, x, padding=op.padding, **strides))
    x = reduce(partial(b.op, tfl.AddOp), parts)

    for i in apart:
        outer, middle = batch * math.prod(lengths[:i]), math.prod(lengths[i + 1 :])
        wide //= taps[i]
        x = b.transpose(b.reshape(x, (outer * given[i], middle, taps[i], wide)), (0, 2, 1, 3))
        lengths[i] = result[i + 1]
        x = _overlapped(b, b.reshape(x, (outer, -1, middle, wide)), axes[i], lengths[i])
    x, activation = b.reshape(x, (-1, *result[2:])), op.fused_activation_function
    if not is_absent(op.bias) or activation != "NONE":
        bias = b.constant(0.0) if is_absent(op.bias) else b.reshape(op.bias, (channels,))
        x = b.op(tfl.AddOp, x, bias, fused_activation_function=activation)
    return b.reshape(x, result)
