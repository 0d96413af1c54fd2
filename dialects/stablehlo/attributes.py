"""StableHLO's enumerations, dimension numbers and token."""

from __future__ import annotations

from typing import ClassVar, TypeAlias

from xdsl.ir import Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xtac.dialects.tfl.attributes import KeywordAttr

Fields: TypeAlias = tuple[tuple[str, int | tuple[int, ...]], ...]


@irdl_attr_definition
class TokenType(ParametrizedAttribute, TypeAttribute):
    name = "stablehlo.token"


@irdl_attr_definition
class ComparisonDirectionAttr(KeywordAttr):
    name = "stablehlo.comparison_direction"


@irdl_attr_definition
class ComparisonTypeAttr(KeywordAttr):
    name = "stablehlo.comparison_type"


@irdl_attr_definition
class FftTypeAttr(KeywordAttr):
    name = "stablehlo.fft_type"


@irdl_attr_definition
class PrecisionAttr(KeywordAttr):
    name = "stablehlo.precision"


@irdl_attr_definition
class RngAlgorithmAttr(KeywordAttr):
    name = "stablehlo.rng_algorithm"


class DimensionNumbers(Data[Fields]):
    """Named axes and lists of axes: `<offset_dims = [1], index_vector_dim = 2>`."""

    keyword: ClassVar[str] = ""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Fields:
        def entry(name: str) -> tuple[str, int | tuple[int, ...]]:
            parser.parse_punctuation("=")
            axes = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_integer
            )
            return name, parser.parse_integer() if axes is None else tuple(axes)

        entries = []
        with parser.in_angle_brackets():
            if cls.keyword and not parser.parse_optional_keyword(cls.keyword):
                return _layouts(parser)
            while name := parser.parse_optional_identifier():
                entries.append(entry(name))
                parser.parse_optional_punctuation(",")
        return tuple(entries)

    def print_parameter(self, printer: Printer) -> None:
        entries = (f"{k} = {v if isinstance(v, int) else list(v)}" for k, v in self.data if v != ())
        printer.print_string(f"<{self.keyword}{' ' * bool(self.keyword)}{', '.join(entries)}>")


@irdl_attr_definition
class GatherDimensions(DimensionNumbers):
    name = "stablehlo.gather"


@irdl_attr_definition
class ScatterDimensions(DimensionNumbers):
    name = "stablehlo.scatter"


@irdl_attr_definition
class DotDimensions(DimensionNumbers):
    name = "stablehlo.dot"


@irdl_attr_definition
class ConvDimensions(DimensionNumbers):
    name = "stablehlo.conv"
    keyword: ClassVar[str] = "raw"


def _layouts(parser: AttrParser) -> Fields:
    """Read a convolution's axes in their short form: `[b, 0, f]x[0, i, o]->[b, 0, f]`."""

    def axis() -> str | int:
        return parser.parse_optional_identifier() or parser.parse_integer()

    def layout(tensor: str, **letters: str) -> Fields:
        start = parser.pos
        axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, axis)
        spatial = range(len(axes) - 2)
        if set(axes) != {*letters, *spatial}:
            parser.raise_error(f"expected {' and '.join(letters)}, and numbers from 0", start)
        named = [(f"{tensor}_{name}_dimension", axes.index(x)) for x, name in letters.items()]
        return (*named, (f"{tensor}_spatial_dimensions", tuple(map(axes.index, spatial))))

    fields = layout("input", b="batch", f="feature")
    parser.parse_keyword("x")
    fields += layout("kernel", i="input_feature", o="output_feature")
    parser.parse_punctuation("->")
    return fields + layout("output", b="batch", f="feature")
