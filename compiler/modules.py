"""Loading and saving modules, in whichever format a file has."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.files.local import (
    PathLike,
    Source,
    display_name,
    is_mapped,
    read_file,
    replacing,
)
from xtac.compiler.files.outputs import Output, check_ending, claiming
from xtac.compiler.formats import Exporter, Importer, Writer, describe_unknown
from xtac.compiler.formats.bundles import read_bundle
from xtac.compiler.formats.bundles.bundle import Bundle
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.urls import local_path


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """Building IR makes many objects and little garbage; looking for it doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_source(path: PathLike) -> memoryview:
    if os.path.isfile(os.path.join(local_path(os.fspath(path)), "saved_model.pb")):
        message = "this is a TensorFlow SavedModel; convert it to .tflite first"
        raise CompileError(message, Place(os.fspath(path)))
    return read_file(path)


def source_of(path: PathLike) -> Source:
    return Source(display_name(path), read_source(path))


def bundle_in(registry: DialectRegistry, source: Source) -> Bundle | None:
    """A model is no bundle, though it may end in a zip archive. Raises `CompileError`."""
    if any(importer.recognises(source.contents) for importer in registry.importers.values()):
        return None
    return read_bundle(source.contents, source.name)


def importer_for(registry: DialectRegistry, contents: memoryview, name: str) -> Importer:
    """Later importers are asked first, so that a plugin's text format wins over MLIR."""
    for importer in reversed([*registry.importers.values()]):
        if importer.recognises(contents):
            return importer
    raise CompileError(describe_unknown(contents), Place(name))


def exporter_for(registry: DialectRegistry, path: PathLike, default: str) -> Exporter:
    """`default` is for an ending that promises no format. Raises `CompileError`."""
    name, exporters = os.fspath(path).lower(), [*registry.exporters.values()]
    for exporter in reversed(exporters):
        if name.endswith(exporter.endings):
            return exporter
    check_ending(path, [end for one in exporters for end in one.endings if not end.endswith("/")])
    return registry.exporters[default]


def claiming_exports(
    registry: DialectRegistry,
    exports: Sequence[PathLike],
    inputs: Iterable[PathLike | None],
    others: Sequence[Output] = (),
) -> AbstractContextManager[None]:
    """As `claiming`, for outputs that hold a module. The first is the one that -o names."""
    first, *rest = (Output(path, exporter_for(registry, path, "mlir").names) for path in exports)
    return claiming(first, [*rest, *others], inputs)


def import_contents(
    registry: DialectRegistry, ctx: PassContext, contents: memoryview, name: str
) -> ModuleOp:
    if not contents:
        raise CompileError("the file is empty", Place(name))
    try:
        with paused_garbage_collection():
            return importer_for(registry, contents, name).read(ctx, contents, name)
    except CompileError as error:
        raise error.in_file(name) from None


def load(source: PathLike | bytes, registry: DialectRegistry | None = None) -> ModuleOp:
    """Read a .tflite model or MLIR text from a path, a URL, "-" or bytes. Raises `CompileError`."""
    registry = registry or default_registry()
    if isinstance(source, bytes):
        return import_contents(registry, registry.context(), memoryview(source), "<bytes>")
    return import_contents(registry, registry.context(), read_source(source), display_name(source))


def save(module: ModuleOp, path: PathLike, registry: DialectRegistry | None = None) -> None:
    """Write a module, whole or not at all, in the format of the path's ending or else as MLIR."""
    registry = registry or default_registry()
    exporter = exporter_for(registry, path, "mlir")
    if is_mapped(path):  # Windows cannot replace such a file.
        from xtac.compiler.formats.weight_copies import copy_weights

        copy_weights(module)
    with exporting(exporter, path) as write, paused_garbage_collection():
        write(registry.context(), module)


@contextmanager
def exporting(exporter: Exporter, path: PathLike) -> Iterator[Writer]:
    """Yield what writes a module. It reaches `path` only if the block succeeds."""
    if write := exporter.write:
        with replacing(path) as stream:
            yield lambda ctx, module: write(ctx, module, stream)
    elif exporter.open:
        with exporter.open(os.fspath(path)) as writer:
            yield writer
    else:
        raise CompileError(f"the exporter '{exporter.name}' needs `write` or `open`")
