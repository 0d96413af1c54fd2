"""How much of a lowered TensorFlow program runs in XLA, and why not the rest."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.report.coverage import Cause, Coverage, Finding
from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.dialects.symbols import functions_of, referenced_symbols
from xtac.dialects.tf.kernels.evaluator import Callee, handlers
from xtac.dialects.tf.kernels.shapes import IDENTITIES
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import Place
from xtac.passes.legalize.signature import DOUBTED, REFUSED, entry_of, read_callee
from xtac.targets.target import Target

# These compute nothing, and lowering adds and removes them.
_BOOKKEEPING = f"{IDENTITIES} Const NoOp ReadVariableOp AssignVariableOp VarHandleOp VariableShape"
_UNCOUNTED = {*handlers, "tf.Yield", *(f"tf.{name}" for name in _BOOKKEEPING.split())}
_UNMARKED = ("the program marks the op for the device", "it is outside every cluster")


class _Census:
    def __init__(self, ctx: PassContext) -> None:
        self._ctx = ctx
        self.clusters = 0

    def ops(self, callee: Callee) -> Iterator[tuple[Operation, tuple[str, str] | None]]:
        """Yield each op that computes, with the reason why it is on the host, or None."""
        pending: list[tuple[Operation, dict[str, Operation], tuple[str, str] | None]]
        pending, seen = [(callee.function, dict(functions_of(callee.module)), _UNMARKED)], set()
        while pending:
            op, functions, reason = pending.pop()
            if (op, reason) in seen:
                continue
            seen.add((op, reason))
            name, refusal = op_name(op), attribute_of(op, REFUSED) or attribute_of(op, DOUBTED)
            reason = (refusal[0], refusal[1]) if refusal else reason
            inner = [x for region in op.regions for block in region.blocks for x in block.ops]
            inner += [functions[s] for s in referenced_symbols(op) if s in functions]
            if name.startswith(("tf.XlaLaunch", "tf.TPUExecute")) and not refusal:
                self.clusters, reason = self.clusters + 1, None
            if name.startswith("tf.TPUExecute") and (text := _program_of(op)):
                program = read_callee(self._ctx, text)
                inner, functions = [program.function], dict(functions_of(program.module))
            elif name.startswith("tf.") and name not in _UNCOUNTED:
                yield op, reason
            pending += [(x, functions, reason) for x in reversed(inner)]


def _program_of(execute: Operation) -> str | None:
    """The key comes from the op that compiles, or from a launch around that."""
    source = execute.operands[-1].owner
    found = (op for op in source.walk() if op_name(op) == "tf._TPUCompileMlir")
    return next((attribute_of(op, "mlir_module") for op in found), None)


def lowered_coverage(ctx: PassContext, module: ModuleOp, target: Target) -> Coverage:
    census, findings = _Census(ctx), dict[str, list[Finding]]()
    ops = list(census.ops(Callee(module, entry_of(module))))
    for index, (op, reason) in enumerate(ops):
        if reason is not None:
            place = Place.of(op)
            name = f"line {place.line}" if place.line else place.op
            findings.setdefault(reason[0], []).append(
                Finding(op_name(op), index, name, reason[1], ())
            )
    accepted = sum(reason is None for _, reason in ops)
    causes = tuple(Cause("refuses", rule, tuple(found), 0) for rule, found in findings.items())
    return Coverage(
        target.name,
        target.device,
        len(ops),
        accepted,
        accepted,
        census.clusters,
        0.0,
        False,
        causes,
    )
