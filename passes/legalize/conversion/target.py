"""A target that takes what its lowering can convert, and the pass that lowers for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.tensors import Array
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.conversion.conversion import Conversion
from xtac.targets.target import Answer, Target, Verdict

Runner: TypeAlias = Callable[
    [PassContext, ModuleOp, str, Sequence[Sequence[Array]]], Sequence[Sequence[Array]]
]
"""`runner(ctx, module, function, calls)` returns the results of each call of a lowered function.

Arrays hold stored values, in the order of the function's arguments and results. The function is
named as in the input, and each call starts from the model's first state. The runner raises
`Unknown` if it cannot run here, and a `CompileError` if the program is not valid.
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
        self.lowering, self.partial, self.runner = lowering, partial, runner
        self.prepare, self.finish = prepare, finish
        self.only_cures = not partial

    def verdict(self, op: Operation) -> Verdict:
        verdict = super().verdict(op)
        if verdict.answer is Answer.TAKES and (left := self.lowering.dry_run(op)):
            return Verdict(Answer.REFUSES, f"the op lowers to {self.lowering.name}", left.reason)
        return verdict


@dataclass(frozen=True)
class LowerToTarget(Pass):
    """Convert a model to the dialect of a target that has a lowering."""

    name = "tfl-lower-to-target"

    target: str
    """The target whose lowering runs."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = ctx.targets[self.target]
        if not isinstance(target, LoweringTarget):
            raise CompileError(f"the target {target.name} has no lowering")
        if target.partial:
            target.lowering.apply_partially(module)
        else:
            ctx.count("converted", target.lowering.apply(module))
