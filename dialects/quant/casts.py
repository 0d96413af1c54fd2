"""The casts between real numbers, quantized values and the integers that store them."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import ContainerType, IntegerType, TensorType
from xdsl.ir import Attribute, Operation, OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.quant.types import QuantizedType


def _element(type: Attribute) -> Attribute:
    return type.get_element_type() if isinstance(type, ContainerType) else type


class Cast(Operation):
    traits = OpTraits(lambda: (Pure(),))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(operand, parser.parse_type())]
        parser.parse_keyword("to")
        return cls.create(
            operands=operands, result_types=[parser.parse_type()], attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.operands[0])
        printer.print_op_attributes(self.attributes)
        for word, type in ((" : ", self.operands[0].type), (" to ", self.results[0].type)):
            printer.print_string(word)
            printer.print_attribute(type)

    def verify_(self) -> None:
        if (len(self.operands), len(self.results)) != (1, 1):
            raise VerifyException("requires one operand and one result")
        types = self.operands[0].type, self.results[0].type
        if len({t.get_shape() if isinstance(t, TensorType) else None for t in types}) > 1:
            raise VerifyException("requires its operand and its result to have one shape")
        if not self.goes(*map(_element, types)):
            raise VerifyException(f"cannot cast {types[0]} to {types[1]}")

    def goes(self, source: Attribute, result: Attribute) -> bool:
        raise NotImplementedError


class QuantizeCastOp(Cast):
    name = "quant.qcast"

    def goes(self, source: Attribute, result: Attribute) -> bool:
        return isinstance(result, QuantizedType) and result.data.expressed == source


class DequantizeCastOp(Cast):
    name = "quant.dcast"

    def goes(self, source: Attribute, result: Attribute) -> bool:
        return isinstance(source, QuantizedType) and source.data.expressed == result


class StorageCastOp(Cast):
    """The same bits, with or without their scales."""

    name = "quant.scast"

    def goes(self, source: Attribute, result: Attribute) -> bool:
        return any(
            isinstance(a, QuantizedType)
            and isinstance(b, IntegerType)
            and a.data.storage.bits == b.bitwidth
            for a, b in ((source, result), (result, source))
        )
