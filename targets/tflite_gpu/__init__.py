"""The classic GPU delegate. Each module of rules adds to `TARGET` when it is imported.

The rules were read from the delegate's source, and not confirmed by running it.
"""

from xtac.targets.tflite_gpu import failures, refusals, wrong_results  # noqa: F401
from xtac.targets.tflite_gpu.target import TARGET

__all__ = ["TARGET"]
