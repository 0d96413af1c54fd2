"""Comparing a lowered module with LiteRT's run of the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite.entries import Entry, called_entries
from xtac.compiler.runtime.children import Call, Child, Outcome
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification import doubts, patterns, tolerance
from xtac.compiler.verification.changes import Change
from xtac.compiler.verification.comparison import spare_calls
from xtac.compiler.verification.excerpts import model_of
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.lowered import steps
from xtac.compiler.verification.lowered.running import REFERENCE_KERNELS, Machine
from xtac.compiler.verification.probes import TAME, Caller, Probe, Resize
from xtac.compiler.verification.roles import Roles
from xtac.compiler.verification.tolerance import Deviation, deviation
from xtac.compiler.verification.verifier import Verification
from xtac.dialects.construction import clone_op, ops_in
from xtac.dialects.notes import op_label
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import all_functions, functions_of, functions_reached, main_function
from xtac.dialects.tensors import Array, Value
from xtac.dialects.tfl import builtin_name
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.conversion import LoweringTarget
from xtac.targets.partitioning import operators
from xtac.targets.target import Resizing

_PROBES = (
    Probe(patterns.NOISE, is_plain=True),
    Probe(patterns.NOISE, Resize.DYNAMIC, is_plain=True),
    *map(Probe, (patterns.TENS, patterns.ZEROS, patterns.POSITIVE, patterns.NEGATIVE)),
)
"""None is near overflow, where another dialect need not do as LiteRT does."""
_LEAST_CALLS = 2
_SLOWER = 40
"""NumPy, or a reference model, takes about so many times as long as LiteRT."""

_Outputs: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True)
class Lowered:
    """`replacements` leads from the tensors of the model that was lowered to those of `module`."""

    module: ModuleOp
    replacements: Mapping[Value, Value]


@dataclass(frozen=True)
class _Trial:
    probe: Probe
    call: Call
    wanted: _Outputs


class _Differs(Exception):
    pass


class LoweredVerifier:
    """`fitted` is the model that was lowered, and `source` the input, if it has that interface.

    LiteRT's reference kernels and its fast ones round integers differently. An output is right if
    it is within the tolerance of either, for the input or for the fitted model.
    """

    def __init__(
        self,
        ctx: PassContext,
        target: LoweringTarget,
        source: Model,
        fitted: Model,
        share: float,
        child: Child,
        files: ExitStack,
    ) -> None:
        self._target, self._source, self._fitted, self._share = target, source, fitted, share
        self._child, self._files = child, files
        self._machine = Machine(ctx, target, child, files)
        models = (source,) if source is fitted else (source, fitted)
        self._ways = [(m.path, runner) for m in models for runner in (REFERENCE_KERNELS, m.runner)]
        self._errors: list[float] = []
        self._steps = 0

    def check(self, lowered: Lowered, given: Mapping[str, Any]) -> Verification:
        """Raises `CompileError` if the lowered module does not run."""
        called = called_entries(self._fitted.entries)
        pairs = [(self._source.entries[key], self._fitted.entries[key]) for key in called]
        caller = Caller(pairs, Roles(self._source.module), given)
        count = max(_LEAST_CALLS, int(spare_calls(self._source.module, pairs) / _SLOWER))
        try:
            for _, entry in pairs:
                self._check_entry(lowered, entry, [*self._trials(caller, entry, count)])
        except Unknown as unknown:
            return Verification("unverified", str(unknown))
        except _Differs as differs:
            return Verification("different", str(differs))
        calls = f"{len(self._errors)} call{'s' * (len(self._errors) > 1)}"
        how = "its runner" if self._target.runner else "its kernels"
        detail = f"{calls} on {how}" + ", each from the first state" * self._fitted.has_state
        detail += f", and {self._steps} tensors on their own" * bool(self._steps)
        return Verification("same", detail, max(self._errors))

    def _run(self, path: str, runner: str, call: Call, delegates: bool = False) -> Outcome:
        state = self._fitted.has_state
        self._child.start(path, [call], runner=runner, state=state, delegates=delegates)
        return self._child.outcome()

    def _outcomes(self, call: Call) -> Iterator[Outcome]:
        yield from (self._run(path, runner, call) for path, runner in self._ways)
        yield self._run(*self._ways[1], call, delegates=True)  # A few ops exist only in XNNPACK.

    def _trials(self, caller: Caller, entry: Entry, count: int) -> Iterator[_Trial]:
        key, why, made = (entry.signature,), "", 0
        resizes = self._target.resizing is not Resizing.FIXED
        seeded = [p for p in _PROBES if not p.resize or (resizes and caller.growth(p, key))]
        for probe in (*caller.given(key), *seeded[:count]):
            tames = TAME if probe.sample is None and caller.has_integers(key) else ()
            calls = (caller.calls(probe, key, 1, tame)[0] for tame in (None, *tames))
            for call, outcome in ((c, x) for c in calls for x in self._outcomes(c)):
                if not outcome.error:
                    made += 1
                    yield _Trial(probe, call, outcome.results[0])
                    break
                why = why or outcome.error
        if not made:
            raise Unknown(f"the input does not run here: {why}")

    def _check_entry(self, lowered: Lowered, entry: Entry, trials: Sequence[_Trial]) -> None:
        function = all_functions(lowered.module).get(entry.function.sym_name.data)
        function = function or (None if entry.subgraph else main_function(lowered.module))
        if function is None:
            raise _Differs(f"it has no function for {entry}")
        if len(entry.inputs) != len(entry.function.args):
            raise Unknown(f"{entry} does not give all the arguments of its function")
        types = function.function_type, entry.function.function_type
        if len({(len(type.inputs), len(type.outputs)) for type in types}) > 1:
            raise _Differs(f"{entry} has other numbers of inputs and outputs")
        calls = [_arguments(entry, trial.call) for trial in trials]
        results, before = self._machine.run(lowered.module, function, calls), len(self._errors)
        by_steps = partial(self._check_steps, lowered, entry, function, calls[0])
        try:
            for trial, got in zip(trials, results, strict=True):
                self._rule(trial, {name: got[x.position] for name, x in entry.outputs.items()})
        except _Differs as differs:
            try:
                by_steps(is_wrong=True)
            except _Differs as step:
                raise _Differs(f"{differs}; {step}") from None
            if self._steps and self._share < tolerance.INEXACT:
                why = "no op is wrong on its own, so --allow-inexact may let their rounding add up"
                raise _Differs(f"{differs}; {why}") from None
            raise
        is_shown = len(self._errors) > before
        if not (is_shown and self._target.runner and self._responds(trials)):
            by_steps(is_wrong=False)
        if not is_shown:
            raise Unknown("no input gives results that are defined and that rounding leaves alone")

    def _responds(self, trials: Sequence[_Trial]) -> bool:
        first, *others = (trial.wanted for trial in trials)
        return all(
            any(deviation(array, other[name], self._share).excess for other in others)
            for name, array in first.items()
        )

    def _moved(self, wanted: _Outputs, got: _Outputs) -> dict[str, Deviation]:
        return {name: _deviation(array, got[name], self._share) for name, array in wanted.items()}

    def _rule(self, trial: _Trial, got: _Outputs) -> None:
        """Record the error of a call, unless it says nothing. Raises `_Differs`."""
        moved, others = self._moved(trial.wanted, got), list[_Outputs]()
        if any(found.excess for found in moved.values()):
            others = [x.results[0] for x in self._outcomes(trial.call) if not x.error]
            for name, found in (pair for x in others for pair in self._moved(x, got).items()):
                if moved[name].excess and not found.excess:
                    moved[name] = found
        if not (off := {name: found for name, found in moved.items() if found.excess}):
            self._errors.append(max((found.error for found in moved.values()), default=0))
            return
        runner = self._fitted.runner
        if self._guarded and self._run(self._guarded, runner, trial.call).error:
            return
        outcomes = (self._run(path, runner, trial.call) for path in self._nudged)
        others += [x.results[0] for x in outcomes if not x.error]
        spreads = [self._moved(trial.wanted, other) for other in others]
        for name, found in off.items():
            if not any(x[name].excess and found.amount <= 2 * x[name].amount for x in spreads):
                raise _Differs(f"output '{name}' {found.excess}, on {trial.probe}")

    def _file(self, module: ModuleOp) -> str:
        for attribute in (keys.METADATA, keys.ARCHIVE):  # They describe the graph as it was.
            module.attributes.pop(attribute, None)
        return self._files.enter_context(as_scratch_file(module))

    @cached_property
    def _guarded(self) -> str | None:
        """A variant that raises where a result is not finite, or LiteRT leaves it undefined."""
        module = doubts.guarded(self._fitted.module, (Operation,))
        return self._file(module) if module else None

    @cached_property
    def _nudged(self) -> list[str]:
        """Variants in which each op rounds otherwise, as the lowered ones may."""
        module = self._fitted.module
        changes = (Change(f, f, operators(f), [], {}) for f in functions_of(module).values())
        errors = doubts.rounding_errors(changes)
        return [self._file(doubts.nudged(module, errors, sign)) for sign in (1, -1) if errors]

    def _check_steps(
        self,
        lowered: Lowered,
        entry: Entry,
        function: FuncOp,
        arguments: Sequence[Array],
        *,
        is_wrong: bool,
    ) -> None:
        """Raise `_Differs` for the first op that is clearly wrong on LiteRT's own operands."""
        if not (pairs := steps.comparable(entry.function, lowered.replacements)):
            return
        *ops, _ = ops_in(entry.function.body.block)
        given = entry.function.args
        model = model_of(ops, given, [*pairs], [DictionaryAttr({})] * len(given), {})
        held = {entry.function.sym_name.data, *functions_of(model)}
        others = (f for name, f in functions_reached([entry.function]).items() if name not in held)
        model.body.block.add_ops(map(clone_op, others))  # Loops and variables may need them.
        call = Call(None, {str(i): x for i, x in enumerate(arguments)})
        got: Sequence[Array] = ()
        with suppress(Unknown, CompileError):  # These variants are ours, and may not be runnable.
            outcome = self._run(self._file(model), self._fitted.runner or REFERENCE_KERNELS, call)
            wanted = [*outcome.results[0].values()] if outcome.results else []
            if wanted:
                cut = steps.cut_at(lowered.module, function, [*pairs.values()])
                (got,) = self._machine.run(*cut, [[*arguments, *wanted]])
        limit = 0 if is_wrong else max(self._share, tolerance.FLOAT_AFTER_QUANTIZED)
        for old, a, b in zip(pairs, wanted, got, strict=False) if got else ():
            found, op = _deviation(a, b, self._share), old.owner
            if a.dtype.kind == "f" and not np.isfinite(doubts.unclamped(a)).all():
                break  # What LiteRT makes of this tensor is no standard.
            if found.excess and found.error > limit and isinstance(op, Operation):
                what = f"{builtin_name(op)} '{op_label(op)}'"
                raise _Differs(f"on LiteRT's own operands, {what} {found.excess}")
            self._steps += 1


def _arguments(entry: Entry, call: Call) -> list[Array]:
    return [call.inputs[n] for n in sorted(entry.inputs, key=lambda n: entry.inputs[n].position)]


def _deviation(wanted: Array, got: Array, share: float) -> Deviation:
    return deviation(doubts.unclamped(wanted), doubts.unclamped(got.astype(wanted.dtype)), share)
