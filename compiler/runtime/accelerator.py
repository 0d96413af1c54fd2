"""LiteRT's GPU accelerator on this machine, and what its log says of a model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from xtac.compiler.files.local import scratch_file
from xtac.compiler.runtime.children import Call, Child, Outcome
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.tensors import tensor_type
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.diagnostics import CompileError

SOFTWARE_DRIVER = (
    "Mesa's lavapipe is a software driver that has float16: run `conda create -p DIR -c "
    "conda-forge mesa-lavapipe`, install the Vulkan loader (libvulkan1 on Debian), and set "
    "VK_ICD_FILENAMES to the .json file in DIR/share/vulkan/icd.d"
)

_WORKER = os.path.join(os.path.dirname(__file__), "gpu_worker.py")
_LOADED = "xtac: the model is loaded"
_ADAPTER = re.compile(r"Selected adapter: (.*?), arch=")
_SPLIT = re.compile(
    r"not supported by GPU delegate:\n(.*?)^(\d+|No) operations will run on the GPU\D+(\d+)",
    re.DOTALL | re.MULTILINE,
)
_PARTITION = re.compile(r"Initializing .* API from graph")
_COMPLAINT = re.compile(r"^(?:ERROR: |[EF]\d{4} [^\]]*\] )(?:\[.*?\] ?)?(?!Following|\[)(.+)", re.M)
_LONGEST_COMPLAINT = 200


@dataclass(frozen=True)
class Split:
    """A subgraph of which the accelerator refused something. The log tells only its size."""

    taken: int
    ops: int
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class DeviceRun:
    outcome: Outcome
    log: str

    @property
    def is_loaded(self) -> bool:
        return _LOADED in self.log

    @property
    def partitions(self) -> int:
        return len(_PARTITION.findall(self.log))

    @property
    def splits(self) -> list[Split]:
        return [
            Split(taken := int(count.replace("No", "0")), taken + int(rest), (*why.splitlines(),))
            for why, count, rest in _SPLIT.findall(self.log)
        ]


class Accelerator:
    """`precision` is what it computes in, which is float32 if its driver has nothing less."""

    def __init__(self, child: Child, log: str, precision: Precision) -> None:
        self._child, self._log, self.precision = child, log, precision
        # Float16 cannot tell this sum from its first term.
        terms = {str(i): np.full((1, 4), x, np.float32) for i, x in enumerate((4096, 1))}
        with as_scratch_file(_sum()) as path:
            run = self.run(path, [Call(None, terms)])
        adapter = _ADAPTER.search(run.log)
        if run.outcome.error or not (adapter and run.partitions):
            why = run.outcome.error or "it took no op"
            raise CompileError(f"no GPU here runs LiteRT's accelerator ({why}). {SOFTWARE_DRIVER}")
        self.adapter = adapter[1]
        if (run.outcome.results[0]["0"] > terms["0"]).all():
            self.precision = Precision.FP32
        self.lacks_float16 = self.precision is not precision

    def run(self, path: str, calls: Sequence[Call] = (), *, on_cpu: bool = False) -> DeviceRun:
        """Load a model, and make these calls. `on_cpu` goes through the same API with no GPU."""
        precision = "" if on_cpu else self.precision.value
        Path(self._log).write_bytes(b"")
        self._child.start(path, calls, precision=precision, log=self._log, mark=_LOADED)
        outcome, log = self._child.outcome(), Path(self._log).read_text("utf-8", "replace")
        # The log has the cause, and what LiteRT raises has only the step that failed.
        if outcome.error and (found := _COMPLAINT.search(log.rpartition(_LOADED)[2])):
            crash = f"{outcome.error}: " * outcome.is_fatal
            outcome = replace(outcome, error=crash + found[1][:_LONGEST_COMPLAINT].rstrip(". "))
        return DeviceRun(outcome, log)


@contextmanager
def accelerator(precision: Precision) -> Iterator[Accelerator]:
    """Raises `CompileError` if this machine has no GPU for it."""
    with scratch_file() as log:
        child = Child(_WORKER)
        try:
            yield Accelerator(child, log, precision)
        finally:
            child.end()


def _sum() -> ModuleOp:
    block = Block(arg_types=[type := tensor_type("float32", (1, 4)), type])
    block.add_op(ReturnOp(Builder(block.add_op).op(tfl.AddOp, *block.args)))
    return ModuleOp([FuncOp("main", (block.arg_types, [type]), Region(block))])
