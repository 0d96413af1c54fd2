"""The float twins of ops on 16-bit activations.

Floats are clamped to the range of the tensor that they stand for, and not rounded to its steps.
Casts lead to and from stored integers, because a GPU has no QUANTIZE or DEQUANTIZE for these.
"""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts, is_absent, scales
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.framework.rule import Declined, Outcome
from xtac.passes.rewrites.quantized.in_float import SMALL, plain_bias, real_operand
from xtac.passes.rewrites.reasoning.integer_layers import BYTES, has_one_scale

_LAYERS = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp)
HAVE_TWINS = (
    *(*_LAYERS, tfl.Elementwise, tfl.Movement, tfl.Reduction, tfl.ArgReduction, tfl.Pool),
    *(tfl.Resize, tfl.BatchMatMulOp, tfl.SoftmaxOp, tfl.LogSoftmaxOp),
)
_LIMITS = np.iinfo(np.int16)
_SHRINK = Precision.FP16.smallest
"""A step is often too small for float16, so stored values are scaled by this, then by the rest."""


def is_wide(value: Value) -> bool:
    """Say whether `value` is computed, and quantized to 16 bits."""
    return has_one_scale(value, "int16") and constant_array(value) is None


def _step(b: Builder, q: Value) -> float:
    """Raises `Unknown` unless the device's floats hold the values of `q`."""
    scale, zero_point = scale_and_zero(q)
    if zero_point:
        raise Unknown("a 16-bit tensor has a zero point")
    if scale < _SHRINK * b.precision.smallest or scale * -_LIMITS.min > b.precision.largest:
        raise Unknown(f"int16 steps of {scale:g} do not fit {b.precision.dtype}")
    return scale


def _real_bias(b: Builder, x: Value, weights: Value, bias: Value) -> Value:
    """LiteRT adds the stored bias to the sums, whatever scale it claims to have."""
    if is_absent(bias):
        return bias
    stored = constant_array(bias)
    if stored is None or not scales(x) or not scales(weights):
        raise Unknown("the bias is not a constant of known scale")
    return b.constant(stored * np.multiply(scales(x), scales(weights)), "float32")


def _as_halves(b: Builder, q: Value) -> Value | None:
    """Return a large 16-bit constant as float16, which takes no more room, if that holds it."""
    stored, quantization = constant_array(q), facts(q).quantization
    if stored is None or not quantization or stored.dtype != np.int16 or stored.size <= SMALL:
        return None
    real = tfl.dequantize(stored, quantization)
    fits = Precision.FP16.smallest * 2**10 <= abs(real).max() <= Precision.FP16.largest
    return b.dequantize(b.constant(real, "float16")) if fits else None


def _bound(b: Builder, value: float) -> Value:
    """With a location, its name would be that of the op, and can take more room than the op."""
    bound = b.constant(value)
    assert isinstance(bound, OpResult)
    bound.op.location = UnknownLoc()
    return bound


class Twins:
    """Give it the ops in order. Each then reads the floats of the one before, and its casts die."""

    def __init__(self) -> None:
        self._reals: dict[Value, Value] = {}

    def in_float(self, op: tfl.LiteOp, b: Builder) -> Outcome:
        """f(q) = cast(clamp(f(cast(q) * scale)) / scale), nearly"""
        if isinstance(op, tfl.CastOp):
            return Declined("it reads the stored values")
        if isinstance(op, tfl.BatchMatMulOp) and len(scales(op.y)) > 1:
            return Declined("the integer kernel ignores a scale for each channel")
        results = [facts(y) for y in op.results]
        if any(facts(y).quantization and not has_one_scale(y, "int16", *BYTES) for y in op.results):
            return Declined("a result has neither 8 nor 16 bits")
        if isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp):
            return self._stored(b, self._real(b, op.input), op.output)
        data = op.operands[:-1] if isinstance(op, _LAYERS) else op.operands
        operands = [self._real(b, x) for x in data]
        if isinstance(op, _LAYERS):
            operands.append(_real_bias(b, op.input, op.operands[1], op.bias))
        made = b.like(
            op,
            *operands,
            element=["float32" if y.quantization else y.element for y in results],
            shapes=[y.shape for y in results],
            **plain_bias(op),
        )
        return [self._stored(b, *pair) for pair in zip(made, op.results, strict=True)]

    def _real(self, b: Builder, q: Value) -> Value:
        if q in self._reals:
            return self._reals[q]
        if not is_wide(q):
            return _as_halves(b, q) or real_operand(b, q)
        small = b.op(tfl.MulOp, b.cast(q, "float32"), b.constant(_SHRINK))
        return b.op(tfl.MulOp, small, b.constant(_step(b, q) / _SHRINK))

    def _stored(self, b: Builder, real: Value, like: Value) -> Value:
        """Return `real` in the type of `like`."""
        found = facts(like)
        if not is_wide(like):
            return b.quantize(real, found.element) if found.quantization else real
        step, known = _step(b, like), b.range(real)
        # One step of slack leaves out the clamp after an op that only moves clamped values.
        if known.low < step * (_LIMITS.min - 1):
            real = b.op(tfl.MaximumOp, real, _bound(b, step * _LIMITS.min))
        if known.high > step * (_LIMITS.max + 1):
            real = b.op(tfl.MinimumOp, real, _bound(b, step * _LIMITS.max))
        # Float16 would round the greatest integer up, and the cast would then wrap.
        most = min(_LIMITS.max, float(np.nextafter(b.precision.dtype.type(-_LIMITS.min), 0)))
        span = b.constant(step * most)
        share = b.op(tfl.DivOp, real, span, fused_activation_function="RELU_N1_TO_1")
        steps = b.op(tfl.RoundOp, b.op(tfl.MulOp, share, b.constant(float(most))))
        stored = b.cast(steps, found.element)
        self._reals[stored] = real
        return stored
