"""Asking Vela itself, where the `ethos-u` extra is installed: to tune, and to check a budget."""

from __future__ import annotations

import csv
import hashlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from xtac.compiler.driver.bounding import merit
from xtac.compiler.driver.candidate import Candidate
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.driver.timing.tuning import Progress, Tuner
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.report.record import Trial, Tuning
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.memory.budget import parse_budget
from xtac.passes.tac.cure_bounds import FREE_PARTITIONS, most_memory
from xtac.targets.ethos_u.devices import EthosU
from xtac.targets.target import Target

_LONGEST_RUN = 600
_MOST_TIGHTENINGS = 3


def vela_for(target: Target) -> Vela | None:
    return Vela(target) if isinstance(target, EthosU) and find_spec("ethosu") else None


class Figures(NamedTuple):
    cycles: float
    """Of the NPU alone."""
    sram: int


class Vela:
    """It compiles each distinct model once."""

    def __init__(self, target: EthosU) -> None:
        self.target = target
        self._known: dict[bytes, Figures] = {}

    def figures(self, candidate: Candidate) -> Figures:
        """Raises `Unknown` if Vela fails."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            with path.open("wb") as stream:
                export_tflite(candidate.module, stream)
            digest = hashlib.sha256(path.read_bytes()).digest()
            if digest not in self._known:
                self._known[digest] = self._compile(path)
        return self._known[digest]

    def _compile(self, path: Path) -> Figures:
        command = [sys.executable, "-P", "-m", "ethosu.vela", path.name, *self.target.npu.flags]
        try:
            done = subprocess.run(
                command,
                cwd=path.parent,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=_LONGEST_RUN,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Unknown(f"Vela took over {_LONGEST_RUN} s") from None
        summary = next(path.parent.glob("output/*_summary_*.csv"), None)
        if done.returncode or summary is None:
            last = done.stdout.strip().rpartition("\n")[2]
            raise Unknown(f"Vela failed with status {done.returncode}: {last}")
        row = next(csv.DictReader(summary.read_text().splitlines()))
        sram = float(row["sram_memory_used"])
        return Figures(float(row["cycles_total"]), round(sram * 1024))

    def time(self, candidate: Candidate) -> float:
        """Return microseconds: Vela's for the NPU, and xtac's estimate for the rest."""
        placed = candidate.placed().values()
        on_npu = sum(self.target.op_cost(op) for p in placed for op in p.partition_of)
        rest = max(sum(p.cost for p in placed) - on_npu, 0)
        return rest + self.figures(candidate).cycles / self.target.npu.system.mhz

    def held_to(
        self,
        budget: int,
        candidate: Candidate,
        build: Callable[[TacPipeline], Candidate],
        notices: list[Diagnostic],
    ) -> Candidate:
        """Aim lower until Vela's SRAM is within the budget too. Raises `CompileError`."""
        memory = self.target.memory
        assert memory
        for attempt in range(_MOST_TIGHTENINGS + 1):
            try:
                sram = self.figures(candidate).sram
            except Unknown as unknown:
                message = f"the budget is only predicted to hold: {unknown}"
                notices.append(Diagnostic("warning", message))
                return candidate
            if sram <= budget:
                return candidate
            aim = max(memory.measure(candidate.module).total - (sram - budget) * 2**attempt, 1)
            try:
                if attempt < _MOST_TIGHTENINGS:
                    candidate = build(replace(candidate.pipeline, max_memory=str(aim)))
            except CompileError:
                break
        raise CompileError(
            f"the SRAM cannot be brought down to {budget:,} bytes; by Vela, it is {sram:,}"
        )

    def tuner(
        self, pipeline: TacPipeline, build: Callable[[TacPipeline], Candidate], progress: Progress
    ) -> Tuner:
        return _VelaTuner(self, pipeline, build, progress)


class _VelaTuner(Tuner):
    """An alternative may leave no more to the host, and take no more SRAM than a cure may."""

    def __init__(
        self,
        vela: Vela,
        pipeline: TacPipeline,
        build: Callable[[TacPipeline], Candidate],
        progress: Progress,
    ) -> None:
        super().__init__(vela.target, build, self._compare, progress)
        self._vela = vela
        self._plain = build(replace(pipeline, stop_after="0.0", force=(), max_memory=""))
        self._budget = parse_budget(pipeline.max_memory) if pipeline.max_memory else 0

    def _fits(self, candidate: Candidate, best: Candidate) -> bool:
        sram = self._vela.figures(candidate).sram
        if self._budget is None:  # The user wants the least.
            return sram <= self._vela.figures(best).sram
        try:
            return sram <= (self._budget or most_memory(self._vela.figures(self._plain).sram))
        except Unknown:  # The input has no SRAM to be held to.
            return sram <= self._vela.figures(best).sram

    def _compare(self, other: Candidate, best: Candidate) -> Array:
        if merit(other)[:-1] > merit(best)[:-1] or not self._fits(other, best):
            raise Unknown("it is worse in another way")
        return np.array([[self._vela.time(other), self._vela.time(best)]])

    def settle(self, best: Candidate) -> tuple[Candidate, Tuning]:
        """Return `best`, unless Vela finds it slower or larger than a cure may make the input."""
        self._progress("asking Vela about the result and the input")
        try:
            result_us, input_us = self._vela.time(best), self._vela.time(self._plain)
        except Unknown as unknown:
            return best, Tuning(str(unknown))
        detail = "the NPU's times are Vela's, and the host's are estimates"
        slack = FREE_PARTITIONS * self._target.costs.per_partition
        is_slower = result_us > input_us + slack and merit(self._plain)[0] <= merit(best)[0]
        if self._budget == 0 and (is_slower or not self._fits(best, best)):
            detail = "by Vela, the rewrites cost time or SRAM, so the result is the input"
            self._trials.append(Trial("no rewrite at all", input_us, result_us, True))
            best, result_us = self._plain, input_us
        return best, self._record(best, detail, input_us, result_us)
