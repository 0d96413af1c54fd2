"""The classic delegate as a target. It chooses its one partition as its successor does."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.targets.litert_gpu import TARGET as SUCCESSOR
from xtac.targets.litert_gpu.target import LiteRTGpu
from xtac.targets.placed import Placed
from xtac.targets.target import Answer, Check


class ClassicGpu(LiteRTGpu):
    def count_partitions(self, main: Placed) -> int:
        return self.partitions_in(main)

    def shares(
        self, check: Check, otherwise: Answer, *ops: type[Operation], text: str = ""
    ) -> None:
        """Add a rule of litert-gpu, with this answer. By default it keeps its ops and its text."""
        (rule,) = (rule for rule in SUCCESSOR.rules if rule.check is check)
        add = self.requires(
            text or rule.text,
            *(ops or rule.ops),
            otherwise=otherwise,
            stops_loading=rule.stops_loading,
        )
        add(check)


TARGET = ClassicGpu(
    "tflite-gpu",
    "The classic GPU delegate, by rules that come from its source and not from a run",
    stack="TfLiteGpuDelegateV2 on OpenCL, as read from LiteRT's source at f67457790c",
    device="GPU",
    costs=SUCCESSOR.costs,
    precision=SUCCESSOR.precision,
    rewrites=SUCCESSOR.rewrites,
)
