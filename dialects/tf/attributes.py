"""Reading and making the attributes of TensorFlow's ops, and the names of those that mark ops."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, BytesAttr, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from xtac.dialects.tf_type import FuncAttr

DEVICE = "device"
REPLICATION_INFO = "_replication_info"
"""Names the TPU cluster that an op belongs to."""
COMPILE_DEVICE_TYPE = "_xla_compile_device_type"
"""Says that XLA must compile an op, and for which kind of device."""
OUTSIDE_COMPILATION = "_xla_outside_compilation"
"""Says that an op within a cluster runs on the host."""
SOFT_PLACEMENT = "allow_soft_placement"
DRAWS_COMPILED = "xtac.draws_compiled"
"""Says whether a stateless random op gives the numbers that it does under `jit_compile`."""
DRAW_SITE = "xtac.draw_site"
"""Tells apart the streams of stateful random ops that have the same seeds."""

TRUE = builtin.BoolAttr.from_bool(True)
FALSE = builtin.BoolAttr.from_bool(False)


def bytes_of(attribute: Attribute | None) -> bytes | None:
    """Return the bytes of a string attribute, which often holds a serialized message."""
    if isinstance(attribute, StringAttr):
        return attribute.data.encode("utf-8", "surrogateescape")
    return bytes(attribute.data) if isinstance(attribute, BytesAttr) else None


def bytes_attr(data: bytes) -> StringAttr:
    return StringAttr(data.decode("utf-8", "surrogateescape"))


def scalar_attr(value: bool | float | bytes) -> Attribute:
    """Return what an attribute of a node becomes."""
    if isinstance(value, bool):
        return builtin.BoolAttr.from_bool(value)
    if isinstance(value, int):
        return IntegerAttr(value, 64)
    return bytes_attr(value) if isinstance(value, bytes) else builtin.FloatAttr(value, builtin.f32)


def text(op: Operation, name: str) -> str:
    """Return a string attribute of `op`, or "" if it has none."""
    attribute = op.get_attr_or_prop(name)
    return attribute.data if isinstance(attribute, StringAttr) else ""


def integer(op: Operation, name: str, default: int) -> int:
    attribute = op.get_attr_or_prop(name)
    return attribute.value.data if isinstance(attribute, IntegerAttr) else default


def flag(op: Operation, name: str, default: bool = False) -> bool:
    return bool(integer(op, name, default))


def integers(op: Operation, name: str) -> list[int]:
    """Return the integers in a list attribute of `op`."""
    attribute = op.get_attr_or_prop(name)
    items = attribute.data if isinstance(attribute, ArrayAttr) else ()
    return [item.value.data for item in items if isinstance(item, IntegerAttr)]


def integers_attr(numbers: Iterable[int]) -> Attribute:
    return ArrayAttr([IntegerAttr(number, builtin.i64) for number in numbers])


def segments_attr(*sizes: int) -> Attribute:
    return builtin.DenseArrayBase.from_list(builtin.i32, sizes)


def symbol_of(attribute: Attribute) -> str:
    """Return the name of the function that an attribute refers to, or ""."""
    reference = attribute.symbol if isinstance(attribute, FuncAttr) else attribute
    return reference.root_reference.data if isinstance(reference, SymbolRefAttr) else ""
