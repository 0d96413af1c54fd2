"""Constant data: attributes that hold tensors, and views of them as NumPy arrays.

An attribute's bytes may be a `memoryview` of a mapped file. Nothing here copies them.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xtac.dialects.construction import data_attribute, parametrized_attribute
from xtac.dialects.tensors import Array, bits, dtype_kind, numpy_dtype, tensor_type, type_facts

Bytes: TypeAlias = bytes | memoryview


@irdl_attr_definition
class BufferAttr(ParametrizedAttribute):
    """A tensor in .tflite's own layout, where `dense<...>` cannot hold that without a copy.

    That is so for strings, packed sub-byte integers, and buffers with bytes to spare. With no
    bytes at all, it stands for zeros.
    """

    name = "tfl.buffer"
    type: Attribute
    data: BytesAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            type = parser.parse_type()
            parser.parse_punctuation(",")
            return [type, BytesAttr(parse_hex_string(parser))]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.type)
            printer.print_string(f", {hex_string(self.data.data)}")


Elements: TypeAlias = DenseIntOrFPElementsAttr[Any] | BufferAttr
ELEMENTS = (DenseIntOrFPElementsAttr, BufferAttr)


def hex_string(data: Bytes) -> str:
    return f'"0x{data.hex().upper()}"'


def parse_hex_string(parser: AttrParser) -> bytes:
    start = parser.pos
    text = parser.parse_str_literal()
    try:
        return bytes.fromhex(text.removeprefix("0x"))
    except ValueError:
        parser.raise_error("expected a string of hexadecimal bytes", start)


def dense(type: Attribute, data: Bytes) -> DenseIntOrFPElementsAttr[Any]:
    """Wrap bytes that are known to fit `type`, one element after the other."""
    held = data_attribute(BytesAttr, data)
    return parametrized_attribute(DenseIntOrFPElementsAttr, type=type, data=held)


def from_buffer(type: Attribute, data: Bytes) -> Elements:
    """Wrap the contents of a .tflite buffer."""
    found = type_facts(type)
    if bits(found.kind) >= 8 and len(data) == found.byte_size:
        return dense(type, data)
    return BufferAttr(type, BytesAttr(cast(bytes, data)))


def to_buffer(elements: Elements) -> Bytes:
    """Return the contents that a .tflite buffer needs."""
    width = bits(type_facts(elements.type).kind)
    if isinstance(elements, BufferAttr) or width >= 8:
        return elements.data.data
    return _pack(to_array(elements), width)


def from_array(array: Array, kind: str | None = None) -> Elements:
    """Return the attribute that holds `array`, as elements of `kind` if that is given."""
    kind = kind or dtype_kind(array.dtype)
    type = tensor_type(kind, array.shape)
    if kind == "string":
        return BufferAttr(type, BytesAttr(_pack_strings(array.ravel().tolist())))
    return dense(type, array.astype(numpy_dtype(kind), copy=False).tobytes())


def to_array(elements: Elements) -> Array:
    """Return a read-only array: a view, unless the elements have to be unpacked."""
    found = type_facts(elements.type)
    data, width = elements.data.data, bits(found.kind)
    if not data:
        zero = np.array(b"" if found.kind == "string" else 0, numpy_dtype(found.kind))
        return np.broadcast_to(zero, found.shape or ())
    if found.kind == "string":
        flat = np.array(unpack_strings(data), dtype=object)
    elif isinstance(elements, BufferAttr) and width < 8:
        flat = _unpack(data, width, numpy_dtype(found.kind))[: found.size]
    else:
        flat = np.frombuffer(data, numpy_dtype(found.kind), found.size)
    return flat.reshape(found.shape or ())


def expanded(elements: Elements, type: Attribute) -> Elements:
    """Return `elements` at the size of `type`: MLIR text may give fewer, which are broadcast."""
    held, wanted = type_facts(elements.type), type_facts(type)
    if held.shape == wanted.shape or held.size == wanted.size or not wanted.is_static:
        return elements
    return from_array(np.broadcast_to(to_array(elements), wanted.shape or ()), held.kind)


def _unpack(data: Bytes, width: int, dtype: np.dtype[Any]) -> Array:
    """The first element is in the lowest bits. Shifting up, then down, extends the sign."""
    raised = np.frombuffer(data, np.uint8)[:, None] << np.arange(
        8 - width, -1, -width, dtype=np.uint8
    )
    return np.asarray(raised.view(dtype).ravel() >> (8 - width))


def _pack(array: Array, width: int) -> bytes:
    low = array.ravel().view(np.uint8) & (1 << width) - 1
    groups = np.pad(low, (0, -low.size % (8 // width))).reshape(-1, 8 // width)
    return bytes(
        np.bitwise_or.reduce(groups << np.arange(0, 8, width, dtype=np.uint8), 1).tobytes()
    )


def unpack_strings(data: Bytes) -> list[bytes]:
    """Split a string buffer: a count, the offset of each string and of the end, the text."""
    count = int.from_bytes(data[:4], "little")
    if count == 0:
        return []
    if 4 * (count + 2) > len(data):
        raise ValueError(f"a buffer of {len(data)} bytes cannot hold {count} strings")
    offsets = struct.unpack_from(f"<{count + 1}I", data, 4)
    if any(not start <= end <= len(data) for start, end in pairwise(offsets)):
        raise ValueError("a string lies outside its buffer")
    return [bytes(data[start:end]) for start, end in pairwise(offsets)]


def _pack_strings(strings: Sequence[bytes]) -> bytes:
    offsets = accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}I", len(strings), *offsets) + b"".join(strings)
