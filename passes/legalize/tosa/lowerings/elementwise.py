"""Elementwise ops on floats, plain integers and booleans."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, bits, facts
from xtac.passes.legalize.tosa.emitter import IGNORE, PROPAGATE, Emitter, Tensor
from xtac.passes.legalize.tosa.floats import quotient, rounded_quotient, square_root
from xtac.passes.legalize.tosa.integers import activated, held_kind, offset_of, widened
from xtac.passes.legalize.tosa.lowering import in_float, lowers, plain, require_alike


def number(value: Value, t: Emitter) -> Tensor:
    """Return stored values in a type that TOSA computes in: float32, int32 or bool."""
    x = t.of(value)
    if x.kind == "float16":
        raise Unknown("it computes in float16")
    return widened(x, -offset_of(value)) if x.kind in ("int8", "int16") else x


def stored(x: Tensor, result: Value) -> Tensor:
    """The inverse of `number`. An integer wraps."""
    x = (x.cast("int32") if x.kind == "bool" and offset_of(result) else x) - offset_of(result)
    return x.cast(held_kind(result))


def to_the_last_bit(value: Value, t: Emitter) -> Tensor:
    """As `number`, for an op that takes a step at a whole number. 41 * (1 / 41) is less than 1."""
    source = value.owner
    if isinstance(source, tfl.DivOp) and in_float(source):
        return activated(source, rounded_quotient(t.of(source.lhs), t.of(source.rhs)))
    return number(value, t)


def _elu(x: Tensor) -> Tensor:
    """exp(x) - 1 would lose a small x."""
    half = (x * 0.5).through("tanh")
    return (x < 0).choose(quotient(half * 2, 1 - half), x)


def _to_even(x: Tensor) -> Tensor:
    below = x.through("floor")
    is_odd = (below * 0.5).through("floor") * 2 < below
    is_up = (x - below > 0.5) | ((x - below).equals(0.5) & is_odd)
    return is_up.choose(below + 1, below)


_CURVES: dict[type[Operation], str | Callable[[Tensor], Tensor]] = {
    tfl.CeilOp: "ceil",
    tfl.CosOp: "cos",
    tfl.EluOp: _elu,
    tfl.ExpOp: "exp",
    tfl.FloorOp: "floor",
    tfl.HardSwishOp: lambda x: x * ((x + 3).clamp(0, 6) * (1 / 6)),
    tfl.LogOp: "log",
    tfl.LogisticOp: "sigmoid",
    tfl.RoundOp: _to_even,
    tfl.RsqrtOp: "rsqrt",
    tfl.SinOp: "sin",
    tfl.SqrtOp: square_root,
    tfl.TanhOp: "tanh",
}
_STEPS = tfl.CeilOp, tfl.FloorOp, tfl.RoundOp


@lowers(*_CURVES, when=in_float)
def curve(op: tfl.Unary, t: Emitter) -> Tensor:
    x = to_the_last_bit(op.input, t) if type(op) in _STEPS else t.of(op.input)
    how = _CURVES[type(op)]
    return x.through(how) if isinstance(how, str) else how(x)


@lowers(tfl.GeluOp, when=in_float)
def gelu(op: tfl.GeluOp, t: Emitter) -> Tensor:
    x = t.of(op.input)
    if op.approximate:
        gate = ((x * x * 0.044715 + 1) * x * math.sqrt(2 / math.pi)).through("tanh")
    else:
        gate = (x * math.sqrt(0.5)).through("erf")
    return x * 0.5 * (gate + 1)


@lowers(tfl.LeakyReluOp, tfl.PReluOp, when=in_float)
def leaky(op: tfl.LeakyReluOp | tfl.PReluOp, t: Emitter) -> Tensor:
    x = t.of(op.operands[0])
    return (x < 0).choose(x * (t.of(op.rhs) if isinstance(op, tfl.PReluOp) else op.alpha), x)


@lowers(*tfl.RELU_LIMITS, when=in_float)
def relu(op: tfl.Unary, t: Emitter) -> Tensor:
    return activated(op, t.of(op.input))


def _floor_mod(x: Tensor, y: Tensor) -> Tensor:
    return x - _floor_div(x, y) * y


def _floor_div(x: Tensor, y: Tensor) -> Tensor:
    if x.kind != "int32":
        raise Unknown("TOSA has no exact remainder of floats")
    whole = x.t.each("intdiv", x, y)
    is_exact, signs_agree = (whole * y).equals(x), (x < 0).equals(y < 0)
    return whole - (~(is_exact | signs_agree)).cast("int32")


def _sign(x: Tensor) -> Tensor:
    return x.clamp(-1, 1) if x.kind == "int32" else (x > 0).choose(1, (x < 0).choose(-1, abs(x)))


def _angle(y: Tensor, x: Tensor) -> Tensor:
    """A series for at most a 16th of a turn, and symmetries. 1 / x has the sign of a zero."""
    near, far = abs(x).at_most(abs(y)), abs(x).at_least(abs(y))
    ratio = near.equals(far).choose((far > 0).cast("float32"), quotient(near, far))
    is_steep = ratio > math.tan(math.pi / 8)
    z = is_steep.choose(quotient(ratio - 1, ratio + 1), ratio)
    square = z * z
    series = reduce(
        lambda rest, n: 1 / n - square * rest, range(15, 0, -2), z.t.const(1 / 17, z.kind)
    )
    angle = z * series + is_steep.choose(math.pi / 4, 0)
    angle = (abs(y) > abs(x)).choose(math.pi / 2 - angle, angle)
    is_left, is_down = (v + v.through("reciprocal") < 0 for v in (x, y))
    angle = is_left.choose(math.pi - angle, angle)
    return is_down.choose(-angle, angle)


def _squared(x: Tensor) -> Tensor:
    return x * x


_FORMULAS: dict[type[Operation], Callable[..., Tensor]] = {
    tfl.AbsOp: abs,
    tfl.AddNOp: lambda *terms: reduce(operator.add, terms),
    tfl.AddOp: operator.add,
    tfl.Atan2Op: _angle,
    tfl.BitwiseXorOp: lambda x, y: x.t.each("bitwise_xor", x, y),
    tfl.DivOp: lambda x, y: x.t.each("intdiv", x, y) if x.kind == "int32" else quotient(x, y),
    tfl.FloorDivOp: _floor_div,
    tfl.FloorModOp: _floor_mod,
    tfl.LogicalAndOp: operator.and_,
    tfl.LogicalNotOp: operator.invert,
    tfl.LogicalOrOp: operator.or_,
    tfl.MulOp: operator.mul,
    tfl.NegOp: operator.neg,
    tfl.SignOp: _sign,
    tfl.SquareOp: _squared,
    tfl.SquaredDifferenceOp: lambda x, y: _squared(x - y),
    tfl.SubOp: operator.sub,
}


@lowers(*_FORMULAS, when=plain)
def formula(op: tfl.Elementwise, t: Emitter) -> Tensor:
    require_alike(*op.operands, op.output)
    kind = facts(op.output).kind
    if kind in ("int8", "uint8", "int16") and isinstance(op, tfl.Arithmetic):
        raise Unknown(f"LiteRT's kernels disagree on {kind} that has no scale")
    if kind == "int64" and getattr(op, "fused_activation_function", "NONE") != "NONE":
        raise Unknown("TOSA has no int64, and what it clamps is not known to fit int32")
    y = stored(_FORMULAS[type(op)](*(number(x, t) for x in op.operands)), op.output)
    return activated(op, y) if isinstance(op, tfl.Arithmetic) else y


@lowers(tfl.RightShiftOp, when=plain)
def right_shift(op: tfl.RightShiftOp, t: Emitter) -> Tensor:
    most = min(bits(facts(op.output).kind), 32) - 1
    return stored(number(op.lhs, t) >> number(op.rhs, t).clamp(0, most), op.output)


@lowers(tfl.PowOp, when=in_float)
def power(op: tfl.PowOp, t: Emitter) -> Tensor:
    """TOSA's POW is undefined for a base that is negative, and for NaN and infinities."""
    x, y = t.of(op.lhs), t.of(op.rhs)
    if y.array is not None and np.isfinite(y.array).all() and (y.array % 1).all():
        return (x.through("log") * y).through("exp")
    base, exponent = t.b.range(op.lhs), t.b.range(op.rhs)
    if base.is_finite and exponent.is_finite and (base.low > 0 or base.low == 0 < exponent.low):
        return t.each("pow", x, y)
    if (
        x.array is not None
        and np.isfinite(x.array).all()
        and ((x.array > 0) & (x.array != 1)).all()
    ):
        return (y * np.log(x.array, dtype=np.float64)).through("exp")
    raise Unknown("the base may be negative, or an operand infinite")


@lowers(tfl.MaximumOp, tfl.MinimumOp)
def extreme(op: tfl.Binary, t: Emitter) -> Tensor:
    """LiteRT compares stored values, and with any NaN gives the second operand."""
    x, y = number(op.lhs, t), number(op.rhs, t)
    name = "maximum" if isinstance(op, tfl.MaximumOp) else "minimum"
    if x.kind == "int32":
        return stored(t.each(name, x, y), op.output)
    for known, nan_mode in ((y.array, IGNORE), (x.array, PROPAGATE)):
        if known is not None and not np.isnan(known).any():
            return t.each(name, x, y, nan_mode=nan_mode)
    return (x > y if name == "maximum" else x < y).choose(x, y)


COMPARISONS: dict[type[Operation], Callable[[Tensor, Tensor], Tensor]] = {
    tfl.EqualOp: Tensor.equals,
    tfl.NotEqualOp: lambda x, y: ~x.equals(y),
    tfl.GreaterOp: operator.gt,
    tfl.GreaterEqualOp: operator.ge,
    tfl.LessOp: operator.lt,
    tfl.LessEqualOp: operator.le,
}


@lowers(*COMPARISONS, when=plain)
def comparison(op: tfl.Comparison, t: Emitter) -> Tensor:
    return COMPARISONS[type(op)](to_the_last_bit(op.lhs, t), to_the_last_bit(op.rhs, t))
