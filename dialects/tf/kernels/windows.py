"""Convolutions and pooling, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xtac.dialects.protos import Schema
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.sums import (
    Window,
    convolution,
    neutral,
    reduce_window,
    scatter_to_maxima,
)
from xtac.dialects.tf.kernels.tensor import (
    DType,
    Tensor,
    convert,
    full,
    where,
    widened,
)

_MOST_TAPS = 1 << 16  # Each is a slice.
_PADDINGS = ("SAME", "VALID", "EXPLICIT")


@dataclass(frozen=True)
class Geometry:
    """An op's attributes. The lists cover every axis, in the order of the data."""

    strides: Sequence[int]
    padding: str
    explicit: Sequence[int]
    data_format: str
    dilations: Sequence[int] = ()

    @property
    def axes(self) -> list[int]:
        """The batch, the features, then the spatial axes."""
        rank = len(self.strides)
        return (
            list(range(rank)) if self.data_format[1] == "C" else [0, rank - 1, *range(1, rank - 1)]
        )

    def window(self, shape: Sequence[int], sizes: Sequence[int], axes: Sequence[int]) -> Window:
        strides = [self.strides[axis] for axis in axes]
        dilations = [self.dilations[axis] if self.dilations else 1 for axis in axes]
        if min((*sizes, *strides, *dilations), default=1) < 1 or self.padding not in _PADDINGS:
            raise ValueError(f"a window cannot be {list(sizes)}, by {strides}, {self.padding}")
        window = Window(sizes, strides, [(0, 0)] * len(axes), dilations, [1] * len(axes))
        if self.padding == "EXPLICIT":
            return replace(
                window, padding=[(self.explicit[2 * i], self.explicit[2 * i + 1]) for i in axes]
            )
        if self.padding == "SAME":
            steps = zip(axes, strides, window.spans, strict=True)
            totals = [max((shape[i] - 1) // s * s + span - shape[i], 0) for i, s, span in steps]
            return replace(window, padding=[(total // 2, total - total // 2) for total in totals])
        return window


def _transposed(window: Window, lengths: Sequence[int]) -> Window:
    """Return the window that carries a gradient back to an input of these lengths."""
    padding = [
        (span - 1 - low, n + low - (out - 1) * stride - 1)
        for n, out, span, stride, (low, _) in zip(
            lengths,
            window.positions(lengths),
            window.spans,
            window.strides,
            window.padding,
            strict=True,
        )
    ]
    return replace(window, strides=[1] * len(lengths), padding=padding, spreads=window.strides)


def _kernel_axes(rank: int) -> list[int]:
    return [rank - 1, rank - 2, *range(rank - 2)]


def _swapped(axes: Sequence[int]) -> list[int]:
    return [axes[1], axes[0], *axes[2:]]


def _grouped(shape: Sequence[int], depthwise: bool) -> Sequence[int]:
    """A depthwise kernel is a grouped one with a single input in each group."""
    return (*shape[:-2], 1, shape[-2] * shape[-1]) if depthwise else shape


def _forward(g: Geometry, depthwise: bool, x: Tensor, kernel: Tensor) -> Tensor:
    kernel = m.reshape(kernel, _grouped(kernel.shape, depthwise))
    window = g.window(x.shape, kernel.shape[:-2], g.axes[2:])
    groups = x.shape[g.axes[1]] // kernel.shape[-2]
    return convolution(x, kernel, window, (g.axes, _kernel_axes(x.rank), g.axes), groups)


def _input_gradient(
    g: Geometry, depthwise: bool, sizes: Tensor, kernel: Tensor, dy: Tensor
) -> Tensor:
    *taps, inputs, outputs = _grouped(kernel.shape, depthwise)
    shape = sizes.ints()
    if len(shape) == len(taps):  # The spatial lengths alone.
        shape = [dy.shape[0], *shape]
        shape.insert(g.axes[1], inputs)
    groups, n = shape[g.axes[1]] // inputs, len(taps)
    kernel = m.move_axis(m.reshape(kernel, (*taps, inputs, groups, outputs // groups)), n + 1, n)
    kernel = m.reverse(m.reshape(kernel, (*taps, groups * inputs, outputs // groups)), range(n))
    window = _transposed(g.window(shape, taps, g.axes[2:]), [shape[i] for i in g.axes[2:]])
    axes = (g.axes, _swapped(_kernel_axes(dy.rank)), g.axes)
    return convolution(dy, kernel, window, axes, groups)


def _kernel_gradient(g: Geometry, depthwise: bool, x: Tensor, sizes: Tensor, dy: Tensor) -> Tensor:
    *taps, inputs, _ = _grouped(sizes.ints(), depthwise)
    forward = g.window(x.shape, taps, g.axes[2:])
    outs = [dy.shape[axis] for axis in g.axes[2:]]
    padding = [
        (low, (out - 1) * stride + span - x.shape[axis] - low)
        for axis, out, span, stride, (low, _) in zip(
            g.axes[2:], outs, forward.spans, forward.strides, forward.padding, strict=True
        )
    ]
    window = Window(outs, forward.dilations, padding, forward.strides, forward.spreads)
    axes = (_swapped(g.axes), _swapped(g.axes), _swapped(_kernel_axes(x.rank)))
    gradient = convolution(x, dy, window, axes, batch_groups=x.shape[g.axes[1]] // inputs)
    return m.reshape(gradient, sizes.ints())


def _convolution(names: str, function: Callable[..., Tensor], *, depthwise: bool = False) -> None:
    @defines(names)
    def convolve(
        *operands: Tensor,
        strides: Sequence[int],
        padding: str,
        explicit_paddings: Sequence[int] = (),
        data_format: str = "NHWC",
        dilations: Sequence[int] = (),
    ) -> Tensor:
        data_format = "NCHW" if data_format == "CHANNELS_FIRST" else data_format
        geometry = Geometry(strides, padding, explicit_paddings, data_format, dilations)
        return function(geometry, depthwise, *operands)


_convolution("Conv Conv2D Conv3D", _forward)
_convolution("Conv2DBackpropInput Conv3DBackpropInputV2", _input_gradient)
_convolution("Conv2DBackpropFilter Conv3DBackpropFilterV2", _kernel_gradient)
_convolution("DepthwiseConv2dNative", _forward, depthwise=True)
_convolution("DepthwiseConv2dNativeBackpropInput", _input_gradient, depthwise=True)
_convolution("DepthwiseConv2dNativeBackpropFilter", _kernel_gradient, depthwise=True)


_XLA = Schema(
    ConvolutionDimensionNumbers="""
        int64 input_batch = 7; int64 input_feature = 8; repeated int64 input_spatial = 11;
        int64 kernel_output = 4; int64 kernel_input = 3; repeated int64 kernel_spatial = 6;
        int64 output_batch = 9; int64 output_feature = 10; repeated int64 output_spatial = 12"""
)


@defines("XlaConv XlaConvV2")
def xla_conv(
    x: Tensor,
    kernel: Tensor,
    strides: Tensor,
    padding: Tensor,
    spreads: Tensor,
    dilations: Tensor,
    feature_groups: Tensor,
    *,
    dimension_numbers: str | bytes,
    dtype: DType,
    batch_group_count: int = 1,
) -> Tensor:
    given = _XLA.parse("ConvolutionDimensionNumbers", dimension_numbers)
    axes = [
        [given.input_batch, given.input_feature, *given.input_spatial],
        [given.kernel_output, given.kernel_input, *given.kernel_spatial],
        [given.output_batch, given.output_feature, *given.output_spatial],
    ]
    sizes, flat = [kernel.shape[axis] for axis in axes[1][2:]], padding.ints()
    pairs, ones = list(zip(flat[::2], flat[1::2], strict=True)), [1] * len(sizes)
    window = Window(sizes, strides.ints(), pairs, dilations.ints() or ones, spreads.ints() or ones)
    x, kernel = convert(x, dtype), convert(kernel, dtype)
    return convolution(x, kernel, window, axes, feature_groups.item(), batch_group_count)


def _counts(shape: Sequence[int], window: Window, dtype: DType) -> Tensor:
    """Return how many elements of each window are not padding."""
    moving = [
        n if k > 1 or s > 1 else 1
        for n, k, s in zip(shape, window.sizes, window.strides, strict=True)
    ]
    return reduce_window("add", full(moving, 1, dtype), window)


def _average(window: Window, x: Tensor) -> Tensor:
    total = reduce_window("add", widened(x), window)
    return convert(total / _counts(x.shape, window, total.dtype), x.dtype)


def _average_gradient(window: Window, sizes: Tensor, dy: Tensor) -> Tensor:
    back, wide = _transposed(window, sizes.ints()), widened(dy)
    shares = wide / _counts(sizes.ints(), window, wide.dtype)
    spread = m.pad(shares, back.padding, gaps=[s - 1 for s in back.spreads])
    plain = replace(back, padding=[(0, 0)] * dy.rank, spreads=[1] * dy.rank)
    return convert(reduce_window("add", spread, plain), dy.dtype)


def _taps(window: Window, x: Tensor, fill: Tensor | None = None) -> list[Tensor]:
    """Return, for each tap of the window, what it reads at every position."""
    counts, padded = window.positions(x.shape), m.pad(x, window.padding, fill)
    steps = list(zip(counts, window.strides, window.dilations, strict=True))
    return [
        m.static_slice(
            padded,
            [range(i * d, i * d + n * s, s) for i, (n, s, d) in zip(tap, steps, strict=True)],
        )
        for tap in np.ndindex(*window.sizes)
    ]


def _at_maxima(window: Window, x: Tensor, y: Tensor, values: Tensor) -> Tensor:
    """Pick from `values` where each window of `x` has its first maximum, which is `y`."""
    picked = y.zeros_like()
    for tap, value in zip(
        _taps(window, x, neutral("maximum", x.dtype))[::-1],
        _taps(window, values)[::-1],
        strict=True,
    ):
        picked = where(tap.equals(y), value, picked)
    return picked


@defines("ExtractImagePatches ExtractVolumePatches")
def patches(
    x: Tensor,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    padding: str,
    rates: Sequence[int] = (),
) -> Tensor:
    if math.prod(ksizes) > _MOST_TAPS:
        raise ValueError(f"a patch has at most {_MOST_TAPS} taps; it is {list(ksizes)}")
    window = Geometry(strides, padding, (), "", rates).window(x.shape, ksizes, range(x.rank))
    return m.concatenate(_taps(window, x), x.rank - 1)


def _pooling(names: str, function: Callable[..., Tensor]) -> None:
    @defines(names)
    def pool(
        *operands: Tensor,
        padding: str,
        ksize: Sequence[int] = (),
        strides: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Tensor:
        if not ksize:  # The V2 ops take these as their last operands.
            operands, ksize, strides = operands[:-2], operands[-2].ints(), operands[-1].ints()
        shape = operands[0].ints() if function is _average_gradient else operands[0].shape
        geometry = Geometry(strides, padding, explicit_paddings, "")
        return function(geometry.window(shape, ksize, range(len(ksize))), *operands)


_pooling("MaxPool MaxPoolV2 MaxPool3D", lambda window, x: reduce_window("maximum", x, window))
_pooling(
    "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad",
    lambda window, x, _, dy: scatter_to_maxima(x, dy, window),
)
_pooling("MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad", _at_maxima)
_pooling("AvgPool AvgPool3D", _average)
_pooling("AvgPoolGrad AvgPool3DGrad", _average_gradient)
