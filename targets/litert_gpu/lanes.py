"""Faults that come from the spare lanes of a tensor.

The accelerator holds channels in fours, and fills the last four up with zeros. Elementwise kernels
compute on those too, and some later kernels multiply them by zero instead of skipping them.
"""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints
from xtac.dialects.tensors import Value, facts
from xtac.targets.litert_gpu.operands import dims, is_constant, is_real, rank
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_DIVISIONS = (tfl.DivOp, tfl.FloorDivOp, tfl.FloorModOp)
_KEEP_LANES = (
    *(tfl.Elementwise, tfl.Pool, tfl.Resize, tfl.DepthwiseConv2DOp, tfl.Reduction, tfl.CumsumOp),
    *(tfl.Padding, tfl.SliceOp, tfl.StridedSliceOp, tfl.TransposeOp, tfl.ConcatenationOp),
    *(tfl.TileOp, tfl.ReverseV2Op, tfl.SplitOp, tfl.SplitVOp),
)
_MOST_OPS_SEARCHED = 24


def _channels(value: Value) -> int:
    return dims(value)[-1] if rank(value) > 1 else 1


def _is_lifted_off_zero(value: Value) -> bool:
    """Say whether a number was added to every lane, as in x + epsilon."""
    op = value.owner.input.owner if isinstance(value.owner, tfl.SqrtOp) else value.owner
    if isinstance(op, tfl.AddOp | tfl.MaximumOp):
        return any(is_constant(x) and facts(x).size == 1 for x in op.operands)
    return isinstance(op, tfl.ExpOp | tfl.LogisticOp)


def _divides_by_zero(op: Operation) -> bool:
    if isinstance(op, _DIVISIONS):
        length = (1, *dims(op.rhs))[-1]
        is_broadcast = length == 1 and (is_constant(op.rhs) or _channels(op.output) > 1)
        return not is_broadcast and not _is_lifted_off_zero(op.rhs)
    return isinstance(op, tfl.RsqrtOp) and not _is_lifted_off_zero(op.input)


def _spoiler(value: Value) -> Operation | None:
    """Return an op that leaves infinities or NaNs in the spare lanes of `value`."""
    channels, pending = _channels(value), [value]
    for found in pending if channels % 4 else ():
        op = found.owner
        if isinstance(op, _KEEP_LANES) and _channels(found) == channels and is_real(found):
            if _divides_by_zero(op):
                return op
            if len(pending) < _MOST_OPS_SEARCHED:
                pending += [x for x in op._operands[:4] if not is_constant(x) and x not in pending]
    return None


@TARGET.requires(
    "channels that are summed after a division are a multiple of 4",
    *(tfl.Conv2DOp, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    *(tfl.SumOp, tfl.MeanOp),
    otherwise=Answer.MISCOMPUTES,
)
def spare_lanes_are_finite(op: tfl.Conv2DOp | tfl.BatchMatMulOp | tfl.Reduction) -> str | None:
    data = op.x if isinstance(op, tfl.BatchMatMulOp) else op.input
    if isinstance(op, tfl.Reduction) and (
        rank(data) < 2 or not {-1, rank(data) - 1} & set(constant_ints(op.axes) or ())
    ):
        return None
    spoiler = _spoiler(data)
    return None if spoiler is None else f"{_channels(data)} come from {tfl.builtin_name(spoiler)}"


@TARGET.requires(
    "channels that ARG_MAX searches are a multiple of 4", tfl.ArgMaxOp, otherwise=Answer.MISCOMPUTES
)
def spare_lanes_cannot_win(op: tfl.ArgMaxOp) -> str | None:
    is_last = constant_ints(op.dim) in ((-1,), (rank(op.input) - 1,)) and rank(op.input) > 1
    return f"there are {_channels(op.input)}" if is_last and _channels(op.input) % 4 else None


@TARGET.requires(
    "channels are padded with a finite number", tfl.PadV2Op, otherwise=Answer.MISCOMPUTES
)
def channel_padding_is_finite(op: tfl.PadV2Op) -> str | None:
    value = constant_array(op.constant_values)
    if value is None or not any((constant_ints(op.padding) or ())[-2:]):
        return None
    return None if np.isfinite(value).all() else f"it is {value.item()}"
