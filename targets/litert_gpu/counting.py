"""Indices that a model works out in floats, which the accelerator's floats would round."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.range_analysis import range_of
from xtac.dialects.tfl.whole_numbers import uncounted
from xtac.targets.litert_gpu.operands import PRECISION
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer


@TARGET.requires(
    "sums and products of whole floats that are cast to int32 are exact in the GPU's floats",
    tfl.CastOp,
    otherwise=Answer.MISCOMPUTES,
)
def whole_floats_are_counted(op: tfl.CastOp) -> str | None:
    if facts(op.output).kind != "int32":
        return None
    try:
        is_rounded = bool(uncounted(op.input, PRECISION.get()))
    except Unknown:
        return None
    return f"one can be {range_of(op.input).magnitude:g}" if is_rounded else None
