"""What `compile` and `check` do with a whole program in StableHLO."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.formats.mlir.printer import PrintOptions, to_mlir
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.pass_options import format_value
from xtac.compiler.report.coverage import Cause, Coverage, Finding
from xtac.dialects.construction import all_ops
from xtac.dialects.open import op_name
from xtac.dialects.stablehlo.ops import CustomCallOp
from xtac.dialects.tensors import facts
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.functions.symbol_dce import remove_unused_symbols
from xtac.passes.legalize.signature import entry_of
from xtac.passes.stablehlo.generic_form import TEXT, generic_form, has_jaxlib
from xtac.passes.stablehlo.refusals import DIALECTS, Refusal, refusals
from xtac.targets.target import Target
from xtac.targets.xla import XlaTarget

_UNCOUNTED = ("stablehlo.constant", "stablehlo.return", "sdy.mesh", "sdy.return")


class Refused(CompileError):
    """Names the first op that cannot run. `coverage` has them all."""

    def __init__(self, first: Refusal, coverage: Coverage) -> None:
        super().__init__(first.message, first.op)
        self.coverage = coverage


def lower_stablehlo(
    registry: DialectRegistry, module: ModuleOp, target: Target, shapes: Sequence[str]
) -> tuple[Coverage, str]:
    """Lower `module` in place, and return its coverage and the pipeline. Raises `CompileError`."""
    assert isinstance(target, XlaTarget)
    coverage = _coverage(module, target)
    if coverage.causes:
        raise Refused(next(refusals(module, target.platform)), coverage)
    options = f"target={format_value(target.name)}"
    options += f" input-shapes={format_value(list(shapes))}" * bool(shapes)
    manager = PassManager.parse(f"stablehlo-wrap-as-cluster{{{options}}}", registry)
    manager.run(registry.context(), module)
    _try_on_xla(module, target)
    return coverage, str(manager)


def _coverage(module: ModuleOp, target: XlaTarget) -> Coverage:
    """XLA runs all of the program, or else none of it."""
    remove_unused_symbols(module)
    places = {op: i for i, op in enumerate(all_ops(module))}
    ops = sum(name.startswith(DIALECTS) and name not in _UNCOUNTED for name in map(op_name, places))
    findings: dict[str, list[Finding]] = {}
    for refusal in refusals(module, target.platform):
        op, place = refusal.op, Place.of(refusal.op)
        where = "line " if place.file == Place.of(module).file else f"{place.file}:"
        name = f"{where}{place.line}" if place.line else place.op
        found = Finding(op_name(op), places[op], name, refusal.actual, ())
        findings.setdefault(refusal.rule, []).append(found)
    causes = tuple(Cause("refuses", rule, tuple(x), 0, True) for rule, x in findings.items())
    whole = Coverage(
        target.name, target.device, ops, ops, ops, 1, 0.0, False, (), has_fallback=False
    )
    if not causes:
        return whole
    return replace(whole, ops=ops or 1, accepted=0, visibly_accepted=0, partitions=0, causes=causes)


def _try_on_xla(lowered: ModuleOp, target: XlaTarget) -> None:
    """Raise `CompileError` if jaxlib is installed, and finds fault with the cluster.

    For a CPU and static shapes, XLA compiles it. That is in a child process, since XLA may abort.
    """
    if not has_jaxlib():
        return
    cluster = next(op for op in lowered.ops if isinstance(op, ModuleOp))
    failure = None
    if target.platform == "cpu" and all(facts(x).is_static for x in entry_of(cluster).args):
        failure = _compilation_failure(to_mlir(cluster))
        if failure is None:
            return
    try:  # Its verifier gives a place, which XLA does not.
        generic_form(to_mlir(cluster, PrintOptions(debuginfo=True)))
    except CompileError as error:
        if error.diagnostic.place.file != TEXT:
            raise
        raise CompileError(error.diagnostic.message) from None
    if failure is not None:
        raise CompileError(f"XLA cannot compile it: {failure}", _culprit(cluster, failure))


def _compilation_failure(text: str) -> str | None:
    command = [sys.executable, "-Pm", "xtac.compiler.runtime.xla.trial"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    if not done.returncode:
        return None
    lines = (done.stdout or done.stderr).decode(errors="replace").strip().splitlines()
    fatal = (line.partition("] ")[2] for line in lines if line.startswith("F") and "] " in line)
    return next(fatal, lines[-1] if lines else f"it crashed, with the status {done.returncode}")


def _culprit(cluster: ModuleOp, failure: str) -> Operation | None:
    calls = (op for op in all_ops(cluster) if isinstance(op, CustomCallOp))
    return next((op for op in calls if f" {op.call_target_name} " in f"{failure} "), None)
