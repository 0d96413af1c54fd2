"""Moving ops across QUANTIZE and DEQUANTIZE."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.exactness import (
    assert_exact,
    bytes_,
    every_value,
    integers,
    shapes,
)
from support.graphs import build, quantized, ranged, run, tensor
from support.islands import (
    I8,
    ROUND,
    U8,
    assert_same_bits,
    island,
    just,
    magnified,
    why_declined,
)
from support.rules import apply_rule, op_names, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.quantized import islands
from xtac.passes.rewrites.simplify.layout import sink_transpose
from xtac.passes.rewrites.speed.selections import pick_rows_first


@seeded
@given(bytes_, st.sampled_from([0.3, 0.77, 1, 1.37, 3]), st.integers(-128, 127))
def test_a_round_trip_is_exact_or_declined(x, ratio, zero_point):
    result = quantized(x.data.scales[0] / ratio, zero_point)

    def body(b, x):
        y = b.op(tfl.QuantizeOp, b.dequantize(x), element=result)
        return b.op(tfl.MaximumOp, y, y)

    rule, trial = islands.round_trip_is_requantize, build(body, tensor(256, of=x))
    if reason := apply_rule(rule, trial):
        assert ratio not in (1, 3)
        assert reason == "the integer kernel would round some values the other way"
    else:
        assert_exact(rule, build(body, tensor(256, of=x)), [every_value(x)])


MOVES = [
    lambda b, x: b.reshape(x, [-1]),
    lambda b, x: b.op(tfl.TransposeOp, x, b.ints([0, 3, 1, 2])),
    lambda b, x: b.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)]),
    lambda b, x: b.op(tfl.ConcatenationOp, x, x, axis=2),
    lambda b, x: b.op(tfl.GatherOp, x, b.ints([1, 0, 1]), axis=1),
    lambda b, x: b.op(tfl.ReduceMaxOp, x, b.ints([1])),
    just(tfl.MaxPool2DOp, filter_height=2, filter_width=2),
]


@seeded
@given(st.sampled_from(MOVES), integers, shapes(2, 2))
def test_moving_before_dequantize(move, of, sizes):
    module = build(lambda b, x: move(b, b.dequantize(x)), tensor(1, 3, *sizes, of=of))
    assert_exact(islands.move_before_dequantize, module)
    assert op_names(module)[-1] == "dequantize"


@seeded
@given(st.sampled_from([*MOVES, just(tfl.MaximumOp, 0.25)]), integers, shapes(2, 2))
def test_moving_after_quantize(move, of, sizes):
    module = build(lambda b, x: b.quantize(move(b, x), of), tensor(1, 3, *sizes))
    assert_exact(islands.move_after_quantize, ranged(module, -100, 100), off_by_one=1)
    assert op_names(module)[0] == "quantize"


@pytest.mark.parametrize(("scale", "reason"), [(0.062, "a QUANTIZE would round"), (0.0713, "None")])
def test_a_move_stays_where_the_place_decides_a_later_tie(scale, reason):
    def formula(b, x):
        return b.transpose(x, (1, 0))

    module = island(formula, quantized(scale), tensor(3, 5, of=I8), then=magnified)
    assert str(apply_rule(islands.move_before_dequantize, module)).startswith(reason)


@pytest.mark.parametrize(
    "later", [lambda b, x: b.reshape(x, (15,)), lambda b, x: b.op(tfl.NegOp, x)]
)
def test_a_later_tie_is_seen_past_other_ops(later):
    def formula(b, x):
        return later(b, b.transpose(x, (1, 0)))

    module = island(formula, quantized(0.062), tensor(3, 5, of=I8), then=magnified)
    assert apply_rule(islands.move_before_dequantize, module, 0).startswith("a QUANTIZE would")


@pytest.mark.parametrize("of", ["float32", quantized(0.125)])
@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (sink_transpose, lambda b, x: b.quantize(b.transpose(x, (1, 0)), quantized(0.5))),
        (pick_rows_first, lambda b, x: b.slice(b.quantize(x, quantized(0.5)), (3, 0), (1, 7))),
    ],
)
def test_a_quantize_keeps_the_places_that_decide_its_ties(rule, body, of):
    reason = apply_rule(rule, build(body, tensor(33, 7, of=of)))
    assert reason == "QUANTIZE rounds a tie by its place in the tensor"


def clamped_log(floor, result):
    def body(b, x):
        return b.quantize(b.op(tfl.MaximumOp, b.op(tfl.LogOp, x), b.constant(floor)), result)

    return build(body, tensor(8))


def test_a_clamp_stays_before_a_quantize_that_it_keeps_from_wrapping():
    module = ranged(clamped_log(-10.0, quantized(0.1, -28)), 0, 1)
    for rule in (islands.move_after_quantize, islands.move_nearly_after_quantize):
        assert apply_rule(rule, module).endswith("which overflows QUANTIZE")


@pytest.mark.parametrize("floor", [-10.0, -1e30, -np.inf])
def test_a_clamp_moves_where_the_range_shows_that_nothing_wraps(floor):
    module = ranged(clamped_log(floor, quantized(0.1, -28)), 1e-9, 1)
    assert_exact(islands.move_after_quantize, module, [np.geomspace(1e-9, 1, 8, dtype="float32")])


def transposed(*shape):
    def body(b, x):
        return magnified(b, b.quantize(b.transpose(x, (1, 0)), quantized(0.5)))

    return build(body, tensor(*shape))


def test_a_tie_moves_only_if_every_place_rounds_it_alike():
    ties = np.full((3, 8), 1.25, np.float32)
    assert_same_bits(islands.move_after_quantize, transposed(3, 8), [ties])
    assert len(set(run(transposed(3, 5), [ties[:, :5].copy()])[0].ravel())) == 2
    assert apply_rule(islands.move_after_quantize, transposed(3, 5)).startswith("QUANTIZE rounds")
    assert apply_rule(islands.move_nearly_after_quantize, transposed(3, 5)) is None


def test_a_clamp_at_a_tie_keeps_its_step():
    def body(b, x):
        return magnified(b, b.quantize(b.op(tfl.MaximumOp, x, b.constant(1.25)), quantized(0.5)))

    module = ranged(build(body, tensor(8)), -9, 9)
    assert_same_bits(islands.move_after_quantize, module, [np.zeros(8, np.float32)])


@pytest.mark.parametrize(
    ("rule", "formula", "types", "reason"),
    [
        (islands.round_trip_is_requantize, lambda b, x: x, ROUND[::-1], "the integer kernel would"),
        (
            islands.move_after_quantize,
            just(tfl.SinOp),
            (I8, I8),
            "the operand is not computed by such",
        ),
        (
            islands.move_before_dequantize,
            just(tfl.ConcatenationOp),
            (I8, I8, U8),
            "the operands are quantized diff",
        ),
    ],
)
def test_why_it_declines(rule, formula, types, reason):
    assert why_declined(rule, formula, types).startswith(reason)
