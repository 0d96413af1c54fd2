"""Layers in other forms, with their weights as small as they were."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graphs import build, quantized, tensor, to_tflite
from support.quantized_models import (
    added,
    convolution,
    dense,
    floats,
    halves,
    stored,
    weights,
    widened,
)
from support.rules import apply_rule, assert_preserves, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.quantized import weights as rules
from xtac.passes.rewrites.simplify.folding import fold_constants

few = settings(seeded, max_examples=12)
BITS = st.sampled_from([4, 8])
STRIDES = st.fixed_dictionaries({"stride_h": st.integers(1, 3), "stride_w": st.integers(1, 3)})
BYTES = quantized(0.05, 3)


@few
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), BITS, st.data())
def test_weights_widen_at_rank_4(shape, bits, data):
    axis = data.draw(st.none() | st.integers(0, len(shape) - 1))
    constant = widened(*shape, bits=bits, axis=axis, zero_point=data.draw(st.integers(-2, 2)))
    assert_preserves(rules.weights_widen_at_rank_4, added(constant, *shape))


@pytest.mark.parametrize(
    "module",
    [
        added(widened(3, 4, bits=4), 3, 4),
        convolution(stored(4, 2, 2, 4, bits=4), 1, 3, 3, 4, of=BYTES),
    ],
)
def test_the_first_version_has_the_same_kernel(module):
    assert_preserves(rules.version_is_the_quantizers, module)


def test_unsigned_weights_are_read_as_signed():
    how = {"axis": None, "signed": False}
    assert_preserves(rules.unsigned_weights_are_signed, dense(stored(5, 16, **how), 3, 16))
    layer = convolution(stored(4, 2, 2, 4, zero_point=128, **how), 1, 3, 3, 4)
    assert_preserves(rules.unsigned_weights_are_signed, layer)


@few
@given(st.lists(st.integers(1, 3), min_size=2, max_size=3), BITS)
def test_a_product_keeps_its_axes(rows, bits):
    module = dense(stored(6, 8, bits=bits), *rows, 8, fused_activation_function="RELU")
    assert_preserves(rules.fully_connected_keeps_its_axes, module)


@few
@given(st.sampled_from([2, 4, 6, 9]), st.integers(1, 3), BITS, STRIDES, st.data())
def test_a_point_filter_has_several_taps(depth, groups, bits, strides, data):
    options = {
        "of": data.draw(st.sampled_from(["float32", BYTES])),
        "padding": data.draw(st.sampled_from(["SAME", "VALID"])),
        **strides,
    }
    batch = data.draw(st.sampled_from([-1, 2]))
    filter = stored(2 * groups, 1, 1, depth, bits=bits)
    module = convolution(filter, batch, 4, 5, depth * groups, **options)
    assert_preserves(rules.point_filter_has_several_taps, module)


@few
@given(
    st.sampled_from([(1, 5, 6, 1), (1, -1, -1, 4)]), STRIDES, st.sampled_from(["float32", BYTES])
)
def test_a_point_filter_is_padded(shape, strides, of):
    module = convolution(stored(3, 1, 1, shape[3]), *shape, of=of, padding="VALID", **strides)
    assert_preserves(rules.point_filter_is_padded, module)


@few
@given(st.integers(2, 4), st.integers(1, 3), STRIDES)
def test_groups_are_convolutions(groups, window, strides):
    module = convolution(widened(2 * groups, window, 2, 3), -1, 4, 4, 3 * groups, **strides)
    assert_preserves(rules.groups_are_convolutions, module)


def test_a_depthwise_filter_is_widened():
    options = {"kind": tfl.DepthwiseConv2DOp, "depth_multiplier": 2}
    module = convolution(widened(1, 2, 2, 6, axis=3, zero_point=5), 1, 3, 3, 3, **options)
    assert_preserves(rules.depthwise_filter_is_widened, module)


@pytest.mark.parametrize("narrow", [halves, lambda b, *shape: b.dequantize(weights(b, *shape))])
@pytest.mark.parametrize(
    "use",
    [lambda b, w: w, lambda b, w: b.transpose(w, (1, 0)), lambda b, w: b.op(tfl.NegOp, w)],
)
def test_folding_does_not_store_narrow_weights_as_floats(narrow, use):
    def body(b, x):
        return b.op(tfl.BatchMatMulOp, x, use(b, narrow(b, 64, 64)))

    module = build(body, tensor(2, 64))
    size = len(to_tflite(module))
    apply_rule(fold_constants, module, index=-2)
    assert len(to_tflite(module)) < 1.1 * size


NO_WEIGHTS = "the weights are not a constant with one scale, or one for each channel"
IMAGE = 1, 4, 4, 4
DECLINES = [
    (rules.weights_widen_at_rank_4, added(widened(*IMAGE), *IMAGE), "rank is 4"),
    (rules.weights_widen_at_rank_4, added(stored(2, 4, make=halves), 2, 4), NO_WEIGHTS),
    (
        rules.version_is_the_quantizers,
        added(widened(2, 4, axis=None, signed=False), 2, 4),
        "it has that version already",
    ),
    (
        rules.unsigned_weights_are_signed,
        dense(stored(4, 4), 2, 4),
        "it is not a float layer with uint8 weights",
    ),
    (
        rules.unsigned_weights_are_signed,
        dense(stored(4, 4, signed=False), 2, 4),
        "the weights have a scale for each channel",
    ),
    (
        rules.fully_connected_keeps_its_axes,
        dense(stored(4, 4, make=floats), 1, 2, 4),
        "the weights are not plainly quantized",
    ),
    (rules.fully_connected_keeps_its_axes, dense(stored(4, 4), 2, 4), "it joins no axes"),
    (
        rules.fully_connected_keeps_its_axes,
        dense(stored(4, 8), 1, 2, 4),
        "its rows are not those of its input",
    ),
    (
        rules.point_filter_has_several_taps,
        convolution(stored(4, 2, 2, 4), *IMAGE),
        "the filter is 2x2",
    ),
    (
        rules.point_filter_has_several_taps,
        convolution(stored(4, 1, 1, 1), *IMAGE),
        "the channels cannot be shared out",
    ),
    (
        rules.point_filter_is_padded,
        convolution(stored(4, 1, 1, 4), *IMAGE),
        "it would double a filter that can stay as it is",
    ),
    (
        rules.groups_are_convolutions,
        convolution(stored(4, 1, 1, 2), *IMAGE),
        "the filter is not computed in floats",
    ),
    (
        rules.groups_are_convolutions,
        convolution(widened(4, 1, 1, 4), *IMAGE),
        "it does not have 2 to 128 groups",
    ),
    (
        rules.depthwise_filter_is_widened,
        convolution(stored(1, 2, 2, 4, axis=3), *IMAGE, kind=tfl.DepthwiseConv2DOp),
        "an operand does not come from DEQUANTIZE",
    ),
]


@pytest.mark.parametrize(("rule", "module", "reason"), DECLINES)
def test_why_a_rule_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
