"""What the accelerator accepts, and then fails on or computes wrongly."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints
from xtac.targets.litert_gpu.operands import rank
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_WRONG = Answer.MISCOMPUTES


@TARGET.requires("a rank-3 tensor is not padded on its first axis", tfl.Padding, otherwise=_WRONG)
def first_of_three_is_not_padded(op: tfl.Padding) -> str | None:
    first = (constant_ints(op.padding) or ())[:2]
    return f"it is padded by {list(first)}" if rank(op.input) == 3 and any(first) else None
