"""A result that is not yet written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xtac.compiler.driver.needs import CHANGE_INTERFACE, OFTEN_IDLE
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.pipeline.steps import Fallback, Step
from xtac.compiler.report.subgraphs import Subgraph, place_subgraphs
from xtac.dialects.symbols import functions_of
from xtac.passes.framework.context import PassContext
from xtac.passes.tac.attributes import AppliedRewrite, applied_rewrites
from xtac.passes.tac.fit_to_target import FitToTarget
from xtac.targets.placement import Placement

if TYPE_CHECKING:
    from xtac.passes.interface.record import InterfaceChange


@dataclass(frozen=True)
class Candidate:
    """The module that one pipeline gives."""

    pipeline: TacPipeline
    manager: PassManager
    stages: Mapping[int, ModulePass]
    module: ModuleOp
    ctx: PassContext

    def placed(self) -> dict[Subgraph, Placement]:
        return place_subgraphs(self.module, self.ctx.targets[self.pipeline.spec], self.ctx)

    @property
    def rewrites(self) -> tuple[AppliedRewrite, ...]:
        functions = functions_of(self.module).values()
        return tuple(step for function in functions for step in applied_rewrites(function))

    @property
    def added_passes(self) -> tuple[str, ...]:
        """The names of the stages besides fitting, unless they left no work in the result."""
        counters = self.ctx.statistics.counters
        idle = [name for name in OFTEN_IDLE if not counters[f"{name}/changes"]]
        added = [p for p in self.stages.values() if p.name not in (FitToTarget.name, *idle)]
        return tuple(p.name for p in self._not_undone(self.manager.steps) if p in added)

    def interface_changes(self, source: Callable[[], ModuleOp]) -> tuple[InterfaceChange, ...]:
        """`source` returns the input, which may have a record of its own."""
        if CHANGE_INTERFACE not in self.added_passes:
            return ()
        from xtac.passes.interface.record import changes_since

        return changes_since(source(), self.module)

    def _not_undone(self, steps: Iterable[Step]) -> Iterator[ModulePass]:
        counters = self.ctx.statistics.counters
        for step in steps:
            inner = [step] if isinstance(step, ModulePass) else [*self._not_undone(step.steps)]
            has_failed = any(counters[f"{pass_.name}/failures"] for pass_ in inner)
            yield from () if has_failed and isinstance(step, Fallback) else inner
