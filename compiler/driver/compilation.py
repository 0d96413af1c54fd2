"""The main job: fit a model to a target, check that it computes the same, and write it."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.driver.tac_pipeline import Candidate, TacPipeline
from xtac.compiler.files.local import PathLike, Source, unmapped
from xtac.compiler.files.outputs import Output, claiming
from xtac.compiler.formats.bundles import BUNDLE_ENDINGS
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.pipeline.steps import option_texts
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.report.coverage import Coverage, coverage_of
from xtac.compiler.report.record import Compilation
from xtac.compiler.report.subgraphs import Subgraph, place_subgraphs
from xtac.dialects.precision import Precision
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.inputs.input_ranges import StateRanges
from xtac.passes.tac.use_profile import UseProfile
from xtac.targets.placement import Placement
from xtac.targets.target import Target
from xtac.targets.xla import XlaTarget

if TYPE_CHECKING:
    from xtac.compiler.driver.bundled import Bundled
    from xtac.compiler.formats.bundles.bundle import Bundle
    from xtac.compiler.report.out_of_range import RangeSurvey
    from xtac.compiler.report.record import Tuning
    from xtac.compiler.runtime.accelerator import Accelerator
    from xtac.compiler.runtime.inputs import Inputs
    from xtac.compiler.verification.overflow import Findings
    from xtac.compiler.verification.verifier import Verification


def compile(
    model: PathLike,
    target: str,
    output: PathLike,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    precision: str = "",
    allow_inexact: bool = False,
    allow_interface_change: bool = False,
    profile: PathLike = "",
    pins: Sequence[str] = (),
    filter: PathLike = "",
    before: str = "",
    after: str = "",
    pass_pipeline: str | None = None,
    also: Sequence[PathLike] = (),
    tune: bool = False,
    verify: bool = True,
    verify_on_device: bool = False,
    inputs: Inputs | None = None,
    registry: DialectRegistry | None = None,
) -> Compilation:
    """Compile `model` for `target` into `output`. Raises `CompileError`, and then writes nothing.

    `inputs` are for the verification, which tries seeded ones too.
    `verify_on_device` runs the result on the GPU too. It is written whatever `on_device` then says.
    `input_ranges` has the least and the greatest value of inputs. `precision` is fp16 or fp32.
    `allow_interface_change` lets inputs and outputs change, as the result's `interface` then says.
    `pins` are each `PATTERN=DEVICE`, and `filter` is a file of them, as docs/tac.md describes.
    `before` and `after` are pipeline text, to run around fitting. `pass_pipeline` runs instead.
    `also` names more outputs. Each gets the format of its ending, as `output` does.
    """
    registry = registry or default_registry()
    if isinstance(registry.targets[target], XlaTarget):
        from xtac.compiler.driver.xla_compilation import compile_program, refuse_model_options

        options: dict[str, object]
        options = {"input_ranges": input_ranges, "precision": precision, "inputs": inputs}
        options |= {"before": before, "after": after, "pass_pipeline": pass_pipeline is not None}
        options["allow_interface_change"] = allow_interface_change
        options["verify_on_device"] = verify_on_device
        refuse_model_options(
            target, also=also, pins=pins, filter=filter, profile=profile, tune=tune, **options
        )
        return compile_program(registry, model, target, output, input_shapes)
    pipeline = TacPipeline(
        target,
        input_shapes or {},
        allow_inexact,
        profile=os.fspath(profile),
        pins=tuple(pins),
        filter=os.fspath(filter),
        input_ranges=input_ranges or {},
        precision=precision,
        before=before,
        after=after,
        text=pass_pipeline,
        allow_interface_change=allow_interface_change,
    )
    arrays = inputs if isinstance(inputs, str | os.PathLike) else None
    with claimed_job(registry, model, pipeline, [output, *also], [arrays]) as job:
        return job.run(
            output, also=also, tune=tune, verify=verify, on_device=verify_on_device, inputs=inputs
        )


@contextmanager
def claimed_job(
    registry: DialectRegistry,
    model: PathLike,
    pipeline: TacPipeline,
    outputs: Sequence[PathLike],
    read: Iterable[PathLike | None],
    others: Sequence[Output] = (),
) -> Iterator[CompileJob]:
    """Yield a job that may write `outputs` and `others`. `read` names its further inputs."""
    read = [model, pipeline.target, *read, *option_texts(pipeline.manager(registry).steps)]
    # A bundle may be too large to copy, and only Windows needs that.
    stays_mapped = sys.platform != "win32" and os.fspath(model).lower().endswith(BUNDLE_ENDINGS)
    with nullcontext() if stays_mapped else unmapped(outputs[0]):
        source = modules.source_of(model)
    claim: AbstractContextManager[None]
    if bundle := modules.bundle_in(registry, source):
        if pipeline.allow_interface_change:
            message = "--allow-interface-change is not for a bundle, whose runtime calls its models"
            raise CompileError(message, Place(bundle.name))
        exported = [end for exporter in registry.exporters.values() for end in exporter.endings]
        for path in outputs:
            bundle.check_output(path, exported)
        first, *rest = map(Output, outputs)
        claim = claiming(first, [*rest, *others], read)
    else:
        claim = modules.claiming_exports(registry, outputs, read, others)
    with claim:
        yield CompileJob(registry, source, pipeline, bundle)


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
            from xtac.compiler.verification.overflow import find_overflow

            given, survey, *_ = find_overflow(given, inputs)
        before = self._coverage("before", given, survey)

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
            candidate, verification = verified(self._candidate(self._pipeline, module, ctx))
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
            on_device = None
            if self._gpu:
                from xtac.compiler.driver.device.verification import verify_on_device

                arrays = self._inputs_for(candidate, inputs)
                on_device = verify_on_device(self._gpu, placed or candidate.placed(), arrays)
            ctx = self._registry.context()
            self._pipeline.run_only((UseProfile,), self._registry, ctx, candidate.module)
            for write in writers:
                write(ctx, candidate.module)
        return Compilation(
            before,
            self._coverage("after", placed or candidate.placed(), survey),
            len(self._contents),
            self._size,
            candidate.rewrites,
            verification,
            str(candidate.manager),
            (*candidate.ctx.diagnostics, *self._notices),
            tuning,
            candidate.added_passes,
            interface=candidate.interface_changes(self._import),
            on_device=on_device,
        )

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
        exporter = modules.exporter_for(self._registry, output, "tflite")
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

        if reason := why_untimed(self._target):
            return candidate, verification, Tuning(reason)
        if not (fitting := candidate.pipeline.fitting(self._registry)):
            return candidate, verification, Tuning("the pipeline has no tfl-fit-to-target")
        race = partial(race_on_litert, self._inputs_for(candidate, inputs))
        tuner = Tuner(self._target, self._candidate, race, self.progress)
        ctx = self._registry.context()
        plain = self._candidate(replace(candidate.pipeline, stop_after="0.0")).module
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
