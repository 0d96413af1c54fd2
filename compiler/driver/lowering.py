"""The end of a compilation for a target that has a lowering: lower, and verify that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.workbench import Workbench
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.pipeline.steps import Step
from xtac.compiler.runtime.model_files import as_tflite_file
from xtac.dialects.construction import clone_op
from xtac.dialects.tensors import Value
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.legalize.conversion import LoweringTarget
from xtac.passes.legalize.conversion.walk import recording_replacements

if TYPE_CHECKING:
    from xtac.compiler.verification.judge import Model
    from xtac.compiler.verification.verifier import Verification


class Lowering:
    """Lowers a copy of a fitted model, which the report still describes. Raises `CompileError`."""

    def __init__(self, candidate: Candidate, steps: Sequence[Step]) -> None:
        self._candidate, twins = candidate, dict[Value, Value]()
        self.module = clone_op(candidate.module, twins)
        with recording_replacements() as made:
            PassManager(steps).run(candidate.ctx, self.module)
        self._replacements = {old: made[twin] for old, twin in twins.items() if twin in made}

    def verified(
        self, so_far: Verification, source: Model | None, inputs: Mapping[str, Any], inexact: bool
    ) -> Verification:
        """Add to what is known of the fitted model. `source` is None if the interface changed."""
        from xtac.compiler.runtime.children import one_child
        from xtac.compiler.runtime.model_files import as_scratch_file
        from xtac.compiler.verification.judge import Model
        from xtac.compiler.verification.lowered.verifier import Lowered, LoweredVerifier
        from xtac.compiler.verification.tolerance import share_for

        ctx, module = self._candidate.ctx, self._candidate.module
        target = ctx.targets[self._candidate.pipeline.spec]
        assert isinstance(target, LoweringTarget)
        with ExitStack() as files, one_child() as child:
            fitted = Model(files.enter_context(as_scratch_file(module)), module)
            source = source or fitted
            share = share_for(source.module, inexact)
            verifier = LoweredVerifier(ctx, target, source, fitted, share, child, files)
            found = verifier.check(Lowered(self.module, self._replacements), inputs)
        what = f"lowered to {target.lowering.name}"
        if found.status == "different":
            hint = Diagnostic("note", "--no-verify writes it anyway")
            raise CompileError(f"{what}, the model is wrong: {found.detail}", notes=(hint,))
        if so_far.status != "same":
            return so_far
        if found.status != "same":
            return replace(found, detail=f"{what}, it cannot be checked: {found.detail}")
        error = max(so_far.error or 0, found.error or 0)
        return replace(so_far, detail=f"{so_far.detail}; {what}, {found.detail}", error=error)


def lowered(
    bench: Workbench, candidate: Candidate, steps: Sequence[Step], verification: Verification | None
) -> tuple[ModuleOp, Verification | None]:
    """With the `verification` of the candidate, its lowering is verified too."""
    lowering = Lowering(candidate, steps)
    if verification is None:
        return lowering.module, None
    from xtac.compiler.verification.judge import Model

    with as_tflite_file(bench.model, bench.registry) as path:
        is_same = not candidate.interface_changes(bench.imported)
        source = Model(path, bench.with_ranges()) if is_same else None
        arrays = bench.inputs_for(candidate)
        return lowering.module, lowering.verified(verification, source, arrays, bench.is_inexact)
