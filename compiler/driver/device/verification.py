"""Whether the accelerator does with a model what its target predicts, and what the CPU does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.driver.device.culprits import first_on_loading, first_on_running, regions_of
from xtac.compiler.driver.device.reference import Expected, Reference
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report.coverage import coverage_of
from xtac.compiler.report.record import Culprit, DeviceVerification
from xtac.compiler.report.subgraphs import Subgraph
from xtac.compiler.runtime.accelerator import Accelerator, DeviceRun, accelerator
from xtac.compiler.runtime.children import Outcome, two_children
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.judge import Model
from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.notes import op_label
from xtac.dialects.tensors import Array, Value
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.placement import Placement
from xtac.targets.target import Target


@contextmanager
def device_of(target: Target, registry: DialectRegistry) -> Iterator[Accelerator]:
    """Yield the stack that `target` describes. Raises `CompileError` if it cannot run here."""
    if target.stack != registry.targets["litert-gpu"].stack:
        raise CompileError(
            f"--verify-on-device runs LiteRT's GPU accelerator, which is litert-gpu; "
            f"the target is {target.name}"
        )
    with accelerator(target.precision) as gpu:
        yield gpu


def verify_on_device(
    gpu: Accelerator, placed: Mapping[Subgraph, Placement], given: Mapping[str, Any]
) -> DeviceVerification:
    """`placed` is the prediction for a model. Raises `CompileError` on bad `given` arrays."""
    module = next(iter(placed.values())).function.parent_op()
    assert isinstance(module, ModuleOp)
    with two_children(), as_scratch_file(module) as path:
        return _Check(gpu, Model(path, module), placed, given).run()


class _Check:
    def __init__(
        self,
        gpu: Accelerator,
        model: Model,
        placed: Mapping[Subgraph, Placement],
        given: Mapping[str, Any],
    ) -> None:
        self._gpu, self._model, self._placed = gpu, model, placed
        self._reference = Reference(model, gpu.precision, given)

    def run(self) -> DeviceVerification:
        seeded = self._reference.seeded
        first = self._gpu.run(self._model.path, () if seeded.wanted.error else seeded.calls)
        if found := self._loading(first, seeded.wanted):
            return found
        if any(
            isinstance(op, tfl.Random) and not op.seed and not op.seed2
            for op in all_ops(self._model.module)
        ):
            return self._result("unverified", "it loads, but draws random numbers with no seed")
        calls, worst, skipped = Counter[str](), 0.0, dict[str, None]()
        for expected in chain([seeded], self._reference.given()):
            whose = "seeded" if expected is seeded else "your"
            if expected.wanted.error:
                skipped[f"it was not run on {whose} inputs: {expected.wanted.error}"] = None
                continue
            run = first if expected is seeded else self._gpu.run(self._model.path, expected.calls)
            error, call, fault = self._compare(expected, run.outcome)
            if fault:
                return self._running(expected, run.outcome, call, fault, error)
            calls[whose] += len(expected.calls)
            worst = max(worst, error)
        counts = [f"{n} call{'s' * (n > 1)} on {whose} inputs" for whose, n in calls.items()]
        more = [f"it takes {n} of {ops} ops, not only {x}" for ops, n, x in self._shares(first)]
        if any(placement.obstacles for placement in self._placed.values()):
            more = ["it loads, which was not predicted"]
        detail = "; ".join(filter(None, (", ".join(counts), *skipped, *more)))
        found = self._result("unverified" if skipped else "same", detail, error=worst)
        return replace(found, takes_more=bool(more))

    def _loading(self, run: DeviceRun, on_cpu: Outcome) -> DeviceVerification | None:
        placements = list(self._placed.values())
        if not run.is_loaded:
            if run.outcome.is_late:
                return self._result("unverified", run.outcome.error)
            if on_cpu.error and not run.outcome.is_fatal:  # An app may bring a kernel of its own.
                why = f"it neither loads nor runs on the CPU here: {on_cpu.error}"
                return self._result("unverified", why)
            regions = regions_of(placements, with_host=True)
            op = first_on_loading(self._gpu, regions, lambda run: not run.is_loaded)
            return self._result("different", f"the model does not load: {run.outcome.error}", op)
        if shortfall := self._shortfall(run):
            regions = regions_of(placements, with_host=False)
            op = first_on_loading(self._gpu, regions, lambda x: bool(x.splits) or not x.partitions)
            name = f"{tfl.builtin_name(op)}:" if op else ""
            reasons = (x for split in run.splits for x in split.reasons if x.startswith(name))
            why = f" ({reason.strip()})" if op and (reason := next(reasons, "")) else ""
            return self._result("different", shortfall + why, op)
        return None

    def _shares(self, run: DeviceRun) -> Iterator[tuple[int, int, int]]:
        """Yield the ops, the ops taken and the ops predicted, of each subgraph where they differ.

        The log tells subgraphs of one size apart by nothing, so those are paired in order.
        """
        for ops in dict.fromkeys(len(x.verdicts) for x in self._placed.values()):
            alike = [x for x in self._placed.values() if len(x.verdicts) == ops]
            predicted = sorted(len(x.partition_of) for x in alike)
            logged = sorted(split.taken for split in run.splits if split.ops == ops)
            if len(logged) > len(alike):  # A decomposition is handed over several times.
                logged = sorted(set(logged))
            # A subgraph that it takes whole is not in the log.
            for taken, wanted in zip([*logged, *[ops] * len(alike)], predicted, strict=False):
                if taken != wanted and (wanted or taken < ops):
                    yield ops, taken, wanted

    def _shortfall(self, run: DeviceRun) -> str:
        for ops, taken, predicted in self._shares(run):
            if taken < predicted:
                return f"the accelerator takes {taken} of {ops} ops, not {predicted}"
        predicted = coverage_of(self._placed).partitions
        text = f"the accelerator takes {run.partitions} partitions, not {predicted}"
        return text * (run.partitions < predicted)

    def _compare(self, expected: Expected, got: Outcome) -> tuple[float, int, str]:
        """Return the largest error, and the first call that is too far off with a text for it."""
        if got.error:
            return 0, 0, f"it fails on {expected.probe}: {got.error}"
        worst = 0.0
        for call, outputs in enumerate(got.results):
            error, fault = self._reference.compare(expected, call, outputs)
            if fault:
                return error, call, fault
            worst = max(worst, error)
        return worst, 0, ""

    def _running(
        self, expected: Expected, got: Outcome, call: int, fault: str, error: float
    ) -> DeviceVerification:
        if got.is_late:
            return self._result("unverified", got.error)
        control = self._gpu.run(self._model.path, expected.calls, on_cpu=True).outcome
        if bool(control.error) == bool(got.error) and (same := self._compare(expected, control)[2]):
            why = f"LiteRT's CompiledModel cannot call it even on the CPU: {same}"
            return self._result("unverified", why)
        suspects = range(len(expected.calls)) if got.error else [call]
        op = next(filter(None, (self._wrong_op(expected, n) for n in suspects)), None)
        return self._result("different", fault, op, None if got.error else error)

    def _wrong_op(self, expected: Expected, call: int) -> Operation | None:
        entry = self._model.entries[expected.calls[call].signature]
        function, inputs = entry.function, expected.calls[call].inputs
        arguments: dict[Value, Array]
        arguments = {function.args[entry.inputs[name].position]: x for name, x in inputs.items()}
        end = function.get_return_op()
        assert end is not None

        def is_bad(results: Mapping[Value, Array]) -> bool:
            outputs = {name: results[end.operands[x.position]] for name, x in entry.outputs.items()}
            return bool(self._reference.compare(expected, call, outputs)[1])

        placements = [x for x in self._placed.values() if x.function is function]
        regions = regions_of(placements, with_host=True)
        return first_on_running(self._gpu, regions, arguments, is_bad)

    def _result(
        self,
        status: Literal["same", "different", "unverified"],
        detail: str,
        op: Operation | None = None,
        error: float | None = None,
    ) -> DeviceVerification:
        culprit = None
        for subgraph, placement in self._placed.items():
            if op is not None and op in placement.verdicts:
                index, is_predicted = list(placement.verdicts).index(op), op in placement.hazards
                name = tfl.builtin_name(op)
                culprit = Culprit(name, index, op_label(op), str(subgraph), is_predicted)
        finite = None if error == float("inf") else error
        gpu = self._gpu
        return DeviceVerification(
            status, detail, gpu.adapter, gpu.precision.value, gpu.lacks_float16, finite, culprit
        )
