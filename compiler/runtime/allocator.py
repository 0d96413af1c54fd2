"""Keeping a step's scratch memory for the next step."""

from __future__ import annotations

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """This changes the whole process, so only commands call it, and before any thread starts.

    XLA allocates its scratch for each call. glibc maps so large a block afresh each time, and
    faulting its pages in can take a quarter of a step.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)
