"""Naming a `tfl` op in a formula, where StableHLO's would be a detour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from xtac.dialects import tfl
from xtac.dialects.tf.kernels.tensor import INT32, Tensor, constant, current_emitter


def builtin(
    kind: type[tfl.LiteOp], operands: Sequence[Tensor], shape: Sequence[int], **options: Any
) -> Tensor:
    """The result has the element type of the first operand."""
    result = Tensor(shape, operands[0].dtype)
    return current_emitter().emit("builtin", operands, [result], {"kind": kind, **options})[0]


def take(x: Tensor, indices: ArrayLike, axis: int) -> Tensor:
    """Pick along one axis, by a constant vector."""
    at = constant(indices, INT32)
    return builtin(tfl.GatherOp, [x, at], tfl.with_length(x.shape, axis, at.size), axis=axis)
