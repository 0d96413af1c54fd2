"""Tuning within a compilation: what is measured to be faster must also be verified."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.device.vela import vela_for
from xtac.compiler.driver.timing.tuning import Tuner, applicable_rules, race_on_litert, why_untimed
from xtac.compiler.driver.workbench import Workbench
from xtac.compiler.report.record import Tuning
from xtac.compiler.verification.verifier import Verification
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.targets.target import Target


def tuned(
    bench: Workbench,
    target: Target,
    candidate: Candidate,
    verification: Verification | None,
    progress: Callable[[str], object],
) -> tuple[Candidate, Verification | None, Tuning]:
    """With no `verification`, the result gets none either."""
    vela, verifies = vela_for(target), verification is not None

    def verified(candidate: Candidate) -> tuple[Candidate, Verification | None]:
        return bench.verified(candidate, target) if verifies else (candidate, None)

    if not vela and (reason := why_untimed(target)):
        return candidate, verification, Tuning(reason)
    if not (fitting := candidate.pipeline.fitting(bench.registry)):
        return candidate, verification, Tuning("the pipeline has no tfl-fit-to-target")
    if vela:
        tuner = vela.tuner(bench.pipeline, bench.candidate, progress)
    else:
        race = partial(race_on_litert, bench.inputs_for(candidate))
        tuner = Tuner(target, bench.candidate, race, progress)
    ctx = bench.registry.context()
    plain = bench.candidate(replace(candidate.pipeline, stop_after="0.0", max_memory="")).module
    # Verification may roll a rewrite back, so the race with the input comes after it.
    for rules in (applicable_rules(ctx, plain, target, fitting), []):
        improved = tuner.improve(candidate, rules)
        try:
            if improved is not candidate:
                candidate, verification = verified(improved)
            break
        except CompileError:  # Rolling back does not reach a forced rule.
            if not improved.pipeline.force:
                raise
            forced = ", ".join(improved.pipeline.force)
            message = f"tuned again without forcing {forced}, which changed the results"
            bench.notices.append(Diagnostic("warning", message))
    settled, tuning = tuner.settle(candidate)
    if settled is not candidate:
        candidate, verification = verified(settled)
    return candidate, verification, tuning
