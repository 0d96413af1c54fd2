"""Giving quantized weights another shape or other scales, while their bytes stay where they are."""

from __future__ import annotations

from collections.abc import Sequence

from xtac.dialects.constants import constant_elements
from xtac.dialects.elements import from_buffer, to_buffer
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape, Value, element_kind, tensor_type, uniform
from xtac.dialects.tfl.builder import Builder, constant_op


def quantization_of(weights: Value) -> Uniform:
    """Return that of a constant with one scale, or one for each index. Raises `Unknown`."""
    found = uniform(weights)
    if found is None or constant_elements(weights) is None:
        raise Unknown("the weights are not a constant with one scale, or one for each channel")
    return found


def relabelled(b: Builder, weights: Value, shape: Shape, quantization: Uniform) -> Value:
    """Return a constant that shares the bytes of `weights`."""
    stored, element = constant_elements(weights), QuantizedType(quantization)
    if stored is None:
        raise Unknown("the weights are not a constant")
    held = from_buffer(tensor_type(element_kind(element), shape), to_buffer(stored))
    return b.insert(constant_op(held, tensor_type(element, shape)))[0]


def symmetric(bits: int, scales: Sequence[float]) -> Uniform:
    """Return signed integers with no zero point, and one scale in all or one for each row."""
    return Uniform(Storage(bits), tuple(scales), (0,) * len(scales), 0 if len(scales) > 1 else None)
