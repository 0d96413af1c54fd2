"""Time a suite's XNNPACK models on several threads, before and after compiling.

    python benchmarks/threaded_speedups.py SUITE.tsv... [--threads N]

It times by the clock, so the machine must be idle. It fails if a model is below 0.97x.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from xnnpack_suite import rows, with_inputs

XTAC = Path(sys.executable).with_name("xtac")
LEAST = 0.97
SECONDS_A_MODEL = 4
FEWEST_TURNS = 7


def seconds_a_call(model: Path, threads: int) -> float:
    """Each turn has a new interpreter, since the idle threads of another would spin beside it."""
    interpreter = with_inputs(model, threads)
    warm = time.perf_counter() + 0.03
    while time.perf_counter() < warm:
        interpreter.invoke()
    start, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < 0.02:
        interpreter.invoke()
        calls += 1
    return spent / calls


def speedup(before: Path, after: Path, threads: int) -> float:
    ratios: list[float] = []
    end = time.perf_counter() + SECONDS_A_MODEL
    while len(ratios) < FEWEST_TURNS or time.perf_counter() < end:
        ratios.append(seconds_a_call(before, threads) / seconds_a_call(after, threads))
    return statistics.median(ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    ratios = []
    for model, flags in (row for suite in args.suites for row in rows(suite)):
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "result.tflite")
            command: list[str | Path] = [XTAC, "compile", model, "-t", "xnnpack", "-o", result]
            subprocess.run([*command, *flags], check=True, capture_output=True)
            ratios.append(speedup(model, result, args.threads))
        print(f"{model.parent.name}/{model.name}: {ratios[-1]:.2f}x", flush=True)
    return int(min(ratios) < LEAST)


if __name__ == "__main__":
    sys.exit(main())
