"""Islands as tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.exactness import (
    assert_exact,
    briefly,
    bytes_,
    every_value,
    int8s,
)
from support.graphs import build, quantized, run, tensor
from support.islands import (
    I8,
    I16,
    TIES,
    assert_same_bits,
    doubled_and_halved,
    halved,
    island,
    just,
    magnified,
    on_every_value,
    why_declined,
)
from support.rules import apply_rule, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.quantized import islands


@seeded
@given(
    st.lists(
        st.sampled_from(["Sin", "Cos", "Floor", "Sign", "Abs", "Square", "Neg"]),
        min_size=1,
        max_size=3,
    ),
    bytes_,
    bytes_,
)
def test_tables_are_exact(names, x, result):
    def formula(b, x):
        x = b.op(tfl.MulOp, x, b.constant(7.319))  # No product is halfway between steps.
        for name in names:
            x = b.op(getattr(tfl, f"{name}Op"), x)
        return x

    assert_same_bits(islands.island_is_table, *on_every_value(formula, result, x))


@pytest.mark.parametrize("shape", [(3,), (2, 3, 1, 5, 7), (8209,), (1, 96, 96, 3), (-1, 100, 90)])
def test_tables_of_any_shape(shape):
    assert_exact(islands.island_is_table, island(just(tfl.SinOp), I8, tensor(*shape, of=I8)))


@briefly
@given(int8s, int8s)
def test_quantized_roots(x, result):
    def body(b, x):
        return b.op(tfl.SqrtOp, b.op(tfl.ReluOp, x), element=result)

    assert_exact(islands.quantized_root_is_table, build(body, tensor(256, of=x)), [every_value(x)])


def test_a_root_of_a_negative_number_still_stops_the_model():
    module = build(lambda b, x: b.op(tfl.SqrtOp, x), tensor(4, of=I8))
    assert apply_rule(islands.quantized_root_is_table, module).startswith("the operand can be neg")


@pytest.mark.parametrize("size", [256, 259])
@pytest.mark.parametrize("zero_point", [-28, 5])
def test_a_table_wraps_where_quantize_does(size, zero_point):
    x = quantized(0.05, -128)
    module = island(just(tfl.LogOp), quantized(0.0437, zero_point), tensor(size, of=x))
    inputs = [np.resize(every_value(x), size)]
    assert run(module, inputs)[0][0] == (127 if zero_point < 0 else -128)
    assert_same_bits(islands.island_is_table, module, inputs)


def test_a_table_holds_what_a_clamp_makes_of_nan():
    def formula(b, x):
        return b.op(tfl.MaximumOp, b.op(tfl.LogOp, x), b.constant(-5.0))

    module, inputs = on_every_value(formula, quantized(0.0437), quantized(0.05, -100))
    assert_same_bits(islands.island_is_table, module, inputs)


def test_a_table_is_only_for_the_values_that_can_occur():
    def body(b, x):
        return b.quantize(b.op(tfl.SqrtOp, b.dequantize(b.op(tfl.ReluOp, x))), quantized(0.0137))

    assert_exact(islands.island_is_table, build(body, tensor(256, of=I8)), [every_value(I8)])


def test_a_table_with_ties_needs_a_step_to_be_harmless():
    assert apply_rule(islands.island_is_table, halved(magnified)).startswith(TIES)
    assert_exact(islands.island_is_table, halved(lambda b, y: y), off_by_one=0.01)
    assert_exact(islands.island_is_nearly_table, halved(doubled_and_halved), off_by_one=0.01)


@pytest.mark.parametrize(
    ("rule", "formula", "types", "reason"),
    [
        (islands.island_is_table, just(tfl.LogOp), (I8, I8), "a result can be NaN or overflow"),
        (
            islands.island_is_table,
            just(tfl.PowOp),
            (I8, I8, I8),
            "the operand depends on 2 quantized",
        ),
        (
            islands.island_is_table,
            just(tfl.PowOp, [1.0, 2, 3, 4]),
            (I8, I8),
            "a constant has several",
        ),
        (
            islands.island_is_table,
            just(tfl.SinOp),
            (I16, I16),
            "it does not quantize float32 to int8",
        ),
        (islands.quantized_root_is_table, just(tfl.SqrtOp), (I8, I8), "it is not quantized to"),
    ],
)
def test_why_it_declines(rule, formula, types, reason):
    assert why_declined(rule, formula, types).startswith(reason)
