"""`!quant.uniform`, in MLIR's three spellings."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import AnyFloat, f32, f64
from xdsl.ir import Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xtac.dialects.float_text import format_float


@dataclass(frozen=True)
class Storage:
    """The integers that hold a quantized value, and the range in use if that is narrower."""

    bits: int
    signed: bool = True
    narrowed: tuple[int, int] | None = None

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value that the integers can hold."""
        low = -(1 << self.bits - 1) if self.signed else 0
        return low, low + (1 << self.bits) - 1

    def __str__(self) -> str:
        narrowed = "<{}:{}>".format(*self.narrowed) if self.narrowed else ""
        return f"{'i' if self.signed else 'u'}{self.bits}{narrowed}"


@dataclass(frozen=True)
class Uniform:
    """real = scale * (stored - zero_point), with one pair in all or one per index of `axis`."""

    storage: Storage
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    expressed: AnyFloat = f32


@dataclass(frozen=True, eq=False)
class Blockwise:
    """One scale and zero point for each block; `blocks` lists (axis, block size).

    The arrays can be as large as weights, so they stay views of the input file.
    """

    storage: Storage
    scales: NDArray[Any]
    zero_points: NDArray[Any] | None
    blocks: tuple[tuple[int, int], ...]
    expressed: AnyFloat = f32

    @property
    def offsets(self) -> NDArray[Any]:
        """The zero points, spelled out even when they are all 0."""
        if self.zero_points is None:
            return np.broadcast_to(np.int8(0), self.scales.shape)
        return self.zero_points

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Blockwise)
            and (self.storage, self.blocks) == (other.storage, other.blocks)
            and np.array_equal(self.scales, other.scales, equal_nan=True)
            and np.array_equal(self.offsets, other.offsets)
        )

    def __hash__(self) -> int:
        return hash((self.storage, self.blocks, self.scales.shape))


@irdl_attr_definition
class QuantizedType(Data[Uniform | Blockwise], TypeAttribute):
    name = "quant.uniform"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Uniform | Blockwise:
        with parser.in_angle_brackets():
            storage = _parse_storage(parser)
            parser.parse_punctuation(":")
            expressed = parser.parse_type()
            if not isinstance(expressed, AnyFloat):
                parser.raise_error(f"the expressed type must be a float; it is {expressed}")
            if not parser.parse_optional_punctuation(":"):
                parser.parse_punctuation(",")
                scale, zero_point = _parse_pair(parser)
                return Uniform(storage, (scale,), (zero_point,), None, expressed)
            axis = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
            if axis is None:
                return _parse_blockwise(parser, storage, expressed)
            parser.parse_punctuation(",")
            pairs, shape = _parse_nested_pairs(parser)
            if len(shape) != 1:
                parser.raise_error("expected one scale for each index of the axis")
            scales, zero_points = zip(*pairs, strict=True)
            return Uniform(storage, scales, zero_points, axis, expressed)

    def print_parameter(self, printer: Printer) -> None:
        q = self.data
        if isinstance(q, Blockwise):
            blocks = ", ".join(f"{axis}:{size}" for axis, size in q.blocks)
            rest = f":{{{blocks}}}, {_nested(q.scales.tolist(), q.offsets.tolist())}"
        elif q.axis is None:
            rest = f", {_nested(q.scales[0], q.zero_points[0])}"
        else:
            rest = f":{q.axis}, {_nested(q.scales, q.zero_points)}"
        printer.print_string(f"<{q.storage}:{q.expressed}{rest}>")


def _nested(scales: Any, zero_points: Any) -> str:
    if isinstance(scales, list | tuple):
        return "{" + ",".join(map(_nested, scales, zero_points)) + "}"
    return format_float(scales, f64) + (f":{zero_points}" if zero_points else "")


def _parse_storage(parser: AttrParser) -> Storage:
    start = parser.pos
    spelled = re.fullmatch(r"(i|si|u|ui)([1-9]\d?)", parser.parse_identifier())
    if spelled is None:
        parser.raise_error("expected a storage type such as i8 or u8", start)
    storage = Storage(int(spelled[2]), not spelled[1].startswith("u"))
    if not parser.parse_optional_punctuation("<"):
        return storage
    low = parser.parse_integer()
    parser.parse_punctuation(":")
    high = parser.parse_integer()
    parser.parse_punctuation(">")
    if (low, high) == storage.limits:
        return storage
    return Storage(storage.bits, storage.signed, (low, high))


def _parse_pair(parser: AttrParser) -> tuple[float, int]:
    is_bits = parser.lexer.input.content.startswith("0x", parser.pos)
    number = parser.parse_number()
    if is_bits and not 0 <= number < 1 << 64:
        parser.raise_error("a hexadecimal scale must have at most 64 bits")
    scale = f64.unpack(int(number).to_bytes(8, "little"), 1)[0] if is_bits else float(number)
    return scale, parser.parse_integer() if parser.parse_optional_punctuation(":") else 0


def _parse_nested_pairs(parser: AttrParser) -> tuple[list[tuple[float, int]], tuple[int, ...]]:
    rows = parser.parse_optional_comma_separated_list(
        parser.Delimiter.BRACES, lambda: _parse_nested_pairs(parser)
    )
    if rows is None:
        return [_parse_pair(parser)], ()
    if len({shape for _, shape in rows}) != 1:
        parser.raise_error("the scales must form a rectangular array that is not empty")
    return [pair for pairs, _ in rows for pair in pairs], (len(rows), *rows[0][1])


def _parse_blockwise(parser: AttrParser, storage: Storage, expressed: AnyFloat) -> Blockwise:
    def block() -> tuple[int, int]:
        axis = parser.parse_integer(allow_negative=False)
        parser.parse_punctuation(":")
        return axis, parser.parse_integer(allow_negative=False)

    blocks = parser.parse_comma_separated_list(parser.Delimiter.BRACES, block)
    parser.parse_punctuation(",")
    pairs, shape = _parse_nested_pairs(parser)
    scales = np.fromiter((s for s, _ in pairs), np.float64, math.prod(shape)).reshape(shape)
    zero_points = np.array([z for _, z in pairs]).reshape(shape)
    return Blockwise(
        storage, scales, zero_points if zero_points.any() else None, tuple(blocks), expressed
    )
