"""TFLite Micro as a target: one processor, and nothing to fall back on."""

from __future__ import annotations

from xtac.targets.costs import Costs
from xtac.targets.memory.arena import ARENA
from xtac.targets.target import Resizing, Target

CORTEX_M = Costs(per_op=5.0, per_multiply=1.5e-3, per_byte=1e-2)
"""An estimate for a Cortex-M55 at 400 MHz: under two 8-bit multiplies a cycle, 4 cycles a byte."""


class Micro(Target):
    resizing = Resizing.FIXED
    memory = ARENA


TARGET = Micro(
    "micro",
    "TFLite Micro, on a microcontroller",
    stack="tflite-micro 0.dev20261023182759",
    device="microcontroller",
    costs=CORTEX_M,
    host_costs=CORTEX_M,
    rewrites=("fold-*",),
)
