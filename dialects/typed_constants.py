"""Constants in the short form of `arith.constant`, where xDSL does not define them."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import DenseResourceAttr
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.elements import ELEMENTS
from xtac.dialects.tfl.op import op_traits


class TypedConstant(Operation):
    """Written `dialect.constant {...} dense<...> : type`; the value gives the result's type."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        if not isinstance(value, (*ELEMENTS, DenseResourceAttr)):
            parser.raise_error("expected a dense literal")
        return cls.create(
            result_types=[value.type], properties={"value": value}, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_attribute(self.properties["value"])


class StringConstantOp(TypedConstant):
    """MLIR allows a tensor of strings here, and xDSL's own op does not."""

    name = "arith.constant"
    traits = op_traits(Pure())

    def verify_(self) -> None:
        if "value" in self.attributes:  # Older text writes properties among the attributes.
            self.properties["value"] = self.attributes.pop("value")
        value = self.properties.get("value")
        if self.operands or not isinstance(value, ELEMENTS) or (value.type,) != self.result_types:
            raise VerifyException("requires a value of the result's type")
