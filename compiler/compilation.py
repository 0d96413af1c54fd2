"""The main job: fit a model to a target, prove that it computes the same, and write it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.coverage import Coverage, coverage_of, place_main
from xtac.compiler.files import PathLike, replacing
from xtac.compiler.plugins import default_registry
from xtac.compiler.registry import DialectRegistry
from xtac.compiler.tac_pipeline import TacPipeline
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Array
from xtac.passes.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.tac.attributes import AppliedRewrite, applied_rewrites
from xtac.passes.tac.use_profile import profiled
from xtac.targets.placement import Placement

if TYPE_CHECKING:
    from xtac.compiler.verification.verifier import Verification

_MOST_ROLLBACKS = 6


@dataclass(frozen=True)
class Compilation:
    """What `compile` did."""

    before: Coverage
    after: Coverage
    input_size: int
    output_size: int
    """In bytes, as is `input_size`."""
    rewrites: tuple[AppliedRewrite, ...]
    verification: Verification | None
    """None if it was switched off."""
    pipeline: str
    """Text with which `xtac-opt --pass-pipeline` gives the same result."""
    diagnostics: tuple[Diagnostic, ...]


def compile(
    model: PathLike,
    target: str,
    output: PathLike,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    allow_inexact: bool = False,
    profile: PathLike = "",
    verify: bool = True,
    inputs: Mapping[str, Array] | None = None,
    registry: DialectRegistry | None = None,
) -> Compilation:
    """Compile `model` for `target` into `output`. Raises `CompileError`, and then writes nothing.

    `inputs` are for the verification, by tensor name or as `arg<i>`; the others are seeded.
    """
    pipeline = TacPipeline(target, input_shapes or {}, allow_inexact, profile=os.fspath(profile))
    job = CompileJob(registry or default_registry(), model, pipeline)
    return job.run(output, verify=verify, inputs=inputs)


@dataclass(frozen=True)
class Candidate:
    """The module that one pipeline gives."""

    pipeline: TacPipeline
    text: str
    module: ModuleOp
    diagnostics: tuple[Diagnostic, ...]

    @property
    def rewrites(self) -> tuple[AppliedRewrite, ...]:
        functions = functions_of(self.module).values()
        return tuple(step for function in functions for step in applied_rewrites(function))


class CompileJob:
    """One input and one target. Each candidate starts from a fresh import of the input."""

    def __init__(self, registry: DialectRegistry, model: PathLike, pipeline: TacPipeline) -> None:
        self._registry, self._model, self._pipeline = registry, model, pipeline
        self._target = profiled(registry.targets[pipeline.target], pipeline.profile)
        self._name = modules.display_name(model)
        self._contents = modules.read_source(model)
        self._notices: list[Diagnostic] = []
        self.observe: Callable[[str, Placement], None] = lambda stage, placement: None
        """Sees the placement "before" and "after", while its ops exist."""

    def run(
        self, output: PathLike, *, verify: bool, inputs: Mapping[str, Array] | None = None
    ) -> Compilation:
        try:
            with modules.paused_garbage_collection():
                return self._run(output, verify, inputs)
        except CompileError as error:
            raise error.in_file(self._name) from None

    def _run(
        self, output: PathLike, verify: bool, inputs: Mapping[str, Array] | None
    ) -> Compilation:
        module = self._import()
        before = self._coverage("before", module, annotated=False)
        exporter = modules.exporter_for(self._registry, output, "tflite")
        with replacing(output) as stream:  # Opened first, so that a bad path costs no work.
            candidate, verification = self._candidate(self._pipeline, module), None
            if verify:
                candidate, verification = self._verified(candidate, inputs)
            size = self._write(exporter, candidate.module, stream)
        return Compilation(
            before,
            self._coverage("after", candidate.module, annotated=True),
            len(self._contents),
            size,
            candidate.rewrites,
            verification,
            candidate.text,
            (*candidate.diagnostics, *self._notices),
        )

    def _import(self) -> ModuleOp:
        ctx = self._registry.context()
        return modules.import_contents(self._registry, ctx, self._contents, self._name)

    def _coverage(self, stage: str, module: ModuleOp, *, annotated: bool) -> Coverage:
        placement = place_main(module, self._target, annotated=annotated)
        self.observe(stage, placement)
        return coverage_of(module, placement)

    def _candidate(self, pipeline: TacPipeline, module: ModuleOp | None = None) -> Candidate:
        module, ctx = module or self._import(), self._registry.context()
        manager = pipeline.manager(self._registry)
        manager.run(ctx, module, reload=self._import)
        return Candidate(pipeline, str(manager), module, tuple(ctx.diagnostics))

    def _write(self, exporter: formats.Exporter, module: ModuleOp, stream: IO[bytes]) -> int:
        """Return the bytes written, or 0 if the stream cannot tell."""
        exporter.write(self._registry.context(), module, stream)
        stream.flush()
        return stream.seek(0, os.SEEK_END) if stream.seekable() else 0

    def _verified(
        self, candidate: Candidate, inputs: Mapping[str, Array] | None
    ) -> tuple[Candidate, Verification]:
        from xtac.compiler.rollback import guilty_rewrite, without
        from xtac.compiler.verification.verifier import Verifier, as_tflite_file

        with (
            as_tflite_file(self._model, self._registry, self._contents) as reference,
            tempfile.TemporaryDirectory(prefix="xtac-") as folder,
        ):
            verifier = Verifier(reference, inputs=inputs, inexact=self._pipeline.allow_inexact)
            path = os.path.join(folder, "result.tflite")

            def compare(candidate: Candidate) -> Verification:
                with replacing(path) as stream:
                    self._write(formats.TFLITE_EXPORTER, candidate.module, stream)
                return verifier.compare(path)

            def differs(pipeline: TacPipeline) -> bool:
                return compare(self._candidate(pipeline)).status == "different"

            while (verification := compare(candidate)).status == "different":
                guilty = guilty_rewrite(candidate.pipeline, candidate.rewrites, differs)
                if guilty is None:
                    raise CompileError(
                        f"even with no rewrite, the result is not the same: {verification.detail}"
                    )
                pipeline = without(candidate.pipeline, guilty)
                what = f"the rewrite {guilty.rule}" + " everywhere" * (guilty.rule in pipeline.skip)
                if len(self._notices) >= _MOST_ROLLBACKS:
                    pipeline, what = replace(pipeline, stop_after="0.0"), "every rewrite"
                message = f"rolled back {what}: with it, {verification.detail}"
                self._notices.append(Diagnostic("warning", message, Place(op=guilty.op)))
                candidate = self._candidate(pipeline)
        return candidate, verification
