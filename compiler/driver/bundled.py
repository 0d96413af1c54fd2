"""The models of a bundle, each with the options that are for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xtac.compiler import modules
from xtac.compiler.driver.sharing import Shared, has_input, takes_array
from xtac.compiler.files.local import Source
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.passes.framework.diagnostics import CompileError

if TYPE_CHECKING:
    from xtac.compiler.runtime.inputs import Inputs


@dataclass(frozen=True)
class Bundled:
    source: Source
    input_shapes: Mapping[str, Sequence[int]]
    input_ranges: Mapping[str, tuple[float, float]]
    inputs: Mapping[str, Any]


def models_of(
    bundle: Bundle,
    registry: DialectRegistry,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    inputs: Inputs | None = None,
) -> dict[str, Bundled]:
    """Raises `CompileError`.

    Rewrites rely on a shape or a range, so each must name one model's input. An array only adds
    to the checks, and goes to every model that it fits.
    """
    from xtac.compiler.runtime.inputs import named

    shapes, ranges = Shared(input_shapes, has_input), Shared(input_ranges, has_input)
    arrays, found = Shared(given := named(inputs), takes_array), {}
    if not (input_shapes or input_ranges or given):
        return {name: Bundled(source, {}, {}, {}) for name, source in bundle.models.items()}
    try:
        for name, source in bundle.models.items():
            module = modules.load(source, registry)
            found[name] = Bundled(
                source, shapes.of(name, module), ranges.of(name, module), arrays.of(name, module)
            )
        shapes.require_each_used(once=True)
        ranges.require_each_used(once=True)
        arrays.require_each_used()
    except CompileError as error:
        raise error.in_file(bundle.name) from None
    return found
