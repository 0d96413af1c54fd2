"""Bringing a model down to a budget of memory, or as far down as it goes, with the same outputs.

Estimates propose, and the target's own model of its memory decides, on copies of the module.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from xtac.dialects.constants import constant_elements
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import total_bytes
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Rule
from xtac.passes.memory.folds import ARENA_FOLDS, FREE_FOLDS, fold
from xtac.passes.memory.order import order_ops
from xtac.passes.memory.plan import plan_arena
from xtac.passes.memory.stripes.building import apply_stripings
from xtac.passes.memory.stripes.estimates import counted_multiplies
from xtac.passes.memory.stripes.search import Choice, Search
from xtac.passes.memory.stripes.stage import Striping
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.memory.arena import Arena
from xtac.targets.memory.model import Memory, MemoryModel
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement
from xtac.targets.target import Resizing, Target

MOST_MULTIPLIES = 1.2
"""How far the multiplications may grow for the least memory."""

_TRIALS = 8
_MOST_NEW_OPS = 2500
"""What the trials for the least memory may build. It is a count, so that results repeat."""
_FILE_BYTES_PER_OP, _FREE_FILE_BYTES = 200, 64_000


def _memory_model(target: Target) -> MemoryModel:
    assert target.memory
    return target.memory


def shrink(ctx: PassContext, module: ModuleOp, target: Target, budget: int | None) -> Memory:
    """Make `module` the cheapest that needs at most `budget` bytes, and return what it needs.

    If none is found, the module stays as it is, and the result is the least that was reached.
    With no budget, it gets the least memory within `MOST_MULTIPLIES`.
    """
    model = _memory_model(target)
    given, main = model.measure(module), main_function(module)
    is_open = main is not None and len(main.body.blocks) == 1 and not why_fixed(module)
    if not is_open or (budget is not None and given.total <= budget):
        return given
    trials = _Trials(ctx, module, target)
    best = trials.least(MOST_MULTIPLIES) if budget is None else trials.cheapest(budget)
    if best.memory.total >= given.total:
        return given
    if budget is not None and best.memory.total > budget:
        return best.memory
    best.base.repeat(module)
    apply_stripings(_main(module), best.stripings)
    if isinstance(model, Arena):
        plan_arena(module)
    return model.measure(module)


def _main(module: ModuleOp) -> FuncOp:
    function = main_function(module)
    assert function
    return function


def _multiplies(module: ModuleOp) -> int:
    return sum(map(counted_multiplies, operators(_main(module))))


class _Base:
    """A copy of the module, folded and ordered, on which stripes are tried."""

    def __init__(
        self, ctx: PassContext, module: ModuleOp, target: Target, folds: Sequence[Rule]
    ) -> None:
        self._ctx, self._target, self._folds = ctx, target, folds
        self._copy = clone_op(module)
        self.folded = fold(ctx, _main(self._copy), folds)

    @cached_property
    def module(self) -> ModuleOp:
        order_ops(self._copy, _memory_model(self._target), packed=True)
        return self._copy

    @cached_property
    def memory(self) -> Memory:
        return _memory_model(self._target).packed(self.module)

    def repeat(self, module: ModuleOp) -> None:
        """Do to the original what was done to the copy."""
        fold(self._ctx, _main(module), self._folds)
        order_ops(module, _memory_model(self._target), packed=True)

    @cached_property
    def choices(self) -> list[Choice]:
        """Stripes hold lengths, and each takes room in the file, which may grow by half."""
        function, target = _main(self.module), self._target
        if target.resizing is not Resizing.FIXED:
            return []
        results = (x for op in all_ops(self.module) for x in op.results)
        size = total_bytes(x for x in results if constant_elements(x) is not None)
        most_ops = max(size // 2, _FREE_FILE_BYTES) // _FILE_BYTES_PER_OP
        found = Search(function, target, self.memory).choices()
        return [choice for choice in found if choice.price.ops <= most_ops]


@dataclass
class _Trial:
    base: _Base
    stripings: tuple[Striping, ...]
    memory: Memory
    multiplies: int
    time: float


class _Trials:
    def __init__(self, ctx: PassContext, module: ModuleOp, target: Target) -> None:
        self._target, self._multiplies = target, _multiplies(module)
        self._made: dict[tuple[_Base, tuple[Striping, ...]], _Trial | None] = {}
        self._faults = self._faults_of(Placement(target, _main(module)))
        is_fixed = target.resizing is Resizing.FIXED
        first = _Base(ctx, module, target, FREE_FOLDS if is_fixed else ())
        self._bases = [first if self._try(first, ()) else _Base(ctx, module, target, ())]
        if is_fixed and isinstance(target.memory, Arena):
            further = _Base(ctx, module, target, ARENA_FOLDS)
            self._bases += [further] * (further.folded > first.folded)
        self._whole = [x for base in self._bases if (x := self._try(base, ()))]

    @staticmethod
    def _faults_of(placement: Placement) -> tuple[int, ...]:
        return len(placement.hazards), placement.left_on_host, len(placement.partitions)

    def _try(self, base: _Base, stripings: tuple[Striping, ...]) -> _Trial | None:
        """Return None if the target would take less of the model than it did."""
        if (base, stripings) not in self._made:
            module = clone_op(base.module) if stripings else base.module
            apply_stripings(_main(module), stripings)
            placement, trial = Placement(self._target, _main(module)), None
            faults = zip(self._faults_of(placement), self._faults, strict=True)
            if not (stripings or base.folded) or all(now <= before for now, before in faults):
                memory = _memory_model(self._target).packed(module) if stripings else base.memory
                trial = _Trial(base, stripings, memory, _multiplies(module), placement.cost)
            self._made[base, stripings] = trial
        return self._made[base, stripings]

    def _best_direction(self, base: _Base, choice: Choice) -> _Trial | None:
        found = []
        is_planned = isinstance(self._target.memory, Arena)
        for stripings in _directions(choice.stripings) if is_planned else [choice.stripings]:
            if not (trial := self._try(base, stripings)):
                break
            found.append(trial)
            if trial.memory.total <= choice.total:
                break
        return min(found, key=_by_memory, default=None)

    def least(self, growth: float) -> _Trial:
        """The answer does not depend on earlier trials, so it is a budget that will be met."""
        most = growth * max(self._multiplies, 1)
        best = min((trial for trial in self._whole if trial.multiplies <= most), key=_by_memory)
        for base in self._bases:
            room = most - _multiplies(base.module)
            allowed = (choice for choice in base.choices if choice.price.multiplies <= room)
            built = 0.0
            for number, choice in enumerate(_spread(allowed)):
                if choice.total >= best.memory.total or (built > _MOST_NEW_OPS and number > 2):
                    break
                built += choice.price.ops + len(operators(_main(base.module)))
                if (trial := self._best_direction(base, choice)) and trial.multiplies <= most:
                    best = min(best, trial, key=_by_memory)
        return best

    def cheapest(self, budget: int) -> _Trial:
        """Return the one with the least memory, if none fits."""

        def fitting() -> list[_Trial]:
            return [x for x in self._made.values() if x and x.memory.total <= budget]

        for base in () if fitting() else self._bases:
            aim = budget * 1.02
            for _ in range(_TRIALS):
                near = (choice for choice in base.choices if choice.total <= aim)
                if (choice := min(near, key=lambda x: x.price.time, default=None)) is None:
                    break
                trial = self._best_direction(base, choice)
                if trial and trial.memory.total <= budget:
                    break
                # What an arena's packing loses differs from trial to trial, and so may be less.
                share = 0.5 if isinstance(self._target.memory, Arena) else 1
                aim = choice.total - ((trial.memory.total - budget) * share if trial else 1)
        if not fitting():
            least = min(self.least(MOST_MULTIPLIES), self.least(math.inf), key=_by_memory)
            if not fitting():
                return least
        return min(fitting(), key=lambda trial: (trial.time, trial.memory.total))


def _by_memory(trial: _Trial) -> tuple[int, float]:
    return trial.memory.total, trial.time


def _spread(choices: Iterator[Choice]) -> Iterator[Choice]:
    """Leave out those that are nearly the last, and so likely to go as wrong."""
    last = 0.0
    for choice in choices:
        if choice.total > last * 1.002:
            last = choice.total
            yield choice


def _directions(stripings: tuple[Striping, ...]) -> Iterator[tuple[Striping, ...]]:
    """Yield ways to go through the stripes, first those in which the stages take turns.

    Each then empties its operand from the end that was filled last, and free bytes stay together.
    """
    for first in (0, 1):
        yield tuple(_upwards(x) if n % 2 != first else x for n, x in enumerate(stripings))
    yield stripings


def _upwards(striping: Striping) -> Striping:
    units = striping.stripes[-1].stop
    return striping._replace(
        stripes=tuple(range(units - x.stop, units - x.start) for x in striping.stripes)
    )
