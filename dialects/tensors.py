"""Tensor types, seen as plain Python: a shape, a kind of element and a quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntAttr,
    IntegerType,
    Signedness,
    TensorType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from xtac.dialects.construction import data_attribute, kept_on, parametrized_attribute
from xtac.dialects.limits import MOST_ELEMENTS, MOST_RANK
from xtac.dialects.quant import Blockwise, QuantizedType, Uniform
from xtac.dialects.tf_type import ResourceType, StringType, VariantType

Value: TypeAlias = SSAValue[Any]
Shape: TypeAlias = tuple[int, ...]
Array: TypeAlias = NDArray[Any]

DYNAMIC = -1
"""The length of an axis that is only known at run time."""

# A kind is the lower-case name of a .tflite tensor type. Its value is (MLIR type, bits).
_KINDS: dict[str, tuple[Attribute, int]] = {
    "bool": (builtin.i1, 8),
    **{f"int{n}": (IntegerType(n), n) for n in (2, 4, 8, 16, 32, 64)},
    **{f"uint{n}": (IntegerType(n, Signedness.UNSIGNED), n) for n in (4, 8, 16, 32, 64)},
    "float8_e4m3fn": (builtin.f8E4M3FN, 8),
    "float8_e5m2": (builtin.f8E5M2, 8),
    "bfloat16": (builtin.bf16, 16),
    "float16": (builtin.f16, 16),
    "float32": (builtin.f32, 32),
    "float64": (builtin.f64, 64),
    "complex64": (builtin.ComplexType(builtin.f32), 64),
    "complex128": (builtin.ComplexType(builtin.f64), 128),
    "string": (StringType(), 0),
    "resource": (ResourceType(), 0),
    "variant": (VariantType(), 0),
}
_KIND_OF_ELEMENT = {element: kind for kind, (element, _) in _KINDS.items()}
KINDS = tuple(_KINDS)
# XLA has these too, and .tflite does not. The value is NumPy's name for a byte that holds one.
XLA_KINDS = {
    "ui2": "uint8",
    "f4E2M1FN": "float4_e2m1fn",
    "f6E2M3FN": "float6_e2m3fn",
    "f6E3M2FN": "float6_e3m2fn",
    "f8E3M4": "float8_e3m4",
    "f8E4M3": "float8_e4m3",
    "f8E4M3B11FNUZ": "float8_e4m3b11fnuz",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
}
_NO_ENCODING = builtin.NoneAttr()


def element_type(kind: str) -> Attribute:
    return _KINDS[kind][0]


def bits(kind: str) -> int:
    """Return the width of one element in a .tflite buffer, or 0 if it has no fixed width."""
    return _KINDS[kind][1] if kind in _KINDS else 0


def element_kind(element: Attribute) -> str:
    """Return the kind that stores `element`, or its MLIR spelling if .tflite has none."""
    if isinstance(element, QuantizedType):
        storage = element.data.storage
        return f"{'' if storage.signed else 'u'}int{storage.bits}"
    if isinstance(element, ResourceType | VariantType):
        return element.name.removeprefix("tf_type.")
    return _KIND_OF_ELEMENT.get(element) or str(element)


@cache
def numpy_dtype(kind: str) -> np.dtype[Any]:
    """Return the dtype of an array of `kind`. Sub-byte integers take a byte each."""
    if kind == "string":
        return np.dtype(object)
    if kind in XLA_KINDS:
        kind = XLA_KINDS[kind]
    elif not bits(kind):
        raise ValueError(f"{kind} tensors have no NumPy form")
    elif bits(kind) < 8:
        return np.dtype(np.uint8 if kind.startswith("u") else np.int8)
    if kind.startswith(("bfloat", "float4", "float6_", "float8")):
        import ml_dtypes  # Few models need it, and it is slow to import.

        scalar: type[np.generic] = getattr(ml_dtypes, kind)
        return np.dtype(scalar)
    return np.dtype(kind)


def dtype_kind(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OS" else dtype.name


@dataclass(slots=True, unsafe_hash=True)
class TensorFacts:
    """What a type says. An absent operand has the kind "none"; `shape` is None if unranked."""

    shape: Shape | None
    element: Attribute
    kind: str
    quantization: Uniform | Blockwise | None
    is_static: bool = field(init=False)
    size: int = field(init=False)
    """The number of elements, counting an unknown length as 1."""
    byte_size: int = field(init=False)
    outline: tuple[Shape | None, str] = field(init=False)
    """Stands for the type, which is slow to hash. Tensors that differ in their scales are alike."""

    def __post_init__(self) -> None:
        self.is_static = self.shape is not None and DYNAMIC not in self.shape
        self.size = abs(math.prod(self.shape or ()))
        self.byte_size = (self.size * bits(self.kind) + 7) // 8
        self.outline = self.shape, self.kind


def type_facts(type: Attribute) -> TensorFacts:
    return kept_on(type, "facts", _facts)


def facts(value: Value) -> TensorFacts:
    try:  # No function is called more often, so this one looks for itself at what is kept.
        return value._type._kept["facts"]  # type: ignore[no-any-return]
    except (AttributeError, KeyError):
        return type_facts(value._type)


def _facts(type: Attribute) -> TensorFacts:
    element = type.element_type if isinstance(type, TensorType | UnrankedTensorType) else type
    shape = (
        tuple(max(n, DYNAMIC) for n in type.get_shape()) if isinstance(type, TensorType) else None
    )
    quantization = element.data if isinstance(element, QuantizedType) else None
    return TensorFacts(shape, element, element_kind(element), quantization)


def total_bytes(values: Iterable[Value]) -> int:
    total = 0
    for value in values:  # On so few items, a loop beats `sum`.
        total += facts(value).byte_size
    return total


def static_shape(value: Value) -> Shape | None:
    """Return the shape of `value` if every length is known."""
    found = facts(value)
    return found.shape if found.is_static else None


def dims(value: Value) -> Shape:
    """Return the shape that LiteRT loads: a dynamic length is 1, and an unknown rank is 0."""
    shape = facts(value).shape or ()
    return tuple(map(abs, shape)) if DYNAMIC in shape else shape


def rank(value: Value) -> int:
    """Return `len(dims(value))`."""
    return len(facts(value).shape or ())


def uniform(value: Value) -> Uniform | None:
    quantization = facts(value).quantization
    return quantization if isinstance(quantization, Uniform) else None


def scales(value: Value) -> tuple[float, ...]:
    return found.scales if (found := uniform(value)) else ()


def zero_points(value: Value) -> tuple[int, ...]:
    return found.zero_points if (found := uniform(value)) else ()


def most_elements(value: Value, axes: Iterable[int] | None = None) -> float:
    """Return how many elements `value` has, or has along `axes`. A dynamic number is infinite."""
    shape = facts(value).shape
    if shape is None:
        return math.inf
    lengths = shape if axes is None else [shape[axis] for axis in axes]
    return math.inf if DYNAMIC in lengths else math.prod(lengths)


def shapes_agree(a: Shape, b: Shape) -> bool:
    """Say whether both could be the shape of one tensor: a dynamic length agrees with any."""
    return len(a) == len(b) and all(m == n or DYNAMIC in (m, n) for m, n in zip(a, b, strict=True))


def is_absent(value: Value) -> bool:
    """Say whether `value` stands for an optional operand that was left out."""
    return type(value._type) is builtin.NoneType


def all_tensors(op: Operation) -> list[Value]:
    """Return the operands that are not absent, then the results."""
    return [value for value in (*op.operands, *op.results) if not is_absent(value)]


def tensor_type(element: Attribute | str, shape: Iterable[int] | None) -> Attribute:
    """Return the tensor type of an element type or kind. A shape of None is unranked."""
    return _tensor_type(element, None if shape is None else tuple(map(int, shape)))


@lru_cache(maxsize=1 << 14)
def _tensor_type(element: Attribute | str, shape: Shape | None) -> Attribute:
    element = element_type(element) if isinstance(element, str) else element
    if shape is None:
        return UnrankedTensorType(element)
    lengths = (data_attribute(IntAttr, builtin.DYNAMIC_INDEX if n < 0 else n) for n in shape)
    return parametrized_attribute(
        TensorType,
        shape=data_attribute(ArrayAttr, tuple(lengths)),
        element_type=element,
        encoding=_NO_ENCODING,
    )


def check_size(shape: Shape | None) -> None:
    """Raise `ValueError` for a shape that is past the limits."""
    if shape and len(shape) > MOST_RANK:
        raise ValueError(f"a tensor's rank is at most {MOST_RANK}; this one's is {len(shape)}")
    if shape and abs(math.prod(filter(None, shape))) > MOST_ELEMENTS:
        raise ValueError(f"a tensor has at most 2^40 elements; this one is {describe_shape(shape)}")


def describe_shape(shape: Shape | None) -> str:
    """Return a shape as messages give it: 1x?x3."""
    if not shape:
        return "unranked" if shape is None else "scalar"
    return "x".join("?" if n == DYNAMIC else str(n) for n in shape)


def held_type(handle: Attribute) -> Attribute | None:
    """Return the type of the tensor in a variable, if the type of its handle says."""
    element = type_facts(handle).element
    subtypes = element.subtypes.data if isinstance(element, ResourceType) else ()
    return subtypes[0] if len(subtypes) == 1 else None
