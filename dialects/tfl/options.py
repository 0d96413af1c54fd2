"""An op's options: each is declared once, for its MLIR attribute and its flatbuffer field."""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, Generic, Self, TypeVar, overload

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Data, Operation

from xtac.dialects.elements import Bytes
from xtac.dialects.tensors import KINDS, element_kind, element_type, facts
from xtac.dialects.tfl.attributes import ConstBytesAttr

_T = TypeVar("_T")
_A = TypeVar("_A", bound=Attribute)


class Presence(Enum):
    """When an option appears in MLIR."""

    REQUIRED = auto()
    OPTIONAL = auto()
    """A property that text may leave out."""
    EXTRA = auto()
    """LiteRT's op lacks it, so it is a plain attribute, and only there if it says something."""


class Meaning(Enum):
    """What a flatbuffer field stands for, where its value is not the option's own."""

    ITSELF = auto()
    KIND = auto()
    """A tensor type's number; the option is its kind."""
    FUNCTION = auto()
    """Subgraph indices; the option names the functions."""
    REGION = auto()
    """Subgraph indices; the op has a region for each, and no attribute."""
    RETIRED = auto()
    """A deprecated field, which still takes up a slot."""


@dataclass
class Option(Generic[_T]):
    """A descriptor that reads an attribute as a plain Python value.

    Options are declared in the order of their flatbuffer table. `wire` is the field's type: a
    `struct` letter, "[" and a letter for a vector, "bytes" or "string".
    """

    wire: str
    expected: str
    encode: Callable[[_T], Attribute]
    decode: Callable[[Attribute], _T]
    default: _T
    presence: Presence = Presence.REQUIRED
    members: tuple[str, ...] = ()
    meaning: Meaning = Meaning.ITSELF
    derive: Callable[[Operation], _T] | None = None
    field: str = ""
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name
        self.field = self.field or name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type | None = None) -> _T: ...
    def __get__(self, op: Operation | None, owner: type | None = None) -> Self | _T:
        if op is None:
            return self
        attribute = op.properties.get(self.name)
        if attribute is None:
            attribute = op.attributes.get(self.name)
        return self.implied(op) if attribute is None else self.decode(attribute)

    def implied(self, op: Operation) -> _T:
        """Return the value that the absence of the attribute stands for."""
        return self.derive(op) if self.derive else self.default

    def __set__(self, op: Operation, value: _T) -> None:
        if self.presence is not Presence.EXTRA:
            op.properties[self.name] = self.encode(value)
        elif value == self.implied(op):
            op.attributes.pop(self.name, None)
        else:
            op.attributes[self.name] = self.encode(value)

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def optional(self) -> Self:
        return self._with(presence=Presence.OPTIONAL)

    def extra(self) -> Self:
        return self._with(presence=Presence.EXTRA)

    def implying(self, value: _T) -> Self:
        """Make it optional, with a meaning when absent that is not the flatbuffer's default."""
        return self._with(presence=Presence.OPTIONAL, derive=lambda op: value)

    def stored_as(self, field: str) -> Self:
        """Give the name of the flatbuffer field, where it differs."""
        return self._with(field=field)

    def spelled(self, name: str) -> Self:
        """Give the name of the attribute, where Python's has to differ."""
        return self._with(name=name)


def expect(attribute: Attribute, kind: type[_A]) -> _A:
    """Narrow an attribute for a decoder, whose `ValueError` the verifier reports."""
    if not isinstance(attribute, kind):
        raise ValueError(attribute)
    return attribute


def _decode_int(attribute: Attribute) -> int:
    return int(expect(attribute, IntegerAttr).value.data)


def _decode_float(attribute: Attribute) -> float:
    return float(expect(attribute, FloatAttr).value.data)


def _decode_string(attribute: Attribute) -> str:
    return expect(attribute, StringAttr).data


@lru_cache(maxsize=1024)
def int_attr(value: int, width: int = 32) -> Attribute:
    return IntegerAttr(int(value), width)


def integer(default: int = 0, wire: str = "i") -> Option[int]:
    encode = partial(int_attr, width=8 * struct.calcsize(wire))
    return Option(wire, "an integer", encode, _decode_int, default)


def real() -> Option[float]:
    return Option("f", "a float", lambda v: FloatAttr(v, builtin.f32), _decode_float, 0.0)


def boolean(default: bool = False) -> Option[bool]:
    encode = partial(int_attr, width=1)
    return Option("?", "true or false", encode, lambda a: bool(_decode_int(a)), default)


def text() -> Option[str]:
    return Option("string", "a string", StringAttr, _decode_string, "")


def raw_bytes() -> Option[Bytes]:
    return Option[Bytes](
        "bytes", "#tfl<const_bytes>", ConstBytesAttr, lambda a: expect(a, ConstBytesAttr).data, b""
    )


def choice(*members: str, spelling: type[Data[str]] = StringAttr, wire: str = "b") -> Option[str]:
    """An enumeration, whose members are in the order of their numbers."""

    def decode(attribute: Attribute) -> str:
        member = expect(attribute, spelling).data
        if member not in members:
            raise ValueError(member)
        return member

    expected = f"one of {', '.join(members)}"
    encode = lru_cache(maxsize=len(members))(spelling)  # Ops that share it have one `form`.
    return Option(wire, expected, encode, decode, members[0], members=members)


def many(item: Option[_T], wire: str = "") -> Option[tuple[_T, ...]]:
    """A list of `item`."""
    return Option(
        f"[{wire or item.wire}",
        f"a list, each item {item.expected}",
        lambda values: ArrayAttr(map(item.encode, values)),
        lambda attribute: tuple(map(item.decode, expect(attribute, ArrayAttr).data)),
        (),
        members=item.members,
        meaning=item.meaning,
    )


def integers() -> Option[Sequence[int]]:
    """A vector of 32-bit integers, which MLIR writes as 64-bit ones."""
    option: Option[Any] = many(integer(wire="q"), wire="i")
    return option


def kind(default: str = "float32") -> Option[str]:
    """An element type."""

    def decode(attribute: Attribute) -> str:
        found = element_kind(attribute)
        if found not in KINDS:
            raise ValueError(found)
        return found

    return Option("b", "an element type", element_type, decode, default, meaning=Meaning.KIND)


def result_kind(index: int = 0, default: str = "float32") -> Option[str]:
    """An element type that repeats a result's."""
    return kind(default).extra()._with(derive=lambda op: facts(op.results[index]).kind)


def operand_kind() -> Option[str]:
    """An element type that repeats the first operand's."""
    return kind().extra()._with(derive=lambda op: facts(op.operands[0]).kind)


def function(wire: str = "i") -> Option[str]:
    def decode(attribute: Attribute) -> str:
        return expect(attribute, SymbolRefAttr).root_reference.data

    return Option(wire, "a symbol", SymbolRefAttr, decode, "", meaning=Meaning.FUNCTION)


def function_name() -> Option[str]:
    """A function that is named by a string, not by a symbol."""
    return text()._with(wire="i", meaning=Meaning.FUNCTION)


def region(wire: str = "i") -> Option[int]:
    return integer().extra()._with(wire=wire, meaning=Meaning.REGION)


def retired() -> Option[int]:
    return integer().extra()._with(meaning=Meaning.RETIRED)


def activation() -> Option[str]:
    return choice("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")


def padding() -> Option[str]:
    return choice("SAME", "VALID")
