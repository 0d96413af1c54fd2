"""The protective rules: float32 stays as it is, and float16 becomes right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import half_models as m
from support.graphs import noise, ranged, run
from support.oracle import Runner
from support.rules import REGISTRY, apply_rule, assert_keeps_its_kind, on_hard_values, seeded
from xtac.compiler.verification.half import in_float16
from xtac.compiler.verification.tolerance import half_deviation
from xtac.dialects.construction import clone_op
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.passes.framework.rule import Use
from xtac.passes.rewrites.engine.greedy import apply_greedily
from xtac.passes.rewrites.protect import exponentials, floors, masks, normalisations, sums

RULES = [rule for rule in REGISTRY.rewrites.values() if rule.use is Use.PROTECT]
ROWS, SQUARE = (1, 4, 32), (1, 4, 4)


def protected(module, rules=RULES):
    ctx, result = REGISTRY.context(), clone_op(module)
    assert apply_greedily(ctx, result, rules, precision=Precision.FP16)
    assert not ctx.diagnostics, ctx.diagnostics[0]
    return result


def half_excess(module, inputs, wanted):
    return half_deviation(wanted, run(in_float16(module), inputs)[0]).excess


def assert_cured(module, inputs, rules=RULES):
    result, (wanted,) = protected(module, rules), run(module, inputs)
    assert half_excess(module, inputs, wanted)
    assert not half_excess(result, inputs, wanted)
    assert not apply_greedily(REGISTRY.context(), result, RULES, precision=Precision.FP16)
    return result


@pytest.mark.parametrize("body", m.NORMALISATIONS)
def test_a_normalisation_holds_for_rows_of_any_size(body):
    module = m.model(body, ROWS)
    result = assert_cured(module, [m.uneven_rows()])
    assert_keeps_its_kind(normalisations.squares_are_scaled, on_hard_values(module), Runner(result))


@pytest.mark.parametrize("body", [m.torch_layer_norm, m.keras_layer_norm, m.torch_l2_norm])
def test_the_same_with_no_floor(body):
    rules = [normalisations.squares_are_divided, normalisations.scale_goes_to_the_data]
    module = m.model(body, ROWS)
    result = assert_cured(module, [m.uneven_rows()], rules)
    assert_keeps_its_kind(rules[0], on_hard_values(module), Runner(result))


@settings(seeded, max_examples=25)
@given(
    st.sampled_from([body for body in m.NORMALISATIONS if body is not m.rms_by_powers]),
    st.sampled_from([8, 24, 1000]),
    st.integers(-9, 9),
    st.sampled_from([0, 1e5]),
)
def test_float32_keeps_its_bits(body, length, exponent, offset):
    module = m.model(body, (1, 4, length))
    inputs = [(noise((1, 4, length), "float32", length) + offset) * np.float32(10.0**exponent)]
    np.testing.assert_array_equal(run(protected(module), inputs)[0], run(module, inputs)[0])


@pytest.mark.parametrize("body", [m.torch_layer_norm, m.unbiased_deviation, m.rms_by_powers])
def test_the_constants_may_be_stored_in_float16(body):
    module, inputs = m.model(body, ROWS, ops=m.HalfOps), [m.uneven_rows()]
    result = assert_cured(module, inputs)
    np.testing.assert_allclose(run(result, inputs)[0], run(module, inputs)[0], rtol=1e-6)


def test_a_small_divisor_leaves_less_room_for_the_squares():
    module = m.model(lambda f, x: f.sqrt(f.div(f.rows("sum", f.square(x)), 0.01)), ROWS)
    assert_cured(module, [100 * noise(ROWS, "float32")])


def test_a_long_row_has_a_norm_that_float16_lacks():
    assert_cured(m.model(m.torch_l2_norm, (1, 4, 4096)), [m.uneven_rows(4096)])


def test_rows_of_a_dynamic_length():
    module, inputs = m.model(m.rms_norm, (1, -1, -1)), [m.uneven_rows(20)]
    (wanted,), (got,) = Runner(module)(inputs), Runner(in_float16(protected(module)))(inputs)
    assert not half_deviation(wanted, got).excess


@pytest.mark.parametrize("body", m.MASKS)
def test_a_row_that_is_masked_whole(body):
    module, inputs = m.model(body, SQUARE, SQUARE), m.masked_rows()
    result = assert_cured(module, inputs)
    np.testing.assert_array_equal(run(result, inputs)[0], run(module, inputs)[0])
    assert_keeps_its_kind(masks.mask_stays_finite, on_hard_values(module), Runner(result))


@pytest.mark.parametrize("body", m.WINDOWS)
def test_a_window_leaves_the_softmax_no_minus_infinity(body):
    module, inputs = m.model(body, m.WINDOW), [noise(m.WINDOW, "float32")]
    result = protected(module)
    np.testing.assert_array_equal(run(result, inputs)[0], run(module, inputs)[0])
    end = main_function(result).body.block.last_op
    end.operands = [end.operands[0].owner.input]
    assert np.isfinite(run(in_float16(result), inputs)[0]).all()


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (sums.divided_sum_is_mean, m.divided_sum),
        (floors.logarithm_keeps_its_floor, lambda f, x: f.log(f.maximum(x, 1e-10))),
        (floors.divisor_stays_positive, lambda f, x: f.mul(f.relu(x), root_above(f, x))),
        (floors.divisor_stays_positive, m.clamped_quotient),
        (exponentials.softplus_stays_finite, m.softplus),
    ],
)
def test_sums_and_floors(rule, body):
    module = m.model(body, m.TOKENS)
    result = assert_cured(module, [2 * noise(m.TOKENS, "float32")])
    assert_keeps_its_kind(rule, on_hard_values(module), Runner(result))


@pytest.mark.parametrize("body", [m.left_padding, m.mask_input])
def test_a_mask_that_is_made_at_run_time(body):
    module = m.model(body, SQUARE, SQUARE)
    logits, mask = m.masked_rows()
    result = assert_cured(module, [logits, mask if body is m.left_padding else 1e9 * (mask - 1)])
    assert_keeps_its_kind(masks.masked_logits_stay_finite, on_hard_values(module), Runner(result))


def root_above(f, x):
    return f.rsqrt(f.add(f.relu(x), 1e-12))


def causal(f, x):
    return f.softmax(f.add(x, -1e9 * np.triu(np.ones(SQUARE), 1)))


def with_large_epsilon(f, x):
    return f.rsqrt(f.add(f.rows("mean", f.square(x)), 0.01))


def beside_another_square(f, x, y):
    return f.sqrt(f.add(f.rows("sum", f.square(x)), f.square(y)))


SCALED = normalisations.squares_are_scaled


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (SCALED, ranged(m.model(with_large_epsilon, ROWS)), "the squares fit float16"),
        (SCALED, m.model(lambda f, x: f.sqrt(x), ROWS), "the root is not that of one mean or sum"),
        (SCALED, m.model(lambda f, x: f.pow(x, 3.0), ROWS), "the power is not a square root"),
        (
            SCALED,
            m.model(lambda f, x: f.sqrt(f.rows("sum", f.exp(x))), ROWS),
            "what is summed is not a square",
        ),
        (
            SCALED,
            m.model(beside_another_square, ROWS, (1, 4, 1)),
            "a term under the root does not shrink with the rows",
        ),
        (
            normalisations.scale_goes_to_the_data,
            m.model(m.rms_norm, ROWS),
            "no operand is the root of scaled squares",
        ),
        (
            sums.divided_sum_is_mean,
            m.model(m.divided_sum, ROWS),
            "the sum is short, or the result is about as large",
        ),
        (
            sums.divided_sum_is_mean,
            ranged(m.model(m.divided_sum, (1, 64, 4))),
            "the sum fits float16",
        ),
        (
            masks.mask_product_stays_finite,
            m.model(lambda f, x: f.mul(x, 1e9), ROWS),
            "its result is more than a mask",
        ),
        (
            masks.mask_product_stays_finite,
            m.model(lambda f, x, y: m.product_mask(f, x, y, -1e4), ROWS, ROWS),
            "no constant operand overflows float16",
        ),
        (
            exponentials.softplus_stays_finite,
            ranged(m.model(m.softplus, ROWS), -1, 0.5),
            "the exponential fits float16",
        ),
        (
            exponentials.softplus_stays_finite,
            m.model(lambda f, x: f.log(f.add(f.exp(x), x)), ROWS),
            "it is not the logarithm of an exponential plus 1",
        ),
        (
            masks.masked_logits_stay_finite,
            ranged(m.model(m.mask_input, SQUARE, SQUARE)),
            "it adds no mask that is made at run time",
        ),
        (masks.mask_stays_finite, m.model(causal, SQUARE), "no row starts with a masked element"),
        (
            floors.divisor_stays_positive,
            m.model(lambda f, x: f.div(x, f.add(x, 1e-9)), ROWS),
            "no constant that vanishes in float16 keeps the operand positive",
        ),
        (
            floors.logarithm_keeps_its_floor,
            m.model(lambda f, x: f.log(f.maximum(x, 1e-3)), ROWS),
            "no constant that vanishes in float16 keeps the operand positive",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module, precision=Precision.FP16) == reason


def test_float32_needs_no_protection():
    assert apply_rule(SCALED, m.model(m.rms_norm, ROWS)) == "the device computes in float32"
