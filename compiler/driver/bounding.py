"""Finding room for the cures that fitting left out for their memory, by striping the result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.memory.budget import parse_budget
from xtac.passes.tac.cure_bounds import WITHOUT_ROOM, most_memory, need
from xtac.passes.tac.fit_to_target import FitToTarget
from xtac.targets.target import Target


def merit(candidate: Candidate) -> tuple[float, ...]:
    merits = (p.target.merit(p) for p in candidate.placed().values())
    return tuple(map(sum, zip(*merits, strict=True)))


def bounded(
    pipeline: TacPipeline,
    target: Target,
    module: ModuleOp,
    build: Callable[[TacPipeline], Candidate],
) -> Candidate:
    """Return the better of what `pipeline` gives, and of all its cures with stripes around them.

    `module` is the input.
    """
    assert target.memory
    budget = parse_budget(pipeline.max_memory) if pipeline.max_memory else 0
    lean = build(replace(pipeline, cure_memory=budget or 0))
    if budget is None or not lean.ctx.statistics.counters[f"{FitToTarget.name}/{WITHOUT_ROOM}"]:
        return lean
    given = target.memory.measure(module)
    most = budget or most_memory(given.total)
    try:
        striped = build(replace(pipeline, cure_memory=None, max_memory=str(most)))
    except CompileError:
        return lean
    fits = need(target.memory.measure(striped.module)) <= max(most, most_memory(need(given)))
    (hazards, *counts, time), (old_hazards, *old_counts, old_time) = merit(striped), merit(lean)
    is_better = hazards < old_hazards or (
        hazards == old_hazards and counts <= old_counts and time < old_time
    )
    return striped if fits and is_better else lean
