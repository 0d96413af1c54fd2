"""The commands of `xtac`. Each returns the exit status."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from xtac.compiler.driver import checking
from xtac.compiler.files.local import STANDARD_STREAM, display_name, replacing
from xtac.compiler.files.outputs import Output
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry, load_plugin
from xtac.compiler.report import json_report
from xtac.dialects.tensors import Array
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.targets.xla import XlaTarget
from xtac.tools import summary
from xtac.tools.console import Console, printable

if TYPE_CHECKING:
    from xtac.compiler.driver.compile_job import CompileJob
    from xtac.compiler.driver.timing.settings import TuneSettings
    from xtac.compiler.report.record import Compilation


def registry_for(flags: Namespace) -> DialectRegistry:
    registry = default_registry()
    for plugin in dict.fromkeys(flags.plugin):
        load_plugin(registry, plugin)
    return registry


def _print(lines: Iterable[str], stream: IO[str] | None = None) -> None:
    print("\n".join(map(printable, lines)), file=stream)


def _given_inputs(flags: Namespace) -> dict[str, Array] | None:
    if not flags.inputs:
        return None
    from xtac.compiler.files.arrays import read_arrays

    return read_arrays(flags.inputs)


def compile(flags: Namespace, console: Console) -> int:
    from xtac.compiler.driver.compilation import claimed_job
    from xtac.compiler.driver.tac_pipeline import TacPipeline
    from xtac.compiler.driver.timing.settings import tune_settings

    registry = registry_for(flags)
    tune = tune_settings(flags.tune, flags.threads, flags.tune_budget)
    if isinstance(registry.targets[flags.target], XlaTarget):
        from xtac.tools import xla

        return xla.compile(flags, console, registry)
    Selection(flags.signature, flags.input_node, flags.output_node).refuse(flags.target)
    if flags.report and not flags.report.lower().endswith((".json", ".html", ".htm")):
        raise CompileError("a report's name must end in .json or .html", Place(flags.report))
    source = console.file = display_name(flags.model)
    pipeline = TacPipeline(
        flags.target,
        dict(flags.input_shape),
        flags.allow_inexact,
        profile=flags.profile,
        pins=tuple(flags.pin),
        filter=flags.filter,
        input_ranges=dict(flags.input_range),
        precision=flags.precision,
        before=",".join(filter(None, flags.before)),
        after=",".join(filter(None, flags.after)),
        text=flags.pass_pipeline,
        allow_interface_change=flags.allow_interface_change,
        max_memory=flags.max_memory or "",
    )
    outputs = [flags.output, *flags.also]
    read, report = [flags.inputs, *flags.plugin], Output(flags.report or "")
    with claimed_job(registry, flags.model, pipeline, outputs, read, [report]) as job:
        job.progress = lambda line: _print([line], sys.stderr)
        done = _run_and_report(job, flags, tune)
    for diagnostic in done.diagnostics:
        console.show(diagnostic)
    for name, model in done.models.items() or [("", done)]:
        _warn_of_what_did_not_run(model, Place(summary.within(source, name)), console)
    stream = sys.stderr if STANDARD_STREAM in outputs else sys.stdout
    _print(summary.compile_lines(source, outputs, done), stream)
    if flags.print_pipeline:
        print(file=stream)
        for name, model in done.models.items() or [("", done)]:
            print(f"pipeline{printable(f' of {name}') * bool(name)}: {model.pipeline}", file=stream)
    is_wrong = done.on_device is not None and done.on_device.status == "different"
    return int(is_wrong or (flags.require_whole and not done.after.is_whole))


def _warn_of_what_did_not_run(done: Compilation, place: Place, console: Console) -> None:
    if done.verification and done.verification.status == "unverified":
        message = f"the result is unverified: {done.verification.detail}"
        console.show(Diagnostic("warning", message, place))
    if any(cause.stops_loading for cause in done.after.causes):
        console.show(
            Diagnostic("warning", f"the result does not start on {done.after.target}", place)
        )
    if done.on_device and done.on_device.status == "unverified":
        message = f"the result is unverified on {done.on_device.place}: {done.on_device.detail}"
        console.show(Diagnostic("warning", message, place))
    if done.on_device and done.on_device.lacks_float16:
        from xtac.compiler.runtime.accelerator import SOFTWARE_DRIVER

        message = f"float16 is unverified: the driver of {done.on_device.adapter} uses float32"
        console.show(Diagnostic("warning", f"{message}. {SOFTWARE_DRIVER}", place))
    if done.tuning and done.tuning.input_us is None:
        message = f"nothing was timed, and the costs alone chose: {done.tuning.detail}"
        console.show(Diagnostic("warning", message, place))


def _run_and_report(job: CompileJob, flags: Namespace, tune: TuneSettings | None) -> Compilation:
    run = partial(
        job.run,
        flags.output,
        also=flags.also,
        tune=tune,
        verify=not flags.no_verify,
        on_device=flags.verify_on_device,
        inputs=_given_inputs(flags),
    )
    if not flags.report:
        return run()
    from xtac.compiler.report.html_report import to_html
    from xtac.compiler.report.placed_graph import PlacedOp, placed_ops

    graphs: dict[str, list[tuple[PlacedOp, ...]]] = {"before": [], "after": []}
    job.observe = lambda stage, placed: graphs[stage].extend(map(placed_ops, placed.values()))
    with replacing(flags.report) as stream:  # Opened first, so that a bad path costs no work.
        done = run()
        report = json_report.compile_report(display_name(flags.model), flags.output, done, graphs)
        is_json = flags.report.lower().endswith(".json")
        stream.write(f"{json_report.to_json(report, 2) if is_json else to_html(report)}\n".encode())
    return done


def check(flags: Namespace, console: Console) -> int:
    options = {
        "input_shapes": dict(flags.input_shape),
        "input_ranges": dict(flags.input_range),
        "precision": flags.precision,
        "profile": flags.profile,
        "inputs": _given_inputs(flags),
        "signature": flags.signature,
        "input_nodes": flags.input_node,
        "output_nodes": flags.output_node,
        "registry": registry_for(flags),
    }
    if len(flags.model) > 1 or len(flags.target) > 1:
        return _check_table(flags, console, options)
    source = console.file = display_name(flags.model[0])
    found = checking.check(flags.model[0], flags.target[0], **options)
    if flags.json:
        print(json_report.to_json(json_report.check_report(found)))
    elif isinstance(options["registry"].targets[flags.target[0]], XlaTarget):
        from xtac.tools.xla_summary import coverage_lines

        _print([f"{source}, on {found.target}", *coverage_lines(source, found)])
    else:
        _print(summary.check_lines(source, found))
    return int(flags.require_whole and not found.is_whole)


def _check_table(flags: Namespace, console: Console, options: Mapping[str, Any]) -> int:
    from xtac.compiler.driver.check_table import check_table

    rows = check_table(flags.model, flags.target, **options)
    errors = dict.fromkeys(row.found for row in rows if isinstance(row.found, Diagnostic))
    for error in errors:
        console.show(error)
    if flags.json:
        print(json_report.to_json(json_report.table_report(rows)))
    else:
        _print(summary.table_lines(rows))
    return int(bool(errors) or (flags.require_whole and not all(row.is_whole for row in rows)))


def verify(flags: Namespace, console: Console) -> int:
    from xtac.compiler.driver import verifying

    verification = verifying.verify(
        flags.first,
        flags.second,
        inputs=_given_inputs(flags),
        input_ranges=dict(flags.input_range),
        target=flags.target,
        precision=flags.precision,
        allow_inexact=flags.allow_inexact,
        registry=registry_for(flags),
    )
    _print([summary.verification_line(verification)])
    return int(verification.status != "same")


def targets(flags: Namespace, console: Console) -> int:
    _print(
        f"{name:14}{target.description}" + (f" ({target.stack})" if target.stack else "")
        for name, target in registry_for(flags).targets.items()
    )
    return 0
