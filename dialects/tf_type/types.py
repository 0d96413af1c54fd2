"""TensorFlow's element types that have no builtin counterpart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


@irdl_attr_definition
class StringType(ParametrizedAttribute, TypeAttribute):
    name = "tf_type.string"


class TypeWithSubtypes(ParametrizedAttribute, TypeAttribute):
    """An opaque handle that may say which tensors it refers to."""

    subtypes: ArrayAttr[Attribute]

    def __init__(self, subtypes: Iterable[Attribute] = ()) -> None:
        super().__init__(ArrayAttr(subtypes))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        types = parser.parse_optional_comma_separated_list(
            parser.Delimiter.ANGLE, parser.parse_type
        )
        return [ArrayAttr(types or ())]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_paramattr_parameters(self.subtypes.data)


@irdl_attr_definition(init=False)
class ResourceType(TypeWithSubtypes):
    name = "tf_type.resource"
    subtypes: ArrayAttr[Attribute]


@irdl_attr_definition(init=False)
class VariantType(TypeWithSubtypes):
    name = "tf_type.variant"
    subtypes: ArrayAttr[Attribute]
