import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.gpu_cases import stated
from support.gpu_values import pool
from support.graphs import build, noise, quantized, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl.versions import VERSION, computed_version, op_version, version_attribute
from xtac.passes.rewrites.decompose import formulas as rules
from xtac.targets.partitioning import operators

shapes = st.lists(st.integers(1, 5), min_size=1, max_size=4)
clamps = st.sampled_from(["RELU", "RELU6", "RELU_N1_TO_1"])
widths = st.sampled_from([32, 64])
I8 = quantized()


def one(kind, *shapes, of="float32", extra=(), **options):
    """`extra` are constant operands that follow the arguments."""

    def body(b, *xs):
        return b.ops(kind, *xs, *map(b.constant, extra), **options)

    return build(body, *(tensor(*shape, of=of) for shape in shapes))


def wide(*shapes):
    return [4 * noise(shape, "float32", seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("rule", "kind", "options"),
    [
        (rules.relu_0_to_1_is_clamp, tfl.Relu0To1Op, {}),
        (rules.softmax_beta_is_mul, tfl.SoftmaxOp, {"beta": 0.3}),
        (rules.log_softmax_is_arithmetic, tfl.LogSoftmaxOp, {}),
        (rules.l2_normalization_is_arithmetic, tfl.L2NormalizationOp, {}),
    ],
)
class TestUnary:
    @seeded
    @given(shape=shapes)
    def test_numbers(self, rule, kind, options, shape):
        assert_preserves(rule, one(kind, shape, **options), wide(shape))

    def test_it_needs_floats(self, rule, kind, options):
        assert (
            apply_rule(rule, one(kind, (4,), of=I8, **options)) == "a tensor is int8, not float32"
        )


@pytest.mark.parametrize("length", [1, 10, 300])
@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        (rules.log_softmax_is_arithmetic, tfl.LogSoftmaxOp),
        (rules.l2_normalization_is_arithmetic, tfl.L2NormalizationOp),
    ],
)
def test_rows_in_float16(rule, kind, length):
    assert_preserves(rule, one(kind, (2, length)), precision=Precision.FP16)
    reason = apply_rule(rule, one(kind, (length, -1)), precision=Precision.FP16)
    assert reason == "the sum over a row of any length can overflow float16"


@pytest.mark.parametrize("powers", [[3, 2, -1, 0.5], [21, 0, -4, 1]])
def test_a_power_keeps_the_sign_of_its_base(powers):
    bases, powers = np.float32([[-2, -0.5, -3, -4], [2, 0.5, 3, 0]]), np.float32(powers)
    assert_preserves(rules.power_of_magnitude, one(tfl.PowOp, (2, 4), (4,)), [bases, powers])
    assert_preserves(rules.power_of_magnitude, one(tfl.PowOp, (2, 4), extra=[powers]), [bases])


def test_a_later_version_is_the_same_op():
    module = build(pool, tensor(1, 4, 4, 2))
    assert_preserves(rules.version_is_later, module)
    assert [op_version(op) for op in operators(main_function(module))] == [3]
    assert apply_rule(rules.version_is_later, module) == "it has that version already"


def test_a_zero_row_has_a_zero_norm():
    zeros = [np.zeros((2, 3), np.float32)]
    assert_preserves(
        rules.l2_normalization_is_arithmetic, one(tfl.L2NormalizationOp, (2, 3)), zeros
    )


@seeded
@given(shapes, st.integers(0, 3))
def test_prelu(shape, skipped):
    module = one(tfl.PReluOp, shape, shape[skipped:] or [1])
    assert_preserves(rules.prelu_is_arithmetic, stated(module, -2, 2, 1) if skipped % 2 else module)
    assert ("select_v2" in op_names(module)) == (skipped % 2 == 0)


@seeded
@given(shapes, st.integers(2, 6), st.sampled_from(["float32", "int32"]))
def test_add_n(shape, count, of):
    module = one(tfl.AddNOp, *[shape] * count, of=of)
    assert_preserves(rules.add_n_is_adds, module)
    assert op_names(module) == ["add"] * (count - 1)


@seeded
@given(shapes, st.integers(-16, 16).filter(bool))
def test_whole_powers(shape, power):
    x = noise(shape, "float32")
    module = one(tfl.PowOp, shape, extra=[float(power)])
    assert_preserves(rules.whole_power_is_product, module, [x + np.sign(x)])


@seeded
@given(shapes, st.sampled_from([tfl.AddOp, tfl.MulOp, tfl.SubOp, tfl.MaximumOp, tfl.LessOp]))
def test_a_repeated_operand(shape, kind):
    module = build(lambda b, x: b.op(kind, x, x), tensor(*shape))
    assert_preserves(rules.repeated_operand_is_copy, module)
    assert op_names(module)[:-1] == ["neg", "neg"]


@seeded
@given(shapes, st.sampled_from(["int32", "int64"]), st.data())
def test_arg_min(shape, element, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    module = one(tfl.ArgMinOp, shape, extra=[axis], element=element)
    assert_preserves(rules.arg_min_is_arg_max, module, [wide(shape)[0].round()])


@seeded
@given(shapes, st.integers(1, 3), st.sampled_from(["float32", "int32"]), st.data())
def test_cumsum(shape, flags, of, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    options = {"exclusive": bool(flags & 1), "reverse": bool(flags & 2)}
    assert_preserves(
        rules.cumsum_is_plain_cumsum, one(tfl.CumsumOp, shape, of=of, extra=[axis], **options)
    )


def upsampled(size, stride, activation):
    def body(b, x):
        w, shape = b.constant(noise((3, 3, 3, 2), "float32")), [1, size * stride, size * stride, 3]
        options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        return b.op(tfl.TransposeConvOp, b.ints(shape), w, x, **options)

    return build(body, tensor(1, size, size, 2))


@seeded
@given(st.integers(1, 5), st.integers(1, 3), clamps)
def test_an_activation_is_separate(size, stride, activation):
    module = upsampled(size, stride, activation)
    assert_preserves(rules.activation_is_separate, module, wide((1, size, size, 2)))
    assert len(op_names(module)) == 2


@seeded
@given(shapes, st.sampled_from([tfl.AddOp, tfl.SubOp, tfl.MulOp]), clamps, widths)
def test_an_integer_activation_is_a_clamp(shape, kind, activation, width):
    module = one(kind, shape, shape, of=f"int{width}", fused_activation_function=activation)
    inputs = [(2 * x).astype(f"int{width}") for x in wide(shape, shape)]
    assert_preserves(rules.integer_activation_is_clamp, module, inputs)


def biased(kind, size=3, activation="NONE", computed=True):
    others = {tfl.FullyConnectedOp: (4, 4), tfl.DepthwiseConv2DOp: (1, 2, 2, 4)}
    filter = others.get(kind, (4, 2, 2, 4))

    def body(b, x, bias):
        w, stored = (b.constant(noise(shape, "float32")) for shape in (filter, 4))
        operands = (b.ints([2, size, size, 4]), w, x) if kind is tfl.TransposeConvOp else (x, w)
        bias = bias if computed else stored
        return b.op(kind, *operands, bias, fused_activation_function=activation)

    return build(body, tensor(2, size, size, 4), tensor(4))


@seeded
@given(st.sampled_from(rules.computed_bias_is_add.ops), st.integers(1, 5), clamps | st.just("NONE"))
def test_a_computed_bias(kind, size, activation):
    assert_preserves(rules.computed_bias_is_add, biased(kind, size, activation))


@seeded
@given(st.sampled_from([tfl.AbsOp, tfl.ReluOp]), shapes, st.sampled_from(["float32", I8]))
def test_a_needless_version_goes(kind, shape, of):
    module = one(kind, shape, of=of)
    (op,) = operators(main_function(module))
    needed = computed_version(op)
    op.attributes[VERSION] = version_attribute(needed + 1, needed)
    assert_preserves(rules.version_is_what_it_needs, module)
    assert [op_version(op) for op in operators(main_function(module))] == [needed]


@pytest.mark.parametrize("base", [2.0, 3.0])
def test_constant_base_is_squared(base):
    module = build(lambda b, y: b.op(tfl.PowOp, b.constant(base), y), tensor(2, 4))
    assert_preserves(rules.constant_base_is_squared, module)


NOT_FLOAT = "a tensor is int8, not float32"


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (rules.version_is_what_it_needs, one(tfl.AbsOp, (4,)), "it needs the version that it has"),
        (rules.repeated_operand_is_copy, one(tfl.AddOp, (4,), (4,)), "no operand is repeated"),
        (rules.integer_activation_is_clamp, one(tfl.AddOp, (4,), (4,)), "it has no fused clamp"),
        (rules.activation_is_separate, upsampled(2, 2, "NONE"), "it has no fused activation"),
        (
            rules.activation_is_separate,
            upsampled(2, 2, "TANH"),
            "LiteRT's kernels do not agree on the fused activation TANH",
        ),
        (
            rules.computed_bias_is_add,
            biased(tfl.Conv2DOp, computed=False),
            "the bias is not computed at run time",
        ),
        (rules.add_n_is_adds, one(tfl.AddNOp, (4,)), "it has only one operand"),
        (rules.prelu_is_arithmetic, one(tfl.PReluOp, (4,), (4,), of=I8), NOT_FLOAT),
        (rules.whole_power_is_product, one(tfl.PowOp, (4,), extra=[0.5]), "the power is 0.5"),
        (rules.whole_power_is_product, one(tfl.PowOp, (4,), ()), "the power is not one constant"),
        (
            rules.constant_base_is_squared,
            one(tfl.PowOp, (4,), (4,)),
            "the base is not one small whole number",
        ),
        (rules.softmax_beta_is_mul, one(tfl.SoftmaxOp, (4,)), "beta is 1"),
        (rules.softmax_beta_is_mul, one(tfl.SoftmaxOp, (4,), beta=0.0), "beta is 0"),
        (
            rules.power_of_magnitude,
            stated(one(tfl.PowOp, (4,), (4,)), 0, 9),
            "the base is never negative",
        ),
        (
            rules.l2_normalization_is_arithmetic,
            one(tfl.L2NormalizationOp, (4,), fused_activation_function="RELU"),
            "it has a fused activation",
        ),
        (
            rules.arg_min_is_arg_max,
            one(tfl.ArgMinOp, (4,), of=I8, extra=[0], element="int32"),
            NOT_FLOAT,
        ),
        (
            rules.cumsum_is_plain_cumsum,
            one(tfl.CumsumOp, (4,), extra=[0]),
            "it is inclusive and runs forwards already",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
