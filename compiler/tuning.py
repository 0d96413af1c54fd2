"""Choosing among the results of several pipelines by timing them on LiteRT."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from xtac.compiler.coverage import place_main
from xtac.compiler.files import read_file, replacing
from xtac.compiler.tac_pipeline import TacPipeline
from xtac.compiler.tflite.exporter import export_tflite
from xtac.compiler.tflite.importer import import_tflite
from xtac.compiler.verification.entries import entries_of, make_calls
from xtac.compiler.verification.runtime import Call, Run
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.targets.target import Target
from xtac.targets.xnnpack.target import Xnnpack

if TYPE_CHECKING:
    from xtac.compiler.compilation import Candidate

_WORKER = os.path.join(os.path.dirname(__file__), "tuning_worker.py")
_MOST_TRIALS = 24
_MOST_SITES_TRIED_APART = 4
_LEAST_SAVING = 0.02
"""Two copies of one model can differ by about this share, by where their weights lie in memory."""
_LEAST_WINS = 0.75

Progress: TypeAlias = Callable[[str], object]
Race: TypeAlias = Callable[["Candidate", "Candidate"], Array]
"""Returns the microseconds of a call of each of two models: a row a round. Raises `Unknown`."""


@dataclass(frozen=True)
class Trial:
    """An alternative, timed in turns with the best model so far."""

    alternative: str
    time_us: float
    best_us: float
    kept: bool


@dataclass(frozen=True)
class Tuning:
    """What tuning measured. The times are None if nothing could be timed, and `detail` says why."""

    detail: str
    input_us: float | None = None
    result_us: float | None = None
    trials: tuple[Trial, ...] = ()


def why_untimed(target: Target) -> str | None:
    if isinstance(target, Xnnpack):
        return None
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

    def improve(self, best: Candidate) -> Candidate:
        """Return the fastest of `best` and its alternatives."""
        tried: set[str] = set()
        while len(tried) < _MOST_TRIALS:
            untried = [entry for entry in _skippable(best) if entry not in tried]
            if not untried:
                break
            total = min(len(tried) + len(untried), _MOST_TRIALS)
            tried.add(entry := untried[0])
            self._progress(f"timing {len(tried)} of {total}: without {entry}")
            other = self._build(replace(best.pipeline, skip=(*best.pipeline.skip, entry)))
            if other.rewrites == best.rewrites or self._hazards(other) > self._hazards(best):
                continue
            try:
                times = self._race(other, best)
            except Unknown:  # If it is `best` that does not run, `settle` says so.
                continue
            is_kept = _is_faster(times)
            self._trials.append(Trial(f"without {entry}", *_typical(times), is_kept))
            best = other if is_kept else best
        return best

    def settle(self, best: Candidate) -> tuple[Candidate, Tuning]:
        """Return `best` if it is measurably faster than the input, and else the input."""
        self._progress("timing the result against the input")
        plain = self._build(replace(best.pipeline, stop_after="0.0")) if best.rewrites else best
        try:
            times = self._race(best, plain)
        except Unknown as unknown:
            return best, Tuning(str(unknown))
        result_us, input_us = _typical(times)
        if not best.rewrites:
            detail, result_us = "no rewrite is left, so the result is the input", input_us
        elif _is_faster(times):
            detail = "the result is faster than the input"
        elif self._hazards(plain) > self._hazards(best):
            detail = "the result is no faster, and is kept because the input fails or miscomputes"
        else:
            detail = "the rewrites were not measurably faster, so the result is the input"
            self._trials.append(Trial("no rewrite at all", input_us, result_us, True))
            best, result_us = plain, input_us
        return best, Tuning(detail, input_us, result_us, tuple(self._trials))

    def _hazards(self, candidate: Candidate) -> int:
        return len(place_main(candidate.module, self._target, annotated=True).hazards)


def _skippable(candidate: Candidate) -> Iterator[str]:
    """Yield each rule in use, and then each use of the rules that have only a few."""
    sites: dict[str, dict[str, None]] = {}
    for step in candidate.rewrites:
        sites.setdefault(step.rule, {})[step.site] = None
    yield from sites
    for rule, used in sites.items():
        if 1 < len(used) <= _MOST_SITES_TRIED_APART:
            yield from (f"{rule}@{site}" for site in used)


def _is_faster(times: Array) -> bool:
    """Compare round by round, since other load on the machine slows both models alike."""
    ratios = times[:, 0] / times[:, 1]
    return bool(np.median(ratios) < 1 - _LEAST_SAVING and np.mean(ratios < 1) >= _LEAST_WINS)


def _typical(times: Array) -> tuple[float, float]:
    second = float(np.median(times[:, 1]))
    return second * float(np.median(times[:, 0] / times[:, 1])), second


def race_on_litert(
    folder: str, inputs: Mapping[str, Array], first: Candidate, second: Candidate
) -> Array:
    """A `Race`, once it has a folder to work in and the user's inputs."""
    paths = [os.path.join(folder, name) for name in ("first.tflite", "second.tflite")]
    for path, candidate in zip(paths, (first, second), strict=True):
        with replacing(path) as stream:
            export_tflite(candidate.module, stream)
    entries = entries_of(import_tflite(read_file(paths[1])))
    pairs = [(entry, entry) for entry in entries.values()]
    for positive in (False, True):
        # One call for each subgraph that a caller can reach.
        calls: dict[str, Call] = {}
        for call in make_calls(pairs, inputs, positive=positive):
            calls.setdefault(call.function, call)
        nothing = [()] * len(calls)
        worker = (_WORKER, {"models": paths})
        with Run(
            "", [*calls.values()], [0] * len(calls), nothing, delegates=True, worker=worker
        ) as run:
            outcome = run.outcome()
        if not outcome.error:
            return outcome.arrays[0, "output", "times"]
    raise Unknown(f"the model does not run here: {outcome.error}")
