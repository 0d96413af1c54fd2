"""TOSA's types and attributes as the lowering writes them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    TensorType,
    UnregisteredAttr,
    i64,
)
from xdsl.ir import Attribute

from xtac.dialects.elements import dense
from xtac.dialects.tensors import Array, element_type, numpy_dtype, tensor_type

INT48 = "i48"
"""The kind of the sums of 16-bit layers. No .tflite tensor has it."""


def element_of(kind: str) -> Attribute:
    return IntegerType(48) if kind == INT48 else element_type(kind)


@cache
def _opaque(name: str, body: str, is_type: bool) -> Attribute:
    return UnregisteredAttr.with_name_and_type(name, is_type)(name, is_type, False, body)


def mode(name: str, choice: str) -> Attribute:
    """Return `#tosa.NAME<CHOICE>`."""
    return _opaque(f"tosa.{name}", choice, False)


def shape_type(rank: int) -> Attribute:
    return _opaque("tosa.shape", str(rank), True)


def shape_elements(lengths: Sequence[int]) -> Attribute:
    type = TensorType(IndexType(), [len(lengths)])
    return dense(type, np.array(lengths, np.int64).tobytes())


def elements(array: Array, kind: str) -> Attribute:
    """Weights that already have this kind and order are not copied."""
    type = tensor_type(element_of(kind), array.shape)
    if kind == INT48:
        return DenseIntOrFPElementsAttr.from_list(cast(Any, type), array.ravel().tolist())
    stored = np.ascontiguousarray(array, numpy_dtype(kind)).reshape(-1)
    return dense(type, stored.view(np.uint8).data.toreadonly())


def attribute(value: Attribute | bool | int | str | Sequence[int]) -> Attribute:
    """An integer is an axis, in 32 bits. A list is of 64-bit integers."""
    if isinstance(value, Attribute):
        return value
    if isinstance(value, bool):
        return BoolAttr.from_bool(value)
    if isinstance(value, str):
        return StringAttr(value)
    if isinstance(value, int):
        return IntegerAttr(value, 32)
    return DenseArrayBase.from_list(i64, list(map(int, value)))
