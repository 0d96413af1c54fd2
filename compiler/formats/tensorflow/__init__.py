"""TensorFlow's files: SavedModels and GraphDefs. Telling them apart imports nothing heavy."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.text_files import decode_text
from xtac.passes.framework.urls import local_path

DEFAULT_SIGNATURE = "serving_default"
_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_OTHER_PARTS = ("fingerprint.pb", "variables", "keras_metadata.pb", "saved_model.cpb")
_FIRST_NODE = re.compile(rb"\x0a[\x80-\xff]*[\x01-\x7f]\x0a[\x80-\xff]?[\x01-\x7f][!-~]+\x12")
_FIRST_OP = re.compile(rb"(?s)\x0a.{1,64}?\x12.{1,3}\x0a.{1,3}\x0a.[A-Z]\w+[\x12\x1a\x22]")
_TEXT = r"(?:\s|#[^\n]*\n)*(?:{})\s*[:{{<]"


@dataclass(frozen=True)
class Selection:
    """Which part of a file to import."""

    signature: str | None = None
    input_nodes: Sequence[str] = ()
    output_nodes: Sequence[str] = ()
    is_one: bool = False
    """Whether no signature means the default one, and not all."""

    def refuse(self, target: str) -> None:
        """Raise `CompileError` if a choice was made, for a target that takes LiteRT models."""
        flags = "--signature", "--input-node", "--output-node"
        made = self.signature is not None, self.input_nodes, self.output_nodes
        for flag in compress(flags, made):
            raise CompileError(f"{flag} is for the XLA targets, and not for {target}")


ALL = Selection()


def chosen_signature(keys: Collection[str], wanted: str | None) -> str:
    """Raises `CompileError`."""
    key = wanted or (next(iter(keys)) if len(keys) == 1 else DEFAULT_SIGNATURE)
    if key in keys:
        return key
    if not keys:
        raise CompileError(
            "it has no signature, so nothing says what to call; save it again with "
            "tf.saved_model.save(model, folder, signatures=...), or with Keras's model.export"
        )
    listed = ", ".join(f"'{name}'" for name in sorted(keys))
    raise CompileError(f"it has no signature '{key}'; choose with --signature among {listed}")


def graph_file(folder: str) -> str | None:
    """Return the file with the graph, if `folder` is a SavedModel."""
    paths = (os.path.join(local_path(folder), name) for name in _GRAPH_FILES)
    return next(filter(os.path.isfile, paths), None)


def files_of(model: str) -> list[Path]:
    """Return the files of a SavedModel, or else the one that `model` is, if it is one."""
    path = Path(local_path(model))
    inner = (x for name in ("assets", "variables") for x in (path / name).rglob("*"))
    return [x for x in (Path(graph_file(model) or path), *inner) if x.is_file()]


def refuse_partial_model(folder: str) -> None:
    """Raise `CompileError` for a folder that is near to a SavedModel, and has no graph."""
    path = local_path(folder)
    try:
        names = sorted(os.listdir(path))
    except OSError:
        return
    if "saved_model.cpb" in names:
        message = "this SavedModel is in chunks; save it without experimental_image_format"
    elif any(name in names for name in _OTHER_PARTS):
        message = "this SavedModel is partial: it has no saved_model.pb; copy or save it again"
    elif inner := [name for name in names if graph_file(os.path.join(path, name))]:
        message = f"the SavedModel is one folder down; name {os.path.join(folder, inner[-1])}"
    elif "model.weights.h5" in names:
        message = f"this is {KERAS_ADVICE}"
    elif any(name.endswith(".index") for name in names):
        message = "this is a checkpoint, which has values and no program; name a SavedModel"
    else:
        return
    raise CompileError(message, Place(folder))


KERAS_ADVICE = (
    "a Keras model, which only Keras can build; export it with "
    "keras.saving.load_model(FILE).export(FOLDER) for an XLA target, "
    'or with .export("model.tflite", format="litert") for any other'
)


def fetched(contents: memoryview, path: str) -> memoryview:
    """Return a file of a SavedModel, unless it only stands for one. Raises `CompileError`."""
    if bytes(contents[:64]).startswith(b"version https://git-lfs"):
        raise CompileError("this is a Git LFS pointer; run `git lfs pull`", Place(path))
    return contents


def is_graph_def(contents: memoryview) -> bool:
    head = bytes(contents[:4096])
    return bool(_FIRST_NODE.match(head)) or _starts_with_field(head, "node|library|versions")


def is_meta_graph(contents: memoryview) -> bool:
    """Say whether it is the .meta file of a checkpoint, which starts with the ops that it uses."""
    return bool(_FIRST_OP.match(contents))


def is_saved_model(contents: memoryview) -> bool:
    head = bytes(contents[:4096])
    fields = "saved_model_schema_version|meta_graphs"
    return head.startswith(b"\x08\x01\x12") or _starts_with_field(head, fields)


def _starts_with_field(head: bytes, names: str) -> bool:
    """Say whether this is the start of a message in the text format."""
    return bool(re.match(_TEXT.format(names), decode_text(head)))
