"""`xtac compile` and `xtac check` for the targets that take TensorFlow programs."""

from __future__ import annotations

from argparse import Namespace

from xtac.compiler.driver.xla_compilation import compile_program, refuse_model_options
from xtac.compiler.files.local import display_name, replacing
from xtac.compiler.files.outputs import Output
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.report import json_report
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.tools.console import Console, printable
from xtac.tools.xla_summary import coverage_lines

_FOR_MODELS = (
    "allow_interface_change",
    "after",
    "also",
    "before",
    "filter",
    "inputs",
    "max_memory",
    "precision",
    "profile",
    "tune",
)


def compile(flags: Namespace, console: Console, registry: DialectRegistry) -> int:
    source = console.file = display_name(flags.model)
    options = {name: getattr(flags, name) for name in _FOR_MODELS}
    options["pass_pipeline"] = flags.pass_pipeline is not None
    options["verify_on_device"] = flags.verify_on_device
    refuse_model_options(flags.target, pins=flags.pin, input_ranges=flags.input_range, **options)
    if flags.report and not flags.report.lower().endswith(".json"):
        raise CompileError(f"a report for {flags.target} must end in .json", Place(flags.report))
    done = compile_program(
        registry,
        flags.model,
        flags.target,
        flags.output,
        dict(flags.input_shape),
        Selection(flags.signature, flags.input_node, flags.output_node),
        others=[Output(flags.report or "")],
        read=flags.plugin,
    )
    for diagnostic in done.diagnostics:
        console.show(diagnostic)
    title = f"{source} -> {flags.output}, for {done.after.target}"
    print(*map(printable, (title, *coverage_lines(source, done.after))), sep="\n")
    if flags.print_pipeline:
        print(f"\npipeline: {done.pipeline}")
    if flags.report:
        report = json_report.compile_report(source, flags.output, done, {"before": (), "after": ()})
        with replacing(flags.report) as stream:
            stream.write(f"{json_report.to_json(report, 2)}\n".encode())
    return int(flags.require_whole and not done.after.is_whole)
