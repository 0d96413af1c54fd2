"""The rules on elementwise ops and reductions."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import dims, facts, rank
from xtac.targets.litert_gpu.operands import (
    has_many_scales,
    is_constant,
    is_real,
    runtime_count,
    shown,
)
from xtac.targets.litert_gpu.repeats import by_form, by_form_unless, by_operands
from xtac.targets.litert_gpu.target import TARGET


@TARGET.requires("an operand is computed at run time", tfl.Binary, tfl.AddNOp, tfl.GatherOp)
@by_form
def not_all_constant(op: tfl.LiteOp) -> str | None:
    return None if runtime_count(op) else "all are constants"


@TARGET.requires("ADD_N has two operands", tfl.AddNOp)
def adds_two(op: tfl.AddNOp) -> str | None:
    return None if len(op.inputs) == 2 else f"it has {len(op.inputs)}"


@TARGET.requires("only ADD and MUL read one tensor twice", tfl.Binary)
@by_form_unless(lambda op: not isinstance(op, tfl.AddOp | tfl.MulOp))
@by_operands
def operands_differ(op: tfl.Binary) -> str | None:
    twice = op.lhs is op.rhs and not isinstance(op, tfl.AddOp | tfl.MulOp)
    return "both operands are the same tensor" if twice else None


@TARGET.requires("a scalar that is broadcast is a constant", tfl.Binary)
@by_form
def scalars_are_constant(op: tfl.Binary) -> str | None:
    if (rank(op.lhs) == 0) != (rank(op.rhs) == 0) and runtime_count(op) == 2:
        return "it is computed at run time"
    return None


@TARGET.requires("a constant of one element is float, int32 or quantized to 8 bits", tfl.Binary)
@by_form
def single_constants_convert(op: tfl.Binary) -> str | None:
    for value in (op.lhs, op.rhs):
        found = facts(value)
        if found.size == 1 and found.kind != "int32" and not is_real(value) and is_constant(value):
            return f"it is {found.kind}"
    return None


@TARGET.requires("PRELU's slope is a constant, for each channel or each element", tfl.PReluOp)
def slope_fits(op: tfl.PReluOp) -> str | None:
    x, slope = dims(op.lhs), dims(op.rhs)
    if not is_constant(op.rhs):
        return "it is computed at run time"
    channels = x[-1] if len(x) > 1 else 1
    if slope and facts(op.rhs).size == slope[-1]:
        fits = slope[-1] == channels
    else:
        image = x[1:] if len(x) == 4 else (*(1, 1, *x[1:-1])[-2:], channels)
        fits = slope in (image, (1, *image))
    return None if fits else f"it is {shown(op.rhs)}, for {shown(op.lhs)}"


@TARGET.requires("each choice of a SELECT is one number or has the result's shape", tfl.Select)
def choices_do_not_broadcast(op: tfl.Select) -> str | None:
    for value in (op.x, op.y):
        if dims(value) not in ((), (1,), dims(op.output)):
            return f"one is {shown(value)}, and the result is {shown(op.output)}"
    return None


@TARGET.requires("a constant that is dequantized has 2 to 4 dimensions", tfl.DequantizeOp)
def dequantized_constant_is_a_matrix(op: tfl.DequantizeOp) -> str | None:
    return f"it is {shown(op.input)}" if rank(op.input) < 2 and is_constant(op.input) else None


@TARGET.requires("a run-time tensor that is dequantized has a scale", tfl.DequantizeOp)
def dequantized_tensor_has_a_scale(op: tfl.DequantizeOp) -> str | None:
    found = facts(op.input)
    return None if found.quantization or is_constant(op.input) else f"it is plain {found.kind}"


@TARGET.requires("axes are int32", tfl.Reduction, tfl.ReverseV2Op, tfl.CumsumOp, tfl.ArgMaxOp)
@by_form
def axes_are_int32(op: tfl.LiteOp) -> str | None:
    kind = facts(op.operands[1]).kind
    return None if kind == "int32" else f"they are {kind}"


@TARGET.requires("a reduced tensor is not a scalar", tfl.Reduction)
@by_form
def reduces_an_axis(op: tfl.Reduction) -> str | None:
    return "it is" if rank(op.input) == 0 and facts(op.axes).size else None


@TARGET.requires(
    "constants that are read as tensors have one scale", tfl.ConcatenationOp, tfl.GatherOp
)
@by_form
def constants_have_one_scale(op: tfl.LiteOp) -> str | None:
    return "one has a scale for each channel" if any(map(has_many_scales, op.operands)) else None
