"""The `tosa` dialect, for the generic form of any TOSA 1.x.

xDSL declares a third of the ops, as one version has them. Here an op's operands and attributes are
carried as they are, and `tosa-opt` is what validates them. What xDSL has a custom syntax for is
still read in that syntax, as xDSL's op.
"""

from __future__ import annotations

from functools import cache
from typing import Self, cast

from xdsl.dialects.tosa import TOSA as XDSL_TOSA
from xdsl.ir import Operation, OpTraits
from xdsl.parser import Parser
from xdsl.traits import IsTerminator, Pure

from xtac.dialects.open import OpenDialect

_PURE = """
    abs add apply_scale argmax arithmetic_right_shift avg_pool2d bitwise_and bitwise_not bitwise_or
    bitwise_xor cast ceil clamp clz concat const const_shape conv2d conv3d cos depthwise_conv2d
    equal erf exp fft2d floor gather greater greater_equal identity intdiv log logical_and
    logical_left_shift logical_not logical_or logical_right_shift logical_xor matmul max_pool2d
    maximum minimum mul negate pad pow reciprocal reduce_all reduce_any reduce_max reduce_min
    reduce_product reduce_sum rescale reshape resize reverse rfft2d rsqrt scatter select sigmoid sin
    slice sub table tanh tile transpose transpose_conv2d
"""
_OTHERS = "cond_if custom variable variable_read variable_write while_loop yield"


class TosaOp(Operation):
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def short_name(self) -> str:
        return self.name.removeprefix("tosa.")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        for kind in XDSL_TOSA.operations:
            if kind.name == cls.name:
                return cast(Self, kind.parse(parser))
        parser.raise_error(f"'{cls.name}' needs the generic form: pass --mlir-print-op-generic")


@cache
def op_class(name: str) -> type[TosaOp]:
    """Return the class of `tosa.NAME`."""
    traits = [Pure()] if name in _PURE.split() else [IsTerminator()] * (name == "yield")
    members = {"name": f"tosa.{name}", "traits": OpTraits(lambda: tuple(traits))}
    return type(name, (TosaOp,), members)


TOSA = OpenDialect("tosa", [*map(op_class, (_PURE + _OTHERS).split())], [*XDSL_TOSA.attributes])
