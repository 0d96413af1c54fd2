"""Attributes of any dialect, as Python values."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from xtac.dialects.elements import ELEMENTS, from_array, to_array


def plain(attribute: Attribute) -> Any:
    """Return an attribute as a Python value, if it has one."""
    match attribute:
        case builtin.IntegerAttr():
            number = attribute.value.data
            return bool(number) if attribute.type == builtin.i1 else number
        case builtin.FloatAttr():
            return attribute.value.data
        case builtin.StringAttr() | builtin.BytesAttr():
            return attribute.data
        case builtin.ArrayAttr():
            return [plain(item) for item in attribute.data]
        case builtin.DenseArrayBase():
            return list(attribute.iter_values())
        case builtin.SymbolRefAttr():
            return attribute.root_reference.data
    return to_array(attribute) if isinstance(attribute, ELEMENTS) else attribute


def attribute_for(value: Any) -> Attribute:
    """Return the attribute that `plain` reads as `value`. Numbers get 64 bits."""
    match value:
        case Attribute():
            return value
        case bool() | np.bool_():
            return builtin.BoolAttr.from_bool(bool(value))
        case int() | np.integer():
            return builtin.IntegerAttr(int(value), builtin.i64)
        case float() | np.floating():
            return builtin.FloatAttr(float(value), builtin.f64)
        case str():
            return builtin.StringAttr(value)
        case np.ndarray():
            return from_array(value)
    if all(isinstance(item, int | np.integer) for item in value):
        return builtin.DenseArrayBase.from_list(builtin.i64, [int(n) for n in value])
    return builtin.ArrayAttr(map(attribute_for, value))


def attribute_of(op: Operation, name: str, default: Any = None) -> Any:
    attribute = op.get_attr_or_prop(name)
    return default if attribute is None else plain(attribute)
