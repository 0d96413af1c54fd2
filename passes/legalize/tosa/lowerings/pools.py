"""Pooling."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects.builtin import f32, i32

from xtac.dialects import tfl
from xtac.dialects.tensors import dims
from xtac.dialects.tfl.numerics import clamp_limits
from xtac.passes.legalize.tosa.emitter import IGNORE, Emitter, Tensor
from xtac.passes.legalize.tosa.integers import activated, offset_of
from xtac.passes.legalize.tosa.lowering import lowers
from xtac.passes.legalize.tosa.windows import framed

_LARGEST = float(np.finfo(np.float32).max)


@lowers(tfl.AveragePool2DOp, tfl.MaxPool2DOp)
def pool(op: tfl.Pool, t: Emitter) -> Tensor:
    """LiteRT's maximum skips NaN. Its mean is of stored values, with ties away from a stored 0."""
    taps = op.filter_height, op.filter_width
    x, axes, sides = framed(op, t.of(op.input), taps)
    window: dict[str, Any] = {
        "kernel": taps,
        "stride": [axis.stride for axis in axes],
        "pad": sides,
    }
    if isinstance(op, tfl.MaxPool2DOp):
        y = t.make("max_pool2d", x, shape=dims(op.output), nan_mode=IGNORE, **window)
        if y.kind == "float32":  # A window of nothing but NaN gives the least float.
            low, high = np.clip(clamp_limits(op), -_LARGEST, _LARGEST)
            return y.clamp(low, high, IGNORE)
    else:
        zero, sums = t.const([-offset_of(op.input)], x.kind), f32 if "float" in x.kind else i32
        y = t.make("avg_pool2d", x, zero, zero, shape=dims(op.output), acc_type=sums, **window)
    return activated(op, y)
