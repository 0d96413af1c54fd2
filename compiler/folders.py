"""Writing a folder whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from xtac.compiler.files import STANDARD_STREAM, PathLike
from xtac.passes.diagnostics import CompileError, Place


@contextlib.contextmanager
def replacing_folder(destination: PathLike, owned: Sequence[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `destination` only if the block succeeds.

    `owned` has patterns for the names that the caller writes. A folder that holds anything else
    is the user's, and is never replaced.
    """
    name = os.fspath(destination)
    if name == STANDARD_STREAM or "://" in name:
        raise CompileError("this output is a folder, so it needs a local path", Place(name))
    path = Path(os.path.realpath(name))
    new = path.parent / f".xtac-{os.urandom(6).hex()}.tmp"
    try:
        _check_replaceable(path, owned, name)
        new.mkdir()
        yield new
        _check_replaceable(path, owned, name)
        _swap_in(new, path)
    except OSError as error:
        raise CompileError(f"cannot write it: {error.strerror or error}", Place(name)) from None
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _check_replaceable(path: Path, owned: Sequence[str], name: str) -> None:
    if path.exists() and not path.is_dir():
        raise CompileError("this output is a folder, and a file has its name", Place(name))
    for entry in sorted(os.listdir(path)) if path.exists() else ():
        if not any(fnmatchcase(entry, pattern) for pattern in owned):
            message = f"the folder holds '{entry}', which replacing it would lose; name a new one"
            raise CompileError(message, Place(name))


def _swap_in(new: Path, path: Path) -> None:
    """A folder that holds files cannot be renamed over, so the old one steps aside first."""
    old = new.with_suffix(".old")
    try:
        if path.exists():
            shutil.copymode(path, new)
            path.rename(old)
        new.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(old, ignore_errors=True)
