"""The records of a bundle, which are the sums of its models'."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xtac.compiler.report.coverage import OFFER, Cause, Coverage, by_rule
from xtac.compiler.report.record import Compilation, DeviceVerification
from xtac.passes.framework.diagnostics import Diagnostic

if TYPE_CHECKING:
    from xtac.compiler.verification.verifier import Verification


def bundle_coverage(models: Mapping[str, Coverage]) -> Coverage:
    """The subgraphs of the models follow one another."""
    parts = models.values()
    subgraphs = {
        replace(subgraph, model=name): replace(part, causes=_within(name, part.causes))
        for name, model in models.items()
        for subgraph, part in model.subgraphs.items()
    }
    return replace(
        next(iter(parts)),
        ops=sum(part.ops for part in parts),
        accepted=sum(part.accepted for part in parts),
        visibly_accepted=sum(part.visibly_accepted for part in parts),
        partitions=sum(part.partitions for part in parts),
        cost=sum(part.cost for part in parts),
        causes=by_rule(c for name, model in models.items() for c in _within(name, model.causes)),
        subgraphs=subgraphs,
        models=dict(models),
        float16=None,
        memory=None,
    )


def _within(model: str, causes: Sequence[Cause]) -> tuple[Cause, ...]:
    """The bundle's runtime calls the model, so its interface cannot change."""
    return tuple(
        replace(
            cause,
            findings=tuple(
                replace(
                    x,
                    actual=x.actual.removesuffix(OFFER),
                    subgraph=x.subgraph and replace(x.subgraph, model=model),
                )
                for x in cause.findings
            ),
        )
        for cause in causes
    )


def _goodness(found: Verification | DeviceVerification) -> int:
    return ("different", "unverified", "same").index(found.status)


def bundle_verification(models: Mapping[str, Verification]) -> Verification:
    """It has the worst status, and the details of the models that have it."""
    worst = min(models.values(), key=_goodness)
    listed = {name: x for name, x in models.items() if x.status == worst.status}
    return replace(
        worst,
        detail="; ".join(f"{name}: {x.detail}" for name, x in listed.items()),
        error=max((x.error for x in listed.values() if x.error is not None), default=None),
    )


def bundle_compilation(
    models: Mapping[str, Compilation], sizes: tuple[int, int], notices: Sequence[Diagnostic]
) -> Compilation:
    parts = models.values()
    verified = {name: done.verification for name, done in models.items() if done.verification}
    return Compilation(
        bundle_coverage({name: done.before for name, done in models.items()}),
        bundle_coverage({name: done.after for name, done in models.items()}),
        *sizes,
        tuple(rewrite for done in parts for rewrite in done.rewrites),
        bundle_verification(verified) if verified else None,
        "\n".join(f"{name}: {done.pipeline}" for name, done in models.items()),
        (*notices, *(diagnostic for done in parts for diagnostic in done.diagnostics)),
        passes=tuple(dict.fromkeys(name for done in parts for name in done.passes)),
        on_device=min((x.on_device for x in parts if x.on_device), key=_goodness, default=None),
        models=dict(models),
    )
