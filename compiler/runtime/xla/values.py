"""The file of a folder that holds its first values and its weights, one after the other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xtac.compiler.files.checksums import crc32c
from xtac.compiler.files.local import read_file, write_bytes
from xtac.dialects.elements import Elements, from_buffer, to_buffer
from xtac.dialects.tensors import Shape, bits, tensor_type, type_facts
from xtac.passes.framework.diagnostics import CompileError, Place

_ALIGNMENT = 64  # XLA on a CPU then reads a value where it is mapped.


@dataclass(frozen=True)
class Stored:
    """Where a tensor is in the file."""

    shape: Shape
    kind: str
    offset: int
    size: int
    crc32c: int


def laid_out(tensors: Mapping[str, Elements]) -> dict[str, Stored]:
    places, end = {}, 0
    for name, elements in tensors.items():
        found, data = type_facts(elements.type), to_buffer(elements)
        start = end + -end % _ALIGNMENT
        places[name] = Stored(found.shape or (), found.kind, start, len(data), crc32c(data))
        end = start + len(data)
    return places


def write_values(
    tensors: Mapping[str, Elements], places: Mapping[str, Stored], stream: IO[bytes]
) -> None:
    end = 0
    for name, place in places.items():
        stream.write(bytes(place.offset - end))
        write_bytes(stream, to_buffer(tensors[name]))
        end = place.offset + place.size


def read_values(path: Path, places: Mapping[str, Stored]) -> dict[str, Elements]:
    """Return views of the file. Raises `CompileError`."""
    contents, tensors = read_file(path), {}
    for name, place in places.items():
        data, type = contents[place.offset :][: place.size], tensor_type(place.kind, place.shape)
        is_sized = not bits(place.kind) or place.size == type_facts(type).byte_size
        if len(data) != place.size or not is_sized or crc32c(data) != place.crc32c:
            message = f"the file is damaged: '{name}' is not as it was written; compile again"
            raise CompileError(message, Place(str(path)))
        tensors[name] = from_buffer(type, data)
    return tensors
