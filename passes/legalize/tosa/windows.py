"""Where windows lie. TOSA's padding is explicit, and the last window must end with it."""

from __future__ import annotations

from collections.abc import Sequence

from xtac.dialects import tfl
from xtac.passes.legalize.tosa.emitter import Tensor


def framed(
    op: tfl.Window2D | tfl.Window3D, x: Tensor, taps: Sequence[int]
) -> tuple[Tensor, list[tfl.Sweep], list[int]]:
    """Return the part of `x` that windows read, their sweeps, and the padding of each side."""
    batch, *lengths, channels = x.shape
    axes = tfl.sweeps(op, lengths, taps)
    read = [min(n, axis.covered - axis.before) for axis, n in zip(axes, lengths, strict=True)]
    sides = [side for axis, n in zip(axes, read, strict=True) for side in axis.padding(n)]
    return x.slice([0] * len(x.shape), [batch, *read, channels]), axes, sides
