"""The range rules of the elementwise ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from math import inf

import numpy as np

from xtac.dialects import intervals
from xtac.dialects.intervals import (
    ZERO,
    clamped,
    fitted,
    float_format,
    has_zero,
    hull,
    mapped,
    multiply,
    not_negative,
    or_nan,
    widened,
)
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Unknown, range_rules, reading
from xtac.dialects.tensors import facts
from xtac.dialects.tfl import elementwise as e
from xtac.dialects.tfl.activations import activated, limited
from xtac.dialects.tfl.related_ranges import related_range

_CURVE_ROUNDINGS = 16
"""The relative error of a library's exponential or the like, with room to spare."""
_CURVE_ERROR = 1e-6
"""The absolute error of a curve that is approximated by a ratio of polynomials."""


def _kind(op: e.Elementwise) -> str:
    """Return the kind that `op` computes in, if its result is a real number."""
    kind = facts(op.output).kind
    if any(facts(x).kind != kind for x in op.operands) or "complex" in kind or kind == "bool":
        raise Unknown("it does not compute on real numbers of one type")
    return kind


def _float_kind(op: e.Elementwise) -> str:
    if not float_format(kind := _kind(op)):
        raise Unknown("it does not compute on floats")
    return kind


def _quotients(x: Range, y: Range, divide: Callable[[int, int], int]) -> Range:
    """Divide integers. LiteRT raises on a divisor of zero."""
    divisors = {n for n in (y.low, -1, 1, y.high) if n and y.low <= n <= y.high}
    quotients = [divide(int(m), int(n)) for m in (x.low, x.high) for n in divisors]
    return Range(min(quotients), max(quotients))


def _towards_zero(m: int, n: int) -> int:
    return m // n if m * n >= 0 else -(-m // n)


def _divide(op: e.DivOp, x: Range, y: Range) -> Range:
    if float_format(kind := _kind(op)):
        return widened(intervals.divide(x, y), kind, 4)  # It may multiply by a reciprocal.
    return _quotients(x, y, _towards_zero)


@range_rules.register(e.Arithmetic)
def _arithmetic(op: e.Arithmetic, x: Range, y: Range) -> Range:
    _kind(op)
    if isinstance(op, e.DivOp):
        exact = _divide(op, x, y)
    elif isinstance(op, e.MulOp):
        exact = intervals.square(x) if op.lhs is op.rhs else multiply(x, y)
    else:
        exact = intervals.add(x, y) if isinstance(op, e.AddOp) else intervals.subtract(x, y)
    if related := related_range(op, x, y):
        exact = intervals.both(exact, related)
    return activated(op.fused_activation_function, fitted(exact, facts(op.output)))


@range_rules.register(e.FloorDivOp)
def _floor_div(op: e.FloorDivOp, x: Range, y: Range) -> Range:
    if float_format(kind := _kind(op)):
        return mapped(np.floor, widened(intervals.divide(x, y), kind, 4))
    if x.magnitude > 1 << 53:
        raise Unknown("LiteRT divides in float64")
    return _quotients(x, y, int.__floordiv__)


@range_rules.register(e.FloorModOp)
def _floor_mod(op: e.FloorModOp, x: Range, y: Range) -> Range:
    """The result has the divisor's sign. In floats, rounding can make it the divisor itself."""
    gap = 0 if float_format(_kind(op)) else 1
    low, high = min(y.low + gap, 0), max(y.high - gap, 0)
    nan = not gap and (not x.is_finite or y.nan or has_zero(y))
    return Range(low, min(high, x.high) if x.low >= 0 else high, nan)


@range_rules.register(e.MaximumOp, e.MinimumOp)
def _extreme(op: e.Binary, x: Range, y: Range) -> Range:
    """Against NaN, the other operand may come out, whatever its size."""
    _kind(op)
    pick = max if isinstance(op, e.MaximumOp) else min
    both = Range(pick(x.low, y.low), pick(x.high, y.high), x.nan or y.nan)
    return hull(both, *[y] * x.nan, *[x] * y.nan)


@range_rules.register(e.AddNOp)
def _add_n(op: e.AddNOp, *terms: Range) -> Range:
    kind, found = _kind(op), facts(op.output)
    terms = tuple(widened(term, kind, len(terms)) for term in terms)
    sums = fitted(reduce(intervals.add, (term | ZERO for term in terms)), found)
    if not sums.is_finite:
        return or_nan(sums, sums.low == -inf and sums.high == inf)
    return reduce(intervals.add, terms)


@range_rules.register(e.SquaredDifferenceOp)
def _squared_difference(op: e.SquaredDifferenceOp, x: Range, y: Range) -> Range:
    _kind(op)
    return intervals.square(fitted(intervals.subtract(x, y), facts(op.output)))


def _power(exponent: float, base: float) -> float:
    return float(np.float_power(base, exponent))


@range_rules.register(e.PowOp)
def _pow(op: e.PowOp, x: Range, y: Range) -> Range:
    kind = _kind(op)
    is_whole = y.low == y.high and y.is_finite and y.low == int(y.low)
    if not float_format(kind):
        if y.low < 0 or y.high > 64:
            raise Unknown("the power may not fit")
        largest = max(x.magnitude, 1) ** y.high
        return Range(-largest if x.low < 0 else 0, largest)
    size = intervals.absolute(x)
    exponents = [n for end in (y.low, y.high) for n in (end, e.whole_exponent(end) or end)]
    sizes = hull(*(mapped(partial(_power, n), size) for n in exponents))
    sizes = or_nan(widened(sizes, kind, _CURVE_ROUNDINGS + min(y.magnitude, 1 << 20)), y.nan)
    if x.nan or y.nan:  # pow(NaN, 0) = pow(1, NaN) = 1
        sizes |= Range(1, 1)
    is_signed = x.low < 0 or (x.low == 0 and y.low < 0)  # The zero may be negative.
    if not is_signed or (is_whole and y.low % 2 == 0):
        return sizes
    return or_nan(sizes | intervals.negative(sizes), x.low < 0 and not is_whole)


def _leaky(x: Range, slope: Range) -> Range:
    below = multiply(clamped(x, -inf, 0), slope)
    return below if x.high < 0 else clamped(x, 0, inf) | below if x.low <= 0 else x


@range_rules.register(e.PReluOp)
def _prelu(op: e.PReluOp, x: Range, alpha: Range) -> Range:
    _float_kind(op)
    return _leaky(x, alpha)


@range_rules.register(e.LeakyReluOp)
def _leaky_relu(op: e.LeakyReluOp, x: Range) -> Range:
    _float_kind(op)
    return _leaky(x, intervals.extent(np.array(op.alpha, np.float32)))


@range_rules.register(*e.RELU_LIMITS)
def _relu(op: e.Unary, x: Range) -> Range:
    _float_kind(op)
    return limited(x, *e.RELU_LIMITS[type(op)])


_EXACT: dict[type, Callable[[Range], Range]] = {
    e.AbsOp: intervals.absolute,
    e.CeilOp: lambda x: mapped(np.ceil, x),
    e.FloorOp: lambda x: mapped(np.floor, x),
    e.NegOp: intervals.negative,
    e.RoundOp: lambda x: mapped(np.rint, x),
    e.SignOp: lambda x: hull(mapped(np.sign, x), *[ZERO] * x.nan),
    e.SquareOp: intervals.square,
}


@range_rules.register(*_EXACT)
def _exact(op: e.Unary, x: Range) -> Range:
    _kind(op)
    return _EXACT[type(op)](x)


def _logistic(x: float) -> float:
    return float(1 / (1 + np.exp(-x)))


def _rsqrt(x: Range) -> Range:
    roots = mapped(lambda n: 1 / np.sqrt(n), intervals.absolute(not_negative(x)))
    return roots | Range(-inf, -inf) if has_zero(x) else roots  # Of minus zero.


# The function, its absolute error, and the limits that it never passes.
_CURVES: dict[type, tuple[Callable[[Range], Range], float, tuple[float, float]]] = {
    e.CosOp: (lambda x: Range(-1, 1, not x.is_finite), 0, (-1, 1)),
    e.EluOp: (
        lambda x: mapped(lambda n: min(np.expm1(n), 0) + max(n, 0), x),
        _CURVE_ERROR,
        (-1, inf),
    ),
    e.ExpOp: (lambda x: mapped(np.exp, x), 0, (0, inf)),
    e.LogOp: (lambda x: mapped(np.log, not_negative(x)), 0, (-inf, inf)),
    e.LogisticOp: (lambda x: mapped(_logistic, x), _CURVE_ERROR, (0, 1)),
    e.RsqrtOp: (_rsqrt, 0, (-inf, inf)),
    e.SinOp: (lambda x: Range(-1, 1, not x.is_finite), 0, (-1, 1)),
    e.SqrtOp: (lambda x: mapped(np.sqrt, not_negative(x)), 0, (0, inf)),
    e.TanhOp: (lambda x: mapped(np.tanh, x), _CURVE_ERROR, (-1, 1)),
}


@range_rules.register(*_CURVES)
def _curve(op: e.Unary, x: Range) -> Range:
    function, error, limits = _CURVES[type(op)]
    return clamped(widened(function(x), _float_kind(op), _CURVE_ROUNDINGS, error), *limits)


def _gated(x: Range, dip: float, kind: str) -> Range:
    """Return x * gate(x), for a gate from 0 to 1 that keeps the product above `dip`."""
    product = Range(min(max(x.low, dip), 0), max(x.high, 0), x.nan or x.low == -inf)
    return widened(product, kind, _CURVE_ROUNDINGS)


@range_rules.register(e.GeluOp)
def _gelu(op: e.GeluOp, x: Range) -> Range:
    return _gated(x, -0.171, _float_kind(op))


@range_rules.register(e.HardSwishOp)
def _hard_swish(op: e.HardSwishOp, x: Range) -> Range:
    product = _gated(x, -0.375, _float_kind(op))
    sixfold = fitted(multiply(product, Range(6, 6)), facts(op.output))  # It may divide last.
    return Range(product.low, inf, product.nan) if sixfold.high == inf else product


@range_rules.register(e.Atan2Op)
def _atan2(op: e.Atan2Op, y: Range, x: Range) -> Range:
    return widened(Range(-math.pi, math.pi, x.nan or y.nan), _float_kind(op), _CURVE_ROUNDINGS)


@range_rules.register(e.RealOp, e.ImagOp)
def _part(op: e.Unary, x: Range) -> Range:
    return x


@range_rules.register(e.ComplexAbsOp)
def _complex_abs(op: e.ComplexAbsOp, x: Range) -> Range:
    return widened(Range(0, x.magnitude * math.sqrt(2), x.nan), facts(op.output).kind, 4)


@range_rules.register(e.ZerosLikeOp)
@reading()
def _zeros(op: e.ZerosLikeOp) -> Range:
    return ZERO


@range_rules.register(e.BucketizeOp)
@reading()
def _bucket(op: e.BucketizeOp) -> Range:
    return Range(0, len(op.boundaries))


@range_rules.register(e.RightShiftOp)
@reading("lhs")
def _right_shift(op: e.RightShiftOp, x: Range) -> Range:
    return x | ZERO


@range_rules.register(e.BitwiseXorOp)
def _xor(op: e.BitwiseXorOp, x: Range, y: Range) -> Range:
    both = x | y
    past = 1 << int(max(both.high, -1 - both.low)).bit_length()
    return Range(-past if both.low < 0 else 0, past - 1)


@range_rules.register(e.CastOp)
def _cast(op: e.CastOp, x: Range) -> Range:
    source, result = facts(op.input), facts(op.output)
    if result.quantization:
        raise Unknown("it makes stored values")
    if source.quantization:
        x = intervals.stored_range(source.kind)
    if result.kind == "bool":
        return Range(int(not has_zero(x) and "complex" not in source.kind), int(x != ZERO))
    if "complex" in result.kind:
        return x | ZERO
    if "int" in source.kind or "int" not in result.kind:
        return x
    # LiteRT saturates a number that does not fit. What it makes of NaN is undefined.
    whole = intervals.stored_range(result.kind)
    inside = clamped(x, whole.low, whole.high)
    return Range(math.trunc(inside.low), math.trunc(inside.high))


def _truth(always: bool, never: bool) -> Range:
    return Range(int(always), int(not never))


@range_rules.register(e.Comparison)
def _comparison(op: e.Comparison, x: Range, y: Range) -> Range:
    if x.nan or y.nan or "complex" in facts(op.lhs).kind:
        return Range(0, 1)
    if isinstance(op, e.GreaterOp | e.LessEqualOp):
        x, y = y, x
    if isinstance(op, e.EqualOp | e.NotEqualOp):
        holds, fails = x.low == x.high == y.low == y.high, x.high < y.low or y.high < x.low
    else:
        holds, fails = x.high < y.low, x.low >= y.high
    is_negated = isinstance(op, e.NotEqualOp | e.LessEqualOp | e.GreaterEqualOp)
    return _truth(fails, holds) if is_negated else _truth(holds, fails)


@range_rules.register(e.LogicalNotOp)
def _not(op: e.LogicalNotOp, x: Range) -> Range:
    return intervals.subtract(Range(1, 1), x)


@range_rules.register(e.LogicalAndOp, e.LogicalOrOp)
def _and_or(op: e.Binary, x: Range, y: Range) -> Range:
    pick = min if isinstance(op, e.LogicalAndOp) else max
    return Range(pick(x.low, y.low), pick(x.high, y.high))


@range_rules.register(e.Select)
def _select(op: e.Select, condition: Range, x: Range, y: Range) -> Range:
    return x if condition.low else x | y if condition.high else y
