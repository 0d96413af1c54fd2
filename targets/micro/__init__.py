"""TFLite Micro. Each module of rules adds to `TARGET` when it is imported."""

from xtac.targets.micro import refusals, wrong_results  # noqa: F401
from xtac.targets.micro.target import TARGET

__all__ = ["HOST", "TARGET"]

HOST = TARGET.changed(
    rules=[rule for rule in TARGET.rules if rule.check is not wrong_results.weights_are_inside],
    _rules_by_op={},
)
"""As the host of an NPU, whose compiler lays the file out again."""
