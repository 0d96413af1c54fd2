"""Keeping the arrays of a call in a file while models run.

A language model takes and gives a cache of hundreds of megabytes, and verification holds several
such sets of arrays, of which it reads one array at a time.
"""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from contextvars import copy_context
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from xtac.dialects.tensors import Array

_MOST_BYTES_HELD = 16 << 20


class _Spilled(Mapping[str, "Array"]):
    """Arrays at these offsets in a file. Pickling it copies none of them."""

    def __init__(self, path: str, offsets: Mapping[str, int]) -> None:
        self._path, self._offsets = path, offsets

    def __getitem__(self, name: str) -> Array:
        with open(self._path, "rb") as file:
            file.seek(self._offsets[name])
            array: Array = pickle.load(file)
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)


def spilled(arrays: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the same arrays. Large ones are in a file, for as long as the result is kept."""
    if isinstance(arrays, _Spilled):
        return arrays
    if sum(array.nbytes for array in arrays.values()) <= _MOST_BYTES_HELD:
        return dict(arrays)
    from xtac.compiler.files.local import scratch_file  # A child has no need of it.

    offsets: dict[str, int] = {}
    pending = [*arrays.items()]

    def write(stream: IO[bytes]) -> None:
        for name, array in pending:
            offsets[name] = stream.tell()
            pickle.dump(array, stream, pickle.HIGHEST_PROTOCOL)
        pending.clear()  # This function lives as long as the file.

    held, context = ExitStack(), copy_context()  # It may end in any order with other such blocks.
    found = _Spilled(context.run(held.enter_context, scratch_file(write)), offsets)
    weakref.finalize(found, context.run, held.close)
    return found
