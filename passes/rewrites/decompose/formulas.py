"""Rules that spell out an op, or one of its options, in more common ops."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_int
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.versions import VERSION, computed_version, op_version, version_attribute
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, is_weights

_ACTIVATIONS = {"RELU": tfl.ReluOp, "RELU6": tfl.Relu6Op, "RELU_N1_TO_1": tfl.Relu1Op}
_LIMITS = {"RELU": (0,), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_HIGHEST_POWER = 16
_LATER_VERSIONS: dict[type[tfl.LiteOp], int] = {
    tfl.TopKV2Op: 2,
    tfl.GatherOp: 2,
    tfl.MulOp: 4,
    tfl.FullyConnectedOp: 10,
    **dict.fromkeys((tfl.MaxPool2DOp, tfl.AddOp, tfl.FloorDivOp, tfl.ConcatenationOp), 3),
    **dict.fromkeys((tfl.SliceOp, tfl.PadOp, tfl.PadV2Op, tfl.MirrorPadOp), 3),
}
"""Versions that only added types to the CPU's kernels."""
_PLAIN_EXPONENT = 16.0
"""An exponent up to this may be rounded, and one below minus this gives a term of no weight."""
_LEAST_NORM = 1e-6
_SHORT_ROW = 256
"""So many terms that are too small for float16 add up to less than 2% of 1."""
_LIFT = 10.0
"""An exponent near the largest that float16 has room for."""
_ROOM = 32.0
"""Float16 holds the square of 4 times this."""


def require_float(*values: Value) -> None:
    """Raises `Unknown`."""
    for value in values:
        if facts(value).kind != "float32":
            raise Unknown(f"a tensor is {facts(value).kind}, not float32")


def _last_axis(b: Builder, x: Value) -> Value:
    return b.ints([len(ranked_shape(x)) - 1])


def _row_length(x: Value) -> int:
    if (length := (0, *ranked_shape(x))[-1]) < 1:
        raise Unknown("the sum over a row of any length can overflow float16")
    return length


def _over_rows(b: Builder, kind: type[tfl.Reduction], x: Value) -> Value:
    return b.op(kind, x, _last_axis(b, x), keep_dims=True)


def _scaled(b: Builder, x: Value, factor: float) -> Value:
    return b.op(tfl.MulOp, x, b.constant(factor))


def _copy(b: Builder, x: Value) -> Value:
    """LiteRT's x * 1 would turn an infinity into the largest float."""
    return b.op(tfl.NegOp, b.op(tfl.NegOp, x))


def activated(b: Builder, x: Value, function: str) -> Value:
    """Apply a fused activation as an op of its own. Raises `Unknown`."""
    if function != "NONE" and function not in _ACTIVATIONS:
        raise Unknown(f"LiteRT's kernels do not agree on the fused activation {function}")
    if function == "RELU_N1_TO_1" and facts(x).kind == "int16":
        raise Unknown("RELU_N1_TO_1 has no 16-bit kernel")
    return x if function == "NONE" else b.op(_ACTIVATIONS[function], x)


@rewrite(
    tfl.Elementwise,
    tfl.Movement,
    tfl.Window2D,
    tfl.Resize,
    tfl.Normalization,
    kind=Kind.EXACT,
    any_shape=True,
)
def version_is_what_it_needs(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op at version n = op at the oldest version that has its types and options"""
    if op_version(op) <= computed_version(op):
        return Declined("it needs the version that it has")
    return b.like(op, *op.operands, shapes=[facts(result).shape for result in op.results])


@rewrite(*_LATER_VERSIONS, kind=Kind.EXACT, any_shape=True)
def version_is_later(op: tfl.LiteOp, b: Builder) -> Outcome:
    """op at version n = op at a later version, which a delegate that lacks it leaves to the CPU"""
    later = _LATER_VERSIONS[type(op)]
    if op_version(op) >= later:
        return Declined("it has that version already")
    made = b.like(op, *op.operands, shapes=[facts(result).shape for result in op.results])
    made[0].op.attributes[VERSION] = version_attribute(later, computed_version(op))
    return made


@rewrite(
    tfl.Binary, tfl.BatchMatMulOp, tfl.FullyConnectedOp, tfl.Select, kind=Kind.EXACT, any_shape=True
)
def repeated_operand_is_copy(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(x, x) = f(x, -(-x))"""
    operands = list(op.operands)
    at = next((i for i, x in enumerate(operands) if x in operands[:i]), None)
    if at is None:
        return Declined("no operand is repeated")
    require_float(operands[at])
    operands[at] = _copy(b, operands[at])
    return b.like(op, *operands)


@rewrite(tfl.TransposeConvOp, kind=Kind.EXACT, any_shape=True)
def activation_is_separate(op: tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """transpose_conv(x, activation) = activation(transpose_conv(x))"""
    if op.fused_activation_function == "NONE":
        return Declined("it has no fused activation")
    shapes = [facts(op.output).shape]
    (plain,) = b.like(op, *op.operands, fused_activation_function="NONE", shapes=shapes)
    return activated(b, plain, op.fused_activation_function)


@rewrite(tfl.Arithmetic, kind=Kind.EXACT, any_shape=True)
def integer_activation_is_clamp(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """f(x, y, activation) = minimum(maximum(f(x, y), low), high), for plain integers"""
    found = facts(op.output)
    if op.fused_activation_function not in _LIMITS:
        return Declined("it has no fused clamp")
    if found.kind not in ("int32", "int64") or found.quantization:
        return Declined("it is not int32 or int64")
    x: Value = b.like(op, *op.operands, fused_activation_function="NONE", shapes=[found.shape])[0]
    limits = _LIMITS[op.fused_activation_function]
    for kind, limit in zip((tfl.MaximumOp, tfl.MinimumOp), limits, strict=False):
        x = b.op(kind, x, b.constant(limit, found.element))
    return x


@rewrite(
    *(tfl.Conv2DOp, tfl.DepthwiseConv2DOp, tfl.TransposeConvOp, tfl.FullyConnectedOp),
    kind=Kind.ROUNDING,
)
def computed_bias_is_add(op: tfl.Conv2DOp | tfl.TransposeConvOp, b: Builder) -> Value | Declined:
    """layer(x, w, bias) = layer(x, w, 0) + bias"""
    if is_absent(op.bias) or is_weights(op.bias):
        return Declined("the bias is not computed at run time")
    require_float(op.output, op.bias)
    zeros = b.constant(np.zeros(fixed_shape(op.bias), np.float32))
    others = op.operands[: 3 if isinstance(op, tfl.TransposeConvOp) else 2]
    shapes = [facts(op.output).shape]
    (plain,) = b.like(op, *others, zeros, fused_activation_function="NONE", shapes=shapes)
    bias = b.reshape(op.bias, [-1])
    return b.op(tfl.AddOp, plain, bias, fused_activation_function=op.fused_activation_function)


@rewrite(tfl.AddNOp, kind=Kind.ROUNDING, any_shape=True)
def add_n_is_adds(op: tfl.AddNOp, b: Builder) -> Value | Declined:
    """add_n(xs) = xs[0] + xs[1] + ..."""
    if len(op.inputs) < 2:
        return Declined("it has only one operand")
    return reduce(partial(b.op, tfl.AddOp), op.inputs)


@rewrite(tfl.Relu0To1Op, kind=Kind.EXACT, any_shape=True)
def relu_0_to_1_is_clamp(op: tfl.Relu0To1Op, b: Builder) -> Value:
    """relu_0_to_1(x) = minimum(1, relu(x))"""
    require_float(op.input)
    # With a NaN, LiteRT's MINIMUM gives its second operand.
    return b.op(tfl.MinimumOp, b.constant(1.0), b.op(tfl.ReluOp, op.input))


@rewrite(tfl.PReluOp, kind=Kind.ROUNDING)
def prelu_is_arithmetic(op: tfl.PReluOp, b: Builder) -> Value:
    """prelu(x, slope) = relu(x) + minimum(x, 0) * slope, or a choice if 0 * slope can be NaN"""
    require_float(op.lhs, op.rhs)
    x, zero = op.lhs, b.constant(0.0)
    if not b.range(op.rhs).is_within(-b.precision.largest, b.precision.largest):
        return b.op(tfl.SelectV2Op, b.op(tfl.LessOp, x, zero), b.op(tfl.MulOp, x, op.rhs), x)
    below = b.op(tfl.MulOp, b.op(tfl.MinimumOp, x, zero), op.rhs)
    return b.op(tfl.AddOp, b.op(tfl.ReluOp, x), below)


@rewrite(tfl.PowOp, kind=Kind.ROUNDING, any_shape=True)
def whole_power_is_product(op: tfl.PowOp, b: Builder) -> Value | Declined:
    """x ** n = x * x * ..., or (1 / x) * (1 / x) * ..., for a whole number n

    No factor on the way overflows or vanishes unless the result does.
    """
    require_float(op.lhs)
    stored = constant_array(op.rhs)
    if stored is None or stored.size != 1 or ranked_shape(op.lhs) != ranked_shape(op.output):
        return Declined("the power is not one constant")
    power = stored.item()
    if abs(power) not in range(1, _HIGHEST_POWER + 1):
        return Declined(f"the power is {power:g}")
    x = base = op.lhs if power > 0 else b.op(tfl.DivOp, b.constant(1.0), op.lhs)
    for bit in f"{int(abs(power)):b}"[1:]:
        x = b.op(tfl.MulOp, x, x)
        x = b.op(tfl.MulOp, x, base) if bit == "1" else x
    return _scaled(b, x, 1.0) if power == 1 else x


@rewrite(tfl.PowOp, kind=Kind.ROUNDING)
def power_of_magnitude(op: tfl.PowOp, b: Builder) -> Value | Declined:
    """x ** y = abs(x) ** y, negated where x is negative and y is odd

    It is NaN where x is negative and finite, and y is no whole number.
    """
    require_float(op.lhs, op.rhs)
    x, y = op.lhs, op.rhs
    if b.range(x).low >= 0:
        return Declined("the base is never negative")
    zero, one = b.constant(0.0), b.constant(1.0)
    below, both = partial(b.op, tfl.LessOp), partial(b.op, tfl.LogicalAndOp)
    has_sign = below(b.op(tfl.AddOp, x, b.op(tfl.DivOp, one, x)), zero)  # As -0 has.
    is_inside = both(below(x, zero), below(b.constant(-math.inf), x))
    (power,) = b.like(op, b.op(tfl.AbsOp, x), y)
    # The conditions on y have the shape of the result, even where y is a constant.
    powers = b.op(tfl.AddOp, _scaled(b, b.cast(has_sign, "float32"), 0.0), y)
    is_odd = b.op(tfl.EqualOp, b.op(tfl.FloorModOp, powers, b.constant(2.0)), one)
    is_fraction = below(b.op(tfl.FloorOp, powers), powers)
    negated = b.op(tfl.NegOp, power)
    signed = b.op(tfl.SelectV2Op, both(has_sign, is_odd), negated, power)
    no_number = b.op(tfl.SqrtOp, b.op(tfl.SubOp, negated, one))
    return b.op(tfl.SelectV2Op, both(is_inside, is_fraction), no_number, signed)


@rewrite(tfl.PowOp, kind=Kind.ROUNDING, any_shape=True)
def constant_base_is_squared(op: tfl.PowOp, b: Builder) -> Value | Declined:
    """c ** y = (c * c) ** (y / 2), for a whole number c above 1"""
    require_float(op.lhs, op.rhs)
    base = constant_array(op.lhs)
    if base is None or base.size != 1 or base.item() not in range(2, _HIGHEST_POWER + 1):
        return Declined("the base is not one small whole number")
    return b.op(tfl.PowOp, b.constant(base * base), _scaled(b, op.rhs, 0.5))


@rewrite(tfl.SoftmaxOp, kind=Kind.ROUNDING)
def softmax_beta_is_mul(op: tfl.SoftmaxOp, b: Builder) -> Value | Declined:
    """softmax(x, beta) = softmax((x - max(x)) * beta, 1)"""
    if op.beta == 1:
        return Declined("beta is 1")
    require_float(op.input)
    # With a smaller beta, a difference that overflows would still have counted.
    if not _PLAIN_EXPONENT / b.precision.largest <= op.beta <= b.precision.largest:
        return Declined(f"beta is {op.beta:g}")
    x = op.input
    is_exact = op.beta < 1 and math.log2(op.beta).is_integer()
    if not is_exact and b.range(x).magnitude * op.beta > _PLAIN_EXPONENT:
        x = b.op(tfl.SubOp, x, _over_rows(b, tfl.ReduceMaxOp, x))
    return b.op(tfl.SoftmaxOp, _scaled(b, x, op.beta))


@rewrite(tfl.LogSoftmaxOp, kind=Kind.ROUNDING)
def log_softmax_is_arithmetic(op: tfl.LogSoftmaxOp, b: Builder) -> Value:
    """log_softmax(x) = y - log(sum(exp(y))), where y = x - max(x)

    In float16, the sum of a long row could overflow while its terms vanish. It is then a mean of
    exp(y + 10).
    """
    require_float(op.input)
    shifted = b.op(tfl.SubOp, op.input, _over_rows(b, tfl.ReduceMaxOp, op.input))
    # This changes no element. It bounds those that a runtime holds beyond the end of a row.
    exponents = b.op(tfl.MinimumOp, b.constant(0.0), shifted)
    if b.precision is Precision.FP32 or (length := _row_length(op.input)) <= _SHORT_ROW:
        total = _over_rows(b, tfl.SumOp, b.op(tfl.ExpOp, exponents))
        return b.op(tfl.SubOp, shifted, b.op(tfl.LogOp, total))
    terms = b.op(tfl.ExpOp, b.op(tfl.AddOp, exponents, b.constant(_LIFT)))
    parts = b.op(tfl.LogOp, _over_rows(b, tfl.MeanOp, terms)), b.constant(math.log(length) - _LIFT)
    return b.op(tfl.SubOp, shifted, b.op(tfl.AddOp, *parts, fused_activation_function="RELU"))


@rewrite(tfl.L2NormalizationOp, kind=Kind.ROUNDING)
def l2_normalization_is_arithmetic(op: tfl.L2NormalizationOp, b: Builder) -> Value | Declined:
    """l2_normalization(x) = x / maximum(sqrt(sum(x * x)), 1e-6)

    In float16, x and 1e-6 are first divided by the largest magnitude of the row.
    """
    require_float(op.input)
    if op.fused_activation_function != "NONE":
        return Declined("it has a fused activation")
    x = op.input
    if b.precision is Precision.FP32:
        norm = b.op(tfl.SqrtOp, _over_rows(b, tfl.SumOp, b.op(tfl.SquareOp, x)))
        return b.op(tfl.DivOp, x, b.op(tfl.MaximumOp, b.constant(_LEAST_NORM), norm))
    # A divisor and its reciprocal must both have all their digits, so x ends up within 4.
    least, length = b.precision.smallest, _row_length(x)
    sizes = b.op(tfl.MinimumOp, b.op(tfl.AbsOp, x), b.constant(1 / least))
    unit = b.op(tfl.MaximumOp, _over_rows(b, tfl.ReduceMaxOp, sizes), b.constant(least))
    x = b.op(tfl.DivOp, x, unit)
    squares = b.op(tfl.SquareOp, _scaled(b, x, _ROOM))
    root = b.op(tfl.SqrtOp, _over_rows(b, tfl.MeanOp, squares))
    # Scaling the root would turn an infinite one, by which LiteRT gets zeros, into a finite one.
    gain = _ROOM / math.sqrt(length)
    floor = _scaled(b, b.op(tfl.DivOp, b.constant(least), unit), gain * _LEAST_NORM / least)
    return b.op(tfl.DivOp, _scaled(b, x, gain), b.op(tfl.MaximumOp, floor, root))


@rewrite(tfl.ArgMinOp, kind=Kind.EXACT, any_shape=True)
def arg_min_is_arg_max(op: tfl.ArgMinOp, b: Builder) -> Value:
    """arg_min(x) = arg_max(-x)"""
    require_float(op.input)
    return b.op(tfl.ArgMaxOp, b.op(tfl.NegOp, op.input), op.dim, element=facts(op.output).element)


@rewrite(tfl.CumsumOp, kind=Kind.EXACT)
def cumsum_is_plain_cumsum(op: tfl.CumsumOp, b: Builder) -> Value | Declined:
    """cumsum(x, exclusive, reverse) = reverse(cumsum(shift(reverse(x))))"""
    if not op.exclusive and not op.reverse:
        return Declined("it is inclusive and runs forwards already")
    x, shape = op.input, fixed_shape(op.input)
    axis = tfl.axis_index(known_int(op.axis), len(shape))
    x = b.op(tfl.ReverseV2Op, x, b.ints([axis])) if op.reverse else x
    if op.exclusive:
        longer = b.pad(x, [(int(i == axis), 0) for i in range(len(shape))])
        x = b.slice(longer, [0] * len(shape), shape)
    x = b.op(tfl.CumsumOp, x, b.ints(axis))
    return b.op(tfl.ReverseV2Op, x, b.ints([axis])) if op.reverse else x
