"""What `xtac check` and `xtac compile` tell a person of a program for XLA."""

from __future__ import annotations

from collections.abc import Iterator

from xtac.compiler.report.coverage import Cause, Coverage
from xtac.passes.legalize.signature import UNTRIED
from xtac.tools.summary import cause_lines, table


def _effect(cause: Cause) -> str:
    return "may stay on the host" if cause.rule == UNTRIED else "stays on the host"


def coverage_lines(file: str, coverage: Coverage) -> Iterator[str]:
    rows = [("ops in XLA", f"{coverage.accepted}/{coverage.ops}")]
    if untried := sum(len(c.findings) for c in coverage.causes if c.rule == UNTRIED):
        rows.append(("ops undecided until it runs", str(untried)))
    yield from table([*rows, ("clusters", str(coverage.partitions))])
    yield from cause_lines(file, coverage, _effect)
