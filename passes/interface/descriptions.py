"""Keeping TFLITE_METADATA true of a changed interface.

That entry is a flatbuffer with a table for each input and output of the main subgraph. The tables
on the way to those have only offsets for fields. So new ones can be put before the old bytes and
point into them, which keeps everything else whatever version of the schema wrote it.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

import flatbuffers

from xtac.passes.interface.record import InterfaceChange

ENTRY = "TFLITE_METADATA"
_IDENTIFIER = b"M001"

# Slots in the schema's ModelMetadata, SubGraphMetadata and TensorMetadata.
_SUBGRAPHS = 3
_PORTS = {"input": 2, "output": 3}
_NAME, _DESCRIPTION, _DIMENSION_NAMES, _CONTENT, _STATS = 0, 1, 2, 3, 5
_LAYOUT = (_DIMENSION_NAMES, _CONTENT)
_OUTDATED = {"transpose": _LAYOUT, "merge": _LAYOUT, "convert": (_STATS,)}


def updated(data: bytes, changes: Sequence[InterfaceChange]) -> bytes:
    """Return the entry after these changes to the main subgraph. Raises `ValueError`."""
    if data[4:8] != _IDENTIFIER:
        raise ValueError("it does not start with the mark M001")
    try:
        return _Editor(data).updated(changes)
    except (struct.error, AssertionError, TypeError) as error:
        raise ValueError(f"it is damaged ({error})") from None


class _Editor:
    """An object is known by its distance from the end, as the builder counts."""

    def __init__(self, data: bytes) -> None:
        self._padding = -len(data) % 16
        self._data = data + bytes(self._padding)
        self._b = flatbuffers.Builder(len(data) + 1024)
        self._b.CreateByteVector(self._data)

    def updated(self, changes: Sequence[InterfaceChange]) -> bytes:
        model = self._fields(self._follow(len(self._data)))
        subgraphs = self._items(model.get(_SUBGRAPHS))
        if not subgraphs:
            return self._data
        main = self._fields(subgraphs[0])
        for side, slot in _PORTS.items():
            if ports := self._items(main.get(slot)):
                main[slot] = self._ports(ports, [c for c in changes if c.side == side])
        subgraphs[0] = self._table(main)
        root = self._table({**model, _SUBGRAPHS: self._vector(subgraphs)})
        self._b.Finish(root, _IDENTIFIER)
        return bytes(self._b.Output())

    def _ports(self, ports: list[int], changes: Sequence[InterfaceChange]) -> int:
        tables = [*map(self._fields, ports)]
        texts = {at: [self._text(table.get(_DESCRIPTION))] for at, table in enumerate(tables)}
        for change in changes:
            if change.before is None:
                tables += [{} for _ in range(change.position + 1 - len(tables))]
                tables[change.position][_NAME] = self._b.CreateString(change.name)
            if change.position < len(tables):
                table, text = tables[change.position], texts.setdefault(change.position, [])
                for slot in _OUTDATED.get(change.kind, ()):
                    table.pop(slot, None)
                text.append(f"Changed by xtac: {change}.".encode("utf-8", "surrogateescape"))
                table[_DESCRIPTION] = self._b.CreateString(b" ".join(text).strip())
        return self._vector([*map(self._table, tables)])

    def _read(self, letter: str, at: int) -> int:
        if not self._padding < at <= len(self._data):
            raise ValueError("it is damaged: an offset leads outside it")
        return int(struct.unpack_from(f"<{letter}", self._data, len(self._data) - at)[0])

    def _follow(self, at: int) -> int:
        self._read("I", target := at - self._read("I", at))
        return target

    def _fields(self, table: int) -> dict[int, int]:
        slots = table + self._read("i", table)
        places = [self._read("H", slots - at) for at in range(4, self._read("H", slots), 2)]
        return {slot: self._follow(table - place) for slot, place in enumerate(places) if place}

    def _items(self, vector: int | None) -> list[int]:
        length = self._read("I", vector) if vector else 0
        return [self._follow((vector or 0) - 4 * n) for n in range(1, length + 1)]

    def _text(self, string: int | None) -> bytes:
        return self._data[4 - string :][: self._read("I", string)] if string else b""

    def _table(self, fields: Mapping[int, int]) -> int:
        self._b.StartObject(max(fields, default=-1) + 1)
        for slot, target in fields.items():
            self._b.PrependUOffsetTRelativeSlot(slot, target, 0)
        return int(self._b.EndObject())

    def _vector(self, items: Sequence[int]) -> int:
        self._b.StartVector(4, len(items), 4)
        for item in reversed(items):
            self._b.PrependUOffsetTRelative(item)
        return int(self._b.EndVector())
