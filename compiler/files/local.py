"""Reading files by mapping them, and writing them whole or not at all."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import stat
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO, TypeAlias

import numpy as np

from xtac.dialects.elements import Bytes
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.urls import is_remote, local_path

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"
_KERNEL_COPY_FROM = 1 << 16
_CHUNK = 1 << 23


class _MappedFile(mmap.mmap):
    """A read-only mapping that keeps a descriptor, so that the kernel can copy from it."""

    descriptor: int


@dataclass(frozen=True, eq=False)
class Source:
    """A file that has been read, or a part of one. It serves as a path to read."""

    name: str
    contents: memoryview

    def __fspath__(self) -> str:
        return self.name


class ViewFile(io.RawIOBase):
    """A seekable file over a view. `BytesIO` would copy all of it."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset is negative")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        part = self._data[self._position :][: size if size >= 0 else None]
        self._position += len(part)
        if span := _in_file(part):  # Reading through the mapping would keep its pages resident.
            return os.pread(span[0], len(part), span[1])
        return bytes(part)


_mappings: weakref.WeakSet[_MappedFile] = weakref.WeakSet()
_unmapped: ContextVar[tuple[PathLike, ...]] = ContextVar("unmapped", default=())


def address_of(data: Bytes | mmap.mmap) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


def _in_file(data: Bytes) -> tuple[int, int] | None:
    """Return the descriptor and the offset of a large part of a mapped file, on Linux."""
    file = data.obj if isinstance(data, memoryview) else None
    if isinstance(file, _MappedFile) and len(data) >= _KERNEL_COPY_FROM and sys.platform == "linux":
        return file.descriptor, address_of(data) - address_of(file)
    return None


def is_same_data(first: memoryview, second: memoryview) -> bool:
    one, other = ViewFile(first), ViewFile(second)
    chunks = range(0, len(first), _CHUNK)
    return len(first) == len(second) and all(one.read(_CHUNK) == other.read(_CHUNK) for _ in chunks)


def _failure(verb: str, path: str, error: OSError) -> CompileError:
    return CompileError(f"cannot {verb} it: {error.strerror or error}", Place(path))


def _is_open_as(path: PathLike, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(local_path(os.fspath(path))), os.fstat(descriptor))
    except OSError:
        return False


def is_mapped(path: PathLike) -> bool:
    """Say whether something that `read_file` returned is still a view of this file."""
    return any(_is_open_as(path, mapped.descriptor) for mapped in _mappings)


def release_pages() -> None:
    """Let go of what has been read of mapped files. It is read again if it is needed."""
    if sys.platform != "win32":
        for mapped in _mappings:
            mapped.madvise(mmap.MADV_DONTNEED)


@contextlib.contextmanager
def unmapped(path: PathLike) -> Iterator[None]:
    """Have `read_file` copy this file, since Windows cannot replace or remove a mapped one."""
    token = _unmapped.set((*_unmapped.get(), path))
    try:
        yield
    finally:
        _unmapped.reset(token)


def display_name(path: PathLike) -> str:
    return "<stdin>" if path == STANDARD_STREAM else os.fspath(path)


def read_file(source: PathLike) -> memoryview:
    """Return the contents of a path, a URL or "-". A regular file is mapped, not read."""
    if isinstance(source, Source):
        return source.contents
    path = os.fspath(source)
    try:
        if path == STANDARD_STREAM:
            return memoryview(sys.stdin.buffer.read())
        if is_remote(path):
            from xtac.compiler.files.remote import read_url

            return memoryview(read_url(path))
        with open(local_path(path), "rb") as file:
            status = os.fstat(file.fileno())
            is_large = stat.S_ISREG(status.st_mode) and status.st_size >= _KERNEL_COPY_FROM
            if not is_large or any(_is_open_as(one, file.fileno()) for one in _unmapped.get()):
                return memoryview(file.read())
            mapped = _MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
            mapped.descriptor = os.dup(file.fileno())
            weakref.finalize(mapped, os.close, mapped.descriptor)
            _mappings.add(mapped)
            return memoryview(mapped)
    except OSError as error:
        raise _failure("read", path, error) from None


def write_bytes(stream: IO[bytes], data: Bytes) -> None:
    """Write `data`. Part of a mapped file goes from file to file, and never into our memory."""
    done = 0
    if span := _in_file(data):
        descriptor, offset = span
        stream.flush()
        with contextlib.suppress(OSError):  # The plain write below then does it, or says why not.
            while done < len(data):
                sent = os.sendfile(stream.fileno(), descriptor, offset + done, len(data) - done)
                if not sent:
                    raise CompileError("the input file became shorter while it was in use")
                done += sent
    for start in range(done, len(data), _CHUNK):
        stream.write(data[start : start + _CHUNK])


@contextlib.contextmanager
def replacing(destination: PathLike) -> Iterator[IO[bytes]]:
    """Yield a stream whose contents become `destination` only if the block succeeds."""
    name = os.fspath(destination)
    path = local_path(name)
    try:
        if path == STANDARD_STREAM:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_remote(path):
            from xtac.compiler.files.remote import replacing_url

            with replacing_url(path) as stream:
                yield stream
        elif os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device.
            with open(path, "wb") as stream:
                yield stream
        else:
            with _replacing_file(os.path.realpath(path)) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _failure("write", name, error) from None


@contextlib.contextmanager
def _replacing_file(path: str) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, f".xtac-{os.urandom(6).hex()}.tmp")
    nameless = _open_nameless(folder)
    try:
        with nameless or open(temporary, "xb") as stream:
            yield stream
            stream.flush()
            if nameless:
                _give_name(stream.fileno(), temporary)
        with contextlib.suppress(FileNotFoundError):
            os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


@contextlib.contextmanager
def scratch_file(write: Callable[[IO[bytes]], object] = id) -> Iterator[str]:
    """Yield the path of a new temporary file, which child processes can open too.

    Where the system allows, it has no name in any folder, so even a kill leaves nothing behind.
    """
    import tempfile

    with contextlib.ExitStack() as stack:
        try:
            if nameless := _open_nameless(tempfile.gettempdir()):
                stack.enter_context(nameless)
                path = f"/proc/{os.readlink('/proc/self')}/fd/{nameless.fileno()}"
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xtac-"))
                path = os.path.join(folder, "scratch")
                if sys.platform == "win32":
                    stack.enter_context(unmapped(path))
            with open(path, "wb") as stream:
                write(stream)
        except OSError as error:
            raise _failure("write", tempfile.gettempdir(), error) from None
        yield path


@contextlib.contextmanager
def rewritten(write: Callable[[IO[bytes]], object]) -> Iterator[memoryview]:
    """Yield what `write` writes, as a view of a temporary file."""
    with scratch_file(write) as path:
        yield read_file(path)


def _open_nameless(folder: str) -> IO[bytes] | None:
    """Open a file that vanishes even if the process is killed, where the system has those."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:
        return None


def _give_name(descriptor: int, path: str) -> None:
    folder = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(descriptor), path, src_dir_fd=folder, follow_symlinks=True)
    finally:
        os.close(folder)
