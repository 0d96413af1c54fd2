import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, noise, ranged, run, tensor
from support.rules import apply_rule, assert_preserves, assert_same, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.decompose.spectra import (
    spectrum_in_two_stages,
    spectrum_is_matrix_product,
    spectrum_is_nearly_matrix_product,
    spectrum_nearly_in_two_stages,
    spectrum_part_is_matrix_product,
    spectrum_part_is_nearly_matrix_product,
)


def spectrum(outer, given, length, flat=False, height=1, then=None, most=4):
    def body(b, x):
        shape = (*outer, height, length // 2 + 1)
        y = b.op(tfl.RFFT2dOp, x, b.ints([height, length]), element="complex64", shape=shape)
        y = b.reshape(y, (-1, shape[-1])) if flat else y
        y = b.op(tfl.ComplexAbsOp, y, element="float32")
        return b.op(then, y) if then else y

    module = build(body, tensor(*outer, height, given))
    return ranged(module, -most, most) if most else module


@pytest.mark.parametrize("rule", [spectrum_is_matrix_product, spectrum_in_two_stages])
@seeded
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=2),
    st.sampled_from([64, 128, 256, 512]),
    st.sampled_from([0, -9, 5]),
    st.booleans(),
)
def test_magnitudes(rule, outer, length, surplus, flat):
    module = spectrum(outer, length + surplus, length, flat)
    assert_preserves(rule, module)
    assert "rfft2d" not in op_names(module)


@pytest.mark.parametrize("rule", [spectrum_is_matrix_product, spectrum_in_two_stages])
@pytest.mark.parametrize(
    ("amplitude", "precision"),
    [
        (1e30, Precision.FP32),
        (1e-30, Precision.FP32),
        (100, Precision.FP16),
        (1e-4, Precision.FP16),
    ],
)
def test_the_squares_neither_overflow_nor_vanish(rule, amplitude, precision):
    tones = (amplitude * np.cos(np.outer([0.5, 2], range(256)))[:, None]).astype(np.float32)
    module = spectrum((2,), 256, 256, most=1.01 * amplitude)
    assert_preserves(rule, module, [tones], precision=precision)


@pytest.mark.parametrize("rule", [spectrum_is_nearly_matrix_product, spectrum_nearly_in_two_stages])
def test_an_inexact_spectrum_may_be_read_by_anything(rule):
    assert_preserves(rule, spectrum((2,), 128, 128, then=tfl.LogOp, most=None))


def test_sums_must_fit_float16():
    module, precision = spectrum((2,), 512, 512, most=200), Precision.FP16
    reason = apply_rule(spectrum_is_matrix_product, module, precision=precision)
    assert reason == "the sums could overflow fp16; --input-range can rule that out"


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        *(
            (rule, module, reason)
            for rule in (spectrum_is_matrix_product, spectrum_in_two_stages)
            for module, reason in (
                (
                    spectrum((2,), 64, 64, then=tfl.LogOp),
                    "a later LOG could magnify the error; --allow-inexact permits that",
                ),
                (
                    spectrum((2,), 64, 64, most=None),
                    "the sums could overflow fp32; --input-range can rule that out",
                ),
            )
        ),
        (
            spectrum_is_matrix_product,
            build(
                lambda b, x: b.op(tfl.ComplexAbsOp, x, element="float32"), tensor(4, of="complex64")
            ),
            "the operand is not a Fourier transform",
        ),
        (
            spectrum_is_matrix_product,
            spectrum((1,), 8, 8, height=2),
            "the transform is not of single rows",
        ),
        (
            spectrum_is_matrix_product,
            spectrum((1,), 8, 4096),
            "its length is 4096; the limit is 2048",
        ),
        (spectrum_in_two_stages, spectrum((2,), 32, 32), "a length of 32 is not worth splitting"),
        (spectrum_in_two_stages, spectrum((-1,), 64, 64), "the number of rows is not static"),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason


def part(kind, given=64, length=64, rows=2, then=lambda b, y: y):
    def body(b, x):
        y = b.op(tfl.RFFT2dOp, x, b.ints([1, length]), element="complex64")
        return then(b, b.op(kind, b.reshape(y, (rows, length // 2 + 1)), element="float32"))

    return build(body, tensor(rows, 1, given))


def beside_one(b, y):
    """Where a part is 0, LiteRT's transform leaves the noise of float64."""
    return b.op(tfl.AddOp, y, b.constant(1.0))


def layer(weights, **options):
    return lambda b, y: b.op(tfl.FullyConnectedOp, y, b.constant(weights, "float32"), **options)


def convolution(**options):
    def then(b, y):
        weights, bias = b.constant(noise((8, 1, 2, 1), np.float32)), b.constant([0.0] * 8)
        return b.op(tfl.Conv2DOp, b.reshape(y, (1, 2, 33, 1)), weights, bias, **options)

    return then


@pytest.mark.parametrize("kind", [tfl.RealOp, tfl.ImagOp])
@pytest.mark.parametrize(
    ("given", "length", "rows"), [(8, 8, 2), (50, 64, -1), (140, 128, 3), (400, 512, -1)]
)
def test_parts(kind, given, length, rows):
    module = ranged(part(kind, given, length, rows, beside_one), -100, 100)
    assert_preserves(spectrum_part_is_matrix_product, module, precision=Precision.FP16)
    assert "rfft2d" not in op_names(module)


@pytest.mark.parametrize(("kind", "wave"), [(tfl.RealOp, np.sin), (tfl.ImagOp, np.cos)])
def test_a_faint_part_has_no_error_of_the_other(kind, wave):
    tone = 1000 * wave(np.arange(64) * np.pi / 8) + 0.01 * noise((2, 1, 64), np.float32)
    module, inputs = part(kind), [tone.astype(np.float32)]
    wanted = run(module, inputs)
    assert apply_rule(spectrum_part_is_matrix_product, module) is None
    assert_same(wanted, run(module, inputs), 1e-5)


@pytest.mark.parametrize(
    "then",
    [
        layer(noise((8, 33), np.float32)),
        convolution(padding="SAME", stride_w=2),
        lambda b, y: b.op(tfl.MeanOp, b.op(tfl.MulOp, y, y), b.ints([1])),
    ],
)
def test_a_part_may_be_read_by_a_sum_of_all_its_bins(then):
    assert_preserves(spectrum_part_is_matrix_product, ranged(part(tfl.RealOp, then=then)))


@pytest.mark.parametrize(
    ("then", "later"),
    [
        (lambda b, y: b.op(tfl.LogOp, b.op(tfl.AbsOp, y)), "LOG"),
        (layer(np.eye(33)[1:]), "FULLY_CONNECTED"),
        (layer(np.ones((2, 33)), fused_activation_function="RELU"), "FULLY_CONNECTED"),
        (convolution(padding="SAME", stride_w=3), "CONV_2D"),
        (convolution(padding="VALID", stride_w=2), "CONV_2D"),
    ],
)
def test_a_part_declines_where_the_strong_bins_can_be_dropped(then, later):
    module = part(tfl.ImagOp, then=then)
    reason = apply_rule(spectrum_part_is_matrix_product, module)
    assert reason == f"a later {later} could magnify the error; --allow-inexact permits that"
    assert_preserves(spectrum_part_is_nearly_matrix_product, module)
