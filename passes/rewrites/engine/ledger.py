"""What a target says of each op and what that weighs, kept up through edits and their undoing.

A function's cost is `Target.merit`, which takes a placement of all of it. The weights estimate that
op by op: the time where the op will run, plus a penalty if the target refuses it or gets it wrong.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of, ops_in
from xtac.dialects.tfl.op import Among
from xtac.passes.rewrites.engine.editor import Editor
from xtac.targets.placement import Placement
from xtac.targets.target import TAKEN, Answer, Target, Verdict

UNITS = 1_000_000
"""Weights are whole numbers, this many to a microsecond, so that their sums are exact."""
_WIDEST = 64
_HEAVIEST = 1e15
_HAZARD_PENALTY = 1e8
_UNPORTABLE_PENALTY = 1e5

# A rule that moves one op of a group to another rank or type puts these around it. The target may
# refuse them, but they vanish once the neighbours move too, so they do not count against the rule.
ADAPTERS = (tfl.Reshaping, tfl.CastOp, tfl.QuantizeOp, tfl.DequantizeOp)
_PRODUCTS = Among(tfl.Conv2DOp, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp)


@dataclass(slots=True)
class Entry:
    verdict: Verdict
    weight: int
    excused: int
    """The part of the weight that is only the penalty on an adapter."""
    site: int
    """The position of the input's op that this one goes back to."""


class Ledger:
    """`weight`, `excused` and `troubles` are sums over the entries, less those at the start.

    `products` is the part of `weight` that belongs to dense layers and matrix products.
    `large` counts the ops that take a microsecond or more, and so may be shared among threads.
    """

    def __init__(
        self,
        target: Target,
        function: FuncOp,
        verdicts: Mapping[Operation, Verdict],
        editor: Editor,
    ) -> None:
        self._target, self._function, self._editor = target, function, editor
        self._original = set(verdicts)
        self.entries = {op: self._weigh(op, verdicts[op], i) for i, op in enumerate(verdicts)}
        self.weight = self.excused = self.troubles = self.products = self.large = 0
        self._taken: tuple[object, dict[Operation, Verdict]] = None, {}
        """The ops that were last found to be taken, and the editor's state, in which that holds."""

    def is_troubled(self, op: Operation) -> bool:
        return op in self.entries and self.entries[op].verdict.wants_a_cure

    def record(self, op: Operation, verdict: Verdict | None, site: int) -> None:
        """Set the verdict on `op`, which is None once it is erased."""
        old = self.entries.get(op)
        new = self._weigh(op, verdict, site) if verdict else None
        self._editor.on_undo(partial(self._restore, op, old, self.weight, self.excused))
        weight = self.weight + (new.weight if new else 0) - (old.weight if old else 0)
        excused = self.excused + (new.excused if new else 0) - (old.excused if old else 0)
        self._restore(op, new, weight, excused)

    def newly_troubled(self) -> list[Operation]:
        """Judge the taken ops again: a verdict may depend on more than the op's neighbours."""
        found, taken = [], {}
        for op in ops_in(self._function.body.block):
            if (entry := self.entries.get(op)) and not entry.verdict.wants_a_cure:
                holds = self._target.rests_on_operands(entry.verdict) and not is_wide(op)
                verdict = entry.verdict if holds else self._target.verdict(op)
                if not verdict.wants_a_cure:
                    taken[op] = TAKEN
                else:
                    self.record(op, verdict, entry.site)
                    found.append(op)
        self._taken = self._editor.state(), taken
        return found

    def placement(self, assumed: Mapping[Operation, Verdict] = {}) -> Placement:
        """Return the placement that the entries give, some of which may be out of date."""
        known = {op: entry.verdict for op, entry in self.entries.items()}
        return Placement(self._target, self._function, {**known, **assumed})

    def true_placement(self, target: Target) -> Placement:
        """Return what a new `Placement` would, on a target that has the same rules."""
        then, taken = self._taken
        return Placement(target, self._function, taken if then is self._editor.state() else {})

    def _weigh(self, op: Operation, verdict: Verdict, site: int) -> Entry:
        if verdict.answer is Answer.TAKES:
            cost = self._target.op_cost(op) + _UNPORTABLE_PENALTY * verdict.wants_a_cure
            return Entry(verdict, _units(cost), 0, site)
        refused = verdict.answer is Answer.REFUSES
        penalty = _units(self._target.refusal_penalty(op)) * refused
        penalty += _units(_HAZARD_PENALTY) * bool(not refused or self._target.host_fault(op))
        is_new_adapter = isinstance(op, ADAPTERS) and op not in self._original
        is_adapter = is_new_adapter and (refused or verdict.stops_loading)
        weight = _units(self._target.host_cost(op)) + penalty
        return Entry(verdict, weight, penalty * is_adapter, site)

    def _restore(self, op: Operation, entry: Entry | None, weight: int, excused: int) -> None:
        self.weight, self.excused = weight, excused
        self.troubles -= self.is_troubled(op)
        old = self.entries.get(op)
        before, after = old.weight if old else 0, entry.weight if entry else 0
        self.large += (after >= UNITS) - (before >= UNITS)
        if _PRODUCTS[type(op)]:
            self.products += after - before
        if entry:
            self.entries[op] = entry
        else:
            del self.entries[op]
        self.troubles += self.is_troubled(op)


def is_wide(op: Operation) -> bool:
    """Looking at such an op after each change beside it would take quadratic time."""
    return len(operands_of(op)) + len(op.results) > _WIDEST


def _units(microseconds: float) -> int:
    return round((microseconds if microseconds < _HEAVIEST else _HEAVIEST) * UNITS)
