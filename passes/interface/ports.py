"""Editing the inputs and outputs of a function, with their names and their signatures."""

from __future__ import annotations

from collections.abc import Mapping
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

    def ports(self, side: Side) -> list[Port]:
        count = len(self.function.args if side == "input" else self.end.operands)
        return [Port(self, side, position) for position in range(count)]

    def builder(self, side: Side) -> Builder:
        """Return a builder for the start of the function, or for its end."""
        following = self.function.body.block.first_op if side == "input" else self.end
        assert following is not None
        return Builder(partial(insert_before, following))

    def add_input(self, name: str, type: Attribute) -> Port:
        self.function.body.block.insert_arg(type, len(self.function.args))
        return self._resized("input", name)

    def add_output(self, name: str, value: Value) -> Port:
        self.end.operands = [*self.end.operands, value]
        return self._resized("output", name)

    def remove_last(self, side: Side) -> None:
        if side == "input":
            self.function.body.block.erase_arg(self.function.args[-1])
        else:
            self.end.operands = self.end.operands[:-1]
        self._resized(side, None)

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

    def _resized(self, side: Side, name: str | None) -> Port:
        """Name the new last port, or with None forget the old one. The others keep their order."""
        function, key, held = self.function, f"{side}s", self.attributes(side)
        signatures, last = signatures_of(self.module), len(held) - (name is None)
        entry = dict(note_fields(function.attributes.get(ENTRY_FUNCTION)))
        joined = entry.pop(key, None)
        names = joined.data.split(",") if isinstance(joined, StringAttr) and joined.data else []
        is_joined, added = len(names) == len(held), [] if name is None else [name]
        if is_joined:
            entry[key] = StringAttr(",".join([*names[:last], *added]))
            function.attributes[ENTRY_FUNCTION] = DictionaryAttr(entry)
        held = held[:last]
        for text in map(StringAttr, added):
            held.append({} if is_joined else {INTERFACE_NOTE: text})
            if EXPORTED_NAMES in function.attributes:
                held[-1][INDEX_PATH] = ArrayAttr([text])
        self.set_attributes(side, held)
        self.update_type()

        def following(s: Signature) -> Signature:
            kept = [pair for pair in getattr(s, key) if pair[1] < last]
            ports: dict[str, Any] = {key: (*kept, *((text, last) for text in added))}
            return replace(s, **ports) if s.function == function.sym_name.data else s

        require_signatures(self.module, [*map(following, signatures)])
        if self.signature is not None:
            self.names[side, last] = name
        return Port(self, side, last)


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
