"""What a float island computes, for every value that its quantized operands can hold."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.rewrites.integer_layers import has_one_scale, scale_and_zero

BYTES = ("int8", "uint8")
FLOAT_NOISE = 1e-4
"""In steps: how far float32 arithmetic may move an 8-bit result."""
_LONGEST_FORMULA = 64
_LARGEST_CONSTANT = 1 << 14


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


def every_real(x: Value) -> Array:
    """Return the 256 numbers that an 8-bit tensor can stand for, in order."""
    found = facts(x).quantization
    assert isinstance(found, Uniform)
    return tfl.dequantize(np.arange(256) + found.storage.limits[0], found)


def share_near_ties(reals: Array, result: Value, margin: float = FLOAT_NOISE) -> float:
    """Return how many of `reals` an error of `margin` steps could round the other way."""
    scale, zero_point = scale_and_zero(result)
    steps = reals[np.isfinite(reals)].astype(np.float64) / scale
    in_range = np.abs(steps + zero_point - (127.5 if facts(result).kind == "uint8" else -0.5)) < 128
    return np.count_nonzero(in_range & (np.abs(steps % 1 - 0.5) < margin)) / reals.size


def require_rare_ties(reals: Array, result: Value) -> None:
    """Only the float op's own error decides a tie, and no integer kernel shares it."""
    if share_near_ties(reals, result) > 10 * FLOAT_NOISE:
        raise Unknown("many results lie halfway between two steps")


@dataclass(frozen=True)
class Formula:
    """An elementwise function of one 8-bit tensor and of constants."""

    x: Value
    values: Array
    """For each of the 256 values of `x`, the results, in the shape of the constants."""

    def table(self) -> Array:
        rows = self.values.reshape(256, -1)
        if rows.shape[1] > 1:
            raise Unknown("a constant has several values")
        return rows[:, 0]


def formula_of(result: Value) -> Formula:
    """Raises `Unknown` unless `result` is such a function."""
    rank = len(ranked_shape(result))
    sources: set[Value] = set()
    known: dict[Value, Array] = {}

    def values(value: Value, depth: int) -> Array:
        op, stored = value.owner, constant_array(value)
        if value in known:
            return known[value]
        if stored is not None:
            is_uniform = stored.size and (stored == stored.flat[0]).all()
            known[value] = stored.reshape(-1)[:1] if is_uniform else stored
            if not 0 < known[value].size <= _LARGEST_CONSTANT:
                raise Unknown(f"a constant has {stored.size} values")
        elif isinstance(op, tfl.DequantizeOp) and constant_array(op.input) is None:
            sources.add(source(value))
            known[value] = every_real(op.input).reshape(256, *[1] * max(rank, 1))
        elif not isinstance(op, tfl.Elementwise) or is_mutable(value) or depth > _LONGEST_FORMULA:
            raise Unknown("the operand is not an elementwise function of a dequantized tensor")
        else:
            operands = [values(x, depth + 1) for x in op.operands]
            if np.broadcast(*operands).size > 256 * _LARGEST_CONSTANT:
                raise Unknown("the constants broadcast to too many values")
            known[value] = evaluate(op, operands)[0]
        return known[value]

    found = values(result, 0)
    if len(sources) != 1:
        raise Unknown(f"the operand depends on {len(sources)} quantized tensors")
    return Formula(sources.pop(), found)
