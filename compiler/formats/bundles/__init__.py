"""Files that hold several models: MediaPipe's .task, and LiteRT-LM's .litertlm."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xtac.compiler.formats.bundles.bundle import Bundle

BUNDLE_ENDINGS = ".task", ".litertlm"

_MOST_PADDING = 1 << 16
"""MediaPipe aligns the first file of its zip archive by bytes before that file's header."""


def read_bundle(contents: memoryview, name: str) -> Bundle | None:
    """Return the bundle in a file that is no model, if it has one. Raises `CompileError`."""
    if bytes(contents[:8]) == b"LITERTLM":
        from xtac.compiler.formats.bundles.litertlm import LiteRtLm

        return LiteRtLm(contents, name)
    if b"PK\x03\x04" in bytes(contents[: _MOST_PADDING + 4]):
        from xtac.compiler.formats.bundles.task import Task

        task = Task(contents, name)
        return task if task.models else None
    return None
