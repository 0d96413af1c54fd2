"""Starting the child process that runs a model, and collecting what it computed."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from xtac.compiler.files import scratch_file
from xtac.dialects.tensors import Array

TIMEOUT = 600
"""The seconds that one model may take for all of its calls."""

_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
_LONGEST_MESSAGE = 200
_idle: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Call:
    """One invocation: of a signature, or else of the main subgraph."""

    signature: str | None
    function: str
    inputs: Mapping[str, Array]
    optional: bool = False
    """Whether a model may refuse it, which ends the calls."""


@dataclass(frozen=True)
class Outcome:
    """`arrays` is keyed by (call number, "output" or "tensor", name)."""

    arrays: dict[tuple[int, str, str], Array] = field(default_factory=dict)
    error: str = ""


def _start(script: str) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    line = [sys.executable, "-P", script]
    # NumPy's threads would only spin, on the cores that the other model needs.
    environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    return subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment
    )


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()


@contextmanager
def started_early(count: int) -> Iterator[None]:
    """Have children load LiteRT while the block does other work, for the runs that it makes."""
    children = [_start(_WORKER) for _ in range(count)]
    _idle.extend(children)
    try:
        yield
    finally:
        for child in children:
            with suppress(ValueError):  # A run has taken it.
                _idle.remove(child)
                _end(child)


class Run:
    """Starts at once, so that two models can run side by side. Leaving the block ends it."""

    def __init__(
        self,
        model: str,
        calls: Sequence[Call],
        subgraphs: Sequence[int],
        inner: Sequence[Sequence[str]],
        *,
        delegates: bool,
        worker: tuple[str, Mapping[str, object]] | None = None,
    ) -> None:
        """For each call, `subgraphs` has its index in this model, and `inner` tensors to keep.

        `worker` is the script that does the job, and the further keys that it reads.
        """
        script, settings = worker or (_WORKER, {})
        arrays = {
            f"{n}/{i}": a for n, c in enumerate(calls) for i, a in enumerate(c.inputs.values())
        }
        listed = [
            {
                "signature": call.signature,
                "subgraph": subgraph,
                "inputs": list(call.inputs),
                "inner": list(names),
                "optional": call.optional,
            }
            for call, subgraph, names in zip(calls, subgraphs, inner, strict=True)
        ]
        with ExitStack() as stack:
            self._results = stack.enter_context(scratch_file())
            inputs = stack.enter_context(
                scratch_file(lambda stream: np.savez(stream, allow_pickle=False, **arrays))
            )
            self._child = _idle.pop() if _idle and not worker else _start(script)
            stack.callback(_end, self._child)
            job = {"model": model, "inputs": inputs, "results": self._results, "calls": listed}
            line = json.dumps({**job, "delegates": delegates, **settings})
            assert self._child.stdin is not None
            with suppress(BrokenPipeError):  # `outcome` says how it ended.
                # The pipe stays open: the child ends when it closes.
                self._child.stdin.write(line.encode() + b"\n")
                self._child.stdin.flush()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def outcome(self) -> Outcome:
        try:
            status = self._child.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            return Outcome(error=f"LiteRT did not finish in {TIMEOUT} seconds")
        if status:
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Outcome(error=f"LiteRT crashed ({cause})")
        with np.load(self._results) as stored:
            names, *arrays = (stored[f"arr_{i}"] for i in range(len(stored.files)))
        found = dict(zip(json.loads(names.item()), arrays, strict=True))
        if "error" in found:
            first = found["error"].item().strip().partition("\n")[0].partition(" See instr")[0]
            return Outcome(error=first[:_LONGEST_MESSAGE].rstrip("."))
        keys = (key.split("/", 2) for key in found)
        return Outcome({(int(n), r, name): a for (n, r, name), a in zip(keys, arrays, strict=True)})
