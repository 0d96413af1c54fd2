"""As much of protocol buffers as the TPU ops need: the wire format, and the text format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias


class Field(NamedTuple):
    """A list is a message, and a tuple is a repeated number. Bytes are encoded already."""

    number: int
    name: str
    value: int | bytes | tuple[int, ...] | list[Field]


Decoded: TypeAlias = dict[int, list[int | bytes]]


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    count = max(1, -(-number.bit_length() // 7))
    return bytes(number >> 7 * n & 0x7F | 0x80 * (n + 1 < count) for n in range(count))


def _is_default(field: Field) -> bool:
    return not field.value and not isinstance(field.value, list)


def encode(message: Sequence[Field]) -> bytes:
    parts = []
    for field in message:
        number, _, value = field
        if _is_default(field):
            continue
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
            continue
        if not isinstance(value, bytes):
            value = encode(value) if isinstance(value, list) else b"".join(map(_varint, value))
        parts += [_varint(number << 3 | 2), _varint(len(value)), value]
    return b"".join(parts)


def as_text(message: Sequence[Field], indent: str = "") -> str:
    lines = []
    for field in message:
        _, name, value = field
        if isinstance(value, list):
            lines.append(f"{indent}{name} {{\n{as_text(value, indent + '  ')}{indent}}}\n")
        elif not isinstance(value, bytes) and not _is_default(field):
            for item in value if isinstance(value, tuple) else [value]:
                word = item.name if isinstance(item, IntEnum) else str(item).lower()
                lines.append(f"{indent}{name}: {word}\n")
    return "".join(lines)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return (number ^ 1 << 63) - (1 << 63), at + count + 1
    raise ValueError("a number is cut short")


def split_fields(data: bytes) -> Iterator[tuple[int, int | bytes, bytes]]:
    """Yield each field's number, its value, and its bytes. Raises `ValueError`."""
    at = 0
    while at < len(data):
        start = at
        key, at = _read_varint(data, at)
        value: int | bytes
        if key & 7 == 0:
            value, at = _read_varint(data, at)
        else:
            size, at = (
                _read_varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}.get(key & 7, -1), at)
            )
            if not 0 <= size <= len(data) - at:
                raise ValueError("a field is cut short, or is of an unknown kind")
            value, at = data[at : at + size], at + size
        yield key >> 3, value, data[start:at]


def decode(data: bytes) -> Decoded:
    """Return the values of each field, by its number. Raises `ValueError`."""
    fields: Decoded = defaultdict(list)
    for number, value, _ in split_fields(data):
        fields[number].append(value)
    return fields


def numbers(fields: Decoded, number: int) -> tuple[int, ...]:
    """Return a field of integers, whether or not they are packed. Raises `ValueError`."""
    found = []
    for value in fields[number]:
        at = 0
        while isinstance(value, bytes) and at < len(value):
            item, at = _read_varint(value, at)
            found.append(item)
        if isinstance(value, int):
            found.append(value)
    return tuple(found)


def scalar(fields: Decoded, number: int) -> int:
    return (0, *numbers(fields, number))[-1]
