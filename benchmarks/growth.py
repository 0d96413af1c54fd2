"""Time xtac on an input, and on one that is ten times as large in one dimension.

    python benchmarks/growth.py [--only PATTERN] [--runs N]

It fails if the larger takes over twelve times as long. Times are processor time, with that of child
processes. Start-up would hide a square, so each run is a fork of a process that has done the same
work on a tiny input.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import PROGRAMS
from synthetic import make_module

from xtac.compiler import save
from xtac.tools import opt, xtac

FACTOR, GOAL = 10, 12
TINY = 4


@dataclass(frozen=True)
class Row:
    what: str
    kind: str
    size: int
    """The smaller of the two."""
    command: str

    def path(self, size: int) -> str:
        is_text = self.kind in PROGRAMS or self.command.startswith("xtac-opt")
        return f"{size}.{'mlir' if is_text else 'tflite'}"

    def write(self, size: int) -> None:
        if self.kind in PROGRAMS:
            Path(self.path(size)).write_text(PROGRAMS[self.kind](size))
        else:
            int8 = "ethos-u" in self.command or "micro" in self.command
            save(make_module(self.kind, size, int8=int8), self.path(size))

    def run(self, size: int) -> None:
        sys.argv = [*self.command.split(), self.path(size)]
        if sys.argv[1] != "check":
            ending = "xla" if "xla" in self.command else "mlir" if "tosa" in self.command else ""
            sys.argv += ["-o", f"out-{size}.{ending}" if ending else f"out-{self.path(size)}"]
        with redirect_stdout(io.StringIO()), redirect_stderr(log := io.StringIO()):
            try:
                (opt if sys.argv[0] == "xtac-opt" else xtac).main()
            except SystemExit as end:
                if end.code:
                    raise RuntimeError(f"{' '.join(sys.argv)} failed:\n{log.getvalue()}") from None


VERIFIED = "xtac compile -t litert-gpu"
GPU, XNNPACK, ETHOS_U, MICRO, TOSA = (
    f"xtac compile -t {target} --no-verify"
    for target in ("litert-gpu", "xnnpack", "ethos-u55", "micro", "tosa")
)
XLA = "xtac compile -t xla-cpu"
ROWS = [
    Row("signatures", "signatures", 16, VERIFIED),
    Row("signatures", "signatures", 30, ETHOS_U),
    Row("signatures, with a variable tensor", "stateful-signatures", 30, ETHOS_U),
    Row("subgraphs", "subgraphs", 50, f"{GPU} --report report.html"),
    Row("calls of a subgraph", "calls", 50, TOSA),
    Row("loops", "loops", 10, MICRO),
    Row("loops that stay loops", "long-loops", 6, ETHOS_U),
    Row("turns of a loop", "turns", 50, GPU),
    Row("inputs", "inputs", 100, GPU),
    Row("outputs", "outputs", 150, MICRO),
    Row("operands of one op", "operands", 200, GPU),
    Row("results of one op", "results", 100, ETHOS_U),
    Row("ops, half of which read one value", "high-rank", 200, "xtac check -t ethos-u55"),
    Row("SQUARED_DIFFERENCEs of one operand", "differences", 200, XNNPACK),
    Row("constants", "constants", 150, GPU),
    Row("variables", "variables", 200, XNNPACK),
    Row("variables to expose", "states", 50, f"{GPU} --allow-interface-change"),
    Row("ops", "chain", 100, f"{MICRO} --max-memory min"),
    Row("accesses to a variable", "accesses", 200, XNNPACK),
    Row("metadata entries", "metadata", 10_000, GPU),
    Row("subgraphs", "subgraphs", 100, "xtac-opt --inline --canonicalize --cse --symbol-dce"),
    Row("functions", "tf-functions", 100, XLA),
    Row("variables", "tf-variables", 100, XLA),
    Row("clusters", "tf-clusters", 60, XLA),
]


def forked(work: Callable[[], object]) -> float:
    """Return the processor time that `work` takes in a copy of this process."""
    if not (child := os.fork()):
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(1)
    return usage.ru_utime + usage.ru_stime


def report(row: Row, runs: int) -> bool:
    """A busy machine only adds time, so a row that misses is run again and its best times count."""
    sizes = row.size, FACTOR * row.size
    with TemporaryDirectory() as folder, chdir(folder):
        for size in (TINY, *sizes):
            forked(partial(row.write, size))
        row.run(TINY)
        small = large = float("inf")
        for _ in range(runs):
            times = [forked(partial(row.run, size)) for size in sizes]
            small, large = min(small, times[0]), min(large, times[1])
            if met := large <= GOAL * small:
                break
    cells = f"{sizes[1]:,} {row.what}{'' if met else ' MISSED'}", f"`{row.command}`"
    print(
        f"| {' | '.join(cells)} | {large:.2f} s / {small:.2f} s = {large / small:.1f}x |",
        flush=True,
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the rows that match")
    parser.add_argument("--runs", type=int, default=3, help="the most for one row")
    flags = parser.parse_args()
    print(
        f"| Input | Command | Time, against a tenth of it (goal {GOAL}x) |\n|---|---|---|",
        flush=True,
    )
    rows = (row for row in ROWS if re.search(flags.only, f"{row.what} {row.command}"))
    met = [report(row, flags.runs) for row in rows]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
