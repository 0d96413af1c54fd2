"""How LiteRT's GPU accelerator chooses what to run, and what that is estimated to cost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import ops_in
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.bodies import functions_run_by
from xtac.targets.costs import Costs
from xtac.targets.litert_gpu.operands import PRECISION, is_half_weight
from xtac.targets.litert_gpu.repeats import TAKEN_NEARBY, Repeats
from xtac.targets.partitioning import Partition, has_dynamic_tensor, partitions_of
from xtac.targets.placed import Placed
from xtac.targets.target import TAKEN, Answer, Target, Verdict

STATIC_SIZES = "the model loads only if the size of every tensor is known by then"

_COSTS = Costs(
    per_op=2.0, per_multiply=1e-5, per_byte=4e-5, per_partition=300.0, per_transferred_byte=5e-4
)
"""An estimate for a phone: 100 G multiplies and 25 GB a second, and 2 GB a second to upload."""

# These suit the CPU's kernels, or do what the accelerator does for itself when it loads a model.
_OF_NO_USE = """*winograd-* large-filter-is-sum-of-bands stride-is-space-to-depth
    stride-folds-into-channels repeat-small-operand *-outer-axes-first pad-whole-rows
    sum-in-float concatenation-in-groups fuse-activation pad-folds-into-convolution
    *-into-readers normalisation-centres-once narrow-layers-are-one enlarging-joins-convolution
    moves-are-one-transpose softmax-divides-last indices-take-the-shape each-phase-*"""


class LiteRTGpu(Target):
    """It takes one partition of each subgraph: the one with the most ops."""

    rewrite_limits = RewriteLimits(largest_rank=4, lanes=4)
    lowers_versions = True
    _repeats = Repeats()

    def verdict(self, op: Operation) -> Verdict:
        if type(op) is tfl.DequantizeOp and is_half_weight(op):
            return TAKEN
        if PRECISION.get() is not self.precision:
            PRECISION.set(self.precision)
        return self._repeats.judge(op, self._rules_for(op), self._first_breach)

    def rests_on_operands(self, verdict: Verdict) -> bool:
        return verdict is TAKEN_NEARBY

    def wants_static_shapes(self, op: Operation, verdict: Verdict) -> bool:
        return verdict.rule == STATIC_SIZES or has_dynamic_tensor(op)

    def partition(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> list[Partition]:
        return _largest_partition(list(verdicts), verdicts)

    def count_partitions(self, main: Placed) -> int:
        """Count over all subgraphs.

        The decomposition of a composite is skipped if the GPU runs the composite. If the CPU
        does, the decomposition is handed over three times while the model loads. So is a branch,
        and each part of a loop twice. Nested ones are handed over more often than is counted here.
        """
        if main.obstacles:
            return 0
        count, times, module = 0, dict[str, int](), main.function.parent_op()
        assert isinstance(module, ModuleOp)
        for name, function in functions_of(module).items():
            for block in _subgraphs(function):
                ops, partitions = list(main.verdicts), main.partitions
                if block.parent is not main.function.body:
                    ops = [op for op in block.ops if not _is_structure(op)]
                    partitions = _largest_partition(ops, {op: self.verdict(op) for op in ops})
                count += len(partitions) * times.get(name, 1)
                for op in ops:
                    if isinstance(op, CompositeOp):
                        times[op.decomposition] = 0 if partitions and op in partitions[0] else 3
                    for callee in functions_run_by(op) if op.regions else ():
                        times[callee.sym_name.data] = 2 if isinstance(op, tfl.WhileOp) else 3
        return count

    def op_cost(self, op: Operation) -> float:
        return 0.0 if is_half_weight(op) else self.costs.of_op(op)

    def host_cost(self, op: Operation) -> float:
        return 0.0 if is_half_weight(op) else self.host_costs.of_op(op)

    def transfer_cost(self, value: Value) -> float:
        return 0.0 if is_half_weight(value.owner) else super().transfer_cost(value)


def _is_structure(op: Operation) -> bool:
    return op.next_op is None or is_tensor_source(op) or type(op) is tfl.StatsOp


def _subgraphs(op: Operation) -> Iterator[Block]:
    for region in op.regions:
        for block in region.blocks:
            yield block
            for inner in ops_in(block):
                if inner.regions:
                    yield from _subgraphs(inner)


def _largest_partition(
    ops: list[Operation], verdicts: Mapping[Operation, Verdict]
) -> list[Partition]:
    refuses = Answer.REFUSES
    refused = {op for op in ops if verdicts[op].answer is refuses}
    if not refused:
        return [ops] if ops else []
    # Unless it can take everything, it leaves the widening of float16 weights to the CPU.
    widenings = [op for op in ops if type(op) is tfl.DequantizeOp and is_half_weight(op)]
    partitions = partitions_of(ops, set(ops).difference(refused, widenings))
    return [max(partitions, key=len)] if partitions else []


# The accelerator neither rounds nor saturates between ops. Less than a step can keep a root finite.
_NEED_INTEGERS = """drop-fine-constant fine-constant-is-coarser fine-operand-is-zero
    clamp-is-arithmetic quantized-prelu-is-two-parts zero-point-joins-product"""

TARGET = LiteRTGpu(
    "litert-gpu",
    "LiteRT's GPU accelerator",
    stack="ai-edge-litert 2.4.1 (WebGPU)",
    device="GPU",
    costs=_COSTS,
    precision=Precision.FP16,
    rewrites=("*", *(f"!{name}" for name in f"{_OF_NO_USE} {_NEED_INTEGERS}".split())),
)
