"""Rules that replace custom ops, whose kernels a plain LiteRT lacks, and their complex numbers."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.dialects.tfl import mediapipe
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.flex import flex_name
from xtac.passes.framework.rule import Declined, Outcome, rewrite


@rewrite(tfl.CustomOp)
def flex_op_is_builtins(op: tfl.CustomOp, b: Builder) -> Outcome:
    """FlexOp(xs) = the definition of TensorFlow's op, in builtins"""
    if not flex_name(op):
        return Declined("it is no Flex op")
    from xtac.passes.rewrites.formulas.flex import as_builtins

    return as_builtins(op, b)


@rewrite(tfl.CustomOp)
def mediapipe_op_is_builtins(op: tfl.CustomOp, b: Builder) -> Outcome:
    """op(xs) = what MediaPipe's kernel computes, in builtins"""
    if op.custom_code not in mediapipe.WITH_KERNELS:
        return Declined("it is none of MediaPipe's pools and warps")
    from xtac.passes.rewrites.formulas.mediapipe import as_builtins

    return as_builtins(op, b)


@rewrite(tfl.RealOp, tfl.ImagOp, tfl.ComplexAbsOp)
def complex_part_is_real_arithmetic(op: tfl.Unary, b: Builder) -> Outcome:
    """real(complex(a, b) * complex(c, d)) = a * c - b * d, and so for imag, abs and moved data"""
    if facts(op.input).kind != "complex64":
        return Declined("it is not complex64")
    from xtac.passes.rewrites.formulas.complex_values import part_of

    return part_of(op, b)
