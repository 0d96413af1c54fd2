"""The child process that times one small model at a time."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from xtac.compiler.runtime.worker import invoke, serve

_BATCH_SECONDS = 2e-4
_BATCHES = 5
_SAMPLE_SECONDS = 0.02


def _run(job: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the microseconds of a call: the least of some batches, since other load only adds."""
    kernels = OpResolverType["AUTO" if job["delegates"] else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    runner = Interpreter(
        model_content=job["content"],
        num_threads=job["threads"],
        experimental_op_resolver_type=kernels,
    )
    invoke(runner, *job["calls"][0])
    clock = time.thread_time if job["threads"] == 1 else time.perf_counter

    def mean_of(calls: int) -> float:
        start = clock()
        for _ in range(calls):
            runner.invoke()
        return (clock() - start) / calls

    calls = 1 + int(_BATCH_SECONDS / max(mean_of(1), 1e-6))
    times = [mean_of(calls)]
    while len(times) < _BATCHES and sum(times) * calls < _SAMPLE_SECONDS:
        times.append(mean_of(calls))
    return [{"time": np.array(1e6 * min(times))}]


if __name__ == "__main__":
    serve(_run)
