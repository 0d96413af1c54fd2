import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, quantized, tensor
from support.rules import apply_rule, assert_preserves, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.speed import reductions as rules

types = st.sampled_from(["float32", quantized(0.07, -9), quantized(0.03, 140, signed=False)])


def reduced(kind, shape, axes, of="float32", keep_dims=False):
    return build(
        lambda b, x: b.op(kind, x, b.ints(axes), keep_dims=keep_dims), tensor(*shape, of=of)
    )


@seeded
@given(
    st.sampled_from([tfl.MeanOp, tfl.SumOp, tfl.ReduceMaxOp, tfl.ReduceMinOp]),
    st.lists(st.integers(2, 5), min_size=5, max_size=5),
    st.sampled_from([(1, 2, 4), (0, -1), (4, 3, 1), (0, 2, 4)]),
    *(types, st.booleans()),
)
def test_outer_axes_go_first(kind, shape, axes, of, keep_dims):
    of = of if kind in (tfl.ReduceMaxOp, tfl.ReduceMinOp) else "float32"
    assert_preserves(rules.reduce_outer_axes_first, reduced(kind, shape, axes, of, keep_dims))


def group_norm():
    def body(b, x):
        def mean(y):
            return b.op(tfl.MeanOp, y, b.ints([0, 2]), keep_dims=True)

        centred = b.op(tfl.SubOp, x, mean(x))
        variance = b.op(tfl.AddOp, mean(b.op(tfl.SquareOp, centred)), b.constant(1e-3))
        return b.op(tfl.MulOp, centred, b.op(tfl.RsqrtOp, variance))

    return build(body, tensor(64, 3, 4))


def test_only_the_mean_that_is_subtracted_keeps_its_order():
    assert apply_rule(rules.reduce_outer_axes_first, group_norm(), index=0) == (
        "a later SUB could magnify the error; --allow-inexact permits that"
    )
    assert_preserves(rules.reduce_outer_axes_first, group_norm(), index=1)
    assert_preserves(rules.sum_outer_axes_first, group_norm(), index=0)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (reduced(tfl.MeanOp, (2, 3, 4), (1, 2)), "no axis stays between those that it reduces"),
        (
            reduced(tfl.MeanOp, (4096, 3, 4), (0, 2)),
            "it can have over 2048 terms; --allow-inexact permits that",
        ),
        (reduced(tfl.MeanOp, (2, 3, 4), (0, 2), quantized()), "the first result would be rounded"),
        (
            reduced(tfl.SumOp, (2, 3, 4), (0, 2)),
            "the first sums could overflow fp16, where the whole does not",
        ),
    ],
)
def test_declines(module, reason):
    assert apply_rule(rules.reduce_outer_axes_first, module, precision=Precision.FP16) == reason


@pytest.mark.parametrize("later", [tfl.SoftmaxOp, tfl.LogOp, tfl.FloorOp, tfl.SinOp])
def test_a_sum_with_an_offset_keeps_its_order_before_any_magnifier(later):
    def body(b, x):
        return b.op(later, b.op(tfl.AbsOp, b.op(tfl.MeanOp, x, b.ints([0, 2]))))

    reason = apply_rule(rules.reduce_outer_axes_first, build(body, tensor(64, 3, 4)))
    assert "could magnify the error" in reason


@pytest.mark.parametrize("kind", [tfl.MeanOp, tfl.SumOp])
@pytest.mark.parametrize(
    ("shape", "axes", "keep_dims"),
    [((2, 5, 6, 3, 4), (1, 2, 4), True), ((2, 9, 3, 4), (-1, 1), False), ((7, 3, 5), (0, 2), True)],
)
def test_integers_add_up_along_rows(kind, shape, axes, keep_dims):
    def body(b, x):
        to = quantized(0.011 if kind is tfl.MeanOp else 0.9, 4)
        return b.op(kind, x, b.ints(axes), keep_dims=keep_dims, element=to)

    module = build(body, tensor(*shape, of=quantized(0.07, -9)))
    assert_preserves(rules.integer_sum_along_rows, module)


def test_floats_do_not_add_up_in_any_order():
    reason = apply_rule(rules.integer_sum_along_rows, reduced(tfl.SumOp, (4, 3, 2), (0, 2)))
    assert reason == "the operand is not quantized to 8 bits"


def searched(kind, axis, of):
    return build(
        lambda b, x: b.op(kind, x, b.ints(axis), element="int32"), tensor(3, 70, 2, 5, of=of)
    )


@pytest.mark.parametrize(
    ("kind", "axis"), [(tfl.ArgMaxOp, 1), (tfl.ArgMaxOp, -4), (tfl.ArgMinOp, 1)]
)
@pytest.mark.parametrize("of", [quantized(), quantized(0.03, 140, signed=False)])
def test_a_search_along_rows_finds_the_first_of_equals(kind, axis, of):
    assert_preserves(rules.search_along_rows, searched(kind, axis, of))


@pytest.mark.parametrize(
    ("axis", "of", "reason"),
    [
        (1, "float32", "the operand is not quantized to 8 bits"),
        (-1, quantized(), "it searches the last axis already"),
    ],
)
def test_a_search_stays(axis, of, reason):
    assert apply_rule(rules.search_along_rows, searched(tfl.ArgMaxOp, axis, of)) == reason
