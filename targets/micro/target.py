"""TFLite Micro as a target: one processor, and nothing to fall back on."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects.construction import operands_of
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.tensors import Value, facts
from xtac.targets.costs import Costs
from xtac.targets.memory.arena import ARENA
from xtac.targets.placed import Placed
from xtac.targets.target import Answer, Resizing, Target

CORTEX_M = Costs(per_op=5.0, per_multiply=1.5e-3, per_byte=1e-2)
"""An estimate for a Cortex-M55 at 400 MHz: under two 8-bit multiplies a cycle, 4 cycles a byte."""

LIMITS = RewriteLimits(largest_rank=5, most_joined=10, most_copies=10, cache_bytes=1 << 16)

_FLOAT_SLOWDOWN = 3.0
"""There are vector kernels for integers, and reference loops for the rest."""
_OF_NO_USE = """run-in-float version-* *-copy broadcasting-is-explicit same-padding-is-pad
    stride-is-* stride-folds-* *winograd* large-filter-* pad-folds-* point-filter-* groups-are-*
    fully-connected-* dequantized-weights-* weights-widen-* *bias-is-* pick-rows-first
    attention-in-blocks sparse-pool-* fuse-gelu mean-* transpose-conv-* *-in-pieces top-k-of-*
    arg-max-* *-is-table *gather-is-matrix max-pool-is-* bilinear-resize-is-* repeat-small-*
    pad-whole-rows *-outer-axes-first sum-in-float *-into-readers normalisation-centres-once
    *layers-*-one enlarging-* resize-comes-last channels-are-gathered-* softmax-divides-last
    indices-take-the-shape each-phase-* average-comes-first"""
"""These work around other devices, and keep the op that fails here or fill the arena."""


class Micro(Target):
    resizing = Resizing.FIXED
    rewrite_limits = LIMITS
    memory = ARENA
    infers_shapes = False
    only_cures = True

    def op_cost(self, op: Operation) -> float:
        is_float = bool(op.results) and facts(op.results[0]).kind.startswith("float")
        return super().op_cost(op) * (_FLOAT_SLOWDOWN if is_float else 1.0)

    def host_cost(self, op: Operation) -> float:
        return self.op_cost(op)

    def merit(self, placement: Placed) -> tuple[float, ...]:
        """Time does not count: a model that runs stays as it is, and so does its arena."""
        wrong = sum(v.answer is Answer.MISCOMPUTES for v in placement.verdicts.values())
        return len(placement.obstacles), wrong, 0.0


def weights_of(layer: Operation) -> Value:
    """Return the filter of a layer, the table of a lookup, or the first matrix of a recurrence."""
    return operands_of(layer)[1]


TARGET = Micro(
    "micro",
    "TFLite Micro, on a microcontroller",
    stack="tflite-micro 0.dev20261023182759",
    device="microcontroller",
    costs=CORTEX_M,
    host_costs=CORTEX_M,
    rewrites=("*", *(f"!{name}" for name in _OF_NO_USE.split())),
    before="tfl-spell-out-file",
)
