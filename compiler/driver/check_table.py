"""What `xtac check` does with several models or targets: a row for each pair."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.driver.bundled import models_of
from xtac.compiler.driver.checking import check
from xtac.compiler.driver.sharing import Shared, has_input, takes_array
from xtac.compiler.files.local import PathLike, display_name
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report.coverage import Coverage
from xtac.compiler.report.record import Row
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.tac.use_profile import profiled
from xtac.targets.profiles import ProfiledTarget


def check_table(
    models: Sequence[PathLike],
    targets: Sequence[str],
    *,
    input_shapes: Mapping[str, Sequence[int]],
    input_ranges: Mapping[str, tuple[float, float]],
    profile: PathLike,
    inputs: Mapping[str, Any] | None,
    registry: DialectRegistry,
    **options: Any,
) -> list[Row]:
    """Check each model on each target. Raises `CompileError` if an option suits none of them.

    A shape, a range or an array goes to the models that have its input, and the profile to the
    targets that take one. The other `options` are those of `check`.
    """
    by_target = {registry.targets[spec]: spec for spec in targets}
    calibrated = [target for target in by_target if isinstance(target, ProfiledTarget)]
    for target in calibrated or by_target:
        profiled(target, os.fspath(profile))
    rows, has_read_all = [], True
    shapes = _shared(registry, "input_shapes", input_shapes, has_input)
    ranges = _shared(registry, "input_ranges", input_ranges, has_input)
    arrays = _shared(registry, "inputs", inputs, takes_array)
    selection = Selection(options["signature"], options["input_nodes"], options["output_nodes"])
    for model in dict.fromkeys(models):
        name = display_name(model)
        try:
            source = modules.source_of(model, tensorflow=True)
            # Each target reads, or refuses, the part of a TensorFlow model that the options choose.
            is_tensorflow = modules.is_tensorflow(source)
            loaded = ModuleOp([]) if is_tensorflow else modules.bundle_in(registry, source)
            named = loaded = loaded or modules.load(source, registry)
            if is_tensorflow and input_shapes:
                named = modules.load_selected(source, registry, replace(selection, is_one=True))
        except CompileError as error:
            rows += [Row(name, target.name, error.diagnostic) for target in by_target]
            has_read_all = False
            continue
        of_inputs: dict[str, Any] = {
            "input_shapes": shapes.of(name, named),
            "input_ranges": ranges.of(name, loaded),
            "inputs": arrays.of(name, loaded),
        }
        for target, spec in by_target.items():
            found: Coverage | Diagnostic
            own: dict[str, Any] = {**options, "profile": profile if target in calibrated else ""}
            # A file's memory depends on how it numbers its tensors, which a module has lost.
            checked = source if target.memory or is_tensorflow else loaded
            try:
                found = check(checked, spec, registry=registry, **(own | of_inputs))
            except CompileError as error:
                found = error.in_file(name).diagnostic
            rows.append(Row(name, target.name, found))
        del source, loaded, named, checked
        gc.collect()  # A module is a cycle, and holds its file open.
    if has_read_all:
        shapes.require_each_used()
        ranges.require_each_used()
        arrays.require_each_used()
    return rows


def _shared(
    registry: DialectRegistry,
    keyword: str,
    values: Mapping[str, Any] | None,
    fits: Callable[[ModuleOp, str, Any], None],
) -> Shared[ModuleOp | Bundle, Any]:
    """`keyword` is the argument of `check` that takes the values."""

    def takes(model: ModuleOp | Bundle, name: str, value: Any) -> None:
        if isinstance(model, Bundle):
            models_of(model, registry, **{keyword: {name: value}})
        else:
            fits(model, name, value)

    return Shared(values, takes)
