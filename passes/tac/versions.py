"""Giving each op the lowest version that it needs.

The ops of one kind share a code in a file, and with it the highest version among them. So one
TRANSPOSE of rank 6 makes a delegate that stops at version 4 refuse all the others.
"""

from __future__ import annotations

from xtac.dialects.construction import all_ops
from xtac.dialects.tfl.versions import VERSION, has_spare_version
from xtac.targets.placed import HARMFUL
from xtac.targets.placement import Placement
from xtac.targets.target import Answer


def lower_versions(given: Placement) -> Placement:
    """Lower the versions in a function, and return the placement that it then has.

    A version stays where it keeps an op from a device that would fail or be wrong.
    """
    target, function = given.target, given.function
    spare = [op for op in all_ops(function) if has_spare_version(op)]
    refused = [op for op in spare if target.verdict(op).answer is Answer.REFUSES]
    stored = {op: op.attributes.pop(VERSION) for op in spare}
    for op in refused:
        if target.verdict(op).answer in HARMFUL:
            op.attributes[VERSION] = stored[op]
    if not stored:
        return given
    known = {op: verdict for op, verdict in given.verdicts.items() if op not in stored}
    lowered = Placement(target, function, known)
    if len(lowered.hazards) <= len(given.hazards):
        return lowered
    for op in refused:  # What they stranded is harmful. Fitting can cure both at once.
        if target.verdict(op).answer is not Answer.REFUSES:
            op.attributes[VERSION] = stored[op]
    return Placement(target, function, known)
