"""`dense<...>` literals, bit for bit. xDSL reads a hexadecimal float in one as an integer."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ComplexType, IndexType, IntegerType
from xdsl.ir import Attribute

from xtac.compiler.formats.mlir.lexer import STRING, quote, unquote
from xtac.dialects.elements import (
    BufferAttr,
    Elements,
    dense,
    from_array,
    from_buffer,
    hex_string,
    to_array,
    to_buffer,
)
from xtac.dialects.float_text import format_float
from xtac.dialects.limits import MOST_EXPANSION
from xtac.dialects.tensors import (
    KINDS,
    XLA_KINDS,
    Array,
    Shape,
    TensorFacts,
    bits,
    numpy_dtype,
    type_facts,
)

LITERAL = re.compile(rf'<((?:[^>"]++|{STRING})*+)>')
_HELD = frozenset({*KINDS, *XLA_KINDS})
_MOST_LISTED = 100  # MLIR writes longer constants in hexadecimal.
_PART = re.compile(rf'{STRING}|[\[\](),]|[^\s\[\](),"]+')
_FLAT_LIST = re.compile(r"\[[\w.+-]++(?:, [\w.+-]++)*+\]", re.ASCII)
_FLOAT = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")


INT48 = IntegerType(48)
"""TOSA's sums of 16-bit layers. MLIR's raw data has 6 bytes for each, and xDSL's has 8."""


def is_supported(type: Attribute) -> bool:
    found = type_facts(type)
    return found.is_static and found.kind in _HELD and not found.quantization


def parse_dense(literal: str, type: Attribute) -> Elements:
    """Return the attribute for the text between the angle brackets. Raises `ValueError`."""
    found, literal = type_facts(type), literal.strip()
    if found.kind in ("resource", "variant"):
        raise ValueError(f"a dense literal cannot hold {found.element}")
    if found.kind != "string" and literal.startswith('"'):
        if not literal.startswith('"0x'):
            raise ValueError('expected a string of hexadecimal bytes, starting with "0x"')
        return from_raw(bytes.fromhex(literal[3:-1]), type)
    words, shape = _flatten(literal)
    if shape != found.shape and not (shape == () and words) and (words or found.size):
        raise ValueError(f"the literal has the shape {list(shape)}, but its type is {type}")
    if found.kind == "string":
        texts = [unquote(_quoted(word)).encode("utf-8", "surrogateescape") for word in words]
        _check_size(found, 8 + len(texts[0]) if len(texts) == 1 else 0)
        return from_array(np.resize(np.array(texts, object), found.shape or ()), "string")
    is_complex = isinstance(found.element, ComplexType)
    if len(words) != math.prod(shape) * (1 + is_complex):
        raise ValueError(f"the literal's elements are not of type {found.element}")
    element = (
        found.element.element_type if isinstance(found.element, ComplexType) else found.element
    )
    return from_raw(_encode(words, element, type_facts(element).kind), type)


def parse_raw_int48(literal: str, type: Attribute) -> Elements:
    data, size = bytes.fromhex(literal.strip()[3:-1]), type_facts(type).size
    if len(data) not in (6, 6 * size):
        raise ValueError(f"the literal has {len(data)} bytes, which do not fit {type}")
    _check_size(type_facts(type), 8)
    high = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 6), ((0, 0), (2, 0))).view("<i8")
    return dense(type, np.resize(high >> 16, size).tobytes())


def from_raw(data: bytes, type: Attribute) -> Elements:
    """Wrap MLIR's raw data: every element, or one that stands for all."""
    found = type_facts(type)
    if not data and found.size:  # LiteRT writes this for a tensor that has no buffer.
        return from_buffer(type, data)
    width = numpy_dtype(found.kind).itemsize
    if found.kind == "bool" and len(data) != found.size and len(data) == (found.size + 7) // 8:
        data = np.unpackbits(np.frombuffer(data, np.uint8), None, found.size, "little").tobytes()
    if len(data) == width and found.size != 1:
        _check_size(found, width)
        data = data * found.size if any(data) else bytes(width * found.size)
    if len(data) != width * found.size:
        raise ValueError(f"{type} needs {width * found.size} bytes; the literal has {len(data)}")
    if 0 < bits(found.kind) < 8:  # MLIR gives each a byte, and does not extend its sign.
        spare = 8 - bits(found.kind)
        data = ((np.frombuffer(data, numpy_dtype(found.kind)) << spare) >> spare).tobytes()
    return dense(type, data)


def _check_size(found: TensorFacts, width: int) -> None:
    if found.size * width > MOST_EXPANSION:
        raise ValueError(f"one value may fill at most 1 GB; this fills {found.size * width} bytes")


def _quoted(word: str) -> str:
    if not word.startswith('"'):
        raise ValueError(f"expected a string; found {word}")
    return word


def _flatten(literal: str) -> tuple[list[str], Shape]:
    """Return the elements' words, and the shape that the brackets give them."""
    if _FLAT_LIST.fullmatch(literal):
        listed = literal[1:-1].split(", ")
        return listed, (len(listed),)
    words: list[str] = []
    counts = [0]  # The items so far in each open list, under an outermost one that is implied.
    lengths: dict[int, int] = {}
    depths: set[int] = set()
    in_pair, expects_item = False, True
    for part in _PART.findall(literal):
        if (part in ",)" and expects_item) or (part not in ",)]" and not expects_item):
            raise ValueError(f"unexpected '{part}' in the literal")
        expects_item = part in ",[("
        if part == "]":
            if len(counts) == 1 or lengths.setdefault(len(counts), counts[-1]) != counts.pop():
                raise ValueError("the literal's lists are not of one length, or not balanced")
        elif part in "()":
            in_pair = part == "("
            counts[-1] += in_pair
        elif part == "[":
            counts[-1] += 1
            counts.append(0)
        elif part != ",":
            counts[-1] += not in_pair
            words.append(part)
            depths.add(len(counts))
    if len(counts) > 1 or counts[0] > 1 or depths - {len(lengths) + 1}:
        raise ValueError("the literal's lists are not nested evenly")
    return words, tuple(lengths[depth] for depth in sorted(lengths)) if literal else (0,)


def _encode(words: Sequence[str], element: Attribute, kind: str) -> bytes:
    dtype = numpy_dtype(kind)
    if isinstance(element, IntegerType | IndexType):
        numbers = [_integer(word, element) for word in words]
        return b"".join(
            (n % (1 << 8 * dtype.itemsize)).to_bytes(dtype.itemsize, "little") for n in numbers
        )
    with np.errstate(over="ignore"):
        array = np.array([_real(word) for word in words]).astype(dtype)
    patterns = array.view(f"u{dtype.itemsize}")
    for i, word in enumerate(words):
        if word.startswith("0x"):
            if int(word, 16).bit_length() > 8 * dtype.itemsize:
                raise ValueError(f"{word} has more bits than {element}")
            patterns[i] = int(word, 16)
    return array.tobytes()


def _real(word: str) -> float:
    if word.startswith("0x"):
        return 0.0
    if not _FLOAT.fullmatch(word):
        raise ValueError(f"expected a float; found {word}")
    return float(word)


def _integer(word: str, element: IntegerType | IndexType) -> int:
    if word in ("true", "false") and type_facts(element).kind == "bool":
        return word == "true"
    if not re.fullmatch(r"-?(\d{1,30}|0x[0-9a-fA-F]+)", word):
        raise ValueError(f"expected an integer; found {word}")
    number = int(word, 16 if "x" in word else 10)
    if isinstance(element, IntegerType) and element.normalized_value(number) is None:
        raise ValueError(f"{word} is out of range for {element}")
    return number & 1 if type_facts(element).kind == "bool" else number


def format_dense(elements: Elements) -> str | None:
    """Return the text between the angle brackets, or None if no literal holds the same bytes."""
    found = type_facts(elements.type)
    if found.element == INT48 and found.size > _MOST_LISTED:
        wide = np.frombuffer(elements.data.data, np.uint8).reshape(-1, 8)
        return None if (wide == wide[0]).all() else _hex(np.ascontiguousarray(wide[:, :6]))
    if not is_supported(elements.type) or found.kind in ("resource", "variant"):
        return None
    array = to_array(elements)
    data = elements.data.data
    if (
        data
        and isinstance(elements, BufferAttr)
        and to_buffer(from_array(array, found.kind)) != data
    ):
        return None
    if not array.size:
        return ""
    if not data or _is_splat(array):
        return _words(array.flat[:1], found)[0] if _is_listable(array.flat[:1]) else _hex(array)
    if found.kind != "string" and not _is_listable(array):
        return _hex(array)
    if array.size > _MOST_LISTED and found.kind not in ("string", "bool"):
        width = bits(found.kind)
        return _hex(array.view(np.uint8) & (1 << width) - 1 if 0 < width < 8 else array)
    rows = _words(array.ravel(), found)
    for length in reversed(array.shape):
        rows = [f"[{', '.join(rows[i : i + length])}]" for i in range(0, len(rows), length)]
    return rows[0]


def _hex(array: Array) -> str:
    return hex_string(array.reshape(-1).view(np.uint8).data)


def _is_listable(array: Array) -> bool:
    """A boolean's byte may be any number, and `true` would not give it back."""
    return array.dtype != bool or bool((array.view(np.uint8) <= 1).all())


def _is_splat(array: Array) -> bool:
    if array.dtype == object:
        return len(set(array.flat)) == 1
    rows = array.reshape(-1).view(np.uint8).reshape(array.size, -1)
    return bool((rows[:64] == rows[0]).all() and (rows == rows[0]).all())


def _words(flat: Array, found: TensorFacts) -> list[str]:
    element: Any = found.element
    if found.kind == "string":
        return [quote(text) for text in flat]
    if found.kind == "bool":
        return ["true" if x else "false" for x in flat]
    if isinstance(element, ComplexType):
        parts = _words(flat.view(flat.real.dtype), type_facts(element.element_type))
        return [f"({real},{imag})" for real, imag in zip(parts[::2], parts[1::2], strict=True)]
    if not isinstance(element, AnyFloat):
        return [str(x) for x in flat.tolist()]
    patterns = flat.view(f"u{flat.itemsize}").tolist()
    with np.errstate(invalid="ignore"):
        values = flat.astype(np.float64).tolist()
    return [
        format_float(value, element) if math.isfinite(value) else f"0x{pattern:X}"
        for value, pattern in zip(values, patterns, strict=True)
    ]
