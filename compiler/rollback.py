"""Finding the rewrite that changed a model's results, and leaving it out."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from xtac.compiler.tac_pipeline import TacPipeline
from xtac.passes.tac.attributes import AppliedRewrite


def stops_of(applied: Sequence[AppliedRewrite]) -> list[str]:
    """Return the `stop-after` for no step, and then the one that ends with each."""
    stops, counts = ["0.0"], dict[str, int]()
    for step in applied:
        function = step.site.partition(".")[0]
        counts[function] = counts.get(function, 0) + 1
        stops.append(f"{function}.{counts[function]}")
    return stops


def guilty_rewrite(
    pipeline: TacPipeline, applied: Sequence[AppliedRewrite], differs: Callable[[TacPipeline], bool]
) -> AppliedRewrite | None:
    """Return the first step after which the results differ, or None if they do with no step.

    Every prefix of the steps gives a model that ought to be right, so this is a binary search.
    """
    stops = stops_of(applied)
    # All the steps together are known to differ.
    first = bisect_left(
        stops, True, hi=len(applied), key=lambda stop: differs(replace(pipeline, stop_after=stop))
    )
    return applied[first - 1] if first else None


def without(pipeline: TacPipeline, guilty: AppliedRewrite) -> TacPipeline:
    """Skip a rule at the op where it went wrong, or everywhere if it has done so before."""
    others = tuple(entry for entry in pipeline.skip if not entry.startswith(f"{guilty.rule}@"))
    entry = f"{guilty.rule}@{guilty.site}" if others == pipeline.skip else guilty.rule
    return replace(pipeline, skip=(*others, entry))
