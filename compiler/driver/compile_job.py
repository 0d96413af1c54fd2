"""The main job: fit a model to a target, check that it computes the same, and write it."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.driver.tac_pipeline import Candidate, TacPipeline
from xtac.compiler.files.local import PathLike, Source
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.pipeline.steps import Step
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report.coverage import Coverage, coverage_of, with_memory
from xtac.compiler.report.record import Compilation
from xtac.compiler.report.subgraphs import Subgraph, place_subgraphs
from xtac.dialects.precision import Precision
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.inputs.input_ranges import StateRanges
from xtac.passes.memory.budget import LEAST, parse_budget
from xtac.passes.tac.use_profile import UseProfile
from xtac.targets.placement import Placement
from xtac.targets.target import Target

if TYPE_CHECKING:
    from xtac.compiler.driver.bundled import Bundled
    from xtac.compiler.driver.device.vela import Vela
    from xtac.compiler.driver.overflow import Findings
    from xtac.compiler.formats.bundles.bundle import Bundle
    from xtac.compiler.report.out_of_range import RangeSurvey
    from xtac.compiler.report.record import Tuning
    from xtac.compiler.runtime.accelerator import Accelerator
    from xtac.compiler.runtime.inputs import Inputs
    from xtac.compiler.verification.verifier import Verification


class CompileJob:
    """One input and one target. Each candidate starts from a fresh import of the input."""

    def __init__(
        self,
        registry: DialectRegistry,
        model: Source,
        pipeline: TacPipeline,
        bundle: Bundle | None = None,
    ) -> None:
        self._registry, self._model, self._pipeline = registry, model, pipeline
        self._target = pipeline.device(registry)
        self._name, self._contents, self._bundle = model.name, model.contents, bundle
        self._notices: list[Diagnostic] = []
        self.observe: Callable[[str, Mapping[Subgraph, Placement]], None] = lambda *seen: None
        """Sees the placements "before" and "after" of each model, while their ops exist."""
        self.progress: Callable[[str], object] = lambda line: None
        """Hears what tuning is doing."""
        self._size = 0
        self._gpu: Accelerator | None = None

    def run(
        self,
        output: PathLike,
        *,
        verify: bool,
        inputs: Inputs | None = None,
        also: Sequence[PathLike] = (),
        tune: bool = False,
        on_device: bool = False,
    ) -> Compilation:
        with modules.paused_garbage_collection(), ExitStack() as stack:
            if verify:
                from xtac.compiler.runtime.children import two_children

                stack.enter_context(two_children())
            if on_device:  # Started first, so that the lack of a GPU costs no work.
                from xtac.compiler.driver.device.verification import device_of

                self._gpu = stack.enter_context(device_of(self._target, self._registry))
            if self._bundle:
                return self._run_bundle(self._bundle, (output, *also), verify, inputs, tune)
            paths = dict.fromkeys(os.fspath(path) for path in (output, *also))
            return self._run_model(list(paths), verify, inputs, tune)

    def _run_bundle(
        self,
        bundle: Bundle,
        outputs: Sequence[PathLike],
        verify: bool,
        inputs: Inputs | None,
        tune: bool,
    ) -> Compilation:
        from xtac.compiler.driver.bundle_compilation import compile_bundle
        from xtac.compiler.driver.bundled import models_of

        def compile_model(model: Bundled, stream: IO[bytes]) -> Compilation:
            gc.collect()  # The last model's IR is a cycle.
            own = replace(whole, input_shapes=model.input_shapes, input_ranges=model.input_ranges)
            job = CompileJob(self._registry, model.source, own)
            job.observe, job.progress, job._gpu = self.observe, self.progress, self._gpu
            return job._run_model([stream], verify, model.inputs, tune)

        whole = self._pipeline
        models = models_of(
            bundle,
            self._registry,
            input_shapes=whole.input_shapes,
            input_ranges=whole.input_ranges,
            inputs=inputs,
        )
        return compile_bundle(bundle, models, outputs, compile_model)

    def _run_model(
        self, outputs: Sequence[str | IO[bytes]], verify: bool, inputs: Inputs | None, tune: bool
    ) -> Compilation:
        try:
            return self._run(outputs, verify, inputs, tune)
        except CompileError as error:
            raise error.in_file(self._name) from None

    def _run(
        self,
        outputs: Sequence[str | IO[bytes]],
        verify: bool,
        inputs: Inputs | None,
        tune: bool,
    ) -> Compilation:
        module, ctx = self._import_with_ranges(), self._registry.context()
        given: Mapping[Subgraph, Placement]
        given, survey = place_subgraphs(module, self._target, ctx), None
        if is_half := verify and self._target.precision is Precision.FP16:
            from xtac.compiler.driver.overflow import find_overflow

            given, survey, *_ = find_overflow(given, inputs)
        before = self._coverage("before", given, survey)
        before = with_memory(before, self._target, module, self._contents)

        def verified(candidate: Candidate) -> tuple[Candidate, Verification | None]:
            return self._verified(candidate, inputs, self._target) if verify else (candidate, None)

        self._pipeline = self._pipeline.suited_to(module)
        precision = self._target.precision_for(module)
        if precision is not self._target.precision and not self._pipeline.precision:
            self._pipeline = replace(self._pipeline, precision=precision.value)
            self._target = self._pipeline.device(self._registry)
        with ExitStack() as stack:
            # Opened first, so that a bad path costs no work. If one fails, none is kept.
            writers = [stack.enter_context(self._writing(output)) for output in outputs]
            candidate, verification = verified(self._first(module, ctx))
            tuning = None
            if tune:
                candidate, verification, tuning = self._tuned(
                    candidate, verification, verified, inputs
                )
            placed = None
            if verification and is_half:
                candidate, verification, (placed, survey, *_) = self._rescaled(
                    candidate, verification, inputs
                )
            for limit in candidate.pipeline.limits(self._registry):
                limit.require_held(candidate.ctx, candidate.module, self._notices)
            on_device = None
            if self._gpu:
                from xtac.compiler.driver.device.verification import verify_on_device

                arrays = self._inputs_for(candidate, inputs)
                on_device = verify_on_device(self._gpu, placed or candidate.placed(), arrays)
            after = self._coverage("after", placed or candidate.placed(), survey)
            if verify and self._target.stack.startswith("tflite-micro"):
                from xtac.compiler.driver.device.micro import verify_on_micro

                is_alike = not (
                    self._pipeline.input_shapes or self._pipeline.allow_interface_change
                )
                first = self._import() if before.is_whole and is_alike else None
                arrays = self._inputs_for(candidate, inputs)
                on_device = verify_on_micro(candidate.module, after, first, arrays)
            ctx = self._registry.context()
            self._pipeline.run_only((UseProfile,), self._registry, ctx, candidate.module)
            result, lowering = candidate.module, self._pipeline.lowering(self._registry)
            if lowering:
                result, verification = self._lowered(candidate, lowering, verification, inputs)
            for write in writers:
                write(ctx, result)
            self._notices += ctx.diagnostics
        files = [x for x in outputs if isinstance(x, str) and x.lower().endswith(".tflite")]
        return Compilation(
            before,
            with_memory(after, self._target, candidate.module),
            len(self._contents),
            self._size,
            candidate.rewrites,
            verification,
            str(PassManager([*candidate.manager.steps, *lowering])),
            (*candidate.ctx.diagnostics, *self._notices),
            tuning,
            candidate.added_passes,
            interface=candidate.interface_changes(self._import),
            on_device=on_device,
            next_command=tuple(self._target.next_command(files[0])) if files else (),
        )

    def _first(self, module: ModuleOp, ctx: PassContext) -> Candidate:
        """Return what the costs choose. Vela, if it is installed, has the last word on a budget."""
        if not self._target.bounds_cures:
            return self._candidate(self._pipeline, module, ctx)
        from xtac.compiler.driver.bounding import bounded

        candidate = bounded(self._pipeline, self._target, module, self._candidate)
        budget = parse_budget(self._pipeline.max_memory or LEAST)
        if budget is not None and (vela := self._vela):
            return vela.held_to(budget, candidate, self._candidate, self._notices)
        return candidate

    @cached_property
    def _vela(self) -> Vela | None:
        from xtac.compiler.driver.device.vela import vela_for

        return vela_for(self._target)

    def _import(self) -> ModuleOp:
        ctx = self._registry.context()
        return modules.import_contents(self._registry, ctx, self._contents, self._name)

    def _import_with_ranges(self) -> ModuleOp:
        module = self._import()
        self._pipeline.run_only((StateRanges,), self._registry, self._registry.context(), module)
        return module

    def _coverage(
        self, stage: str, placed: Mapping[Subgraph, Placement], survey: RangeSurvey | None
    ) -> Coverage:
        self.observe(stage, placed)
        return replace(coverage_of(placed, self._registry.rewrites), float16=survey)

    def _candidate(
        self, pipeline: TacPipeline, module: ModuleOp | None = None, ctx: PassContext | None = None
    ) -> Candidate:
        """`ctx` may have analyses of `module`."""
        module, ctx = module or self._import(), ctx or self._registry.context()
        manager = pipeline.manager(self._registry)
        manager.run(ctx, module, reload=self._import, keep_analyses=True)
        return Candidate(pipeline, manager, pipeline.stages(self._registry), module, ctx)

    def _writing(self, output: str | IO[bytes]) -> AbstractContextManager[formats.Writer]:
        if not isinstance(output, str):
            return nullcontext(partial(self._write_and_measure, stream=output))
        is_lowered = bool(self._pipeline.lowering(self._registry))
        exporter = modules.exporter_for(self._registry, output, "mlir" if is_lowered else "tflite")
        if exporter is formats.MLIR_EXPORTER and is_lowered:
            exporter = replace(exporter, write=formats.write_generic_mlir)
        if exporter is formats.TFLITE_EXPORTER:
            exporter = replace(exporter, write=self._write_and_measure)
        return modules.exporting(exporter, output)

    def _write_and_measure(self, ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
        export_tflite(module, stream)
        stream.flush()
        self._size = stream.seek(0, os.SEEK_END) if stream.seekable() else self._size

    def _tuned(
        self,
        candidate: Candidate,
        verification: Verification | None,
        verified: Callable[[Candidate], tuple[Candidate, Verification | None]],
        inputs: Inputs | None,
    ) -> tuple[Candidate, Verification | None, Tuning]:
        from xtac.compiler.driver.timing.tuning import (
            Tuner,
            applicable_rules,
            race_on_litert,
            why_untimed,
        )
        from xtac.compiler.report.record import Tuning

        if not self._vela and (reason := why_untimed(self._target)):
            return candidate, verification, Tuning(reason)
        if not (fitting := candidate.pipeline.fitting(self._registry)):
            return candidate, verification, Tuning("the pipeline has no tfl-fit-to-target")
        if self._vela:
            tuner = self._vela.tuner(self._pipeline, self._candidate, self.progress)
        else:
            race = partial(race_on_litert, self._inputs_for(candidate, inputs))
            tuner = Tuner(self._target, self._candidate, race, self.progress)
        ctx = self._registry.context()
        plain = self._candidate(replace(candidate.pipeline, stop_after="0.0", max_memory="")).module
        # Verification may roll a rewrite back, so the race with the input comes after it.
        for rules in (applicable_rules(ctx, plain, self._target, fitting), []):
            improved = tuner.improve(candidate, rules)
            try:
                if improved is not candidate:
                    candidate, verification = verified(improved)
                break
            except CompileError:  # Rolling back does not reach a forced rule.
                if not improved.pipeline.force:
                    raise
                forced = ", ".join(improved.pipeline.force)
                message = f"tuned again without forcing {forced}, which changed the results"
                self._notices.append(Diagnostic("warning", message))
        settled, tuning = tuner.settle(candidate)
        if settled is not candidate:
            candidate, verification = verified(settled)
        return candidate, verification, tuning

    def _rescaled(
        self, candidate: Candidate, verification: Verification, inputs: Inputs | None
    ) -> tuple[Candidate, Verification, Findings]:
        from xtac.compiler.driver.rescaling import rescaled

        def build(pipeline: TacPipeline, in_half: bool) -> tuple[Candidate, Verification]:
            target = self._target if in_half else self._target.changed(precision=Precision.FP32)
            return self._verified(self._candidate(pipeline), inputs, target)

        return rescaled(candidate, verification, build, self._inputs_for(candidate, inputs))

    def _lowered(
        self,
        candidate: Candidate,
        steps: Sequence[Step],
        verification: Verification | None,
        inputs: Inputs | None,
    ) -> tuple[ModuleOp, Verification | None]:
        from xtac.compiler.driver.lowering import Lowering

        lowering = Lowering(candidate, steps)
        if verification is None:
            return lowering.module, None
        from xtac.compiler.runtime.model_files import as_tflite_file
        from xtac.compiler.verification.judge import Model

        inexact = (self._pipeline.fitting(self._registry) or self._pipeline).allow_inexact
        with as_tflite_file(self._model, self._registry) as path:
            is_same = not candidate.interface_changes(self._import)
            source = Model(path, self._import_with_ranges()) if is_same else None
            arrays = self._inputs_for(candidate, inputs)
            return lowering.module, lowering.verified(verification, source, arrays, inexact)

    def _inputs_for(self, candidate: Candidate, inputs: Inputs | None) -> Mapping[str, Any]:
        """The user's arrays are for the interface that the input has."""
        from xtac.compiler.runtime.inputs import named

        if inputs is None or not (changes := candidate.interface_changes(self._import)):
            return named(inputs)
        from xtac.compiler.verification.adapters import adapted_inputs

        return adapted_inputs(named(inputs), self._import(), changes)

    def _verified(
        self, candidate: Candidate, inputs: Inputs | None, target: Target
    ) -> tuple[Candidate, Verification]:
        from xtac.compiler.driver.rollback import Rollback
        from xtac.compiler.runtime.model_files import as_tflite_file
        from xtac.compiler.verification.verifier import Verifier

        module, fitting = self._import_with_ranges(), self._pipeline.fitting(self._registry)
        inexact = (fitting or self._pipeline).allow_inexact
        with as_tflite_file(self._model, self._registry) as path:
            verifier = Verifier(path, module, inputs=inputs, inexact=inexact, target=target)
            rollback = Rollback(verifier, module, self._candidate, self._notices)
            return rollback.verified(candidate)
