"""Whether two models differ on one probe, and whether that is the fault of the second."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Self, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite.entries import Entry, entries_of, has_state
from xtac.compiler.runtime.children import Call, Child, Outcome, two_children
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification import doubts, tolerance
from xtac.compiler.verification.changes import Change
from xtac.compiler.verification.excerpts import callees_of, has_numpy_kernel
from xtac.compiler.verification.half import device_ops, in_float16
from xtac.compiler.verification.patterns import EXTREMES, HUGE, INFINITIES
from xtac.compiler.verification.probes import Probe, Resize
from xtac.compiler.verification.tolerance import Deviation, deviation, half_deviation, is_discrete
from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.tensors import Array
from xtac.targets.target import Answer, Resizing, Target

_Output: TypeAlias = tuple[int, str]
"""The number of a call, and the name of one of its outputs."""
_Measure: TypeAlias = Callable[[Array, Array], Deviation]

_MIXED = "xtac.compiler.verification.mixed_running"
_WORSE = 4
"""New ops are blamed only if they are this many times as far off as the old ones."""
_OF_THE_FILE = (keys.METADATA, keys.ARCHIVE)
"""A variant needs neither, and what describes the graph would be stale."""
_MUST_RESIZE = {
    Resizing.FIXED: (None,),
    Resizing.DYNAMIC_AXES: (None, Resize.DYNAMIC),
    Resizing.BATCH: (None, Resize.DYNAMIC, Resize.BATCH, Resize.FIRST_BATCH),
}
_OVERFLOWING: dict[object, tuple[type[Operation], ...]] = {
    EXTREMES: (Operation,),
    INFINITIES: doubts.SUMS,
    HUGE: (tfl.SumOp, tfl.MeanOp, tfl.AveragePool2DOp),  # The squares in a normalisation.
}
"""With these patterns, a model in which such an op gives no finite number has not coped."""


@dataclass(frozen=True)
class Model:
    """A module, and a .tflite file of it."""

    path: str
    module: ModuleOp

    @cached_property
    def entries(self) -> dict[str | None, Entry]:
        return entries_of(self.module)

    @cached_property
    def has_state(self) -> bool:
        return has_state(self.module)

    @cached_property
    def numpy_ops(self) -> int:
        """How many of its custom ops NumPy has to run."""
        return sum(map(has_numpy_kernel, all_ops(self.module)))

    @cached_property
    def responses(self) -> int:
        """How many LOCAL_RESPONSE_NORMALIZATIONs it has."""
        return sum(isinstance(op, tfl.LocalResponseNormalizationOp) for op in all_ops(self.module))

    @property
    def runner(self) -> str:
        return _MIXED if self.numpy_ops else ""


@dataclass(frozen=True)
class Standard:
    """What the second model is held to."""

    share: float
    is_quantized: bool
    resizing: Resizing
    half: Target | None
    """The device, if it computes in float16."""
    names: Mapping[str, str] | None = None
    """What to call the outputs, if they are inner tensors."""
    loose: Collection[str] = ()
    """The outputs that may move by 5%."""


class Fault(Enum):
    ON_CPU = auto()
    OF_NEW_OPS = auto()
    """In float16, where the ops that they replace are right."""
    ON_DEVICE = auto()
    """In float16, with every op where the device puts it."""


@dataclass(frozen=True)
class Trial:
    """The calls of a probe, and what both models gave."""

    probe: Probe
    calls: Sequence[Call]
    delegates: bool
    wanted: Outcome
    got: Outcome


@dataclass(frozen=True)
class Ruling:
    fault: Fault | None = None
    text: str = ""
    error: float | None = 0
    """None if the first model did not cope with the probe, so that it says nothing."""


class Judge:
    """Runs two models, and the variants of them that a ruling needs. Use it as a `with` block."""

    def __init__(
        self, first: Model, second: Model, standard: Standard, changes: Callable[[], list[Change]]
    ) -> None:
        self._first, self._second, self._standard, self._changes = first, second, standard, changes
        self._variants: dict[Hashable, str | None] = {}
        self.half_runs = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._children = stack.enter_context(two_children())
            self._files = stack.enter_context(ExitStack())
            for child in self._children:
                stack.callback(child.unload)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def trial(self, probe: Probe, calls: Sequence[Call], delegates: bool) -> Trial:
        for child, model in zip(self._children, (self._first, self._second), strict=True):
            settings = {"delegates": delegates, "state": model.has_state, "runner": model.runner}
            child.start(model.path, calls, **settings)
        return Trial(probe, calls, delegates, *(_outcome(x, probe) for x in self._children))

    def rule(self, trial: Trial, only: Fault | None = None) -> Ruling:
        """Rule on a trial in which the first model ran, looking for any fault or `only` one."""
        ruling = self._on_cpu(trial) if only in (None, Fault.ON_CPU) else Ruling()
        is_open = not ruling.fault and ruling.error is not None and only is not Fault.ON_CPU
        if is_open and self._standard.half and trial.probe.in_half:
            return self._in_half(trial, self._standard.half, only) or ruling
        return ruling

    def _on_cpu(self, trial: Trial) -> Ruling:
        probe, got, standard = trial.probe, trial.got, self._standard
        # Losing a custom op is worth more than a static batch that can be resized.
        has_lost_one = self._second.numpy_ops < self._first.numpy_ops
        is_excused = standard.resizing is Resizing.BATCH and has_lost_one
        must_resize = _MUST_RESIZE[Resizing.DYNAMIC_AXES if is_excused else standard.resizing]
        if got.error and not got.is_fatal and probe.resize not in must_resize:
            return Ruling(error=None)
        moved = {}
        for output in () if got.error else _outputs(trial):
            share = tolerance.INEXACT if output[1] in standard.loose else standard.share
            measure = partial(deviation, share=share)
            moved[output] = measure(_at(trial.wanted, output), _at(got, output)), measure
        off = {output: pair for output, pair in moved.items() if pair[0].excess}
        if not (got.error or off):
            return Ruling(error=max((pair[0].error for pair in moved.values()), default=0))
        finite = _OVERFLOWING.get(probe.pattern, ())
        if has_lost_one and not probe.is_plain:
            finite += (tfl.CustomOp,)  # They keep an infinity, which LiteRT's arithmetic clamps.
        if self._second.responses < self._first.responses and not probe.is_plain:
            finite += (tfl.LocalResponseNormalizationOp,)
        guarded = self._variant(finite, partial(doubts.guarded, self._first.module, finite))
        if guarded and self._run(guarded, trial, 0).error:
            return Ruling(error=None)
        if got.error:
            return Ruling(Fault.ON_CPU, f"the second model does not run on {probe}: {got.error}")
        for output, (found, measure) in off.items():
            is_held = probe.is_plain and output[1] not in standard.loose
            may_waver = not is_held or is_discrete(_at(trial.wanted, output))
            if not (may_waver and self._wavers(trial, output, found, measure, in_half=False)):
                return Ruling(Fault.ON_CPU, self._describe(trial, output, found), found.error)
        return Ruling(error=None)

    def _wavers(
        self, trial: Trial, output: _Output, found: Deviation, measure: _Measure, *, in_half: bool
    ) -> bool:
        """Say whether rounding alone moves the first model too far, and about as far as this."""

        def nudged(sign: int) -> ModuleOp | None:
            module = self._first.module
            errors = (
                doubts.half_errors(module) if in_half else doubts.rounding_errors(self._changes())
            )
            return doubts.nudged(module, errors, sign) if errors else None

        for sign in (1, -1):
            if path := self._variant((in_half, sign), partial(nudged, sign)):
                outcome = self._run(path, trial, 0)
                own = (
                    None
                    if outcome.error
                    else measure(_at(trial.wanted, output), _at(outcome, output))
                )
                if own and own.excess and found.amount <= 2 * own.amount:
                    return True
        return False

    def _in_half(self, trial: Trial, device: Target, only: Fault | None) -> Ruling | None:
        def run(side: int, fault: Fault) -> Outcome:
            path = self._variant((side, fault), partial(self._halved, device, side, fault))
            self.half_runs += bool(path)
            return self._run(path, trial, side) if path else (trial.wanted, trial.got)[side]

        # If the whole result is right on the device, its new ops need no look of their own.
        on_device = None if only is Fault.OF_NEW_OPS else run(1, Fault.ON_DEVICE)
        if on_device and _is_close(trial, on_device):
            return None
        if only is not Fault.ON_DEVICE and not _is_close(trial, got := run(1, Fault.OF_NEW_OPS)):
            text = self._break(trial, run(0, Fault.OF_NEW_OPS), got, is_like_for_like=True)
            if text:
                return Ruling(Fault.OF_NEW_OPS, f"in float16, {text}", None)
        if not (on_device and trial.probe.is_plain):
            return None
        text = self._break(trial, run(0, Fault.ON_DEVICE), on_device)
        return Ruling(Fault.ON_DEVICE, f"in float16, {text}", None) if text else None

    def _break(
        self, trial: Trial, before: Outcome, after: Outcome, *, is_like_for_like: bool = False
    ) -> str | None:
        """Describe an output that float16 spares in the first model, and breaks in the second."""
        if before.error or after.error:
            return None if before.error else f"it does not run on {trial.probe}: {after.error}"
        for output in _outputs(trial):
            wanted, old = _at(trial.wanted, output), _at(before, output)
            measure = partial(
                half_deviation, exact=is_like_for_like and np.array_equal(wanted, old)
            )
            had, found = measure(wanted, old), measure(wanted, _at(after, output))
            if (
                had.excess
                or not found.excess
                or found.amount <= _WORSE * had.amount * is_like_for_like
            ):
                continue
            # A choice or a quantized step that flips can move all that follows it.
            may_waver = (
                is_discrete(wanted) or self._standard.is_quantized or not trial.probe.is_plain
            )
            if not (may_waver and self._wavers(trial, output, found, measure, in_half=True)):
                return self._describe(trial, output, found)
        return None

    def _halved(self, device: Target, side: int, fault: Fault) -> ModuleOp | None:
        module = (self._first, self._second)[side].module
        if fault is Fault.ON_DEVICE:
            ops = device_ops(module, device)
        elif side:
            new = (op for change in self._changes() for op in change.new)
            ops = {op for op in new if device.verdict(op).answer is not Answer.REFUSES}
        else:
            old = [op for change in self._changes() for op in change.old]
            # What a composite decomposes into is the model's own.
            ops = {*old, *(x for op in old for f in callees_of(op) for x in all_ops(f))}
        return in_float16(module, ops) if ops else None

    def _variant(self, key: Hashable, make: Callable[[], ModuleOp | None]) -> str | None:
        if key not in self._variants:
            self._variants[key] = None
            if module := make():
                for attribute in _OF_THE_FILE:
                    module.attributes.pop(attribute, None)
                self._variants[key] = self._files.enter_context(as_scratch_file(module))
        return self._variants[key]

    def _run(self, path: str, trial: Trial, side: int) -> Outcome:
        child, runner = self._children[side], (self._first, self._second)[side].runner
        child.start(path, trial.calls, delegates=trial.delegates, state=True, runner=runner)
        return _outcome(child, trial.probe)

    def _describe(self, trial: Trial, output: _Output, found: Deviation) -> str:
        signature, names = trial.calls[output[0]].signature, self._standard.names
        what = f"tensor '{names[output[1]]}'" if names else f"output '{output[1]}'"
        what += f" of '{signature}'" * bool(signature)
        return f"{what} {found.excess}, on {trial.probe}"


def _outcome(child: Child, probe: Probe) -> Outcome:
    outcome = child.outcome()
    if probe.pattern is not INFINITIES:
        return outcome
    results = [{k: doubts.unclamped(x) for k, x in each.items()} for each in outcome.results]
    return replace(outcome, results=results)


def _outputs(trial: Trial) -> Iterator[_Output]:
    return ((n, name) for n, outputs in enumerate(trial.wanted.results) for name in outputs)


def _at(outcome: Outcome, output: _Output) -> Array:
    return outcome.results[output[0]][output[1]]


def _is_close(trial: Trial, got: Outcome) -> bool:
    return not got.error and not any(
        half_deviation(_at(trial.wanted, output), _at(got, output), exact=True).excess
        for output in _outputs(trial)
    )
