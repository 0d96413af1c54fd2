"""Corners that random graphs found: each rule is right there, or declines."""

import numpy as np
import pytest

from support.graphs import build, quantized, run, tensor
from support.rules import REGISTRY, apply_rule, assert_same
from xtac.dialects import tfl

I8, I16 = quantized(0.0231, -3), quantized(1e-4, bits=16)


def whole_of_a_dynamic_join(b, x):
    return b.op(tfl.NegOp, b.op(tfl.SliceOp, b.concatenation([x, x], 0), b.ints([0]), b.ints([-1])))


def split_of_a_scalar(b, x):
    return list(b.ops(tfl.SplitOp, b.ints(0), b.op(tfl.ExpandDimsOp, x, b.ints(0)), num_splits=1))


def scalar_quotient(b, x):
    divisor = b.op(tfl.ExpOp, b.dequantize(x))
    return b.quantize(b.op(tfl.DivOp, b.dequantize(x), divisor), quantized(0.0613))


def layer(b, shape):
    filter = b.constant(np.ones(shape), quantized(0.01))
    return filter, b.constant(np.ones(shape[0]), "int64")


def transposed(b, x):
    filter, bias = layer(b, (1, 2, 2, 1))
    options = {"fused_activation_function": "RELU_N1_TO_1", "element": I16}
    return b.op(tfl.TransposeConvOp, b.ints([1, 4, 4, 1]), filter, x, bias, **options)


def strided(b, x):
    return b.op(tfl.Conv2DOp, x, *layer(b, (1, 2, 2, 1)), stride_h=2, stride_w=2)


def exclusive_sums(b, x):
    return b.op(tfl.CumsumOp, x, b.ints(2), exclusive=True)


IMAGE = tensor(1, 4, 4, 1, of=I16)
DECLINES = [
    ("slice-of-joined-is-part", whole_of_a_dynamic_join, tensor(-1), "not static"),
    ("split-layer-is-layers", split_of_a_scalar, tensor(), "not channels of a layer"),
    ("quotient-in-16-bits", scalar_quotient, tensor(of=I8), "a scalar"),
    ("cumsum-is-plain-cumsum", exclusive_sums, tensor(*[2] * 6), "a rank of at most 5"),
    ("activation-is-separate", transposed, IMAGE, "no 16-bit kernel"),
    ("run-in-float", transposed, IMAGE, "the bias has no scale"),
    ("stride-is-space-to-depth", strided, IMAGE, "no 16-bit kernel"),
]


@pytest.mark.parametrize(("rule", "body", "type", "reason"), DECLINES, ids=[d[0] for d in DECLINES])
def test_a_rule_declines(rule, body, type, reason):
    assert reason in apply_rule(REGISTRY.rewrites[rule], build(body, type))


def test_a_negative_axis_in_a_permutation_of_weights():
    def body(b, x):
        weights = b.dequantize(b.constant(np.arange(6).reshape(2, 3, 1), "float16"))
        return b.op(tfl.MulOp, x, b.op(tfl.TransposeOp, weights, b.ints([-2, 0, 2])))

    module = build(body, tensor(3, 2, 1))
    before = run(module)
    assert apply_rule(REGISTRY.rewrites["weights-move-before-widening"], module) is None
    assert_same(before, run(module))


def test_a_mean_at_rank_4_keeps_its_8_bit_kernel():
    def body(b, x):
        return b.op(tfl.MeanOp, x, b.ints([0, 1]), element=quantized(0.0104, -15))

    module = build(body, tensor(2, 4, 64, of=I8))
    before = run(module)
    assert apply_rule(REGISTRY.rewrites["reduction-at-rank-4"], module) is None
    np.testing.assert_array_equal(before, run(module))


def test_a_power_of_scalars_keeps_its_kernel():
    module = build(lambda b, x: b.op(tfl.PowOp, x, b.constant(3.0)), tensor())
    calls = [[np.float32(x)] for x in np.linspace(1.1, 33.1, 50)]
    before = [run(module, call) for call in calls]
    assert apply_rule(REGISTRY.rewrites["elementwise-at-rank-4"], module) is None
    np.testing.assert_array_equal(before, [run(module, call) for call in calls])


def test_picking_one_row_does_not_leave_a_power_with_one_exponent():
    """LiteRT would take 2.000009 for 2, and give a number for a negative base where it gave NaN."""

    def body(b, x, exponents):
        return b.slice(b.op(tfl.PowOp, x, exponents), (1, 0), (1, 3))

    module = build(body, tensor(4, 3), tensor(4, 1))
    reason = apply_rule(REGISTRY.rewrites["pick-rows-first"], module)
    assert reason == "LiteRT has a kernel of its own for one exponent that is broadcast"


def test_a_function_of_one_tensor_keeps_its_dynamic_batch_first():
    module = build(lambda b, x: b.op(tfl.SignOp, x), tensor(-1, 1, 1))
    assert "would not stay first" in apply_rule(REGISTRY.rewrites["elementwise-at-rank-4"], module)
