"""The child process that times two models in turns."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from xtac.compiler.runtime.worker import invoke, serve

_LEAST_ROUNDS = 9
_MOST_ROUNDS = 151
_SECONDS = 4
_SAMPLE_SECONDS = 2e-3


def _prepared(path: str, job: dict[str, Any]) -> list[Callable[[], object]]:
    """Return what makes each call again. The first call packs the weights, so it is not timed."""
    interpreter = Interpreter(path, num_threads=job["threads"])
    calls = []
    for signature, inputs in job["calls"]:
        invoke(interpreter, signature, inputs)
        if signature is None:
            calls.append(interpreter.invoke)
        else:
            calls.append(partial(interpreter.get_signature_runner(signature), **inputs))
    return calls


def _seconds(calls: list[Callable[[], object]], repeats: int, threads: int) -> float:
    """Processor time leaves out other programs, but would add up the threads and their waiting."""
    clock = time.process_time if threads == 1 else time.perf_counter
    for call in calls if threads > 1 else ():  # The other model's threads spin for a while.
        call()
    start = clock()
    for _ in range(repeats):
        for call in calls:
            call()
    return max(clock() - start, 1e-9) / repeats


def _is_open(rounds: list[list[float]], bar: float) -> bool:
    """Say whether it is still unclear on which side of `bar` the typical ratio lies."""
    below = sum(first < bar * second for first, second in rounds)
    return abs(below - len(rounds) / 2) < 1.4 * math.sqrt(len(rounds))


def _run(job: dict[str, Any]) -> list[dict[str, Any]]:
    models = [_prepared(path, job) for path in job["models"]]
    seconds = partial(_seconds, threads=job["threads"])
    repeats = 1 + int(_SAMPLE_SECONDS / max(min(seconds(calls, 1) for calls in models), 1e-6))
    rounds: list[list[float]] = []
    end = time.monotonic() + _SECONDS
    while len(rounds) < _LEAST_ROUNDS or (
        len(rounds) < _MOST_ROUNDS and time.monotonic() < end and _is_open(rounds, job["bar"])
    ):
        order = -1 if len(rounds) % 2 else 1  # They take turns to find the caches warm.
        rounds.append([seconds(calls, repeats) for calls in models[::order]][::order])
    return [{"times": 1e6 * np.array(rounds)}]


if __name__ == "__main__":
    serve(_run)
