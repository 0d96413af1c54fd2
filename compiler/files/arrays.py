"""Arrays in .npz and .npy files."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO

import numpy as np

from xtac.compiler.files.local import PathLike, display_name, read_file, replacing
from xtac.dialects.tensors import Array
from xtac.passes.framework.diagnostics import CompileError, Place

_HOW = "write one with numpy.savez or numpy.save"
# What zipfile and NumPy raise between them, by where the damage is.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, OverflowError, MemoryError, SyntaxError, TokenError),
)


def read_arrays(path: PathLike, *, may_be_empty: bool = False) -> dict[str, Array]:
    """Return the arrays of an .npz file, or that of an .npy file as `arr_0`."""
    contents, place = bytes(read_file(path)), Place(display_name(path))
    is_npy = contents.startswith(np.lib.format.MAGIC_PREFIX)
    if not is_npy and not contents.startswith(b"PK"):
        what = "a pickle, which can run code" if contents[:1] == b"\x80" else "not one"
        message = f"expected an .npz or .npy file; this is {what if contents else 'empty'}; {_HOW}"
        raise CompileError(message, place)
    try:
        found = {"arr_0": _array(io.BytesIO(contents))} if is_npy else _members(contents)
    except CompileError as error:
        raise CompileError(error.diagnostic.message, place) from None
    except _DAMAGE as error:
        cause = str(error) or type(error).__name__
        message = f"this {'.npy' if is_npy else '.npz'} file is cut off or damaged: {cause}"
        raise CompileError(message, place) from None
    if not found and not may_be_empty:
        raise CompileError("this .npz file has no arrays", place)
    return found


def _members(contents: bytes) -> dict[str, Array]:
    found = {}
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        for name in archive.namelist():
            stream = io.BytesIO(archive.read(name))  # All of it, so that its checksum is checked.
            if not name.endswith(".npy"):
                raise CompileError(f"this zip file has '{name}', which is no array; {_HOW}")
            found[name.removesuffix(".npy")] = _array(stream)
    return found


def _array(stream: IO[bytes]) -> Array:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise CompileError(
            "it holds pickled Python objects, such as a dict, which can run code; "
            "save plain arrays, as numpy.savez(file, **arrays) does"
        ) from None
    if stream.read(1):
        raise CompileError("more data follows an array; save several arrays with numpy.savez")
    return array


def write_arrays(path: PathLike, arrays: Mapping[str, Array]) -> None:
    """Write an .npz file whole or not at all. Unlike `numpy.savez`, this can write to a pipe."""
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def _storable(array: Array) -> Array:
    """NumPy cannot read what it writes for this float. It stores the other small ones as bytes."""
    array = np.asarray(array)
    return array.view("V1") if array.dtype.name == "float8_e5m2" else array
