"""TensorFlow's attributes that have no builtin counterpart."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import DictionaryAttr, SymbolRefAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


@irdl_attr_definition
class ShapeAttr(Data[tuple[int, ...] | None]):
    """`<2x?>` holds (2, -1), `<>` holds (), and `<*>`, an unknown rank, holds None."""

    name = "tf_type.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...] | None:
        parser.parse_punctuation("<")
        if parser.parse_optional_punctuation("*"):
            parser.parse_punctuation(">")
            return None
        lengths: list[int] = []
        while not parser.parse_optional_punctuation(">"):
            if lengths:
                parser.parse_shape_delimiter()
            lengths.append(max(parser.parse_shape_dimension(), -1))
        return tuple(lengths)

    def print_parameter(self, printer: Printer) -> None:
        lengths = "*" if self.data is None else ("?" if n < 0 else str(n) for n in self.data)
        printer.print_string(f"<{'x'.join(lengths)}>")


@irdl_attr_definition
class FuncAttr(ParametrizedAttribute):
    """A function, with the attributes that it is instantiated with."""

    name = "tf_type.func"
    symbol: Attribute
    attributes: DictionaryAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            start, symbol = parser.pos, parser.parse_attribute()
            if not isinstance(symbol, SymbolRefAttr) and str(symbol) != '""':
                parser.raise_error("expected a function, as in @name", start)
            parser.parse_punctuation(",")
            return [symbol, parser.parse_attribute()]
