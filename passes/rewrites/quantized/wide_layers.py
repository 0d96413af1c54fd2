"""Rules for models with 16-bit activations, on a device whose kernels do not scale those.

An op runs in floats, and casts lead to and from its stored integers. So each op reaches the device
on its own, and the casts between two such ops then vanish.
"""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, all_tensors, facts, scales
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.quantized.in_float import plain_bias, real_operand
from xtac.passes.rewrites.reasoning.integer_layers import BYTES, has_one_scale, scale_and_zero
from xtac.passes.rewrites.reasoning.shapes import known_shape

_LAYERS = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp)
_PICKS = (tfl.Movement, tfl.Select, tfl.MaximumOp, tfl.MinimumOp, tfl.ReduceMaxOp, tfl.ReduceMinOp)
_COMPUTE = (
    *(tfl.Elementwise, tfl.Reduction, tfl.ArgReduction, tfl.Pool, tfl.Resize),
    *(tfl.BatchMatMulOp, tfl.SoftmaxOp, tfl.LogSoftmaxOp),
)
_MOST = np.iinfo(np.int16).max
_SHRINK = Precision.FP16.smallest
"""A step is often too small for float16, so stored values are scaled by this, then by the rest."""
_LONGEST_PATH = 16
_NOT_WIDE = Declined("it is not quantized to 16 bits")


def _is_wide(value: Value) -> bool:
    return has_one_scale(value, "int16") and constant_array(value) is None


def _span(b: Builder, q: Value) -> tuple[float, float]:
    """Return the greatest stored value that the floats hold, and its real. Raises `Unknown`."""
    most = min(_MOST, float(np.nextafter(b.precision.dtype.type(_MOST + 1), 0)))
    scale, zero_point = scale_and_zero(q)
    if zero_point:
        raise Unknown("a 16-bit tensor has a zero point")
    if not 4 * b.precision.smallest <= most * scale <= b.precision.largest:
        raise Unknown(f"int16 steps of {scale:g} do not fit {b.precision.dtype}")
    return most, most * scale


def _stored(b: Builder, real: Value, like: Value) -> Value:
    """Return `real` in the type of `like`."""
    found = facts(like)
    if not _is_wide(like):
        return b.quantize(real, found.element) if found.quantization else real
    most, span = _span(b, like)
    share = b.op(tfl.DivOp, real, b.constant(span), fused_activation_function="RELU_N1_TO_1")
    return b.cast(b.op(tfl.RoundOp, b.op(tfl.MulOp, share, b.constant(most))), found.element)


def _times(b: Builder, value: Value, factor: float) -> Value:
    """Return the x of `value` = x * factor. Raises `Unknown`."""
    product = b.match(value, tfl.MulOp, fused_activation_function="NONE")
    given = constant_array(product.rhs)
    if given is None or given.shape != () or given != np.float32(factor):
        raise Unknown("it does not scale 16-bit values")
    return product.lhs


def _share(b: Builder, q: Value) -> Value | None:
    """Return the number from -1 to 1 that `_stored` made `q` from, if it did."""
    try:
        steps = b.match(b.match(q, tfl.CastOp).input, tfl.RoundOp).input
        return _times(b, steps, _span(b, q)[0])
    except Unknown:
        return None


def _picked_from(q: Value) -> list[Value]:
    """Return the tensors that `q` is a choice of, with no change of scale."""
    op = q.owner
    if not isinstance(op, _PICKS) or len(op.results) > 1:
        return []
    data = [x for x in op.operands if facts(x).quantization]
    is_plain = getattr(op, "fused_activation_function", "NONE") == "NONE"
    return data if is_plain and all(facts(x).element == facts(q).element for x in data) else []


class _Reals:
    """The float twins of the operands of one op."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self.of = cache(self._of)
        self.has_float_source = cache(self._has_float_source)

    def _has_float_source(self, q: Value, depth: int = 0) -> bool:
        earlier = _picked_from(q) if depth < _LONGEST_PATH else []
        deeper = partial(self.has_float_source, depth=depth + 1)
        return _share(self._b, q) is not None or any(map(deeper, filter(_is_wide, earlier)))

    def _of(self, q: Value) -> Value:
        b = self._b
        if not _is_wide(q):
            return real_operand(b, q)
        span = _span(b, q)[1]
        if (share := _share(b, q)) is not None:
            return b.op(tfl.MulOp, share, b.constant(span))
        if isinstance(op := q.owner, tfl.LiteOp) and self.has_float_source(q):
            shapes = [facts(q).shape]
            return b.like(op, *map(self.of, op.operands), element="float32", shapes=shapes)[0]
        small = b.op(tfl.MulOp, b.cast(q, "float32"), b.constant(_SHRINK))
        return b.op(tfl.MulOp, small, b.constant(scale_and_zero(q)[0] / _SHRINK))


def _real_bias(
    b: Builder, op: tfl.Convolution | tfl.TransposeConvOp | tfl.FullyConnectedOp
) -> Value:
    """LiteRT adds the stored bias to the sums, whatever scale it claims to have."""
    stored, weights = constant_array(op.bias), op.operands[1]
    if stored is None:
        if facts(op.bias).kind != "none":
            raise Unknown("the bias is not a constant")
        return op.bias
    if not scales(op.input) or not scales(weights):
        raise Unknown("the bias has no scale")
    return b.constant(stored * np.multiply(scales(op.input), scales(weights)), "float32")


@rewrite(*_LAYERS, *_COMPUTE, tfl.Movement, inexact=True, any_shape=True)
def wide_op_in_float(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(q) = cast(f(cast(q) * scale) / scale), nearly, for 16-bit activations"""
    if not any(map(_is_wide, all_tensors(op))) or isinstance(op, tfl.CastOp):
        return _NOT_WIDE
    if any(facts(y).quantization and not has_one_scale(y, "int16", *BYTES) for y in op.results):
        return Declined("a result has another quantization")
    reals = _Reals(b)
    if isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp):
        return _stored(b, reals.of(op.input), op.output)
    if isinstance(op, _LAYERS):
        operands = [*map(reals.of, op.operands[:-1]), _real_bias(b, op)]
    else:
        operands = [*map(reals.of, op.operands)]
    results = [facts(y) for y in op.results]
    elements = ["float32" if y.quantization else y.element for y in results]
    made = b.like(
        op, *operands, element=elements, shapes=[y.shape for y in results], **plain_bias(op)
    )
    return [_stored(b, *pair) for pair in zip(made, op.results, strict=True)]


@rewrite(tfl.MulOp, use=Use.SPEED, inexact=True, any_shape=True)
def wide_values_stay_in_float(op: tfl.MulOp, b: Builder) -> Value | Declined:
    """cast(move(cast(x / scale))) * scale = move(clamp(x)), nearly, for 16-bit activations"""
    q = b.match(_times(b, op.lhs, _SHRINK), tfl.CastOp).input
    if not _is_wide(q):
        return _NOT_WIDE
    _times(b, op.output, scale_and_zero(q)[0] / _SHRINK)
    reals = _Reals(b)
    return reals.of(q) if reals.has_float_source(q) else Declined("the values were never floats")


@rewrite(
    *(tfl.Arithmetic, tfl.AbsOp, tfl.Comparison, tfl.SelectV2Op),
    *(tfl.SumOp, tfl.ReduceProdOp, tfl.ConcatenationOp),
    kind=Kind.EXACT,
)
def wide_op_above_largest_rank(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(q) = reshape(f(q with more axes)), which a device leaves to the CPU, for 16-bit q"""
    if not any(has_one_scale(x, "int16") for x in op.operands):
        return _NOT_WIDE
    data = op.operands[:1] if isinstance(op, tfl.Reduction) else op.operands
    rank, own = b.limits.largest_rank + 1, max(len(known_shape(x)) for x in data)
    if own >= rank:
        return Declined("it has that form already")

    def moved(axis: int) -> int:
        return tfl.axis_index(axis, own) + rank - own

    operands = [b.reshape(x, (*[1] * rank, *known_shape(x))[-rank:]) for x in data]
    if isinstance(op, tfl.Reduction):
        operands.append(b.ints([*map(moved, known_ints(op.axes))]))
    options = {"axis": moved(op.axis)} if isinstance(op, tfl.ConcatenationOp) else {}
    return b.reshape(b.like(op, *operands, **options)[0], known_shape(op.results[0]))
