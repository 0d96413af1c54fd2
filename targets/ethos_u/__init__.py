"""Arm's Ethos-U NPUs, as the Vela compiler sees them."""

# Rules are tried in the order in which they are added, and the first to fail gives the reason.
# isort: off
from xtac.targets.ethos_u import general_rules as general_rules
from xtac.targets.ethos_u import op_rules as op_rules
from xtac.targets.ethos_u import u55_rules as u55_rules
from xtac.targets.ethos_u import u85_rules as u85_rules
from xtac.targets.ethos_u import hazards as hazards

# isort: on
from xtac.targets.ethos_u.devices import U55, U65, U85

__all__ = ["U55", "U65", "U85"]
