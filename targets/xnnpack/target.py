"""How the delegate partitions a graph, and where its costs come from."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.targets.partitioning import Partition, supported_regions
from xtac.targets.target import Answer, Target, Verdict
from xtac.targets.xnnpack.tensors import is_unpacking


class Xnnpack(Target):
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


xnnpack = Xnnpack(
    "xnnpack",
    "LiteRT's default CPU delegate",
    stack="ai-edge-litert 2.4.1",
    device="XNNPACK delegate",
)
