"""A target that takes what its lowering can convert, and the pass that lowers for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.constants import constant_elements
from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array, all_tensors, facts, is_absent, tensor_type
from xtac.dialects.tfl import LiteOp
from xtac.passes.analysis.placement import placement_of
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Declined
from xtac.passes.legalize.conversion.conversion import Conversion
from xtac.passes.legalize.conversion.partitions import outline_partitions
from xtac.targets.partitioning import operators
from xtac.targets.target import Answer, Target, Verdict

Runner: TypeAlias = Callable[
    [PassContext, ModuleOp, str, Sequence[Sequence[Array]]], Sequence[Sequence[Array]]
]
"""`runner(ctx, module, function, calls)` returns the results of each call of a lowered function.

Arrays hold stored values, in the order of the function's arguments and results. Each call starts
from the model's first state. The runner raises `Unknown` if it cannot run here, and a
`CompileError` if the program is not valid.
"""


class LoweringTarget(Target):
    """Its verdict on an op is that of its own rules, and then of a dry run of `lowering`.

    `xtac compile` fits the model to that, and then runs the pipeline text `prepare`, the lowering,
    and `finish`. With `partial`, ops may stay `tfl`; otherwise one that does is an error. The
    result is verified on `runner`, or else on the NumPy kernels of its ops.
    """

    def __init__(
        self,
        name: str,
        description: str,
        lowering: Conversion,
        *,
        partial: bool = False,
        runner: Runner | None = None,
        prepare: str = "",
        finish: str = "",
        **options: Any,
    ) -> None:
        super().__init__(name, description, **options)
        if not isinstance(lowering, Conversion):
            raise TypeError(f"lowering must be a Conversion; it is {lowering!r}")
        self.lowering, self.partial, self.runner = lowering, partial, runner
        self.prepare, self.finish = prepare, finish
        self.only_cures = not partial

    def own_verdict(self, op: Operation) -> Verdict:
        """Judge an op by the rules that `requires` added, alone."""
        return super().verdict(op)

    def verdict(self, op: Operation) -> Verdict:
        verdict = self.own_verdict(op)
        if verdict.answer is not Answer.TAKES:  # It is not lowered, so it does no harm.
            verdict = Verdict(Answer.REFUSES, verdict.rule, verdict.actual)
        elif (left := self.lowering.dry_run(op)) and not self.lowering.absorbs(op):
            verdict = Verdict(Answer.REFUSES, f"the op lowers to {self.lowering.name}", left.reason)
        return verdict

    def why_incurable(self, op: Operation) -> str | None:
        """Rules leave floats as floats, unless they start from the QUANTIZE that ends them."""
        computed = {facts(x).kind for x in all_tensors(op) if constant_elements(x) is None}
        is_folded = all(constant_elements(x) is not None for x in op.operands if not is_absent(x))
        if is_folded or "float32" not in computed or not computed <= {"float32", "int32", "bool"}:
            return None
        floats = (self.lowering.types.convert(tensor_type("float32", [1] * n)) for n in range(5))
        is_hopeless = all(isinstance(found, Declined) for found in floats)
        return f"{self.lowering.name} has no float32 tensors" if is_hopeless else None


@dataclass(frozen=True)
class LowerToTarget(Pass):
    """Convert a model to the dialect of a target that has a lowering.

    If the lowering is partial, each partition becomes a function, and the other ops stay.
    """

    name = "tfl-lower-to-target"

    target: str
    """The target whose lowering runs."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = ctx.targets[self.target]
        if not isinstance(target, LoweringTarget):
            raise CompileError(f"the target {target.name} has no lowering")
        functions = functions_of(module).values()
        barred: dict[Operation, str] = {}
        if not target.partial:
            ops = (op for f in functions for op in operators(f) if isinstance(op, LiteOp))
            verdicts = ((op, target.own_verdict(op)) for op in ops)
            barred |= {op: v.reason for op, v in verdicts if v.answer is not Answer.TAKES}
            ctx.count("converted", target.lowering.apply(module, barred))
            return
        for placed in (placement_of(ctx, target, function) for function in functions):
            staying = (op for op in placed.verdicts if op not in placed.partition_of)
            barred |= {x: "it stays on the host" for op in staying for x in all_ops(op)}
        old = set(all_ops(module))
        target.lowering.apply_partially(module, barred)
        new = {op for op in all_ops(module) if op not in old and target.lowering.is_legal(op)}
        ctx.count("partitions", outline_partitions(module, new, target.name))
