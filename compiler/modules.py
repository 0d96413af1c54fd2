"""Loading and saving modules, in whichever format a file has."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats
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
from xtac.compiler.formats.tensorflow import (
    ALL,
    Selection,
    graph_file,
    is_graph_def,
    is_saved_model,
    refuse_partial_model,
)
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


def read_source(path: PathLike, *, tensorflow: bool = False) -> memoryview:
    """Return a file, or the graph of a SavedModel if the caller takes `tensorflow`'s formats."""
    name = os.fspath(path)
    graph = graph_file(name)
    if graph is None and os.path.isdir(local_path(name)):
        refuse_partial_model(name)
    contents = read_file(graph or path)
    if graph is None and is_saved_model(contents) and tensorflow:
        folder = os.path.dirname(name) or os.curdir
        message = f"this is only the graph of a SavedModel; name its folder, {folder}"
        raise CompileError(message, Place(display_name(path)))
    if not tensorflow:
        refuse_tensorflow(Source(display_name(path), contents))
    return contents


def source_of(path: PathLike, *, tensorflow: bool = False) -> Source:
    return Source(display_name(path), read_source(path, tensorflow=tensorflow))


def is_tensorflow(source: Source) -> bool:
    """Say whether it is a SavedModel or a GraphDef."""
    contents = source.contents
    return bool(graph_file(source.name)) or is_saved_model(contents) or is_graph_def(contents)


def refuse_tensorflow(source: Source) -> None:
    if is_tensorflow(source):
        kind = "GraphDef" if is_graph_def(source.contents) else "SavedModel"
        raise CompileError(
            f"this is a TensorFlow {kind}; convert it to .tflite first, with "
            "tf.lite.TFLiteConverter, or compile it with -t xla-cpu",
            Place(source.name),
        )


def bundle_in(registry: DialectRegistry, source: Source) -> Bundle | None:
    """A model is no bundle, though it may end in a zip archive. Raises `CompileError`."""
    importers = registry.importers.values()
    if graph_file(source.name) or any(one.recognises(source.contents) for one in importers):
        return None
    return read_bundle(source.contents, source.name)


def importer_for(registry: DialectRegistry, contents: memoryview, name: str) -> Importer:
    """Later importers are asked first, so that a plugin's text format wins over MLIR."""
    if graph_file(name):
        return formats.SAVED_MODEL_IMPORTER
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
    registry: DialectRegistry,
    ctx: PassContext,
    contents: memoryview,
    name: str,
    selection: Selection = ALL,
) -> ModuleOp:
    if not contents:
        advice = "; copy or save the model again" * bool(graph := graph_file(name))
        raise CompileError(f"the file is empty{advice}", Place(graph or name))
    try:
        with paused_garbage_collection():
            importer = importer_for(registry, contents, name)
            if importer is formats.SAVED_MODEL_IMPORTER:
                return formats.read_saved_model(ctx, contents, name, selection)
            if importer is formats.GRAPH_DEF_IMPORTER:
                return formats.read_graph_def(ctx, contents, name, selection)
            if selection.input_nodes or selection.output_nodes:
                raise CompileError("--input-node and --output-node are for a GraphDef")
            if selection.signature is not None and not selection.is_one:
                raise CompileError("only a SavedModel can be read for one signature")
            return importer.read(ctx, contents, name)
    except CompileError as error:
        raise error.in_file(name) from None


def load(
    source: PathLike | bytes,
    registry: DialectRegistry | None = None,
    *,
    signature: str | None = None,
    input_nodes: Sequence[str] = (),
    output_nodes: Sequence[str] = (),
) -> ModuleOp:
    """Read a model or MLIR text from a path, a URL, "-" or bytes. Raises `CompileError`.

    A SavedModel gives a function for each signature, or for one. The nodes are a GraphDef's.
    """
    if isinstance(source, bytes):
        read = Source("<bytes>", memoryview(source))
    else:
        read = source_of(source, tensorflow=True)
    selection = Selection(signature, input_nodes, output_nodes)
    return load_selected(read, registry or default_registry(), selection)


def load_selected(source: Source, registry: DialectRegistry, selection: Selection) -> ModuleOp:
    return import_contents(registry, registry.context(), source.contents, source.name, selection)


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
