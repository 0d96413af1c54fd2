"""LiteRT's GPU accelerator. Each module of rules adds to `TARGET` when it is imported."""

from xtac.targets.litert_gpu import (  # noqa: F401
    arithmetic,
    common,
    counting,
    faults,
    lanes,
    layers,
    movement,
    named_ops,
    portable,
    quantized,
    values,
)
from xtac.targets.litert_gpu.target import TARGET

__all__ = ["TARGET"]
