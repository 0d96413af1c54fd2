"""How the delegate partitions a graph, and where its costs come from."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.notes import note_fields
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.flex import flex_name
from xtac.targets.costs import HOST_COSTS
from xtac.targets.partitioning import Partition, partitions_of
from xtac.targets.placed import Placed
from xtac.targets.profiles import Profile, ProfiledTarget, microseconds
from xtac.targets.target import Answer, Resizing, Verdict
from xtac.targets.xnnpack.tables import table_work
from xtac.targets.xnnpack.tensors import is_unpacking
from xtac.targets.xnnpack.work import (
    CACHE_BYTES,
    DEPTHWISE_TAPS,
    clamp_work,
    device_work,
    host_work,
)

_WORTH_OF_A_CURE = 0.3
"""Microseconds: leaving the delegate and entering it again, and what it cannot fuse meanwhile."""
_TOLERATED_LOSS = 0.05
"""Costs that differ by less than this share are too close to call."""
_OTHER_LOOKUPS = ("!embedding-lookup-is-gather", "!lookup-gathers-widened-table")
_IN_FLOAT16 = re.compile("(bf16)*fp16(bf16|fp16)*accfp16")
"""The types that a model may be computed in, and then the one that its sums may have."""


class Xnnpack(ProfiledTarget):
    resizing = Resizing.BATCH
    cost_spread = 2.0
    thread_cost = 4.0
    rewrite_limits = RewriteLimits(
        most_taps=DEPTHWISE_TAPS[-1],
        cache_bytes=CACHE_BYTES,
        most_joined=4,
        shortest_loop=16,
        most_copied_weights=32_000,
    )

    def __init__(self) -> None:
        self.profile = Profile.from_json(Path(__file__).with_name("estimates.json").read_bytes())
        super().__init__(
            "xnnpack",
            "LiteRT's default CPU delegate",
            stack="ai-edge-litert 2.4.1",
            device="XNNPACK delegate",
            # Both sides share memory, so nothing is transferred.
            costs=replace(HOST_COSTS, per_partition=self.profile.per_partition),
            # XNNPACK broadcasts for itself, and has neither lookup.
            rewrites=("*", "!broadcasting-is-explicit", *_OTHER_LOOKUPS),
        )

    def precision_for(self, module: ModuleOp) -> Precision:
        """On a CPU that has float16, the delegate uses it if the model's metadata allows that."""
        entry = note_fields(module.attributes.get("tfl.metadata")).get("reduced_precision_support")
        allows = isinstance(entry, StringAttr) and _IN_FLOAT16.fullmatch(entry.data)
        return Precision.FP16 if allows else self.precision

    def op_cost(self, op: Operation) -> float:
        rates = self.profile.device
        if table := table_work(op, lambda near: self.verdict(near).answer is Answer.TAKES):
            return microseconds(table, rates)
        return microseconds(device_work(op), rates) + microseconds(clamp_work(op), rates)

    def host_cost(self, op: Operation) -> float:
        return microseconds(host_work(op), self.profile.host)

    def refusal_penalty(self, op: Operation) -> float:
        """A refused op strands no others, so a cure has to be about as fast as the op."""
        if flex_name(op):  # It costs the app TensorFlow's runtime.
            return super().refusal_penalty(op)
        return _WORTH_OF_A_CURE + _TOLERATED_LOSS * self.host_cost(op)

    def merit(self, placement: Placed) -> tuple[float, ...]:
        left = (op for op in placement.verdicts if op not in placement.partition_of)
        return len(placement.hazards), placement.cost + sum(map(self.refusal_penalty, left))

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
        return partitions_of(list(verdicts), accepted.difference(followers))

    def count_visible(self, partitions: Sequence[Partition]) -> int:
        return sum(len(_traceable(set(partition))) for partition in partitions)


def _traceable(partition: set[Operation]) -> set[Operation]:
    """Return the ops that can be found from what a partition exports.

    The interpreter lists only a partition's inputs and outputs. So it does not show a dead op, nor
    a write to a variable that shares only imported or exported tensors with the rest.
    """

    def is_exported(value: Value) -> bool:
        return any(use.operation not in partition for use in value.uses)

    found = {op for op in partition if any(map(is_exported, op.results))}
    pending = list(found)
    while pending:
        op = pending.pop()
        near = [value.op for value in operands_of(op) if isinstance(value, OpResult)]
        near += [use.operation for r in op.results if not is_exported(r) for use in r.uses]
        for other in near:
            if other in partition and other not in found:
                found.add(other)
                pending.append(other)
    return found


xnnpack = Xnnpack()
