"""Which input positions a sliding window reads, for the rules that reshape convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints, is_mutable
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.reasoning.shapes import before_widening

Convolution: TypeAlias = tfl.Conv2DOp | tfl.DepthwiseConv2DOp


@dataclass(frozen=True)
class Axis:
    """Output `i` reads `start + i * stride + tap * dilation`. Outside `length` there are zeros."""

    length: int
    start: int
    outputs: int
    taps: int
    stride: int
    dilation: int

    def span(self, taps: int) -> int:
        """Return how many positions a filter of `taps` covers, over all the outputs."""
        return (self.outputs - 1) * self.stride + (taps - 1) * self.dilation + 1


def same_start(length: int, taps: int, stride: int, dilation: int) -> int:
    """Return where the first window starts with SAME padding."""
    covered = (-(-length // stride) - 1) * stride + (taps - 1) * dilation + 1
    return -(max(covered - length, 0) // 2)


def window_axes(op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp) -> tuple[Value, Axis, Axis]:
    """Return the image that `op` reads, before any PAD of its border, and how. Raises `Unknown`."""
    x = op.input
    border: Sequence[int] = (0,) * 8
    if type(pad := x.owner) is tfl.PadOp and not is_mutable(pad.input):
        amounts = constant_ints(pad.padding) or ()
        is_border = len(amounts) == 8 and not any(amounts[:2] + amounts[6:]) and min(amounts) >= 0
        if is_border and facts(pad.input).element == facts(x).element:
            x, border = pad.input, amounts
    lengths, sizes = ranked_shape(x), ranked_shape(op.filter)
    if len(lengths) != 4 or DYNAMIC in lengths[1:] or 0 in lengths:
        raise Unknown("the image's size is not static")
    axes = []
    steps = ((op.stride_h, op.dilation_h_factor), (op.stride_w, op.dilation_w_factor))
    for i, (stride, dilation) in enumerate(steps, 1):
        padded, start = lengths[i] + border[2 * i] + border[2 * i + 1], -border[2 * i]
        outputs = (padded - (sizes[i] - 1) * dilation - 1) // stride + 1
        if op.padding == "SAME":
            outputs = -(-padded // stride)
            start += same_start(padded, sizes[i], stride, dilation)
        if outputs < 1:
            raise Unknown("the result is empty")
        axes.append(Axis(lengths[i], start, outputs, sizes[i], stride, dilation))
    return x, axes[0], axes[1]


def crop_or_pad(
    b: Builder,
    x: Value,
    starts: Sequence[int],
    spans: Sequence[int],
    strides: Sequence[int] = (1, 1),
) -> Value | None:
    """Return these rows and columns of an image, with zeros outside it; or None if all are.

    Less than a stride more may be left at the end: a VALID window ignores it, and it saves a copy.
    """
    batch, *lengths, channels = ranked_shape(x)
    begins = [max(start, 0) for start in starts]
    ends = [min(start + span, n) for start, span, n in zip(starts, spans, lengths, strict=True)]
    sizes = [end - begin for begin, end in zip(begins, ends, strict=True)]
    if min(sizes) < 1:
        return None
    if any(begins) or any(n - end >= s for n, end, s in zip(lengths, ends, strides, strict=True)):
        x = b.slice(x, [0, *begins, 0], [batch, *sizes, channels])
    border = [
        (begin - start, start + span - end)
        for start, span, begin, end in zip(starts, spans, begins, ends, strict=True)
    ]
    return b.pad(x, [(0, 0), *border, (0, 0)])


def stored_weights(value: Value) -> tuple[Array, Value]:
    """Return the constant behind `value`, which may be a DEQUANTIZE of it. Raises `Unknown`."""
    source = before_widening(value)
    array = constant_array(source)
    if array is None:
        raise Unknown("the filter is not constant")
    return array, source


def in_blocks(b: Builder, pixels: Sequence[Value], tall: int, wide: int) -> Value:
    """Join images, of which each has one place of every block, row by row."""
    batch, height, width, depth = ranked_shape(pixels[0])
    rows = [b.concatenation(pixels[i : i + wide], 3) for i in range(0, len(pixels), wide)]
    return b.reshape(b.concatenation(rows, 2), (batch, height * tall, width * wide, depth))
