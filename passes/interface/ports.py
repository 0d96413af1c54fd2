"""Editing the inputs and outputs of a function, with their names and their signatures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    FunctionType,
    ModuleOp,
    StringAttr,
    f64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, OpResult

from xtac.dialects.construction import (
    data_attribute,
    insert_before,
    parametrized_attribute,
    set_operand,
    set_type,
)
from xtac.dialects.notes import (
    ENTRY_FUNCTION,
    EXPORTED_NAMES,
    INDEX_PATH,
    INTERFACE_NOTE,
    interface_note,
    interface_notes,
    make_note,
    note_fields,
    notes,
    set_notes,
)
from xtac.dialects.ranges import Range
from xtac.dialects.signatures import Signature, require_signatures, signatures_of
from xtac.dialects.symbols import argument_attributes, functions_of, main_function, symbols_within
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.range_analysis import STATED_RANGE
from xtac.passes.interface.record import Form, InterfaceChange, Kind, Side

SIDES: tuple[Side, ...] = ("input", "output")
_HOLDERS = {"input": "arg_attrs", "output": "res_attrs"}
_Names = dict[tuple[Side, int], str | None]


def interfaces_of(module: ModuleOp) -> list[Interface]:
    """Return those of the functions that only the app calls, and whose ports it all sees."""
    functions, main = functions_of(module), main_function(module)
    called = symbols_within(module) if len(functions) > 1 else ()
    signatures = [s for s in signatures_of(module) if s.key is not None]
    keys = {s.function: s.key for s in reversed(signatures)}
    names: dict[str | None, _Names] = {
        s.key: {(side, at): name for side in SIDES for name, at in getattr(s, f"{side}s")}
        for s in signatures
    }
    return [
        Interface(module, function, keys.get(symbol), names.get(keys.get(symbol), {}))
        for symbol, function in functions.items()
        if (function is main or symbol in keys) and symbol not in called
        if len(function.body.blocks) == 1
        if not any("signature_only" in x for s in SIDES for x in interface_notes(function, f"{s}s"))
    ]


def name_ports(module: ModuleOp, added: Mapping[Interface, Mapping[Side, Sequence[str]]]) -> None:
    """Follow ports that were added at the end of these sides, with these names, or removed there.

    It goes through all ports and signatures, so it is for many edits at once.
    """
    signatures = signatures_of(module)
    by_symbol = {interface.function.sym_name.data: interface for interface in added}
    for interface, sides in added.items():
        for side, names in sides.items():
            interface.name_last(side, names)
        interface.update_type()

    def following(s: Signature) -> Signature:
        if (interface := by_symbol.get(s.function)) is None:
            return s
        ports: dict[str, Any] = {}
        for side, names in added[interface].items():
            first = interface.count(side) - len(names)
            kept = [pair for pair in getattr(s, f"{side}s") if pair[1] < first]
            ports[f"{side}s"] = (*kept, *((name, at) for at, name in enumerate(names, first)))
        return replace(s, **ports)

    require_signatures(module, [*map(following, signatures)])


@dataclass(frozen=True)
class Interface:
    module: ModuleOp
    function: FuncOp
    signature: str | None
    names: _Names = field(compare=False)
    """What that signature calls the ports."""

    @property
    def end(self) -> Operation:
        assert self.function.body.block.last_op is not None
        return self.function.body.block.last_op

    def count(self, side: Side) -> int:
        return len(self.function.args if side == "input" else self.end.operands)

    def ports(self, side: Side) -> list[Port]:
        return [Port(self, side, position) for position in range(self.count(side))]

    def builder(self, side: Side) -> Builder:
        """Return a builder for the start of the function, or for its end."""
        following = self.function.body.block.first_op if side == "input" else self.end
        assert following is not None
        return Builder(partial(insert_before, following))

    def keep_first(self, side: Side, count: int) -> None:
        """Remove the other ports. `name_ports` has to follow."""
        if side == "input":
            for argument in reversed(self.function.args[count:]):
                self.function.body.block.erase_arg(argument)
        else:
            self.end.operands = self.end.operands[:count]

    def restate(self, side: Side, position: int, type: Attribute) -> None:
        """As `update_type` for one port, without xDSL's check of all the others."""
        stated = self.function.function_type
        sides = {"inputs": stated.inputs, "outputs": stated.outputs}
        types = list(sides[f"{side}s"].data)
        types[position] = type
        sides[f"{side}s"] = data_attribute(ArrayAttr, tuple(types))
        self.function.function_type = parametrized_attribute(FunctionType, **sides)

    def update_type(self) -> None:
        inputs = self.function.body.block.arg_types
        self.function.function_type = FunctionType.from_lists(inputs, self.end.operand_types)

    def attributes(self, side: Side) -> list[dict[str, Attribute]]:
        held = getattr(self.function, _HOLDERS[side]) or ()
        return [dict(x.data) for x in held] or [
            {} for _ in interface_notes(self.function, f"{side}s")
        ]

    def set_attributes(self, side: Side, held: list[dict[str, Attribute]]) -> None:
        self.function.properties.pop(_HOLDERS[side], None)
        if any(held):
            self.function.properties[_HOLDERS[side]] = ArrayAttr(map(DictionaryAttr, held))

    def name_last(self, side: Side, added: Sequence[str]) -> None:
        """Do the function's part of `name_ports`, while its type is still the old one."""
        function, key, held = self.function, f"{side}s", self.attributes(side)
        first = self.count(side) - len(added)
        entry = dict(note_fields(function.attributes.get(ENTRY_FUNCTION)))
        joined = entry.pop(key, None)
        names = joined.data.split(",") if isinstance(joined, StringAttr) and joined.data else []
        if is_joined := len(names) == len(held):
            entry[key] = StringAttr(",".join([*names[:first], *added]))
            function.attributes[ENTRY_FUNCTION] = DictionaryAttr(entry)
        for position in range(first, len(held)):
            self.names.pop((side, position), None)
        held = held[:first]
        for text in map(StringAttr, added):
            if self.signature is not None:
                self.names[side, len(held)] = text.data
            held.append({} if is_joined else {INTERFACE_NOTE: text})
            if EXPORTED_NAMES in function.attributes:
                held[-1][INDEX_PATH] = ArrayAttr([text])
        self.set_attributes(side, held)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    interface: Interface
    side: Side
    position: int

    @property
    def value(self) -> Value:
        owner = self.interface
        return (owner.function.args if self.side == "input" else owner.end.operands)[self.position]

    @property
    def notes(self) -> Mapping[str, Attribute]:
        return interface_note(self.interface.function, f"{self.side}s", self.position)

    @property
    def name(self) -> str:
        """Its name in the signature, or else that of its tensor."""
        named = self.interface.names.get((self.side, self.position))
        return str(named or getattr(self.notes.get("name"), "data", ""))

    def change(self, kind: Kind, before: Form | None, **details: Any) -> InterfaceChange:
        """Return the record of what has just been done to it."""
        place = self.interface.signature, self.side, self.position, self.name
        return InterfaceChange(kind, *place, before, Form.of(self.value.type), **details)

    def retype(self, type: Attribute, noted: Mapping[str, Attribute], stated: Range | None) -> None:
        """Give an input this type, these notes but for the name, and this stated range."""
        set_type(self.value, type)
        own = dict(before := argument_attributes(self.interface.function, self.position))
        fields = {
            k: v for k, v in note_fields(own.pop(INTERFACE_NOTE, None)).items() if k == "name"
        }
        if fields := fields | {k: v for k, v in noted.items() if k != "name"}:
            own[INTERFACE_NOTE] = make_note(fields)
        own.pop(STATED_RANGE, None)
        if stated:
            own[STATED_RANGE] = ArrayAttr(
                FloatAttr(float(x), f64) for x in (stated.low, stated.high)
            )
        if own != dict(before):
            held = self.interface.attributes("input")
            held[self.position] = own
            self.interface.set_attributes("input", held)
        self.interface.restate("input", self.position, type)

    def redirect(self, value: Value) -> None:
        """Make `value` this output. The name goes with the output, and not with the old tensor."""
        old, name = self.value, self.notes.get("name")
        if name and isinstance(old, OpResult) and notes(old).get("name") == name:
            set_notes(old, {k: v for k, v in notes(old).items() if k != "name"})
        if name and isinstance(value, OpResult) and "name" not in notes(value):
            set_notes(value, {**notes(value), "name": name})
        set_operand(self.interface.end, self.position, value)
        self.interface.restate("output", self.position, value.type)
