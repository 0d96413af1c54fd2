"""What each type becomes.

A quantized tensor is its integers. TOSA computes on signed integers of at most 32 bits and on real
numbers, so uint8 is held as int8 less 128, int64 as int32, and complex as a last axis of 2.
"""

from __future__ import annotations

from xdsl.ir import Attribute

from xtac.dialects.tensors import describe_shape, tensor_type, type_facts
from xtac.passes.framework.rule import Declined
from xtac.passes.legalize.conversion import TypeConverter

UNSIGNED_OFFSET = 128
NOT_STATIC = "shapes are static"
_HELD_AS = {
    **{kind: kind for kind in ("bool", "int8", "int16", "int32", "float16", "float32")},
    "int2": "int8",
    "int4": "int8",
    "uint8": "int8",
    "int64": "int32",
    "complex64": "float32",
}


def _convert(type: Attribute) -> Attribute | Declined:
    found = type_facts(type)
    if found.kind not in _HELD_AS:
        return Declined(f"TOSA has no tensors of {found.kind}")
    if found.shape is None or not found.is_static:
        return Declined(f"{NOT_STATIC} in TOSA; a tensor is {describe_shape(found.shape)}")
    if not found.size:
        return Declined(f"TOSA has no empty tensors; one is {describe_shape(found.shape)}")
    return tensor_type(_HELD_AS[found.kind], found.shape + (2,) * (found.kind == "complex64"))


TYPES = TypeConverter(_convert)
