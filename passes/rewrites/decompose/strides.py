"""Rules that take long or oddly placed strides off convolutions, pools and slices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.quant import QuantizedType, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step
from xtac.passes.rewrites.reasoning.window_geometry import crop_or_pad, same_start, window_axes

_MOST_RUNS = 64
_MOST_PHASES = 64


def _repeated_channels(b: Builder, stored: Array, like: Value, times: int) -> Value:
    """Return a constant whose first axis has the output channels of `like`, `times` over."""
    found, element = facts(like).quantization, facts(like).element
    if isinstance(found, Uniform) and found.axis is not None:
        if found.axis != 0:
            raise Unknown("the weights are not quantized by output channel")
        repeated = replace(
            found, scales=found.scales * times, zero_points=found.zero_points * times
        )
        element = QuantizedType(repeated)
    return b.constant(stored, element)


class _Phases(NamedTuple):
    """A TRANSPOSE_CONV as one filter for each place in a block of its result, a stride square."""

    filters: Array
    """[row phase, column phase, channel, tap down, tap across, depth]"""
    blocks: list[int]
    skipped: list[int]


def _phases(op: tfl.TransposeConvOp, b: Builder) -> _Phases:
    weights = constant_array(op.weights)
    if weights is None or (constant_array(op.bias) is None and not is_absent(op.bias)):
        raise Unknown("the weights or the bias are not constant")
    kind, quantization = facts(op.input).kind, facts(op.weights).quantization
    if facts(op.weights).kind != ("int8" if kind == "int16" else kind):
        raise Unknown(f"it multiplies {kind} by {facts(op.weights).kind}")
    if op.fused_activation_function not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        raise Unknown(f"it applies {op.fused_activation_function}")
    require_sizes_that_agree(op)
    result, strides = fixed_shape(op.output), (op.stride_h, op.stride_w)
    channels, *sizes, depth = weights.shape
    taps = [-(-size // stride) for size, stride in zip(sizes, strides, strict=True)]
    skipped, blocks = [], []
    for length, size, stride in zip(result[1:3], sizes, strides, strict=True):
        skipped.append(-same_start(length, size, stride, 1) if op.padding == "SAME" else 0)
        blocks.append(-(-(skipped[-1] + length) // stride))
    extra = [(0, n * stride - size) for n, stride, size in zip(taps, strides, sizes, strict=True)]
    if kind == "float32" and np.any(extra) and not b.range(op.input).is_finite:
        raise Unknown("the filters need taps of 0, which would turn an infinity into NaN")
    zero = quantization.zero_points[0] if isinstance(quantization, Uniform) else 0
    filters = np.pad(weights, [(0, 0), *extra, (0, 0)], constant_values=zero)
    filters = filters.reshape(channels, taps[0], strides[0], taps[1], strides[1], depth)
    return _Phases(filters.transpose(2, 4, 0, 1, 3, 5), blocks, skipped)


def require_sizes_that_agree(op: tfl.TransposeConvOp) -> None:
    """The fast kernels take the size of the operand from that of the result."""
    shapes = (fixed_shape(x)[1:3] for x in (op.input, op.weights, op.output))
    for length, size, made, stride in zip(*shapes, (op.stride_h, op.stride_w), strict=True):
        if length != (made - (1 if op.padding == "SAME" else size)) // stride + 1:
            raise Unknown(f"a length of {made} does not come from one of {length}")


def _interleaved(
    b: Builder, op: tfl.TransposeConvOp, rows: list[Value], skipped: list[int]
) -> Value:
    """Side by side, the row phases of one block are its rows in order."""
    (batch, down, across, _), result = fixed_shape(rows[0]), fixed_shape(op.output)
    size = (batch, down * op.stride_h, across * op.stride_w, result[3])
    return b.slice(b.reshape(b.concatenation(rows, 2), size), (0, *skipped, 0), result)


def _as_convolutions(op: tfl.TransposeConvOp, b: Builder) -> Value:
    if facts(op.input).kind == "int16" and "int32" in (facts(op.bias).kind, op.quantized_bias_type):
        raise Unknown("it sums in 32 bits, and rounds another way than CONV_2D")
    filters, blocks, skipped = _phases(op, b)
    *_, down, across, depth = filters.shape
    spans = [blocks[0] + down - 1, blocks[1] + across - 1]
    x = crop_or_pad(b, op.input, [1 - down, 1 - across], spans)
    assert x is not None
    offsets = _bias(b, op, constant_array(op.bias), op.stride_w)
    options: dict[str, Any] = {"fused_activation_function": op.fused_activation_function}
    options |= {"padding": "VALID", "element": facts(op.output).element}
    rows = []
    for row in filters[..., ::-1, ::-1, :].reshape(op.stride_h, -1, down, across, depth):
        weights = _repeated_channels(b, row, op.weights, op.stride_w)
        rows.append(b.op(tfl.Conv2DOp, x, weights, offsets, **options))
    return _interleaved(b, op, rows, skipped)


def _rounds_as_convolutions_do(op: tfl.TransposeConvOp) -> bool:
    """Its vector loop rounds a negative tie upwards, as CONV_2D does. Its scalar loop does not."""
    found = facts(op.output)
    if found.kind == "uint8":
        return found.size % 16 == 0
    return found.kind != "int8" or fixed_shape(op.output)[3] % 8 == 0


@rewrite(tfl.TransposeConvOp, kind=Kind.CONDITIONAL)
def transpose_conv_is_convolutions(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(x, w, s)[s * i + p] = conv(x, reverse(w[p::s]))[i], interleaved over all p

    Where the two integer kernels round a tie differently, no later op may magnify a step.
    """
    new = _as_convolutions(op, b)
    if _rounds_as_convolutions_do(op) or may_move_a_step(op.output):
        return new
    return Declined(f"CONV_2D rounds some ties the other way, and {MAGNIFIED}")


@rewrite(tfl.TransposeConvOp, inexact=True)
def transpose_conv_is_nearly_convolutions(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(x, w, s)[s * i + p] = conv(x, reverse(w[p::s]))[i], within one step"""
    if _rounds_as_convolutions_do(op):
        return Declined("the kernels round alike")
    return _as_convolutions(op, b)


@rewrite(tfl.TransposeConvOp, kind=Kind.EXACT)
def transpose_conv_in_phases(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(q, w, s)[s * i + p] = transpose_conv(q, w[p::s], 1)[i], for a signed q

    Each phase has the channels of the whole, by which the kernel rounds.
    """
    if facts(op.input).kind not in ("int8", "int16"):
        return Declined("it is not int8 or int16")
    if not 1 < op.stride_h * op.stride_w <= _MOST_PHASES:
        return Declined(f"it has {op.stride_h * op.stride_w} phases, not 2 to {_MOST_PHASES}")
    filters, blocks, skipped = _phases(op, b)
    (batch, *lengths, _), (channels, *taps, _) = fixed_shape(op.input), filters.shape[2:]
    natural = np.add(lengths, taps) - 1
    sizes = np.maximum(natural, blocks)
    x = b.pad(op.input, [(0, 0), *((0, n) for n in sizes - natural), (0, 0)])
    shape = b.ints([batch, *sizes, channels])

    def phase(stored: Array) -> Value:
        weights = _repeated_channels(b, stored, op.weights, 1)
        return b.like(op, shape, weights, x, op.bias, stride_h=1, stride_w=1, padding="VALID")[0]

    return _interleaved(b, op, [b.concatenation([*map(phase, row)], 3) for row in filters], skipped)


@rewrite(tfl.TransposeConvOp, kind=Kind.ROUNDING)
def same_transpose_conv_is_cropped(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(x, w, SAME) = slice(transpose_conv(x, w, VALID))"""
    if op.padding != "SAME":
        return Declined("it is not padded SAME")
    require_sizes_that_agree(op)
    source, sizes, result = (fixed_shape(x) for x in (op.input, op.weights, op.output))
    whole, begin = list(result), [0] * 4
    for axis, stride in ((1, op.stride_h), (2, op.stride_w)):
        whole[axis] = (source[axis] - 1) * stride + sizes[axis]
        begin[axis] = -same_start(result[axis], sizes[axis], stride, 1)
        if begin[axis] + result[axis] > whole[axis]:
            return Declined("the filter is smaller than the stride")
    # The uint8 kernel rounds the last elements of its result, short of 16, another way.
    has_remainder = math.prod(whole) % 16 or math.prod(result) % 16
    if facts(op.output).kind == "uint8" and has_remainder:
        return Declined("the uint8 kernel rounds a tie by its place in the tensor")
    return b.slice(b.like(op, b.ints(whole), *op.operands[1:], padding="VALID")[0], begin, result)


def _bias(b: Builder, op: tfl.TransposeConvOp, stored: Array | None, times: int) -> Value:
    """CONV_2D needs a bias even where TRANSPOSE_CONV has none."""
    if stored is not None:
        return _repeated_channels(b, np.tile(stored, times), op.bias, times)
    zeros = np.zeros(fixed_shape(op.weights)[0] * times)
    source, weights = facts(op.input).quantization, facts(op.weights).quantization
    if not isinstance(source, Uniform) or not isinstance(weights, Uniform):
        return b.constant(zeros, facts(op.input).element)
    scales = tuple(float(np.float32(source.scales[0] * scale)) for scale in weights.scales)
    scales *= times if weights.axis is not None else 1
    storage = replace(source.storage, bits=4 * source.storage.bits, signed=True, narrowed=None)
    return b.constant(
        zeros, QuantizedType(Uniform(storage, scales, (0,) * len(scales), weights.axis))
    )


@rewrite(tfl.Conv2DOp, tfl.DepthwiseConv2DOp, kind=Kind.ROUNDING)
def same_padding_is_pad(op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp, b: Builder) -> Value | Declined:
    """conv(x, w, SAME) = conv(pad(x), w, VALID)"""
    if op.padding != "SAME" or max(op.stride_h, op.stride_w) == 1:
        return Declined("it is not strided with SAME padding")
    if facts(op.input).kind == "float32" and facts(op.filter).kind != "float32":
        return Declined("it quantizes its operand by the range of all that it is given")
    x, *axes = window_axes(op)
    starts, spans = [a.start for a in axes], [a.span(a.taps) for a in axes]
    padded = crop_or_pad(b, x, starts, spans, [a.stride for a in axes])
    if padded is None:
        return Declined("it reads only padding")
    return b.like(op, padded, op.filter, op.bias, padding="VALID")[0]


@rewrite(tfl.Conv2DOp, tfl.DepthwiseConv2DOp, tfl.Pool, kind=Kind.ROUNDING)
def stride_is_slice(op: tfl.Convolution | tfl.Pool, b: Builder) -> Value | Declined:
    """f(x, stride s) = f(x, stride 1)[::s], for a convolution or a pool"""
    strides = op.stride_h, op.stride_w
    if max(strides) == 1:
        return Declined("it has no stride")
    if isinstance(op, tfl.Conv2DOp | tfl.DepthwiseConv2DOp):
        windows = zip(
            fixed_shape(op.filter)[1:3], (op.dilation_h_factor, op.dilation_w_factor), strict=True
        )
    else:
        assert isinstance(op, tfl.Pool)
        windows = zip((op.filter_height, op.filter_width), (1, 1), strict=True)
    begin, end = [0] * 4, list(fixed_shape(op.output))
    for axis, (taps, gap), stride in zip((1, 2), windows, strides, strict=True):
        length = fixed_shape(op.input)[axis]
        if op.padding == "SAME":
            begin[axis] = same_start(length, taps, stride, gap) - same_start(length, taps, 1, gap)
        end[axis] = begin[axis] + (end[axis] - 1) * stride + 1
    (dense,) = b.like(op, *op.operands, stride_h=1, stride_w=1)
    return b.op(tfl.StridedSliceOp, dense, *map(b.ints, (begin, end, [1, *strides, 1])))


def _pick(b: Builder, x: Value, axis: int, runs: Sequence[range]) -> Value:
    """Return these runs of one axis, seeing it as the width of an image."""
    shape = fixed_shape(x)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    image, pieces = b.reshape(x, (1, outer, shape[axis], inner)), []
    for run in runs:
        begin, end = (0, 0, run[0], 0), (1, outer, run[-1] + 1, inner)
        if run.step == 1:
            pieces.append(b.slice(image, begin, (1, outer, len(run), inner)))
        else:
            steps = (1, 1, run.step, 1)
            pieces.append(b.op(tfl.StridedSliceOp, image, *map(b.ints, (begin, end, steps))))
    return b.reshape(b.concatenation(pieces, 2), tfl.with_length(shape, axis, sum(map(len, runs))))


@rewrite(tfl.StridedSliceOp, kind=Kind.EXACT)
def stride_along_width(op: tfl.StridedSliceOp, b: Builder) -> Value | Declined:
    """x[::s along axis] = reshape(reshape(x, [1, before, axis, after])[:, :, ::s]), on any axis"""
    require_same_elements(op, op.input)
    x, shape = op.input, fixed_shape(op.input)
    entries = [entry for entry in op.constant_subscript() if entry is not None]
    if any(type(i) is int and not -n <= i < n for i, n in zip(entries, shape, strict=True)):
        return Declined("an index is out of range")
    runs = [
        range(length)[entry] if isinstance(entry, slice) else range(entry % length, length)[:1]
        for entry, length in zip(entries, shape, strict=True)
    ]
    if not all(runs) or min(run.step for run in runs) < 0:
        return Declined("the result is empty, or a stride is negative")
    strided = [axis for axis, run in enumerate(runs) if run.step > 1]
    if not strided or (len(shape), strided) == (4, [2]):
        return Declined("no other axis has a stride")
    for axis, run in enumerate(runs):
        if len(run) < shape[axis]:
            x = _pick(b, x, axis, [run])
    return b.reshape(x, fixed_shape(op.output))


def _rising_runs(indices: Sequence[int]) -> list[range]:
    runs = [range(indices[0], indices[0] + 1)]
    for index in indices[1:]:
        last = runs[-1]
        step = index - last[-1]
        if step > 0 and (len(last) == 1 or step == last.step):
            runs[-1] = range(last[0], index + 1, step)
        else:
            runs.append(range(index, index + 1))
    return runs


@rewrite(tfl.GatherOp, kind=Kind.EXACT)
def constant_gather_is_slices(op: tfl.GatherOp, b: Builder) -> Value | Declined:
    """gather(x, constant i, axis) = concat([x[a:b:s] for each evenly rising run of i], axis)"""
    require_same_elements(op, op.params)
    shape, result = fixed_shape(op.params), fixed_shape(op.output)
    if op.batch_dims or constant_array(op.indices) is None:
        return Declined("the indices are not constant, or have batch axes")
    axis, indices = tfl.axis_index(op.axis, len(shape)), known_ints(op.indices)
    if not 0 <= min(indices) <= max(indices) < shape[axis]:
        return Declined("an index is out of range")
    runs = _rising_runs(indices)
    if len(runs) > _MOST_RUNS:
        return Declined(f"the indices form {len(runs)} runs; the limit is {_MOST_RUNS}")
    return b.reshape(_pick(b, op.params, axis, runs), result)
