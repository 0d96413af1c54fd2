"""Rules for layers that enlarge an image, or follow that, as convolutions of the small image."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import activated
from xtac.passes.rewrites.decompose.strides import (
    require_sizes_that_agree,
    transpose_conv_is_convolutions,
)
from xtac.passes.rewrites.reasoning.infinities import (
    OTHER_INFINITIES,
    is_finite_or_disputed,
    require_room_for_parts,
)
from xtac.passes.rewrites.reasoning.moves import moves_to
from xtac.passes.rewrites.reasoning.overflow import require_finite_sums
from xtac.passes.rewrites.reasoning.shapes import fixed_shape
from xtac.passes.rewrites.reasoning.window_geometry import crop_or_pad, in_blocks, same_start
from xtac.passes.rewrites.simplify.affine import held
from xtac.passes.rewrites.speed.layers import gain, is_pointwise, joint_filter, parameters

_LARGEST_FACTOR = 4


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL, any_shape=True)
def resize_comes_last(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(resize(x), w) = resize(conv(x, w)), for a 1x1 filter"""
    resize = b.match(op.input, tfl.Resize, sole_reader=True)
    if not is_pointwise(op) or facts(resize.input).size >= facts(op.input).size:
        return Declined("it is not a 1x1 convolution of an enlarged image")
    if {facts(x).kind for x in (op.input, op.filter)} != {"float32"}:
        return Declined("it is not float32")
    if isinstance(resize, tfl.ResizeBilinearOp) and op.fused_activation_function != "NONE":
        return Declined("the activation has to follow the interpolation")
    if not is_finite_or_disputed(b, resize.input):
        return Declined(OTHER_INFINITIES)
    (small,) = b.like(op, resize.input, op.filter, op.bias)
    return b.like(resize, small, resize.size)[0]


class _Enlarged(NamedTuple):
    """Each pixel of `image` became a block of `factor` by `factor`, by copies or by `layer`."""

    image: Value
    factor: int
    layer: tfl.TransposeConvOp | None = None


@rewrite(tfl.Conv2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL, early=True)
def enlarging_joins_convolution(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """conv(concat(enlarge(x), y), w) = interleaved conv(x, sums of w) + conv(y, the rest of w)"""
    joined, parts = op.input.owner, [op.input]
    if isinstance(joined, tfl.ConcatenationOp) and joined.axis in (-1, 3):
        b.match(op.input, tfl.ConcatenationOp, fused_activation_function="NONE", sole_reader=True)
        parts = [*joined.values]
    index, enlarged = next(((i, e) for i, e in enumerate(map(_enlarged, parts)) if e), (0, None))
    if enlarged is None:
        return Declined("the operand is not enlarged by a small whole factor")
    weights, bias = parameters(op)
    steps = {op.stride_h, op.stride_w, op.dilation_h_factor, op.dilation_w_factor}
    if steps != {1} or not weights.shape[1] * weights.shape[2] % 2:
        return Declined("the filter is not odd and dense, with stride 1")
    if ranked_shape(op.input)[:3] != ranked_shape(op.output)[:3]:
        return Declined("it does not keep the size of the image")
    if not is_finite_or_disputed(b, enlarged.image):
        return Declined(OTHER_INFINITIES)
    shares = np.split(weights, np.cumsum([ranked_shape(x)[3] for x in parts])[:-1], 3)
    share, others = shares.pop(index), [*parts[:index], *parts[index + 1 :]]
    if enlarged.layer or not is_pointwise(op):  # Joined terms lose the NaN of inf - inf.
        require_finite_sums(b, parts[index], max(gain(share), 1))
    activation = op.fused_activation_function
    if not others:
        return _interleaved(b, enlarged, share, bias, activation)
    require_room_for_parts(b)
    rest = b.constant(np.concatenate(shares, 3)), b.constant(np.zeros_like(bias))
    (plain,) = b.like(op, b.concatenation(others, 3), *rest, fused_activation_function="NONE")
    return activated(b, b.op(tfl.AddOp, _interleaved(b, enlarged, share, bias), plain), activation)


def _enlarged(x: Value) -> _Enlarged | None:
    op, shape = x.owner, ranked_shape(x)
    if not x.has_one_use() or is_mutable(x) or DYNAMIC in shape[1:]:
        return None
    if isinstance(op, tfl.TransposeConvOp):
        factor, given = op.stride_h, ranked_shape(op.input)
        is_blocks = {*ranked_shape(op.weights)[1:3], op.stride_w} == {factor}
        is_plain = op.fused_activation_function == "NONE" and not is_mutable(op.input)
        is_whole = shape[:3] == (given[0], given[1] * factor, given[2] * factor)
        suits = is_blocks and is_plain and is_whole and factor <= _LARGEST_FACTOR
        return _Enlarged(op.input, factor, op) if suits else None
    for moves in moves_to(x):
        batch, height, width, depth = shape
        for factor in range(2, _LARGEST_FACTOR + 1):
            is_smaller = facts(moves.source).size * factor**2 == facts(x).size
            small = (batch, height // factor, width // factor, depth)
            if is_smaller and facts(moves.source).shape == small:
                each = np.arange(facts(moves.source).size).reshape(abs(batch), *small[1:])
                if np.array_equal(moves.places(), each.repeat(factor, 1).repeat(factor, 2)):
                    return _Enlarged(moves.source, factor)
    return None


def _interleaved(
    b: Builder, enlarged: _Enlarged, weights: Array, bias: Array, activation: str = "NONE"
) -> Value:
    """Make one convolution of the small image for each place in a block, and join them."""
    x, factor, blocks = enlarged.image, enlarged.factor, None
    if enlarged.layer:
        blocks, shift = parameters(enlarged.layer)
        if shift.any():  # A channel of ones carries it, so the padding gets none.
            x = b.pad(x, [(0, 0), (0, 0), (0, 0), (0, 1)])
            x = b.op(tfl.AddOp, x, b.constant(np.eye(ranked_shape(x)[3])[-1], "float32"))
            column = np.broadcast_to(shift.reshape(-1, 1, 1, 1), (*blocks.shape[:3], 1))
            blocks = np.concatenate([blocks, column], 3)
    count, tall, wide, _ = weights.shape
    made: dict[object, Value] = {}
    pixels = []
    for row, column in np.ndindex(factor, factor):
        # For each tap: which pixel of the small image it meets, and where in that one's block.
        down, y = np.divmod(np.arange(tall) + row - tall // 2, factor)
        across, z = np.divmod(np.arange(wide) + column - wide // 2, factor)
        key = (row, column) if enlarged.layer else (*down, *across)
        if key not in made:
            filter = np.zeros((count, np.ptp(down) + 1, np.ptp(across) + 1, ranked_shape(x)[3]))
            for i, j in np.ndindex(tall, wide):
                tap = weights[:, i, j].astype(float)
                tap = tap if blocks is None else tap @ blocks[:, y[i], z[j]]
                filter[:, down[i] - down[0], across[j] - across[0]] += tap
            border = [(0, 0), (-down[0], down[-1]), (-across[0], across[-1]), (0, 0)]
            stored = held(b, filter) if blocks is None else joint_filter(b, filter)
            operands = b.pad(x, border), stored, b.constant(bias)
            made[key] = b.op(
                tfl.Conv2DOp, *operands, padding="VALID", fused_activation_function=activation
            )
        pixels.append(made[key])
    return in_blocks(b, pixels, factor, factor)


@rewrite(tfl.TransposeConvOp, use=Use.SPEED, kind=Kind.ROUNDING)
def each_phase_is_convolution(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(x, w, s)[s * i + p] = conv(x, the taps of w that reach p)[i], for each p"""
    weights, bias = _strided_parameters(op)
    shape, strides = fixed_shape(op.output), (op.stride_h, op.stride_w)
    if np.less(weights.shape[1:3], strides).any():
        return Declined("no tap reaches some phase")
    if (clamp := op.fused_activation_function) not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        return Declined("the fused activation is not a clamp")
    axes = [*zip(shape[1:3], weights.shape[1:3], strides, strict=True)]
    cropped = [-same_start(n, taps, step, 1) * (op.padding == "SAME") for n, taps, step in axes]
    blocks, shared, pixels = -(np.negative(shape[1:3]) // strides), b.constant(bias), []
    for phase in np.ndindex(strides):
        ahead, first = np.divmod(np.add(phase, cropped), strides)
        taps = weights[:, first[0] :: strides[0], first[1] :: strides[1]][:, ::-1, ::-1]
        reach = np.subtract(taps.shape[1:3], 1)
        image = crop_or_pad(b, op.input, (ahead - reach).tolist(), (blocks + reach).tolist())
        if image is None:
            return Declined("a phase reads only padding")
        operands = image, b.constant(taps.copy()), shared
        pixels.append(
            b.op(tfl.Conv2DOp, *operands, padding="VALID", fused_activation_function=clamp)
        )
    return b.slice(in_blocks(b, pixels, *strides), (0, 0, 0, 0), shape)


@rewrite(tfl.TransposeConvOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def each_phase_is_channels(op: tfl.TransposeConvOp, b: Builder) -> Outcome:
    """transpose_conv(x, w, s) = interleaved conv(x, the phases of one row, as its channels)"""
    _strided_parameters(op)
    return transpose_conv_is_convolutions(op, b)


def _strided_parameters(op: tfl.TransposeConvOp) -> tuple[Array, Array]:
    weights, bias = parameters(op)
    require_sizes_that_agree(op)
    if not 1 < op.stride_h * op.stride_w <= _LARGEST_FACTOR**2:
        raise Unknown(f"it does not have 2 to {_LARGEST_FACTOR**2} phases")
    if not np.isfinite(weights).all():
        raise Unknown("a weight is not finite, and would meet the padding")
    return weights, bias
