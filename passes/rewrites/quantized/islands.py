"""Rules that turn float ops between a DEQUANTIZE and a QUANTIZE into quantized ops.

Later layers can magnify a single step, so a rule that is used by default first checks, over every
value that the operands can hold, that the integer kernels round as the float ops did.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero, stored_limits
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.quantized.corrections import (
    corrected,
    may_stay_off,
    mended,
    require_within_a_step,
)
from xtac.passes.rewrites.quantized.island_values import (
    Island,
    every_stored,
    float_op,
    source,
    sources_of,
)
from xtac.passes.rewrites.quantized.tables import filled_out, look_up
from xtac.passes.rewrites.reasoning.integer_layers import WIDTHS, element, has_one_scale, signed
from xtac.passes.rewrites.reasoning.magnification import readers
from xtac.passes.rewrites.reasoning.roundings import (
    MOST_STEPS,
    Bounds,
    Loops,
    dequantized,
    followed,
    overflows,
    quantized,
    tabulated,
)
from xtac.passes.rewrites.reasoning.shapes import known_shape
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step

# LiteRT fills a table for these from the float function.
_TABULATED = (tfl.ExpOp, tfl.LogOp, tfl.GeluOp, tfl.EluOp, tfl.LogisticOp, tfl.TanhOp)
_ROUND_THEIR_OWN_WAY = (
    *(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquaredDifferenceOp, tfl.PReluOp, tfl.HardSwishOp),
    *(tfl.LeakyReluOp, tfl.MeanOp, tfl.SumOp, tfl.SoftmaxOp, tfl.BatchMatMulOp),
)
_FIXED_OUTPUT: dict[type[tfl.LiteOp], tuple[float, int]] = {
    tfl.LogisticOp: (2**-8, -128),
    tfl.TanhOp: (2**-7, 0),
}
_PICK_VALUES = (
    *(tfl.Reshaping, tfl.TransposeOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.TileOp, tfl.PadOp),
    *(tfl.MirrorPadOp, tfl.Lookup, tfl.SpaceToDepthOp, tfl.DepthToSpaceOp, tfl.MaxPool2DOp),
    *(tfl.ResizeNearestNeighborOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ConcatenationOp),
    tfl.PackOp,
)
_MOST_FOLLOWED = 256
_CHOICES = (tfl.MaximumOp, tfl.MinimumOp)
_COMPARE = (*_CHOICES, tfl.MaxPool2DOp, tfl.ReduceMaxOp, tfl.ReduceMinOp)


@rewrite(tfl.QuantizeOp, kind=Kind.EXACT)
def round_trip_is_requantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(q)) = quantize(q), or q itself"""
    float_op(op, tfl.DequantizeOp)
    x = source(op.input)
    new = b.quantize(x, facts(op.output).element)
    first, last = stored_limits(x)
    stored = np.arange(first, last + 1)
    wanted = quantized(dequantized(stored, x, Loops.of(x)), op.output, Loops.of(x))
    if wanted.distances(followed(new, {x: stored})).any():
        return Declined("the integer kernel would round some values the other way")
    return new


def _integer_op(op: tfl.QuantizeOp, b: Builder) -> tuple[Island, Value]:
    inner = float_op(op, tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquareOp)
    x, y = source(inner.operands[0]), source(inner.operands[-1])
    if len({facts(value).kind for value in (x, y, op.output)}) > 1:
        raise Unknown("it mixes int8 and uint8")
    kind = tfl.MulOp if isinstance(inner, tfl.SquareOp) else type(inner)
    new = b.op(kind, x, y, element=facts(op.output).element, **inner.option_values())
    return Island.of(b, op.input, x, y), new


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def island_is_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value:
    """quantize(f(dequantize(q))) = f(q), for ADD, SUB, MUL and SQUARE, with near ties mended"""
    island, new = _integer_op(op, b)
    return mended(b, island, op.output, new, followed(new, island.cases))


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def last_island_is_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = f(q), within one step, where no later op magnifies a step"""
    island, new = _integer_op(op, b)
    is_harmless = may_stay_off(island, op.output, new, followed(new, island.cases))
    return new if is_harmless else Declined(MAGNIFIED)


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def island_is_tabulated_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = f(q), for the int8 ops that LiteRT computes from a table"""
    inner = float_op(op, *_TABULATED, kinds=("int8",))
    x = source(inner.operands[0], ("int8",))
    if type(inner) in _FIXED_OUTPUT and _FIXED_OUTPUT[type(inner)] != scale_and_zero(op.output):
        return Declined("the integer kernel has another output scale")
    (new,) = b.like(inner, x, element=facts(op.output).element)
    island = Island.of(b, op.input, x, loops=Loops.BOTH)
    if overflows(island.reals, op.output).any():
        return Declined("the integer kernel is not defined for all of the operand's values")
    return corrected(b, island, op.output, new, tabulated(island.reals, op.output))


def _wide_integer_op(op: tfl.QuantizeOp, b: Builder) -> tuple[Value, bool]:
    """Return an int16 op that is within a step of the island, and whether it is exact."""
    inner = float_op(op, tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquareOp, kinds=("int16",))
    x, y = (source(inner.operands[i], ("int16",)) for i in (0, -1))
    scales, zero_points = zip(*map(scale_and_zero, (x, y, op.output)), strict=True)
    is_sum, options = isinstance(inner, tfl.AddOp | tfl.SubOp), inner.option_values()
    if any(zero_points):
        raise Unknown("a zero point is not 0")
    if (max(scales[:2]) / 16 if is_sum else scales[0] * scales[1] * 256) > scales[2]:
        raise Unknown("the result is much finer than an operand")
    if not b.range(op.input).magnitude < b.precision.largest:
        raise Unknown("the float op can overflow")
    if not is_sum:
        return b.op(tfl.MulOp, x, y, element=facts(op.output).element, **options), False
    (new,) = b.like(inner, x, y, element=facts(op.output).element, pot_scale_int16=False)
    is_whole = all(scale % scales[2] == 0 for scale in scales[:2])
    return new, is_whole and options["fused_activation_function"] in ("NONE", "RELU")


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def wide_island_is_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = f(q) in int16, for ADD, SUB, MUL and SQUARE

    It is within one step, unless it adds whole steps of the result, so no later op may magnify one.
    """
    new, is_exact = _wide_integer_op(op, b)
    return new if is_exact or may_move_a_step(op.output) else Declined(MAGNIFIED)


@rewrite(tfl.QuantizeOp, inexact=True)
def wide_island_is_nearly_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = f(q) in int16, within one step"""
    return _wide_integer_op(op, b)[0]


def _table(op: tfl.QuantizeOp, b: Builder) -> tuple[Island, Value, Bounds]:
    """Return the island, its replacement, and what that holds."""
    float_op(op, tfl.Elementwise)
    (x,), result = sources_of(op.input), facts(op.output)
    if facts(x).size != result.size or not known_shape(x):
        raise Unknown("the tensor is a scalar, or is broadcast")
    island = Island.of(b, op.input, x)
    island.require_one_result_a_case()
    first_loop = next(iter(Loops.of(op.output)))  # Nearly all elements go through it.
    stored = quantized(island.reals, op.output, first_loop).low
    table = filled_out(x, island.cases[x], stored.reshape(1, -1) - scale_and_zero(op.output)[1])
    (found,) = look_up(b, x, table, signed(op.output))
    new = b.quantize(b.reshape(found, known_shape(op.output)), result.element)
    return island, new, Bounds.of(stored)


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def island_is_table(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = table[q], as 1x1 convolutions, for any elementwise formula f

    It is exact, unless the last bits of the floats decide a result.
    """
    island, new, got = _table(op, b)
    return corrected(b, island, op.output, new, got)


@rewrite(tfl.QuantizeOp, inexact=True)
def island_is_nearly_table(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = table[q], within one step wherever QUANTIZE is defined"""
    island, new, got = _table(op, b)
    require_within_a_step(island, op.output, got)
    return new


@rewrite(tfl.SqrtOp, kind=Kind.CONDITIONAL)
def quantized_root_is_table(op: tfl.SqrtOp, b: Builder) -> Value | Declined:
    """sqrt(q) = table[q], as 1x1 convolutions, for an int8 q that is never negative"""
    if not all(has_one_scale(x, "int8") for x in (op.input, op.output)):
        return Declined("it is not quantized to int8")
    if not known_shape(op.input):
        return Declined("the tensor is a scalar")
    if b.range(op.input).low < 0:
        return Declined("the operand can be negative, for which LiteRT stops the model")
    step, zero_point = scale_and_zero(op.output)
    reals = dequantized(np.arange(-128, 128), op.input, Loops.SCALAR).low
    steps = np.sqrt(reals.clip(0)) / np.float32(step)
    if not steps.max() < MOST_STEPS:
        return Declined("the integer kernel overflows")
    table = steps.clip(max=127 - zero_point).astype(np.int64)  # The kernel truncates.
    return look_up(b, op.input, table[None], signed(op.output))[0]


def _data_count(op: tfl.LiteOp) -> int:
    """Return how many of the operands, from the first, are picked from."""
    return len(op.operands) if isinstance(op, (tfl.ConcatenationOp, tfl.PackOp, *_CHOICES)) else 1


def _require_plain_pick(op: tfl.LiteOp, kind: str) -> None:
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        raise Unknown("it has a fused activation")
    if kind == "uint8" and isinstance(op, tfl.ResizeNearestNeighborOp):
        raise Unknown("the uint8 kernel picks other pixels")


@rewrite(*_PICK_VALUES, kind=Kind.ROUNDING)
def move_before_dequantize(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(dequantize(q)) = dequantize(f(q)), for an op that only moves or picks values"""
    count = _data_count(op)
    sources = [source(x, WIDTHS) for x in op.operands[:count]]
    if len({facts(x).element for x in sources}) > 1:
        return Declined("the operands are quantized differently")
    if any(constant_array(x) is not None for x in sources):
        return Declined("an operand is constant")
    _require_plain_pick(op, facts(sources[0]).kind)
    keeps_loops = all(Loops.of(x) | Loops.of(op.results[0]) is not Loops.BOTH for x in sources)
    if not keeps_loops and not isinstance(op, tfl.Reshaping):
        _require_no_new_ties(b, sources[0], op.results[0])
    return b.dequantize(_picked(b, op, sources))


def _quantized_later(value: Value) -> Iterator[tuple[Value, bool]]:
    """Yield the result of each QUANTIZE that `value` reaches, and whether it is unchanged."""
    pending, seen = [(value, True)], {(value, True)}
    for x, is_same in pending:
        if len(pending) > _MOST_FOLLOWED:
            raise Unknown("too many floats follow from it to rule out a tie")
        for op, onward in readers(x):
            reached = [(y, is_same) for y in onward or ()]
            if isinstance(op, tfl.QuantizeOp):
                yield op.output, is_same
            elif isinstance(op, (*_PICK_VALUES, tfl.Movement, *_CHOICES)):
                reached += [(y, is_same) for y in op.results]
            elif isinstance(op, tfl.Elementwise):
                reached.append((op.output, False))
            pending += [pair for pair in reached if pair not in seen]
            seen.update(reached)


def _require_no_new_ties(b: Builder, x: Value, real: Value) -> None:
    """The last bit that DEQUANTIZE gives depends on the place, and decides a QUANTIZE's tie."""
    reals = dequantized(every_stored(b, x), x, Loops.BOTH)
    for result, is_same in () if reals.is_certain else _quantized_later(real):
        if has_one_scale(result, *WIDTHS) and not may_move_a_step(result):
            each = (quantized(reals, result, loop).is_certain for loop in Loops.of(result))
            if not (is_same and all(each)):
                raise Unknown(f"a QUANTIZE would round some ties the other way, and {MAGNIFIED}")


def require_any_place(b: Builder, op: Operation, moved: Value) -> None:
    """Raise `Unknown` unless `op` rounds its elements alike at their places in `moved`."""
    if not isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp):
        return
    x, has_one_loop = op.input, Loops.of(op.output) | Loops.of(moved) is not Loops.BOTH
    if isinstance(op, tfl.DequantizeOp):
        if not has_one_loop and has_one_scale(x, *WIDTHS):
            _require_no_new_ties(b, x, op.output)
        return
    if not has_one_scale(op.output, *WIDTHS):
        return
    if not has_one_scale(x, *WIDTHS):
        is_alike = has_one_loop or _has_no_tie(b, x, op.output)
    else:  # The vector loop of the integer kernel takes 16 elements.
        is_whole = all(facts(y).size % 16 == 0 for y in (x, moved))
        is_alike = is_whole or followed(op.output, {x: every_stored(b, x)}).is_certain
    if not is_alike:
        raise Unknown("QUANTIZE rounds a tie by its place in the tensor")


@rewrite(tfl.QuantizeOp, kind=Kind.CONDITIONAL)
def move_after_quantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(x)) = f(quantize(x)), for an op that only moves or picks values

    QUANTIZE keeps the order only of numbers that do not overflow it, and rounds a tie by its place.
    """
    inner, new = _moved_after(op, b)
    data = inner.operands[: _data_count(inner)]
    if isinstance(inner, tfl.Reshaping) or all(_rounds_alike(b, x, op.output) for x in data):
        return new
    if may_move_a_step(op.output):
        return new
    return Declined(f"QUANTIZE rounds a tie by its place in the tensor, and {MAGNIFIED}")


@rewrite(tfl.QuantizeOp, inexact=True)
def move_nearly_after_quantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(x)) = f(quantize(x)), within one step, for an op that only moves or picks"""
    return _moved_after(op, b)[1]


def _moved_after(op: tfl.QuantizeOp, b: Builder) -> tuple[tfl.LiteOp, Value]:
    inner, result = float_op(op, *_PICK_VALUES, *_CHOICES, kinds=WIDTHS), op.output
    _require_plain_pick(inner, facts(result).kind)
    limit, sources = MOST_STEPS * scale_and_zero(result)[0], []
    for x in inner.operands[: _data_count(inner)]:
        reals = constant_array(x)
        if reals is not None and isinstance(inner, _CHOICES):
            # A clamp that is out of range never wins.
            ends = (-limit / 2, None) if isinstance(inner, tfl.MaximumOp) else (None, limit / 2)
            reals = np.asarray(reals.clip(*ends))
        if isinstance(inner, _COMPARE):
            if reals is None and not b.range(x).is_within(-limit, limit):
                raise Unknown(f"an operand ranges over {b.range(x)}, which overflows QUANTIZE")
            if reals is not None and overflows(Bounds.of(reals), result).any():
                raise Unknown("a constant overflows QUANTIZE")
        if reals is None:
            sources.append(b.quantize(x, facts(result).element))
        else:
            stored = quantized(Bounds.of(reals), result, Loops.of(result)).low
            sources.append(b.constant(stored, facts(result).element))
    return inner, _picked(b, inner, sources)


def _rounds_alike(b: Builder, x: Value, result: Value) -> bool:
    """Say whether QUANTIZE makes the same of each element of `x`, there and as part of `result`."""
    if (reals := constant_array(x)) is not None:
        return quantized(Bounds.of(reals), result, Loops.of(result)).is_certain
    if Loops.of(x) | Loops.of(result) is not Loops.BOTH:
        return True
    return _has_no_tie(b, x, result)


def _has_no_tie(b: Builder, x: Value, result: Value) -> bool:
    try:
        return quantized(Island.of(b, x, *sources_of(x)).reals, result, Loops.BOTH).is_certain
    except Unknown:
        return False


def _picked(b: Builder, op: tfl.LiteOp, sources: Sequence[Value]) -> Value:
    rest, shape = op.operands[len(sources) :], facts(op.results[0]).shape
    return b.like(op, *sources, *rest, element=facts(sources[0]).element, shapes=[shape])[0]


def _nearly(b: Builder, value: Value) -> Value:
    """Return an operand for an int8 op. A float constant is rounded to 8 bits."""
    stored = constant_array(value)
    if stored is None:
        return source(value)
    if facts(value).kind != "float32":
        return value
    if not np.isfinite(stored).all():
        raise Unknown("a constant is not finite")
    rounded = element(float(np.abs(stored).max(initial=0)) / 127 or 1)
    return b.constant(tfl.quantize(stored, rounded.data), rounded)


@rewrite(tfl.QuantizeOp, inexact=True)
def island_is_nearly_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q), constants)) = f(q, quantize(constants)), nearly"""
    inner = float_op(op, tfl.SquareOp, *_ROUND_THEIR_OWN_WAY)
    operands = [_nearly(b, value) for value in inner.operands]
    if any(facts(x).kind == "uint8" for x in (*operands, op.output)):
        return Declined("it is not int8")
    result = facts(op.output).element
    if isinstance(inner, tfl.SquareOp):
        return b.op(tfl.MulOp, *operands * 2, element=result)
    if isinstance(inner, tfl.SoftmaxOp):
        return b.quantize(b.like(inner, *operands, element=element(2**-8, -128))[0], result)
    if isinstance(inner, tfl.BatchMatMulOp) and inner.asymmetric_quantize_inputs:
        return Declined("it quantizes its operands itself")
    return b.like(inner, *operands, element=result)[0]
