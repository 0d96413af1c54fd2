"""The serialized messages in which XLA's ops hold their dimension numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice


def _varints(data: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def integer_fields(message: str | bytes) -> dict[int, list[int]]:
    """Return, by field number, a protocol buffer that holds only integers and lists of them."""
    data = iter(message.encode("utf-8", "surrogateescape") if isinstance(message, str) else message)
    fields: dict[int, list[int]] = defaultdict(list)
    for key in _varints(data):
        value = next(_varints(data), None)
        if value is None or key & 7 not in (0, 2):
            raise ValueError("the dimension numbers are not a valid message")
        fields[key >> 3] += _varints(islice(data, value)) if key & 7 else [value]
    return fields
