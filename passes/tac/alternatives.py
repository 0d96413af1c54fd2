"""Making, for each raised subgraph, a view that suits the target better."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp

from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import CompileError
from xtac.passes.rewrites.rule import Rule
from xtac.passes.rewrites.search import Search
from xtac.passes.tac import attributes as tac
from xtac.targets.placement import Placement
from xtac.targets.target import Target


@dataclass(frozen=True)
class GetAlternativeSubgraph(Pass):
    """Add a rewritten copy of each raised function, where the target's rewrites improve it."""

    name = "tfl-get-alternative-subgraph"

    allow_inexact: bool = False
    """Also use the rewrites that can move outputs by up to 5%."""
    skip: tuple[str, ...] = ()
    """Rewrites to leave out: `RULE` everywhere, or `RULE@F.N` for op N of raised function F."""
    stop_after: str = ""
    """`F.N`: make only the first N steps in raised function F, and none later. For bisecting."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = tac.runtime_target(ctx, module)
        if target is None:
            return
        rules = [
            ctx.rewrites[name]
            for name in ctx.rewrites
            if any(fnmatchcase(name, pattern) for pattern in target.rewrites)
        ]
        rules = [rule for rule in rules if self.allow_inexact or not rule.inexact]
        for entry in self.skip:
            ctx.rewrites[entry.partition("@")[0]]  # A misspelt name is an error.
        last, steps = self._stop()
        raised = [f for f in functions_of(module).values() if tac.INTERFACE_NAME in f.attributes]
        for number, function in enumerate(raised[: None if last is None else last + 1]):
            limit = steps if number == last else None
            if view := self._view(ctx, target, function, number, rules, limit):
                module.body.block.add_op(view)

    def _stop(self) -> tuple[int | None, int]:
        function, _, steps = self.stop_after.partition(".")
        if self.stop_after and not (function.isdecimal() and steps.isdecimal()):
            raise CompileError(f"stop-after must be like 0.12; it is '{self.stop_after}'")
        return (int(function), int(steps)) if self.stop_after else (None, 0)

    def _view(
        self,
        ctx: PassContext,
        target: Target,
        function: FuncOp,
        number: int,
        rules: list[Rule],
        limit: int | None,
    ) -> FuncOp | None:
        """Search in place and copy the outcome, so that finding nothing costs no copy."""
        verdicts = tac.annotated_verdicts(target, function)
        skipped = set(self.skip)
        pinned = {site for site, op in enumerate(verdicts) if tac.SKIP in op.attributes}

        def is_barred(rule: str, site: int) -> bool:
            return site in pinned or rule in skipped or f"{rule}@{number}.{site}" in skipped

        search = Search(ctx, target, function, verdicts, rules, is_barred)
        search.run()
        if limit is not None:
            search.keep_only(limit)
        for op, reasons in search.tried.items():
            if reasons:
                op.attributes[tac.TRIED] = tac.strings(*map(": ".join, reasons.items()))
        if not search.steps:
            return None
        view = function.clone()
        view.sym_name = StringAttr(f"{tac.string_of(function, tac.INTERFACE_NAME)}_rewritten")
        view.attributes[tac.REWRITES] = ArrayAttr(
            tac.strings(step.rule, f"{number}.{step.site}", step.label) for step in search.steps
        )
        if limit is not None:
            view.attributes[tac.FORCED] = UnitAttr()
        for step in search.steps:
            ctx.count(step.rule)
        search.keep_only(0)
        tac.annotate(Placement(target, view))
        return view
