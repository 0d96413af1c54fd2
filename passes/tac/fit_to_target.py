"""The pass that fits each function to the one target, in place."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.symbols import functions_of, is_public
from xtac.passes.analysis.callers import Callers
from xtac.passes.analysis.placement import placement_of
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Kind, Rule
from xtac.passes.tac import attributes as tac
from xtac.passes.tac.cure_bounds import CureBounds
from xtac.passes.tac.devices import annotated_target, combiners, own_functions, rules_of
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.passes.tac.function_fitting import FunctionFitting
from xtac.passes.tac.versions import lower_versions
from xtac.targets.placement import Placement
from xtac.targets.target import Answer


@dataclass(frozen=True)
class FitToTarget(Pass):
    """Rewrite each function for the one target that the module is annotated for.

    A function stays as it is unless the result is better, or safer in float16. The annotation is
    brought up to date, and each pin that is not kept gets a warning.
    """

    name = "tfl-fit-to-target"
    preserves: ClassVar[Container[object]] = (Placement,)

    allow_inexact: bool = False
    """Also use the rewrites that can move outputs by up to 5%."""
    exact_only: bool = False
    """Use only the rewrites that give the same bits, which need no verification."""
    skip: tuple[str, ...] = ()
    """Rewrites to leave out: `RULE` everywhere, or `RULE@F.N` for op N of function F."""
    stop_after: str = ""
    """`F.N`: keep the first N rewrites of function F, better or not, and no more. To bisect."""
    max_memory: int = 0
    """The bytes to which cures may raise an Ethos-U's SRAM. With 0, by a tenth and 32 KiB."""
    any_memory: bool = False
    """Let them raise it to any size, because `tfl-limit-memory` follows."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = annotated_target(ctx, module)
        for entry in self.skip:
            ctx.rewrites[entry.partition("@")[0]]  # A misspelt name is an error.
        last, count = self._stop()
        given = {f: placement_of(ctx, target, f) for f in functions_of(module).values()}
        placed = dict(given)
        functions = [f for f in own_functions(module).values() if len(f.body.blocks) == 1]
        if why := why_fixed(module):
            ctx.emit("warning", f"nothing is rewritten: {why}")
        else:
            rules = [rule for rule in rules_of(ctx, target) if self.allows(rule)]
            if target.lowers_versions:
                placed = {f: lower_versions(known) for f, known in given.items()}
            # A runtime that lacks a composite's kernel runs its decomposition, if it is still used.
            own = {*own_functions(module).values(), *combiners(module)}
            rest = {f: p for f, p in placed.items() if (p.hazards or p.unportable) and f not in own}
            budget = None if self.any_memory else self.max_memory
            callers, bounds = Callers(module), None
            if target.bounds_cures:
                bounds = CureBounds(ctx, target, module, callers, budget)
            fitting = FunctionFitting(
                ctx, target, module, [*functions, *rest], rules, self.skip, callers, bounds
            )
            wanted = islice(fitting.functions, last if last is None else last + 1)
            # Nor is a body worth fitting once its loop has been unrolled.
            called = {f for f in functions if not is_public(f) and callers.of(f)}
            with callers.serving():
                for number, f in enumerate(wanted):
                    if (f in rest or f in called) and not callers.of(f):
                        continue
                    # The verdict on a loop rests on its body, which may have been fitted by now.
                    is_known = f in placed and not any(op.regions for op in placed[f].verdicts)
                    start = placed[f] if is_known else Placement(target, f)
                    placed[f] = fitting.fit(start, count if number == last else None)
        may_be_stale = len(placed) > 1 and placed != given
        ctx.analyses.drop()
        for function, known in placed.items():
            # The verdict on a loop or a branch may rest on an op in it that has been rewritten.
            if not (may_be_stale and any(op.regions for op in known.verdicts)):
                ctx.analyses.put(known, Placement, target, function)
            tac.annotate(placement_of(ctx, target, function))
        for function in functions:
            _warn_of_broken_pins(ctx, placement_of(ctx, target, function))

    def allows(self, rule: Rule) -> bool:
        if self.exact_only:
            return rule.kind is Kind.EXACT
        return self.allow_inexact or not rule.inexact

    def _stop(self) -> tuple[int | None, int]:
        function, _, count = self.stop_after.partition(".")
        if self.stop_after and not (function.isdecimal() and count.isdecimal()):
            raise CompileError(f"stop-after must be like 0.12; it is '{self.stop_after}'")
        return (int(function), int(count)) if self.stop_after else (None, 0)


def _warn_of_broken_pins(ctx: PassContext, placement: Placement) -> None:
    name = placement.target.name
    broken: dict[str, list[Operation]] = {}
    for op in placement.misplaced:
        wanted, verdict = tac.HOST if op in placement.partition_of else name, placement.verdicts[op]
        why = f"{name}'s runtime places ops itself, and reads no pin"
        if wanted != tac.HOST and verdict.answer is not Answer.TAKES:
            why = verdict.rule
        broken.setdefault(f"the pin to {wanted} is not kept: {why}", []).append(op)
    for message, (first, *others) in broken.items():
        more = f" (nor are those of {len(others)} more)" if others else ""
        ctx.emit("warning", message + more, first)
