"""Where multiplying by 1 changes nothing.

LiteRT's own arithmetic and layers turn an infinity into the largest float, even with no fused
activation, while XNNPACK and GPUs keep it. So adding or dropping such an op can change a value.
"""

from __future__ import annotations

from math import inf

from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import STATE_IT

OTHER_INFINITIES = f"the new sums would treat an infinity otherwise{STATE_IT}"

_CLAMP = (tfl.Arithmetic, tfl.Convolution, tfl.FullyConnectedOp, tfl.Pool)
_HAND_ON = (
    *(tfl.Movement, tfl.Resize, tfl.MaximumOp, tfl.MinimumOp),
    *(tfl.ReluOp, tfl.LeakyReluOp, tfl.PReluOp, tfl.EluOp, tfl.GeluOp, tfl.HardSwishOp),
)
_MOST_TENSORS = 32


def is_never_infinite(b: Builder, x: Value) -> bool:
    """Say whether `x` has no infinity on the kernels that would clamp one."""
    source = x.owner
    while isinstance(source, tfl.Reshaping | tfl.TransposeOp):
        source = source.input.owner
    return isinstance(source, _CLAMP) or b.range(x).magnitude < inf


def is_finite_or_disputed(b: Builder, x: Value) -> bool:
    """Say whether any infinity in `x` comes from an op on whose result the kernels disagree."""
    values = [x]
    for value in values:
        op = value.owner
        if isinstance(op, _HAND_ON) and len(values) < _MOST_TENSORS:
            values += (y for y in op.operands if facts(y).kind == facts(x).kind)
        elif not (isinstance(op, tfl.TransposeConvOp) or is_never_infinite(b, value)):
            return False
    return True


def require_room_for_parts(b: Builder) -> None:
    """In float16, parts of a layer's sum can overflow where they cancel, or a clamp follows."""
    if b.precision is not Precision.FP32:
        raise Unknown(f"a part of the sum could overflow {b.precision.value}")
