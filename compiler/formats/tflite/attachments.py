"""What follows the flatbuffer in a file: a zip archive, and programs compiled for an NPU."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

from xtac.compiler.files.local import ViewFile
from xtac.compiler.formats.tflite.table_reader import damaged
from xtac.compiler.formats.tflite.table_writer import Piece
from xtac.dialects.elements import Bytes
from xtac.dialects.limits import MOST_EXPANSION
from xtac.passes.framework.diagnostics import CompileError

_ZIP_END = b"PK\x05\x06"
_ZIP_END_SIZE = 22
_ZIP_END_REACH = _ZIP_END_SIZE + 0xFFFF  # Its comment may be that long.


def read_archive(data: memoryview) -> list[dict[str, Any]]:
    """Return the attached files. The archive's offsets are absolute, so it cannot be copied."""
    tail = bytes(data[-_ZIP_END_REACH:])
    end = tail.rfind(_ZIP_END)
    if end < 0:
        return []
    import zipfile

    try:
        with zipfile.ZipFile(ViewFile(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MOST_EXPANSION:
                raise CompileError("its attached files would unpack to more than the limit of 1 GB")
            return [
                {
                    "name": member.filename,
                    "data": archive.read(member),
                    "compression": member.compress_type,
                    "time": member.date_time,
                    "mode": member.external_attr,
                }
                for member in members
            ]
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        comment_size = int.from_bytes(tail[end + _ZIP_END_SIZE - 2 : end + _ZIP_END_SIZE], "little")
        if end + _ZIP_END_SIZE + comment_size != len(tail):
            return []  # Weights that happen to hold the signature.
        raise damaged(f"its attached files cannot be read ({error})") from None


def append_archive(stream: IO[bytes], members: Sequence[Mapping[str, Any]], offset: int) -> None:
    """Write an archive whose offsets count from `offset` bytes before its start."""
    import zipfile

    class Shifted(io.BytesIO):
        def tell(self) -> int:
            return super().tell() + offset

        def seek(self, position: int, whence: int = 0) -> int:
            return super().seek(position - (0 if whence else offset), whence) + offset

    buffer = Shifted()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in members:
            info = zipfile.ZipInfo(member["name"], member["time"])
            info.external_attr = member["mode"]
            archive.writestr(info, bytes(member["data"]), member["compression"])
    stream.write(buffer.getbuffer())


def npu_programs(
    data: memoryview, dispatch_options: Iterable[Bytes], metadata: Mapping[str, Bytes]
) -> list[Piece]:
    """Return the precompiled programs, which are found by their offset in the file."""
    spans = set()
    for options in dispatch_options:
        fields = decode_flexbuffer(options) or {}
        spans.add((fields.get("bytecode_offset"), fields.get("bytecode_size")))
    old_form = bytes(metadata.get("NPU_BYTE_CODE", b"")[:64])
    if found := re.match(rb"<npu_byte_code>(\d+)\0+(\d+)", old_form):
        spans.add((int(found[1]), int(found[2])))
    pieces: list[Piece] = []
    end = 8
    for offset, size in sorted(s for s in spans if all(type(n) is int and n > 1 for n in s)):
        assert offset and size
        if offset + size > len(data):
            raise damaged(f"an NPU program at byte {offset} runs past its end")
        if offset + size > end:
            pieces.append((max(offset, end), data[max(offset, end) : offset + size]))
            end = offset + size
    return pieces


def decode_flexbuffer(data: Bytes) -> dict[str, Any] | None:
    """Return the dictionary that `data` encodes, or None if it encodes anything else."""
    from flatbuffers import flexbuffers

    budget = 16 * len(data)  # A flexbuffer may share or even contain its own parts.

    def decode(item: Any, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > 32:
            raise ValueError("too large")
        if item.IsMap:
            keys, values = item.AsMap.Keys, item.AsMap.Values
            return {keys[i].AsKey: decode(values[i], depth + 1) for i in range(len(keys))}
        if item.IsVector or item.IsTypedVector or item.IsFixedTypedVector:
            kind = "Vector" if item.IsVector else "Fixed" * item.IsFixedTypedVector + "TypedVector"
            items = getattr(item, f"As{kind}")
            return [decode(items[i], depth + 1) for i in range(len(items))]
        return bytes(item.AsBlob) if item.IsBlob else item.Value

    try:
        decoded = decode(flexbuffers.GetRoot(bytes(data)), 0)
    except Exception:  # The library has no error of its own for bytes that are no flexbuffer.
        return None
    return decoded if isinstance(decoded, dict) else None
