"""What `xtac check` and `xtac compile` tell a person."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from xtac.compiler.coverage import Cause, Coverage

if TYPE_CHECKING:
    from xtac.compiler.compilation import Compilation
    from xtac.compiler.tuning import Tuning
    from xtac.compiler.verification.verifier import Verification

_MOST_CAUSES = 8
_MOST_TRIED = 4
_MOST_KINDS = 4
_LONGEST_NAME = 100


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _time(microseconds: float) -> str:
    for unit, size in (("us", 1), ("ms", 1e3)):
        if microseconds < 999.5 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds / 1e6:.2f} s"


def _size(size: int) -> str:
    if not size:
        return "-"
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def _figures(coverage: Coverage) -> dict[str, str]:
    wrong = sum(len(cause.findings) for cause in coverage.causes if cause.answer != "refuses")
    return {
        f"ops on the {coverage.device}": f"{coverage.accepted}/{coverage.ops}",
        "partitions": str(coverage.partitions),
        "ops that fail or miscompute": str(wrong),
        f"time ({'calibrated' if coverage.cost_is_measured else 'estimate'})": _time(coverage.cost)
        if coverage.cost
        else "-",
    }


def _cause(file: str, coverage: Coverage, cause: Cause) -> Iterator[str]:
    first, *others = cause.findings
    effects = {
        "refuses": "stays on the CPU",
        "fails late": f"is accepted, and then fails on the {coverage.device}",
        "miscomputes": f"is accepted, and computes wrong results on the {coverage.device}",
    }
    name = first.name if len(first.name) <= _LONGEST_NAME else f"{first.name[:_LONGEST_NAME]}..."
    strands = f" and strands {_count(cause.strands, 'other op')}" if cause.strands else ""
    if others:
        kinds = Counter(finding.op for finding in others).most_common()
        listed = [f"{count} {'more ' * (op == first.op)}{op}" for op, count in kinds[:_MOST_KINDS]]
        if rest := sum(count for _, count in kinds[_MOST_KINDS:]):
            listed.append(f"{rest} of other kinds")
        verb = "does" if len(others) == 1 else "do"
        strands = f", as {verb} {', '.join(listed)}" + strands.replace(
            " and strands", "; they strand"
        )
    yield f"{file}: {name}: {first.op} {effects[cause.answer]}{strands}"
    yield f"  {coverage.target}: {cause.rule}; {first.actual}"
    yield from (f"  tried {attempt}" for attempt in first.tried[:_MOST_TRIED])
    if len(first.tried) > _MOST_TRIED:
        yield f"  tried {_count(len(first.tried) - _MOST_TRIED, 'more rewrite')}; see --report"


def _causes(file: str, coverage: Coverage) -> Iterator[str]:
    for cause in coverage.causes[:_MOST_CAUSES]:
        yield ""
        yield from _cause(file, coverage, cause)
    if rest := coverage.causes[_MOST_CAUSES:]:
        yield ""
        yield f"and {_count(len(rest), 'more cause')}; the JSON has them all"


def check_lines(file: str, coverage: Coverage) -> Iterator[str]:
    yield f"{file}, on {coverage.target}"
    yield from (f"  {name:30}{value:>12}" for name, value in _figures(coverage).items())
    yield from _causes(file, coverage)


def verification_line(verification: Verification | None) -> str:
    if verification is None:
        return "NOT VERIFIED: --no-verify was given"
    if verification.status == "same":
        return f"verified on LiteRT: {verification.detail}; largest error {verification.error:.2g}"
    verdict = "DIFFERENT" if verification.status == "different" else "UNVERIFIED"
    return f"{verdict}: {verification.detail}"


def _tuning_lines(tuning: Tuning) -> Iterator[str]:
    if tuning.input_us is None:
        yield f"  NOT TUNED: {tuning.detail}"
        return
    yield f"  tuned on this machine, with {_count(len(tuning.trials), 'trial')}: {tuning.detail}"
    for trial in tuning.trials:
        if trial.kept:
            times = f"{_time(trial.time_us)}, against {_time(trial.best_us)}"
            yield f"    chose: {trial.alternative} ({times})"


def compile_lines(source: str, outputs: Sequence[str], done: Compilation) -> Iterator[str]:
    yield f"{source} -> {', '.join(outputs)}, for {done.after.target}"
    yield f"  {'':30}{'before':>12}{'after':>12}"
    before, after, tuning = _figures(done.before), _figures(done.after), done.tuning
    if tuning and tuning.input_us is not None and tuning.result_us is not None:
        before["time (measured)"] = _time(tuning.input_us)
        after["time (measured)"] = _time(tuning.result_us)
    before["size"], after["size"] = _size(done.input_size), _size(done.output_size)
    yield from (f"  {name:30}{before[name]:>12}{after[name]:>12}" for name in after)
    uses = Counter(step.rule for step in done.rewrites).most_common()
    listed = [f"{rule} wherever it holds" for rule in (tuning.forced if tuning else ())]
    listed += [f"{rule} x{count}" for rule, count in uses]
    yield f"  rewrites: {', '.join(listed) or 'none'}"
    yield f"  {verification_line(done.verification)}"
    yield from _tuning_lines(tuning) if tuning else ()
    yield from _causes(outputs[0], done.after)
