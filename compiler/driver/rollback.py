"""Leaving out the rewrites and passes that change a model's results, or that nothing can check."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import dropwhile
from typing import Protocol

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.pipeline.steps import passes_of
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.compiler.verification.adapters import adapted
from xtac.compiler.verification.changes import has_unique_names, name_uniquely
from xtac.compiler.verification.verifier import (
    Compiled,
    Report,
    Verification,
    Verifier,
    with_adapters,
)
from xtac.dialects.construction import clone_op
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.framework.rule import Kind
from xtac.passes.tac.attributes import AppliedRewrite
from xtac.passes.tac.fit_to_target import FitToTarget

_MOST_ROLLBACKS = 6
_MOST_INEXACT_ROLLBACKS = 3
"""Where one inexact rule moves the outputs too far, the others tend to. The rest may still hold."""


class Build(Protocol):
    def __call__(self, pipeline: TacPipeline, module: ModuleOp | None = None, /) -> Candidate:
        """Run a pipeline on `module`, or else on the input."""


class Rollback:
    """`verifier` has the input, whose module is `source`. Each rollback adds to `notices`."""

    def __init__(
        self, verifier: Verifier, source: ModuleOp, build: Build, notices: list[Diagnostic]
    ) -> None:
        self._verifier, self._source, self._build, self._notices = verifier, source, build, notices
        self._names_hold = True
        """Whether the added passes are taken to leave each name on a tensor of the same value."""

    def verified(self, candidate: Candidate) -> tuple[Candidate, Verification]:
        """Return `candidate`, or one with less in it that passes. Raises `CompileError`."""
        while True:
            with self._compiled(candidate) as model:
                report = self._verifier.check(model) if isinstance(model, Compiled) else model
            if report.verification.status != "different":
                pipeline = self._without_unchecked(candidate, report)
            elif (stage := self._guilty_pass(candidate, report)) is None:
                pipeline = self._without_guilty(candidate, report)
            elif self._names_hold:  # Unlike a rule, a pass may reuse a tensor for another value.
                self._names_hold = False
                continue
            else:
                self._names_hold, name = True, candidate.stages[stage].name
                self._warn(f"rolled back the pass '{name}': with it, {report.verification.detail}")
                pipeline = _leaving_out(candidate.pipeline, [stage])
            if pipeline == candidate.pipeline:
                return candidate, with_adapters(report.verification, candidate.module, self._source)
            candidate = self._build(pipeline)

    @cached_property
    def _has_names(self) -> bool:
        return has_unique_names(self._source)

    @contextmanager
    def _compiled(self, candidate: Candidate) -> Iterator[Compiled | Report]:
        """Yield the model to check, or the report if an added pass has made it unfit for a file."""

        @cache
        def named() -> ModuleOp:
            if self._has_names:
                return module
            built = self._build(candidate.pipeline, name_uniquely(clone_op(self._source)))
            return adapted(built.module, self._source)

        has_passes = bool(candidate.added_passes)
        is_resized = any(p.name == "tfl-infer-shapes" for p in passes_of(candidate.manager.steps))
        is_rewritten = bool(candidate.rewrites or candidate.pipeline.force or is_resized)
        with ExitStack() as stack:
            try:
                module = adapted(candidate.module, self._source)
                path = stack.enter_context(as_scratch_file(module))
            except CompileError as error:
                if not has_passes:
                    raise
                yield Report(Verification("different", error.diagnostic.message))
                return
            yield Compiled(
                path,
                module,
                named,
                is_rewritten or has_passes,
                has_passes,
                self._names_hold,
            )

    def _repeats(self, report: Report, pipeline: TacPipeline) -> bool:
        with self._compiled(self._build(pipeline)) as model:
            return isinstance(model, Report) or report.repeats(model)

    def _guilty_pass(self, candidate: Candidate, report: Report) -> int | None:
        """Return the first stage after which the results differ, if that is an added pass."""
        if not candidate.added_passes:
            return None
        numbers = list(candidate.stages)

        def differs(count: int) -> bool:
            return self._repeats(report, _leaving_out(candidate.pipeline, numbers[count:]))

        # All the stages together are known to differ.
        count = bisect_left(range(len(numbers)), True, key=differs)
        is_added = count and not isinstance(candidate.stages[numbers[count - 1]], FitToTarget)
        return numbers[count - 1] if is_added else None

    def _without_guilty(self, candidate: Candidate, report: Report) -> TacPipeline:
        detail, differs = report.verification.detail, partial(self._repeats, report)
        later = dropwhile(
            lambda n: not isinstance(candidate.stages[n], FitToTarget), candidate.stages
        )
        fitted = _leaving_out(candidate.pipeline, list(later)[1:])
        guilty = guilty_rewrite(fitted, candidate.rewrites, differs)
        if guilty is None:
            raise CompileError(f"even with no rewrite, the result is not the same: {detail}")
        pipeline, rules = without(candidate.pipeline, guilty), candidate.ctx.rewrites
        what = f"the rewrite {guilty.rule}" + " everywhere" * (guilty.rule in pipeline.skip)
        if len(self._notices) >= _MOST_ROLLBACKS or pipeline == candidate.pipeline:
            pipeline, what = replace(pipeline, stop_after="0.0"), "every rewrite"
        elif len(self._notices) >= _MOST_INEXACT_ROLLBACKS and rules[guilty.rule].inexact:
            inexact = (name for name, rule in rules.items() if rule.inexact)
            pipeline = replace(pipeline, skip=(*pipeline.skip, *inexact))
            what = "every inexact rewrite"
        self._warn(f"rolled back {what}: with it, {detail}", guilty.op)
        return pipeline

    def _without_unchecked(self, candidate: Candidate, report: Report) -> TacPipeline:
        """Only an exact rewrite is right without a check."""
        pipeline, rules = candidate.pipeline, candidate.ctx.rewrites
        rewrites = [r for r in report.unchecked if rules[r.rule].kind is not Kind.EXACT]
        forced = [
            r for r in pipeline.force if report.is_partial and rules[r].kind is not Kind.EXACT
        ]
        if not (rewrites or forced):
            return pipeline
        pipeline = replace(pipeline, force=tuple(r for r in pipeline.force if r not in forced))
        names = ", ".join(dict.fromkeys([*forced, *(rewrite.rule for rewrite in rewrites)]))
        what, is_hopeless = f"left out {names}", len(report.unchecked) == len(candidate.rewrites)
        if rewrites and (is_hopeless or len(self._notices) >= _MOST_ROLLBACKS):
            pipeline, what = replace(pipeline, exact_only=True), "kept only exact rewrites"
        else:
            sites = dict.fromkeys(f"{rewrite.rule}@{rewrite.site}" for rewrite in rewrites)
            pipeline = replace(pipeline, skip=(*pipeline.skip, *sites))
        pronoun = names if pipeline.exact_only else "it there"
        self._warn(
            f"{what}, since nothing can check {pronoun}: {report.why_unchecked}",
            rewrites[0].op if rewrites else "",
        )
        return pipeline

    def _warn(self, message: str, op: str = "") -> None:
        self._notices.append(Diagnostic("warning", message, Place(op=op)))


def _leaving_out(pipeline: TacPipeline, stages: Iterable[int]) -> TacPipeline:
    return replace(pipeline, left_out=pipeline.left_out.union(stages))


def stops_of(applied: Sequence[AppliedRewrite]) -> list[str]:
    """Return the `stop-after` for no rewrite, and then the one that ends with each."""
    stops, counts = ["0.0"], dict[str, int]()
    for rewrite in applied:
        function = rewrite.site.partition(".")[0]
        counts[function] = counts.get(function, 0) + 1
        stops.append(f"{function}.{counts[function]}")
    return stops


def guilty_rewrite(
    pipeline: TacPipeline, applied: Sequence[AppliedRewrite], differs: Callable[[TacPipeline], bool]
) -> AppliedRewrite | None:
    """Return the first rewrite after which the results differ, or None if they do with no rewrite.

    Every prefix of the rewrites gives a model that ought to be right, so this is a binary search.
    """
    stops = stops_of(applied)
    # All the rewrites together are known to differ.
    first = bisect_left(
        stops, True, hi=len(applied), key=lambda stop: differs(replace(pipeline, stop_after=stop))
    )
    return applied[first - 1] if first else None


def without(pipeline: TacPipeline, guilty: AppliedRewrite) -> TacPipeline:
    """Skip a rule at the op where it went wrong, or everywhere if it has done so before."""
    others = tuple(entry for entry in pipeline.skip if not entry.startswith(f"{guilty.rule}@"))
    entry = f"{guilty.rule}@{guilty.site}" if others == pipeline.skip else guilty.rule
    return replace(pipeline, skip=(*others, entry))
