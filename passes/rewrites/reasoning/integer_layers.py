"""Quantized layers that hold whole numbers, for the rules that build exact integer arithmetic."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero

BYTES = ("int8", "uint8")
WIDTHS = (*BYTES, "int16")
NOT_INT8 = "it is not quantized to int8"


def element(scale: float, zero_point: int = 0, bits: int = 8) -> QuantizedType:
    if not Precision.FP32.smallest <= scale <= Precision.FP32.largest:
        raise Unknown(f"it would need a scale of {scale:g}")
    return QuantizedType(Uniform(Storage(bits), (float(np.float32(scale)),), (zero_point,)))


FLAG = element(1, 126)
"""With a RELU, this saturates to 0 or 1."""


def has_one_scale(value: Value, *kinds: str) -> bool:
    """Say whether `value` is quantized as a whole, and to one of `kinds`."""
    found = facts(value)
    is_plain = isinstance(found.quantization, Uniform) and found.quantization.axis is None
    return is_plain and found.kind in kinds


def require_int8(op: tfl.LiteOp) -> None:
    if not all(has_one_scale(x, "int8") for x in (*op.operands, *op.results)):
        raise Unknown(NOT_INT8)


def require_whole_numbers(b: Builder) -> None:
    """A GPU computes quantized ops in floats, and float16 has too few digits for their sums."""
    if b.precision is not Precision.FP32:
        raise Unknown(f"the device would do this integer arithmetic in {b.precision.dtype}")


def signed(value: Value) -> QuantizedType:
    """Return the signed type with the same real numbers as `value`."""
    found, (scale, zero_point) = facts(value), scale_and_zero(value)
    assert isinstance(found.element, QuantizedType)
    return element(scale, zero_point - 128) if found.kind == "uint8" else found.element


def linear(
    b: Builder,
    x: Value,
    weights: ArrayLike,
    offsets: ArrayLike,
    result: QuantizedType,
    gain: float = 1,
) -> Value:
    """Return gain * (weights @ x + offsets) along an image's channels, in steps from zero."""
    assert isinstance(result.data, Uniform)
    require_whole_numbers(b)
    matrix, unit = np.asarray(weights), gain * result.data.scales[0]
    kernel = b.constant(matrix[:, None, None, :], element(unit / scale_and_zero(x)[0]))
    sums = element(unit, bits=64 if facts(x).kind == "int16" else 32)
    bias = b.constant(np.broadcast_to(offsets, len(matrix)), sums)
    activation = "RELU" if result is FLAG else "NONE"
    return b.op(tfl.Conv2DOp, x, kernel, bias, element=result, fused_activation_function=activation)
