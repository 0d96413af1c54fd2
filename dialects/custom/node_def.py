"""A Flex op's options: a flexbuffer of the TensorFlow op's name and its serialized NodeDef."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers
from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute

from xtac.dialects.elements import Bytes
from xtac.dialects.protos import Schema
from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.attributes import scalar_attr

# As proto2, which tells a field that is 0 from one that is absent. Types follow from the tensors.
_TENSORFLOW = Schema(
    "proto2",
    ListValue="repeated bytes s = 2; repeated int64 i = 3; repeated float f = 4",
    AttrValue="ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5",
    Entry="string key = 1; AttrValue value = 2",
    NodeDef="string op = 2; repeated Entry attr = 5",
)


def read_attributes(name: str, options: Bytes) -> dict[str, Attribute]:
    """Return the attributes of the op `name`. Raises `Unknown`."""
    try:
        item = flexbuffers.GetRoot(bytes(options)).AsVector[1]
        data = item.AsBlob if item.IsBlob else item.AsStringBytes
    except Exception:  # The library has no error of its own for bytes that are no flexbuffer.
        raise Unknown("its options hold no NodeDef") from None
    try:
        node = _TENSORFLOW.parse("NodeDef", bytes(data))
    except ValueError:
        raise Unknown("its NodeDef is damaged") from None
    if node.op != name:
        raise Unknown(f"its NodeDef is of {node.op!r}, not of {name}")
    return {e.key: _attribute(value) for e in node.attr for _, value in e.value.ListFields()}


def _attribute(value: Any) -> Attribute:
    if isinstance(value, int | float | bytes):
        return scalar_attr(value)
    return ArrayAttr(map(_attribute, (*value.s, *value.i, *value.f)))


def options_for(name: str, attributes: Mapping[str, Any]) -> bytes:
    """Return the options of the op `name`. An attribute is a text, or one number or several."""
    entries = [{"key": key, "value": _fields(value)} for key, value in attributes.items()]
    node = _TENSORFLOW.new("NodeDef", op=name, attr=entries)
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(name)
        builder.Blob(node.SerializeToString())
    return bytes(builder.Finish())


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"list": {"f" if any(type(n) is float for n in value) else "i": value}}
    return {"s": value.encode()} if isinstance(value, str) else {type(value).__name__[0]: value}
