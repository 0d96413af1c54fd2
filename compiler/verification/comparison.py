"""Running two models side by side, on as many probes as their size allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats.tflite.entries import Entry, called_entries
from xtac.compiler.runtime.children import Outcome
from xtac.compiler.verification import tolerance
from xtac.compiler.verification.changes import Change, changes_between
from xtac.compiler.verification.judge import Fault, Judge, Model, Ruling, Standard, Trial
from xtac.compiler.verification.parts import part_of
from xtac.compiler.verification.patterns import Pattern
from xtac.compiler.verification.probes import TAME, Caller, Probe, Resize
from xtac.compiler.verification.roles import Roles
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array
from xtac.targets.costs import HOST_COSTS
from xtac.targets.partitioning import operators
from xtac.targets.target import Resizing

_LEAST_CALLS = 11
"""However large the models are, they may be called this often between them."""
_FREE_WORK = 300_000
"""The estimated microseconds that may go into further calls."""
_WORK_OF_A_CALL = 500
_WORK_OF_AN_ELEMENT = 0.02
"""Making, passing and comparing an element of an input or an output."""
_MOST_FAILURES = 4
"""A model that fails so many probes first gets no more. A crash, which is slow, counts twice."""
_DISTINCT = 3
_MOST_ENTRIES = 8
"""Each entry has its models loaded again several times, so more than these are taken in parts."""

_Keys: TypeAlias = tuple[str | None, ...]


@dataclass(frozen=True)
class Attempt:
    """All that it takes to make some calls again."""

    probe: Probe
    keys: _Keys
    tame: Pattern | None
    delegates: bool


@dataclass
class Findings:
    difference: tuple[Attempt, Ruling] | None = None
    calls: int = 0
    given_calls: int = 0
    """How many calls agreed, and how many of those were on the user's inputs."""
    error: float = 0
    in_half: bool = False
    keys: dict[str | None, Attempt] = field(default_factory=dict)
    given_keys: set[str | None] = field(default_factory=set)
    """The entries that agreed on some input, with the first such attempt, and on the user's."""
    failures: dict[str | None, Outcome] = field(default_factory=dict)
    """The entries for which no seeded input could be compared, and why."""
    given_failure: str = ""
    responds: bool = True
    """Whether the inputs move every output by more than it is allowed to move."""


def spare_calls(module: ModuleOp, pairs: Sequence[tuple[Entry, Entry]]) -> float:
    """Return how many calls the free work pays for. The clock would not give the same twice."""
    functions = functions_of(module).values()
    work = sum(HOST_COSTS.of_op(op) for function in functions for op in operators(function))
    for _, entry in pairs:
        ports = *entry.inputs.values(), *entry.outputs.values()
        work += _WORK_OF_A_CALL + _WORK_OF_AN_ELEMENT * sum(port.facts.size for port in ports)
    return _FREE_WORK / work


class Comparison:
    """Two models that have the same interface. Raises `CompileError` on bad `given` arrays."""

    def __init__(
        self, first: Model, second: Model, standard: Standard, given: Mapping[str, Any] = {}
    ) -> None:
        self._first, self._second, self._standard = first, second, standard
        self._keys = tuple(called_entries(first.entries))
        self._pairs = [(first.entries[key], second.entries[key]) for key in self._keys]
        self._caller = Caller(self._pairs, Roles(first.module), given)
        self._has_state = first.has_state or second.has_state

    @cached_property
    def changes(self) -> list[Change]:
        return changes_between(self._first.module, self._second.module, self._pairs)

    @cached_property
    def spare_calls(self) -> float:
        return spare_calls(self._first.module, self._pairs)

    def run(self, probes: Sequence[Probe], *, is_brief: bool = False) -> Findings:
        """Compare them on the user's inputs and on `probes`, until they differ.

        With `is_brief`, the first probe that can be compared is enough.
        """
        found = Findings()
        if self._standard.resizing is Resizing.FIXED:
            probes = [probe for probe in probes if not probe.resize]

        def run_on(judge: Judge, own: _Keys) -> None:
            with judge:
                # Signatures may pass state to each other.
                for keys in [own] if self._has_state else [(key,) for key in own]:
                    if not found.difference:
                        each = [*self._caller.given(keys), *probes]
                        self._run_group(judge, keys, each, found, is_brief)
                found.in_half |= bool(judge.half_runs)

        if self._has_state or len(self._keys) <= _MOST_ENTRIES:
            run_on(self._judge(), self._keys)
            return found
        for start in range(0, len(self._keys), _MOST_ENTRIES):
            keys = self._keys[start : start + _MOST_ENTRIES]
            with part_of(self._first, keys) as first, part_of(self._second, keys) as second:
                pairs = [(first.entries[key], second.entries[key]) for key in keys]
                changes = cache(partial(changes_between, first.module, second.module, pairs))
                run_on(Judge(first, second, self._standard, changes), keys)
            if found.difference:
                return found
        self._confirm(found)
        return found

    def _confirm(self, found: Findings) -> None:
        """Parts are written anew, so each entry that agreed is called in the real files too."""
        alike: dict[Attempt, list[str | None]] = {}
        for key, attempt in found.keys.items():
            alike.setdefault(replace(attempt, keys=()), []).append(key)
        with self._judge() as judge:
            for attempt in (replace(x, keys=tuple(keys)) for x, keys in alike.items()):
                trial = self._trial(judge, attempt)
                if trial.wanted.error:
                    found.failures |= dict.fromkeys(attempt.keys, trial.wanted)
                    found.given_keys.difference_update(attempt.keys)
                elif (ruling := judge.rule(trial, Fault.ON_CPU)).fault:
                    found.difference = attempt, ruling
                    return

    def repeats(self, attempt: Attempt, ruling: Ruling) -> bool:
        """Say whether these two differ as two others did."""
        with self._judge() as judge:
            trial = self._trial(judge, attempt)
            return not trial.wanted.error and bool(judge.rule(trial, ruling.fault).fault)

    def _judge(self) -> Judge:
        return Judge(self._first, self._second, self._standard, lambda: self.changes)

    def _rounds(self, probe: Probe) -> int:
        """State shows in the calls that follow."""
        return 2 + (probe.is_plain and not probe.resize) if self._has_state else 1

    def _trial(self, judge: Judge, attempt: Attempt) -> Trial:
        probe = attempt.probe
        try:
            calls = self._caller.calls(probe, attempt.keys, self._rounds(probe), attempt.tame)
        except Unknown as unknown:
            return Trial(probe, (), False, *[Outcome(error=str(unknown))] * 2)
        return judge.trial(probe, calls, attempt.delegates)

    def _run_group(
        self, judge: Judge, keys: _Keys, probes: Sequence[Probe], found: Findings, is_brief: bool
    ) -> None:
        left, last = _LEAST_CALLS + self.spare_calls, None
        failures, responses = list[Outcome](), _Responses(self._standard.share)
        for probe in probes:
            if is_brief and responses.count:
                break
            growth, is_given = self._caller.growth(probe, keys), probe.sample is not None
            cost = 0 if is_given else (growth or 0) * self._rounds(probe)
            if growth is None or (2 * cost > max(left, 0) and probe.resize is not Resize.DYNAMIC):
                continue
            attempt, trial = self._first_to_run(judge, probe, keys, last)
            if trial.wanted.error and is_given:
                found.given_failure = found.given_failure or trial.wanted.error
            elif trial.wanted.error:
                failures.append(trial.wanted)
                is_lost = (
                    not responses.count and sum(1 + x.is_fatal for x in failures) >= _MOST_FAILURES
                )
                if is_lost or trial.wanted.is_late or _lacks_a_kernel(trial):
                    break
            else:
                last, half_runs = attempt, judge.half_runs
                ruling = judge.rule(trial)
                left -= cost * (2 + judge.half_runs - half_runs)
                if ruling.fault:
                    found.difference = attempt, ruling
                    return
                if ruling.error is not None:
                    found.calls += len(trial.calls)
                    found.given_calls += len(trial.calls) * is_given
                    found.keys |= {key: attempt for key in keys if key not in found.keys}
                    found.given_keys.update(keys * is_given)
                    found.error = max(found.error, ruling.error)
                    responses.add(trial)
        found.responds &= responses.are_many
        if not responses.count:
            undefined = Outcome(error="its results are undefined on every seeded input")
            found.failures |= dict.fromkeys(keys, (*failures, undefined)[0])

    def _first_to_run(
        self, judge: Judge, probe: Probe, keys: _Keys, last: Attempt | None
    ) -> tuple[Attempt, Trial]:
        """Look for a way in which the first model runs. Once there is one, keep to it."""
        # A few ops exist only in XNNPACK.
        delegates = (last.delegates,) if last else (False, True)
        tames = (last.tame,) if last and last.tame else TAME[: 1 if last else None]
        may_tame = self._caller.has_integers(keys) and probe.sample is None and not probe.resize
        tried = []
        for delegate in delegates:
            for tame in (None, *tames * may_tame):
                attempt = Attempt(
                    probe, keys, last.tame if last and probe.resize else tame, delegate
                )
                trial = self._trial(judge, attempt)
                if not trial.wanted.error or trial.wanted.is_late:
                    return attempt, trial
                tried.append((attempt, trial))
                if _lacks_a_kernel(trial):
                    break
        return tried[0]


def _lacks_a_kernel(trial: Trial) -> bool:
    return any(
        text in trial.wanted.error for text in ("unresolved custom op", "Select TensorFlow op")
    )


class _Responses:
    """Keeps a few values of each output that differ from each other."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._values: dict[tuple[str | None, str], list[Mapping[str, Array]] | None] = {}
        """The outputs of the calls that gave them. None stands for enough of them."""
        self._rounds = 0
        self.count = 0
        """The seeded probes so far."""

    def add(self, trial: Trial) -> None:
        self.count += trial.probe.sample is None
        self._rounds += not trial.probe.resize
        for call, outputs in zip(trial.calls, trial.wanted.results, strict=True):
            for name, array in outputs.items() if not trial.probe.resize else ():
                key = call.signature, name
                values = self._values.setdefault(key, [])
                if values is not None and all(self._differ(x[name], array) for x in values):
                    self._values[key] = [*values, outputs] if len(values) + 1 < _DISTINCT else None

    @property
    def are_many(self) -> bool:
        return all(x is None or len(x) >= self._rounds for x in self._values.values())

    def _differ(self, first: Array, other: Array) -> bool:
        """Wide integers are often a choice, of which a few that flip say little about the rest."""
        if first.dtype.kind in "iu" and first.itemsize > 2 and first.shape == other.shape:
            return bool(first.size and np.mean(first != other) > tolerance.INEXACT)
        return bool(tolerance.deviation(first, other, self._share).excess)
