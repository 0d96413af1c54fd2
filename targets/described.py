"""A target that is made of data: lists of ops, limits and costs, perhaps on top of another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.tensors import Value
from xtac.targets.costs import Costs
from xtac.targets.partitioning import Partition
from xtac.targets.placed import Placed
from xtac.targets.target import TAKEN, Answer, Target, Verdict

Partitioning: TypeAlias = Literal["compiler", "every-region", "largest-region"]


def listed_name(op: Operation) -> str:
    """Return what a description calls `op`: CONV_2D, or custom:ItsCode."""
    return f"custom:{op.custom_code}" if type(op) is tfl.CustomOp else tfl.builtin_name(op)


class DescribedTarget(Target):
    """Its own lists and rules come first. What they leave open, `base` decides."""

    def __init__(self, base: Target | None) -> None:
        super().__init__("", "", placed_by_compiler=True)
        self.base = base
        self.listed: dict[str, bool] = {}
        """Whether an op is taken, by its name."""
        self.partitioning: Partitioning | None = None if base else "compiler"
        """None is the base's."""
        self.op_costs: dict[str, Costs] = {}
        self.host_op_costs: dict[str, Costs] = {}
        self.restated: set[str] = set()
        """Which of "costs", "host_costs" and "transfers" no longer follow the base's formulas."""
        if base:
            self.device, self.stack, self.rewrites = base.device, base.stack, base.rewrites
            self.costs, self.host_costs = base.costs, base.host_costs
            self.before, self.after = base.before, base.after
            self.precision, self.resizing = base.precision, base.resizing
            self.rewrite_limits, self.lowers_versions = base.rewrite_limits, base.lowers_versions
            self.placed_by_compiler, self.is_generic = base.placed_by_compiler, base.is_generic
            self.host, self.memory, self.infers_shapes = base.host, base.memory, base.infers_shapes
            self.only_cures, self.bounds_cures = base.only_cures, base.bounds_cures

    def verdict(self, op: Operation) -> Verdict:
        name = listed_name(op)
        is_taken = self.listed.get(name, None if self.base else False)
        if is_taken is False:
            return Verdict(Answer.REFUSES, "it has a kernel for the op", f"it has none for {name}")
        inherited = self.base.verdict(op) if self.base and not is_taken else TAKEN
        if inherited.answer is Answer.REFUSES:
            return inherited
        own = super().verdict(op)
        return inherited if own is TAKEN else own

    def _partitioner(self) -> Target | None:
        """Return the base, judging ops as this target does, if its runtime still partitions."""
        if self.base is None or self.partitioning or self.base.placed_by_compiler:
            return None
        return self.base.changed(verdict=self.verdict)

    def partition(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> list[Partition]:
        if runtime := self._partitioner():
            return runtime.partition(function, verdicts)
        partitions = super().partition(function, verdicts)
        is_choosy = partitions and self.partitioning == "largest-region"
        return [max(partitions, key=len)] if is_choosy else partitions

    def count_partitions(self, main: Placed) -> int:
        runtime = self._partitioner()
        return runtime.count_partitions(main) if runtime else super().count_partitions(main)

    def partitions_in(self, placement: Placed) -> int:
        runtime = self._partitioner()
        return runtime.partitions_in(placement) if runtime else super().partitions_in(placement)

    def wants_static_shapes(self, op: Operation, verdict: Verdict) -> bool:
        return self.base is not None and self.base.wants_static_shapes(op, verdict)

    def count_visible(self, partitions: Sequence[Partition]) -> int:
        runtime = self._partitioner()
        return runtime.count_visible(partitions) if runtime else super().count_visible(partitions)

    def merit(self, placement: Placed) -> tuple[float, ...]:
        runtime = self._partitioner()
        return runtime.merit(placement) if runtime else super().merit(placement)

    def refusal_penalty(self, op: Operation) -> float:
        runtime = self._partitioner()
        return runtime.refusal_penalty(op) if runtime else super().refusal_penalty(op)

    def why_incurable(self, op: Operation) -> str | None:
        """An op that is taken besides the base's may be a cure that the base knows nothing of."""
        return self.base.why_incurable(op) if self.base and not any(self.listed.values()) else None

    def op_cost(self, op: Operation) -> float:
        if self.base and "costs" not in self.restated and listed_name(op) not in self.op_costs:
            return self.base.op_cost(op)
        return self.op_costs.get(listed_name(op), self.costs).of_op(op)

    def host_cost(self, op: Operation) -> float:
        own = self.host_op_costs
        if self.base and "host_costs" not in self.restated and listed_name(op) not in own:
            return self.base.host_cost(op)
        return own.get(listed_name(op), self.host_costs).of_op(op)

    def transfer_cost(self, value: Value) -> float:
        if self.base and "transfers" not in self.restated:
            return self.base.transfer_cost(value)
        return super().transfer_cost(value)
