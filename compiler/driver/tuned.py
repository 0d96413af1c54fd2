"""Tuning within a compilation: what is measured to be faster must also be verified."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.device.vela import vela_for
from xtac.compiler.driver.timing.settings import TuneSettings
from xtac.compiler.driver.timing.tuning import Tuner, applicable_rules, race_on_litert, why_untimed
from xtac.compiler.driver.workbench import Workbench
from xtac.compiler.report.record import Tuning
from xtac.compiler.verification.verifier import Verification
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.targets.profiles import ProfiledTarget
from xtac.targets.target import Target


def tuned(
    bench: Workbench,
    target: Target,
    candidate: Candidate,
    verification: Verification | None,
    settings: TuneSettings,
    progress: Callable[[str], object],
) -> tuple[Candidate, Verification | None, Tuning]:
    """With no `verification`, the result gets none either."""
    vela, verifies = vela_for(target), verification is not None
    deadline, threads = time.monotonic() + settings.budget, None

    def verified(candidate: Candidate) -> tuple[Candidate, Verification | None]:
        return bench.verified(candidate, target) if verifies else (candidate, None)

    if not vela and (reason := why_untimed(target)):
        return candidate, verification, Tuning(reason)
    if not (fitting := candidate.pipeline.fitting(bench.registry)):
        return candidate, verification, Tuning("the pipeline has no tfl-fit-to-target")
    if vela:
        if settings.threads:
            raise CompileError(f"--threads is for xnnpack; {target.name} is tuned by Vela's cycles")
        tuner = vela.tuner(bench.pipeline, bench.candidate, progress)
    else:
        assert isinstance(target, ProfiledTarget)
        threads = settings.threads or target.profile.threads
        race = partial(race_on_litert, bench.inputs_for(candidate), threads=threads)
        tuner = Tuner(target, bench.candidate, race, progress)
    ctx = bench.registry.context()
    plain = bench.candidate(replace(candidate.pipeline, stop_after="0.0", max_memory="")).module
    # Verification may roll a rewrite back, so the race with the input comes after it.
    for rules in (applicable_rules(ctx, plain, target, fitting), []):
        improved = tuner.improve(candidate, rules, deadline)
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
    return candidate, verification, replace(tuning, threads=threads)
