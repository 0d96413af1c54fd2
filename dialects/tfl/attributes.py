"""The attributes of the `tfl` dialect, in LiteRT's spellings."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Data, OpaqueSyntaxAttribute, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xtac.dialects.elements import Bytes, hex_string, parse_hex_string


class KeywordAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    """A member of an enumeration, written `#dialect<name MEMBER>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class MirrorPadModeAttr(KeywordAttr):
    name = "tfl.mirror_pad_attr"


@irdl_attr_definition
class LSTMKernelTypeAttr(KeywordAttr):
    name = "tfl.lstm_kernel_type_attr"


@irdl_attr_definition
class ConstBytesAttr(Data[Bytes], OpaqueSyntaxAttribute):
    name = "tfl.const_bytes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Bytes:
        parser.parse_punctuation(":")
        return parse_hex_string(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f" : {hex_string(self.data)}")


@dataclass(frozen=True)
class SparseAxis:
    """One level of a sparse tensor: "DENSE" with a size, or "SPARSE_CSR" with its indices."""

    format: str
    dense_size: int
    segments: tuple[int, ...]
    indices: tuple[int, ...]


@dataclass(frozen=True)
class Sparsity:
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    axes: tuple[SparseAxis, ...]


@irdl_attr_definition
class SparsityAttr(Data[Sparsity]):
    name = "tfl.sparsity_parameter"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Sparsity:
        def key(name: str) -> None:
            parser.parse_optional_punctuation(",")
            parser.parse_keyword(name)
            parser.parse_punctuation("=")

        def integers(name: str) -> tuple[int, ...]:
            key(name)
            square = parser.Delimiter.SQUARE
            return tuple(parser.parse_comma_separated_list(square, parser.parse_integer))

        def axis() -> SparseAxis:
            with parser.in_angle_brackets():
                key("format")
                format = parser.parse_keyword_in(("DENSE", "SPARSE_CSR"))
                key("dense_size")
                size = parser.parse_integer()
                return SparseAxis(format, size, integers("segments"), integers("indices"))

        with parser.in_angle_brackets():
            order, block_map = integers("traversal_order"), integers("block_map")
            key("dim_metadata")
            axes = parser.parse_comma_separated_list(parser.Delimiter.NONE, axis)
        return Sparsity(order, block_map, tuple(axes))

    def print_parameter(self, printer: Printer) -> None:
        axes = ", ".join(
            f"<format = {axis.format}, dense_size = {axis.dense_size}, "
            f"segments = {list(axis.segments)}, indices = {list(axis.indices)}>"
            for axis in self.data.axes
        )
        printer.print_string(
            f"<traversal_order = {list(self.data.traversal_order)}, "
            f"block_map = {list(self.data.block_map)}, dim_metadata = {axes}>"
        )
