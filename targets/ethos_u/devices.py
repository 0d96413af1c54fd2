"""The three NPUs, their estimated costs, and how to give a rule to several of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.tensors import facts
from xtac.targets.costs import Costs
from xtac.targets.ethos_u.hardware import ACCELERATORS, DEFAULT_MACS, Npu
from xtac.targets.ethos_u.lowering import cycles_of
from xtac.targets.ethos_u.operands import is_stored
from xtac.targets.ethos_u.schedule import Schedule
from xtac.targets.ethos_u.sram import Sram
from xtac.targets.micro import HOST
from xtac.targets.partitioning import Partition, has_dynamic_tensor
from xtac.targets.placed import Placed
from xtac.targets.target import TAKEN, Answer, Check, Resizing, SupportRule, Target, Verdict

_Check = TypeVar("_Check", bound=Check)

LIMITS = RewriteLimits(
    longest_axis=1 << 16, longest_mean=4096, longest_arg_max=127, largest_resize_step=8
)

_PER_BILINEAR_ELEMENT = 0.1
"""An estimate of 40 cycles: the host's only kernel takes eight 64-bit products for an element."""
_LONGEST_ARITHMETIC = 64


class EthosU(Target):
    """An NPU beside a Cortex-M, with which it shares memory."""

    host = HOST
    bounds_cures = True
    resizing = Resizing.FIXED
    rewrite_limits = LIMITS

    def __init__(self, name: str, npu: Npu) -> None:
        super().__init__(name, "", stack="Vela 5.2.0", device="NPU", host_costs=HOST.costs)
        self._configure(npu)
        self.checked_first: list[SupportRule] = []
        """The rules that stop Vela even for an op that it would have left to the host."""

    def _configure(self, npu: Npu) -> None:
        """`costs` is for rough work, at half of the peak rates. `op_cost` follows Vela."""
        accelerator, mhz = npu.accelerator, npu.system.mhz
        self.npu, self.memory = npu, Sram(npu, self.verdict)
        self.description = f"Arm Ethos-{accelerator.family.upper()} with {accelerator.macs} MACs"
        if self.name == f"ethos-{accelerator.family}":
            others = (
                x for x in ACCELERATORS if x.family == accelerator.family and x != accelerator
            )
            self.description += f"; for others, add {', '.join(f'-{x.macs}' for x in others)}"
        self.costs = Costs(
            per_op=500 / mhz,
            per_multiply=2 / (accelerator.macs * mhz),
            per_byte=2 / (npu.system.sram.bytes_a_cycle * mhz),
            per_partition=50.0,
            per_transferred_byte=2.5e-4,  # Nothing is copied, but the host's cache is flushed.
        )

    def configured(self, name: str, npu: Npu) -> EthosU:
        """Return the target with these rules for another NPU of its family."""
        other = self.changed(name=name)
        other._configure(npu)
        return other

    def verdict(self, op: Operation) -> Verdict:
        if type(op) is tfl.CustomOp and op.custom_code == "ethos-u":
            return TAKEN  # Vela has compiled it already.
        early = self._first_breach(op, [r for r in self.checked_first if isinstance(op, r.ops)])
        return super().verdict(op) if early is TAKEN else early

    def partition(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> list[Partition]:
        return Schedule(function, verdicts).groups

    def partitions_in(self, placement: Placed) -> int:
        return Schedule(placement.function, placement.verdicts).partition_count

    def wants_static_shapes(self, op: Operation, verdict: Verdict) -> bool:
        """Lengths then fold, and most cures need static shapes. Floats stay refused."""
        is_float = any(facts(x).kind.startswith("float") for x in (*operands_of(op), *op.results))
        return _computes_lengths(op) or (has_dynamic_tensor(op) and not is_float)

    def why_incurable(self, op: Operation) -> str | None:
        """The rules for a float island start at its ends, where the quantization is known."""
        if not any(facts(result).kind.startswith(("float", "complex")) for result in op.results):
            return None
        for value in operands_of(op):
            source = value.owner
            if type(source) is tfl.DequantizeOp and not is_stored(source.input):
                return None
        return "the NPU has no floating point, so this part of the model has to be quantized"

    def merit(self, placement: Placed) -> tuple[float, ...]:
        """A partition is one more op for the host, so only the last op is always worth one."""
        calls = placement.left_on_host and placement.left_on_host + len(placement.partitions)
        return len(placement.hazards), calls, placement.cost

    def next_command(self, file: str) -> Sequence[str]:
        return "vela", f"./{file}" if file.startswith("-") else file, *self.npu.flags

    def op_cost(self, op: Operation) -> float:
        if type(op) is tfl.CustomOp:
            return super().op_cost(op)
        return cycles_of(op, self.npu, self.verdict) / self.npu.system.mhz

    def host_cost(self, op: Operation) -> float:
        cost = HOST.op_cost(op)
        if isinstance(op, tfl.ResizeBilinearOp):
            return max(cost, _PER_BILINEAR_ELEMENT * facts(op.output).size)
        return cost


def _computes_lengths(op: Operation) -> bool:
    """Say whether nothing but constants and the shapes of tensors lead to `op`."""
    pending, seen = [op], {op}
    for source in pending:
        for value in () if isinstance(source, tfl.ShapeQuery) else operands_of(source):
            if not isinstance(value, OpResult):
                return False
            if value.op not in seen:
                seen.add(value.op)
                pending.append(value.op)
        if len(pending) > _LONGEST_ARITHMETIC:
            return False
    return any(isinstance(source, tfl.ShapeQuery) for source in pending)


U55, U65, U85 = (
    EthosU(f"ethos-{accelerator.family}", Npu.usual(accelerator))
    for accelerator in ACCELERATORS
    if accelerator.macs == DEFAULT_MACS
)

BEFORE_U85 = (U55, U65)


def requires(
    text: str,
    *ops: type[Operation],
    on: Sequence[EthosU] = (U55, U65, U85),
    otherwise: Answer = Answer.REFUSES,
    even_on_host: bool = False,
) -> Callable[[_Check], _Check]:
    """As `Target.requires`, for each target of `on`."""

    def add(check: _Check) -> _Check:
        for target in on:
            target.requires(text, *ops, otherwise=otherwise)(check)
            if even_on_host:
                target.checked_first.append(target.rules[-1])
        return check

    return add
