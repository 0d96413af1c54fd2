"""Compiling again with scales, if a run shows tensors that do not fit the device's float16."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from xtac.compiler.driver.overflow import Findings, find_overflow
from xtac.compiler.driver.tac_pipeline import Candidate, TacPipeline
from xtac.compiler.runtime.inputs import Inputs
from xtac.compiler.verification.verifier import Verification
from xtac.passes.tac.rescale import Rescale


def rescaled(
    candidate: Candidate,
    verification: Verification,
    build: Callable[[TacPipeline, bool], tuple[Candidate, Verification]],
    inputs: Inputs | None,
) -> tuple[Candidate, Verification, Findings]:
    """Return the better of `candidate` and its scaled form.

    `build` also verifies, and in float16 too unless it is told otherwise. A scale trades one end
    of the range for the other, so it must keep the probes right, unless it cures the user's inputs.
    """
    found = find_overflow(candidate.placed(), inputs)
    if not found.sizes or candidate.pipeline.text is not None:
        return candidate, verification, found
    scaled, checked = build(replace(candidate.pipeline, sizes=found.sizes), not found.breaks_given)
    if Rescale.name in scaled.added_passes:
        again = find_overflow(scaled.placed(), inputs)
        if _faults(again) <= _faults(found):
            return scaled, checked, again
    return candidate, verification, found


def _faults(found: Findings) -> tuple[int, int]:
    placements = found.placed.values()
    return sum(len(p.hazards) for p in placements), sum(p.left_on_host for p in placements)
