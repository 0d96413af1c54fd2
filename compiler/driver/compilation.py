"""What `xtac compile` does first: turn its options into a job, and claim its outputs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from xtac.compiler import modules
from xtac.compiler.driver.compile_job import CompileJob
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.driver.timing.settings import tune_settings
from xtac.compiler.files.local import PathLike, unmapped
from xtac.compiler.files.outputs import Output, claiming
from xtac.compiler.formats.bundles import BUNDLE_ENDINGS
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.pipeline.steps import option_texts
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.report.record import Compilation
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.targets.xla import XlaTarget

if TYPE_CHECKING:
    from xtac.compiler.runtime.inputs import Inputs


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
    max_memory: int | str | None = None,
    profile: PathLike = "",
    pins: Sequence[str] = (),
    filter: PathLike = "",
    before: str = "",
    after: str = "",
    pass_pipeline: str | None = None,
    also: Sequence[PathLike] = (),
    tune: bool = False,
    threads: int | None = None,
    tune_budget: float | None = None,
    verify: bool = True,
    verify_on_device: bool = False,
    inputs: Inputs | None = None,
    signature: str | None = None,
    input_nodes: Sequence[str] = (),
    output_nodes: Sequence[str] = (),
    registry: DialectRegistry | None = None,
) -> Compilation:
    """Compile `model` for `target` into `output`. Raises `CompileError`, and then writes nothing.

    `inputs` are for the verification, which tries seeded ones too.
    `verify_on_device` runs the result on the GPU too. It is written whatever `on_device` then says.
    `input_ranges` has the least and the greatest value of inputs. `precision` is fp16 or fp32.
    `allow_interface_change` lets inputs and outputs change, as the result's `interface` then says.
    `max_memory` is a budget for an arena or SRAM: bytes, text such as "256k", or "min".
    `pins` are each `PATTERN=DEVICE`, and `filter` is a file of them, as docs/tac.md describes.
    `before` and `after` are pipeline text, to run around fitting. `pass_pipeline` runs instead.
    `also` names more outputs. Each gets the format of its ending, as `output` does.
    `tune` times alternatives on so many `threads`, and begins none after `tune_budget` seconds.
    For an XLA target, `signature` chooses in a SavedModel, and the nodes in a GraphDef.
    """
    selection = Selection(signature, input_nodes, output_nodes)
    tuning = tune_settings(tune, threads, tune_budget)
    registry = registry or default_registry()
    if isinstance(registry.targets[target], XlaTarget):
        from xtac.compiler.driver.xla_compilation import compile_program, refuse_model_options

        options: dict[str, object]
        options = {"input_ranges": input_ranges, "precision": precision, "inputs": inputs}
        options |= {"before": before, "after": after, "pass_pipeline": pass_pipeline is not None}
        options["allow_interface_change"] = allow_interface_change
        options["max_memory"] = max_memory is not None
        options["verify_on_device"] = verify_on_device
        refuse_model_options(
            target, also=also, pins=pins, filter=filter, profile=profile, tune=tune, **options
        )
        return compile_program(registry, model, target, output, input_shapes, selection)
    selection.refuse(target)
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
        max_memory="" if max_memory is None else str(max_memory),
    )
    arrays = inputs if isinstance(inputs, str | os.PathLike) else None
    with claimed_job(registry, model, pipeline, [output, *also], [arrays]) as job:
        return job.run(
            output, also=also, tune=tuning, verify=verify, on_device=verify_on_device, inputs=inputs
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
