"""The rules that reach a result through other ops."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.classic_forms import transposed
from support.gpu_cases import Q, c, conv, dense, graph, one, x
from support.gpu_values import pool
from support.graphs import quantized
from support.rules import apply_rule, assert_preserves, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.decompose import detours as rules

few = settings(seeded, max_examples=8)
shapes = st.lists(st.integers(1, 4), min_size=1, max_size=4)
BY_ROW = quantized([0.01, 0.002, 0.03, 0.4], axis=0)


@pytest.mark.parametrize("kind", ["int16", "float16", quantized(0.01, bits=16)], ids=str)
def test_a_transpose_of_16_bits(kind):
    assert_preserves(rules.transpose_in_32_bits, transposed(kind))


@few
@given(st.integers(1, 4), st.booleans(), st.sampled_from(["float32", "int32", Q]))
def test_a_scalar(rank, is_made, kind):
    ends = ((), (1,) * rank)[:: -1 if is_made else 1]
    module = one(tfl.ReshapeOp, x(*ends[0], of=kind), list(ends[1]))
    assert_preserves(rules.scalar_gains_or_loses_unit_axes, module)


@few
@given(shapes, st.integers(0, 3), st.sampled_from(["float32", Q]))
def test_a_mean(shape, axis, kind):
    module = one(tfl.MeanOp, x(*shape, of=kind), [axis % len(shape)])
    assert_preserves(rules.mean_keeps_its_axes, module)


@few
@given(st.integers(1, 2), st.integers(0, 2))
def test_a_padded_operand(before, after):
    amounts = [(0, 0), (before, after), (after, before), (0, 0)]
    module = graph(lambda b, image: pool(b, b.pad(image, amounts)), x(1, 4, 4, 3))
    assert_preserves(rules.padded_operand_is_copy, module)


@few
@given(shapes, st.sampled_from([tfl.SelectOp, tfl.SelectV2Op]))
def test_a_constant_condition(shape, kind):
    def body(b, *choices):
        marks = [i % 3 == 0 for i in range(shape[0])]
        condition = b.constant(marks if kind is tfl.SelectOp else marks[:1] * shape[-1])
        return b.op(kind, condition, *choices)

    assert_preserves(rules.constant_condition_is_computed, graph(body, x(*shape), x(*shape)))


MOVES = [
    lambda b, mask: b.reshape(mask, (1, 6, 4)),
    lambda b, mask: b.transpose(mask, (1, 0)),
    lambda b, mask: b.op(tfl.TileOp, mask, b.ints([2, 1])),
    lambda b, mask: b.op(tfl.BroadcastToOp, mask, b.ints([2, 4, 6])),
    lambda b, mask: b.slice(mask, (1, 2), (2, 3)),
]


def moved_mask(move, limit, kind=tfl.LessOp, order=1):
    return graph(lambda b, *v: move(b, b.op(kind, *v[::order])), x(4, 6), limit)


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("kind", "order"), [(tfl.LessOp, 1), (tfl.GreaterEqualOp, -1)])
def test_a_moved_comparison(move, kind, order):
    assert_preserves(rules.comparison_follows_move, moved_mask(move, c(1), kind, order))


@few
@given(shapes)
def test_a_floor(shape):
    assert_preserves(rules.floor_is_floor_div, one(tfl.FloorOp, x(*shape)))


@few
@given(st.integers(1, 3), st.booleans(), st.sampled_from(["NONE", "RELU"]))
def test_scaled_rows(rows, asymmetric, activation):
    options = {"asymmetric_quantize_inputs": asymmetric, "fused_activation_function": activation}
    module = dense(x(1, rows, 16), c(4, 16, of=BY_ROW), keep_num_dims=True, **options)
    assert_preserves(rules.row_scales_are_product, module)


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (rules.transpose_in_32_bits, transposed("int8"), "it moves int8"),
        (
            rules.scalar_gains_or_loses_unit_axes,
            one(tfl.ReshapeOp, x(1), [1, 1]),
            "it is not between a scalar and a tensor",
        ),
        (
            rules.mean_keeps_its_axes,
            one(tfl.MeanOp, x(2, 3), [1], keep_dims=True),
            "it keeps them already",
        ),
        (rules.padded_operand_is_copy, conv(c(6, 3, 3, 4), c(6)), "does not come from Padding"),
        (
            rules.constant_condition_is_computed,
            one(tfl.SelectV2Op, x(4, of="bool"), x(4), x(4)),
            "the condition is not a constant",
        ),
        (
            rules.comparison_follows_move,
            moved_mask(MOVES[0], c(6)),
            "it does not compare a tensor with one number",
        ),
        (rules.floor_is_floor_div, one(tfl.FloorOp, x(4, of=Q)), "a tensor is int8, not float32"),
        (
            rules.row_scales_are_product,
            dense(x(2, 8), c(4, 8, of=Q)),
            "the weights are not int8 constants with a scale for each row",
        ),
        (
            rules.row_scales_are_product,
            dense(x(2, 8), c(4, 8, of=BY_ROW), c(4)),
            "it has a bias, which would be scaled too",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert reason in apply_rule(rule, module)
