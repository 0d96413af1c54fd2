"""Islands as integer ops."""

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
    int16s,
    shapes,
    uint8s,
)
from support.graphs import build, noise, quantized, run, tensor
from support.islands import (
    I8,
    I16,
    ROUND,
    TIES,
    U8,
    assert_same_bits,
    doubled_and_halved,
    halved,
    island,
    just,
    magnified,
    on_every_pair,
    on_every_value,
    vectors,
    why_declined,
)
from support.rules import apply_rule, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.quantized import islands, wide_islands


def alike(count):
    return st.one_of(st.tuples(*[kind] * count) for kind in (int8s, uint8s))


@briefly
@given(st.sampled_from([tfl.AddOp, tfl.SubOp]), alike(3), st.sampled_from(["NONE", "RELU"]))
def test_sums_as_integer_ops(kind, types, activation):
    formula = just(kind, fused_activation_function=activation)
    result = quantized(types[0].data.scales[0] * 1.2345, 100, signed=types[0].data.storage.signed)
    other = quantized(types[1].data.scales[0] * 0.9137, 7, signed=types[0].data.storage.signed)
    assert_same_bits(islands.island_is_integer_op, *on_every_pair(formula, result, types[2], other))


@briefly
@given(
    st.sampled_from([tfl.ExpOp, tfl.GeluOp, tfl.EluOp, tfl.LogisticOp, tfl.TanhOp]), int8s, int8s
)
def test_tabulated_functions_as_integer_ops(kind, x, result):
    fixed = {tfl.LogisticOp: quantized(2**-8, -128), tfl.TanhOp: quantized(2**-7)}
    module, inputs = on_every_value(just(kind), fixed.get(kind, result), x)
    assert_same_bits(islands.island_is_tabulated_op, module, inputs)
    assert op_names(module)[0] == kind.name.removeprefix("tfl.")


def test_a_square_with_a_coarse_result_is_a_product():
    module, inputs = on_every_value(just(tfl.SquareOp), quantized(0.031**2 * 4001.7, -128), I8)
    assert_exact(islands.island_is_integer_op, module, inputs)
    assert op_names(module) == ["mul", "dequantize"]


@briefly
@given(
    st.sampled_from([tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquareOp]), int16s, int16s, shapes(1, 2)
)
def test_int16_islands(kind, x, y, shape):
    operands = [tensor(*shape, 2000, of=x), tensor(2000, of=y)][: 1 + (kind is not tfl.SquareOp)]
    module = island(just(kind), quantized(3.7e-4, bits=16), *operands)
    assert_exact(islands.wide_island_is_integer_op, module, off_by_one=0.005)


@briefly
@given(st.sampled_from([tfl.AddOp, tfl.SubOp, tfl.MulOp]), alike(3))
def test_a_last_island_stays_within_a_step(kind, types):
    def then(b, y):
        offset, coarser = b.real_constant([0.3], y), quantized(0.06, 100, signed=signed)
        return b.op(tfl.AddOp, b.reshape(y, [-1]), offset, element=coarser)

    signed = types[0].data.storage.signed

    module, inputs = on_every_pair(just(kind), *types, then=then)
    assert_exact(islands.last_island_is_integer_op, module, inputs, off_by_one=0.5)
    assert len(op_names(module)) == 3


@pytest.mark.parametrize("signed", [True, False])
def test_near_ties_are_mended(signed):
    x, result = (
        quantized(scale, 3 + 128 * (not signed), signed=signed) for scale in (0.05, 0.0123)
    )
    loose = on_every_value(just(tfl.SquareOp), result, x, then=lambda b, y: y)
    (before,) = run(*loose)
    assert apply_rule(islands.last_island_is_integer_op, loose[0]) is None
    assert (before != run(*loose)[0]).any()
    module, inputs = on_every_value(just(tfl.SquareOp), result, x)
    assert_exact(islands.island_is_integer_op, module, inputs)
    assert "sub" in op_names(module)


def test_int16_sums_of_whole_steps_are_exact_anywhere():
    module = island(just(tfl.AddOp), I16, *[tensor(999, of=I16)] * 2, then=magnified)
    inputs = [noise(999, "int16", seed) for seed in (0, 1)]
    assert_same_bits(islands.wide_island_is_integer_op, module, inputs)


def test_any_int16_island_is_nearly_an_integer_op():
    module = island(just(tfl.SquareOp), I16, tensor(999, of=I16), then=doubled_and_halved)
    assert apply_rule(islands.wide_island_is_integer_op, module).startswith("later ops could")
    assert_exact(islands.wide_island_is_nearly_integer_op, module, off_by_one=0.01)


@pytest.mark.parametrize(
    ("rule", "formula", "count"),
    [
        (islands.island_is_table, just(tfl.SinOp), 1),
        (wide_islands.product_in_16_bits, just(tfl.MulOp), 2),
    ],
)
def test_float16_has_too_few_digits_for_integer_arithmetic(rule, formula, count):
    module = island(formula, I8, *vectors(I8) * count)
    assert apply_rule(rule, module, precision=Precision.FP16).endswith("arithmetic in float16")


NEARLY = [
    just(tfl.SquareOp),
    just(tfl.HardSwishOp),
    just(tfl.SoftmaxOp),
    just(tfl.MulOp, [0.5, -0.25, 0.7, 1.0]),
    just(tfl.SquaredDifferenceOp, 0.5),
    lambda b, x: b.op(tfl.MeanOp, x, b.ints([-1]), keep_dims=True),
]


@seeded
@given(st.sampled_from(NEARLY), int8s, shapes(1, 3))
def test_nearly_integer_ops(formula, x, shape):
    module = island(formula, quantized(0.11, -20), tensor(*shape, 4, of=x))
    assert_exact(islands.island_is_nearly_integer_op, module, off_by_one=1)


@briefly
@given(bytes_, bytes_, bytes_, st.sampled_from(["NONE", "RELU6"]))
def test_products_in_16_bits(x, y, result, activation):
    result = quantized(result.data.scales[0] * 1.2345, 5, signed=result.data.storage.signed)
    module, inputs = on_every_pair(
        just(tfl.MulOp, fused_activation_function=activation), result, x, y
    )
    assert_same_bits(wide_islands.product_in_16_bits, module, inputs)


@seeded
@given(bytes_, bytes_, st.sampled_from([tfl.MulOp, tfl.DivOp]), st.integers(0, 99), st.booleans())
def test_affine_islands(x, result, kind, seed, has_offset):
    def formula(b, x):
        factors = noise((64,), "float32", seed)
        x = b.op(kind, x, b.constant(np.float32(factors + np.copysign(0.7, factors))))
        return b.op(tfl.SubOp, x, b.constant(noise((64,), "float32", 100))) if has_offset else x

    module = island(formula, result, tensor(256, 64, of=x), then=magnified)
    inputs = [every_value(x)[:, None].repeat(64, 1)]
    assert_same_bits(wide_islands.affine_island_in_16_bits, module, inputs)


@briefly
@given(bytes_, bytes_, bytes_, st.sampled_from([tfl.DivOp, tfl.MulOp]), st.booleans())
def test_quotients(x, y, result, kind, has_root):
    def formula(b, x, y):
        y = b.op(tfl.AddOp, b.op(tfl.SquareOp, y) if has_root else y, b.constant(1.2345e-3))
        return b.op(kind, x, b.op(tfl.SqrtOp, y) if has_root else y)

    result = quantized(result.data.scales[0] * 1.2345, 127, signed=result.data.storage.signed)
    assert_same_bits(wide_islands.quotient_in_16_bits, *on_every_pair(formula, result, x, y))


def test_a_quotient_by_one_step_saturates():
    def formula(b, x, y):
        return b.op(tfl.DivOp, x, y)

    types = quantized(0.0013, -128), I8, quantized(0.017, -128)
    module, (x, y) = on_every_pair(formula, *types, then=lambda b, y: y)
    assert apply_rule(wide_islands.quotient_in_16_bits, module).startswith("a result can be NaN")
    assert_exact(wide_islands.quotient_nearly_in_16_bits, module, [x, y.clip(-127)], 1e-3)
    assert {-128, 127} <= set(run(module, [x, y.clip(-127)])[0].ravel())


def test_a_quantized_offset_keeps_a_divisor_from_zero():
    def body(b, x, y):
        y = b.op(tfl.AddOp, y, b.constant([100], quantized(0.003)))
        quotient = b.op(tfl.DivOp, b.dequantize(x), b.dequantize(y))
        return magnified(b, b.quantize(quotient, quantized(0.0713, 4)))

    positive = quantized(0.0171, -128)
    module = build(body, tensor(256, 1, of=I8), tensor(1, 256, of=positive))
    inputs = [every_value(I8)[:, None], every_value(positive)[None]]
    assert_same_bits(wide_islands.quotient_in_16_bits, module, inputs)


def test_an_affine_island_with_many_ties_is_only_nearly_right():
    module = halved(doubled_and_halved)
    assert apply_rule(wide_islands.affine_island_in_16_bits, module).startswith(TIES)
    assert_exact(wide_islands.affine_island_nearly_in_16_bits, module, off_by_one=0.5)


@pytest.mark.parametrize(
    ("rule", "formula", "types", "reason"),
    [
        (islands.island_is_integer_op, just(tfl.AddOp), (I8, I8, U8), "it mixes int8 and uint8"),
        (islands.island_is_integer_op, just(tfl.AddOp), (ROUND[1], *ROUND), TIES),
        (
            islands.island_is_tabulated_op,
            just(tfl.TanhOp),
            (I8, I8),
            "the integer kernel has another",
        ),
        (
            islands.island_is_tabulated_op,
            just(tfl.LogOp),
            (I8, I8),
            "the integer kernel is not defined",
        ),
        (
            islands.wide_island_is_integer_op,
            just(tfl.SquareOp),
            (I16, I8),
            "an operand is not int16",
        ),
        (
            islands.island_is_integer_op,
            just(tfl.SubOp),
            (quantized(1e-05), I8, I8),
            "the result can be so",
        ),
        (islands.island_is_nearly_integer_op, just(tfl.SquareOp), (U8, U8), "it is not int8"),
        (wide_islands.product_in_16_bits, just(tfl.MulOp), (quantized(0.1),) * 3, TIES),
        (
            wide_islands.affine_island_in_16_bits,
            just(tfl.AbsOp),
            (I8, I8),
            "the formula is not a prod",
        ),
        (
            wide_islands.affine_island_in_16_bits,
            just(tfl.MulOp, 99.0),
            (I8, I8),
            "the result is much",
        ),
        (
            wide_islands.quotient_in_16_bits,
            just(tfl.DivOp, fused_activation_function="RELU"),
            (I8,) * 3,
            "it has a fused",
        ),
    ],
)
def test_why_it_declines(rule, formula, types, reason):
    assert why_declined(rule, formula, types).startswith(reason)


def test_a_table_takes_a_tie_its_own_way():
    """exp(0) is 42.5 steps in float32. Both loops of QUANTIZE give 42, and the table 43."""

    def body(b, x):
        return b.dequantize(b.quantize(b.op(tfl.ExpOp, b.dequantize(x)), quantized(6 / 255)))

    module = build(body, tensor(256, of=quantized(2**-7)))
    inputs = [np.arange(-128, 128, dtype=np.int8)]
    (before,) = run(module, inputs)
    apply_rule(islands.island_is_tabulated_op, module)
    assert np.array_equal(before, run(module, inputs)[0])
