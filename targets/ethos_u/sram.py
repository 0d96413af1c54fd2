"""The SRAM that Vela gives a model: the most that its jobs and the host's ops hold at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable
from xtac.dialects.construction import operands_of
from xtac.dialects.symbols import functions_of, is_public, main_function
from xtac.dialects.tensors import Value, facts, is_absent
from xtac.dialects.tfl.bodies import functions_run_by
from xtac.targets.ethos_u.cycles import BRICK, Timing, Unit, timing
from xtac.targets.ethos_u.hardware import Mode, Npu
from xtac.targets.ethos_u.layout import JOINS, is_reshape
from xtac.targets.ethos_u.lowering import Lowering, Step, Temporary, item_of, size_of, stored_bytes
from xtac.targets.ethos_u.operands import data_operands, is_stored, shape_of
from xtac.targets.ethos_u.schedule import Schedule, past_stats
from xtac.targets.memory.model import PLANNED, Buffer, Memory, MemoryModel, aligned, bytes_in_use
from xtac.targets.partitioning import operators
from xtac.targets.verdicts import Verdict

_UNUSED = -2
_DEEPEST = 3
"""Subgraphs that run each other twice would otherwise double the work at each level."""
_FOLDED = (tfl.SpaceToBatchNdOp, tfl.BatchToSpaceNdOp)


class Sram(MemoryModel):
    """Where the SRAM is dedicated, the buffers are still those of the whole arena."""

    name = "SRAM"

    def __init__(self, npu: Npu, judge: Callable[[Operation], Verdict]) -> None:
        self._npu, self._judge = npu, judge

    def measure(self, module: ModuleOp) -> Memory:
        main, functions = main_function(module), functions_of(module).values()
        return self._measure(f for f in functions if f.body.blocks and (f is main or is_public(f)))

    def measure_entry(self, function: FuncOp) -> Memory:
        return self._measure([function])

    def _measure(self, entries: Iterable[FuncOp]) -> Memory:
        run = _Run(self._npu, self._judge)
        for function in entries:
            run.call(function, ())
        for buffer in run.buffers:
            if buffer.value is not None and is_mutable(buffer.value):
                buffer.first, buffer.last = -1, len(run.steps) - 1
        buffers = [buffer for buffer in run.buffers if buffer.last != _UNUSED and buffer.size]
        is_cache = self._npu.mode is Mode.DEDICATED_SRAM
        held = [x for x in buffers if id(x) in run.inner] if is_cache else buffers
        peak = max(bytes_in_use(held, len(run.steps)), default=0)
        return Memory(
            {PLANNED: min(peak, self._npu.cache) if is_cache else peak}, run.steps, buffers
        )


class _Run:
    """Goes through the jobs in Vela's order, and notes when each buffer is in use."""

    def __init__(self, npu: Npu, judge: Callable[[Operation], Verdict]) -> None:
        self._npu, self._judge = npu, judge
        self.steps: list[Operation] = []
        self.buffers: list[Buffer] = []
        self.inner: set[int] = set()
        """The ids of the buffers that only the NPU uses."""
        self._held: dict[Value | Temporary, Buffer] = {}
        self._slack = 0.0
        """The cycles of the last job, in which the next one's weights can be fetched."""

    def call(self, function: FuncOp, callers: tuple[FuncOp, ...]) -> None:
        ops = operators(function)
        schedule = Schedule(function, {op: self._judge(op) for op in ops})
        layout, start = schedule.layout, len(self.steps)
        lowering = Lowering(self._npu, layout)
        for argument in function.args:
            self._use(self._buffer(argument, schedule), start or -1)
        for op, piece in schedule.order():
            if not layout.is_on_npu(op) or isinstance(op, tfl.Opaque):
                self._on_host(op, schedule, (*callers, function))
            elif piece is not None and is_reshape(op):
                self._copy(op, piece, schedule)
            elif piece is not None:
                pair = (
                    (data_operands(op)[0], piece) if piece.owner is op else (piece, op.results[0])
                )
                self._on_npu(op, [lowering.copy(*pair)], schedule)
            elif isinstance(op, JOINS):  # What is left are the pieces that no op computes.
                given = [x for x in op.values if not isinstance(x.owner, Operation) or is_stored(x)]
                self._on_npu(op, [lowering.copy(x, op.output) for x in given], schedule)
            else:
                self._on_npu(op, lowering.steps(op), schedule)
        end = function.body.last_block.last_op if function.body.last_block else None
        for value in operands_of(end) if end else ():
            self._use(self._buffer(value, schedule), len(self.steps) - 1)

    def _new(self, size: int, value: Value | None, is_inner: bool) -> Buffer:
        self.buffers.append(buffer := Buffer(size, _UNUSED, _UNUSED, value))
        if is_inner:
            self.inner.add(id(buffer))
        return buffer

    def _for(self, value: Value, schedule: Schedule, is_bricked: bool) -> Buffer:
        size = stored_bytes(size_of(shape_of(value)), item_of(value), is_bricked)
        has_bytes = (
            not is_absent(value) and not is_stored(value) and facts(value).kind != "resource"
        )
        return self._new(size * has_bytes, value, schedule.layout.is_inner(value))

    def _buffer(self, tensor: Value | Temporary, schedule: Schedule) -> Buffer:
        if isinstance(tensor, Temporary):
            if tensor not in self._held:
                self._held[tensor] = self._new(tensor.size, None, True)
            return self._held[tensor]
        layout = schedule.layout
        while tensor not in self._held:
            home = layout.home(past_stats(tensor))
            source = tensor.owner
            if home is tensor and isinstance(source, Operation) and layout.is_on_npu(source):
                is_dropped = is_reshape(source) or isinstance(source, _FOLDED)
                home = source.operands[0] if is_dropped else tensor
            if home is tensor:
                self._held[tensor] = self._for(tensor, schedule, layout.is_bricked(tensor))
            tensor = home
        return self._held[tensor]

    @staticmethod
    def _use(buffer: Buffer, step: int) -> None:
        buffer.first = step if buffer.last == _UNUSED else min(buffer.first, step)
        buffer.last = max(buffer.last, step)

    def _step(self, op: Operation, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            self._use(buffer, len(self.steps))
        self.steps.append(op)

    def _on_host(self, op: Operation, schedule: Schedule, callers: tuple[FuncOp, ...]) -> None:
        values = (*operands_of(op), *op.results)
        buffers = [self._buffer(value, schedule) for value in values]
        self._step(op, buffers)
        self._slack = 0
        for callee in functions_run_by(op) if op.regions else ():
            if callee not in callers and len(callers) <= _DEEPEST:
                self.call(callee, callers)
                self._step(op, buffers)

    def _copy(self, op: Operation, x: Value, schedule: Schedule) -> None:
        """All readers then use the copy."""
        source = self._buffer(x, schedule)
        self._held[x] = copy = self._for(op.results[0], schedule, schedule.layout.is_bricked(x))
        self._step(op, [source, copy])

    def _on_npu(self, op: Operation, steps: list[Step], schedule: Schedule) -> None:
        reads = Counter[object](x for step in steps for x in step.operands)
        for step in steps:
            operands = [self._buffer(x, schedule) for x in step.operands if x is not None]
            assert step.result is not None
            result = self._buffer(step.result, schedule)
            here = len(self.steps)
            self._step(op, [*operands, result])
            if result.first == here and (old := self._overwritten(step, reads, result, schedule)):
                old.last = here - 1
            found = timing(step.job, self._npu)
            self._fetch_weights(step, found, here)
            self._slack = found.computing

    def _overwritten(
        self, step: Step, reads: Counter[object], result: Buffer, schedule: Schedule
    ) -> Buffer | None:
        """An elementwise job overwrites an operand of its own size that nothing else reads."""
        job = step.job
        is_one_to_one = job.unit is Unit.ELEMENTWISE or (
            job.unit is Unit.POOLING and job.window == job.stride == (1, 1)
        )
        if not is_one_to_one:
            return None
        for x, seen in zip(step.operands, job.operands, strict=True):
            if x is None or reads[x] > 1 or seen[:3] != job.result[:3]:
                continue
            buffer = self._buffer(x, schedule)
            is_last = isinstance(x, Temporary) or self._has_one_reader(x, buffer)
            if is_last and buffer.size == result.size and buffer is not result:
                return buffer
        return None

    @staticmethod
    def _has_one_reader(x: Value, buffer: Buffer) -> bool:
        while x.has_one_use() and x is not buffer.value and is_reshape(x.owner):
            assert isinstance(x.owner, Operation)
            x = x.owner.operands[0]
        return x.has_one_use() and x is buffer.value

    def _fetch_weights(self, step: Step, found: Timing, here: int) -> None:
        """Weights that several blocks read are copied: ahead of the job, and then in slices."""
        npu, size = self._npu, step.job.weights
        is_repeated = step.times > 1 and step.job.window != (1, 1)
        hides_latency = npu.mode is Mode.DEDICATED_SRAM and not npu.is_u85
        pays = found.fetches > 1 or is_repeated or hides_latency
        if not size or not pays or npu.mode is Mode.SRAM_ONLY:
            return
        rate, least = npu.weights_bus.bytes_a_cycle, size * min(BRICK / step.job.result.size[2], 1)
        ahead = size if is_repeated else min(max(self._slack * rate, least), size)
        later = min(max(ahead / size * found.computing * rate, 4 * least), size - ahead)
        for share, first in ((ahead, here - bool(self._slack)), (later, here)):
            buffer = self._new(aligned(int(share)), None, True)
            buffer.first, buffer.last = first, here
