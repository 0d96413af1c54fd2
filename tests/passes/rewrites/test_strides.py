import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from support.ethos_u_families import strided, upsampled
from support.exactness import assert_exact, integers, shapes
from support.graphs import build, quantized, tensor
from support.rules import apply_rule, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites import strides

I8 = quantized(0.05, 3)
CONVOLUTIONS = [tfl.Conv2DOp, tfl.DepthwiseConv2DOp]
elements = st.just("float32") | integers
paddings = st.sampled_from(["SAME", "VALID"])
images = shapes(4, 4).map(lambda s: (min(s[0], 2), s[1] + 9, s[2] + 9, s[3]))
steps = shapes(2, 2).filter(lambda pair: max(pair) > 1)


@seeded
@given(shapes(4, 4, 4), shapes(2, 2, 7), shapes(2, 2), paddings, elements, st.data())
def test_transpose_conv_as_convolutions(shape, size, step, padding, of, data):
    options = {
        "short": [data.draw(st.integers(0, s - 1)) * (padding == "SAME") for s in step],
        "has_bias": data.draw(st.booleans()),
        "per_channel": data.draw(st.booleans()),
        "fused_activation_function": data.draw(st.sampled_from(["NONE", "RELU", "RELU6"])),
    }
    module = upsampled(shape, size, step, padding, of, **options)
    # The two kernels add the same products, but may round a near tie differently.
    assert_exact(strides.transpose_conv_is_convolutions, module, off_by_one=0.01)


@seeded
@given(shapes(4, 4, 4), shapes(2, 2, 4), shapes(2, 2), elements, st.data())
def test_same_transpose_conv_as_a_crop(shape, more, step, of, data):
    size = [s + n - 1 for s, n in zip(step, more, strict=True)]
    short = [data.draw(st.integers(0, s - 1)) for s in step]
    module = upsampled(shape, size, step, "SAME", of, short=short)
    assert_exact(strides.same_transpose_conv_is_cropped, module)


def test_a_filter_that_leaves_gaps_is_not_cropped():
    module = upsampled((1, 2, 2, 1), (1, 1), (3, 3), "SAME", "float32")
    reason = apply_rule(strides.same_transpose_conv_is_cropped, module)
    assert reason == "the filter is smaller than the stride"


@seeded
@given(st.sampled_from(CONVOLUTIONS), images, shapes(2, 2), steps, elements, st.integers(1, 2))
def test_same_padding_as_pad(kind, shape, size, step, of, dilation):
    module = strided(kind, shape, size, step, "SAME", of, dilation)
    assert_exact(strides.same_padding_is_pad, module)


@seeded
@given(
    st.sampled_from([*CONVOLUTIONS, tfl.MaxPool2DOp, tfl.AveragePool2DOp]),
    *(images, shapes(2, 2), steps, paddings, elements, st.integers(1, 2)),
)
def test_strides_as_slices(kind, shape, size, step, padding, of, dilation):
    assert_exact(strides.stride_is_slice, strided(kind, shape, size, step, padding, of, dilation))


def sliced(shape, begin, step, of=I8):
    def body(b, x):
        return b.op(tfl.StridedSliceOp, x, *map(b.ints, (begin, shape, step)), end_mask=31)

    return build(body, tensor(*shape, of=of))


@seeded
@given(shapes(1, 5, 6), elements, st.data())
def test_strides_along_the_width(shape, of, data):
    begin = [data.draw(st.integers(0, n - 1)) for n in shape]
    step = [data.draw(st.integers(1, 3)) for _ in shape]
    assume(step[-1] > 1 and shape[-1] > 1)
    assert_exact(strides.stride_along_width, sliced(shape, begin, step, of))


def gathered(shape, indices, axis, of=I8):
    def body(b, x):
        y = b.op(tfl.GatherOp, x, b.ints(indices), axis=axis)
        return b.op(tfl.MaximumOp, y, y)

    return build(body, tensor(*shape, of=of))


@seeded
@given(shapes(1, 4, 9), elements, st.data())
def test_constant_gathers_as_slices(shape, of, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    indices = data.draw(st.lists(st.integers(0, shape[axis] - 1), min_size=1, max_size=12))
    assert_exact(strides.constant_gather_is_slices, gathered(shape, indices, axis, of))


IMAGE = (1, 8, 8, 2)


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            strides.transpose_conv_is_convolutions,
            upsampled(IMAGE, (3, 3), (3, 3), "SAME", I8, fused_activation_function="TANH"),
            "it applies TANH",
        ),
        (
            strides.same_padding_is_pad,
            strided(tfl.Conv2DOp, IMAGE, (3, 3), (2, 2), "VALID", I8),
            "it is not strided with SAME padding",
        ),
        (
            strides.stride_is_slice,
            strided(tfl.MaxPool2DOp, IMAGE, (3, 3), (1, 1), "SAME", I8),
            "it has no stride",
        ),
        (
            strides.stride_along_width,
            sliced(IMAGE, [0] * 4, [1, 1, 2, 1]),
            "no other axis has a stride",
        ),
        (
            strides.stride_along_width,
            sliced([4], [3], [-2]),
            "the result is empty, or a stride is negative",
        ),
        (strides.constant_gather_is_slices, gathered([4], [4], 0), "an index is out of range"),
        (
            strides.constant_gather_is_slices,
            gathered([4], [0] * 65, 0),
            "the indices form 65 runs; the limit is 64",
        ),
    ],
)
def test_why_it_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
