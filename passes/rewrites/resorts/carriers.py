"""Carrying values through an op in float32, which every kernel takes, when their type has none."""

from __future__ import annotations

from collections.abc import Callable

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts, zero_points
from xtac.dialects.tfl.builder import Builder, Element, data_operand
from xtac.passes.framework.rule import STATE_IT, Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.quantized.in_float import run_in_float
from xtac.passes.rewrites.reasoning.integer_layers import element
from xtac.passes.rewrites.reasoning.shapes import known_shape

_NARROW = ("bool", "int8", "uint8", "int16")
_MOVES = (tfl.Lookup, tfl.EmbeddingLookupOp, tfl.Rearrangement, tfl.FillOp, tfl.UnpackOp)
_PICKS = (tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ArgReduction, tfl.TopKV2Op)
_COUNTS = (tfl.SumOp, tfl.ReduceProdOp)
_ON_ALL = (tfl.PackOp, tfl.Comparison, tfl.MaximumOp, tfl.MinimumOp, tfl.SelectV2Op)
_SECOND_DATA = (tfl.PadV2Op, tfl.DynamicUpdateSliceOp)
_HALF = 1 << 16
_WHOLE_BYTE = QuantizedType(Uniform(Storage(8, False), (1.0,), (0,)))


def _data(op: tfl.LiteOp) -> list[Value]:
    """Return the operands whose elements the op moves or compares. The others say where."""
    if isinstance(op, _ON_ALL):
        return list(op.operands[isinstance(op, tfl.SelectV2Op) :])
    if isinstance(op, _SECOND_DATA):
        return [op.input, op.constant_values if isinstance(op, tfl.PadV2Op) else op.update]
    return [data_operand(op)]


def _carried_results(op: tfl.LiteOp) -> list[Value]:
    if isinstance(op, tfl.ArgReduction | tfl.Comparison):
        return []
    return list(op.results[:1] if isinstance(op, tfl.TopKV2Op) else op.results)


def _on_floats(op: tfl.LiteOp, b: Builder, convert: Callable[[Value], Value]) -> list[Value]:
    data, carried = _data(op), _carried_results(op)
    if len({facts(x).element for x in (*data, *carried)}) > 1:
        raise Unknown("the quantization changes")
    # Both could be one tensor, as when indices index themselves.
    places = [n for n, x in enumerate(op.operands) if x in data]
    if len(places) > len(data):
        raise Unknown("one tensor is both the data and what says where it goes")
    floats = {x: convert(x) for x in dict.fromkeys(data)}
    made = b.like(
        op,
        *(floats.get(x, x) for x in op.operands),
        element=["float32" if y in carried else facts(y).element for y in op.results],
        shapes=[facts(y).shape for y in op.results],
    )
    return list(made)


def _as_floats(b: Builder, x: Value) -> Value:
    stored = constant_array(x)
    return b.cast(x, "float32") if stored is None else b.constant(stored, "float32")


def _from_floats(b: Builder, x: Value, like: Value) -> Value:
    if facts(x).element != facts(like).element and facts(like).kind == "bool":
        return b.op(tfl.NotEqualOp, x, b.constant(0.0))
    return b.cast(x, facts(like).element)


@rewrite(
    *(*_MOVES, tfl.SplitOp, tfl.SplitVOp, *_PICKS, *_COUNTS, *_ON_ALL),
    use=Use.RESORT,
    kind=Kind.CONDITIONAL,
    any_shape=True,
)
def integers_are_carried_as_floats(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(integers) = cast(f(cast(integers, float32))), where floats hold every value"""
    found, most = facts(_data(op)[0]), b.precision.counts_to
    if found.kind not in (*_NARROW, "int32"):
        return Declined("the data is not booleans, or integers of at most 32 bits")
    if found.quantization and (isinstance(op, _COUNTS) or any(zero_points(_data(op)[0]))):
        return Declined("it does more than pick among the stored numbers")
    if isinstance(op, _COUNTS) and found.kind != "int32":
        return Declined("the result can wrap")
    if found.kind == "int32":
        sizes = [b.range(x).magnitude for x in (*_data(op), *_carried_results(op))]
        if isinstance(op, tfl.SumOp):  # So is every partial sum.
            sizes.append(sizes[0] * facts(op.input).size / max(facts(op.output).size, 1))
        if not facts(_data(op)[0]).is_static or max(sizes) > most:
            return Declined(f"a value may be above {most}, where floats stop counting{STATE_IT}")
    made = _on_floats(op, b, lambda x: _as_floats(b, x))
    return [_from_floats(b, new, old) for new, old in zip(made, op.results, strict=True)]


@rewrite(*_MOVES, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def integers_are_carried_in_halves(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(x) = cast(f(x / 65536)) * 65536 + cast(f(x % 65536)), for an op that moves any int32"""
    if facts(_data(op)[0]).kind != "int32":
        return Declined("the data is not int32")

    def high(x: Value) -> Value:
        return b.op(tfl.DivOp, x, b.ints(_HALF))

    def low(x: Value) -> Value:
        return b.op(tfl.SubOp, x, b.op(tfl.MulOp, high(x), b.ints(_HALF)))

    def moved(half: Callable[[Value], Value]) -> list[Value]:
        return [b.cast(y, "int32") for y in _on_floats(op, b, lambda x: _as_floats(b, half(x)))]

    pairs = zip(moved(high), moved(low), strict=True)
    return [b.op(tfl.AddOp, b.op(tfl.MulOp, top, b.ints(_HALF)), rest) for top, rest in pairs]


@rewrite(
    *(tfl.Elementwise, tfl.Normalization, tfl.Resize, tfl.CumsumOp, tfl.Pool, tfl.SumOp),
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    use=Use.RESORT,
    inexact=True,
)
def reals_are_carried_as_floats(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(q) = quantize(f(dequantize(q))), nearly, for any op on real numbers"""
    if isinstance(op, tfl.CastOp | tfl.QuantizeOp | tfl.DequantizeOp):
        return Declined("it only converts")
    if isinstance(op, tfl.Convolution | tfl.FullyConnectedOp) and not facts(op.input).quantization:
        return Declined("its input is in floats already")
    return run_in_float(op, b)


def _relabelled(b: Builder, x: Value, new: Element) -> Value:
    """A RESHAPE copies bytes, whatever scales its two tensors have."""
    shape = known_shape(x)
    return b.op(tfl.ReshapeOp, x, b.ints(shape), element=new, shape=shape)


@rewrite(tfl.CastOp, use=Use.RESORT, kind=Kind.EXACT)
def cast_of_bytes_is_dequantize(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """cast(uint8 x) = cast(dequantize(x at a scale of 1))"""
    if facts(op.input).kind != "uint8":
        return Declined("the operand is not uint8")
    real = b.dequantize(_relabelled(b, op.input, _WHOLE_BYTE))
    if facts(op.output).kind == "int8":  # Unlike a float, an integer wraps.
        real = b.cast(real, "int32")
    return b.cast(real, facts(op.output).element)


@rewrite(tfl.CastOp, use=Use.RESORT, kind=Kind.EXACT)
def cast_to_bytes_is_quantize(op: tfl.CastOp, b: Builder) -> Value | Declined:
    """cast(x, uint8) = unsigned(int8(int32(x) - 128)), which wraps or saturates as CAST does"""
    given, made = facts(op.input).kind, facts(op.output)
    if made.kind != "uint8" or given not in ("float32", "int32", "int16", "int8", "bool"):
        return Declined("it does not make uint8 of floats, or of signed integers")
    x = op.input
    if given == "float32" and not b.range(x).is_within(0, 255):
        # With a NaN, MINIMUM gives its second operand, as CAST gives the largest number.
        x = b.op(tfl.MaximumOp, b.op(tfl.MinimumOp, x, b.constant(255.0)), b.constant(0.0))
    lower = b.op(tfl.AddOp, b.cast(x, "int32"), b.ints(-128))
    return _relabelled(b, b.quantize(b.cast(lower, element(1, -128)), _WHOLE_BYTE), made.element)
