"""What a pass, an importer or an exporter may tell the user, and where it happened."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation

from xtac.dialects.notes import op_label
from xtac.dialects.open import op_name

Severity: TypeAlias = Literal["error", "warning", "remark", "note"]


@dataclass(frozen=True)
class Place:
    """A position in a text file, or the name of an op in a file that has no lines."""

    file: str = ""
    line: int = 0
    column: int = 0
    op: str = ""

    @classmethod
    def of(cls, where: Operation | Attribute | Place | None) -> Place:
        if isinstance(where, Place):
            return where
        location = where.location if isinstance(where, Operation) else where
        if position := _position(location):
            return cls(position.filename.data, position.line.data, position.column.data)
        if isinstance(where, Operation):
            symbol = where.get_attr_or_prop("sym_name")
            if isinstance(symbol, StringAttr):
                return cls(op=f"@{symbol.data}")
            return cls(op=op_label(where)) if where.parent else cls()
        return cls()

    def location(self) -> FileLineColLoc:
        return FileLineColLoc(StringAttr(self.file), IntAttr(self.line), IntAttr(self.column))

    def __str__(self) -> str:
        position = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return ": ".join(part for part in (position, self.op) if part)


def _position(location: Attribute | None) -> FileLineColLoc | None:
    match location:
        case FileLineColLoc():
            return location
        case NameLoc():
            return _position(location.location)
        case CallSiteLoc():
            return _position(location.callee)
        case FusedLoc(locations=ArrayAttr(data=parts)):
            return next(filter(None, map(_position, parts)), None)
    return None


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    place: Place = Place()
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        return ": ".join(part for part in (str(self.place), self.severity, self.message) if part)


class CompileError(Exception):
    """Bad input, or a pass that cannot go on. Tools print it as a diagnostic, with no traceback."""

    def __init__(
        self,
        message: str,
        where: Operation | Attribute | Place | None = None,
        notes: tuple[Diagnostic, ...] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic("error", message, Place.of(where), notes)

    def in_file(self, file: str) -> CompileError:
        """Name the file, if the place does not already. Returns this error."""
        old = self.diagnostic
        if not old.place.file:
            self.diagnostic = Diagnostic(
                "error", old.message, replace(old.place, file=file), old.notes
            )
        return self

    def __str__(self) -> str:
        return ": ".join(filter(None, (str(self.diagnostic.place), self.diagnostic.message)))


def op_error(op: Operation, message: str) -> CompileError:
    """Return an error about `op`, worded as MLIR words them: 'tfl.add' op requires ..."""
    return CompileError(f"'{op_name(op)}' op {message}", op)


def install_hint(extra: str) -> str:
    """Say how to get an optional dependency. xtac is not on PyPI."""
    return f"run `pip install '.[{extra}]'` in a clone of xtac"
