"""Reading a checkpoint: an index, which is a sorted table in LevelDB's layout, and shards of data.

Every block of the index and every tensor has a checksum, and all that is read is checked.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from xtac.compiler.files.checksums import crc32c
from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tensorflow import fetched
from xtac.compiler.formats.tensorflow.messages import checked_kind, kind_of, shape_of
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW
from xtac.dialects.elements import Elements, dense, from_array, to_array
from xtac.dialects.tensors import Shape, numpy_dtype, tensor_type
from xtac.passes.framework.diagnostics import CompileError, Place

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
_AGAIN = "copy the whole folder again, or save the model again"

Box: TypeAlias = tuple[range, ...]
"""A part of a tensor: its places along each axis."""


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self.data, self.position = data, 0

    def take(self, count: int) -> memoryview:
        self.position += count
        if self.position > len(self.data):
            raise ValueError("a record is cut off")
        return self.data[self.position - count : self.position]

    def number(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value


def masked(crc: int) -> int:
    """Return a checksum as it is stored."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _block(file: memoryview, handle: _Cursor) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the keys and values. A key states how much it shares with the one before."""
    start, size = handle.number(), handle.number()
    block, checksum = file[start : start + size + 1], file[start + size + 1 : start + size + 5]
    if masked(crc32c(block)).to_bytes(4, "little") != checksum:
        raise ValueError("a block does not match its checksum")
    if block[-1]:
        raise ValueError("a block is compressed")
    restarts = int.from_bytes(block[-5:-1], "little")
    cursor, key = _Cursor(block[: -5 - 4 * restarts]), b""
    while cursor.position < len(cursor.data):
        shared, rest, length = cursor.number(), cursor.number(), cursor.number()
        key = key[:shared] + cursor.take(rest)
        yield key, cursor.take(length)


def _table(file: memoryview) -> dict[bytes, memoryview]:
    if len(file) < _FOOTER or file[-8:] != _MAGIC:
        raise ValueError("it is cut off, or is no index of a checkpoint")
    footer = _Cursor(file[-_FOOTER:])
    footer.number(), footer.number()  # The place of a block that checkpoints leave empty.
    return dict(x for _, handle in _block(file, footer) for x in _block(file, _Cursor(handle)))


def _ordered(number: int) -> bytes:
    """Return a number in the code that sorts as numbers do: its length in unary, then its bits."""
    size = max(number, ~number).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size, "big")


def slice_key(key: bytes, extents: list[tuple[int, int]]) -> bytes:
    """Return the key of a slice, given its starts and lengths. A length of -1 is the whole axis."""
    name = b"".join({0: b"\0\xff", 255: b"\xff\0"}.get(byte, bytes([byte])) for byte in key)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + name + b"\0\1" + rank + b"".join(_ordered(n) for x in extents for n in x)


def _box(extents: list[tuple[int, int]], shape: Shape) -> Box:
    pairs = zip(extents, shape, strict=True)
    return tuple(range(n) if size < 0 else range(start, start + size) for (start, size), n in pairs)


def read_part(path: str) -> memoryview:
    """Return a file of a SavedModel. Raises `CompileError`."""
    if not os.path.isfile(path):
        raise CompileError(f"the SavedModel is partial: it lacks this file; {_AGAIN}", Place(path))
    return fetched(read_file(path), path)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise CompileError(str(error), Place(path)) from None
    except ValueError as error:
        raise CompileError(f"the file is damaged: {error}; {_AGAIN}", Place(path)) from None


class Checkpoint:
    """Everything here raises `CompileError`."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._index = prefix, f"{prefix}.index"
        self._shards: dict[str, memoryview] = {}
        with _reading(self._index):
            self._entries = _table(read_part(self._index))
            self._header = self._entry(b"", "BundleHeader")
            if self._header.endianness:
                raise NotImplementedError("a big-endian machine wrote it; save it on another")

    def _entry(self, key: bytes, message: str = "BundleEntry") -> Any:
        if key not in self._entries:
            raise ValueError(f"it has no tensor {_shown(key)}, and may be another model's")
        return TENSORFLOW.parse(message, bytes(self._entries[key]))

    def read(self, key: bytes, part: bytes = b"") -> Elements:
        """Return a view of the file, unless the tensor has to be put together from slices.

        `part` is the whole shape and then a slice, as in `10 4 0,5:-`, or is empty for all.
        """
        with _reading(self._index):
            entry = self._entry(key)
            shape, kind = shape_of(entry.shape) or (), checked_kind(kind_of(entry.dtype))
            wanted = whole = tuple(map(range, shape))
            if part:
                axes = (axis.partition(b",") for axis in part.split()[-1].split(b":"))
                wanted = _box([(int(a), int(n)) if n else (0, -1) for a, _, n in axes], shape)
            pieces = {} if entry.slices else {whole: entry}
            for one in entry.slices:
                extents = [(x.start, x.length if x.HasField("length") else -1) for x in one.extent]
                pieces[_box(extents, shape)] = self._entry(slice_key(key, extents))
            if wanted in pieces:
                return self._tensor(key, pieces[wanted])
            array, filled = np.empty([*map(len, wanted)], numpy_dtype(kind)), 0
            for box, piece in pieces.items():
                pairs = zip(box, wanted, strict=True)
                common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
                if all(common):
                    stored = to_array(self._tensor(key, piece))
                    array[_within(common, wanted)] = stored[_within(common, box)]
                    filled += math.prod(map(len, common))
            if filled != array.size:
                raise ValueError(f"the slices of {_shown(key)} do not cover it")
            return from_array(array, kind)

    def _tensor(self, key: bytes, entry: Any) -> Elements:
        path = f"{self._prefix}.data-{entry.shard_id:05}-of-{self._header.num_shards:05}"
        with _reading(path):
            if path not in self._shards:
                self._shards[path] = read_part(path)
            shape, kind = shape_of(entry.shape) or (), checked_kind(kind_of(entry.dtype))
            data = self._shards[path][entry.offset : entry.offset + entry.size]
            if len(data) != entry.size:
                raise ValueError(f"it is cut off before the end of {_shown(key)}")
            if kind == "string":
                return _strings(key, data, shape, entry.crc32c)
            _check(key, crc32c(data), entry.crc32c)
            if len(data) != math.prod(shape) * numpy_dtype(kind).itemsize:
                raise ValueError(f"the size of {_shown(key)} does not fit its shape")
            return dense(tensor_type(kind, shape), data)


def _within(part: list[range], whole: Box) -> tuple[slice, ...]:
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True)
    )


def _strings(key: bytes, data: memoryview, shape: Shape, checksum: int) -> Elements:
    """The lengths come first, then a checksum of those, then the text."""
    cursor = _Cursor(data)
    lengths = [cursor.number() & 0xFFFFFFFF for _ in range(math.prod(shape))]
    rest = data[cursor.position :]
    _check(key, crc32c(np.array(lengths, "<u4").tobytes() + rest), checksum)
    texts = [bytes(rest[start:end]) for start, end in pairwise(accumulate(lengths, initial=4))]
    return from_array(np.array(texts, object).reshape(shape), "string")


def _check(key: bytes, crc: int, checksum: int) -> None:
    if masked(crc) != checksum:
        raise ValueError(f"{_shown(key)} does not match its checksum")


def _shown(key: bytes) -> str:
    return repr(key.decode(errors="replace").removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"))
