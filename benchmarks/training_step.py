"""Time training steps with Adam under `xtac run` and under TensorFlow's `jit_compile=True`.

The two take turns, in one run. Exits 1 if a step takes over 1.1 times TensorFlow's time, or if
the first result takes half of TensorFlow's time or more.
"""

from __future__ import annotations

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from xtac.compiler import Program
from xtac.compiler.runtime.allocator import keep_freed_memory

ROOT = Path(__file__).resolve().parents[1]
XTAC = Path(sys.executable).with_name("xtac")
MODELS = ("mlp", "cnn", "transformer", "lstm")
SECONDS_A_TURN = 0.5


def wall_time(*command: object) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def step_times(
    peer: list[str], folder: Path, inputs: Path, turns: int
) -> list[tuple[float, float]]:
    """Return, for each turn, the seconds of one of our steps and of one of TensorFlow's."""
    program, arrays = Program(folder), dict(np.load(inputs))
    loss, batch = program(arrays)["out0"], {key: arrays[key] for key in ("arg0", "arg1")}
    pipe, times, steps = subprocess.PIPE, [], 2
    with subprocess.Popen(
        peer, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    ) as tf:
        assert tf.stdin and tf.stdout
        np.testing.assert_allclose(loss, float(tf.stdout.readline()), rtol=1e-4)
        for _ in range(turns + 1):  # The first turn warms up, and sets the number of steps.
            print(steps, file=tf.stdin, flush=True)
            theirs, start = float(tf.stdout.readline()), time.perf_counter()
            for _ in range(steps):
                float(program(batch)["out0"])
            times.append(((time.perf_counter() - start) / steps, theirs / steps))
            steps = max(round(SECONDS_A_TURN / times[0][1]), 2)
    assert not program.counts["host launches"]
    return times[1:]


def measure(python: str, model: str, folder: Path, flags: argparse.Namespace) -> bool:
    def peer(mode: str) -> list[str]:
        return [python, str(ROOT / "benchmarks" / "training_step_tf.py"), model, mode, str(stem)]

    stem, inputs, exported = folder / model, folder / "inputs.npz", folder / "exported"
    wall_time(*peer("trace"))
    with np.load(f"{stem}.npz") as traced:
        np.savez(inputs, **{key: traced[key] for key in traced if key.startswith("arg")})
    starts = [
        (
            wall_time(XTAC, "compile", f"{stem}.mlir", "-t", "xla-cpu", "-o", exported),
            wall_time(XTAC, "run", exported, "--inputs", inputs, "-o", folder / "out.npz"),
            wall_time(*peer("once")),
        )
        for _ in range(flags.starts)
    ]
    compiling, ours, theirs = map(median, zip(*starts, strict=True))
    steps = step_times(peer("serve"), exported, inputs, flags.turns)
    ratio = median(a / b for a, b in steps)
    our_step, their_step = (1000 * median(column) for column in zip(*steps, strict=True))
    print(
        f"{model:12}{our_step:9.1f}{their_step:9.1f}{ratio:7.2f}{ours:11.2f}{theirs:9.2f}", end=""
    )
    print(f"{ours / theirs:7.2f}{(compiling + ours) / theirs:15.2f}", flush=True)
    return bool(ratio <= 1.1 and ours / theirs < 0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="all by default")
    parser.add_argument("--tensorflow", metavar="PYTHON", help="an interpreter with TensorFlow")
    parser.add_argument("--turns", type=int, default=15, help="for the time of a step")
    parser.add_argument("--starts", type=int, default=3, help="for the time to the first result")
    flags = parser.parse_args()
    keep_freed_memory()  # As `xtac run --steps` does.
    locate = ["bash", str(ROOT.parent / "shared" / "tools" / "run"), "python", "tensorflow"]
    python = flags.tensorflow or subprocess.check_output(locate, text=True).strip()
    for name in ("dialects", "targets", "passes", "compiler", "tools"):  # As an installation does.
        compileall.compile_dir(ROOT / name, quiet=2)
    print(f"{os.cpu_count()} cores{'step (ms)':>23}{'first result (s)':>27}")
    columns = f"{'xtac':>9}{'TF':>9}{'ratio':>7}"
    print(f"{'':12}{columns}  {columns}{'with compile':>15}")
    with tempfile.TemporaryDirectory(prefix="xtac-") as folder:
        met = [measure(python, model, Path(folder), flags) for model in flags.model or MODELS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
