import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from support.exactness import (
    assert_exact,
    briefly,
    bytes_,
    every_value,
    int8s,
    int16s,
    integers,
    shapes,
    uint8s,
)
from support.graphs import build, noise, quantized, run, tensor
from support.rules import apply_rule, op_names, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites import islands, wide_islands

I8, U8, I16 = quantized(0.031, 3), quantized(0.031, 131, signed=False), quantized(1e-4, bits=16)
ROUND = quantized(0.01), quantized(0.02)
RARELY = 1e-3
"""The share of results for which float32's own error decides the rounding."""


def island(formula, result, *operands, then=lambda b, y: y):
    def body(b, *xs):
        return then(b, b.quantize(formula(b, *map(b.dequantize, xs)), result))

    return build(body, *operands)


def just(kind, *constants, **options):
    return lambda b, *xs: b.op(kind, *xs, *map(b.constant, constants), **options)


def on_every_value(formula, result, x):
    return island(formula, result, tensor(256, of=x)), [every_value(x)]


def on_every_pair(formula, result, x, y, **more):
    module = island(formula, result, tensor(256, 1, of=x), tensor(1, 256, of=y), **more)
    return module, [every_value(x)[:, None], every_value(y)[None]]


def has_many_ties(x, y, result):
    """Three scales may happen to have a simple ratio."""
    left, right = (tfl.dequantize(every_value(of), of.data).astype(float) for of in (x, y))
    steps = np.outer(left, right) / result.data.scales[0]
    return np.mean(np.abs(steps % 1 - 0.5) < 2e-4) > RARELY


def alike(count):
    return st.one_of(st.tuples(*[kind] * count) for kind in (int8s, uint8s))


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


@briefly
@given(st.sampled_from([tfl.AddOp, tfl.SubOp]), alike(3), st.sampled_from(["NONE", "RELU"]))
def test_sums_as_integer_ops(kind, types, activation):
    formula = just(kind, fused_activation_function=activation)
    result = quantized(types[0].data.scales[0] * 1.2345, 100, signed=types[0].data.storage.signed)
    other = quantized(types[1].data.scales[0] * 0.9137, 7, signed=types[0].data.storage.signed)
    assert_exact(
        islands.island_is_integer_op, *on_every_pair(formula, result, types[2], other), RARELY
    )


@briefly
@given(
    st.sampled_from([tfl.ExpOp, tfl.GeluOp, tfl.EluOp, tfl.LogisticOp, tfl.TanhOp]), int8s, int8s
)
def test_tabulated_functions_as_integer_ops(kind, x, result):
    fixed = {tfl.LogisticOp: quantized(2**-8, -128), tfl.TanhOp: quantized(2**-7)}
    module, inputs = on_every_value(just(kind), fixed.get(kind, result), x)
    assert_exact(islands.island_is_integer_op, module, inputs)
    assert op_names(module) == [kind.name.removeprefix("tfl.")]


def test_a_square_with_a_coarse_result_is_a_product():
    module, inputs = on_every_value(just(tfl.SquareOp), quantized(0.031**2 * 4001.7, -128), I8)
    assert_exact(islands.island_is_integer_op, module, inputs)
    assert op_names(module) == ["mul"]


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
        offset = b.real_constant([0.3], y)
        return b.op(tfl.AddOp, b.reshape(y, [-1]), offset)

    module, inputs = on_every_pair(just(kind), *types, then=then)
    assert_exact(islands.last_island_is_integer_op, module, inputs, off_by_one=0.5)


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

    assert_exact(islands.island_is_table, *on_every_value(formula, result, x))


@pytest.mark.parametrize("shape", [(3,), (2, 3, 1, 5, 7), (8209,), (1, 96, 96, 3), (-1, 100, 90)])
def test_tables_of_any_shape(shape):
    assert_exact(islands.island_is_table, island(just(tfl.SinOp), I8, tensor(*shape, of=I8)))


@briefly
@given(int8s, int8s)
def test_quantized_roots(x, result):
    module = build(lambda b, x: b.op(tfl.SqrtOp, x, element=result), tensor(256, of=x))
    inputs = [every_value(x).clip(x.data.zero_points[0])]
    assert_exact(islands.quantized_root_is_table, module, inputs)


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
    assert_exact(islands.move_after_quantize, module)
    assert op_names(module)[0] == "quantize"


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
    assume(not has_many_ties(x, y, result))
    assert_exact(wide_islands.product_in_16_bits, module, inputs, RARELY)


@seeded
@given(bytes_, bytes_, st.sampled_from([tfl.MulOp, tfl.DivOp]), st.integers(0, 99), st.booleans())
def test_affine_islands(x, result, kind, seed, has_offset):
    def formula(b, x):
        factors = noise((64,), "float32", seed)
        x = b.op(kind, x, b.constant(np.float32(factors + np.copysign(0.7, factors))))
        return b.op(tfl.SubOp, x, b.constant(noise((64,), "float32", 100))) if has_offset else x

    module = island(formula, result, tensor(256, 64, of=x))
    inputs = [every_value(x)[:, None].repeat(64, 1)]
    assert_exact(wide_islands.affine_island_in_16_bits, module, inputs, RARELY)


@briefly
@given(bytes_, bytes_, bytes_, st.sampled_from([tfl.DivOp, tfl.MulOp]), st.booleans())
def test_quotients(x, y, result, kind, has_root):
    def formula(b, x, y):
        y = b.op(tfl.AddOp, b.op(tfl.SquareOp, y) if has_root else y, b.constant(1.2345e-3))
        return b.op(kind, x, b.op(tfl.SqrtOp, y) if has_root else y)

    result = quantized(result.data.scales[0] * 1.2345, 127, signed=result.data.storage.signed)
    assert_exact(wide_islands.quotient_in_16_bits, *on_every_pair(formula, result, x, y), RARELY)


def test_a_quotient_by_one_step_saturates():
    def formula(b, x, y):
        return b.op(tfl.DivOp, x, y)

    module, (x, y) = on_every_pair(formula, quantized(0.0013, -128), I8, quantized(0.017, -128))
    assert_exact(wide_islands.quotient_in_16_bits, module, [x, y.clip(-127)], RARELY)
    assert {-128, 127} <= set(run(module, [x, y.clip(-127)])[0].ravel())


def vectors(*types):
    return [tensor(4, of=of) for of in types]


def doubled(b, y):
    return b.op(tfl.AddOp, y, y)


@pytest.mark.parametrize(
    ("rule", "formula", "types", "reason"),
    [
        (islands.round_trip_is_requantize, lambda b, x: x, ROUND[::-1], "the integer kernel would"),
        (islands.island_is_integer_op, just(tfl.AddOp), (I8, I8, U8), "it mixes int8 and uint8"),
        (
            islands.island_is_integer_op,
            just(tfl.AddOp),
            (ROUND[1], *ROUND),
            "many results lie half",
        ),
        (
            islands.island_is_integer_op,
            just(tfl.TanhOp),
            (I8, I8),
            "the integer kernel has another",
        ),
        (
            islands.island_is_integer_op,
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
            islands.last_island_is_integer_op,
            just(tfl.SquareOp),
            (I8, I8),
            "later ops could magnify",
        ),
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
        (islands.quantized_root_is_table, just(tfl.SqrtOp), (I8, I8), "it is not quantized to"),
        (islands.island_is_nearly_integer_op, just(tfl.SquareOp), (U8, U8), "it is not int8"),
        (
            wide_islands.product_in_16_bits,
            just(tfl.MulOp),
            (quantized(0.5),) * 3,
            "many results lie",
        ),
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
    module = island(formula, types[0], *vectors(*types[1:]), then=doubled)
    assert apply_rule(rule, module).startswith(reason)
