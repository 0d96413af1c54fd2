"""Starting the child process that runs a model, and collecting what it computed."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from xtac.dialects.tensors import Array

TIMEOUT = 600
"""The seconds that one model may take for all of its calls."""

_WORKER = os.path.join(os.path.dirname(__file__), "worker.py")
_LONGEST_MESSAGE = 200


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
        worker: tuple[str, Mapping[str, object]] = (_WORKER, {}),
    ) -> None:
        """For each call, `subgraphs` has its index in this model, and `inner` tensors to keep.

        `worker` is the script that does the job, and the further keys that it reads.
        """
        self._folder = tempfile.TemporaryDirectory(prefix="xtac-")
        self._results = os.path.join(self._folder.name, "results.npz")
        inputs = os.path.join(self._folder.name, "inputs.npz")
        arrays = {
            f"{n}/{i}": a for n, c in enumerate(calls) for i, a in enumerate(c.inputs.values())
        }
        np.savez(inputs, allow_pickle=False, **arrays)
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
        job = {"model": model, "inputs": inputs, "results": self._results, "calls": listed}
        settings = {"delegates": delegates, **worker[1]}
        self._child = subprocess.Popen(
            [sys.executable, "-P", worker[0]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        assert self._child.stdin is not None
        self._child.stdin.write(json.dumps(job | settings).encode() + b"\n")
        self._child.stdin.flush()  # The pipe stays open: the child ends when it closes.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._child:
            self._child.kill()
        self._folder.cleanup()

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
