"""Keeping the cures of a function within the memory and the time that it had.

The search weighs op by op, and puts wholeness first. This weighs its outcome as a whole. Cures that
take too much are asked for again in pieces, and those that still do are left out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.constants import is_tensor_source
from xtac.passes.analysis.callers import Callers
from xtac.passes.framework.context import PassContext
from xtac.passes.rewrites.engine.search import Rewrite, Search
from xtac.passes.rewrites.reasoning.file_size import FileSize
from xtac.passes.tac.function_memory import FunctionMemory
from xtac.targets.memory.model import Memory
from xtac.targets.placement import Placement
from xtac.targets.target import Answer, Target, Verdict

WITHOUT_ROOM = "cures-without-room"
"""The counter of the cures that were left out for their memory."""

_GROWTH, _FREE_BYTES = 1.09, 32 << 10
"""A tenth, less what the prediction may miss."""
FREE_PARTITIONS = 2
"""The time of so many calls of the device is within the error of the host's costs."""
_MOST_ROUNDS = 6
_TOO_LARGE = "in pieces that fit the memory, the file would grow by over a half"


def need(memory: Memory) -> int:
    """Return the total, or the peak of the tensors if the total is only that of a cache."""
    return max([memory.total, *memory.over_steps])


def most_memory(given: int) -> int:
    """Return how far cures may raise a need of `given` bytes, unless the user allows more."""
    return int(given * _GROWTH) + _FREE_BYTES


@dataclass(eq=False)
class _Cure:
    """Rewrites that build on each other, with the ops that they made and erased."""

    rewrites: list[Rewrite] = field(default_factory=list)
    ops: set[Operation] = field(default_factory=set)


def _cures(rewrites: Sequence[Rewrite]) -> list[_Cure]:
    """The smaller of two cures joins the larger, so that a long one takes no quadratic time."""
    cures: dict[object, _Cure] = {}
    for rewrite in rewrites:
        touched = (*rewrite.change.created, *rewrite.change.erased)
        new = _Cure([rewrite], {op for op in touched if not is_tensor_source(op)})
        met = dict.fromkeys(cures[x] for x in (rewrite.site, *touched) if x in cures)
        cure = max(met, key=lambda other: len(other.rewrites), default=_Cure())
        for other in (x for x in (*met, new) if x is not cure):
            cure.rewrites += other.rewrites
            cure.ops |= other.ops
            cures |= dict.fromkeys((*other.ops, *(r.site for r in other.rewrites)), cure)
    return sorted(set(cures.values()), key=lambda cure: cure.rewrites[-1].mark)


def _costs(placement: Placement) -> dict[Operation, float]:
    target, on_device = placement.target, placement.partition_of
    return {
        op: target.op_cost(op) if op in on_device else target.host_cost(op)
        for op in placement.verdicts
    }


class CureBounds:
    """Make it before any rewrite. `budget` is the user's in bytes: 0 if none, None if endless."""

    def __init__(
        self,
        ctx: PassContext,
        target: Target,
        module: ModuleOp,
        callers: Callers,
        budget: int | None,
    ) -> None:
        assert target.memory
        self._ctx, self._target, self._model = ctx, target, target.memory
        self.size, self.memory = FileSize(module), FunctionMemory(target.memory, module, callers)
        """Whoever fits the functions keeps these up."""
        memory = self.memory.given
        self._given = given = need(memory)
        self.short_of_room: set[FuncOp] = set()
        """The functions in which a cure has taken too much memory."""
        self._most = None
        if budget is not None:
            self._most = given + max(budget - memory.total, 0) if budget else most_memory(given)

    def search(
        self,
        function: FuncOp,
        verdicts: Mapping[Operation, Verdict],
        run: Callable[[Target], Search],
        closed: dict[int, str],
    ) -> Search:
        """Return the first search of `run` that keeps the bounds, closing sites until one does."""
        target, ops = self._target, list(verdicts)
        before = Placement(target, function, verdicts)
        sites, costs, time = {op: i for i, op in enumerate(ops)}, _costs(before), before.cost
        # What the device's compiler gives up on has no memory to be held to.
        fatal = {op for op in before.hazards if verdicts[op].answer is Answer.FAILS_LATE}
        tried: dict[Operation, dict[str, str]] = {}
        most_bytes = None
        for _ in range(_MOST_ROUNDS):
            search = run(target)
            cures = _cures(search.rewrites)
            if not cures:
                break
            slow = self._slow(cures, search.placement(self._target), before, costs, time)
            greedy = {} if slow else self._greedy(function, cures)
            if greedy and most_bytes is None:
                search.keep_only(0)
                self.size.changed([function])
                most_bytes = self.size.total() + self.size.room()
                room = max((self._most or 0) - self._given, _FREE_BYTES)
                limits = replace(target.rewrite_limits, working_bytes=room)
                target, whole = target.changed(rewrite_limits=limits), greedy
                continue
            self.size.changed([function])
            if most_bytes and self.size.total() > most_bytes:
                largest = max(cures, key=lambda cure: len(cure.ops))
                reasons = (
                    why for cure, why in whole.items() if not largest.ops.isdisjoint(cure.ops)
                )
                greedy.setdefault(largest, next(reasons, _TOO_LARGE))
            left = {cure: why for cure, why in greedy.items() if fatal.isdisjoint(cure.ops)}
            self._ctx.count(WITHOUT_ROOM, len(left))
            if not (left := left | slow):
                break
            for cure, why in left.items():
                own = [
                    *(r.site for r in cure.rewrites),
                    *(sites[x] for x in cure.ops if x in sites),
                ]
                closed.update(dict.fromkeys(own, why))
                rule = min(cure.rewrites, key=lambda rewrite: rewrite.mark).rule
                tried |= {ops[site]: {rule: why} for site in own}
            search.keep_only(0)
        search.tried |= tried
        return search

    def _greedy(self, function: FuncOp, cures: Sequence[_Cure]) -> dict[_Cure, str]:
        """Return, for each step that is over the bound, the cure that holds the most there."""
        if self._most is None or need(memory := self.memory.during(function)) <= self._most:
            return {}
        self.short_of_room.add(function)
        by_op: dict[object, _Cure] = {op: cure for cure in cures for op in cure.ops}
        peaks: dict[_Cure, int] = {}
        over = [step for step, used in enumerate(memory.over_steps) if used > self._most]
        for step, buffers in zip(over, memory.in_use_at(over), strict=True):
            held, used = Counter[_Cure](), memory.over_steps[step]
            for buffer in buffers:
                first = memory.steps[buffer.first] if buffer.first >= 0 else None
                source = first if buffer.value is None else buffer.value.owner
                if cure := by_op.get(source) or by_op.get(memory.steps[step]):
                    held[cure] += buffer.size
            for cure, _ in held.most_common(1):
                peaks[cure] = max(peaks.get(cure, 0), used)
        # Without any, the cures have changed the order of the other ops.
        peaks = peaks or dict.fromkeys(cures, need(memory))
        return {
            cure: f"the {self._model.name} would grow from {self._given:,} to {peak:,} bytes; "
            f"--max-memory {-(-peak // 1000)}k allows that"
            for cure, peak in peaks.items()
        }

    def _slow(
        self,
        cures: Sequence[_Cure],
        after: Placement,
        before: Placement,
        costs: Mapping[Operation, float],
        time: float,
    ) -> dict[_Cure, str]:
        """Return the cures that lose the most, until the rest is no slower than the input was."""
        excess = after.cost - time - FREE_PARTITIONS * self._target.costs.per_partition
        if excess <= 0:
            return {}
        now, found = _costs(after), {}
        losses = {x: sum(now.get(op, 0) - costs.get(op, 0) for op in x.ops) for x in cures}
        # An op that fails has no time to be held to.
        hazards = set(before.hazards)
        excess -= sum(losses.pop(x) for x in cures if not x.ops.isdisjoint(hazards))
        for cure in sorted(losses, key=lambda x: -losses[x]):
            if excess > 0 and losses[cure] > 0:
                found[cure] = f"the model would be slower, by an estimated {losses[cure]:,.0f} us"
                excess -= losses[cure]
        return found
