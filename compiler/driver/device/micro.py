"""Whether a result starts on TFLite Micro's wheel, in the arena that is predicted, and is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.report.coverage import Coverage
from xtac.compiler.report.record import DeviceVerification
from xtac.compiler.runtime.children import Call, Child, Outcome, two_children
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification import tolerance
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.probes import PROBES, Caller
from xtac.compiler.verification.roles import Roles
from xtac.dialects.construction import all_ops
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, facts
from xtac.targets.memory.arena import ARENA

_FLOAT = 1e-3
"""Its kernels have their own curves, and add in another order than LiteRT's."""
_LONGEST_CALL = 30e6
"""In the microseconds of the target's estimate. The wheel is about that fast too."""
_MOST_GIVEN = 2


def verify_on_micro(
    result: ModuleOp, coverage: Coverage, original: ModuleOp | None, given: Mapping[str, Any]
) -> DeviceVerification | None:
    """Return None if the wheel is not installed, or the result is predicted not to start.

    `original` is a model that runs right on the wheel, and must give the same there. Without one,
    the result is compared with itself on LiteRT's reference kernels.
    """
    try:
        wheel = f"TFLite Micro {version('tflite-micro')}"
    except PackageNotFoundError:
        return None
    if any(cause.stops_loading for cause in coverage.causes):
        return None

    def found(
        status: Literal["same", "different", "unverified"], detail: str, error: float | None = None
    ) -> DeviceVerification:
        return DeviceVerification(status, detail, wheel, "", error=error)

    if coverage.cost > _LONGEST_CALL:
        return found("unverified", "a call would take too long on its reference kernels")
    with ExitStack() as stack:
        ours, theirs = stack.enter_context(two_children())
        model = Model(stack.enter_context(as_scratch_file(result)), result)
        try:
            calls = _calls(model, given)
        except Unknown as unknown:
            return found("unverified", str(unknown))
        arena = _start_on_micro(ours, model, calls)
        if original:
            path = stack.enter_context(as_scratch_file(original))
            _start_on_micro(theirs, Model(path, original), calls)
        else:
            theirs.start(model.path, calls, state=True, options={"resolver": "BUILTIN_REF"})
        got, wanted = ours.outcome(), theirs.outcome()
        if wanted.error:
            where = "on it either" if got.error else "on LiteRT, so nothing was compared"
            runs = "the input" if original else "it"
            return found("unverified", f"{runs} does not run {where}: {wanted.error}")
        if got.error:
            why = got.error.replace("LiteRT", "it")
            return found("different", f"it fails in an arena of {arena} bytes: {why}")
        tensors = (x for op in all_ops(result) for x in (*op.operands, *op.results))
        share = tolerance.INEXACT if any(facts(x).quantization for x in tensors) else _FLOAT
        worst, name = _worst(wanted, got, tolerance.FLOAT if original else share)
        if worst.excess and not original:  # Rounding alone can move the outputs of some models.
            theirs.start(model.path, calls, state=True)
            other = theirs.outcome()
            if not other.error and _worst(wanted, other, share)[0].excess:
                return found("unverified", "it runs, but even LiteRT's own kernels disagree on it")
    if worst.excess:
        return found("different", f"output {name} {worst.excess}", worst.error)
    count, reference = len(calls), "the input there" if original else "LiteRT"
    detail = f"{count} call{'s' * (count > 1)} in an arena of {arena} bytes, against {reference}"
    return found("same", detail, worst.error)


def _calls(model: Model, given: Mapping[str, Any]) -> list[Call]:
    """TFLite Micro calls only the main subgraph, and only at the shapes that the file has."""
    main = model.entries[None]
    caller = Caller(
        [(entry, entry) for entry in model.entries.values()], Roles(model.module), given
    )
    calls = [
        call
        for probe in (PROBES[0], *caller.given([None])[:_MOST_GIVEN])
        for call in caller.calls(probe, [None], 1 + model.has_state, None)
    ]
    fitting = [
        call
        for call in calls
        if all(x.shape == main.inputs[name].usual_shape for name, x in call.inputs.items())
    ]
    if not fitting:
        raise Unknown("no input was made for the shapes that the file has")
    return fitting


def _start_on_micro(child: Child, model: Model, calls: Sequence[Call]) -> int:
    """Returns the size of the arena that it gets."""
    arena = ARENA.measure(model.module).total
    options = {"arena": arena, "outputs": len(model.entries[None].outputs)}
    runner = "xtac.compiler.runtime.micro_runner"
    child.start(model.path, calls, state=True, runner=runner, options=options)
    return arena


def _worst(wanted: Outcome, got: Outcome, share: float) -> tuple[tolerance.Deviation, str]:
    """Return the output that is furthest off, and its name."""

    def deviation(a: Array, b: Array) -> tolerance.Deviation:
        b = b.reshape(a.shape) if a.size == b.size else b  # It has the shape that the file has.
        is_choice = share == tolerance.INEXACT and tolerance.is_discrete(a)
        return tolerance.half_deviation(a, b) if is_choice else tolerance.deviation(a, b, share)

    found = (
        (deviation(array, outputs[name]), name)
        for expected, outputs in zip(wanted.results, got.results, strict=True)
        for name, array in expected.items()
    )
    fine = tolerance.Deviation(0.0), ""
    return max(found, key=lambda pair: (bool(pair[0].excess), pair[0].error), default=fine)
