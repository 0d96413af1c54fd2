"""Compiling again with scales, if a run shows tensors that do not fit the device's float16."""

from __future__ import annotations

from dataclasses import replace

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.overflow import Findings, find_overflow
from xtac.compiler.driver.workbench import Workbench
from xtac.compiler.verification.verifier import Verification
from xtac.dialects.precision import Precision
from xtac.passes.tac.rescale import Rescale
from xtac.targets.target import Target


def rescaled(
    bench: Workbench, target: Target, candidate: Candidate, verification: Verification
) -> tuple[Candidate, Verification, Findings]:
    """Return the better of `candidate` and its scaled form.

    A scale trades one end of the range for the other. So it must keep the probes right in float16,
    unless it cures the user's inputs.
    """
    inputs = bench.inputs_for(candidate)
    found = find_overflow(candidate.placed(), inputs)
    if not found.sizes or candidate.pipeline.text is not None:
        return candidate, verification, found
    held_to = target.changed(precision=Precision.FP32) if found.breaks_given else target
    scaled = bench.candidate(replace(candidate.pipeline, sizes=found.sizes))
    scaled, checked = bench.verified(scaled, held_to)
    if Rescale.name in scaled.added_passes:
        again = find_overflow(scaled.placed(), inputs)
        if _faults(again) <= _faults(found):
            return scaled, checked, again
    return candidate, verification, found


def _faults(found: Findings) -> tuple[int, int]:
    placements = found.placed.values()
    return sum(len(p.hazards) for p in placements), sum(p.left_on_host for p in placements)
