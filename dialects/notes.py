"""Facts about a tensor that its MLIR type has no place for, its name above all.

They ride in attributes that other MLIR tools carry along: `xtac.tensors` on the defining op has
one entry for each result, and `xtac.tensor` is on a function's argument or result. An entry is a
name, or a dictionary with the name and more. docs/formats.md lists the keys.
"""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FusedLoc,
    NameLoc,
    StringAttr,
    UnitAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, OpResult

from xtac.dialects.tensors import Value

RESULT_NOTES = "xtac.tensors"
INTERFACE_NOTE = "xtac.tensor"
ENTRY_FUNCTION = "tf.entry_function"
NO_NOTE = UnitAttr()


def note_fields(note: Attribute | None) -> Mapping[str, Attribute]:
    if isinstance(note, StringAttr):
        return {"name": note}
    return note.data if isinstance(note, DictionaryAttr) else {}


def make_note(fields: Mapping[str, Attribute]) -> Attribute:
    if len(fields) == 1 and isinstance(fields.get("name"), StringAttr):
        return fields["name"]
    return DictionaryAttr(fields) if fields else NO_NOTE


def notes(value: Value) -> Mapping[str, Attribute]:
    if isinstance(value, OpResult):
        entries = value.op.attributes.get(RESULT_NOTES)
        if isinstance(entries, ArrayAttr) and value.index < len(entries.data):
            return note_fields(entries.data[value.index])
        return {}
    function = value.owner.parent_op()
    if isinstance(function, FuncOp):
        return interface_notes(function, "inputs")[function.args.index(value)]
    return {}


def set_notes(result: OpResult, fields: Mapping[str, Attribute]) -> None:
    """Replace the notes of an op's result."""
    op = result.op
    entries = [make_note(fields if r is result else notes(r)) for r in op.results]
    op.attributes[RESULT_NOTES] = ArrayAttr(entries)


def interface_notes(function: FuncOp, side: str) -> list[Mapping[str, Attribute]]:
    """Return the notes of a function's "inputs" or "outputs", with the names that it gives them."""
    inputs = side == "inputs"
    count = len(function.function_type.inputs if inputs else function.function_type.outputs)
    attributes = (function.arg_attrs if inputs else function.res_attrs) or ()
    entry = note_fields(function.attributes.get(ENTRY_FUNCTION)).get(side)
    names = entry.data.split(",") if isinstance(entry, StringAttr) and entry.data else []
    found: list[Mapping[str, Attribute]] = [{}] * count
    if len(names) == count:
        found = [{"name": StringAttr(name)} for name in names]
    for index, held in zip(range(count), attributes, strict=False):
        found[index] = {**found[index], **note_fields(held.data.get(INTERFACE_NOTE))}
    return found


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
