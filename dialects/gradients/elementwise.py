"""Gradients of the ops that work on each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from xtac.dialects.gradients.step import Step, gradient
from xtac.dialects.semantics import Unknown
from xtac.dialects.terms.term import Term, elementwise, where

Partial: TypeAlias = Callable[..., Term]
"""Takes the cotangent, the result and the operands, and gives one operand's cotangent."""

_SELU_SCALE, _SELU_LIMIT = 1.0507009873554805, 1.7580993408473768
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _between(g: Term, x: Term, low: float, high: float) -> Term:
    return where((x > low) & (x < high), g, 0)


def _power_base(g: Term, y: Term, x: Term, n: Term) -> Term:
    """x^0 is constant, even at x = 0, where x^-1 is infinite."""
    return g * (n * x ** where(n.equals(0), 1, n - 1))


def _power_exponent(g: Term, y: Term, x: Term, n: Term) -> Term:
    defined = ~x.equals(0) if x.kind.startswith("complex") else x > 0
    return g * (y * where(defined, x, 1).log())


def _truncated(x: Term) -> Term:
    return where(x < 0, -(-x).floor(), x.floor())


# Selecting, rather than multiplying by a mask, keeps an infinite cotangent from becoming NaN.
_PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    "tfl.add tf.Add tf.AddV2 stablehlo.add": (lambda g, y, a, b: g,) * 2,
    "tfl.sub tf.Sub stablehlo.subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "tfl.mul tf.Mul stablehlo.multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "tfl.div tf.Div tf.RealDiv stablehlo.divide": (
        lambda g, y, a, b: g / b,
        lambda g, y, a, b: g * (y / -b),
    ),
    "tf.DivNoNan": (
        lambda g, y, a, b: elementwise("DivNoNan", g, b),
        lambda g, y, a, b: g * elementwise("DivNoNan", y, -b),
    ),
    "tfl.pow tf.Pow stablehlo.power": (_power_base, _power_exponent),
    "tfl.squared_difference tf.SquaredDifference": (
        lambda g, y, a, b: g * ((a - b) * 2),
        lambda g, y, a, b: g * ((a - b) * -2),
    ),
    "tfl.maximum tf.Maximum stablehlo.maximum": (
        lambda g, y, a, b: where(a >= b, g, 0),
        lambda g, y, a, b: where(a >= b, 0, g),
    ),
    "tfl.minimum tf.Minimum stablehlo.minimum": (
        lambda g, y, a, b: where(a <= b, g, 0),
        lambda g, y, a, b: where(a <= b, 0, g),
    ),
    "tf.ClipByValue": (
        lambda g, y, x, low, high: where((x >= low) & (x <= high), g, 0),
        lambda g, y, x, low, high: where(x < low, g, 0),
        lambda g, y, x, low, high: where(x > high, g, 0),
    ),
    "tfl.atan2 tf.Atan2": (
        lambda g, y, a, b: g * (b / (a * a + b * b)),
        lambda g, y, a, b: g * (-a / (a * a + b * b)),
    ),
    "tfl.floor_mod tf.FloorMod": (
        lambda g, y, a, b: g,
        lambda g, y, a, b: g * -(a / b).floor(),
    ),
    "tf.Mod tf.TruncateMod": (lambda g, y, a, b: g, lambda g, y, a, b: g * -_truncated(a / b)),
    "tfl.prelu": (
        lambda g, y, x, alpha: where(x < 0, g * alpha, g),
        lambda g, y, x, alpha: where(x < 0, g * x, 0),
    ),
    "tfl.select_v2 tf.SelectV2": (
        None,
        lambda g, y, condition, a, b: where(condition, g, 0),
        lambda g, y, condition, a, b: where(condition, 0, g),
    ),
    "tf.MulNoNan": (
        lambda g, y, a, b: elementwise("MulNoNan", g, b),
        lambda g, y, a, b: g * a,
    ),
    "tf.Xdivy": (
        lambda g, y, a, b: g / b,
        lambda g, y, a, b: g * elementwise("Xdivy", -a, b * b),
    ),
    "tf.Xlogy": (
        lambda g, y, a, b: g * b.log(),
        lambda g, y, a, b: g * elementwise("Xdivy", a, b),
    ),
    "tf.Xlog1py": (
        lambda g, y, a, b: g * elementwise("Log1p", b),
        lambda g, y, a, b: g * elementwise("Xdivy", a, b + 1),
    ),
    "tf.ReluGrad": (lambda g, y, dy, x: where(x > 0, g, 0), None),
    "tf.Relu6Grad": (lambda g, y, dy, x: _between(g, x, 0, 6), None),
    "tf.SigmoidGrad": (
        lambda g, y, s, dy: g * (dy * (1 - 2 * s)),
        lambda g, y, s, dy: g * (s * (1 - s)),
    ),
    "tf.TanhGrad": (lambda g, y, t, dy: g * (dy * t * -2), lambda g, y, t, dy: g * (1 - t * t)),
    "tfl.neg tf.Neg stablehlo.negate": (lambda g, y, x: -g,),
    "tfl.square tf.Square": (lambda g, y, x: g * (x * 2),),
    "tfl.sqrt tf.Sqrt": (lambda g, y, x: g / (y * 2),),
    "tfl.rsqrt tf.Rsqrt stablehlo.rsqrt": (lambda g, y, x: g * (y * y * y * -0.5),),
    "tf.Reciprocal tf.Inv": (lambda g, y, x: g * -(y * y),),
    "tfl.exp tf.Exp stablehlo.exponential": (lambda g, y, x: g * y,),
    "tf.Expm1": (lambda g, y, x: g * x.exp(),),
    "tfl.log tf.Log stablehlo.log": (lambda g, y, x: g / x,),
    "tf.Log1p": (lambda g, y, x: g / (1 + x),),
    "tfl.sin tf.Sin": (lambda g, y, x: g * x.cos(),),
    "tfl.cos tf.Cos stablehlo.cosine": (lambda g, y, x: g * -x.sin(),),
    "tf.Tan": (lambda g, y, x: g * (1 + y * y),),
    "tf.Asin": (lambda g, y, x: g * (1 - x * x).rsqrt(),),
    "tf.Acos": (lambda g, y, x: g * -(1 - x * x).rsqrt(),),
    "tf.Atan": (lambda g, y, x: g / (1 + x * x),),
    "tf.Sinh": (lambda g, y, x: g * elementwise("Cosh", x),),
    "tf.Cosh": (lambda g, y, x: g * elementwise("Sinh", x),),
    "tf.Asinh": (lambda g, y, x: g * (x * x + 1).rsqrt(),),
    "tf.Acosh": (lambda g, y, x: g * (x * x - 1).rsqrt(),),
    "tf.Atanh": (lambda g, y, x: g / (1 - x * x),),
    "tf.Erf": (lambda g, y, x: g * ((-x * x).exp() * _ERF_SLOPE),),
    "tf.Erfc": (lambda g, y, x: g * ((-x * x).exp() * -_ERF_SLOPE),),
    "tfl.tanh tf.Tanh stablehlo.tanh": (lambda g, y, x: g * (1 - y * y),),
    "tfl.logistic tf.Sigmoid stablehlo.logistic": (lambda g, y, x: g * (y * (1 - y)),),
    "tfl.relu tf.Relu": (lambda g, y, x: where(y > 0, g, 0),),
    "tfl.relu6 tf.Relu6": (lambda g, y, x: _between(g, y, 0, 6),),
    "tfl.relu_0_to_1": (lambda g, y, x: _between(g, y, 0, 1),),
    "tfl.relu_n1_to_1": (lambda g, y, x: _between(g, y, -1, 1),),
    "tfl.elu tf.Elu": (lambda g, y, x: g * (y + 1).minimum(1),),
    "tf.Selu": (lambda g, y, x: g * where(x > 0, _SELU_SCALE, y + _SELU_LIMIT),),
    "tf.Softplus": (lambda g, y, x: g * x.sigmoid(),),
    "tf.Softsign": (lambda g, y, x: g / ((1 + abs(x)) * (1 + abs(x))),),
    "tfl.hard_swish": (lambda g, y, x: g * where(x > 3, 1, where(x < -3, 0, x / 3 + 0.5)),),
}


def _apply_partial(partials: tuple[Partial | None, ...], step: Step) -> Term | None:
    """As in TensorFlow, a complex cotangent is multiplied by the conjugate of the derivative."""
    rule = partials[step.wrt]
    return None if rule is None else rule(step.g.conj(), step.y, *step.operands).conj()


for _names, _partials in _PARTIALS.items():
    gradient(_names)(partial(_apply_partial, _partials))


def through_activation(function: str, g: Term, y: Term) -> Term:
    """Return the cotangent before a fused activation, whose result is `y`."""
    limits = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
    if function == "NONE":
        return g
    if function == "RELU":
        return where(y > 0, g, 0)
    if function not in limits:
        raise Unknown(f"LiteRT's kernels do not agree on the fused activation {function}")
    return _between(g, y, *limits[function])


def activated(function: str, x: Term) -> Term:
    """Apply an activation, given by its name as a fused one."""
    functions: dict[str, Callable[[Term], Term]] = {
        "NONE": lambda x: x,
        "RELU": lambda x: x.relu(),
        "RELU6": lambda x: elementwise("Relu6", x),
        "RELU_N1_TO_1": lambda x: x.maximum(-1).minimum(1),
        "TANH": lambda x: x.tanh(),
    }
    if function not in functions:
        raise Unknown(f"the activation {function} has no derivative")
    return functions[function](x)


@gradient("tfl.add_n tf.AddN tf.Identity tf.Snapshot tf.CheckNumerics tf.EnsureShape")
@gradient("tfl.densify quantfork.stats")
def _identity(step: Step) -> Term:
    return step.g


@gradient("tf.IdentityN")
def _identity_n(step: Step) -> Term | None:
    return step.given[step.wrt]


@gradient("tfl.cast tfl.dequantize tf.Cast stablehlo.convert")
def _cast(step: Step) -> Term:
    return step.g.cast(step.x.kind)


@gradient("tfl.abs tf.Abs tf.ComplexAbs stablehlo.abs")
def _absolute(step: Step) -> Term:
    g, x = step.g, step.x
    if x.kind.startswith("complex"):
        return x * (g / where(step.y > 0, step.y, 1)).cast(x.kind)
    return where(x > 0, g, where(x < 0, -g, 0))


@gradient("tf.Conj")
def _conjugate(step: Step) -> Term:
    return step.g.conj()


@gradient("tf.Real")
def _real(step: Step) -> Term:
    return step.g.cast(step.x.kind)


@gradient("tf.Imag")
def _imaginary(step: Step) -> Term:
    return step.g.cast(step.x.kind) * 1j


@gradient("tf.Complex")
def _complex(step: Step) -> Term:
    return elementwise(("Real", "Imag")[step.wrt], step.g, kind=step.x.kind)


@gradient("tfl.select tf.Select")
def _select(step: Step) -> Term:
    """A condition of lower rank chooses along the leading axes."""
    condition, g = step.operands[0], step.g
    condition = condition.reshape(condition.shape + (1,) * (g.rank - condition.rank))
    return where(condition, g, 0) if step.wrt == 1 else where(condition, 0, g)


@gradient("tfl.leaky_relu tf.LeakyRelu")
def _leaky_relu(step: Step) -> Term:
    return where(step.x > 0, step.g, step.g * step.option("alpha", 0.2))


@gradient("tfl.gelu")
def _gelu(step: Step) -> Term:
    x = step.x
    if step.option("approximate"):
        root, cubic = math.sqrt(2 / math.pi), 0.044715
        curve = (x * (root + x * x * (root * cubic))).tanh()
        inner = root + x * x * (3 * root * cubic)
        return step.g * ((1 + curve + x * (1 - curve * curve) * inner) * 0.5)
    # LiteRT has no erf, but the normal distribution function is gelu(x) / x.
    peak = 1 / math.sqrt(2 * math.pi)
    near = abs(x) < 0.01
    distribution = where(near, 0.5 + x * peak, step.y / where(near, 1, x))
    return step.g * (distribution + x * (x * x * -0.5).exp() * peak)


@gradient("tfl.fake_quant")
def _fake_quant(step: Step) -> Term:
    """The straight-through estimate: the derivative of the clamp, without the rounding."""
    return where((step.x >= step.option("min")) & (step.x <= step.option("max")), step.g, 0)


@gradient("tf.BiasAdd tf.BiasAddV1")
def _bias_add(step: Step) -> Term:
    g = step.g
    return g.sum(set(range(g.rank)) - {_channel_axis(step, g)}) if step.wrt else g


@gradient("tf.BiasAddGrad")
def _bias_add_grad(step: Step) -> Term:
    x = step.x
    return step.g.reshape([-1] + [1] * (x.rank - 1 - _channel_axis(step, x))).broadcast_to(x.shape)


def _channel_axis(step: Step, x: Term) -> int:
    return 1 if step.option("data_format") == "NCHW" else x.rank - 1
