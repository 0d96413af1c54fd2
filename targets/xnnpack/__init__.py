"""XNNPACK, the CPU delegate that LiteRT applies by default."""

from xtac.targets.xnnpack import general, layout, mediapipe, weights
from xtac.targets.xnnpack.target import xnnpack as TARGET

__all__ = ["TARGET", "general", "layout", "mediapipe", "weights"]
