"""What `xtac check --json` prints and `--report FILE.json` writes. docs/formats.md has the keys."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from xtac.compiler.coverage import Cause, Coverage

if TYPE_CHECKING:
    from xtac.compiler.compilation import Compilation

VERSION = 1


def _findings(causes: Iterable[Cause]) -> list[dict[str, Any]]:
    found = [
        {
            "op": finding.op,
            "index": finding.index,
            "name": finding.name,
            "answer": cause.answer,
            "reason": f"{cause.rule}; {finding.actual}",
            "tried": list(finding.tried),
        }
        for cause in causes
        for finding in cause.findings
    ]
    return sorted(found, key=lambda finding: finding["index"])


def _coverage(coverage: Coverage) -> dict[str, Any]:
    return {
        "ops": coverage.ops,
        "accepted": coverage.visibly_accepted,
        "on_device": coverage.accepted,
        "partitions": coverage.partitions,
        "whole": coverage.is_whole,
        "cost_us": round(coverage.cost, 3),
        "cost_is_measured": coverage.cost_is_measured,
        "refused": _findings(c for c in coverage.causes if c.answer == "refuses"),
        "hazards": _findings(c for c in coverage.causes if c.answer != "refuses"),
    }


def check_report(coverage: Coverage) -> dict[str, Any]:
    return {"version": VERSION, "target": coverage.target, **_coverage(coverage)}


def compile_report(done: Compilation) -> dict[str, Any]:
    return {
        "version": VERSION,
        "target": done.after.target,
        "before": {"bytes": done.input_size, **_coverage(done.before)},
        "after": {"bytes": done.output_size, **_coverage(done.after)},
        "rewrites": [asdict(step) for step in done.rewrites],
        "verification": done.verification and asdict(done.verification),
        "diagnostics": [str(diagnostic) for diagnostic in done.diagnostics],
        "pipeline": done.pipeline,
    }
