"""One input, from which candidates are made, and against which they are verified."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.files.local import Source
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import Diagnostic
from xtac.passes.inputs.input_ranges import StateRanges
from xtac.targets.target import Target

if TYPE_CHECKING:
    from xtac.compiler.runtime.inputs import Inputs
    from xtac.compiler.verification.verifier import Verification


class Workbench:
    """Each candidate starts from a fresh import. `pipeline` is the one that the user asked for."""

    def __init__(
        self, registry: DialectRegistry, model: Source, pipeline: TacPipeline, inputs: Inputs | None
    ) -> None:
        self.registry, self.model, self.pipeline, self.inputs = registry, model, pipeline, inputs
        self.notices: list[Diagnostic] = []

    @property
    def is_inexact(self) -> bool:
        return (self.pipeline.fitting(self.registry) or self.pipeline).allow_inexact

    def imported(self) -> ModuleOp:
        ctx, model = self.registry.context(), self.model
        return modules.import_contents(self.registry, ctx, model.contents, model.name)

    def with_ranges(self) -> ModuleOp:
        """Return the input, with the ranges that the user stated."""
        module = self.imported()
        self.pipeline.run_only((StateRanges,), self.registry, self.registry.context(), module)
        return module

    def candidate(
        self, pipeline: TacPipeline, module: ModuleOp | None = None, ctx: PassContext | None = None
    ) -> Candidate:
        """`ctx` may have analyses of `module`."""
        module, ctx = module or self.imported(), ctx or self.registry.context()
        manager = pipeline.manager(self.registry)
        manager.run(ctx, module, reload=self.imported, keep_analyses=True)
        return Candidate(pipeline, manager, pipeline.stages(self.registry), module, ctx)

    def inputs_for(self, candidate: Candidate) -> Mapping[str, Any]:
        """Return the user's arrays, which are for the interface that the input has."""
        from xtac.compiler.runtime.inputs import named

        if self.inputs is None or not (changes := candidate.interface_changes(self.imported)):
            return named(self.inputs)
        from xtac.compiler.verification.adapters import adapted_inputs

        return adapted_inputs(named(self.inputs), self.imported(), changes)

    def verified(self, candidate: Candidate, target: Target) -> tuple[Candidate, Verification]:
        """Return `candidate`, or one with less in it that passes. Raises `CompileError`."""
        from xtac.compiler.driver.rollback import Rollback
        from xtac.compiler.runtime.model_files import as_tflite_file
        from xtac.compiler.verification.verifier import Verifier

        module, inexact = self.with_ranges(), self.is_inexact
        with as_tflite_file(self.model, self.registry) as path:
            verifier = Verifier(path, module, inputs=self.inputs, inexact=inexact, target=target)
            return Rollback(verifier, module, self.candidate, self.notices).verified(candidate)
