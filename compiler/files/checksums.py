"""The checksum of weights."""

from __future__ import annotations

import google_crc32c

from xtac.compiler.files.local import ViewFile
from xtac.dialects.elements import Bytes

_CHUNK = 1 << 20


def crc32c(data: Bytes) -> int:
    """Part of a mapped file is read in chunks, and does not stay in our memory."""
    file, crc = ViewFile(memoryview(data)), 0
    while chunk := file.read(_CHUNK):
        crc = google_crc32c.extend(crc, chunk)
    return crc
