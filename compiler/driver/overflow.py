"""Which tensors leave float16's range on a device, and whether the outputs suffer from it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.formats.tflite import keys
from xtac.compiler.report.out_of_range import OutOfRange, RangeSurvey
from xtac.compiler.report.subgraphs import Subgraph
from xtac.compiler.runtime.children import Child, Outcome, one_child
from xtac.compiler.runtime.inputs import Inputs, named
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.extents import Extent, observe
from xtac.compiler.verification.half import in_float16
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.probes import Probe
from xtac.compiler.verification.tolerance import half_deviation
from xtac.dialects import tfl
from xtac.dialects.constant_ranges import constant_range
from xtac.dialects.notes import op_label
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value, facts
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.rewrites.protect.masks import is_only_compared
from xtac.passes.rewrites.protect.rescaling import TOO_LARGE, TOO_SMALL, size_of
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement
from xtac.targets.target import Answer, Verdict

FITS = "its tensors stay within the range of float16"

_HALF = Precision.FP16
_ABSORBING = (tfl.AddOp, tfl.SubOp, tfl.MaximumOp, tfl.MinimumOp, tfl.Select, tfl.Comparison)
"""Beside a larger operand of these, it is no loss that another vanishes."""


class _Run:
    def __init__(
        self,
        child: Child,
        model: Model,
        placed: Mapping[Subgraph, Placement],
        given: Mapping[str, Any],
    ) -> None:
        self._child, self._model, self._placed = child, model, placed
        self._ops = [op for p in placed.values() for op in p.verdicts if op in p.partition_of]
        self._seen = observe(child, model, given)
        self._extents = self._seen.extents
        for value in (x for op in self._ops for x in op.operands if facts(x).kind == "float32"):
            if (held := constant_range(value)) and held.is_finite:
                self._extents[value] = Extent(max(held.low, held.high, key=abs), "", 1)

    def survey(self) -> RangeSurvey:
        """List each overflow, and what vanishes only if that breaks the outputs."""
        tensors = [
            OutOfRange(
                tfl.builtin_name(op),
                index,
                op_label(op),
                subgraph,
                self._described(op),
                op is self._culprit,
            )
            for subgraph, placement in self._placed.items()
            for index, op in enumerate(placement.verdicts)
            if op in self._suspects and (op is self._culprit or self._starts_overflow(op))
        ]
        return RangeSurvey(tuple(map(str, self._seen.calls)), self._seen.failure, tuple(tensors))

    def placed(self) -> dict[Subgraph, Placement]:
        def judged(given: Placement) -> Placement:
            op = self._culprit
            if op not in given.verdicts or given.verdicts[op].answer is not Answer.TAKES:
                return given
            verdict = Verdict(Answer.MISCOMPUTES, FITS, self._described(op))
            return Placement(given.target, given.function, {**given.verdicts, op: verdict})

        return {subgraph: judged(placement) for subgraph, placement in self._placed.items()}

    @property
    def is_broken(self) -> bool:
        return self._culprit is not None

    @property
    def breaks_given(self) -> bool:
        return self.is_broken and any(probe.sample is not None for probe in self._broken)

    def sizes(self) -> tuple[str, ...]:
        def size(value: Value) -> int:
            extent = self._extents[value]
            is_mask = extent.extreme < -_HALF.largest and is_only_compared(value)
            found = size_of(extent.unmasked if is_mask else abs(extent.extreme))
            # What vanishes beside larger numbers, as an epsilon does, would overflow on others.
            return found if value in self._lost else max(found, TOO_SMALL + 1)

        def is_out(value: Value) -> bool:
            if value not in self._extents or not (self._extents[value].on or self.is_broken):
                return False
            return size(value) >= TOO_LARGE or (size(value) <= TOO_SMALL and self.is_broken)

        ops = [op for op in self._ops if any(map(is_out, (*op.operands, *op.results)))]
        near = {x for op in ops for x in (*op.operands, *op.results)}
        entries = []
        for number, function in enumerate(functions_of(self._model.module).values()):
            named = [
                (f"arg{x.index}", [x]) for x in (function.args if function.body.blocks else ())
            ]
            for name, values in (*named, *enumerate(op.results for op in operators(function))):
                if not near.isdisjoint(values):
                    most = max((size(x) for x in values if x in self._extents), default=0)
                    entries.append(f"{number}.{name}={most}")
        return tuple(entries)

    def _magnitude(self, value: Value) -> float:
        return abs(self._extents[value].extreme) if value in self._extents else 1

    def _overflows(self, value: Value) -> bool:
        return self._magnitude(value) > _HALF.largest

    def _vanishes(self, value: Value) -> bool:
        return 0 < self._magnitude(value) < _HALF.smallest

    def _starts_overflow(self, op: Operation) -> bool:
        """Say whether a result of `op` overflows, or an input or a constant that it reads."""
        given = (x for x in op.operands if x.owner not in self._suspects)
        return any(map(self._overflows, (*op.results, *given)))

    @cached_property
    def _lost(self) -> set[Value]:
        """The tensors that vanish before an op that magnifies them, and those that lead to one."""

        def magnifies(op: Operation) -> bool:
            lost = [x for x in op.operands if self._vanishes(x) and x is not getattr(op, "bias", 0)]
            is_kept = not any(map(self._vanishes, op.results))
            return bool(lost) and is_kept and not isinstance(op, _ABSORBING)

        found, pending = set[Value](), [*filter(magnifies, self._ops)]
        for op in pending:
            for value in filter(self._vanishes, set(op.operands) - found):
                found.add(value)
                near = (value.owner, *(use.operation for use in value.uses))
                pending += (other for other in near if isinstance(other, Operation))
        return found

    @cached_property
    def _suspects(self) -> dict[Operation, None]:
        """The ops that touch a tensor which is out of range and may matter, in order."""

        def is_suspect(op: Operation) -> bool:
            return any(self._overflows(x) or x in self._lost for x in (*op.operands, *op.results))

        return dict.fromkeys(filter(is_suspect, self._ops))

    @cached_property
    def _culprit(self) -> Operation | None:
        """The first suspect with which the outputs break, if they do not without any."""
        suspects = list(self._suspects)
        others = set(self._ops).difference(suspects)
        if not (suspects and self._seen.calls and self._broken) or self._breaks(others):
            return None
        counts = range(1, len(suspects))
        first = bisect_left(
            counts, True, key=lambda n: bool(self._breaks({*others, *suspects[:n]}))
        )
        return suspects[first]

    @cached_property
    def _broken(self) -> list[Probe]:
        return self._breaks(self._ops)

    @cached_property
    def _wanted(self) -> list[Outcome]:
        return list(self._outcomes(self._model.path))

    def _outcomes(self, path: str) -> Iterator[Outcome]:
        for calls in self._seen.calls.values():
            self._child.start(path, calls, state=True)
            yield self._child.outcome()

    def _breaks(self, ops: Collection[Operation]) -> list[Probe]:
        """Return the probes on which an output moves too far, with these ops in float16."""
        module = in_float16(self._model.module, set(ops))
        for attribute in (keys.METADATA, keys.ARCHIVE):  # What describes the graph is stale.
            module.attributes.pop(attribute, None)
        with as_scratch_file(module) as path:
            outcomes = list(self._outcomes(path))
        trials = zip(self._seen.calls, self._wanted, outcomes, strict=True)
        return [probe for probe, wanted, got in trials if _is_far(wanted, got)]

    def _described(self, op: Operation) -> str:
        places = [
            *(("its result", x) for x in op.results),
            *(("an operand", x) for x in op.operands),
        ]
        for is_out, verb in ((self._overflows, "reaches"), (self._vanishes, "reaches only")):
            for place, value in places:
                if is_out(value):
                    extent = self._extents[value]
                    if not extent.on:
                        return f"a constant {verb} {extent.extreme:.3g}"
                    return f"{place} {verb} {extent.extreme:.3g} on {extent.on}"
        raise AssertionError("a suspect has a tensor that is out of range")


def _is_far(wanted: Outcome, got: Outcome) -> bool:
    pairs = zip(wanted.results, got.results, strict=False)  # A run that fails shows nothing.
    return any(
        half_deviation(x, theirs[k]).excess for ours, theirs in pairs for k, x in ours.items()
    )


class Findings(NamedTuple):
    placed: Mapping[Subgraph, Placement]
    """With the op that breaks the outputs, if there is one, as one that miscomputes."""
    survey: RangeSurvey | None = None
    """None unless some op runs in float16."""
    sizes: tuple[str, ...] = ()
    """The option of `tfl-rescale`. It is empty if no tensor calls for a scale."""
    breaks_given: bool = False
    """Whether the outputs break on the user's inputs."""


def find_overflow(placed: Mapping[Subgraph, Placement], inputs: Inputs | None) -> Findings:
    """Run the model that these are the subgraphs of. Raises `CompileError` on bad `inputs`."""
    main = next(iter(placed.values()))
    module = main.function.parent_op()
    if main.target.precision is not _HALF or not any(p.partition_of for p in placed.values()):
        return Findings(placed)
    assert isinstance(module, ModuleOp)
    with ExitStack() as stack:
        child = stack.enter_context(one_child())
        try:
            path = stack.enter_context(as_scratch_file(module))
        except CompileError as error:
            return Findings(placed, RangeSurvey((), error.diagnostic.message, ()))
        run = _Run(child, Model(path, module), placed, named(inputs))
        return Findings(run.placed(), run.survey(), run.sizes(), run.breaks_given)
