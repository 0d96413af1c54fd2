"""The targets whose clusters XLA compiles."""

from xtac.targets.xla.target import CPU, GPU, TPU, XlaTarget

__all__ = ["CPU", "GPU", "TPU", "XlaTarget"]
