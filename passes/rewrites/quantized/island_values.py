"""What a float island computes, for every value that its quantized operands can hold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.dialects.tfl.numerics import scale_and_zero, stored_limits
from xtac.passes.rewrites.reasoning.integer_layers import BYTES, WIDTHS, has_one_scale
from xtac.passes.rewrites.reasoning.roundings import (
    Bounds,
    Loops,
    corners,
    dequantized,
    overflows,
    quantized,
)

APPROXIMATED = (
    *(tfl.ExpOp, tfl.LogOp, tfl.SinOp, tfl.CosOp, tfl.TanhOp, tfl.LogisticOp, tfl.GeluOp),
    *(tfl.EluOp, tfl.HardSwishOp, tfl.PowOp, tfl.Atan2Op),
)
"""LiteRT's results and NumPy's differ in the last bits."""
_LAST_BITS = 8 * float(np.finfo(np.float32).eps)
"""The most that was measured is 4.6 epsilons, for LOGISTIC."""
_LONGEST_FORMULA = 64
_MOST_UNCERTAIN_OPERANDS = 3
_MOST_CASES = 1 << 22


def source(value: Value, kinds: tuple[str, ...] = BYTES) -> Value:
    """Return the tensor that `value` dequantizes. Raises `Unknown`."""
    op = value.owner
    if not isinstance(op, tfl.DequantizeOp) or is_mutable(op.input):
        raise Unknown("an operand is not dequantized")
    if not has_one_scale(op.input, *kinds):
        raise Unknown(f"an operand is not {' or '.join(kinds)} with one scale")
    return op.input


def float_op(
    op: tfl.QuantizeOp, *ops: type[Operation], kinds: tuple[str, ...] = BYTES
) -> tfl.LiteOp:
    """Return the op whose float result `op` quantizes. Raises `Unknown`."""
    inner = op.input.owner
    if facts(op.input).kind != "float32" or not has_one_scale(op.output, *kinds):
        raise Unknown(f"it does not quantize float32 to {' or '.join(kinds)}")
    if not isinstance(inner, tfl.LiteOp) or not isinstance(inner, ops):
        raise Unknown("the operand is not computed by such an op")
    if any(map(is_mutable, inner.operands)):
        raise Unknown("a tensor is written in place")
    return inner


def every_stored(b: Builder, x: Value) -> Array:
    """Return, in order, the stored values that `x` can hold; at least two."""
    (scale, zero_point), (first, last), reals = scale_and_zero(x), stored_limits(x), b.range(x)
    low, high = np.clip(
        np.round(np.divide([reals.low, reals.high], scale)) + zero_point, first, last
    )
    start = min(int(low), last - 1)
    return np.arange(start, max(int(high), start + 1) + 1)


def sources_of(result: Value, most: int = 1) -> list[Value]:
    """Return the 8-bit tensors of which `result` is an elementwise function. Raises `Unknown`."""
    found: dict[Value, None] = {}
    pending, seen = [result], {result}
    for value in pending:
        op = value.owner
        if constant_array(value) is not None:
            continue
        if isinstance(op, tfl.DequantizeOp):
            if constant_array(op.input) is None:
                found[source(value)] = None
            continue
        is_plain = isinstance(op, tfl.Elementwise) and not isinstance(op, tfl.FakeQuantOp)
        if not is_plain or is_mutable(value) or len(pending) > _LONGEST_FORMULA:
            raise Unknown("the operand is not an elementwise function of a dequantized tensor")
        assert isinstance(op, Operation)
        pending += [x for x in dict.fromkeys(op.operands) if x not in seen]
        seen.update(op.operands)
    if not 0 < len(found) <= most:
        raise Unknown(f"the operand depends on {len(found)} quantized tensors")
    return list(found)


def _with_error(op: Operation, x: Array, y: Array) -> list[Array]:
    """Return the ends of what LiteRT may give where NumPy gives `y`. Both are exact at 0."""
    with np.errstate(all="ignore"):
        error = _LAST_BITS * np.abs(x if isinstance(op, tfl.GeluOp) else y)  # GELU cancels.
        if isinstance(op, tfl.ExpOp | tfl.LogisticOp):
            error = error + np.finfo(np.float32).smallest_normal
        error = np.where(np.isfinite(error) & (x != 0), error, 0)
        return [np.copysign(np.maximum(np.abs(y) + e, 0), y) for e in (-error, error)]


def _computed(op: Operation, operands: list[Bounds]) -> Bounds:
    if np.broadcast(*(x.low for x in operands)).size > _MOST_CASES:
        raise Unknown("the constants broadcast to too many values")
    if sum(not x.is_certain for x in operands) > _MOST_UNCERTAIN_OPERANDS:
        raise Unknown("too many operands depend on rounding")
    results = []
    for arrays in corners(operands):
        (y,) = evaluate(op, arrays)
        results += _with_error(op, arrays[0], y) if isinstance(op, APPROXIMATED) else [y]
    if any((np.isnan(y) != np.isnan(results[0])).any() for y in results[1:]):
        raise Unknown("rounding decides whether a result is NaN")
    return Bounds.of(*results)


@dataclass(frozen=True)
class Island:
    """An elementwise function of constants and of one or two 8-bit tensors, in every case.

    The arrays have an axis for each tensor, and then those of the constants.
    """

    cases: dict[Value, Array]
    """For each tensor, its stored values."""
    reals: Bounds

    @classmethod
    def of(cls, b: Builder, result: Value, *sources: Value, loops: Loops | None = None) -> Island:
        """`sources` are those of `sources_of`. `loops` stands in for those of each DEQUANTIZE."""
        distinct = list(dict.fromkeys(sources))
        rank, cases = len(distinct) + len(ranked_shape(result)), {}
        for axis, x in enumerate(distinct):
            cases[x] = every_stored(b, x).reshape(tfl.with_length((1,) * rank, axis, -1))
        known: dict[Value, Bounds] = {}

        def values(value: Value) -> Bounds:
            op, stored = value.owner, constant_array(value)
            if value in known:
                return known[value]
            if stored is not None:
                if not 0 < stored.size <= _MOST_CASES:
                    raise Unknown(f"a constant has {stored.size} values")
                is_uniform = (stored == stored.flat[0]).all()
                known[value] = Bounds.of(stored.reshape(-1)[:1] if is_uniform else stored)
            elif isinstance(op, tfl.DequantizeOp) and has_one_scale(op.input, *WIDTHS):
                stored = cases[op.input] if op.input in cases else values(op.input).low
                known[value] = dequantized(stored, op.input, loops or Loops.of(value))
            else:
                assert isinstance(op, Operation)
                known[value] = _computed(op, [*map(values, op.operands)])
            return known[value]

        return cls(cases, values(result))

    def require_one_result_a_case(self) -> None:
        if self.reals.low.size > math.prod(stored.size for stored in self.cases.values()):
            raise Unknown("a constant has several values")

    def stored(self, result: Value) -> Bounds:
        """Return what the QUANTIZE that ends the island gives."""
        return quantized(self.reals, result, Loops.of(result))

    def require_one_answer(self, result: Value) -> None:
        """x86 and Arm both wrap what overflows, unless the zero point is 0; they differ on NaN."""
        high = self.reals.high
        is_too_high = overflows(self.reals, result) & (high > 0)
        if np.isnan(high).any() or (is_too_high.any() and not scale_and_zero(result)[1]):
            raise Unknown("a result can be NaN or overflow, where QUANTIZE has no one answer")
