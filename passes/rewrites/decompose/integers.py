"""Computing on integers in other types, or with other constants."""

from __future__ import annotations

import math

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints, known_int
from xtac.dialects.limits import MOST_GROWTH
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import DYNAMIC, Value, facts, numpy_dtype
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, known_shape, length_of

INT32 = -(1 << 31), (1 << 31) - 1

_WHOLE_BYTES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_LOW_BITS = 0xFF
"""Without these, an int32 has the 24 bits of a float32."""


def _is_plain(value: Value, *kinds: str) -> bool:
    return facts(value).kind in kinds and not facts(value).quantization


def before_widening_cast(value: Value) -> Value:
    """Return the tensor that `value` is a lossless integer cast of, or else `value`."""
    op = value.owner
    if isinstance(op, tfl.CastOp) and _is_plain(value, *_WHOLE_BYTES):
        given, made = facts(op.input).kind, facts(value).kind
        if _is_plain(op.input, "bool", *_WHOLE_BYTES) and np.can_cast(given, made):
            return op.input
    return value


def _require_countable(b: Builder, op: tfl.CastOp) -> None:
    """A cast of int64 runs on the CPU. Its replacement may run where floats are narrower."""
    is_mixed = "float32" in (facts(op.input).kind, facts(op.output).kind)
    most = b.precision.counts_to
    if is_mixed and b.precision is Precision.FP16 and b.range(op.input).magnitude > most:
        raise Unknown(f"a value may be above {most}, where float16 stops counting")


def narrowed(b: Builder, value: Value) -> Value:
    """Return an int64 tensor as int32, which it must fit, and any other as it is."""
    if facts(value).kind != "int64":
        return value
    stored = constant_array(value)
    return b.cast(before_widening_cast(value), "int32") if stored is None else b.ints(stored)


@rewrite(tfl.CastOp, kind=Kind.EXACT)
def merge_casts(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """cast(widen(x)) = cast(x), for integers"""
    source = before_widening_cast(op.input)
    if source is op.input:
        return Declined("the operand is not a widened integer")
    _require_countable(b, op)
    return b.cast(source, facts(op.output).element)


@rewrite(
    *(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.DivOp, tfl.FloorDivOp, tfl.FloorModOp),
    *(tfl.MaximumOp, tfl.MinimumOp, tfl.NegOp, tfl.AbsOp),
    *(tfl.Comparison, tfl.Select, tfl.Movement, tfl.ArgReduction, tfl.OneHotOp, tfl.CastOp),
    *(tfl.SumOp, tfl.CumsumOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ShapeOp),
    kind=Kind.CONDITIONAL,
)
def int64_is_int32(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(int64 xs) = widen(f(narrow(xs))), where every value provably fits 32 bits"""
    wide = [value for value in (*op.operands, *op.results) if facts(value).kind == "int64"]
    if not wide:
        return Declined("no tensor is int64")
    if any(facts(v).quantization or not b.range(v).is_within(*INT32) for v in wide):
        return Declined("a value may not fit 32 bits")
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        return Declined("its activation can hide a value that does not fit 32 bits")
    if (
        isinstance(op, tfl.FloorModOp)
        and b.range(op.lhs).low == INT32[0]
        and b.range(op.rhs).low < 0
    ):
        return Declined("the quotient may not fit 32 bits")
    if isinstance(op, tfl.CastOp):
        if op.input in wide or facts(op.input).kind == "int32":
            return Declined("it would need the same cast")
        _require_countable(b, op)
    elements = ["int32" if result in wide else facts(result).element for result in op.results]
    operands = [narrowed(b, value) for value in op.operands]
    made = b.like(op, *operands, element=elements, shapes=[facts(r).shape for r in op.results])
    return [b.cast(new, facts(old).element) for new, old in zip(made, op.results, strict=True)]


@rewrite(tfl.CumsumOp, kind=Kind.CONDITIONAL)
def small_integers_in_float(op: tfl.CumsumOp, b: Builder) -> Value | Declined:
    """cumsum(integers) = cast(cumsum(cast(integers, float32))), where floats hold every sum"""
    if not _is_plain(op.input, "int32", "int64"):
        return Declined("the operand is not int32 or int64")
    shape = ranked_shape(op.input)
    length, most = shape[tfl.axis_index(known_int(op.axis), len(shape))], b.precision.counts_to
    if length == DYNAMIC or length * b.range(op.input).magnitude > most:
        return Declined(f"a sum may be above {most}, where the device's floats stop counting")
    (sums,) = b.like(
        op, b.cast(before_widening_cast(op.input), "float32"), op.axis, element="float32"
    )
    return b.cast(b.cast(sums, "int32"), facts(op.output).element)


@rewrite(tfl.CumsumOp, kind=Kind.EXACT)
def integer_cumsum_is_adds(op: tfl.CumsumOp, b: Builder) -> Value | Declined:
    """cumsum(x) = x after x[s:] += x[:-s] for s = 1, 2, 4, ..., in int32"""
    if not _is_plain(op.input, "int32"):
        return Declined("the operand is not int32")
    if op.exclusive or op.reverse:
        return Declined("it is exclusive or reversed")
    shape = fixed_shape(op.input)
    axis = tfl.axis_index(known_int(op.axis), len(shape))
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    x = b.reshape(op.input, (1, outer, length, inner))

    def part(start: int, count: int) -> Value:
        return b.slice(x, (0, 0, start, 0), (1, outer, count, inner))

    for shift in (1 << step for step in range((length - 1).bit_length())):
        sums = b.op(tfl.AddOp, part(shift, length - shift), part(0, length - shift))
        x = b.concatenation([part(0, shift), sums], 2)
    return b.reshape(x, shape)


@rewrite(tfl.ArgReduction, kind=Kind.EXACT)
def integer_arg_is_least_place(op: tfl.ArgReduction, b: Builder) -> Value | Declined:
    """arg_max(x) = min(range(n) + n * (x != max(x))), in int32, and arg_min likewise"""
    if not _is_plain(op.input, "int32"):
        return Declined("the operand is not int32")
    shape = known_shape(op.input)
    axis = tfl.axis_index(known_int(op.dim), len(shape))
    if not 0 < (length := shape[axis]) <= MOST_GROWTH // 4:
        return Declined("the places along the axis cannot be listed")
    x = b.reshape(op.input, (1, length_of(shape[:axis]), length, length_of(shape[axis + 1 :])))
    kind, along = tfl.ReduceMaxOp if isinstance(op, tfl.ArgMaxOp) else tfl.ReduceMinOp, b.ints([2])
    loses = b.cast(b.op(tfl.NotEqualOp, x, b.op(kind, x, along, keep_dims=True)), "int32")
    places = b.ints(np.arange(length).reshape(1, 1, -1, 1))
    ranks = b.op(tfl.AddOp, b.op(tfl.MulOp, loses, b.ints(length)), places)
    first = b.op(tfl.ReduceMinOp, ranks, along, keep_dims=True)
    return b.cast(b.reshape(first, known_shape(op.output)), facts(op.output).element)


@rewrite(tfl.Binary, kind=Kind.EXACT, any_shape=True)
def long_scalar_is_sum(op: tfl.Binary, b: Builder) -> Outcome:
    """f(x, c) = f(x, x * 0 + high + low), for an int32 c = high + low that no float32 holds"""
    operands = list(op.operands)
    for at, (scalar, x) in enumerate((operands, operands[::-1])):
        is_single = _is_plain(scalar, "int32") and facts(scalar).size == 1
        (number,) = (is_single and constant_ints(scalar)) or (0,)
        if int(np.float32(number)) != number:
            made = b.op(tfl.MulOp, x, b.ints(0))
            for part in (number & ~_LOW_BITS, number & _LOW_BITS):
                made = b.op(tfl.AddOp, made, b.ints(np.full(ranked_shape(scalar), part)))
            operands[at] = made
            return b.like(op, *operands, shapes=[facts(op.output).shape])
    return Declined("it has no int32 constant of one element that float32 would round")


@rewrite(tfl.CastOp, kind=Kind.EXACT, any_shape=True)
def narrowing_cast_is_remainder(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """cast(x, 8 or 16 bits) = cast((x - least) mod 2 ** bits + least), for integers"""
    if not (_is_plain(op.input, *_WHOLE_BYTES[:5]) and _is_plain(op.output, *_WHOLE_BYTES[:4])):
        return Declined("it does not cast an integer that int32 holds to 8 or 16 bits")
    limits = np.iinfo(numpy_dtype(facts(op.output).kind))
    if b.range(op.input).is_within(limits.min, limits.max):
        return Declined("every value fits")
    count = b.ints(1 << limits.bits)
    x = b.op(tfl.FloorModOp, b.cast(op.input, "int32"), count)
    if limits.min:
        x = b.op(tfl.FloorModOp, b.op(tfl.SubOp, x, b.ints(limits.min)), count)
        x = b.op(tfl.AddOp, x, b.ints(limits.min))
    return b.cast(x, facts(op.output).element)
