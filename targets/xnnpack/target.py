"""How the delegate partitions a graph, and where its costs come from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.targets.costs import HOST_COSTS
from xtac.targets.partitioning import Partition, supported_regions
from xtac.targets.profiles import Profile, ProfiledTarget, microseconds
from xtac.targets.target import Answer, Verdict
from xtac.targets.xnnpack.tensors import is_unpacking
from xtac.targets.xnnpack.work import device_work, host_work


class Xnnpack(ProfiledTarget):
    def __init__(self) -> None:
        self.profile = Profile.from_json(Path(__file__).with_name("estimates.json").read_bytes())
        super().__init__(
            "xnnpack",
            "LiteRT's default CPU delegate",
            stack="ai-edge-litert 2.4.1",
            device="XNNPACK delegate",
            # Both sides share memory, so nothing is transferred.
            costs=replace(HOST_COSTS, per_partition=self.profile.per_partition),
        )

    def op_cost(self, op: Operation) -> float:
        return microseconds(device_work(op), self.profile.device)

    def host_cost(self, op: Operation) -> float:
        return microseconds(host_work(op), self.profile.host)

    def partition(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> list[Partition]:
        """Expanding weights, and naming a variable, go where the ops that need them go."""
        accepted = {op for op, verdict in verdicts.items() if verdict.answer is not Answer.REFUSES}
        followers: list[Operation] = []
        for op in accepted:
            if type(op) is tfl.VarHandleOp:
                if not any(use.operation in accepted for use in op.output.uses):
                    followers.append(op)
            elif is_unpacking(op):
                readers = (use.operation for use in op.results[0].uses)
                if any(reader in verdicts and reader not in accepted for reader in readers):
                    followers.append(op)
        return supported_regions(list(verdicts), accepted.difference(followers))


xnnpack = Xnnpack()
