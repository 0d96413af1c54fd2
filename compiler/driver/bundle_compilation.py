"""Compiling each model of a bundle, and writing the bundle again."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO

from xtac.compiler.driver.bundled import Bundled
from xtac.compiler.files.local import PathLike, replacing, rewritten
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.report.bundles import bundle_compilation
from xtac.compiler.report.record import Compilation
from xtac.passes.framework.diagnostics import Diagnostic


def compile_bundle(
    bundle: Bundle,
    models: dict[str, Bundled],
    outputs: Sequence[PathLike],
    compile_model: Callable[[Bundled, IO[bytes]], Compilation],
) -> Compilation:
    """Each result waits in a temporary file, so that one model at a time is in memory."""
    done: dict[str, Compilation] = {}

    def write(name: str, stream: IO[bytes]) -> None:
        done[name] = _located(compile_model(models[name], stream), models[name])

    with ExitStack() as stack:
        # Opened first, so that a bad path costs no work. If one fails, none is kept.
        paths = dict.fromkeys(os.fspath(output) for output in outputs)
        streams = [stack.enter_context(replacing(path)) for path in paths]
        results = {name: stack.enter_context(rewritten(partial(write, name))) for name in models}
        size = 0
        for stream in streams:
            bundle.write(stream, results)
            stream.flush()
            size = stream.seek(0, os.SEEK_END) if stream.seekable() else size
    return bundle_compilation(done, (len(bundle.contents), size), bundle.notices)


def _located(done: Compilation, model: Bundled) -> Compilation:
    found = list(done.diagnostics)
    if model.input_shapes:
        message = "the bundle's runtime can now call this model only with the given shapes"
        found.append(Diagnostic("warning", message))
    file = model.source.name
    placed = (replace(x, place=replace(x.place, file=x.place.file or file)) for x in found)
    return replace(done, diagnostics=tuple(placed))
