"""A dialect plugin: one op of our own, with a rewrite that lowers it to `tfl`."""

from xdsl.dialects.builtin import FloatAttr, TensorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xtac.compiler import DialectRegistry
from xtac.dialects import tfl
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites import rewrite


@irdl_op_definition
class GainOp(IRDLOperation):
    name = "signal.gain"

    input = operand_def(TensorType.constr(f32))
    output = result_def(TensorType.constr(f32))
    decibels = prop_def(FloatAttr)

    traits = traits_def(Pure())
    assembly_format = "$input `by` $decibels attr-dict `:` type($input) `->` type($output)"

    def verify_(self) -> None:
        if self.input.type != self.output.type:
            raise VerifyException("requires its operand and its result to have one type")


@rewrite(GainOp)
def gain_is_product(op: GainOp, b: Builder) -> Value:
    """gain(x, d) = x * 10 ** (d / 20)"""
    return b.op(tfl.MulOp, op.input, b.constant(10 ** (op.decibels.value.data / 20)))


def xtac_init_plugin(registry: DialectRegistry) -> None:
    registry.add_dialect(Dialect("signal", [GainOp]))
    registry.add_rewrite(gain_is_product)
    registry.add_pipeline("lower-signal", "tfl-apply-rewrites{rules=gain-is-product}")
