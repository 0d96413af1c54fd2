"""Rules for the squares in layer, RMS, group, instance and L2 normalisation.

Float16 holds the squares of 0.008 to 255 only. So each row is first brought into that range, by a
power of two that its own largest element decides.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.analysis.order import comes_before
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.protect.floors import number, require_half
from xtac.passes.rewrites.protect.moments import (
    Moment,
    Rescaling,
    are_equal,
    as_shaped,
    gain_of_squared_mean,
    is_fixed,
    squared,
    terms_of,
)

_Root = tfl.SqrtOp | tfl.RsqrtOp | tfl.PowOp
_FURTHEST_MAXIMUM = 8
_OUTWEIGHS = 32
"""An epsilon of so many times the smallest float hides the squares that vanish."""


def _is_reciprocal(root: Operation) -> bool:
    """Raises `Unknown` unless it takes a square root."""
    if isinstance(root, tfl.PowOp) and number(root.rhs) not in (0.5, -0.5):
        raise Unknown("the power is not a square root")
    return isinstance(root, tfl.RsqrtOp) or number(root.operands[-1]) == -0.5


def _power_below(x: float) -> float:
    return float(2 ** math.floor(math.log2(x)))


def _comes_from_a_maximum(value: Value) -> bool:
    for _ in range(_FURTHEST_MAXIMUM):
        op = value.owner
        if not isinstance(op, tfl.Elementwise | tfl.Reshaping):
            return isinstance(op, tfl.ReduceMaxOp)
        value = next((x for x in op.operands if not is_fixed(x)), op.operands[0])
    return False


def _is_scaled(x: Value) -> bool:
    op = next(terms_of(x)).value.owner
    return isinstance(op, tfl.MulOp | tfl.DivOp) and _comes_from_a_maximum(op.rhs)


def _row_maxima(b: Builder, x: Value, axes: tuple[int, ...], size: float) -> Value:
    cap = min(size / 2 / b.precision.smallest, b.precision.largest)
    sizes = b.op(tfl.MinimumOp, b.op(tfl.AbsOp, x), b.constant(cap))
    return b.op(tfl.ReduceMaxOp, sizes, b.ints(axes), keep_dims=True)


def _power_of_two(b: Builder, top: Value, size: float, most: float) -> Value:
    shares = b.op(tfl.MulOp, top, b.constant(2 / size))
    shares = b.op(tfl.MaximumOp, shares, b.constant(1.5 / most))  # Rounding cannot pass `most`.
    exponents = b.op(tfl.MulOp, b.op(tfl.LogOp, shares), b.constant(1 / math.log(2)))
    return b.op(tfl.PowOp, b.constant(0.5), b.op(tfl.FloorOp, exponents))


def _quotient(b: Builder, top: Value, size: float, most: float) -> Value:
    return b.op(tfl.DivOp, b.constant(size), b.op(tfl.MaximumOp, top, b.constant(size / most)))


@rewrite(tfl.SqrtOp, tfl.RsqrtOp, tfl.PowOp, use=Use.PROTECT, kind=Kind.ROUNDING)
def squares_are_scaled(op: _Root, b: Builder) -> Value | Declined:
    """rsqrt(mean(x * x) + e) = rsqrt(mean((x * s) ** 2) + e * s * s) * s, where s ~ 1 / max(|x|)

    The same for a sum, a variance, a floor and a square root. As s is a power of two, float32 gives
    the same bits unless the input's squares overflow or vanish there.
    """
    return _root_of_scaled(op, b, _power_of_two)


@rewrite(tfl.SqrtOp, tfl.RsqrtOp, tfl.PowOp, use=Use.PROTECT, kind=Kind.ROUNDING)
def squares_are_divided(op: _Root, b: Builder) -> Value | Declined:
    """As squares-are-scaled, with s = c / max(|x|), which needs no FLOOR"""
    return _root_of_scaled(op, b, _quotient)


def _root_of_scaled(
    op: _Root, b: Builder, scale_for: Callable[[Builder, Value, float, float], Value]
) -> Value | Declined:
    """`scale_for(b, top, size, most)` gives a factor up to `most` that brings `top` near `size`."""
    require_half(b)
    require_float(*op.operands)
    is_reciprocal, radicand, half = _is_reciprocal(op), op.operands[0], b.precision
    terms = list(terms_of(radicand))
    moments = [(term, moment) for term in terms if (moment := Moment.of(term.value))]
    if len(moments) != 1:
        return Declined("the root is not that of one mean or sum")
    ((summed, moment),) = moments
    x = squared(b, moment.summed)
    if _is_scaled(x):
        return Declined("the rows are scaled already")
    others = (t for t in terms if t is not summed and not is_fixed(t.value))
    gains = [gain_of_squared_mean(b, t, x) for t in others]
    gain = max([max(moment.count, 1) * summed.gain, *gains])
    epsilon = max((abs(number(t.value) or 0) * t.gain for t in terms), default=0)
    fits = b.range(x).magnitude ** 2 * gain <= half.largest
    if fits and epsilon >= _OUTWEIGHS * half.smallest * gain:
        return Declined("the squares fit float16")
    if not epsilon < half.largest:
        return Declined(f"a constant under the root is {epsilon:g}")
    # The squares may take half of the range, and epsilon a quarter.
    size = _power_below(math.sqrt(half.largest / 2 / gain))
    most = min(1 / half.smallest, _power_below(math.sqrt(half.largest / 4 / (epsilon or 1e-30))))
    scale = scale_for(b, _row_maxima(b, x, moment.axes, size), size, most)

    def term(value: Value) -> Value:
        if value is summed.value:
            return moment.again(b, b.op(tfl.SquareOp, b.op(tfl.MulOp, x, scale)))
        factor = as_shaped(b, scale, facts(value).shape)  # A variance subtracts a squared mean.
        return b.op(tfl.SquareOp, b.op(tfl.MulOp, squared(b, value), factor))

    scaled, factor = Rescaling(b, scale, most, 2, term).of(radicand)
    (root,) = b.like(op, scaled, *op.operands[1:], shapes=[facts(op.output).shape])
    return b.op(tfl.MulOp if is_reciprocal else tfl.DivOp, root, factor)


def _scaled_root(b: Builder, value: Value) -> tfl.MulOp | tfl.DivOp:
    """Return the last op that `squares_are_scaled` made for `value`. Raises `Unknown`."""
    ops = (term.value.owner for term in terms_of(value) if not is_fixed(term.value))
    match next(ops, None):
        case tfl.MulOp() | tfl.DivOp() as op if isinstance(op.lhs.owner, _Root):
            is_plain = op.fused_activation_function == "NONE" and next(ops, None) is None
            if is_plain and _comes_from_a_maximum(op.rhs):
                return op
    raise Unknown("no operand is the root of scaled squares")


def _product(b: Builder, x: Value, scale: Value, before: Operation) -> Value | None:
    """Return x * scale, if that is computed for the squares already."""
    for op in (use.operation for use in scale.uses):
        if (
            isinstance(op, tfl.MulOp)
            and op.fused_activation_function == "NONE"
            and are_equal(op.lhs, x)
        ):
            return op.output if comes_before(op, before) else None
    return None


@rewrite(tfl.MulOp, tfl.DivOp, use=Use.PROTECT, kind=Kind.ROUNDING, needs=(tfl.ReduceMaxOp,))
def scale_goes_to_the_data(op: tfl.MulOp | tfl.DivOp, b: Builder) -> Value | Declined:
    """x * (r * s) = (x * s) * r, and x / (r / s) = (x * s) / r, after squares-are-scaled

    A norm can be too large for float16, and so can the reciprocal of one with a tiny epsilon.
    """
    require_half(b)
    x, norm = op.operands
    if isinstance(op, tfl.MulOp) and facts(x).size <= facts(norm).size:
        try:
            _scaled_root(b, x)
            x, norm = norm, x
        except Unknown:
            pass
    last = _scaled_root(b, norm)
    if is_fixed(x) or type(last) is not type(op):
        return Declined("it does not divide data by the norm")
    most = _power_below(b.range(last.rhs).high)
    degree = 1 if isinstance(op, tfl.DivOp) else -1
    root, scale = Rescaling(b, last.rhs, most, degree, lambda _: last.lhs).of(norm)
    product = _product(b, x, scale, op)
    if product is None and degree < 0 and _reciprocal_fits(b, last, most):
        return Declined("the reciprocal of the norm fits float16")
    return b.like(op, product or b.op(tfl.MulOp, x, scale), root)[0]


def _reciprocal_fits(b: Builder, last: tfl.MulOp | tfl.DivOp, most: float) -> bool:
    """It is largest for a row of zeros, which has the largest scale and epsilon alone."""
    root = last.lhs.owner
    assert isinstance(root, Operation)
    shares = [t for t in terms_of(root.operands[0]) if isinstance(t.value.owner, tfl.SquareOp)]
    epsilons = (number(use.operation.operands[-1]) for t in shares for use in t.value.uses)
    return any(e and e > 0 and most / math.sqrt(e) <= b.precision.largest for e in epsilons)
