"""What the formats of bundles have in common."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import IO, ClassVar

from xtac.compiler.files.local import PathLike, Source
from xtac.compiler.files.outputs import check_ending
from xtac.compiler.formats import TFLITE_IMPORTER
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place


class Bundle(ABC):
    """The parts of a bundle, by their names in it. They are views of its file."""

    ending: ClassVar[str]

    def __init__(self, contents: memoryview, name: str) -> None:
        self.contents, self.name = contents, name
        self.models: dict[str, Source] = {}
        self.others: dict[str, memoryview] = {}
        self.notices: list[Diagnostic] = []
        """What `write` changes besides the models."""

    @abstractmethod
    def write(self, stream: IO[bytes], models: Mapping[str, memoryview]) -> None:
        """Write the bundle with these in place of its models. The stream need not be seekable."""

    def check_output(self, path: PathLike, exported: Sequence[str]) -> None:
        """Raise `CompileError` if the path promises another format, such as one of `exported`."""
        if (name := os.fspath(path)).lower().endswith(tuple(exported)):
            message = f"this output holds one model; a bundle can be written only as {self.ending}"
            raise CompileError(message, Place(name))
        check_ending(path, [self.ending])

    def _add_model(self, part: str, contents: memoryview) -> None:
        self.models[part] = Source(f"{self.name}/{part}", contents)
        if not TFLITE_IMPORTER.recognises(contents):
            raise self._damaged("this is not a .tflite model", part)

    def _damaged(self, what: str, part: str = "") -> CompileError:
        place = Place(f"{self.name}/{part}" if part else self.name)
        return CompileError(f"the bundle is truncated or damaged: {what}", place)
