"""Curves, clamps and rankings from the few that every runtime has."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_int
from xtac.dialects.semantics import kernels
from xtac.dialects.tensors import Array, Value, bits, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.fixed_point import clamp_limits
from xtac.dialects.tfl.numerics import (
    activation_bounds,
    lookup_table,
    multiplier_and_shift,
    rescale,
    scale_and_zero,
    stored_limits,
)
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.decompose.formulas import require_float
from xtac.passes.rewrites.reasoning.integer_layers import element, has_one_scale
from xtac.passes.rewrites.reasoning.roundings import followed
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape

_TAIL_CENTRE = 2.75
_TAIL_SERIES = (
    *(0.145146137, 0.14351231, 0.138763343, 0.0319450918),
    *(0.171089947, -0.178647939, 0.0481915279),
)
"""A fit of p in Phi(-a) = exp(-a * a / 2) * t * p(t), t = 2.75 / (2.75 + a), to 1e-6 of itself."""
_CUBIC = 0.044715
_SMALLEST_PIECE, _MOST_PIECES = 4096, 8
_MOST_RANKED = 32


def _by(b: Builder, kind: type[tfl.LiteOp], x: Value, number: float) -> Value:
    return b.op(kind, x, b.constant(number))


def _normal_share(b: Builder, x: Value) -> Value:
    """Return Phi(x). It comes from the tail, so that it keeps its digits where it is tiny."""
    centre = b.constant(_TAIL_CENTRE)
    t = b.op(tfl.DivOp, centre, b.op(tfl.AddOp, b.op(tfl.AbsOp, x), centre))
    series = reduce(
        lambda total, c: b.op(tfl.MulOp, _by(b, tfl.AddOp, total, c), t),
        _TAIL_SERIES[-2::-1],
        _by(b, tfl.MulOp, t, _TAIL_SERIES[-1]),
    )
    bell = b.op(tfl.ExpOp, _by(b, tfl.MulOp, b.op(tfl.MulOp, x, x), -0.5))
    tail = b.op(tfl.MulOp, series, bell)
    step = b.cast(_by(b, tfl.GreaterOp, x, 0.0), "float32")
    return b.op(tfl.AbsOp, b.op(tfl.SubOp, step, tail))


@rewrite(tfl.GeluOp, use=Use.RESORT, any_shape=True)
def gelu_is_arithmetic(op: tfl.GeluOp, b: Builder) -> Value:
    """gelu(x) = x * Phi(x), by a series, or by the formula with tanh if it is approximate"""
    require_float(x := op.input)
    if not op.approximate:
        return b.op(tfl.MulOp, x, _normal_share(b, x))
    slope = math.sqrt(2 / math.pi)
    factor = _by(b, tfl.AddOp, _by(b, tfl.MulOp, b.op(tfl.MulOp, x, x), _CUBIC * slope), slope)
    twice = _by(b, tfl.AddOp, b.op(tfl.TanhOp, b.op(tfl.MulOp, x, factor)), 1.0)
    return b.op(tfl.MulOp, _by(b, tfl.MulOp, twice, 0.5), x)


@rewrite(tfl.GeluOp, tfl.ExpOp, tfl.LogOp, tfl.SqrtOp, tfl.TanhOp, use=Use.RESORT)
def curve_is_lookup(op: tfl.Unary, b: Builder) -> Value | Declined:
    """f(q) = gather(f of all 256 values, int32(q) + 128), which is how LiteRT computes it"""
    x, result = op.input, op.output
    if not (has_one_scale(x, "int8") and has_one_scale(result, "int8")):
        return Declined("it is not quantized to int8")

    def curve(reals: Array) -> Array:  # LiteRT gives the least there, or raises.
        return np.nan_to_num(kernels[op](op, reals), nan=-math.inf)

    table = b.constant(lookup_table(curve, x, result), facts(result).element)

    def looked_up(part: Value) -> Value:
        return b.op(tfl.GatherOp, table, b.op(tfl.AddOp, b.cast(part, "int32"), b.ints(128)))

    # An index takes four bytes, twice over, so a large tensor goes in pieces.
    size = facts(x).size
    if (count := min(size // _SMALLEST_PIECE, _MOST_PIECES)) < 2 or not facts(x).is_static:
        return looked_up(x)
    flat, starts = b.reshape(x, (size,)), range(0, size, math.ceil(size / count / 16) * 16)
    parts = [looked_up(b.slice(flat, (at,), (min(starts.step, size - at),))) for at in starts]
    return b.reshape(b.concatenation(parts, 0), known_shape(result))


@rewrite(tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op, use=Use.RESORT, any_shape=True)
def clamp_is_maximum_and_minimum(op: tfl.Unary, b: Builder) -> Value:
    """clamp(x) = minimum(high, maximum(low, x)), at the scale of the result"""
    x, result = op.input, facts(op.output).element
    if has_one_scale(x, "int8", "int16") and has_one_scale(op.output, facts(x).kind):
        x, ends = _at_its_scale(b, op), np.array(activation_bounds(op))
    else:
        require_float(x)
        ends = np.array(clamp_limits(op))
    low, high = (b.constant(end, result) for end in ends)
    return b.op(tfl.MinimumOp, high, b.op(tfl.MaximumOp, low, x))  # So a NaN stays.


def _at_its_scale(b: Builder, clamp: tfl.Unary) -> Value:
    """Rescale the operand as the clamp does. MUL rounds like it, and QUANTIZE only at times."""
    x, result, ends = clamp.input, facts(clamp.output).element, activation_bounds(clamp)
    if facts(x).element == result:
        return x
    (scale, zero_point), (step, offset) = map(scale_and_zero, (x, clamp.output))
    (first, last), factor = stored_limits(x), float(np.float32(scale) / np.float32(step))
    stored = np.arange(first, last + 1)
    wanted = (rescale(stored - zero_point, *multiplier_and_shift(factor)) + offset).clip(*ends)
    plain = b.quantize(x, result)
    if all(np.array_equal(y.clip(*ends), wanted) for y in followed(plain, {x: stored})):
        return plain
    one = b.constant(1, element(1, bits=bits(facts(x).kind)))
    product = b.op(tfl.MulOp, x, one, element=result)
    followed(product, {x: stored})  # It raises if the kernel would overflow.
    return product


@rewrite(tfl.SignOp, use=Use.RESORT, any_shape=True)
def sign_is_comparisons(op: tfl.SignOp, b: Builder) -> Value | Declined:
    """sign(x) = select(x > 0, 1, select(x < 0, -1, abs(x))), or a clamp for integers"""
    x = op.input
    if facts(x).kind == "int32":
        return b.op(tfl.MinimumOp, b.op(tfl.MaximumOp, x, b.ints(-1)), b.ints(1))
    require_float(x)
    rest = b.op(tfl.SelectV2Op, _by(b, tfl.LessOp, x, 0.0), b.constant(-1.0), b.op(tfl.AbsOp, x))
    return b.op(tfl.SelectV2Op, _by(b, tfl.GreaterOp, x, 0.0), b.constant(1.0), rest)


@rewrite(tfl.PowOp, use=Use.RESORT, kind=Kind.CONDITIONAL, any_shape=True)
def power_is_exponential(op: tfl.PowOp, b: Builder) -> Value | Declined:
    """x ** y = exp(y * log(x)), for a positive x, or for constant y that are not whole"""
    require_float(*op.operands)
    x, base, powers = op.lhs, b.range(op.lhs), constant_array(op.rhs)
    are_fractions = powers is not None and np.isfinite(powers).all() and (powers % 1).all()
    is_plain = base.low > 0 and base.high < math.inf and b.range(op.rhs).magnitude < math.inf
    if not (is_plain or (are_fractions and base.low > -math.inf)):
        return Declined(f"the base may be negative or zero{STATE_IT}")
    return b.op(tfl.ExpOp, b.op(tfl.MulOp, op.rhs, b.op(tfl.LogOp, x)))


@rewrite(tfl.TopKV2Op, use=Use.RESORT)
def top_k_is_repeated_arg_max(op: tfl.TopKV2Op, b: Builder) -> Outcome:
    """top_k(x) = gather(x, i), i, where each i is the arg_max of what the earlier ones leave"""
    shape, count, (values, places) = fixed_shape(op.input), known_int(op.k), op.results
    if not 0 < count <= min(_MOST_RANKED, shape[-1]):
        return Declined(f"k is {count}; it must be from 1 to {_MOST_RANKED}")
    if facts(op.input).kind not in ("float32", "int8") or facts(places).kind != "int32":
        return Declined("it does not rank float32 or int8, with int32 places")
    rows, lowest = b.reshape(op.input, (-1, shape[-1])), float(np.finfo(np.float32).min)
    # What is taken becomes minus infinity, which is then below all the rest, NaN included.
    left = _by(b, tfl.MaximumOp, b.cast(rows, "float32"), lowest)
    columns, taken, found = b.ints(np.arange(shape[-1])), b.constant(-math.inf), []
    for _ in range(count):
        best = b.op(tfl.ArgMaxOp, left, b.ints(1), element="int32", output_type="INT32")
        found.append(b.reshape(best, (-1, 1)))
        left = b.op(tfl.SelectV2Op, b.op(tfl.EqualOp, found[-1], columns), taken, left)
    ranking, result = b.concatenation(found, 1), (*shape[:-1], count)
    best = b.op(tfl.GatherOp, rows, ranking, axis=1, batch_dims=1, element=facts(values).element)
    return [b.reshape(best, result), b.reshape(ranking, result)]
