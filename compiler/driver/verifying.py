"""What `xtac verify` does: compare two models, or two bundles part by part."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from xtac.compiler import modules
from xtac.compiler.driver.bundled import models_of
from xtac.compiler.files.local import PathLike, is_same_data
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.report.bundles import bundle_verification
from xtac.compiler.runtime.children import two_children
from xtac.compiler.runtime.inputs import Inputs
from xtac.compiler.verification import verifier
from xtac.compiler.verification.verifier import Verification
from xtac.passes.framework.diagnostics import CompileError, Place


def verify(
    first: PathLike,
    second: PathLike,
    *,
    inputs: Inputs | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    target: str = "",
    precision: str = "",
    allow_inexact: bool = False,
    registry: DialectRegistry | None = None,
) -> Verification:
    """Run two models, or those of two bundles, and compare them. Raises `CompileError`.

    With a `target`, the second is held to what `compile` promises there, in its `precision`.
    """
    registry = registry or default_registry()
    compare = partial(
        verifier.verify,
        target=target,
        precision=precision,
        allow_inexact=allow_inexact,
        registry=registry,
    )
    with two_children():
        sources = [modules.source_of(path) for path in (first, second)]
        ours, theirs = (modules.bundle_in(registry, source) for source in sources)
        if not (ours and theirs):
            if bundle := ours or theirs:
                message = "this is a bundle, which can be compared only with another bundle"
                raise CompileError(message, Place(bundle.name))
            return compare(*sources, inputs=inputs, input_ranges=input_ranges)
        models = models_of(ours, registry, input_ranges=input_ranges, inputs=inputs)
        if difference := _difference_in_the_rest(ours, theirs):
            return Verification("different", difference)
        found = {
            name: compare(
                x.source, theirs.models[name], inputs=x.inputs, input_ranges=x.input_ranges
            )
            for name, x in models.items()
        }
    return bundle_verification(found)


def _difference_in_the_rest(first: Bundle, second: Bundle) -> str | None:
    for one, other in (first, second), (second, first):
        lacking = (one.models.keys() - other.models) | (one.others.keys() - other.others)
        if lacking:
            return f"{other.name} lacks {', '.join(sorted(lacking))}"
    changed = [name for name, x in first.others.items() if not is_same_data(x, second.others[name])]
    return f"the bundles differ in {', '.join(changed)}" if changed else None
