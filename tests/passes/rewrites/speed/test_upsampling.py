import numpy as np
import pytest

from support.float_layers import conv, halved
from support.graphs import build, noise, ranged, tensor
from support.rules import apply_rule, assert_preserves, op_names
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.speed.upsampling import (
    each_phase_is_channels,
    each_phase_is_convolution,
    enlarging_joins_convolution,
    resize_comes_last,
)

NEAREST, BILINEAR = tfl.ResizeNearestNeighborOp, tfl.ResizeBilinearOp


def resized(kind=NEAREST, size=(6, 8), **options):
    return lambda b, x: b.op(kind, x, b.ints(size), **options)


def repeated(b, x):
    """As Keras spells UpSampling2D."""
    n, h, w, c = facts(x).shape
    x = b.op(tfl.TileOp, b.reshape(x, (n, h, 1, w, c)), b.ints([1, 1, 2, 1, 1]))
    x = b.op(tfl.TileOp, b.reshape(x, (n, 2 * h, w, 1, c)), b.ints([1, 1, 1, 2, 1]))
    return b.reshape(x, (n, 2 * h, 2 * w, c))


def in_blocks(factor, bias=1, taps=None):
    def enlarge(b, x):
        weights = b.constant(noise((3, *[taps or factor] * 2, 2), "float32"))
        operands = weights, x, b.constant(bias * noise(3, "float32"))
        shape, steps = b.ints([1, 3 * factor, 4 * factor, 3]), dict.fromkeys(STRIDES, factor)
        return b.op(tfl.TransposeConvOp, shape, *operands, padding="SAME", **steps)

    return enlarge


STRIDES = ("stride_h", "stride_w")


def model(enlarge, window=(3, 3), batch=1, joined=False, first=halved, **options):
    def body(b, x, *y):
        large = enlarge(b, first(b, x))
        return conv(b, b.concatenation([*y, large, *y], 3), 5, window, **options)

    return build(body, tensor(batch, 3, 4, 2), *[tensor(batch, 6, 8, 3)] * joined)


@pytest.mark.parametrize(
    ("enlarge", "options", "convolutions"),
    [
        (resized(), {"batch": 2, "fused_activation_function": "RELU"}, 4),
        (resized(half_pixel_centers=True), {"window": (1, 1)}, 1),
        (resized(size=(9, 12)), {"window": (5, 1)}, 3),
        (resized(size=(12, 16)), {}, 9),
        (repeated, {"batch": -1, "joined": True, "fused_activation_function": "RELU6"}, 5),
        (in_blocks(2), {"joined": True}, 5),
        (in_blocks(4, bias=0), {}, 16),
    ],
)
def test_the_small_image_is_convolved(enlarge, options, convolutions):
    module = ranged(model(enlarge, **options), -1e30, 1e30)
    assert_preserves(enlarging_joins_convolution, module)
    assert op_names(module).count("conv_2d") == convolutions
    assert not {"resize_nearest_neighbor", "tile", "transpose_conv"} & {*op_names(module)}


@pytest.mark.parametrize(
    ("enlarge", "options"),
    [
        (resized(BILINEAR, (7, 9), align_corners=True), {"batch": -1}),
        (resized(BILINEAR, half_pixel_centers=True), {}),
        (resized(NEAREST, (5, 11)), {"fused_activation_function": "RELU"}),
    ],
)
def test_the_resize_comes_last(enlarge, options):
    module = model(enlarge, (1, 1), **options)
    assert_preserves(resize_comes_last, module)
    assert op_names(module)[-1].startswith("resize")


@pytest.mark.parametrize(("enlarge", "window"), [(resized(), (3, 3)), (in_blocks(2), (1, 1))])
def test_terms_that_can_be_infinite_are_not_joined(enlarge, window):
    reason = apply_rule(enlarging_joins_convolution, model(enlarge, window))
    assert "would treat an infinity otherwise" in reason


def test_one_tap_on_copied_pixels_joins_no_terms():
    assert_preserves(enlarging_joins_convolution, model(resized(), (1, 1), joined=True))


NOT_ENLARGED = "the operand is not enlarged by a small whole factor"
NOT_POINTWISE = "it is not a 1x1 convolution of an enlarged image"


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (model(resized(BILINEAR)), NOT_ENLARGED),
        (model(resized(size=(12, 16), align_corners=True)), NOT_ENLARGED),
        (model(lambda b, x: b.op(tfl.TileOp, x, b.ints([1, 2, 2, 1]))), NOT_ENLARGED),
        (model(in_blocks(2, taps=3)), NOT_ENLARGED),
        (model(resized(), (2, 3)), "the filter is not odd and dense, with stride 1"),
        (model(resized(), padding="VALID"), "it does not keep the size of the image"),
        (
            model(resized(), first=lambda b, x: x),
            "the new sums would treat an infinity otherwise; --input-range can rule that out",
        ),
    ],
)
def test_enlarging_declines(module, reason):
    assert apply_rule(enlarging_joins_convolution, module) == reason


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (model(resized(), joined=True), "a part of the sum could overflow fp16"),
        (model(in_blocks(2)), "the products of two weights could vanish in fp16"),
    ],
)
def test_enlarging_declines_in_float16(module, reason):
    assert (
        apply_rule(enlarging_joins_convolution, ranged(module), precision=Precision.FP16) == reason
    )


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (model(resized(BILINEAR)), NOT_POINTWISE),
        (model(resized(BILINEAR, (2, 2)), (1, 1)), NOT_POINTWISE),
        (
            model(resized(BILINEAR), (1, 1), fused_activation_function="RELU"),
            "the activation has to follow the interpolation",
        ),
    ],
)
def test_the_resize_stays(module, reason):
    assert apply_rule(resize_comes_last, module) == reason


def transposed(taps, strides, size, padding="SAME", weight=1, **options):
    def body(b, x):
        weights = b.constant(weight * noise((3, *taps, 2), "float32"))
        operands = b.ints([2, *size, 3]), weights, x, b.constant(noise(3, "float32"))
        steps = dict(zip(STRIDES, strides, strict=True))
        return b.op(tfl.TransposeConvOp, *operands, padding=padding, **steps, **options)

    return build(body, tensor(2, 3, 4, 2))


@pytest.mark.parametrize(
    ("rule", "module"),
    [
        (each_phase_is_convolution, transposed((3, 3), (2, 2), (6, 8))),
        (each_phase_is_convolution, transposed((4, 5), (2, 2), (5, 7))),
        (each_phase_is_convolution, transposed((3, 7), (2, 3), (8, 16), "VALID")),
        (
            each_phase_is_convolution,
            transposed((1, 8), (1, 4), (3, 16), fused_activation_function="RELU"),
        ),
        (each_phase_is_channels, transposed((4, 2), (2, 2), (6, 8))),
    ],
)
def test_a_transposed_convolution_becomes_plain_ones(rule, module):
    assert_preserves(rule, module)
    assert "transpose_conv" not in op_names(module)


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            each_phase_is_convolution,
            transposed((1, 2), (2, 2), (6, 8)),
            "no tap reaches some phase",
        ),
        (
            each_phase_is_convolution,
            transposed((3, 3), (2, 2), (6, 8), weight=np.inf),
            "a weight is not finite, and would meet the padding",
        ),
        (
            each_phase_is_channels,
            transposed((3, 3), (1, 1), (3, 4)),
            "it does not have 2 to 16 phases",
        ),
    ],
)
def test_a_transposed_convolution_stays(rule, module, reason):
    assert apply_rule(rule, module) == reason
