"""The bytes that ops take in a .tflite file, estimated without writing one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, operands_of
from xtac.dialects.elements import ELEMENTS, Bytes
from xtac.dialects.notes import location_names, tensor_name
from xtac.dialects.tensors import Value, facts, scales

_OPERATOR, _OPTIONS, _TENSOR, _QUANTIZATION, _BUFFER = 28, 12, 36, 32, 32
_NUMBERING = 5
"""What the exporter adds to a name to make it unique."""
_FREE_GROWTH = 64_000
_SMALL_BUFFER = 256
_MARGIN = 0.95


def room_around(op: Operation) -> float:
    """Return the `room` of the file that holds `op`."""
    while parent := op.parent_op():
        op = parent
    return (_served.get() or FileSize(op)).room()


class FileSize:
    """The bytes of a module's file, for which only what has changed is counted again.

    Constants that are equal and have no name count once, since fitting merges them.
    """

    def __init__(self, root: Operation) -> None:
        self._root, self._total = root, 0
        self._stale = {root: None}
        self._inside: dict[Operation, dict[Operation, None]] = {}
        self._parts: dict[Operation, list[tuple[Hashable, int]]] = {}
        self._holders = Counter[Hashable]()

    def changed(self, ops: Iterable[Operation]) -> None:
        """Note that these ops were added or erased, or that anything in them has changed."""
        self._stale |= dict.fromkeys(ops)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Answer `room_around` in the block."""
        token = _served.set(self)
        try:
            yield
        finally:
            _served.reset(token)

    def room(self) -> float:
        """Return the bytes by which the file may grow: by half, and by 64 kB."""
        return _MARGIN * (self.total() / 2 + _FREE_GROWTH)

    def total(self) -> int:
        stale, self._stale = self._stale, {}
        for op in stale:
            self._forget(op)
        for op in stale:
            for inner in all_ops(op) if self._root.is_ancestor(op) else ():
                if inner not in self._parts:
                    self._count(inner)
        return self._total

    def _count(self, op: Operation) -> None:
        if parent := op.parent_op():
            self._inside.setdefault(parent, {})[op] = None
        self._parts[op] = parts = _parts(op)
        for key, size in parts:
            self._holders[key] += 1
            self._total += size * (self._holders[key] == 1)

    def _forget(self, op: Operation) -> None:
        for inner in self._inside.pop(op, ()):
            self._forget(inner)
        for key, size in self._parts.pop(op, ()):
            self._holders[key] -= 1
            self._total -= size * (not self._holders[key])


_served: ContextVar[FileSize | None] = ContextVar("file size", default=None)


def _parts(op: Operation) -> list[tuple[Hashable, int]]:
    """Return what `op` puts in the file, with the bytes of each. Ops may share a part."""
    if isinstance(elements := op.properties.get("value"), ELEMENTS):
        data, size = elements.data.data, _tensor_bytes(op.results[0])
        return [(_identity(data), _BUFFER + len(data)), (constant_key(op) or op, size)]
    return [(op, op_bytes(op))] if isinstance(op, tfl.LiteOp) and not is_tensor_source(op) else []


def constant_key(op: Operation) -> Hashable | None:
    """Return what equal constants have in common, if `op` is a plain one with no name."""
    elements = op.properties.get("value")
    is_plain = type(op) in (tfl.ConstOp, tfl.QConstOp) and isinstance(elements, ELEMENTS)
    if not is_plain or tensor_name(op.results[0]) or len(op.attributes) > 1:
        return None
    assert isinstance(elements, ELEMENTS)
    return op.results[0].type, *op.attributes.items(), _identity(elements.data.data)


def op_bytes(op: Operation) -> int:
    has_options = isinstance(op, tfl.LiteOp) and bool(op.declaration.options)
    links = 4 * (len(operands_of(op)) + len(op.results))
    return _OPERATOR + _OPTIONS * has_options + links + sum(map(_tensor_bytes, op.results))


def _tensor_bytes(x: Value) -> int:
    op, shape = x.owner, facts(x).shape or ()
    assert isinstance(op, Operation)
    stem = sum(map(len, location_names(op.location)[:1])) + len(op.name) - len("tfl") + _NUMBERING
    lengths = 4 * len(shape) * (1 if facts(x).is_static else 2)
    quantization = _QUANTIZATION + 12 * len(scales(x)) if scales(x) else 0
    return _TENSOR + len(tensor_name(x) or "x" * stem) + lengths + quantization


def _identity(data: Bytes) -> Hashable:
    """Mapped weights are told apart by their address, since reading them would page them in."""
    if isinstance(data, bytes) or len(data) <= _SMALL_BUFFER:
        return bytes(data)
    return np.frombuffer(data, np.uint8).ctypes.data, len(data)
