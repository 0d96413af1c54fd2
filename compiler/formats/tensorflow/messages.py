"""The types, shapes, attributes and tensors in TensorFlow's protocol buffers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr

from xtac.compiler.formats.tensorflow.schema import REF, TYPE_NAMES
from xtac.dialects.elements import Elements, dense, from_array
from xtac.dialects.tensors import (
    KINDS,
    Shape,
    check_size,
    describe_shape,
    numpy_dtype,
    tensor_type,
)
from xtac.dialects.tf_type import ShapeAttr

_KINDS = {"float": "float32", "double": "float64", "half": "float16"}
_MOST_BYTES = 1 << 31

_FIELDS = {
    **{kind: f"{kind}_val" for kind in ("string", "bool", "int64", "uint32", "uint64")},
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "float16": "half_val",
    "bfloat16": "half_val",
}


def kind_of(number: int) -> str:
    """Return the kind of element of a `DataType`. Some, such as qint8, are not in `KINDS`."""
    name = TYPE_NAMES[number % REF]
    return _KINDS.get(name, name)


def checked_kind(kind: str) -> str:
    if kind not in KINDS:
        raise NotImplementedError(
            f"xtac has no tensors of {kind}; export the model with floats or plain integers"
        )
    return kind


def shape_of(message: Any) -> Shape | None:
    shape = None if message.unknown_rank else tuple(max(dim.size, -1) for dim in message.dim)
    check_size(shape)
    return shape


def attribute_values(entries: Any) -> dict[str, Any]:
    """A type becomes its kind, which is the only `str`. A tensor stays a message."""
    return {entry.key: attribute_value(entry.value) for entry in entries}


def attribute_value(message: Any) -> Any:
    for field, value in message.ListFields():
        if field.name == "list":
            return [_item(inner.name, x) for inner, items in value.ListFields() for x in items]
        return _item(field.name, value)
    return []


def _item(field: str, value: Any) -> Any:
    if field == "shape":
        return ShapeAttr(shape_of(value))
    if field == "func":
        return SymbolRefAttr(str(value.name))
    return kind_of(value) if field == "type" else value


def elements_of(tensor: Any) -> Elements:
    """Raises `ValueError`."""
    kind, shape = checked_kind(kind_of(tensor.dtype)), shape_of(tensor.tensor_shape)
    dtype = numpy_dtype(kind)
    if shape is None or -1 in shape or (size := math.prod(shape)) * dtype.itemsize > _MOST_BYTES:
        raise ValueError(f"a constant cannot be {describe_shape(shape)}")
    if content := tensor.tensor_content:
        if kind == "string" or len(content) != size * dtype.itemsize:
            raise ValueError(f"{len(content)} bytes are not {describe_shape(shape)} of {kind}")
        return dense(tensor_type(kind, shape), content)
    field = _FIELDS.get(kind, "int_val")
    numbers = list(getattr(tensor, field))
    if field == "half_val":
        given = np.array(numbers, np.int32).astype(np.uint16).view(dtype)
    elif kind.startswith("float8"):
        given = np.frombuffer(tensor.float8_val, dtype)
    elif dtype.kind == "c":
        given = np.array(numbers, f"f{dtype.itemsize // 2}").view(dtype)
    else:
        given = np.array(numbers, dtype)
    # The last value that is given fills the rest.
    array = np.empty(size, dtype)
    array[: len(given)] = given
    array[len(given) :] = given[-1] if len(given) else b"" if kind == "string" else 0
    return from_array(array.reshape(shape), kind)
