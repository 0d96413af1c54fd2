"""What `xtac check --json` prints and `--report FILE.json` writes. docs/report.md has the keys."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from xtac.compiler.report.coverage import Cause, Coverage
from xtac.compiler.report.subgraphs import Subgraph

if TYPE_CHECKING:
    from xtac.compiler.report.placed_graph import PlacedOp
    from xtac.compiler.report.record import Compilation, Row

VERSION = 1

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def to_json(report: Mapping[str, Any], indent: int | None = None) -> str:
    """Return ASCII text. A byte of a name that is not UTF-8 is spelled out, as in `\\xff`."""
    text = json.dumps(report, ensure_ascii=False)
    valid = _UNDECODED_BYTE.sub(lambda found: rf"\\x{ord(found[0]) & 0xFF:02x}", text)
    return json.dumps(json.loads(valid), indent=indent)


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


def _figures(coverage: Coverage) -> dict[str, Any]:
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
        "causes": [
            {
                "answer": cause.answer,
                "rule": cause.rule,
                "strands": cause.strands,
                "stops_loading": cause.stops_loading,
                "host": cause.host,
                "indices": [finding.index for finding in cause.findings],
            }
            for cause in coverage.causes
        ],
    }


def _subgraph(subgraph: Subgraph) -> dict[str, Any]:
    return {key: x for key, x in asdict(subgraph).items() if key != "model" or x}


def _coverage(
    coverage: Coverage, graphs: Sequence[Sequence[PlacedOp]] | None = None
) -> dict[str, Any]:
    """The keys that hold counts and indices are of the main subgraph. `whole` is of them all."""
    parts = [{"subgraph": _subgraph(s), **_figures(part)} for s, part in coverage.subgraphs.items()]
    main, *others = parts or [_figures(coverage)]
    if graphs is not None:
        for part, graph in zip((main, *others), graphs or [()], strict=True):
            part["graph"] = [vars(op) for op in graph]
    if coverage.reported_partitions is not None:
        main["partitions"] = coverage.reported_partitions
    total = {
        "ops": coverage.ops,
        "on_device": coverage.accepted,
        "partitions": coverage.partitions,
        "hazards": sum(len(part["hazards"]) for part in (main, *others)),
    }
    whole = {"whole": coverage.is_whole, "total": total, "other_subgraphs": others}
    memory = coverage.memory and asdict(coverage.memory)
    return {**main, **whole, "float16": _float16(coverage), "memory": memory}


def _float16(coverage: Coverage) -> dict[str, Any] | None:
    surveys = {name: x.float16 for name, x in (coverage.models or {"": coverage}).items()}
    held = {name: survey for name, survey in surveys.items() if survey}
    found = {
        "inputs": list(dict.fromkeys(x for survey in held.values() for x in survey.inputs)),
        "failure": next((survey.failure for survey in held.values() if survey.failure), None),
        "out_of_range": [
            {**asdict(op), "subgraph": _subgraph(replace(op.subgraph, model=name))}
            for name, survey in held.items()
            for op in survey.ops
        ],
    }
    return found if held else None


def check_report(coverage: Coverage) -> dict[str, Any]:
    return {"version": VERSION, "target": coverage.target, **_coverage(coverage)}


def table_report(rows: Sequence[Row]) -> dict[str, Any]:
    results = [
        {"model": row.model, "error": None, **check_report(row.found)}
        if isinstance(row.found, Coverage)
        else {"model": row.model, "error": str(row.found), "target": row.target, "whole": False}
        for row in rows
    ]
    return {"version": VERSION, "whole": all(row.is_whole for row in rows), "results": results}


def compile_report(
    source: str, output: str, done: Compilation, graphs: Mapping[str, Sequence[Sequence[PlacedOp]]]
) -> dict[str, Any]:
    """`graphs` has the ops of each subgraph, "before" and "after"."""
    models = {
        name: {"bytes_before": x.input_size, "bytes_after": x.output_size, **_steps(x)}
        for name, x in done.models.items()
    }
    return {
        "version": VERSION,
        "model": source,
        "output": output,
        "target": done.after.target,
        "device": done.after.device,
        "before": {"bytes": done.input_size, **_coverage(done.before, graphs["before"])},
        "after": {"bytes": done.output_size or None, **_coverage(done.after, graphs["after"])},
        **_steps(done),
        **({"models": models} if models else {}),
    }


def _steps(done: Compilation) -> dict[str, Any]:
    return {
        "rewrites": [asdict(step) for step in done.rewrites],
        "passes": list(done.passes),
        "interface": [{**asdict(change), "advice": change.advice} for change in done.interface],
        "verification": done.verification and asdict(done.verification),
        "device_verification": done.on_device and asdict(done.on_device),
        "tuning": done.tuning and asdict(done.tuning),
        "diagnostics": [str(diagnostic) for diagnostic in done.diagnostics],
        "pipeline": done.pipeline,
    }
