"""The main job: fit a model to a target, check that it computes the same, and write it."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.needs import Needs
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.driver.workbench import Workbench
from xtac.compiler.files.local import PathLike, Source
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report.coverage import Coverage, coverage_of, with_memory
from xtac.compiler.report.record import Compilation, DeviceVerification
from xtac.compiler.report.subgraphs import Subgraph, place_subgraphs
from xtac.dialects.precision import Precision
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.memory.budget import LEAST, parse_budget
from xtac.passes.tac.use_profile import UseProfile
from xtac.targets.placement import Placement

if TYPE_CHECKING:
    from xtac.compiler.driver.bundled import Bundled
    from xtac.compiler.driver.timing.settings import TuneSettings
    from xtac.compiler.formats.bundles.bundle import Bundle
    from xtac.compiler.report.out_of_range import RangeSurvey
    from xtac.compiler.runtime.accelerator import Accelerator
    from xtac.compiler.runtime.inputs import Inputs


class CompileJob:
    """One input and one target."""

    def __init__(
        self,
        registry: DialectRegistry,
        model: Source,
        pipeline: TacPipeline,
        bundle: Bundle | None = None,
    ) -> None:
        self._registry, self._model, self._pipeline = registry, model, pipeline
        self._target = pipeline.device(registry)
        self._bundle = bundle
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
        tune: TuneSettings | None = None,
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
        tune: TuneSettings | None,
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
        self,
        outputs: Sequence[str | IO[bytes]],
        verify: bool,
        inputs: Inputs | None,
        tune: TuneSettings | None,
    ) -> Compilation:
        try:
            return self._run(outputs, verify, inputs, tune)
        except CompileError as error:
            raise error.in_file(self._model.name) from None

    def _run(
        self,
        outputs: Sequence[str | IO[bytes]],
        verify: bool,
        inputs: Inputs | None,
        tune: TuneSettings | None,
    ) -> Compilation:
        bench = Workbench(self._registry, self._model, self._pipeline, inputs)
        module, ctx = bench.with_ranges(), self._registry.context()
        is_half = verify and self._target.precision is Precision.FP16
        before = self._before(module, ctx, inputs, is_half)
        self._suit(bench, module)
        with ExitStack() as stack:
            # Opened first, so that a bad path costs no work. If one fails, none is kept.
            writers = [stack.enter_context(self._writing(output)) for output in outputs]
            candidate, verification = self._first(bench, module, ctx), None
            if verify:
                candidate, verification = bench.verified(candidate, self._target)
            tuning = placed = survey = None
            if tune:
                from xtac.compiler.driver.tuned import tuned

                candidate, verification, tuning = tuned(
                    bench, self._target, candidate, verification, tune, self.progress
                )
            if verification and is_half:
                from xtac.compiler.driver.rescaling import rescaled

                candidate, verification, (placed, survey, *_) = rescaled(
                    bench, self._target, candidate, verification
                )
            for limit in candidate.pipeline.limits(self._registry):
                limit.require_held(candidate.ctx, candidate.module, bench.notices)
            placed = placed or candidate.placed()
            after = self._coverage("after", placed, survey)
            on_device = None
            if self._gpu:
                from xtac.compiler.driver.device.verification import verify_on_device

                on_device = verify_on_device(self._gpu, placed, bench.inputs_for(candidate))
            elif verify and self._target.stack.startswith("tflite-micro"):
                on_device = _on_micro(bench, candidate, before, after)
            ctx = self._registry.context()
            self._pipeline.run_only((UseProfile,), self._registry, ctx, candidate.module)
            result, lowering = candidate.module, self._pipeline.lowering(self._registry)
            if lowering:
                from xtac.compiler.driver.lowering import lowered

                result, verification = lowered(bench, candidate, lowering, verification)
            for write in writers:
                write(ctx, result)
        files = [x for x in outputs if isinstance(x, str) and x.lower().endswith(".tflite")]
        return Compilation(
            before,
            with_memory(after, self._target, candidate.module),
            len(self._model.contents),
            self._size,
            candidate.rewrites,
            verification,
            str(PassManager([*candidate.manager.steps, *lowering])),
            (*candidate.ctx.diagnostics, *bench.notices, *ctx.diagnostics),
            tuning,
            candidate.added_passes,
            interface=candidate.interface_changes(bench.imported),
            on_device=on_device,
            next_command=tuple(self._target.next_command(files[0])) if files else (),
        )

    def _before(
        self, module: ModuleOp, ctx: PassContext, inputs: Inputs | None, is_half: bool
    ) -> Coverage:
        given: Mapping[Subgraph, Placement]
        given, survey = place_subgraphs(module, self._target, ctx), None
        if is_half:
            from xtac.compiler.driver.overflow import find_overflow

            given, survey, *_ = find_overflow(given, inputs)
        coverage = self._coverage("before", given, survey)
        return with_memory(coverage, self._target, module, self._model.contents)

    def _suit(self, bench: Workbench, module: ModuleOp) -> None:
        """Give the pipeline the passes and the precision that this model calls for."""
        self._pipeline = replace(self._pipeline, needs=Needs.of(module))
        precision = self._target.precision_for(module)
        if precision is not self._target.precision and not self._pipeline.precision:
            self._pipeline = replace(self._pipeline, precision=precision.value)
            self._target = self._pipeline.device(self._registry)
        bench.pipeline = self._pipeline

    def _first(self, bench: Workbench, module: ModuleOp, ctx: PassContext) -> Candidate:
        """Return what the costs choose. Vela, if it is installed, has the last word on a budget."""
        if not self._target.bounds_cures:
            return bench.candidate(self._pipeline, module, ctx)
        from xtac.compiler.driver.bounding import bounded

        candidate = bounded(self._pipeline, self._target, module, bench.candidate)
        if (budget := parse_budget(self._pipeline.max_memory or LEAST)) is None:
            return candidate
        from xtac.compiler.driver.device.vela import vela_for

        vela = vela_for(self._target)
        return (
            vela.held_to(budget, candidate, bench.candidate, bench.notices) if vela else candidate
        )

    def _coverage(
        self, stage: str, placed: Mapping[Subgraph, Placement], survey: RangeSurvey | None
    ) -> Coverage:
        self.observe(stage, placed)
        return replace(coverage_of(placed, self._registry.rewrites), float16=survey)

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


def _on_micro(
    bench: Workbench, candidate: Candidate, before: Coverage, after: Coverage
) -> DeviceVerification | None:
    from xtac.compiler.driver.device.micro import verify_on_micro

    is_alike = not (bench.pipeline.input_shapes or bench.pipeline.allow_interface_change)
    first = bench.imported() if before.is_whole and is_alike else None
    return verify_on_micro(candidate.module, after, first, bench.inputs_for(candidate))
