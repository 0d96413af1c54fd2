"""The cures for int8 ops that keep every bit, on every value that the operands can hold."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.graphs import build, noise, quantized, run, tensor, to_tflite
from support.rules import apply_rule
from xtac.compiler import compile
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.quantized import fitted_floats, in_float, restated, softmax

I8 = quantized(0.0231, -3)
EVERY = np.resize(np.arange(-128, 128, dtype=np.int8), 256 + 7)
"""The last seven go through the kernels' scalar loops."""
SHARES = quantized(1 / 256, -128)
TRIES = 12


def some_type(rng, low=0.004, high=0.2, zero_point=None):
    scale = np.exp(rng.uniform(np.log(low), np.log(high)))
    return quantized(scale, int(rng.integers(-128, 128)) if zero_point is None else zero_point)


def one(kind, *types, to=None, constant=None, **options):
    def body(b, *xs):
        rest = [b.constant(*constant)] if constant else []
        y = b.op(kind, *xs, *rest, element=to, **options)
        return b.concatenation([y, y], 0)  # An output needs an op of its own.

    return build(body, *types)


def every(of):
    return tensor(EVERY.size, of=of)


def curve(*kinds, lowest=None):
    def make(rng):
        of = some_type(rng, 0.004, 0.06, lowest)
        return one(kinds[rng.integers(len(kinds))], every(of), to=some_type(rng, 0.01)), [EVERY]

    return make


def clamp(rng):
    """A quantizer gives the result a range that is not much wider than the operand's."""
    kind, of = (tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op)[rng.integers(3)], some_type(rng, 0.004, 0.06)
    to = some_type(rng, of.data.scales[0] / 8, of.data.scales[0] * 2)
    return one(kind, every(of), to=to), [EVERY]


def squared_difference(rng):
    x = some_type(rng)
    y = x if rng.random() < 0.3 else some_type(rng, x.data.scales[0] / 40, x.data.scales[0] * 2)
    to = quantized(x.data.scales[0] ** 2 * rng.uniform(30, 300), -128)
    types = tensor(EVERY.size, 1, of=x), every(y)
    return one(tfl.SquaredDifferenceOp, *types, to=to), [EVERY[:, None], EVERY]


def prelu(rng):
    slopes = noise((5,), "int8", rng.integers(99)), some_type(rng, 0.001, 0.004)
    x, to = tensor(EVERY.size, 5, of=some_type(rng, 0.02, 0.1)), some_type(rng, 0.02, 0.1)
    return one(tfl.PReluOp, x, to=to, constant=slopes), [np.tile(EVERY[:, None], 5)]


def fine_constant(keeps_type):
    def make(rng):
        of = some_type(rng)
        constant = noise((3, 1), "int8", rng.integers(99)), some_type(rng, 1e-9, 3e-6)
        kind, to = (tfl.AddOp, tfl.SubOp)[rng.integers(2)], of if keeps_type else some_type(rng)
        x = tensor(3, EVERY.size, of=of)
        return one(kind, x, to=to, constant=constant), [np.tile(EVERY, (3, 1))]

    return make


def fine_operand(rng):
    types = [tensor(EVERY.size, EVERY.size, of=some_type(rng)), every(some_type(rng, 1e-10, 1e-8))]
    inputs, order = [np.tile(EVERY[:, None], EVERY.size), EVERY], int(rng.choice([1, -1]))
    options = {"to": some_type(rng), "fused_activation_function": "RELU"}
    return one(tfl.SubOp, *types[::order], **options), inputs[::order]


def product(rng):
    adj_x, adj_y = map(bool, rng.integers(2, size=2))
    left, right = (2, 3, *(5, 9)[:: 1 - 2 * adj_x]), (3, *(9, 7)[:: 1 - 2 * adj_y])
    zero_point = int(rng.choice([-128, 127, 1, -37]))
    types = tensor(*left, of=some_type(rng, 0.01, 0.03))
    types = types, tensor(*right, of=some_type(rng, 0.01, 0.03, zero_point))
    module = one(tfl.BatchMatMulOp, *types, to=some_type(rng, 0.1, 0.4), adj_x=adj_x, adj_y=adj_y)
    return module, [noise(shape, "int8", rng.integers(99)) for shape in (left, right)]


def probabilities(rng):
    shape = [(9000, 7), (3, 40, 49), (2, 512)][rng.integers(3)]
    x, beta = noise(shape, "int8", rng.integers(99)) // 3, float(rng.choice([1, 0.37]))
    x[0] = 5  # Each of 512 equal shares is half a step.
    return one(tfl.SoftmaxOp, tensor(*shape, of=some_type(rng)), to=SHARES, beta=beta), [x]


def on_xnnpack(module, inputs):
    interpreter = Interpreter(model_content=to_tflite(module))
    interpreter.allocate_tensors()
    for detail, x in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def idle(rng):
    return one(tfl.QuantizeOp, every(some_type(rng))), [EVERY]


@pytest.mark.parametrize(
    ("rule", "make"),
    [
        (fitted_floats.inverse_root_in_float, curve(tfl.RsqrtOp, lowest=-128)),
        (fitted_floats.hard_swish_in_float, curve(tfl.HardSwishOp)),
        (fitted_floats.squared_difference_in_float, squared_difference),
        (in_float.table_in_float, curve(tfl.GeluOp, tfl.ExpOp)),
        (restated.clamp_is_arithmetic, clamp),
        (restated.quantized_prelu_is_two_parts, prelu),
        (restated.drop_fine_constant, fine_constant(keeps_type=True)),
        (restated.fine_constant_is_coarser, fine_constant(keeps_type=False)),
        (restated.fine_operand_is_zero, fine_operand),
        (restated.zero_point_joins_product, product),
        (restated.drop_idle_requantize, idle),
        (softmax.softmax_in_float_steps, probabilities),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_a_rule_keeps_every_bit(rule, make):
    applied = 0
    for seed in range(TRIES):
        module, inputs = make(np.random.default_rng(seed))
        (before,) = run(module, inputs)
        if apply_rule(rule, module) is None:
            applied += 1
            assert np.array_equal(before, run(module, inputs)[0]), f"seed {seed}"
            # The delegate has kernels of its own, which round otherwise.
            assert np.abs(on_xnnpack(module, inputs).astype(int) - before).max() <= 1
    assert applied >= TRIES * 3 / 4


def test_a_clamp_keeps_its_bits_on_the_delegate_too():
    """No delegate ran the clamp, and a pole after it would make a hundred steps of one."""
    declined = 0
    for seed in range(TRIES):
        module, inputs = curve(tfl.ReluOp, tfl.Relu6Op)(np.random.default_rng(seed))
        before = on_xnnpack(module, inputs)
        declined += apply_rule(restated.clamp_is_arithmetic, module) is not None
        assert np.array_equal(before, on_xnnpack(module, inputs)), f"seed {seed}"
    assert 0 < declined < TRIES


def matrices(x=I8, y=I8, to=I8, depth=4):
    return one(tfl.BatchMatMulOp, tensor(2, depth, of=x), tensor(depth, 3, of=y), to=to)


def plus(scale, stored=127, of=I8, to=I8):
    return one(tfl.AddOp, every(of), to=to, constant=(stored, quantized(scale)))


POSITIVE, HALF = quantized(0.02, -128), "some results lie halfway between two steps"


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            fitted_floats.inverse_root_in_float,
            one(tfl.RsqrtOp, every(I8)),
            "the operand can be negative, for which LiteRT stops the model",
        ),
        (
            fitted_floats.inverse_root_in_float,
            one(tfl.RsqrtOp, every(POSITIVE), to=quantized(1e-7)),
            "the result's scale is far from that of the roots",
        ),
        (
            fitted_floats.hard_swish_in_float,
            one(tfl.HardSwishOp, every("float32")),
            "it is not quantized to int8",
        ),
        (
            fitted_floats.squared_difference_in_float,
            one(tfl.SquaredDifferenceOp, every(I8), every(I8), to=quantized(1e-8)),
            "LiteRT does not run it with so fine a scale for its result",
        ),
        (
            in_float.table_in_float,
            one(tfl.LogOp, every(POSITIVE)),
            "the table is not defined for all of the operand's values",
        ),
        (in_float.table_in_float, one(tfl.GeluOp, every(quantized(1)), to=quantized(2)), HALF),
        (
            restated.clamp_is_arithmetic,
            one(tfl.ReluOp, every(I8), to=quantized(1e-5)),
            "the result is much finer than the operand",
        ),
        (
            restated.quantized_prelu_is_two_parts,
            one(tfl.PReluOp, every(I8), every(I8)),
            "the slope is not constant",
        ),
        (
            softmax.softmax_in_float_steps,
            one(tfl.SoftmaxOp, every(I8)),
            "the result's steps are not 256ths from 0",
        ),
        (
            softmax.softmax_in_float_steps,
            one(tfl.SoftmaxOp, every(I8), to=SHARES, beta=-1.0),
            "the scale or beta is extreme",
        ),
        (
            in_float.table_in_float,
            one(tfl.ExpOp, every(quantized(0.01)), to=quantized(6 / 255)),
            HALF,
        ),
        (
            fitted_floats.hard_swish_in_float,
            one(tfl.HardSwishOp, every(quantized(0.001)), to=quantized(1)),
            "the operand is so fine that the kernel shifts out all of its 16 bits",
        ),
        (
            restated.clamp_is_arithmetic,
            one(tfl.ReluOp, every(quantized(0.125)), to=quantized(0.05)),
            "ADD and MUL would round some values the other way",
        ),
        (restated.drop_fine_constant, plus(0.001), "the constant is not far finer than the result"),
        (
            restated.drop_fine_constant,
            plus(1e-6, to=POSITIVE),
            "the result has another quantization or size",
        ),
        (
            restated.fine_operand_is_zero,
            one(tfl.AddOp, every(quantized(1)), every(quantized(1e-5)), to=quantized(2)),
            "it changes some values",
        ),
        (
            restated.fine_operand_is_zero,
            one(tfl.AddOp, tensor(-1, of=I8), tensor(-1, of=quantized(1e-9))),
            "the finer operand may decide the shape",
        ),
        (restated.fine_constant_is_coarser, plus(1e-5, 1, quantized(1), quantized(2)), HALF),
        (
            restated.zero_point_joins_product,
            matrices(y=quantized(0.1)),
            "the right operand is constant, or has no zero point",
        ),
        (
            restated.zero_point_joins_product,
            matrices(to=quantized(1e-5)),
            "the result is finer than the sums",
        ),
        (
            restated.zero_point_joins_product,
            matrices(depth=-1),
            "the length of the sums is not static",
        ),
        (
            restated.drop_idle_requantize,
            one(tfl.QuantizeOp, every(I8), to=POSITIVE),
            "the quantization changes",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason


def test_float16_has_too_few_digits():
    reason = apply_rule(restated.zero_point_joins_product, matrices(), precision=Precision.FP16)
    assert reason == "the device would do this integer arithmetic in float16"


@pytest.mark.parametrize(("target", "stays"), [("xnnpack", False), ("litert-gpu", True)])
def test_an_epsilon_stays_where_the_device_computes_in_floats(target, stays, tmp_path):
    def body(b, x):
        return b.op(tfl.RsqrtOp, b.op(tfl.AddOp, x, b.constant(100, quantized(1e-8))), element=I8)

    source, result = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(to_tflite(build(body, tensor(1, 64, 64, 64, of=POSITIVE))))
    used = {step.rule for step in compile(source, target, result, verify=False).rewrites}
    assert ("drop-fine-constant" not in used) == stays
