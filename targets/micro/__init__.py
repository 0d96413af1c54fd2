"""TFLite Micro. Each module of rules adds to `TARGET` when it is imported."""

from xtac.targets.micro import refusals, wrong_results  # noqa: F401
from xtac.targets.micro.target import TARGET

__all__ = ["TARGET"]
