"""Ops that work on each element alone, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.tensor import (
    BOOL,
    DType,
    Like,
    Tensor,
    apply,
    binary,
    broadcast,
    broadcast_in_dim,
    compare,
    convert,
    full,
    unary,
    where,
)


def _unary(names: str, primitive: str) -> Callable[[Tensor], Tensor]:
    return defines(names)(lambda x: unary(primitive, x))


def _binary(names: str, primitive: str) -> Callable[[Like, Like], Tensor]:
    return defines(names)(lambda x, y: binary(primitive, x, y))


def _comparison(names: str, direction: str) -> None:
    defines(names)(lambda x, y: compare(direction, x, y))


exp = _unary("Exp", "exponential")
expm1 = _unary("Expm1", "exponential_minus_one")
floor = _unary("Floor", "floor")
log = _unary("Log", "log")
log1p = _unary("Log1p", "log_plus_one")
rsqrt = _unary("Rsqrt", "rsqrt")
sigmoid = _unary("Sigmoid", "logistic")
sign = _unary("Sign", "sign")
sqrt = _unary("Sqrt", "sqrt")
absolute = _unary("Abs", "abs")
_unary("Ceil", "ceil")
_unary("Cos", "cosine")
_unary("LogicalNot Invert", "not")
_unary("Neg", "negate")
_unary("Sin", "sine")
_unary("Tan", "tan")
_unary("Tanh", "tanh")

atan2 = _binary("Atan2", "atan2")
power = _binary("Pow", "power")
remainder = _binary("Mod TruncateMod", "remainder")
_binary("Add AddV2", "add")
_binary("BitwiseAnd LogicalAnd", "and")
_binary("BitwiseOr LogicalOr", "or")
_binary("BitwiseXor", "xor")
_binary("Div RealDiv", "divide")
_binary("LeftShift", "shift_left")
_binary("Mul", "multiply")
_binary("Sub", "subtract")

_comparison("Equal", "EQ")
_comparison("Greater", "GT")
_comparison("GreaterEqual", "GE")
_comparison("Less", "LT")
_comparison("LessEqual", "LE")
_comparison("NotEqual", "NE")


def _known_integers(*xs: Like) -> list[Tensor]:
    scalars = (x for x in xs if isinstance(x, Tensor) and x.is_integer and not x.rank)
    return [x for x in scalars if x.array is not None]


@defines("Maximum")
def maximum(x: Like, y: Like) -> Tensor:
    result = binary("maximum", x, y)
    if not result.rank:
        result.least = max(map(Tensor.item, _known_integers(x, y)), default=None)
    return result


@defines("Minimum")
def minimum(x: Like, y: Like) -> Tensor:
    """min(max(x, n), n) is n, which is how `bincount` fixes the length of its result."""
    bounds = [t.least for t in (x, y) if isinstance(t, Tensor) and t.least is not None]
    result = binary("minimum", x, y)
    if result.array is None and bounds:
        return next((n for n in _known_integers(x, y) if n.item() <= max(bounds)), result)
    return result


_SELU_SCALE, _SELU_LIMIT = 1.0507009873554805, 1.7580993408473768

_FORMULAS: dict[str, Any] = {
    "Acos": lambda x: atan2(sqrt((1 - x) * (1 + x)), x),
    "Acosh": lambda x: log(x + sqrt(x - 1) * sqrt(x + 1)),
    "AccumulateNV2 AddN": lambda *xs: reduce(lambda x, y: x + y, xs),
    "Asin": lambda x: atan2(x, sqrt((1 - x) * (1 + x))),
    "Atan": lambda x: atan2(x, 1),
    "Atanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "ClipByValue": lambda x, low, high: maximum(minimum(x, high), low),
    "Cosh": lambda x: exp(x - math.log(2)) + exp(-x - math.log(2)),
    "DivNoNan": lambda x, y: where(y.equals(0), 0, x / y),
    "Elu": lambda x: where(x > 0, x, expm1(x)),
    "EluGrad": lambda dy, y: where(y > 0, dy, dy * (y + 1)),
    "Inv Reciprocal": lambda x: 1 / x,
    "InvGrad ReciprocalGrad": lambda y, dy: -dy * y * y,
    "IsFinite": lambda x: absolute(x) < math.inf,
    "IsInf": lambda x: absolute(x).equals(math.inf),
    "IsNan": lambda x: x.differs(x),
    "MulNoNan": lambda x, y: where(y.equals(0), 0, x * y),
    "Relu": lambda x: maximum(x, 0),
    "Relu6": lambda x: minimum(maximum(x, 0), 6),
    "Relu6Grad": lambda dy, x: where((x > 0) & (x < 6), dy, 0),
    "ReluGrad": lambda dy, x: where(x > 0, dy, 0),
    "Rint Round": lambda x: x if x.is_integer else unary("round_nearest_even", x),
    "RsqrtGrad": lambda y, dy: dy * y * y * y * -0.5,
    "SelectV2": lambda condition, x, y: where(condition, x, y),
    "Selu": lambda x: where(x > 0, x * _SELU_SCALE, expm1(x) * _SELU_LIMIT),
    "SeluGrad": lambda dy, y: where(y < 0, dy * (y + _SELU_LIMIT), dy * _SELU_SCALE),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "Sinh": lambda x: (expm1(x) - expm1(-x)) / 2,
    "Softplus": lambda x: maximum(x, 0) + log1p(exp(-absolute(x))),
    "SoftplusGrad": lambda dy, x: dy * sigmoid(x),
    "Softsign": lambda x: x / (1 + absolute(x)),
    "SoftsignGrad": lambda dy, x: dy / _square(1 + absolute(x)),
    "SqrtGrad": lambda y, dy: dy * 0.5 / y,
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: _square(x - y),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "Xdivy": lambda x, y: where(x.equals(0), 0, x / y),
    "Xlog1py": lambda x, y: where(x.equals(0), 0, x * log1p(y)),
    "Xlogy": lambda x, y: where(x.equals(0), 0, x * log(y)),
}
for _names, _formula in _FORMULAS.items():
    defines(_names)(_formula)


def _square(x: Tensor) -> Tensor:
    return x * x


@defines("Asinh")
def asinh(x: Tensor) -> Tensor:
    size = absolute(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return sign(x) * where(size < 1e4, near, log(size) + math.log(2) + 0.25 / (size * size))


@defines("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.2) -> Tensor:
    return where(x > 0, x, x * alpha)


@defines("LeakyReluGrad")
def leaky_relu_grad(dy: Tensor, x: Tensor, *, alpha: float = 0.2) -> Tensor:
    return where(x > 0, dy, dy * alpha)


@defines("ApproximateEqual")
def approximate_equal(x: Tensor, y: Tensor, *, tolerance: float = 1e-5) -> Tensor:
    return absolute(x - y) < tolerance


def _was_rounded_up(rest: Tensor, divisor: Tensor) -> Tensor:
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


@defines("FloorDiv")
def floor_div(x: Tensor, y: Tensor) -> Tensor:
    if not x.is_integer:
        return floor(x / y)
    return x / y - convert(_was_rounded_up(remainder(x, y), y), x.dtype)


@defines("FloorMod")
def floor_mod(x: Tensor, y: Tensor) -> Tensor:
    rest = remainder(x, y)
    return where(_was_rounded_up(rest, y), rest + y, rest)


@defines("TruncateDiv")
def truncate_div(x: Tensor, y: Tensor) -> Tensor:
    ratio = x / y
    return ratio if x.is_integer else sign(ratio) * floor(absolute(ratio))


@defines("RightShift")
def right_shift(x: Tensor, y: Tensor) -> Tensor:
    return binary(f"shift_right_{'logical' if x.dtype.kind == 'u' else 'arithmetic'}", x, y)


@defines("Select")
def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A vector of conditions chooses rows."""
    return where(broadcast_in_dim(condition, x.shape, range(condition.rank)), x, y)


@defines("Cast")
def cast(x: Tensor, *, dtype: DType | None, Truncate: bool = False) -> Tensor:
    if dtype is None:  # A handle changes only its stated type.
        return x
    if Truncate and not x.is_integer and dtype.kind not in "iub" and dtype != x.dtype:
        raise Unknown("a cast that truncates the mantissa is not defined")
    x = real(x) if x.dtype.kind == "c" != dtype.kind else x
    return x.differs(0) if dtype == BOOL else convert(x, dtype)


@defines("Bitcast")
def bitcast(x: Tensor, *, dtype: DType) -> Tensor:
    old, new = x.dtype.itemsize, dtype.itemsize
    shape = x.shape if old == new else (*x.shape, old // new) if old > new else x.shape[:-1]
    return apply(
        "bitcast_convert", lambda a: a.ravel().view(dtype).reshape(shape), [x], shape, dtype
    )


def _part(names: str, primitive: str) -> Callable[[Tensor], Tensor]:
    def part(x: Tensor) -> Tensor:
        return apply(
            primitive, getattr(np, primitive), [x], x.shape, np.zeros((), x.dtype).real.dtype
        )

    return defines(names)(part)


real, imaginary = _part("Real", "real"), _part("Imag", "imag")
_part("ComplexAbs", "abs")
defines("Angle")(lambda x: atan2(imaginary(x), real(x)))


@defines("Complex")
def make_complex(x: Tensor, y: Tensor) -> Tensor:
    shape, dtype = np.broadcast_shapes(x.shape, y.shape), np.result_type(x.dtype, np.complex64)
    parts = [broadcast(x, shape), broadcast(y, shape)]
    return apply("complex", lambda *ab: np.stack(ab, -1).view(dtype)[..., 0], parts, shape, dtype)


@defines("Conj")
def conjugate(x: Tensor) -> Tensor:
    return make_complex(real(x), -imaginary(x)) if x.dtype.kind == "c" else x


@defines("NextAfter")
def next_after(x: Tensor, y: Tensor) -> Tensor:
    """Floats of one sign are in the order of their bits."""
    kind = np.dtype(f"int{8 * x.dtype.itemsize}")
    outward = convert((y > x).equals(x > 0), kind) * 2 - 1
    least = where(y < 0, full((), np.iinfo(kind).min + 1, kind), 1)
    moved = bitcast(where(x.equals(0), least, bitcast(x, dtype=kind) + outward), dtype=x.dtype)
    return where(x.equals(y), y, where((x < y) | (x > y), moved, math.nan))
