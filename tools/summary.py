"""What `xtac check` and `xtac compile` tell a person."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from xtac.compiler.report.coverage import Cause, Coverage
from xtac.targets.memory.model import STARTING
from xtac.tools.console import printable

if TYPE_CHECKING:
    from xtac.compiler.report.memory_use import MemoryUse
    from xtac.compiler.report.out_of_range import RangeSurvey
    from xtac.compiler.report.record import Compilation, DeviceVerification, Row, Tuning
    from xtac.compiler.verification.verifier import Verification

_MOST_CAUSES = 8
_MOST_SUBGRAPHS = 8
_MOST_TRIED = 4
_MOST_KINDS = 4
_LONGEST_NAME = 100
_LONGEST_LABEL = 60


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


def _clipped(name: str, most: int = _LONGEST_NAME) -> str:
    return name if len(name) <= most else f"{name[:most]}..."


def _wrong(coverage: Coverage) -> str:
    return str(sum(len(c.findings) for c in coverage.causes if c.answer != "refuses"))


def _cost(coverage: Coverage) -> str:
    return _time(coverage.cost) if coverage.cost else "-"


def _figures(*columns: Coverage) -> list[tuple[str, ...]]:
    """Return the rows of the table: a title, and a text for each column."""

    def share(coverage: Coverage | None) -> str:
        return f"{coverage.accepted}/{coverage.ops}" if coverage else "-"

    last = columns[-1]
    rows = [(f"ops on the {last.device}", *map(share, columns))]
    subgraphs = list(dict.fromkeys(s for column in reversed(columns) for s in column.subgraphs))
    if len(subgraphs) > 1:
        for subgraph in subgraphs[:_MOST_SUBGRAPHS]:
            shares = (share(column.subgraphs.get(subgraph)) for column in columns)
            rows.append((f"  {_clipped(str(subgraph), _LONGEST_LABEL)}", *shares))
        if rest := subgraphs[_MOST_SUBGRAPHS:]:
            parts = ([c.subgraphs[s] for s in rest if s in c.subgraphs] for c in columns)
            shares = (f"{sum(p.accepted for p in ps)}/{sum(p.ops for p in ps)}" for ps in parts)
            rows.append((f"  {_count(len(rest), 'more subgraph')}", *shares))
    basis = "calibrated" if last.cost_is_measured else "estimate"
    return [
        *rows,
        ("partitions", *(str(column.partitions) for column in columns)),
        ("ops that fail or miscompute", *map(_wrong, columns)),
        (f"time ({basis})", *map(_cost, columns)),
        *_memory_rows([column.memory for column in columns if column.memory]),
    ]


def _memory_rows(columns: Sequence[MemoryUse]) -> Iterator[tuple[str, ...]]:
    """The figures are in bytes, since they go into a program."""

    def row(title: str, sizes: Iterable[int | None]) -> tuple[str, ...]:
        return title, *("-" if size is None else str(size) for size in sizes)

    if not columns:
        return
    name = columns[-1].name
    yield row(f"{name} (bytes)", (column.bytes for column in columns))
    parts = dict.fromkeys(part for column in columns for part in column.parts if part != STARTING)
    for part in parts if len(parts) > 1 else ():
        yield row(f"  {part}", (column.parts.get(part) for column in columns))
    if any(column.bytes_to_start > column.bytes for column in columns):
        yield row(f"{name} to start (bytes)", (column.bytes_to_start for column in columns))
    yield row("flash (bytes)", (column.flash_bytes for column in columns))


def _peak_lines(memory: MemoryUse | None) -> Iterator[str]:
    if memory is None or memory.peak_step is None:
        return
    step = memory.steps[memory.peak_step]
    yield f"  peak: {step.bytes} bytes, at {step.op} '{_clipped(step.name, _LONGEST_LABEL)}'"
    for held in memory.at_peak[:_MOST_KINDS]:
        yield f"    {held.bytes:>9}  {held.type}: {_clipped(held.name, _LONGEST_LABEL)}"
    if rest := memory.at_peak[_MOST_KINDS:]:
        yield f"    {sum(held.bytes for held in rest):>9}  in {len(rest)} more"


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    width = max(30, *(len(title) for title, *_ in rows))
    for title, *texts in rows:
        yield f"  {title:{width}}{''.join(f'{text:>12}' for text in texts)}"


def _places(cause: Cause) -> str:
    counts = Counter(finding.subgraph for finding in cause.findings)
    if len(counts) == 1:
        return f"in the {_clipped(str(cause.findings[0].subgraph))}"
    listed = [f"{n} in the {_clipped(str(s))}" for s, n in list(counts.items())[:_MOST_KINDS]]
    rest = len(counts) - len(listed)
    return ", ".join(listed) + f", and more in {_count(rest, 'other subgraph')}" * bool(rest)


def _cause(file: str, coverage: Coverage, cause: Cause, left: str) -> Iterator[str]:
    first, *others = cause.findings
    device = "CPU" if cause.host else coverage.device
    effects = {
        "refuses": left if coverage.has_fallback else "is refused",
        "fails late": f"is accepted, and then fails on the {device}",
        "miscomputes": f"is accepted, and computes wrong results on the {device}",
    }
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
    effect = "stops the whole model from loading" if cause.stops_loading else effects[cause.answer]
    yield f"{file}: {_clipped(first.name)}: {first.op} {effect}{strands}"
    if len(coverage.subgraphs) > 1:
        yield f"  {_places(cause)}"
    yield f"  {cause.host or coverage.target}: {cause.rule}; {first.actual}"
    yield from (f"  tried {attempt}" for attempt in first.tried[:_MOST_TRIED])
    if len(first.tried) > _MOST_TRIED:
        yield f"  tried {_count(len(first.tried) - _MOST_TRIED, 'more rewrite')}; see --report"


def cause_lines(
    file: str, coverage: Coverage, left: Callable[[Cause], str] = lambda _: "stays on the CPU"
) -> Iterator[str]:
    """`left` says what becomes of an op that is refused."""
    for cause in coverage.causes[:_MOST_CAUSES]:
        yield ""
        yield from _cause(file, coverage, cause, left(cause))
    if rest := coverage.causes[_MOST_CAUSES:]:
        yield ""
        yield f"and {_count(len(rest), 'more cause')}; the JSON has them all"


def _float16_lines(survey: RangeSurvey) -> Iterator[str]:
    if survey.failure:
        yield f"  not checked for overflow in float16: {survey.failure}"
    if not survey.inputs:
        return
    samples = len(survey.inputs) - ("noise" in survey.inputs)
    ran = " and ".join(["your inputs"] * bool(samples) + ["noise"] * ("noise" in survey.inputs))
    if not survey.ops:
        yield f"  no tensor overflows float16, on {ran}"
        return
    effect = "which breaks the outputs" if survey.breaks_outputs else "and the outputs hold"
    yield f"  tensors leave float16's range at {_count(len(survey.ops), 'op')}, {effect}"
    for op in sorted(survey.ops, key=lambda op: not op.breaks_outputs)[:_MOST_CAUSES]:
        yield f"    {_clipped(op.name, _LONGEST_LABEL)}: {op.op} (op {op.index}): {op.actual}"
    if rest := survey.ops[_MOST_CAUSES:]:
        yield f"    and {len(rest)} more; the JSON has them all"


def within(file: str, model: str) -> str:
    return f"{file}/{model}" if model else file


def _bundle_line(file: str, coverage: Coverage) -> str:
    whole = sum(model.is_whole for model in coverage.models.values())
    share = f"{coverage.accepted}/{coverage.ops} ops on the {coverage.device}"
    return f"{file}: {whole} of {_count(len(coverage.models), 'model')} whole, with {share}"


def check_lines(file: str, coverage: Coverage) -> Iterator[str]:
    if coverage.models:
        for name, model in coverage.models.items():
            yield from (*check_lines(within(file, name), model), "")
        yield _bundle_line(file, coverage)
        return
    yield f"{file}, on {coverage.target}"
    yield from table(_figures(coverage))
    yield from _peak_lines(coverage.memory)
    yield from _float16_lines(coverage.float16) if coverage.float16 else ()
    yield from cause_lines(file, coverage)


def _cells(row: Row) -> tuple[str, ...]:
    found = row.found
    if not isinstance(found, Coverage):
        return "-", "-", "-", "-", "-", "-", f"error: {_clipped(found.message)}"
    verdict = "whole" if found.is_whole else "not whole"
    for cause in found.causes[:1]:
        effect = "is refused" if cause.answer == "refuses" else cause.answer
        verdict += f": {cause.findings[0].op} {effect}"
    share = f"{found.accepted}/{found.ops}"
    sizes = (found.memory.bytes_to_start, found.memory.flash_bytes) if found.memory else (0, 0)
    memory = (_size(size or 0) for size in sizes)
    return share, str(found.partitions), _wrong(found), _cost(found), *memory, verdict


def table_lines(rows: Sequence[Row]) -> Iterator[str]:
    lines = [
        (
            "model",
            "target",
            "on device",
            "partitions",
            "wrong",
            "est. time",
            "RAM",
            "flash",
            "result",
        ),
        *((printable(row.model), printable(row.target), *_cells(row)) for row in rows),
    ]
    sides = "<<>>>>>><"
    if not any(isinstance(row.found, Coverage) and row.found.memory for row in rows):
        lines, sides = [(*line[:-3], line[-1]) for line in lines], "<<>>>><"
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, sides, widths, strict=True)
        yield "  ".join(f"{text:{side}{width}}" for text, side, width in cells).rstrip()
    yield ""
    yield f"{sum(row.is_whole for row in rows)} of {len(rows)} whole"


def verification_line(verification: Verification | None) -> str:
    if verification is None:
        return "NOT VERIFIED: --no-verify was given"
    if verification.status == "same":
        return f"verified on LiteRT: {verification.detail}; largest error {verification.error:.2g}"
    verdict = "DIFFERENT" if verification.status == "different" else "UNVERIFIED"
    return f"{verdict}: {verification.detail}"


def _device_lines(found: DeviceVerification) -> Iterator[str]:
    verdict = {"same": "verified", "different": "WRONG", "unverified": "UNVERIFIED"}[found.status]
    floats = found.precision.replace("fp", "float") + ", NOT float16" * found.lacks_float16
    error = f"; largest error {found.error:.2g}" if found.status == "same" else ""
    more = f", {found.adapter}, in {floats}" * bool(found.precision)
    yield f"  {verdict} on {found.place}{more}: {found.detail}{error}"
    if op := found.culprit:
        where = f"op {op.index} of the {_clipped(op.subgraph)}"
        known = "as predicted" if op.is_predicted else "which xtac did not predict"
        yield f"    the first such op is {op.op} '{_clipped(op.name)}' ({where}), {known}"
    elif found.status == "different" and found.precision:
        yield "    no one op was found that shows it"


def _tuning_lines(tuning: Tuning) -> Iterator[str]:
    if tuning.input_us is None:
        yield f"  NOT TUNED: {tuning.detail}"
        return
    threads = f", on {_count(tuning.threads, 'thread')}" if tuning.threads else ""
    trials = _count(len(tuning.trials), "trial")
    yield f"  tuned on this machine{threads}, with {trials}: {tuning.detail}"
    for trial in tuning.trials:
        if trial.kept:
            times = f"{_time(trial.time_us)}, against {_time(trial.best_us)}"
            yield f"    chose: {trial.alternative} ({times})"
    if tuning.untried:
        yield f"    not tried, for lack of time or trials: {'; '.join(tuning.untried)}"


def compile_lines(source: str, outputs: Sequence[str], done: Compilation) -> Iterator[str]:
    if done.models:
        for name, model in done.models.items():
            yield from (*compile_lines(within(source, name), [within(outputs[0], name)], model), "")
        yield _bundle_line(", ".join(outputs), done.after)
        return
    yield f"{source} -> {', '.join(outputs)}, for {done.after.target}"
    rows, tuning = [("", "before", "after"), *_figures(done.before, done.after)], done.tuning
    if tuning and tuning.input_us is not None and tuning.result_us is not None:
        rows.append(("time (measured)", _time(tuning.input_us), _time(tuning.result_us)))
    if not done.after.memory:  # The flash is the same figure.
        rows.append(("size", _size(done.input_size), _size(done.output_size)))
    yield from table(rows)
    yield from _peak_lines(done.after.memory)
    uses = Counter(step.rule for step in done.rewrites).most_common()
    listed = [f"{rule} wherever it holds" for rule in (tuning.forced if tuning else ())]
    listed += [f"{rule} x{count}" for rule, count in uses]
    yield f"  rewrites: {', '.join(listed) or 'none'}"
    if done.passes:
        yield f"  passes: {', '.join(done.passes)}"
    yield f"  {verification_line(done.verification)}"
    yield from _device_lines(done.on_device) if done.on_device else ()
    yield from _tuning_lines(tuning) if tuning else ()
    if done.next_command:
        yield f"  next: {shlex.join(done.next_command)}"
    if (survey := done.after.float16) and survey.breaks_outputs:
        yield from _float16_lines(survey)
    for signature in dict.fromkeys(change.signature for change in done.interface):
        yield ""
        yield f"the app must change how it calls {f'{signature!r}' if signature else 'the model'}:"
        yield from (f"  {change}" for change in done.interface if change.signature == signature)
    yield from cause_lines(outputs[0], done.after)
