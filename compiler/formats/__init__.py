"""Importers and exporters, and the built-in formats."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TypeAlias

from xdsl.dialects.builtin import IntegerAttr, ModuleOp

from xtac.compiler.formats.tensorflow import (
    ALL,
    KERAS_ADVICE,
    Selection,
    is_graph_def,
    is_meta_graph,
)
from xtac.compiler.formats.tflite import keys
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.text_files import decode_text as decode_text

if TYPE_CHECKING:
    from xtac.compiler.formats.mlir.printer import PrintOptions

Writer: TypeAlias = Callable[[PassContext, ModuleOp], None]


@dataclass(frozen=True)
class Importer:
    """A format that is told by content. `read(ctx, contents, file_name)` raises `CompileError`."""

    name: str
    recognises: Callable[[memoryview], bool]
    read: Callable[[PassContext, memoryview, str], ModuleOp]


@dataclass(frozen=True)
class Exporter:
    """A format that is chosen by the output's ending, such as ".tflite"."""

    name: str
    endings: tuple[str, ...]
    write: Callable[[PassContext, ModuleOp, IO[bytes]], None] | None = None
    open: Callable[[str], AbstractContextManager[Writer]] | None = None
    """Instead of `write`, for a format that needs the output's path, such as a folder. What is
    written appears only if the block succeeds."""
    names: str = ""
    """For a folder: a regular expression for the names of its files."""


_ZIP = (
    "a zip archive; compile, check and verify take a bundle of .tflite models, "
    "and any other model must be converted to .tflite first"
)
# How other files that users may pass start, and what to do about each.
_OTHER_FILES = (
    (b"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"),
    (b"ML\xefR", "MLIR bytecode; convert it to text with the opt tool that wrote it"),
    (b"PK\x03\x04", _ZIP),
    (b"LITERTLM", "a bundle of models, which only compile, check and verify take"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"\x89HDF", KERAS_ADVICE),
    (b"GGUF", "a GGUF model; convert it to .tflite first"),
    (b"\x08\x01\x12", "the graph of a TensorFlow SavedModel; name the folder that it is in"),
    (b"<!DOCTYPE", "a web page; download the model's raw file instead"),
)


def is_text(contents: memoryview) -> bool:
    head = bytes(contents[:512])
    if any(head.startswith(start) for start, _ in _OTHER_FILES):
        return False
    return not any(c < " " and c not in "\t\n\f\v" for c in decode_text(head))


def describe_unknown(contents: memoryview) -> str:
    """Say what a file is, when no importer recognises it."""
    head = bytes(contents[:64])
    if head.startswith(b"PK") and b"model.weights." in bytes(contents[-4096:]):
        return f"this is {KERAS_ADVICE}"
    for start, advice in _OTHER_FILES:
        if head.lstrip(b"\0").startswith(start):
            return f"this is {advice}"
    if is_meta_graph(contents):
        return (
            "this is the graph of a TensorFlow 1 checkpoint; restore it in a session, and write a "
            "SavedModel with tf.compat.v1.saved_model.simple_save"
        )
    if len(head) > 2 and head[0] == 0x08 and head[2] in (0x12, 0x3A):  # A version, then a message.
        return "this looks like an ONNX model; convert it to .tflite first"
    return "this is neither a .tflite model nor MLIR text"


def check_format_version(module: ModuleOp) -> None:
    version = module.attributes.get(keys.FORMAT_VERSION)
    if isinstance(version, IntegerAttr) and version.value.data > keys.CURRENT_FORMAT:
        raise CompileError(
            f"it has format version {version.value.data}, and this xtac reads up to "
            f"{keys.CURRENT_FORMAT}; upgrade xtac",
            module,
        )


def _read_tflite(ctx: PassContext, contents: memoryview, name: str) -> ModuleOp:
    from xtac.compiler.formats.tflite.importer import import_tflite

    return import_tflite(contents)


def read_graph_def(
    ctx: PassContext, contents: memoryview, name: str, selection: Selection = ALL
) -> ModuleOp:
    from xtac.compiler.formats.tensorflow.graph_def import import_graph_def

    return import_graph_def(ctx, contents, selection)


def read_saved_model(
    ctx: PassContext, contents: memoryview, folder: str, selection: Selection = ALL
) -> ModuleOp:
    from xtac.compiler.formats.tensorflow.saved_model import import_saved_model

    return import_saved_model(ctx, contents, folder, selection)


def _write_tflite(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    from xtac.compiler.formats.tflite.exporter import export_tflite

    export_tflite(module, stream)


def read_mlir_text(ctx: PassContext, text: str, name: str, first_line: int = 1) -> ModuleOp:
    from xtac.compiler.formats.mlir.parser import parse_mlir
    from xtac.passes.framework.verifier import verify

    module = parse_mlir(ctx, text, name, first_line)
    check_format_version(module)
    verify(module)
    if keys.METADATA in module.attributes:
        from xtac.compiler.formats.tflite.control_dependencies import number_operators

        number_operators(module)
    return module


def write_mlir(module: ModuleOp, stream: IO[bytes], options: PrintOptions | None = None) -> None:
    from xtac.compiler.formats.mlir.printer import print_mlir

    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="\n")
    try:
        print_mlir(module, text, options)
    finally:
        text.detach()


def write_generic_mlir(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    """Other tools read this form, whichever syntax their version of a dialect has."""
    from xtac.compiler.formats.mlir.printer import PrintOptions

    write_mlir(module, stream, PrintOptions(generic=True))


TFLITE_IMPORTER = Importer("tflite", lambda contents: bytes(contents[4:8]) == b"TFL3", _read_tflite)
MLIR_IMPORTER = Importer(
    "mlir", is_text, lambda ctx, contents, name: read_mlir_text(ctx, decode_text(contents), name)
)
GRAPH_DEF_IMPORTER = Importer("graphdef", is_graph_def, read_graph_def)
SAVED_MODEL_IMPORTER = Importer("saved-model", lambda contents: False, read_saved_model)
"""It is told by its folder, whatever state its files are in."""
TFLITE_EXPORTER = Exporter("tflite", (".tflite", ".lite", ".tfl"), _write_tflite)
MLIR_EXPORTER = Exporter("mlir", (".mlir",), lambda ctx, module, stream: write_mlir(module, stream))
