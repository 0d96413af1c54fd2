"""LiteRT-LM's bundle: a flatbuffer that lists sections, and then the sections.

The makers' builder stamps each file with the time, and writes only the keys that it knows. So
their schema reads the header, and only its offsets are written over.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

from litert_lm_builder import litertlm_core as core
from litert_lm_builder import litertlm_header_schema_py_generated as schema

from xtac.compiler.files.local import write_bytes
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.passes.framework.diagnostics import CompileError, Place

_PREAMBLE = struct.Struct("<8xI12xQ")
"""The major version, and where the header ends."""
_OFFSET = struct.Struct("<Q")
_BEGIN_SLOT, _END_SLOT = 6, 8  # In the vtable of a SectionObject.
_LARGEST_HEADER = 1 << 20
_MOST_ENTRIES = 1 << 10
"""Of sections, and of one's keys. Tables can be shared, so the header's size does not bound it."""


@dataclass(frozen=True)
class _Section:
    name: str
    is_model: bool
    begin: int
    end: int
    fields: tuple[int, int]
    """Where in the file `begin` and `end` are stored."""


class LiteRtLm(Bundle):
    ending = ".litertlm"

    def __init__(self, contents: memoryview, name: str) -> None:
        super().__init__(contents, name)
        try:
            major, self._header_end = _PREAMBLE.unpack_from(contents)
            if major != (known := core.LITERTLM_MAJOR_VERSION):
                message = f"it has format version {major}, and this xtac reads {known}"
                raise CompileError(message, Place(name))
            if not _PREAMBLE.size < self._header_end <= min(len(contents), _LARGEST_HEADER):
                raise self._damaged(f"its header cannot end at byte {self._header_end}")
            sections = _sections(bytes(contents[: self._header_end]))
        except (struct.error, TypeError, ValueError, AttributeError, IndexError):
            raise self._damaged("its header cannot be read") from None
        self._sections, end = sorted(sections, key=lambda s: (s.begin, s.end)), self._header_end
        for section in self._sections:
            span = f"this section goes from byte {section.begin} to {section.end}"
            if not section.begin <= section.end <= len(contents):
                raise self._damaged(f"{span}, of {len(contents)}", section.name)
            if section.begin < end:
                raise self._damaged(f"{span}, and what is before it ends at {end}", section.name)
            data, end = contents[section.begin : section.end], section.end
            if section.is_model:
                self._add_model(section.name, data)
            else:
                self.others[section.name] = data
        if not self.models:
            raise CompileError("this bundle has no .tflite model", Place(name))

    def write(self, stream: IO[bytes], models: Mapping[str, memoryview]) -> None:
        header = bytearray(self.contents[: self._header_end])
        pieces, old_end, end = list[memoryview](), len(header), len(header)
        for section in self._sections:
            data = (models if section.is_model else self.others)[section.name]
            gap = self.contents[old_end : section.begin]
            # The runtime maps each section, so all that follows a model moves by whole blocks.
            if end != old_end:
                kept = bytes(gap).rstrip(b"\0")
                gap = memoryview(kept + bytes(-(end + len(kept)) % core.BLOCK_SIZE))
            begin = end + len(gap)
            old_end, end = section.end, begin + len(data)
            for field, offset in zip(section.fields, (begin, end), strict=True):
                _OFFSET.pack_into(header, field, offset)
            pieces += gap, data
        for piece in (memoryview(header), *pieces, self.contents[old_end:]):
            write_bytes(stream, piece)


def _sections(header: bytes) -> list[_Section]:
    listed = schema.LiteRTLMMetaData.GetRootAs(header, _PREAMBLE.size).SectionMetadata()
    sections, seen = [], Counter[str]()
    for entry in map(listed.Objects, _indices(listed.ObjectsLength())):
        name, table = _name(entry), entry._tab
        seen[name] += 1
        begin, end = (table.Pos + table.Offset(slot) for slot in (_BEGIN_SLOT, _END_SLOT))
        sections.append(
            _Section(
                name + f"#{seen[name]}" * (seen[name] > 1),
                entry.DataType() == schema.AnySectionDataType.TFLiteModel,
                entry.BeginOffset(),
                entry.EndOffset(),
                (begin, end),
            )
        )
    return sections


def _name(section: Any) -> str:
    """The runtime looks for a section by its kind, and for a model or weights by `model_type`."""
    number = section.DataType()
    kind: str = core.SECTION_DATA_TYPE_TO_STRING_MAP.get(number, f"type_{number}")
    for item in map(section.Items, _indices(section.ItemsLength())):
        if item.Key().lower() == b"model_type" and item.ValueType() == schema.VData.StringValue:
            value = schema.StringValue()
            value.Init(item.Value().Bytes, item.Value().Pos)
            role = str(value.Value(), "utf-8", "surrogateescape").replace("#", "_")
            is_model = number == schema.AnySectionDataType.TFLiteModel
            return role if is_model and role else f"{kind}.{role}"
    return kind


def _indices(length: int) -> range:
    if length > _MOST_ENTRIES:
        raise ValueError(length)
    return range(length)
