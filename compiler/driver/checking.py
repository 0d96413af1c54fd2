"""What `xtac check` does: predict what a target takes of a model as it is."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.files.local import PathLike
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.report.coverage import Coverage, coverage_of, with_memory
from xtac.compiler.report.subgraphs import place_subgraphs
from xtac.dialects.construction import clone_op
from xtac.dialects.precision import Precision
from xtac.passes.inputs.input_ranges import stating
from xtac.passes.inputs.shape_flags import shape_entries
from xtac.passes.tac.configure_target import configured
from xtac.passes.tac.use_profile import profiled
from xtac.targets.xla import XlaTarget

if TYPE_CHECKING:
    from xtac.compiler.runtime.inputs import Inputs


def check(
    model: PathLike | ModuleOp | Bundle,
    target: str,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    precision: str = "",
    profile: PathLike = "",
    inputs: Inputs | None = None,
    signature: str | None = None,
    input_nodes: Sequence[str] = (),
    output_nodes: Sequence[str] = (),
    registry: DialectRegistry | None = None,
) -> Coverage:
    """Predict what a target does with a model as it is. Raises `CompileError`.

    `input_shapes` fixes the shapes of inputs first, as it does for `compile`.
    For a device in float16, the model also runs on noise and on `inputs`, to find what overflows.
    For an XLA target, `signature` chooses in a SavedModel, and the nodes in a GraphDef.
    """
    registry = registry or default_registry()
    chosen = profiled(registry.targets[target], os.fspath(profile))
    chosen = configured(chosen, precision, fixed_shapes=bool(input_shapes))
    contents, is_xla = memoryview(b""), isinstance(chosen, XlaTarget)
    selection = Selection(signature, input_nodes, output_nodes)
    if not is_xla:
        selection.refuse(target)
    if not isinstance(model, ModuleOp | Bundle):
        source = modules.source_of(model, tensorflow=is_xla)
        model, contents = modules.bundle_in(registry, source) or source, source.contents
    if isinstance(model, Bundle):
        from xtac.compiler.driver.bundled import models_of
        from xtac.compiler.report.bundles import bundle_coverage

        each = partial(
            check, target=target, precision=precision, profile=profile, registry=registry
        )
        models = models_of(
            model, registry, input_shapes=input_shapes, input_ranges=input_ranges, inputs=inputs
        )
        return bundle_coverage(
            {
                name: each(
                    x.source,
                    input_shapes=x.input_shapes,
                    input_ranges=x.input_ranges,
                    inputs=x.inputs,
                )
                for name, x in models.items()
            }
        )
    if is_xla:
        from xtac.compiler.driver.stablehlo_compilation import Refused
        from xtac.compiler.driver.xla_compilation import lower, refuse_model_options

        refuse_model_options(
            target, input_ranges=input_ranges, precision=precision, inputs=inputs or None
        )
        try:
            return lower(registry, model, target, input_shapes, selection).coverage
        except Refused as refused:
            return refused.coverage
    module = model if isinstance(model, ModuleOp) else modules.load(model, registry)
    if module is model and (input_shapes or input_ranges):
        module = clone_op(module)
    if input_shapes:
        from xtac.passes.inputs.infer_shapes import InferShapes

        InferShapes(shape_entries(input_shapes)).run(registry.context(), module)
        contents = memoryview(b"")  # The file no longer has this graph.
    if input_ranges:
        stating(input_ranges).run(registry.context(), module)
    placed = place_subgraphs(module, chosen)
    if chosen.precision is not Precision.FP16:
        return with_memory(coverage_of(placed), chosen, module, contents)
    from xtac.compiler.driver.overflow import find_overflow

    found = find_overflow(placed, inputs)
    coverage = replace(coverage_of(found.placed), float16=found.survey)
    return with_memory(coverage, chosen, module, contents)
