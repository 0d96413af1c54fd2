"""Forms that the accelerator takes, and the classic delegate refuses or gets wrong.

A file is often run on both, so fitting removes these too.
"""

from __future__ import annotations

from functools import partial

from xtac.dialects import tfl
from xtac.dialects.tensors import rank
from xtac.dialects.tfl.versions import op_version
from xtac.targets.litert_gpu.operands import is_constant, shown
from xtac.targets.litert_gpu.repeats import by_form
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

NEWEST_TRANSPOSE = 4

_prefers = partial(TARGET.requires, otherwise=Answer.TAKES)


@_prefers("for the classic delegate, BATCH_MATMUL transposes no operand", tfl.BatchMatMulOp)
@by_form
def has_no_adjoint(op: tfl.BatchMatMulOp) -> str | None:
    return f"it has adj_{'x' if op.adj_x else 'y'}" if op.adj_x or op.adj_y else None


@_prefers("for the classic delegate, a constant factor is a matrix", tfl.BatchMatMulOp)
@by_form
def constant_factor_is_a_matrix(op: tfl.BatchMatMulOp) -> str | None:
    return f"it is {shown(op.y)}" if rank(op.y) != 2 and is_constant(op.y) else None


@_prefers("for the classic delegate, a constant that is joined has rank 4", tfl.ConcatenationOp)
@by_form
def joined_constants_have_rank_4(op: tfl.ConcatenationOp | tfl.PackOp) -> str | None:
    return next((f"one is {shown(x)}" for x in op.values if rank(x) < 4 and is_constant(x)), None)


@_prefers(
    f"for the classic delegate, TRANSPOSE has at most version {NEWEST_TRANSPOSE}", tfl.TransposeOp
)
@by_form
def transpose_is_old(op: tfl.TransposeOp) -> str | None:
    return f"it has {version}" if (version := op_version(op)) > NEWEST_TRANSPOSE else None
