"""What `xtac check` does with several models or targets: a row for each pair."""

from __future__ import annotations

import gc
import os
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.driver.checking import check
from xtac.compiler.files.local import PathLike, display_name
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report.coverage import Coverage
from xtac.compiler.report.record import Row
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.inputs.named_inputs import inputs_named
from xtac.passes.tac.use_profile import profiled
from xtac.targets.profiles import ProfiledTarget


def check_table(
    models: Sequence[PathLike],
    targets: Sequence[str],
    *,
    input_ranges: Mapping[str, tuple[float, float]],
    profile: PathLike,
    registry: DialectRegistry,
    **options: Any,
) -> list[Row]:
    """Check each model on each target. Raises `CompileError` if an option suits none of them.

    A range goes to the models that have its input, and the profile to the targets that take one.
    The other `options` are those of `check`.
    """
    by_target = {registry.targets[spec]: spec for spec in targets}
    calibrated = [target for target in by_target if isinstance(target, ProfiledTarget)]
    for target in calibrated or by_target:
        profiled(target, os.fspath(profile))
    rows, unused = [], dict(input_ranges)
    for model in dict.fromkeys(models):
        name = display_name(model)
        try:
            module = modules.load(model, registry)
        except CompileError as error:
            rows += [Row(name, target.name, error.diagnostic) for target in by_target]
            unused.clear()  # They may be this model's.
            continue
        ranges = {key: ends for key, ends in input_ranges.items() if _has_input(module, key)}
        unused = {key: ends for key, ends in unused.items() if key not in ranges}
        for target, spec in by_target.items():
            found: Coverage | Diagnostic
            own: dict[str, Any] = {**options, "profile": profile if target in calibrated else ""}
            try:
                found = check(module, spec, input_ranges=ranges, registry=registry, **own)
            except CompileError as error:
                found = error.in_file(name).diagnostic
            rows.append(Row(name, target.name, found))
        del module
        gc.collect()  # A module is a cycle, and holds its file open.
    if unused:
        raise CompileError(f"no model has an input '{next(iter(unused))}'")
    return rows


def _has_input(module: ModuleOp, name: str) -> bool:
    try:
        return bool(inputs_named(module, name))
    except CompileError:
        return False
