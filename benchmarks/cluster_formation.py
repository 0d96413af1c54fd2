"""Time cluster formation beside TensorFlow's, on programs with many clusters.

    python benchmarks/cluster_formation.py [--runs N]

It needs ../shared. Times are the processor time of whole processes, interleaved in one run. It
fails if ours is not the faster at both sizes, or if our pass grows much faster than the program.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
XTAC_OPT = Path(sys.executable).with_name("xtac-opt")
FORMATION = "tf-device-cluster-formation"
SIZES = (1_000, 10_000)
MOST_GROWTH = 1.5 * SIZES[1] / SIZES[0]
TENSOR = "tensor<8xf32>"
HANDLE = f"tensor<!tf_type.resource<{TENSOR}>>"


def program(size: int) -> str:
    """A chain in which every fifth op is on the host, so that it has a cluster for every five."""
    lines = [f"func.func @main(%v0: {TENSOR}, %w: {HANDLE}) -> {TENSOR} {{"]
    for n in range(0, size, 5):
        on = f'{{device = "/device:GPU:{n // 5 % 2}"}}'
        binary = f"({TENSOR}, {TENSOR}) -> {TENSOR}"
        lines += [
            f'  %r{n} = "tf.ReadVariableOp"(%w) {on} : ({HANDLE}) -> {TENSOR}',
            f'  %m{n} = "tf.Mul"(%v{n}, %r{n}) {on} : {binary}',
            f'  %a{n} = "tf.AddV2"(%m{n}, %v{n}) {on} : {binary}',
            f'  "tf.AssignVariableOp"(%w, %a{n}) {on} : ({HANDLE}, {TENSOR}) -> ()',
            f'  %v{n + 5} = "tf.Tanh"(%a{n}) : ({TENSOR}) -> {TENSOR}',
        ]
    return "\n".join([*lines, f"  return %v{size} : {TENSOR}", "}", ""])


def timed(command: Sequence[str | Path]) -> tuple[float, int]:
    """Return the processor time of a command, and the number of launches that it prints."""
    start = os.times()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    end = os.times()
    if done.returncode:
        sys.exit(done.stderr)
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    return seconds, done.stdout.count('"tf_device.launch"')


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--runs", type=int, default=3, help="the best of this many is shown")
    runs = parser.parse_args().runs
    tf_opt: list[str | Path] = ["bash", SHARED / "tools" / "run", "tf_opt"]
    timed([*tf_opt, "--help"])  # It installs itself on first use.
    print(f"{'ops':>6} {'clusters':>9} {'our pass':>9} {'xtac-opt':>9} {'tf_opt':>9} {'ratio':>6}")
    passes, is_faster = [], True
    with tempfile.TemporaryDirectory() as folder:
        path, figures = Path(folder, "program.mlir"), Path(folder, "statistics.json")
        for size in SIZES:
            path.write_text(program(size))
            rows = []
            for _ in range(runs):
                ours, clusters = timed(
                    [XTAC_OPT, path, f"--{FORMATION}", f"--statistics-json={figures}"]
                )
                theirs, their_clusters = timed([*tf_opt, "--pipeline", FORMATION, path])
                if clusters != their_clusters:
                    sys.exit(f"we made {clusters} clusters, and TensorFlow made {their_clusters}")
                rows.append((json.loads(figures.read_text())["timings"][FORMATION], ours, theirs))
            alone, ours, theirs = map(min, zip(*rows, strict=True))
            times = f"{alone:8.3f}s {ours:8.2f}s {theirs:8.2f}s"
            print(f"{size:6} {clusters:9} {times} {ours / theirs:6.2f}")
            passes.append(alone)
            is_faster &= ours < theirs
    growth = passes[1] / passes[0]
    print(f"{SIZES[1] // SIZES[0]} times the ops take our pass {growth:.1f} times as long")
    return 0 if is_faster and growth <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
