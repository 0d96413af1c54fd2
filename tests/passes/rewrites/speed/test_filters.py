import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from support.graphs import build, noise, quantized, ranged, run, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.speed import filters
from xtac.passes.rewrites.speed.winograd import nearly_winograd_rows, winograd_rows

I8, U8 = quantized(0.05, -7), quantized(0.05, 120, signed=False)
CONV, DEPTHWISE = tfl.Conv2DOp, tfl.DepthwiseConv2DOp
paddings = st.sampled_from(["SAME", "VALID"])
activations = st.sampled_from(["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
borders = st.none() | st.tuples(*[st.integers(0, 3)] * 4)


def convolved(kind, image, filter, of="float32", border=None, half=False, bias=True, **options):
    """`border` is the top, bottom, left and right of a PAD before it."""
    axis = 0 if kind is CONV else 3
    count = filter[axis]

    def body(b, x):
        result = None
        if of == "float32":
            w = b.dequantize(b.constant(noise(filter, "float16" if half else "float32", 1)))
            offsets = b.constant(noise((count,), "float32", 2))
        else:
            scales = np.linspace(0.01, 0.02, count) if of is I8 else 2**-6
            held = quantized(scales, axis=axis) if of is I8 else quantized(scales, 99, signed=False)
            w = b.constant(noise(filter, "int8" if of is I8 else "uint8", 1), held)
            sums = quantized(0.05 * scales, bits=32, axis=0 if of is I8 else None)
            offsets = b.constant(np.arange(count) * 100, sums)
            result = quantized(0.5, 3, signed=of is I8)
        if border:
            x = b.pad(x, [(0, 0), border[:2], border[2:], (0, 0)])
        return b.op(kind, x, w, *[offsets] * bias, element=result, **options)

    return build(body, tensor(*image, of=of))


def assert_exact(rule, module):
    before = run(module)
    assert_preserves(rule, module)
    assert before[0].dtype.kind == "f" or np.array_equal(before[0], run(module)[0])


@seeded
@given(
    st.sampled_from([CONV, DEPTHWISE]),
    st.sampled_from([(7, 7), (31, 1), (1, 27), (2, 28), (9, 9), (6, 5)]),
    st.tuples(*[st.integers(1, 2)] * 5),
    *(paddings, activations, borders, st.booleans(), st.sampled_from([2, -1]), st.integers(0, 5)),
)
def test_bands(kind, size, small, padding, activation, border, half, batch, spare):
    stride_h, stride_w, dilation_h, dilation_w, multiplier = small
    image = (batch, size[0] * dilation_h + spare, size[1] * dilation_w + spare // 2, 3)
    options = {"stride_h": stride_h, "stride_w": stride_w, "padding": padding}
    options |= {"dilation_h_factor": dilation_h, "dilation_w_factor": dilation_w}
    options |= {"depth_multiplier": multiplier} if kind is DEPTHWISE else {}
    filter = (3 * multiplier, *size, 1) if kind is CONV else (1, *size, 3 * multiplier)
    module = convolved(
        kind,
        image,
        filter,
        border=border,
        half=half,
        fused_activation_function=activation,
        **options,
    )
    assert_preserves(filters.large_filter_is_sum_of_bands, module)


def test_bands_are_not_for_float16():
    module = convolved(DEPTHWISE, (1, 9, 9, 4), (1, 7, 7, 4), fused_activation_function="RELU6")
    reason = apply_rule(filters.large_filter_is_sum_of_bands, module, precision=Precision.FP16)
    assert reason == "a part of the sum could overflow fp16"


def test_a_band_that_reads_only_padding_is_left_out():
    module = convolved(DEPTHWISE, (1, 2, 9, 4), (1, 7, 7, 4), padding="SAME")
    assert_preserves(filters.large_filter_is_sum_of_bands, module)
    assert op_names(module).count("depthwise_conv_2d") == 2


@pytest.mark.parametrize(
    "rule", [filters.stride_is_space_to_depth, filters.stride_folds_into_channels]
)
@seeded
@given(
    st.sampled_from(["float32", I8, U8]),
    st.tuples(*[st.integers(0, 4)] * 4),
    *(
        st.integers(2, 4),
        st.integers(1, 3),
        paddings,
        activations,
        borders,
        st.sampled_from([2, -1]),
    ),
)
def test_strides(rule, of, spare, stride, depth, padding, activation, border, batch):
    size = (stride + spare[0], stride + spare[1])
    image = (batch, size[0] + 2 * spare[2] + 1, size[1] + 3 * spare[3], depth)
    options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
    module = convolved(CONV, image, (5, *size, depth), of, border, padding=padding, **options)
    assert_exact(rule, ranged(module, -1e6, 1e6))


@seeded
@given(
    st.sampled_from([CONV, DEPTHWISE]),
    st.sampled_from(["float32", I8, U8]),
    *(st.integers(2, 5), st.integers(1, 2), st.integers(5, 9)),
)
def test_padding_folds(kind, of, size, stride, length):
    total = max((-(-length // stride) - 1) * stride + size - length, 0)
    assume(total)
    border = (total // 2, total - total // 2) * 2
    options = {"stride_h": stride, "stride_w": stride, "padding": "VALID"}
    filter = (2 if kind is CONV else 1, size, size, 2)
    module = convolved(kind, (1, length, length, 2), filter, of, border, **options)
    assert_exact(filters.pad_folds_into_convolution, module)
    assert len(op_names(module)) == 1


@seeded
@given(st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_spelling_out(multiplier, depth, bias):
    filter = (1, 2, 2, depth * multiplier)
    module = convolved(DEPTHWISE, (1, 4, 4, depth), filter, bias=bias, depth_multiplier=0)
    # LiteRT's own kernel needs a bias, so what adding one computes is compared with a sum.
    if bias:
        assert_preserves(filters.spell_out_convolution, module)
    else:
        assert apply_rule(filters.spell_out_convolution, module) is None
        x = noise((1, 4, 4, depth), "float32").repeat(multiplier, 3)
        windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2))
        wanted = np.einsum("nhwcij,ijc->nhwc", windows, noise(filter, "float32", 1)[0])
        assert np.allclose(run(module)[0][:, :3, :3], wanted, atol=1e-5)
    op = module.body.block.first_op.body.block.last_op.prev_op
    assert (op.depth_multiplier, op.bias.type) == (multiplier, tensor(depth * multiplier))


def pooled(kind, window, stride, of="float32", **options):
    sizes = {
        "filter_height": window,
        "filter_width": window,
        "stride_h": stride,
        "stride_w": stride,
    }
    return build(lambda b, x: b.op(kind, x, **sizes, **options), tensor(2, 11, 8, 3, of=of))


@seeded
@given(st.integers(1, 3), st.integers(1, 3), paddings, activations, st.booleans())
def test_sparse_pools(window, gap, padding, activation, is_max):
    kind = tfl.MaxPool2DOp if is_max and window == 1 else tfl.AveragePool2DOp
    options = {
        "padding": padding if window == 1 else "VALID",
        "fused_activation_function": activation,
    }
    module = pooled(kind, window, window + gap, **options)
    module = ranged(module, -np.inf, np.inf) if kind is tfl.MaxPool2DOp else module
    assert_preserves(filters.sparse_pool_is_depthwise, module)


@seeded
@given(
    st.tuples(st.sampled_from([1, 2, -1]), st.integers(3, 13), st.integers(4, 9)),
    *(st.integers(1, 4), st.integers(1, 2), st.integers(1, 2), paddings, activations, borders),
)
def test_winograd(image, width, stride, groups, padding, activation, border):
    options = {"stride_w": stride, "padding": padding, "fused_activation_function": activation}
    module = convolved(CONV, (*image, 16 * groups), (18, 3, width, 16), border=border, **options)
    rule = winograd_rows if activation == "NONE" else nearly_winograd_rows
    assert_preserves(rule, ranged(module, -4096, 4096))


def wide(**options):
    return convolved(CONV, (1, 8, 8, 16), (16, 3, 3, 16), **options)


def test_winograd_is_not_for_float16():
    reason = apply_rule(winograd_rows, ranged(wide()), precision=Precision.FP16)
    assert reason == "the sums cancel too much for fp16"


@pytest.mark.parametrize("by_bias", [False, True])
def test_winograd_is_not_for_a_layer_that_cancels_an_offset(by_bias):
    weights = noise((16, 3, 3, 16), "float32")
    weights -= weights.mean((1, 2, 3), keepdims=True) * (not by_bias)

    def body(b, x):
        return b.op(CONV, x, b.constant(weights), b.constant(-100 * weights.sum((1, 2, 3))))

    reason = apply_rule(winograd_rows, ranged(build(body, tensor(1, 8, 8, 16)), 0, 255))
    assert reason.startswith("it can cancel an offset")


IMAGE = (1, 9, 9, 4)
STRIDE_2 = {"stride_h": 2, "stride_w": 2}
BANDS, BLOCKS = filters.large_filter_is_sum_of_bands, filters.stride_is_space_to_depth


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (BANDS, convolved(DEPTHWISE, IMAGE, (1, 5, 5, 4)), "the filter has only 25 taps"),
        (BANDS, convolved(CONV, IMAGE, (2, 7, 7, 4)), "the filter reads several channels"),
        (BANDS, convolved(DEPTHWISE, IMAGE, (1, 7, 7, 4), I8), "each band's sum would be rounded"),
        (
            BANDS,
            convolved(DEPTHWISE, (1, -1, 9, 4), (1, 7, 7, 4)),
            "the image's size is not static",
        ),
        (
            BLOCKS,
            convolved(CONV, IMAGE, (2, 3, 3, 4), **STRIDE_2),
            "the filter gains zeros, which would spread an infinity or NaN; "
            "--input-range can rule that out",
        ),
        (
            filters.sparse_pool_is_depthwise,
            pooled(tfl.MaxPool2DOp, 1, 2),
            "an element can be NaN, which the pool drops",
        ),
        (
            winograd_rows,
            ranged(wide(fused_activation_function="RELU6")),
            "its activation could magnify the error; --allow-inexact permits that",
        ),
        (
            winograd_rows,
            wide(),
            "the mixed rows could overflow, or spread NaN; --input-range can rule that out",
        ),
        (BLOCKS, convolved(CONV, IMAGE, (2, 3, 3, 4), stride_w=2), "the two strides differ"),
        (
            BLOCKS,
            convolved(CONV, IMAGE, (2, 1, 1, 4), **STRIDE_2),
            "the filter is smaller than the stride",
        ),
        (
            BLOCKS,
            convolved(CONV, IMAGE, (2, 3, 3, 2), **STRIDE_2),
            "the convolution is grouped or dilated",
        ),
        (
            filters.stride_folds_into_channels,
            convolved(CONV, IMAGE, (2, 3, 3, 4)),
            "the stride is 1",
        ),
        (
            filters.pad_folds_into_convolution,
            convolved(CONV, IMAGE, (2, 3, 3, 4), border=(2, 0, 1, 1), padding="VALID"),
            "the amounts are not those of SAME",
        ),
        (
            filters.spell_out_convolution,
            convolved(CONV, IMAGE, (2, 3, 3, 4)),
            "nothing is left out",
        ),
        (
            filters.sparse_pool_is_depthwise,
            pooled(tfl.MaxPool2DOp, 2, 2),
            "the stride skips no pixel",
        ),
        (
            filters.sparse_pool_is_depthwise,
            pooled(tfl.MaxPool2DOp, 2, 3),
            "the result is not one weighted sum of each window",
        ),
        (
            winograd_rows,
            convolved(CONV, IMAGE, (2, 3, 3, 4)),
            "there are too few channels to pay for mixing the rows",
        ),
        (
            winograd_rows,
            convolved(CONV, IMAGE, (2, 3, 3, 4), I8),
            "it is not float32, with a constant filter",
        ),
        (
            winograd_rows,
            convolved(CONV, (1, 4, 4, 200), (200, 3, 3, 200)),
            "it would add 1440000 bytes to the model",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
