"""What xtac-opt does once its flags are read."""

from __future__ import annotations

import argparse
import io
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.files.local import display_name, replacing
from xtac.compiler.files.outputs import Output, check_ending
from xtac.compiler.formats.mlir.printer import PrintOptions
from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.pipeline.pass_manager import PassFailure, PassManager
from xtac.compiler.pipeline.steps import named_steps, option_texts
from xtac.compiler.registry.catalog import suggestion
from xtac.compiler.registry.plugins import default_registry, load_plugin
from xtac.passes.framework.context import PassContext, Statistics
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.tools import listings
from xtac.tools.console import Console

_SPLIT_MARKER = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_DUMP_NAMES = r"([\w-]+/)+\d+_[\w-]+\.mlir"


class _Failed(CompileError):
    """Ends a run whose errors are already on the screen, and discards its output file."""

    reported = True


class OptRun:
    def __init__(
        self, parser: argparse.ArgumentParser, flags: argparse.Namespace, console: Console
    ) -> None:
        self._parser, self._flags, self._console = parser, flags, console
        self._name = console.file = display_name(flags.input)
        self._registry = default_registry()
        self._plugins = (flags.load_dialect_plugin or []) + (flags.load_pass_plugin or [])
        self._statistics = Statistics()
        self._print_options = PrintOptions(
            flags.mlir_print_op_generic,
            flags.mlir_print_debuginfo,
            flags.mlir_print_local_scope,
            flags.mlir_elide_elementsattrs_if_larger,
        )

    def run(self, passes: Sequence[tuple[str, str]]) -> int:
        flags = self._flags
        for plugin in dict.fromkeys(self._plugins):
            load_plugin(self._registry, plugin)
        if flags.show_dialects:
            print(f"Available Dialects: {','.join(sorted(self._registry.dialects))}")
        if flags.list_passes:
            print(listings.passes(self._registry))
        if flags.show_dialects or flags.list_passes:
            return 0
        try:
            manager = self._pipeline(passes)
        except CompileError as error:
            self._console.show(error.diagnostic)
            return 2
        with self._claiming(manager):
            self._run_input(manager)
        return 0

    def _claiming(self, manager: PassManager) -> AbstractContextManager[None]:
        flags = self._flags
        statistics = flags.statistics_json or ""
        reproducer = flags.mlir_pass_pipeline_crash_reproducer or ""
        check_ending(statistics, [".json"])
        check_ending(reproducer, [".mlir"])
        dumps = Output(flags.mlir_print_ir_tree_dir or "", _DUMP_NAMES)
        read = [flags.input, flags.verify_numerics_inputs, *self._plugins]
        read += option_texts(manager.steps)
        others = [Output(statistics), Output(reproducer), dumps]
        return modules.claiming_exports(self._registry, [flags.output], read, others)

    @property
    def _selection(self) -> Selection:
        flags = self._flags
        return Selection(flags.signature, tuple(flags.input_node), tuple(flags.output_node))

    def _run_input(self, manager: PassManager) -> None:
        flags = self._flags
        contents = modules.read_source(flags.input, tensorflow=True)
        if modules.importer_for(self._registry, contents, self._name) is formats.MLIR_IMPORTER:
            self._console.text = formats.decode_text(contents)
            if self._selection != Selection():
                message = "--signature and the nodes are for a SavedModel or a GraphDef"
                raise CompileError(message, Place(self._name))
        if flags.run_reproducer:
            from xtac.compiler.pipeline.reproducer import read_reproducer

            manager = read_reproducer(self._console.text or "", self._name, self._registry)
        self._instrument(manager)
        if flags.dump_pass_pipeline:
            print(f"Pass Manager with {len(manager.steps)} passes:\n{manager}", file=sys.stderr)
        try:
            self._run_parts(manager, contents)
        finally:
            self._report()

    def _pipeline(self, passes: Sequence[tuple[str, str]]) -> PassManager:
        flags, registry = self._flags, self._registry
        if (flags.pass_pipeline is not None) + bool(passes) + flags.run_reproducer > 1:
            raise CompileError("give only one of --pass-pipeline, --run-reproducer and pass flags")
        known = registry.step_names()
        own = [name.lstrip("-") for name in self._parser._option_string_actions]
        for name, _ in passes:
            if name not in known:
                raise CompileError(f"unknown flag or pass '{name}'{suggestion(name, known + own)}")
        for name in _names(flags.mlir_print_ir_before) + _names(flags.mlir_print_ir_after):
            registry.passes[name]
        manager = PassManager.parse(flags.pass_pipeline or "", registry)
        manager.steps += [step for flag in passes for step in named_steps(*flag, registry)]
        manager.verify_each = flags.verify_each
        return manager

    def _instrument(self, manager: PassManager) -> None:
        flags = self._flags
        if not any(
            value for name, value in vars(flags).items() if name.startswith("mlir_print_ir")
        ):
            return
        from xtac.compiler.pipeline.instrumentations import ALL, IRPrinter

        before = _names(flags.mlir_print_ir_before) + [ALL] * flags.mlir_print_ir_before_all
        after = _names(flags.mlir_print_ir_after) + [ALL] * flags.mlir_print_ir_after_all
        if flags.mlir_print_ir_tree_dir and not before and not after:
            after = [ALL]
        printer = IRPrinter(
            sys.stderr.write,
            before,
            after,
            flags.mlir_print_ir_after_change,
            flags.mlir_print_ir_after_failure,
            flags.mlir_print_ir_module_scope,
            flags.mlir_print_ir_tree_dir,
            self._print_options,
        )
        manager.instrumentations.append(printer)

    def _run_parts(self, manager: PassManager, contents: memoryview) -> None:
        text = self._console.text
        exporter = modules.exporter_for(self._registry, self._flags.output, "mlir")
        parts: list[str | None] = [text]
        if text is not None and self._flags.split_input_file:
            parts = [*_SPLIT_MARKER.split(text)]
        if len(parts) > 1 and exporter is not formats.MLIR_EXPORTER:
            raise CompileError(
                "a split input can only be written as text", Place(self._flags.output)
            )
        succeeded, line = True, 1
        # An exporter with no `write` opens the output itself.
        with replacing(self._flags.output) if exporter.write else io.BytesIO() as stream:
            for number, part in enumerate(parts):
                stream.write(b"\n// -----\n" * bool(number))
                stream.flush()
                succeeded &= self._run_part(
                    manager, contents if part is None else part, line, stream
                )
                line += (part or "").count("\n")
            if not succeeded:
                raise _Failed("")

    def _run_part(
        self, manager: PassManager, source: str | memoryview, line: int, stream: IO[bytes]
    ) -> bool:
        ctx = self._registry.context(allow_unregistered=self._flags.allow_unregistered_dialect)
        ctx.statistics = self._statistics
        if not self._flags.verify_diagnostics:
            ctx.on_diagnostic = self._console.show
        try:
            with self._timed("Parser"):
                module = self._import(ctx, source, line)
            try:
                with self._checking_numerics(manager, ctx, module):
                    manager.run(ctx, module)
            except PassFailure:
                self._write_reproducer(manager, source, line)
                raise
            with self._timed("Output"):
                self._export(ctx, module, stream)
        except CompileError as error:
            if not getattr(error, "reported", False):
                ctx.report(error.diagnostic)
        if not self._flags.verify_diagnostics:
            return not any(diagnostic.severity == "error" for diagnostic in ctx.diagnostics)
        from xtac.compiler.pipeline.expectations import unmet_expectations

        text = source if isinstance(source, str) else ""
        problems = unmet_expectations(text, self._name, line, ctx.diagnostics)
        for problem in problems:
            self._console.show(problem)
        return not problems

    @contextmanager
    def _checking_numerics(
        self, manager: PassManager, ctx: PassContext, module: ModuleOp
    ) -> Iterator[None]:
        path = self._flags.verify_numerics_inputs
        if not (self._flags.verify_numerics or path):
            yield
            return
        import tempfile

        from xtac.compiler.driver.numerics import NumericsCheck
        from xtac.compiler.files.arrays import read_arrays

        with tempfile.TemporaryDirectory(prefix="xtac-") as folder:
            inputs = read_arrays(path) if path else {}
            # First, so that its turn after a pass is the last, once the IR has been printed.
            check = NumericsCheck(self._registry, ctx, module, inputs, folder)
            manager.instrumentations.insert(0, check)
            try:
                yield
            finally:
                manager.instrumentations.remove(check)

    def _import(self, ctx: PassContext, source: str | memoryview, line: int) -> ModuleOp:
        if isinstance(source, str):
            return formats.read_mlir_text(ctx, source, self._name, line)
        return modules.import_contents(self._registry, ctx, source, self._name, self._selection)

    def _export(self, ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
        exporter = modules.exporter_for(self._registry, self._flags.output, "mlir")
        if exporter is formats.MLIR_EXPORTER:
            formats.write_mlir(module, stream, self._print_options)
        elif exporter.write:
            exporter.write(ctx, module, stream)
        else:
            with modules.exporting(exporter, self._flags.output) as write:
                write(ctx, module)

    def _write_reproducer(self, manager: PassManager, source: str | memoryview, line: int) -> None:
        path = self._flags.mlir_pass_pipeline_crash_reproducer
        if path:
            from xtac.compiler.pipeline.reproducer import write_reproducer

            ctx = self._registry.context(allow_unregistered=True)
            write_reproducer(path, self._import(ctx, source, line), manager)
            self._console.show(Diagnostic("note", f"reproducer generated at `{path}`"))

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start, timings = time.perf_counter(), self._statistics.timings
        yield
        timings[name] = timings.get(name, 0.0) + time.perf_counter() - start

    def _report(self) -> None:
        if self._flags.mlir_timing:
            print(listings.timings(self._statistics), file=sys.stderr)
        if self._flags.mlir_pass_statistics:
            print(listings.counters(self._statistics), file=sys.stderr)
        if self._flags.statistics_json:
            with replacing(self._flags.statistics_json) as stream:
                stream.write(listings.statistics_json(self._statistics).encode())


def _names(lists: Sequence[str] | None) -> list[str]:
    return [name for listed in lists or () for name in listed.split(",") if name]
