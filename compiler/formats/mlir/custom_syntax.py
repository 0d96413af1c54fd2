"""StableHLO's custom syntax, which jaxlib turns into the generic form for our parser."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import replace

from xtac.compiler.formats.mlir.lexer import STRING, quote
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.stablehlo.generic_form import TEXT, generic_form

_UNKNOWN_ALIAS = re.compile(r"^(#[\w$.-]+) = loc\(unknown\)", re.MULTILINE)
_LOCATION = re.compile(rf"{STRING}|//[^\n]*+|(?<!= )\bloc\((unknown|#[\w$.-]+)\)")
_LAST_ON_LINE = re.compile(r" loc\((#\w+)\)\n")
_IN_TEXT = re.compile(rf"{quote(TEXT)}(?=:\d)|({STRING})")


def translated(text: str, first_line: int, first_use: Place) -> str:
    """Return `text` in the generic form. An op with no location gets its place in `text`."""
    text = "\n" * (first_line - 1) + text
    unknown = {"unknown", *_UNKNOWN_ALIAS.findall(text)}
    try:
        generic = generic_form(_without_locations(text, unknown))
    except CompileError as error:
        place = error.diagnostic.place
        if place.file != TEXT and "loc(#" in text:  # It names a line of Python, or nothing.
            try:
                generic_form(_without_locations(text, None))
            except CompileError as again:
                place = again.diagnostic.place
        if place.file != TEXT:
            raise CompileError(error.diagnostic.message, first_use) from None
        raise _located(
            error.diagnostic.message, text, replace(place, file=first_use.file)
        ) from None
    return _IN_TEXT.sub(lambda found: found[1] or quote(first_use.file), generic)


def _located(message: str, text: str, place: Place) -> CompileError:
    """jaxlib counts a line's bytes, and does not say which character it did not expect."""
    line = "".join(text.split("\n", place.line)[place.line - 1 : place.line])
    before = line.encode(errors="surrogateescape")[: place.column - 1]
    column = len(before.decode(errors="surrogateescape"))
    if message == "unexpected character" and line[column:]:
        name = unicodedata.name(line[column], "a control character").lower()
        message += f" U+{ord(line[column]):04X} ({name})"
    return CompileError(message, replace(place, column=column + 1))


def place_in_source(generic: str, position: int, file: str) -> Place:
    """Return where in `file` the op at `position` of its translation stands, if that is known."""
    alias = _LAST_ON_LINE.search(generic, position)
    in_file = rf" = loc\({re.escape(quote(file))}:(\d+):(\d+)\)"
    found = alias and re.search(alias[1] + in_file, generic)
    return Place(file, int(found[1]), int(found[2])) if found else Place(file)


def _without_locations(text: str, names: set[str] | None) -> str:
    """Blank out the uses of these aliases, or of all, so that no column moves."""

    def blanked(found: re.Match[str]) -> str:
        is_named = found[1] and (names is None or found[1] in names)
        return " " * len(found[0]) if is_named else found[0]

    return _LOCATION.sub(blanked, text) if "loc(" in text else text
