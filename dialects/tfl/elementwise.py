"""Ops that compute each element from the elements at the same place, with broadcasting.

Their kernels are in `elementwise_kernels`, and their range rules in `elementwise_ranges`.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import zip_longest
from typing import Self

from xdsl.parser import Parser
from xdsl.printer import Printer

from xtac.dialects.construction import operands_of
from xtac.dialects.semantics import Unknown, ranked_shape, shape_rules
from xtac.dialects.tensors import DYNAMIC, Shape
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.op import LiteOp, Operand, Operands, Result


class Elementwise(LiteOp):
    output = Result()


class Unary(Elementwise):
    input = Operand()


class Binary(Elementwise):
    lhs = Operand()
    rhs = Operand()


class ShortForm(LiteOp):
    """Written `tfl.add %a, %b {...} : type` when all of its types are the same."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        if parser.lexer.input.content.startswith("(", start):
            op = parser._parse_generic_operation(cls)
            assert isinstance(op, cls)
            return op
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        operands = parser.resolve_operands(names, [type] * len(names), start)
        return cls.create(operands=operands, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        types = [value.type for value in (*self.results, *self.operands)]
        if len(self.results) != 1 or types.count(types[0]) != len(types):
            printer.print_op_with_default_format(self)
            return
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.properties | self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(types[0])


class Arithmetic(Binary, ShortForm):
    fused_activation_function = o.activation()


class Comparison(Binary):
    """Its result is boolean."""


class Select(Elementwise):
    condition = Operand()
    x = Operand()
    y = Operand()


# fmt: off
class AbsOp(Unary, op="abs", table="Abs"): ...
class CeilOp(Unary, op="ceil"): ...
class ComplexAbsOp(Unary, op="complex_abs"): ...
class CosOp(Unary, op="cos", table="Cos"): ...
class EluOp(Unary, op="elu"): ...
class ExpOp(Unary, op="exp", table="Exp"): ...
class FloorOp(Unary, op="floor"): ...
class HardSwishOp(Unary, op="hard_swish", table="HardSwish"): ...
class ImagOp(Unary, op="imag"): ...
class LogOp(Unary, op="log"): ...
class LogicalNotOp(Unary, op="logical_not", table="LogicalNot"): ...
class LogisticOp(Unary, op="logistic"): ...
class NegOp(Unary, op="neg", table="Neg"): ...
class RealOp(Unary, op="real"): ...
class ReluOp(Unary, op="relu"): ...
class Relu0To1Op(Unary, op="relu_0_to_1"): ...
class Relu1Op(Unary, op="relu_n1_to_1"): ...
class Relu6Op(Unary, op="relu6"): ...
class RoundOp(Unary, op="round"): ...
class RsqrtOp(Unary, op="rsqrt"): ...
class SignOp(Unary, op="sign", table="Sign"): ...
class SinOp(Unary, op="sin"): ...
class SqrtOp(Unary, op="sqrt"): ...
class SquareOp(Unary, op="square", table="Square"): ...
class TanhOp(Unary, op="tanh"): ...
class ZerosLikeOp(Unary, op="zeros_like", table="ZerosLike"): ...

class DivOp(Arithmetic, op="div", table="Div"): ...
class MulOp(Arithmetic, op="mul", table="Mul"): ...
class Atan2Op(Binary, op="atan2", table="ATan2"): ...
class BitwiseXorOp(Binary, op="bitwise_xor", table="BitwiseXor"): ...
class FloorDivOp(Binary, ShortForm, op="floor_div", table="FloorDiv"): ...
class FloorModOp(Binary, op="floor_mod", table="FloorMod"): ...
class LogicalAndOp(Binary, ShortForm, op="logical_and", table="LogicalAnd"): ...
class LogicalOrOp(Binary, ShortForm, op="logical_or", table="LogicalOr"): ...
class MaximumOp(Binary, op="maximum", table="MaximumMinimum"): ...
class MinimumOp(Binary, op="minimum", table="MaximumMinimum"): ...
class PowOp(Binary, ShortForm, op="pow", table="Pow"): ...
class PReluOp(Binary, op="prelu"): ...
class RightShiftOp(Binary, op="right_shift", table="RightShift"): ...
class SquaredDifferenceOp(Binary, ShortForm, op="squared_difference", table="SquaredDifference"): ...  # noqa: E501

class EqualOp(Comparison, op="equal", table="Equal"): ...
class GreaterOp(Comparison, ShortForm, op="greater", table="Greater"): ...
class GreaterEqualOp(Comparison, ShortForm, op="greater_equal", table="GreaterEqual"): ...
class LessOp(Comparison, ShortForm, op="less", table="Less"): ...
class LessEqualOp(Comparison, ShortForm, op="less_equal", table="LessEqual"): ...
class NotEqualOp(Comparison, ShortForm, op="not_equal", table="NotEqual"): ...

class SelectOp(Select, op="select", table="Select"): ...
class SelectV2Op(Select, op="select_v2", table="SelectV2"): ...
# fmt: on


class AddOp(Arithmetic, op="add", table="Add"):
    pot_scale_int16 = o.boolean(True).extra()


class SubOp(Arithmetic, op="sub", table="Sub"):
    pot_scale_int16 = o.boolean(True).extra()


class AddNOp(Elementwise, op="add_n", table="AddN"):
    inputs = Operands()


class GeluOp(Unary, op="gelu", table="Gelu"):
    approximate = o.boolean().optional()


class LeakyReluOp(Unary, op="leaky_relu", table="LeakyRelu"):
    alpha = o.real()


class BucketizeOp(Unary, op="bucketize", table="Bucketize"):
    boundaries = o.many(o.real())


class CastOp(Unary, op="cast", table="Cast"):
    in_data_type = o.operand_kind()
    out_data_type = o.result_kind()


RELU_LIMITS: dict[type, tuple[float, float]] = {
    ReluOp: (0, math.inf),
    Relu6Op: (0, 6),
    Relu0To1Op: (0, 1),
    Relu1Op: (-1, 1),
}


def whole_exponent(exponent: float) -> int | None:
    """Return the whole number that POW takes a single exponent to be, if it is that near."""
    is_near = 0.5 < exponent < 1 << 31 and abs(exponent - round(exponent)) < 1e-5
    return round(exponent) if is_near else None


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """As NumPy's, with dynamic lengths."""
    result = []
    for lengths in zip_longest(*map(reversed, shapes), fillvalue=1):
        fixed = set(lengths) - {1, DYNAMIC}
        if len(fixed) > 1:
            raise Unknown(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(fixed.pop() if fixed else min(lengths))
    return tuple(reversed(result))


@shape_rules.register(Elementwise)
def _broadcast_shape(op: Elementwise) -> Shape:
    return broadcast_shapes(*map(ranked_shape, operands_of(op)))


@shape_rules.register(SelectOp)
def _select_shape(op: SelectOp) -> Shape:
    return ranked_shape(op.x)
