"""Rules that turn float ops between a DEQUANTIZE and a QUANTIZE into quantized ops.

Later layers can magnify a single step, so a rule that is used by default first checks, over every
value that the operands can hold, that the integer kernel rounds as the float ops did.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.rewrites.rule import Declined, rewrite
from xtac.passes.rewrites.tables import element, look_up, scale_and_zero
from xtac.passes.rewrites.views import fixed_shape

# LiteRT fills a table for these from the float function.
_TABULATED = (tfl.ExpOp, tfl.LogOp, tfl.GeluOp, tfl.EluOp, tfl.LogisticOp, tfl.TanhOp)
_ROUND_THEIR_OWN_WAY = (
    *(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquaredDifferenceOp, tfl.PReluOp, tfl.HardSwishOp),
    *(tfl.LeakyReluOp, tfl.MeanOp, tfl.SumOp, tfl.SoftmaxOp, tfl.BatchMatMulOp),
)
_FIXED_OUTPUT = {
    tfl.LogisticOp: (2**-8, -128),
    tfl.SoftmaxOp: (2**-8, -128),
    tfl.TanhOp: (2**-7, 0),
}
_PICK_VALUES = (
    *(tfl.Reshaping, tfl.TransposeOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.TileOp, tfl.PadOp),
    *(tfl.MirrorPadOp, tfl.Lookup, tfl.SpaceToDepthOp, tfl.DepthToSpaceOp, tfl.MaxPool2DOp),
    *(tfl.ResizeNearestNeighborOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ConcatenationOp),
    tfl.PackOp,
)
_FLOAT_NOISE = 1e-4
"""In steps: how far float32 arithmetic may move a result."""
_LONGEST_FORMULA = 64


def _is_8_bit(value: Value) -> bool:
    found = facts(value)
    is_plain = isinstance(found.quantization, Uniform) and found.quantization.axis is None
    return is_plain and found.kind in ("int8", "uint8")


def _source(value: Value) -> Value:
    """Return the 8-bit tensor that `value` dequantizes. Raises `Unknown`."""
    op = value.owner
    if not isinstance(op, tfl.DequantizeOp) or not _is_8_bit(op.input) or is_mutable(op.input):
        raise Unknown("an operand is not dequantized from 8 bits")
    return op.input


def _float_op(op: tfl.QuantizeOp, *kinds: type[Operation]) -> tfl.LiteOp:
    """Return the op whose float result `op` quantizes to 8 bits. Raises `Unknown`."""
    inner = op.input.owner
    if facts(op.input).kind != "float32" or not _is_8_bit(op.output):
        raise Unknown("it does not quantize float32 to 8 bits")
    if not isinstance(inner, tfl.LiteOp) or not isinstance(inner, kinds):
        raise Unknown("the operand is not computed by such an op")
    if any(map(is_mutable, inner.operands)):
        raise Unknown("a tensor is written in place")
    return inner


def _require_one_kind(*values: Value) -> None:
    if len({facts(value).kind for value in values}) > 1:
        raise Unknown("it mixes int8 and uint8")


def _every_real(x: Value) -> Array:
    """Return the 256 numbers that an 8-bit tensor can stand for, in order."""
    found = facts(x).quantization
    assert isinstance(found, Uniform)
    return tfl.dequantize(np.arange(256) + found.storage.limits[0], found)


def _share_near_ties(reals: Array, result: Value, margin: float) -> float:
    """Return how many of `reals` an error of `margin` steps could round the other way."""
    scale, zero_point = scale_and_zero(result)
    steps = reals.astype(np.float64) / scale
    in_range = np.abs(steps + zero_point - (127.5 if facts(result).kind == "uint8" else -0.5)) < 128
    return float(np.mean(in_range & (np.abs(steps % 1 - 0.5) < margin)))


def _require_rare_ties(inner: tfl.LiteOp, x: Value, y: Value, result: Value) -> None:
    left, right = _every_real(x), _every_real(y)
    operands = [left] if len(inner.operands) == 1 else [left[:, None], right]
    if _share_near_ties(evaluate(inner, operands)[0], result, _FLOAT_NOISE) > 1e-3:
        raise Unknown("many results lie halfway between two steps")


def _has_fixed_output(inner: tfl.LiteOp, result: Value) -> bool:
    scale, zero_point = _FIXED_OUTPUT[type(inner)]
    return scale_and_zero(result) == (scale, zero_point + 128 * (facts(result).kind == "uint8"))


@rewrite(tfl.QuantizeOp)
def round_trip_is_requantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(q)) = quantize(q), or q itself"""
    _float_op(op, tfl.DequantizeOp)
    x = _source(op.input)
    ratio = scale_and_zero(x)[0] / scale_and_zero(op.output)[0]
    # The integer kernel rounds twice, first to about one step of the operand.
    if _share_near_ties(_every_real(x), op.output, _FLOAT_NOISE + (ratio if ratio < 0.5 else 0)):
        return Declined("the integer kernel would round some values the other way")
    return b.quantize(x, facts(op.output).element)


@rewrite(tfl.QuantizeOp)
def island_is_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = f(q), for ADD, SUB, SQUARE and the ops that are tables"""
    inner = _float_op(op, tfl.AddOp, tfl.SubOp, tfl.SquareOp, *_TABULATED)
    sources, result = [*map(_source, inner.operands)], facts(op.output).element
    x, y = sources[0], sources[-1]
    _require_one_kind(x, y, op.output)
    if isinstance(inner, tfl.SquareOp):
        # MUL rounds twice, first to about one step of the product.
        unit = scale_and_zero(x)[0] ** 2 / scale_and_zero(op.output)[0]
        if _share_near_ties(np.square(_every_real(x)), op.output, unit + _FLOAT_NOISE):
            return Declined("an 8-bit MUL would round some values the other way")
        return b.op(tfl.MulOp, x, x, element=result)
    if isinstance(inner, tfl.Arithmetic):
        if max(scale_and_zero(x)[0], scale_and_zero(y)[0]) > 32 * scale_and_zero(op.output)[0]:
            return Declined("the result is much finer than an operand")
        _require_rare_ties(inner, x, y, op.output)
    elif facts(x).kind != "int8" or (isinstance(inner, tfl.LogOp) and _every_real(x)[0] < 0):
        return Declined("the integer kernel is not defined for all of the operand's values")
    elif type(inner) in _FIXED_OUTPUT and not _has_fixed_output(inner, op.output):
        return Declined("the integer kernel has another output scale")
    return b.like(inner, *sources, element=result)[0]


@rewrite(tfl.QuantizeOp)
def product_in_16_bits(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(dequantize(p) * dequantize(q)) = narrow(widen(p) * widen(q)), also for SQUARE"""
    inner = _float_op(op, tfl.MulOp, tfl.SquareOp)
    x, y = _source(inner.operands[0]), _source(inner.operands[-1])
    _require_rare_ties(inner, x, y, op.output)
    # Each operand gains 7 low bits, which puts the kernel's first rounding far below a step.
    wide = {
        z: b.quantize(z, element(scale_and_zero(z)[0] / 128, bits=16))
        for z in (x, y)[: 1 + (x is not y)]
    }
    scale, zero_point = scale_and_zero(op.output)
    product = b.op(
        tfl.MulOp, wide[x], wide[y], element=element(scale, bits=16), **inner.option_values()
    )
    narrow = element(scale, zero_point - 128 * (facts(op.output).kind == "uint8"))
    return b.quantize(b.quantize(product, narrow), facts(op.output).element)


def _formula_of_one_tensor(result: Value) -> tuple[Value, Array]:
    """Return the 8-bit tensor that `result` is a function of, and that function's 256 values."""
    sources: set[Value] = set()
    known: dict[Value, Array] = {}

    def values(value: Value, depth: int) -> Array:
        op, stored = value.owner, constant_array(value)
        if value in known:
            return known[value]
        if stored is not None:
            if stored.size == 0 or (stored != stored.flat[0]).any():
                raise Unknown("a constant has several values")
            known[value] = stored.reshape(-1)[:1]
        elif isinstance(op, tfl.DequantizeOp) and constant_array(op.input) is None:
            sources.add(_source(value))
            known[value] = _every_real(op.input)
        elif not isinstance(op, tfl.Elementwise) or is_mutable(value) or depth > _LONGEST_FORMULA:
            raise Unknown("the operand is not an elementwise function of a dequantized tensor")
        else:
            known[value] = evaluate(op, [values(x, depth + 1) for x in op.operands])[0]
        return known[value]

    table = values(result, 0)
    if len(sources) != 1:
        raise Unknown(f"the operand depends on {len(sources)} quantized tensors")
    return sources.pop(), table


@rewrite(tfl.QuantizeOp)
def island_is_table(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q))) = table[q], as 1x1 convolutions, for any elementwise formula f"""
    _float_op(op, tfl.Elementwise)
    x, reals = _formula_of_one_tensor(op.input)
    if facts(x).size != facts(op.output).size or not fixed_shape(x):
        return Declined("the tensor is a scalar, or is broadcast")
    found = facts(op.output).quantization
    assert found is not None
    # LiteRT's QUANTIZE does not define what becomes of NaN, or of what overflows an int32.
    table = tfl.quantize(np.nan_to_num(reals, nan=0, posinf=1e30, neginf=-1e30), found)
    return look_up(b, x, table, op.output)


def _data_count(op: tfl.LiteOp) -> int:
    """Return how many of the operands, from the first, are picked from."""
    return len(op.operands) if isinstance(op, tfl.ConcatenationOp | tfl.PackOp) else 1


def _require_plain_pick(op: tfl.LiteOp, kind: str) -> None:
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        raise Unknown("it has a fused activation")
    if kind == "uint8" and isinstance(op, tfl.ResizeNearestNeighborOp):
        raise Unknown("the uint8 kernel picks other pixels")


@rewrite(*_PICK_VALUES)
def move_before_dequantize(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(dequantize(q)) = dequantize(f(q)), for an op that only moves or picks values"""
    count = _data_count(op)
    sources = [*map(_source, op.operands[:count])]
    if len({facts(x).element for x in sources}) > 1:
        return Declined("the operands are quantized differently")
    if any(constant_array(x) is not None for x in sources):
        return Declined("an operand is constant")
    _require_plain_pick(op, facts(sources[0]).kind)
    return b.dequantize(_picked(b, op, sources))


@rewrite(tfl.QuantizeOp)
def move_after_quantize(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(x)) = f(quantize(x)), for an op that only moves or picks values"""
    inner, result = _float_op(op, *_PICK_VALUES), facts(op.output)
    _require_plain_pick(inner, result.kind)
    sources = [b.quantize(x, result.element) for x in inner.operands[: _data_count(inner)]]
    return _picked(b, inner, sources)


def _picked(b: Builder, op: tfl.LiteOp, sources: Sequence[Value]) -> Value:
    rest, shape = op.operands[len(sources) :], facts(op.results[0]).shape
    return b.like(op, *sources, *rest, element=facts(sources[0]).element, shapes=[shape])[0]


def _nearly(b: Builder, value: Value) -> Value:
    """Return an operand for an int8 op. A float constant is rounded to 8 bits."""
    stored = constant_array(value)
    if stored is None:
        return _source(value)
    if facts(value).kind != "float32":
        return value
    if not np.isfinite(stored).all():
        raise Unknown("a constant is not finite")
    quantized = element(float(np.abs(stored).max(initial=0)) / 127 or 1)
    return b.constant(tfl.quantize(stored, quantized.data), quantized)


@rewrite(tfl.QuantizeOp, inexact=True)
def island_is_nearly_integer_op(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """quantize(f(dequantize(q), constants)) = f(q, quantize(constants)), nearly"""
    inner = _float_op(op, tfl.SquareOp, *_ROUND_THEIR_OWN_WAY)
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
