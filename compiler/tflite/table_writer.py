"""Laying out a flatbuffer front to back, so that weights can be streamed after its tables."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xtac.compiler.tflite.tables import Table, Tables, Union, Wire, is_scalar
from xtac.dialects.elements import Bytes
from xtac.passes.diagnostics import CompileError

ALIGNMENT = 16
FLATBUFFER_LIMIT = 2**31 - 1

Piece: TypeAlias = tuple[int, Bytes]
"""Bytes, and their offset in the file. The gaps between pieces are zeros."""

_PUT_U32 = struct.Struct("<I").pack_into
_Plan: TypeAlias = tuple[int, struct.Struct, list[int], list[tuple[int, int]], int]


@dataclass(frozen=True, eq=False)
class Outside:
    """The value of a 64-bit field that will be the file offset of `data`."""

    data: Bytes


class TooLarge(CompileError):
    """The flatbuffer itself would pass 2 GB."""


def lay_out(
    table: Table, root: Any, identifier: bytes, pinned: Sequence[Piece] = ()
) -> list[Piece]:
    """Return the pieces of a file, in order. `pinned` ones keep their offsets."""
    writer = _TableWriter()
    start = writer.table(table, root)
    out = writer.out
    pinned_end = max((offset + len(data) for offset, data in pinned), default=0)
    # The root offset can skip anything, so tables that do not fit before pinned data follow it.
    fits = all(offset >= ALIGNMENT + len(out) for offset, _ in pinned)
    base = ALIGNMENT if fits else _aligned(pinned_end)
    end = max(base + len(out), pinned_end)
    pieces = list(pinned)
    flatbuffer_end = base + len(out)
    for field, data in writer.inline:
        at = _aligned(end + 4)
        flatbuffer_end = end = at + len(data)
        if end <= FLATBUFFER_LIMIT:
            _PUT_U32(out, field, at - 4 - base - field)
        pieces += [(at - 4, struct.pack("<I", len(data) & 0xFFFFFFFF)), (at, data)]
    if flatbuffer_end > FLATBUFFER_LIMIT:
        raise TooLarge("the model's tables do not fit in the 2 GB that a flatbuffer can address")
    for field, data in writer.outside:
        at = _aligned(end)
        end = at + len(data)
        struct.pack_into("<Q", out, field, at)
        pieces.append((at, data))
    pieces += [(0, struct.pack("<I", base + start) + identifier), (base, bytes(out))]
    return sorted(pieces, key=lambda piece: piece[0])


def _aligned(offset: int) -> int:
    return offset + -offset % ALIGNMENT


class _TableWriter:
    def __init__(self) -> None:
        self.out = bytearray()
        self.inline: list[tuple[int, Bytes]] = []
        self.outside: list[tuple[int, Bytes]] = []
        self._plans: dict[tuple[Table, tuple[bool, ...]], _Plan] = {}

    def table(self, table: Table, record: Any) -> int:
        out = self.out
        values = table.split(record)
        present = tuple(
            v is not None and (v != default or _is_negative_zero(v))
            for v, default in zip(values, table.defaults, strict=True)
        )
        plan = self._plans.get((table, present)) or self._plan(table, present)
        vtable, layout, scalars, pointers, alignment = plan
        out += bytes(-(len(out) + 4) % alignment)  # The widest field follows the vtable's offset.
        position = len(out)
        fields = [values[slot] for slot in scalars]
        if alignment == 8:
            for i, value in enumerate(fields):
                if isinstance(value, Outside):
                    self.outside.append((position + 4 + 8 * i, value.data))
                    fields[i] = 0
        out += layout.pack(position - vtable, *fields)
        for slot, offset in pointers:
            type, field = table.wires[slot], position + offset
            if type == "bytes":
                self.inline.append((field, values[slot]))
                continue
            if isinstance(type, Union):
                type = type.members[values[slot - 1]]
            _PUT_U32(out, field, self._child(type, values[slot]) - field)
        return position

    def _plan(self, table: Table, present: tuple[bool, ...]) -> _Plan:
        """Write a vtable, and work out how to pack the tables that have these fields."""
        letters = {
            slot: str(type) if is_scalar(type) else "4x"
            for slot, type in enumerate(table.wires)
            if present[slot]
        }
        layout, offsets = "<i", [0] * (max(letters, default=-1) + 1)
        order = sorted(letters, key=lambda slot: -struct.calcsize(letters[slot]))
        for slot in order:
            offsets[slot] = struct.calcsize(layout)
            layout += letters[slot]
        self.out += bytes(len(self.out) % 2)
        vtable = len(self.out)
        size = struct.calcsize(layout)
        self.out += struct.pack(f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, size, *offsets)
        plan = self._plans[table, present] = (
            vtable,
            struct.Struct(layout),
            [slot for slot in order if letters[slot] != "4x"],
            [(slot, offsets[slot]) for slot in order if letters[slot] == "4x"],
            max(4, *map(struct.calcsize, letters.values()), 4),
        )
        return plan

    def _child(self, type: Wire, value: Any) -> int:
        if isinstance(type, Table):
            return self.table(type, value)
        out = self.out
        out += bytes(-(len(out) + 4) % (8 if type == "[q" else 4))
        position = len(out)
        if isinstance(type, Tables):
            out += struct.pack(f"<I{4 * len(value)}x", len(value))
            for i, item in enumerate(value, 1):
                field = position + 4 * i
                _PUT_U32(out, field, self.table(type.item, item) - field)
        elif type == "[string":
            out += struct.pack(f"<I{4 * len(value)}x", len(value))
            for i, item in enumerate(value, 1):
                _PUT_U32(out, position + 4 * i, self._child("string", item) - position - 4 * i)
        elif type == "string":
            text = value.encode("utf-8", "surrogateescape")
            out += struct.pack(f"<I{len(text) + 1}s", len(text), text)
        else:
            out += struct.pack(f"<I{len(value)}{str(type)[1]}", len(value), *value)
        return position


def _is_negative_zero(value: Any) -> bool:
    return isinstance(value, float) and str(value) == "-0.0"
