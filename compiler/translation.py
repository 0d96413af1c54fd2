"""What xtac-translate does: place a model among devices, and write it with its metadata."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack

from xtac.compiler import modules
from xtac.compiler.registry import DialectRegistry
from xtac.compiler.tac_pipeline import TranslatePipeline
from xtac.passes.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.verifier import verify


def translate(
    registry: DialectRegistry,
    model: str,
    output: str,
    device_specs: tuple[str, ...],
    *,
    as_mlir: bool,
    inline: bool,
    with_metadata: bool,
    pins: tuple[str, ...],
    filter: str,
    on_diagnostic: Callable[[Diagnostic], None],
) -> None:
    """Raises `CompileError`, and then writes nothing. As in TAC, a .tflite is always inlined."""
    pipeline = TranslatePipeline(device_specs, inline or not as_mlir, with_metadata, pins, filter)
    manager, ctx = pipeline.manager(registry), registry.context()
    ctx.on_diagnostic = on_diagnostic
    module, name = modules.load(model, registry), modules.display_name(model)
    outputs = {output: "mlir" if as_mlir else "tflite"}
    if with_metadata:
        outputs[f"{os.path.splitext(output)[0]}.rtmeta"] = "rtmeta"
    try:
        with ExitStack() as stack:
            writers = [
                stack.enter_context(modules.exporting(registry.exporters[format], path))
                for path, format in outputs.items()
            ]
            manager.run(ctx, module)
            verify(module)
            if ctx.statistics.counters["tfl-pick-subgraphs/float-views"]:
                moved = "quantized ops now run in float, which moves the outputs"
                ctx.emit("warning", f"{moved}; `xtac verify` says how far", Place(name))
            for write in writers:
                write(ctx, module)
    except CompileError as error:
        raise error.in_file(name) from None
