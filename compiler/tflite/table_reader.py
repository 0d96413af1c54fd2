"""Reading flatbuffer tables, with every offset and length checked."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from xtac.compiler.tflite.tables import Table, Tables, Union, Wire, is_scalar
from xtac.passes.diagnostics import CompileError

_U32 = struct.Struct("<I").unpack_from
_I32 = struct.Struct("<i").unpack_from

# Tables may share what they point to, so a small file could describe an enormous model.
_MOST_DECODED_PER_BYTE = 16

_Decoder: TypeAlias = Callable[[int, list[Any]], Any]
_Plan: TypeAlias = tuple[Callable[..., Any], list[int], list[tuple[int, int, _Decoder]]]


def damaged(what: str) -> CompileError:
    return CompileError(f"the model is truncated or damaged: {what}")


class TableReader:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._size = len(data)
        self._budget = _MOST_DECODED_PER_BYTE * len(data) + (1 << 20)
        self._plans: dict[tuple[Table, int], _Plan] = {}

    def root(self, table: Table) -> Any:
        try:
            return self._table(table, _U32(self._data, 0)[0], [])
        except struct.error:
            raise damaged(f"an offset points past its end, at byte {self._size}") from None

    def _table(self, table: Table, position: int, _: list[Any]) -> Any:
        vtable = position - _I32(self._data, position)[0]
        unpack, slots, pointers = self._plans.get((table, vtable)) or self._plan(table, vtable)
        values = list(table.defaults)
        for slot, value in zip(slots, unpack(self._data, position), strict=True):
            values[slot] = value
        for slot, offset, decode in pointers:
            values[slot] = decode(position + offset + values[slot], values)
        return table.make(*values)

    def _plan(self, table: Table, vtable: int) -> _Plan:
        """Work out how to unpack all the tables that share a vtable."""
        if vtable < 0:
            raise damaged(f"a {table.name} table's layout lies before the start of the file")
        count = max(struct.unpack_from("<H", self._data, vtable)[0] - 4, 0) // 2
        offsets = struct.unpack_from(f"<{count}H", self._data, vtable + 4)
        self._spend(count)
        if any(offsets[len(table.wires) :]):
            raise CompileError(
                f"a {table.name} table has a field that this xtac does not know, and would lose; "
                "the model is damaged, or newer than xtac"
            )
        layout, end = "<", 0
        slots, pointers = [], []
        for offset, slot in sorted((offset, slot) for slot, offset in enumerate(offsets) if offset):
            if offset < end:
                raise damaged(f"two fields of a {table.name} table overlap")
            type = table.wires[slot]
            layout += f"{offset - end}x{type if is_scalar(type) else 'I'}"
            end = struct.calcsize(layout)
            slots.append(slot)
            if not is_scalar(type):
                pointers.append((slot, offset, self._decoder(type, slot)))
        plan = self._plans[table, vtable] = (struct.Struct(layout).unpack_from, slots, pointers)
        return plan

    def _decoder(self, type: Wire, slot: int) -> _Decoder:
        match type:
            case Table():
                return partial(self._table, type)
            case Tables():
                return partial(self._tables, type.item)
            case Union():
                return partial(self._union, type, slot - 1)
            case "string":
                return self._string
            case "bytes":
                return self._bytes
        return partial(self._vector, type[1], struct.calcsize(type[1]))

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise damaged("its tables repeat the same data far more often than a model does")

    def _length(self, position: int, width: int) -> int:
        length: int = _U32(self._data, position)[0]
        if position + 4 + length * width > self._size:
            raise damaged(f"a vector at byte {position} runs past its end, at byte {self._size}")
        return length

    def _bytes(self, position: int, _: list[Any]) -> memoryview:
        return self._data[position + 4 : position + 4 + self._length(position, 1)]

    def _string(self, position: int, values: list[Any]) -> str:
        text = self._bytes(position, values)
        self._spend(len(text))
        return str(text, "utf-8", "surrogateescape")

    def _vector(self, letter: str, width: int, position: int, _: list[Any]) -> tuple[Any, ...]:
        length = self._length(position, width)
        self._spend(length * width)
        return struct.unpack_from(f"<{length}{letter}", self._data, position + 4)

    def _tables(self, table: Table, position: int, values: list[Any]) -> list[Any]:
        offsets = self._vector("I", 4, position, values)
        self._spend(32 * len(offsets))
        return [self._table(table, position + 4 * i + x, values) for i, x in enumerate(offsets, 1)]

    def _union(self, union: Union, type_slot: int, position: int, values: list[Any]) -> Any:
        number = values[type_slot]
        if number and number not in union.members:
            raise CompileError(
                f"it has a table of unknown type {number}; the model is damaged, or newer than xtac"
            )
        return self._table(union.members[number], position, values) if number else None
