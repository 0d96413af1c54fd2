"""Keeping the arrays of a call in a file while models run.

A language model takes and gives a cache of hundreds of megabytes, and verification holds several
such sets of arrays, of which it reads one array at a time.
"""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from contextvars import copy_context
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xtac.dialects.tensors import Array

_MOST_BYTES_HELD = 16 << 20


class SpillFile:
    """A temporary file that lasts as long as this object. A child process may use a pickled one."""

    def __init__(self) -> None:
        from xtac.compiler.files.local import scratch_file  # A child has no need of it.

        held, context = ExitStack(), copy_context()  # It may end in any order with other blocks.
        self.path: str = context.run(held.enter_context, scratch_file())
        weakref.finalize(self, context.run, held.close)

    def add(self, arrays: Iterable[tuple[str, Array]]) -> dict[str, int]:
        """Return the offset of each."""
        offsets = {}
        with open(self.path, "ab") as stream:
            for name, array in arrays:
                offsets[name] = stream.tell()
                pickle.dump(array, stream, pickle.HIGHEST_PROTOCOL)
        return offsets


class Spilled(Mapping[str, "Array"]):
    """Each array is read when it is asked for. Pickling this copies none of them."""

    def __init__(self, file: SpillFile, offsets: Mapping[str, int]) -> None:
        self._file, self._offsets = file, offsets

    def __getitem__(self, name: str) -> Array:
        with open(self._file.path, "rb") as stream:
            stream.seek(self._offsets[name])
            array: Array = pickle.load(stream)
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)


def spilled(arrays: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return the same arrays. Large ones are in a file, for as long as the result is kept."""
    if isinstance(arrays, Spilled):
        return arrays
    if sum(array.nbytes for array in arrays.values()) <= _MOST_BYTES_HELD:
        return dict(arrays)
    file = SpillFile()
    return Spilled(file, file.add(arrays.items()))
