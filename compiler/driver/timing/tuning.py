"""Choosing among the results of several pipelines by timing them on LiteRT."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.formats.tflite.entries import called_entries, entries_of
from xtac.compiler.report.record import Trial, Tuning
from xtac.compiler.runtime.children import run_once
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.probes import TAME, Caller, Probe
from xtac.compiler.verification.roles import Roles
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Declined, RuleIndex, Use
from xtac.passes.rewrites.engine.editor import Editor
from xtac.passes.tac.devices import rules_of
from xtac.passes.tac.fit_to_target import FitToTarget
from xtac.targets.ethos_u.devices import EthosU
from xtac.targets.target import Target
from xtac.targets.verdicts import PINNED, SKIP
from xtac.targets.xnnpack.target import Xnnpack

_WORKER = os.path.join(os.path.dirname(__file__), "tuning_worker.py")
_MOST_TRIALS = 24
_MOST_SITES_TRIED_APART = 4
_LEAST_SAVING = 0.02
"""Two copies of one model can differ by about this share, by where their weights lie in memory."""

Progress: TypeAlias = Callable[[str], object]
Race: TypeAlias = Callable[[Candidate, Candidate], Array]
"""Returns the microseconds of a call of each of two models: a row a round. Raises `Unknown`."""


def why_untimed(target: Target) -> str | None:
    if isinstance(target, Xnnpack):
        return None
    if isinstance(target, EthosU):
        return "it takes Vela, which the `ethos-u` extra installs"
    return f"xtac can time only xnnpack, on this machine's CPU, and not {target.name}"


class Tuner:
    """Leaving a rule out makes the search take the next best, so rules compete with each other."""

    def __init__(
        self,
        target: Target,
        build: Callable[[TacPipeline], Candidate],
        race: Race,
        progress: Progress,
    ) -> None:
        self._target, self._build, self._race, self._progress = target, build, race, progress
        self._trials: list[Trial] = []
        self._untried: list[str] = []

    def improve(self, best: Candidate, applicable: Sequence[str], deadline: float) -> Candidate:
        """Return the fastest of `best` and its alternatives, which may force `applicable` rules.

        None is begun once `time.monotonic` has reached the deadline.
        """
        tried: set[str] = set()
        self._trials = []
        next_up: list[tuple[str, TacPipeline]] = []
        while True:
            pending, next_up = [*next_up, *_alternatives(best, applicable, self._trials)], []
            untried = [pair for pair in pending if pair[0] not in tried]
            self._untried = list(dict(untried))
            if not untried or len(tried) == _MOST_TRIALS or time.monotonic() >= deadline:
                return best
            total = min(len(tried) + len(untried), _MOST_TRIALS)
            label, pipeline = untried[0]
            tried.add(label)
            self._progress(f"timing {len(tried)} of {total}: {label}")
            try:
                other = self._build(pipeline)
            except CompileError:  # It does not fit the budget.
                continue
            is_sound = len(other.ctx.diagnostics) <= len(best.ctx.diagnostics)
            if not is_sound or self._hazards(other) > self._hazards(best):
                continue
            try:
                times = self._race(other, best)
            except Unknown:  # If it is `best` that does not run, `settle` says so.
                continue
            is_kept = _is_faster(times)
            self._trials.append(Trial(label, *_typical(times), is_kept))
            stand_ins = sorted({s.rule for s in other.rewrites} - {s.rule for s in best.rewrites})
            if is_kept:
                best = other
            elif stand_ins and pipeline.force == best.pipeline.force:
                # Other rules took the place of those left out. The op as it was may beat them all.
                further = replace(pipeline, skip=(*pipeline.skip, *stand_ins))
                next_up = [(", ".join([label, *stand_ins]), further)]

    def settle(self, best: Candidate) -> tuple[Candidate, Tuning]:
        """Return `best` if it is measurably faster than the input, and else the input."""
        self._progress("timing the result against the input")
        is_input = not best.rewrites and not best.pipeline.force
        plain = (
            best if is_input else self._build(replace(best.pipeline, stop_after="0.0", force=()))
        )
        try:
            times = self._race(best, plain)
        except Unknown as unknown:
            return best, Tuning(str(unknown))
        result_us, input_us = _typical(times)
        if is_input:
            detail, result_us = "no rewrite is left, so the result is the input", input_us
        elif _is_faster(times):
            detail = "the result is faster than the input"
        elif self._hazards(plain) > self._hazards(best):
            detail = "the result is no faster, and is kept because the input fails or miscomputes"
        else:
            detail = "the rewrites were not measurably faster, so the result is the input"
            self._trials.append(Trial("no rewrite at all", input_us, result_us, True))
            best, result_us = plain, input_us
        return best, self._record(best, detail, input_us, result_us)

    def _record(self, best: Candidate, detail: str, input_us: float, result_us: float) -> Tuning:
        trials, untried = tuple(self._trials), tuple(self._untried)
        return Tuning(detail, input_us, result_us, trials, best.pipeline.force, untried)

    def _hazards(self, candidate: Candidate) -> int:
        return sum(len(placement.hazards) for placement in candidate.placed().values())


def applicable_rules(
    ctx: PassContext, module: ModuleOp, target: Target, fitting: FitToTarget
) -> list[str]:
    """Return the rules for speed that hold somewhere in the input, whatever the costs say."""
    if any(SKIP in op.attributes or PINNED in op.attributes for op in module.walk()):
        return []  # A forced rule would not spare a pinned op.
    rules = [rule for rule in rules_of(ctx, target) if rule.use is Use.SPEED]
    index = RuleIndex(r for r in rules if fitting.allows(r) and r.name not in fitting.skip)
    editor, found = Editor(ctx, limits=target.rewrite_limits), {}
    for op in list(module.walk()):
        for rule in index[op]:
            if rule.name not in found and not isinstance(editor.apply(rule, op), Declined):
                found[rule.name] = rule
                editor.undo(0)
    return list(found)


def _alternatives(
    candidate: Candidate, applicable: Sequence[str], trials: Sequence[Trial]
) -> Iterator[tuple[str, TacPipeline]]:
    """Leave out each rule in use, force each other one, and then leave out single uses."""
    pipeline = candidate.pipeline

    def without(entry: str) -> tuple[str, TacPipeline]:
        return f"without {entry}", replace(pipeline, skip=(*pipeline.skip, entry))

    sites: dict[str, dict[str, None]] = {}
    for step in candidate.rewrites:
        sites.setdefault(step.rule, {})[step.site] = None
    yield from map(without, sites)
    barred = {*sites, *(entry.partition("@")[0] for entry in pipeline.skip)}
    for rule in applicable:
        if rule not in barred:
            yield f"with {rule}", replace(pipeline, force=(*pipeline.force, rule))
    # If all the uses of a rule together do not show in the time, one of them will not.
    telling = {t.alternative for t in trials if t.time_us > (1 + _LEAST_SAVING) * t.best_us}
    for rule, used in sites.items():
        if without(rule)[0] in telling and 1 < len(used) <= _MOST_SITES_TRIED_APART:
            yield from (without(f"{rule}@{site}") for site in used)


def _is_faster(times: Array) -> bool:
    """Compare round by round, since other load on the machine slows both models alike."""
    ratios = times[:, 0] / times[:, 1]
    # In n rounds, chance alone wins n / 2, with a standard deviation of half the root of n.
    # A lone round is a count of cycles, in which there is no chance.
    is_sure = len(ratios) == 1 or np.sum(ratios < 1) > len(ratios) / 2 + np.sqrt(len(ratios))
    return bool(is_sure and np.median(ratios) < 1 - _LEAST_SAVING)


def _typical(times: Array) -> tuple[float, float]:
    second = float(np.median(times[:, 1]))
    return second * float(np.median(times[:, 0] / times[:, 1])), second


def race_on_litert(
    inputs: Mapping[str, Array], first: Candidate, second: Candidate, *, threads: int
) -> Array:
    """A `Race`, once it has the user's inputs and threads."""
    entries = entries_of(second.module)
    caller = Caller([(entry, entry) for entry in entries.values()], Roles(second.module), inputs)
    # One call for each subgraph that a caller can reach.
    keys = [*{entries[key].function: key for key in called_entries(entries)}.values()]
    given = caller.given(keys)[:1]
    with as_scratch_file(first.module) as one, as_scratch_file(second.module) as other:
        for tame in TAME:
            probe = replace(given[0], pattern=tame) if given else Probe(tame, is_plain=True)
            settings = {"models": [one, other], "bar": 1 - _LEAST_SAVING, "threads": threads}
            outcome = run_once("", caller.calls(probe, keys, 1, tame), _WORKER, **settings)
            if not outcome.error:
                return outcome.results[0]["times"]
    raise Unknown(f"the model does not run here: {outcome.error}")
