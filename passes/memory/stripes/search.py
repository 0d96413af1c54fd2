"""Choosing the stages and their stripes, by the estimates.

For each of many caps on the peak, the best stages are a shortest path through the places to cut.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.tensors import Value, dims, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.memory.stripes.estimates import Estimate, Price, Runtime
from xtac.passes.memory.stripes.reach import Borders, Reach, reach_of, with_length
from xtac.passes.memory.stripes.stage import Stage, Striping
from xtac.targets.memory.model import Memory
from xtac.targets.memory.sharing import Kind, shares
from xtac.targets.partitioning import operators, used_values
from xtac.targets.target import Answer, Target
from xtac.targets.verdicts import PINNED, SKIP

_CAP_STEP, _LOWEST_CAP = 0.97, 0.02
_LONGEST_STAGE = 40
_MOST_EFFORT = 300_000
"""Ops that the estimates may go through. It is a count, so that each machine gives one result."""
_WORTH_OF_TIME = (0.0, 0.1, 0.4, 2.0, 1e6)
"""What the model's whole time is worth, in peaks at the cap: from nothing to everything."""


class Choice(NamedTuple):
    total: float
    """The memory that the model would need."""
    price: Price
    stripings: tuple[Striping, ...]


class _Option(NamedTuple):
    peak: int
    price: Price
    striping: Striping


class Search:
    """`memory` is what the function's module needs now."""

    def __init__(self, function: FuncOp, target: Target, memory: Memory) -> None:
        assert target.memory
        self._target, self._runtime = target, Runtime.of(target.memory, target.costs)
        self._ops = ops = operators(function)
        self._reach = cache(self._reach_if_taken)
        self._can_cut = cache(self._takes_cuts)
        used: dict[Operation, int] = defaultdict(int)
        for op, size in zip(memory.steps, memory.over_steps, strict=True):
            used[op] = max(used[op], size)
        self._scratch: dict[Operation, int] = defaultdict(int)
        for buffer in memory.buffers:
            if buffer.value is None and buffer.first == buffer.last >= 0:
                self._scratch[memory.steps[buffer.first]] += buffer.size
        self._rest = memory.total - max(memory.over_steps, default=0)
        self._last_reads, self._between = _lifetimes(function, ops)
        self._plain = [min(used[op], self._if_shared(n)) for n, op in enumerate(ops)]
        """What each op needs without stripes."""
        self._can = [any(self._reach(op, axis) for axis in _axes(op)) for op in ops]
        stuck = (size for size, can in zip(self._plain, self._can, strict=True) if not can)
        top = max(self._plain, default=0)
        floor = max(self._between[0], self._between[-1], top * _LOWEST_CAP, 1, *stuck)
        self._caps: list[int] = []
        while top > floor:
            top = int(max(top * _CAP_STEP, floor))
            self._caps.append(top)

    def _if_shared(self, number: int) -> int:
        """A plan that gains nothing at the peak is not made, so `memory` may not show this."""
        op, in_use = self._ops[number], self._between[number]
        for kind, operand, _ in shares(op) if self._runtime.is_arena else ():
            is_last = self._last_reads.get(op.operands[operand]) == number
            if is_last and kind is not Kind.PART:
                return in_use + self._scratch[op]
        return sys.maxsize

    def _reach_if_taken(self, op: Operation, axis: int) -> Reach | None:
        """Stripes of an op on the host would each cross to the device and back."""
        is_free = SKIP not in op.attributes and PINNED not in op.attributes
        reach = reach_of(op, axis) if is_free else None
        if reach is None or self._target.verdict(op).answer is not Answer.TAKES:
            return None
        cut = [(x, along) for x, along in reach.cut if not reach.deals_out(x)]
        return (
            reach
            if all(self._can_cut(x.type, n) for x, n in [*cut, (reach.result, axis)])
            else None
        )

    def _takes_cuts(self, type: Attribute, axis: int) -> bool:
        """Say whether the target can slice such a tensor, and join it again."""
        block = Block(arg_types=[type])
        b, shape = Builder(block.add_op), dims(block.args[0])
        row = b.slice(block.args[0], [0] * len(shape), with_length(shape, axis, 1))
        block.add_op(ReturnOp(joined := b.concatenation([row, row], axis)))
        made = operators(FuncOp("cuts", ([type], [joined.type]), Region(block)))
        return all(self._target.verdict(op).answer is Answer.TAKES for op in made)

    def choices(self) -> list[Choice]:
        """Return ways to stripe the function, the one that needs the least memory first."""
        options, time = self._options(), sum(map(self._runtime.costs.of_op, self._ops)) or 1
        worths = _WORTH_OF_TIME if self._runtime.is_arena else _WORTH_OF_TIME[-1:]
        found = (self._best(options[cap], cap, x * cap / time) for cap in options for x in worths)
        return sorted({choice: None for choice in found if choice}, key=lambda x: x[:2])

    def _best(self, options: dict[int, list[_Option]], cap: int, rate: float) -> Choice | None:
        """Minimise the persistent data, plus `rate` bytes for each microsecond."""
        paths: dict[int, tuple[float, int, tuple[_Option, ...]]] = {0: (0.0, 0, ())}
        for start, plain in enumerate(self._plain):
            if start not in paths:
                continue
            cost, peak, taken = paths[start]
            if plain <= cap and (start + 1 not in paths or cost <= paths[start + 1][0]):
                paths[start + 1] = cost, max(peak, plain), taken
            for option in options.get(start, ()):
                more, stop = (
                    cost + option.price.kept + rate * option.price.time,
                    option.striping.stop,
                )
                if stop not in paths or more < paths[stop][0]:
                    paths[stop] = more, max(peak, option.peak), (*taken, option)
        if len(self._ops) not in paths:
            return None
        _, peak, taken = paths[len(self._ops)]
        price = Price(*map(sum, zip(*(option.price for option in taken), strict=True)))
        return Choice(peak + self._rest + price.kept, price, tuple(x.striping for x in taken))

    def _options(self) -> dict[int, dict[int, list[_Option]]]:
        """Return the stages that fit each cap, by their first op."""
        options: dict[int, dict[int, list[_Option]]] = {x: defaultdict(list) for x in self._caps}
        effort = 0
        for start, stop in self._runs():
            ops, peak = self._ops[start:stop], max(self._plain[start:stop])
            read = {x for op in ops for x in op.operands if x.owner not in ops}
            ending = [x for x in read if self._last_reads.get(x, stop) < stop]
            passing = self._between[start] - sum(facts(x).byte_size for x in ending)
            for axis in _axes(ops[-1]):
                effort += 1
                if (stage := Stage.of(ops, axis, self._reach)) is None:
                    continue
                for borders in self._borders(stage):
                    estimate = Estimate(stage, borders, self._runtime, ending, self._scratch)
                    for cap in (cap for cap in self._caps if cap < peak):
                        if (found := estimate.within(cap - passing)) is None:
                            break
                        striping = Striping(start, stop, axis, found[1], borders)
                        if not self._runtime.is_arena:  # An NPU would copy a join of joins.
                            striping = striping._replace(most_joined=len(found[1]))
                        options[cap][start].append(_Option(found[0] + passing, found[2], striping))
                        effort += len(found[1])
                    effort += estimate.effort + len(ops)
            if effort > _MOST_EFFORT:
                break
        return options

    def _borders(self, stage: Stage) -> list[Borders]:
        """Return those that differ for this stage."""
        ends = range(1), range(stage.units - 1, stage.units)
        kinds = list(Borders) if self._runtime.is_arena else [Borders.ALL]
        takes = {tuple(x for end in ends for x in stage.takes(end, kind)): kind for kind in kinds}
        return list(takes.values())

    def _runs(self) -> list[tuple[int, int]]:
        """Return the runs of ops that could be stages, the short and the hungry ones first.

        A long one begins and ends where little is in use.
        """
        count, between, can = len(self._ops), self._between, self._can
        cuts = [
            n
            for n in range(count + 1)
            if n in (0, count)
            or not (can[n - 1] and can[n])
            or between[n] <= min(between[n - 1], between[n + 1])
            or between[n] <= between[n - 1] // 2
        ]
        runs = {(start, stop) for start in range(count) for stop in (start + 1, start + 2)}
        for number, start in enumerate(cuts):
            stops = cuts[number + 1 : number + 1 + _LONGEST_STAGE]
            runs.update((start, stop) for stop in stops if stop - start <= _LONGEST_STAGE)
        peaks = {
            (start, stop): peak
            for start, stop in sorted(runs)
            if stop <= count and all(can[start:stop])
            if self._caps and (peak := max(self._plain[start:stop])) > self._caps[-1]
        }
        return sorted(peaks, key=lambda run: (run[1] - run[0]) / peaks[run])


def _axes(op: Operation) -> list[int]:
    """Return the axes worth cutting: the first, the longest of the others, and the channels."""
    shape = dims(op.results[0]) if op.results else ()
    long = [axis for axis, length in enumerate(shape) if length > 1]
    longest = sorted(long[:-1], key=lambda axis: -shape[axis])
    return list(dict.fromkeys((*long[:1], *longest[:1], *long[-1:])))


def _lifetimes(function: FuncOp, ops: list[Operation]) -> tuple[dict[Value, int], list[int]]:
    """Return the last op that reads each computed tensor, and the bytes in use before each op."""
    first: dict[Value, int] = dict.fromkeys(function.args, -1)
    first |= {x: n for n, op in enumerate(ops) if not is_tensor_source(op) for x in op.results}
    end = function.body.block.last_op
    assert end
    last = {x: n for n, op in enumerate([*ops, end]) for x in used_values(op) if x in first}
    changes = [0] * (len(ops) + 2)
    for x, stop in last.items():
        changes[first[x] + 1] += facts(x).byte_size
        changes[stop + 1] -= facts(x).byte_size
    return last, list(accumulate(changes[:-1]))
