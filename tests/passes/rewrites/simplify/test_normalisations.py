import numpy as np
import pytest

from support.float_layers import conv, dense
from support.graphs import build, noise, tensor
from support.rules import apply_rule, assert_preserves, op_names
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.simplify import normalisations as rules
from xtac.passes.rewrites.speed.layers import layers_in_a_row_are_one

SCALE, SHIFT = noise(4, "float32", 3), noise(4, "float32", 4)


def inverse_deviation(b, x, mean, **kept):
    variance = b.op(tfl.MeanOp, b.op(tfl.SquaredDifferenceOp, x, mean), b.ints([-1]), **kept)
    return b.op(tfl.RsqrtOp, b.op(tfl.AddOp, variance, b.constant(1e-5)))


def as_pytorch(b, x, other=False):
    """x * r - m * r, with statistics that lack the last axis."""
    column, mean = (*facts(x).shape[:-1], 1), b.op(tfl.MeanOp, x, b.ints([-1]))
    r = inverse_deviation(b, x, b.reshape(mean, column))
    offset = b.op(tfl.MulOp, r, b.op(tfl.NegOp, mean) if other else mean)
    shift = b.reshape(b.op(tfl.SubOp, b.constant(0.0), offset), column)
    return b.op(tfl.AddOp, b.op(tfl.MulOp, x, b.reshape(r, column)), shift)


def as_tensorflow(b, x):
    """x * (r * scale) + (shift - m * (r * scale))"""
    mean = b.op(tfl.MeanOp, x, b.ints([-1]), keep_dims=True)
    r = b.op(tfl.MulOp, inverse_deviation(b, x, mean, keep_dims=True), b.constant(SCALE))
    shift = b.op(tfl.SubOp, b.constant(SHIFT), b.op(tfl.MulOp, mean, r))
    return b.op(tfl.AddOp, b.op(tfl.MulOp, x, r), shift)


def as_keras(b, x):
    """(x - m) * (r * scale)"""
    mean = b.op(tfl.MeanOp, x, b.ints([-1]), keep_dims=True)
    r = b.op(tfl.MulOp, inverse_deviation(b, x, mean, keep_dims=True), b.constant(SCALE))
    return b.op(tfl.MulOp, b.op(tfl.SubOp, x, mean), r)


def scaled(b, x):
    return b.op(tfl.MulOp, as_pytorch(b, x), b.constant(SCALE))


def shifted(b, x, by=SHIFT):
    return b.op(tfl.AddOp, scaled(b, x), b.constant(by))


def model(*steps, batch=1):
    def body(b, x):
        for step in steps:
            x = step(b, x)
        return x

    return build(body, tensor(batch, 3, 4, 4))


def layer(b, x):
    return dense(b, x, 4)


@pytest.mark.parametrize(("form", "batch"), [(as_pytorch, 1), (as_tensorflow, -1)])
def test_the_mean_is_taken_off_once(form, batch):
    module = model(layer, form, batch=batch)
    assert_preserves(rules.normalisation_centres_once, module)
    assert "squared_difference" not in op_names(module)


def two_in_a_row(b, x):
    return dense(b, dense(b, x, 9), 3)


@pytest.mark.parametrize("form", [as_pytorch, as_tensorflow, as_keras])
def test_no_sum_overflows_after_a_normalisation(form):
    assert_preserves(layers_in_a_row_are_one, model(layer, form, two_in_a_row))


@pytest.mark.parametrize(
    "form",
    [
        lambda b, x: as_pytorch(b, x, other=True),
        lambda b, x: b.op(tfl.MulOp, layer(b, x), as_keras(b, x).owner.rhs),
        lambda b, x: b.op(tfl.AddOp, as_keras(b, x), x),
        lambda b, x: b.op(tfl.ExpOp, as_keras(b, x)),
    ],
)
def test_a_sum_can_overflow_after_what_is_nearly_one(form):
    reason = apply_rule(layers_in_a_row_are_one, model(layer, form, two_in_a_row))
    assert "would treat an infinity otherwise" in reason


def rolled(b, x):
    parts = b.slice(x, [0, 1, 0, 0], [1, 2, 4, 4]), b.slice(x, [0] * 4, [1, 1, 4, 4])
    return b.reshape(b.transpose(b.concatenation(parts, 1), [0, 2, 1, 3]), (12, 4))


def two_layers(b, x):
    return [
        dense(b, x, 3, fused_activation_function="RELU"),
        conv(b, x, 2, (2, 2), padding="VALID"),
    ]


@pytest.mark.parametrize("readers", [[two_layers], [rolled, layer]])
@pytest.mark.parametrize(
    ("rule", "form"),
    [
        (rules.scale_folds_into_readers, scaled),
        (rules.scale_folds_into_readers, as_keras),
        (rules.shift_folds_into_readers, shifted),
    ],
)
def test_layers_take_over_a_pass(rule, form, readers):
    module = model(form, *readers)
    count = len(op_names(module))
    assert_preserves(rule, module)
    assert len(op_names(module)) == count - 1


@pytest.mark.parametrize(
    ("rule", "steps", "reason"),
    [
        (
            rules.normalisation_centres_once,
            [as_pytorch],
            "the operand can have an offset of the input's, which it would round less",
        ),
        (
            rules.normalisation_centres_once,
            [layer, lambda b, x: as_pytorch(b, x, other=True)],
            "the shift is not the mean times the factor",
        ),
        (rules.scale_folds_into_readers, [scaled, lambda b, x: b.op(tfl.AbsOp, x)], "ABS reads it"),
        (
            rules.scale_folds_into_readers,
            [scaled, lambda b, x: b.transpose(x, [0, 1, 3, 2]), layer],
            "TRANSPOSE reads it",
        ),
        (
            rules.scale_folds_into_readers,
            [lambda b, x: b.op(tfl.MulOp, x, b.constant(SCALE)), layer],
            "it is not the scale of a normalisation",
        ),
        (
            rules.scale_folds_into_readers,
            [lambda b, x: b.concatenation([scaled(b, x), x], 1), layer],
            "it is joined with another tensor",
        ),
        (
            rules.shift_folds_into_readers,
            [lambda b, x: shifted(b, x, np.full(4, 1e4, "float32")), layer],
            "it is not a small shift of a normalisation",
        ),
        (
            rules.shift_folds_into_readers,
            [shifted, lambda b, x: conv(b, x, 2, (3, 3))],
            "a convolution pads it with zeros",
        ),
    ],
)
def test_declines(rule, steps, reason):
    assert apply_rule(rule, model(*steps)) == reason
