"""Gradients of convolutions. Each is itself a convolution, so it can be differentiated again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.gradients.elementwise import activated
from xtac.dialects.gradients.indexing import placed, spaced
from xtac.dialects.gradients.step import Step, expansion, gradient
from xtac.dialects.tensors import Shape
from xtac.dialects.terms.term import Term, matmul, stack
from xtac.dialects.tfl.windows import Sweep, sweeps


def _options(axes: Sequence[Sweep], padding: str = "VALID") -> dict[str, Any]:
    return {"padding": padding, "stride_h": axes[0].stride, "stride_w": axes[1].stride}


def _no_bias(x: Term, channels: int) -> Term:
    return x.like(np.zeros(channels))  # LiteRT's CONV_2D needs one.


def _padded(x: Term, axes: Sequence[Sweep]) -> Term:
    """Return just the positions that the windows cover, with zeros outside the image."""
    amounts = [
        (a.before, a.covered - a.before - n) for a, n in zip(axes, x.shape[1:3], strict=True)
    ]
    return x.pad([(0, 0), *amounts, (0, 0)])


def convolve(x: Term, weights: Term, axes: Sequence[Sweep], *, depthwise: bool = False) -> Term:
    """CONV_2D or DEPTHWISE_CONV_2D, with any padding."""
    sizes = zip(x.shape[1:3], axes, strict=True)
    same = all(a == Sweep.of("SAME", n, a.taps, a.stride, a.dilation) for n, a in sizes)
    options = _options(axes, "SAME" if same else "VALID")
    options |= {"dilation_h_factor": axes[0].dilation, "dilation_w_factor": axes[1].dilation}
    channels = weights.shape[3 if depthwise else 0]
    if depthwise:
        options["depth_multiplier"] = channels // x.shape[3]
    operands = [x if same else _padded(x, axes), weights, _no_bias(x, channels)]
    shape = (x.shape[0], axes[0].outputs, axes[1].outputs, channels)
    return x.graph.emit("DepthwiseConv2D" if depthwise else "Conv2D", operands, shape, **options)


@dataclass(frozen=True)
class Convolution:
    """The three sides of y = convolve(x, weights), where `image` is the shape of x."""

    image: Shape
    filter: Shape
    axes: Sequence[Sweep]
    padding: str
    depthwise: bool = False

    @property
    def groups(self) -> int:
        return self.image[3] // self.filter[3]

    def input_cotangent(self, g: Term, weights: Term) -> Term:
        (units, *window, depth), axes = self.filter, self.axes
        strided = any(a.stride > 1 for a in axes)
        plain = not self.depthwise and self.groups == 1 and all(a.dilation == 1 for a in axes)
        if strided and plain and all(a.taps >= a.stride for a in axes):
            operands = [g.graph.ints(self.image), weights.transpose([3, 1, 2, 0]), g]
            options = _options(axes, self.padding)
            return g.graph.emit("TransposeConv", operands, self.image, g.kind, **options)
        if not self.depthwise:
            grouped = weights.reshape(
                [self.groups, units // self.groups, window[0] * window[1], depth]
            )
            weights = grouped.transpose([0, 3, 2, 1]).reshape([self.image[3], *window, -1])
        if strided and window == [1, 1] and not self.depthwise:
            dense = convolve(g, weights, [Sweep.of("SAME", a.outputs, 1) for a in axes])
            rows, columns = (range(0, a.covered, a.stride) for a in axes)
            return placed(
                dense, [range(self.image[0]), rows, columns, range(self.image[3])], self.image
            )
        # Otherwise: spread the cotangent out by the stride, and sweep the mirrored filter over it.
        back = [
            Sweep(n, a.taps, 1, a.dilation, (a.taps - 1) * a.dilation - a.before)
            for n, a in zip(self.image[1:3], axes, strict=True)
        ]
        spread = spaced(spaced(g, 1, axes[0].stride), 2, axes[1].stride)
        result = convolve(spread, weights.reverse(1).reverse(2), back, depthwise=self.depthwise)
        if result.shape == self.image:
            return result
        return result.reshape([-1, depth // self.image[3]]).sum(1).reshape(self.image)

    def filter_cotangent(self, g: Term, x: Term) -> Term:
        """Sweep the cotangent over the image as a filter, with stride and dilation exchanged."""
        (batch, *_, channels), (units, *window, depth) = self.image, self.filter
        x = _padded(x, self.axes)
        if window == [1, 1] and not self.depthwise and self.groups == 1:
            x = x[:, :: self.axes[0].stride, :: self.axes[1].stride].reshape([-1, depth])
            return matmul(g.reshape([-1, units]), x, adj_x=True).reshape(self.filter)
        axes = [Sweep(a.taps, a.outputs, a.dilation, a.stride, 0) for a in self.axes]
        if self.depthwise:  # The batch joins the channels, and is summed afterwards.
            x, g = (t.transpose([1, 2, 0, 3]).reshape([1, *t.shape[1:3], -1]) for t in (x, g))
            each = convolve(x, g, axes, depthwise=True)
            return each.reshape([*window, batch, depth]).sum(2).reshape(self.filter)
        size = x.shape[1:3]
        x = x.reshape([batch, size[0] * size[1], channels // depth, depth]).transpose([3, 1, 2, 0])
        swept = convolve(x.reshape([depth, *size, -1]), g.transpose([3, 1, 2, 0]), axes)
        return swept.transpose([3, 1, 2, 0])


def _bias_cotangent(step: Step) -> Term:
    return step.g.sum(range(step.g.rank - 1)).reshape(step.x.shape)


@gradient("tfl.conv_2d tfl.depthwise_conv_2d")
def _convolution(step: Step) -> Term:
    op, (x, weights, *_) = step.op, step.operands
    assert isinstance(op, tfl.Convolution)
    axes = sweeps(op, x.shape[1:3], weights.shape[1:3])
    sides = Convolution(
        x.shape, weights.shape, axes, op.padding, isinstance(op, tfl.DepthwiseConv2DOp)
    )
    if step.wrt == 0:
        return sides.input_cotangent(step.g, weights)
    return sides.filter_cotangent(step.g, x) if step.wrt == 1 else _bias_cotangent(step)


@gradient("tfl.transpose_conv")
def _transpose_convolution(step: Step) -> Term:
    """It is the input cotangent of a convolution from its result to its input."""
    op, g, (_, weights, x, *_) = step.op, step.g, step.operands
    assert isinstance(op, tfl.TransposeConvOp)
    if step.wrt == 3:
        return _bias_cotangent(step)
    found = zip(sweeps(op, g.shape[1:3], weights.shape[1:3]), x.shape[1:3], strict=True)
    axes = [a._replace(outputs=n) for a, n in found]
    if step.wrt == 2:
        return convolve(g, weights.transpose([3, 1, 2, 0]), axes)
    filter = (weights.shape[3], *weights.shape[1:3], weights.shape[0])
    sides = Convolution(g.shape, filter, axes, op.padding)
    return sides.filter_cotangent(x, g).transpose([3, 1, 2, 0])


@expansion("tfl.conv_3d")
def _convolution_3d(op: tfl.Conv3DOp, x: Term, weights: Term, bias: Term) -> Term:
    """One 2-D convolution, of all the frames that a window covers, laid along the channels."""
    depth, *axes = sweeps(op, x.shape[1:4], weights.shape[:3])
    x = x.pad_along(1, depth.before, depth.covered - depth.before - x.shape[1])
    frames = stack([x[:, depth.tap(i)] for i in range(depth.taps)], 4)
    flat = weights.transpose([4, 1, 2, 0, 3]).reshape([weights.shape[4], *weights.shape[1:3], -1])
    y = convolve(frames.reshape([-1, *x.shape[2:4], flat.shape[3]]), flat, axes)
    y = activated(op.fused_activation_function, y if bias.is_absent else y + bias)
    return y.reshape([x.shape[0], depth.outputs, *y.shape[1:]])


@expansion("tfl.conv_3d_transpose")
def _transpose_3d(
    op: tfl.Conv3DTransposeOp, size: Term, weights: Term, x: Term, bias: Term
) -> Term:
    """The sum of a 2-D transposed convolution for each layer of the filter."""
    batch, frames, *image = shape = size.ints()
    depth, *axes = sweeps(op, shape[1:4], weights.shape[:3])
    filter = (weights.shape[4], *weights.shape[1:4])
    sides = Convolution((batch * depth.outputs, *image), filter, axes, op.padding)
    total = None
    for i in range(depth.taps):
        part = sides.input_cotangent(x.reshape([-1, *x.shape[2:]]), weights[i].move_axis(3, 0))
        part = spaced(part.reshape([batch, depth.outputs, -1]), 1, depth.stride)
        start = i * depth.dilation - depth.before
        part = part.pad_along(1, start, frames - start - part.shape[1])
        total = part if total is None else total + part
    assert total is not None
    y = total.reshape(shape)
    return activated(op.fused_activation_function, y if bias.is_absent else y + bias)
