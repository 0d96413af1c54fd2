"""Child processes that run models, because LiteRT can abort or hang."""

from __future__ import annotations

import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from xtac.compiler.files.local import release_pages
from xtac.compiler.runtime.spilling import Spilled, SpillFile, spilled
from xtac.dialects.tensors import Array

TIMEOUT = 600
"""The seconds that one job may take."""

_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
_LONGEST_MESSAGE = 200
_LARGE_MODEL = 256 << 20
"""From so many bytes on, memory matters more than the time that running side by side saves."""
_pair: ContextVar[tuple[Child, Child] | None] = ContextVar("children", default=None)


@dataclass(frozen=True)
class Call:
    """One invocation: of a signature, or else of the main subgraph."""

    signature: str | None
    inputs: Mapping[str, Array]


@dataclass(frozen=True)
class Outcome:
    """The outputs of each call of a job, or else why it failed."""

    results: Sequence[Mapping[str, Array]] = ()
    error: str = ""
    node: int | None = None
    """The number of the operator that LiteRT blames."""
    is_fatal: bool = False
    """Whether it crashed or hung, and did not just raise."""
    is_late: bool = False


class Child:
    """Does one job at a time, beside this process. After a crash it starts again.

    A large model is in memory only once: `start` waits for its job, and then ends the child.
    """

    def __init__(self, script: str = "") -> None:
        self._script = script
        self._process = self._spawn()
        self._alarm: threading.Timer | None = None
        self._is_late = False
        self._finished: Outcome | None = None

    def _spawn(self) -> subprocess.Popen[bytes]:
        line, pipe = [sys.executable, "-P", self._script or _WORKER], subprocess.PIPE
        # NumPy's threads would only spin, on the cores that the other model needs.
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        return subprocess.Popen(
            line, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        )

    def start(self, model: str, calls: Sequence[Call], **settings: object) -> None:
        """`settings` are the further keys of the job, which the script reads."""
        self._finished = None
        if self._script or not os.path.isfile(model) or os.path.getsize(model) < _LARGE_MODEL:
            listed = [(call.signature, dict(call.inputs)) for call in calls]
            self._send({"model": model, "calls": listed, **settings})
            return
        gc.collect()  # The IR of earlier candidates is in cycles.
        release_pages()
        file = SpillFile()
        in_files = [(call.signature, spilled(call.inputs)) for call in calls]  # While this waits.
        self._send({"model": model, "calls": in_files, "spill": file, **settings})
        self._finished = self._receive(partial(Spilled, file))
        self.end()

    def _send(self, job: Mapping[str, object]) -> None:
        if self._alarm:  # Nobody wants the outcome of the last job.
            self.end()
        if self._process.returncode is not None:
            self._process = self._spawn()
        self._is_late, self._alarm = False, threading.Timer(TIMEOUT, self._give_up)
        self._alarm.daemon = True
        self._alarm.start()
        assert self._process.stdin is not None
        with suppress(OSError):  # `outcome` says how it ended.
            pickle.dump(job, self._process.stdin, pickle.HIGHEST_PROTOCOL)  # It copies no array.
            self._process.stdin.flush()

    def outcome(self) -> Outcome:
        if self._finished:
            finished, self._finished = self._finished, None
            return finished
        return self._receive(dict)

    def _receive(self, arrays: Callable[[Any], Mapping[str, Array]]) -> Outcome:
        assert self._process.stdout is not None and self._alarm is not None
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            self.end()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            late = self._is_late and f"LiteRT did not finish in {TIMEOUT} seconds"
            return Outcome((), late or f"LiteRT crashed ({cause})", None, True, self._is_late)
        self._alarm.cancel()
        self._alarm = None
        if not isinstance(reply, str):
            return Outcome([*map(arrays, reply)])
        nodes = re.findall(r"Node number (\d+)", reply)
        first = reply.strip().partition("\n")[0].partition(" See instr")[0]
        return Outcome((), first[:_LONGEST_MESSAGE].rstrip("."), int(nodes[-1]) if nodes else None)

    def unload(self) -> None:
        """Have it close its model, whose file may then go, and whose path may be used again."""
        if self._alarm:
            self.end()
        elif self._process.returncode is None:
            self.start("", ())
            self.outcome()

    def end(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None
        with suppress(OSError), self._process:
            self._process.kill()

    def _give_up(self) -> None:
        self._is_late = True
        self._process.kill()


@contextmanager
def two_children() -> Iterator[tuple[Child, Child]]:
    """Yield children for two models. They load LiteRT at once, and inner blocks share them."""
    if outer := _pair.get():
        yield outer
        return
    pair = Child(), Child()
    token = _pair.set(pair)
    try:
        yield pair
    finally:
        _pair.reset(token)
        for child in pair:
            child.end()


@contextmanager
def one_child() -> Iterator[Child]:
    """Yield a child of an outer `two_children`, or else a new one. It keeps no model afterwards."""
    outer = _pair.get()
    child = outer[0] if outer else Child()
    try:
        yield child
    finally:
        child.unload() if outer else child.end()


def run_once(model: str, calls: Sequence[Call], script: str = "", **settings: object) -> Outcome:
    """Do one job in a child of its own, with `script` in place of the usual worker."""
    child = Child(script)
    try:
        child.start(model, calls, **settings)
        return child.outcome()
    finally:
        child.end()
