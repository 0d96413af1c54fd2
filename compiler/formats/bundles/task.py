"""MediaPipe's bundle: a zip archive of models, other files and further bundles.

Its runtime uses each file where it lies, so the files must be stored and aligned.
"""

from __future__ import annotations

import copy
import lzma
import re
import shutil
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO

from xtac.compiler.files.local import ViewFile, rewritten, write_bytes
from xtac.compiler.formats import TFLITE_IMPORTER
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.dialects.limits import MOST_EXPANSION
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place

_DAMAGE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError
_LOCAL_HEADER = struct.Struct("<26xHH")
"""The lengths of the name and of the extra field, which follow it."""
_PADDING = struct.Struct("<HHH")
_PADDING_ID = 0xD935  # The extra field of Android's zipalign: its id, its size, the alignment.
_LEAST_ALIGNMENT = 16  # That of the weights within a model.
_MOST_ALIGNMENT = 1 << 14
_ZIP64_FROM = 1 << 30  # Below where zipfile chooses it, since the header's size must be known.
_MOST_DEPTH = 4
_CHUNK = 1 << 20


class Task(Bundle):
    ending = ".task"

    def __init__(self, contents: memoryview, name: str, outer: Task | None = None) -> None:
        super().__init__(contents, name)
        self._depth: int = outer._depth + 1 if outer else 0
        self._root: Task = outer._root if outer else self
        self._unpacked = 0
        self._entries: dict[str, tuple[zipfile.ZipInfo, int]] = {}
        """Each with its alignment."""
        self._inner: dict[str, Task] = {}
        if self._depth > _MOST_DEPTH:
            raise CompileError(f"bundles may be nested {_MOST_DEPTH} deep", Place(name))
        part = ""
        try:
            if not zipfile.is_zipfile(ViewFile(contents)):
                raise zipfile.BadZipFile("it does not end with the directory of a zip archive")
            with zipfile.ZipFile(ViewFile(contents), metadata_encoding="utf-8") as archive:
                infos, self._comment = archive.infolist(), archive.comment
                if sum(info.compress_size for info in infos) > len(contents):
                    raise zipfile.BadZipFile("its files are larger than it is")
                _check_names([info.filename for info in infos])
                self._lead = contents[: min((info.header_offset for info in infos), default=0)]
                for info in infos:
                    part = info.filename
                    self._add(part, self._read(archive, info, contents))
        except (*_DAMAGE, ValueError, OverflowError, struct.error) as error:
            raise self._damaged(str(error) or "it ends too soon", part) from None

    def _read(
        self, archive: zipfile.ZipFile, info: zipfile.ZipInfo, contents: memoryview
    ) -> memoryview:
        if info.compress_type != zipfile.ZIP_STORED:
            self._entries[info.filename] = info, _LEAST_ALIGNMENT
            return self._unpack(archive, info)
        with archive.open(info) as file:
            while file.read(_CHUNK):  # For its checksum, which writing would make right again.
                pass
        lengths = _LOCAL_HEADER.unpack_from(contents, info.header_offset)
        start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        alignment = min(max(start & -start, _LEAST_ALIGNMENT), _MOST_ALIGNMENT)
        self._entries[info.filename] = info, alignment
        return contents[start : start + min(info.file_size, info.compress_size)]

    def _unpack(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> memoryview:
        self._root._unpacked += info.file_size
        if self._root._unpacked > MOST_EXPANSION:
            message = "its compressed files would unpack to more than the limit of 1 GB"
            raise CompileError(message, Place(self._root.name))
        message = "this file was compressed, which MediaPipe cannot read; it is now stored"
        self.notices.append(Diagnostic("warning", message, Place(f"{self.name}/{info.filename}")))
        with archive.open(info) as file:
            return memoryview(file.read(info.file_size + 1))

    def _add(self, part: str, data: memoryview) -> None:
        # The bundles of language models give their models names with no ending.
        if TFLITE_IMPORTER.recognises(data) or part.lower().endswith(".tflite"):
            self._add_model(part, data)
        elif part.lower().endswith(self.ending):
            inner = self._inner[part] = Task(data, f"{self.name}/{part}", self)
            self.models |= {f"{part}/{name}": x for name, x in inner.models.items()}
            self.others |= {f"{part}/{name}": x for name, x in inner.others.items()}
            self.notices += inner.notices
        else:
            self.others[part] = data

    def write(self, stream: IO[bytes], models: Mapping[str, memoryview]) -> None:
        # Each header is written again after its file. Standard output may be set to append.
        if stream.seekable() and getattr(stream, "name", "") != "<stdout>":
            self._write(stream, models)
            return
        with rewritten(partial(self._write, models=models)) as contents:
            write_bytes(stream, contents)

    def _write(self, stream: IO[bytes], models: Mapping[str, memoryview]) -> None:
        write_bytes(stream, self._lead)
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = self._comment
            for part, (info, alignment) in self._entries.items():
                with ExitStack() as stack:
                    if inner := self._inner.get(part):
                        own = {name: models[f"{part}/{name}"] for name in inner.models}
                        data = stack.enter_context(rewritten(partial(inner._write, models=own)))
                    else:
                        data = (models if part in self.models else self.others)[part]
                    _store(archive, info, data, stream.tell(), alignment)


def _check_names(names: Sequence[str]) -> None:
    """A part is known by its path, which may lead through inner bundles."""
    counts = Counter(names)
    for name in names:
        outer = [name[: end.start()] for end in re.finditer(r"(?i)(?<=\.task)/", name)]
        if clash := [name] * (counts[name] > 1) or [x for x in outer if x in counts]:
            raise zipfile.BadZipFile(f"two files have the name '{clash[0]}'")


def _store(
    archive: zipfile.ZipFile, old: zipfile.ZipInfo, data: memoryview, offset: int, alignment: int
) -> None:
    """Add a file whose header is at `offset`, and whose data is aligned."""
    info, is_large = copy.copy(old), len(data) >= _ZIP64_FROM
    info.compress_type, info.extra = zipfile.ZIP_STORED, b""
    info.file_size = info.compress_size = len(data)
    padding = -(offset + len(info.FileHeader(is_large)) + _PADDING.size) % alignment
    info.extra = _PADDING.pack(_PADDING_ID, 2 + padding, alignment) + bytes(padding)
    with archive.open(info, "w", force_zip64=is_large) as file:
        shutil.copyfileobj(ViewFile(data), file, _CHUNK)
    info.extra, info.external_attr = old.extra, old.external_attr  # For the directory at the end.
