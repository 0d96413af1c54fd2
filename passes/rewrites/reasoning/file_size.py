"""The bytes that ops take in a .tflite file, estimated without writing one."""

from __future__ import annotations

from collections.abc import Hashable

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
    """Return the bytes by which the file that holds `op` may grow: by half, and by 64 kB."""
    while parent := op.parent_op():
        op = parent
    return _MARGIN * (file_bytes(op) / 2 + _FREE_GROWTH)


def file_bytes(root: Operation) -> int:
    """Constants that are equal and have no name count once, since fitting merges them."""
    total, seen = 0, set[Hashable]()
    for op in all_ops(root):
        if isinstance(elements := op.properties.get("value"), ELEMENTS):
            data, (x,) = elements.data.data, op.results
            buffer, tensor = _identity(data), constant_key(op)
            total += (_BUFFER + len(data)) * (buffer not in seen)
            total += _tensor_bytes(x) * (tensor is None or tensor not in seen)
            seen |= {buffer, tensor}
        elif isinstance(op, tfl.LiteOp) and not is_tensor_source(op):
            total += op_bytes(op)
    return total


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
