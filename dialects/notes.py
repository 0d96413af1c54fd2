"""Facts about a tensor that its MLIR type has no place for, its name above all.

They ride in attributes that other MLIR tools carry along: `xtac.tensors` on the defining op has
one entry for each result, and `xtac.tensor` is on a function's argument or result. An entry is a
name, or a dictionary with the name and more. docs/formats.md lists the keys.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FusedLoc, NameLoc, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult

from xtac.dialects.construction import data_attribute
from xtac.dialects.tensors import Value

RESULT_NOTES = "xtac.tensors"
INTERFACE_NOTE = "xtac.tensor"
ENTRY_FUNCTION = "tf.entry_function"
EXPORTED_NAMES = "tf_saved_model.exported_names"
INDEX_PATH = "tf_saved_model.index_path"
NO_NOTE = UnitAttr()
SHAPE_NOTES = ("shape", "shape_signature")


def note_fields(note: Attribute | None) -> Mapping[str, Attribute]:
    if type(note) is StringAttr:
        return {"name": note}
    return note.data if type(note) is DictionaryAttr else {}


def make_note(fields: Mapping[str, Attribute]) -> Attribute:
    if len(fields) == 1 and type(fields.get("name")) is StringAttr:
        return fields["name"]
    return DictionaryAttr(fields) if fields else NO_NOTE


def notes(value: Value) -> Mapping[str, Attribute]:
    if type(value) is OpResult:
        entries = value.op.attributes.get(RESULT_NOTES)
        if type(entries) is ArrayAttr and value.index < len(entries.data):
            return note_fields(entries.data[value.index])
    elif type(value) is BlockArgument and type(function := value.block.parent_op()) is FuncOp:
        return interface_note(function, "inputs", value.index)
    return {}


def has_note(value: Value, key: str) -> bool:
    """Return `key in notes(value)`, for a key other than "name". Most tensors have only a name."""
    if type(value) is OpResult:
        entries = value.op.attributes.get(RESULT_NOTES)
        if type(entries) is not ArrayAttr or value.index >= len(entries.data):
            return False
        note = entries.data[value.index]
        return type(note) is DictionaryAttr and key in note.data
    return key in notes(value)


def set_notes(result: OpResult, fields: Mapping[str, Attribute]) -> None:
    """Replace the notes of an op's result."""
    op = result.op
    entries = [make_note(fields if r is result else notes(r)) for r in op.results]
    op.attributes[RESULT_NOTES] = data_attribute(ArrayAttr, tuple(entries))


def without_shapes(fields: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """For a tensor with a new shape: the file's own record of one would override the type."""
    return {key: field for key, field in fields.items() if key not in SHAPE_NOTES}


def interface_notes(function: FuncOp, side: str) -> list[Mapping[str, Attribute]]:
    """Return the notes of a function's "inputs" or "outputs", with the names that it gives them."""
    count = len(getattr(function.function_type, side))
    return [interface_note(function, side, index) for index in range(count)]


def interface_note(function: FuncOp, side: str, index: int) -> Mapping[str, Attribute]:
    properties, found = function.properties, dict[str, Attribute]()
    entry = note_fields(function.attributes.get(ENTRY_FUNCTION)).get(side)
    names = _names(entry.data) if type(entry) is StringAttr else ()
    if index < len(names) == len(getattr(properties["function_type"], side).data):
        found["name"] = names[index]
    held = properties.get("arg_attrs" if side == "inputs" else "res_attrs")
    if type(held) is ArrayAttr and index < len(held.data):
        found.update(note_fields(held.data[index].data.get(INTERFACE_NOTE)))
    return found


@lru_cache(maxsize=64)
def _names(joined: str) -> tuple[StringAttr, ...]:
    return tuple(map(StringAttr, joined.split(","))) if joined else ()


def location_names(location: Attribute) -> list[str]:
    """Return the names in a location; LiteRT keeps the names of an op's results there."""
    if isinstance(location, NameLoc):
        return [location.desc.data]
    if isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        return [name for part in location.locations.data for name in location_names(part)]
    return []


def tensor_name(value: Value) -> str | None:
    name = notes(value).get("name")
    return name.data if isinstance(name, StringAttr) else None


def op_label(op: Operation) -> str:
    """Return what a message calls `op`: the name of its first result, if it has one."""
    named = op.results and tensor_name(op.results[0])
    return named or next(iter(location_names(op.location)), "") or op.name
