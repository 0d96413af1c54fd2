"""Having jaxlib read StableHLO. It does so in a child process, because bad text can abort it."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from xtac.passes.framework.diagnostics import CompileError, Place, install_hint

TEXT = "-"
"""The file that a location names if it is a place in the text that jaxlib was given."""

_FAILED = 2
_REFINEMENT = re.compile(r"(?:.*error: |[A-Z_]+: )?(.*?)(?: Please see https://\S+ .*)?$", re.M)


def has_jaxlib() -> bool:
    return find_spec("jaxlib") is not None


def generic_form(text: str) -> str:
    """Return a verified module in the generic form, with locations. Raises `CompileError`."""
    return _child("reading StableHLO's custom syntax", text)


def specialized(text: str, types: Sequence[str]) -> str:
    """As `generic_form`, with the static shapes that follow from these types of the arguments."""
    try:
        return _child("fixing symbolic shapes", text, "refine", *types)
    except CompileError as error:
        found = has_jaxlib() and _REFINEMENT.match(error.diagnostic.message)
        if not found:
            raise
        raise CompileError(f"the program does not take {', '.join(types)}: {found[1]}") from None


def _child(purpose: str, text: str, *arguments: str) -> str:
    if not has_jaxlib():
        raise CompileError(f"{purpose} needs jaxlib; {install_hint('xla')}")
    command = [sys.executable, "-P", str(Path(__file__).with_name("child.py")), *arguments]
    given = text.encode("utf-8", "surrogateescape")
    done = subprocess.run(command, input=given, capture_output=True)
    if done.returncode == _FAILED and done.stdout:
        message, *position = json.loads(done.stdout)
        raise CompileError(message, Place(*position))
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CompileError(f"jaxlib crashed while {purpose}: {last or done.returncode}")
    return done.stdout.decode("utf-8", "surrogateescape")
