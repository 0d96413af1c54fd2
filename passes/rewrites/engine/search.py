"""Choosing the rewrites that fit a function to a target.

A rule is tried together with whatever rules its result needs in turn, and the outcome that weighs
least in the ledger stays. Every rewrite is an equation, so the function is right after any number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_tensor_source
from xtac.dialects.construction import operands_of, ops_in
from xtac.dialects.notes import op_label
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import facts, total_bytes
from xtac.passes.analysis.ranges import applying_rules
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Declined, Rule, RuleIndex, Use
from xtac.passes.rewrites.engine.editor import Change, Editor
from xtac.passes.rewrites.engine.ledger import ADAPTERS, UNITS, Ledger, is_wide
from xtac.passes.rewrites.engine.shortlist import Shortlist
from xtac.passes.rewrites.reasoning import rounding_layers
from xtac.targets.placed import improves
from xtac.targets.placement import Placement
from xtac.targets.target import TAKEN, Answer, Target, Verdict

_STRANDED = "other refused ops would keep it off the device"
_DEEPEST_CHAIN = 6
_MOST_SWEEPS = 4
_ATTEMPTS_PER_OP = 100
_LEAST_GAIN = UNITS // 1000
_MOST_NEIGHBOURS = 8
_MANY_REPEATS = 50
_LONGEST_PARAMETER = 16
_FREE_GROWTH = 64 << 20
_MOST_GROWTH_FACTOR = 4
"""Constants may grow to this many times their bytes, as int8 does to float32, plus the above."""
_GROWTH_FOR_SPEED, _FREE_GROWTH_FOR_SPEED = 0.4, 48_000
"""A file may grow by half and by 64 kB, and the new ops need their share of that."""
_PARAMETER_BYTES = 256
_LEAST_SPEED_UP = 0.1
"""The share of a taken op's cost that a rule must save: less may be the cost model's error."""

Chain: TypeAlias = tuple[tuple[object, ...], ...]
_Gain: TypeAlias = tuple[int, int]
"""The weight that a rule saves if its adapters vanish, and the weight that it saves now."""


@dataclass(frozen=True)
class Rewrite:
    """One use of a rule. `site` is the position of the input's op that it goes back to."""

    rule: str
    site: int
    label: str
    mark: int
    change: Change


_Tried: TypeAlias = dict[Operation, dict[str, str]]
_Cured: TypeAlias = list[tuple[list[Operation], list[Rewrite]]]


class Search:
    """Rewrites `function` in place. `is_barred(rule, site)` keeps a rule away from an op."""

    def __init__(
        self,
        ctx: PassContext,
        target: Target,
        function: FuncOp,
        verdicts: Mapping[Operation, Verdict],
        rules: Sequence[Rule],
        is_barred: Callable[[str, int], bool],
    ) -> None:
        self._target, self._function, self._is_barred = target, function, is_barred
        self._ctx, self._editor = ctx, Editor(ctx, target.precision, target.rewrite_limits)
        self._protective = RuleIndex(rule for rule in rules if rule.use is Use.PROTECT)
        rules = [rule for rule in rules if rule.use not in (Use.PROTECT, Use.FIRST)]
        self._with_resorts, self._may_resort = RuleIndex(rules), target.only_cures
        rules = [rule for rule in rules if rule.use is not Use.RESORT]
        self._all = RuleIndex(rules)
        cures = (Use.CURE, Use.SPEED) if target.only_cures else (Use.CURE,)
        anywhere = [rule for rule in rules if rule.use not in cures]
        self._classes: set[type] = set(map(type, verdicts))
        setting = target.precision, target.rewrite_limits, self._classes
        self._early = Shortlist((rule for rule in anywhere if rule.early), *setting)
        self._anywhere = Shortlist(anywhere, *setting)
        self._input = list(verdicts)
        self._inexact = {rule.name for rule in rules if rule.inexact}
        strict = () if self._inexact else self._input
        self._delicate = rounding_layers.before_rounding_layers(strict)
        """The sites at which speed is not worth another last bit."""
        self._ledger = Ledger(target, function, verdicts, self._editor)
        self._judged, self._is_troubled = self._ledger.entries, self._ledger.is_troubled
        self._chosen: dict[object, tuple[_Gain, Rule]] = {}
        """The best rule in each setting, and what it gained."""
        self._dead_ends: dict[object, int] = {}
        """Many chains from one op make the same op. These had no cure, from so deep in a chain."""
        self._budget = _ATTEMPTS_PER_OP * (len(verdicts) + 100)
        stored = _constant_bytes(ops_in(function.body.block))
        self._room = _FREE_GROWTH + (_MOST_GROWTH_FACTOR - 1) * stored
        self._room_after_speed = self._room - _GROWTH_FOR_SPEED * stored - _FREE_GROWTH_FOR_SPEED
        self._shares_weights = _has_other_signatures(function)
        self.rewrites: list[Rewrite] = []
        self.tried: _Tried = {}
        """For each op that is still in trouble, why each rule did not help."""

    def run(self) -> None:
        with applying_rules(self._ctx):
            self._run()

    def _run(self) -> None:
        self._before_cures()
        idle = self._cure_groups()
        # Readers first, or a rule would be credited with what its readers could gain without it.
        ops = [op for op in ops_in(self._function.body.block)[::-1] if op in self._judged]
        troubled = [op for op in ops if self._is_troubled(op)] if idle else []
        idle = {op for op in idle if not self._anywhere[op]}
        self._settle([op for op in ops if op not in idle])
        if not all(map(self._is_troubled, troubled)):  # What stranded them may have gone.
            self._settle([op for op in ops if op in idle])
        if self._target.host and not self._may_resort:
            self._mend_for_host()
        if self.rewrites:
            self._sweep(self._ledger.newly_troubled(), lenient=False)

    def _before_cures(self) -> None:
        """Apply the early rules that gain by themselves. What they make has its turn later."""
        full: Chain = ((),) * _DEEPEST_CHAIN
        for op in reversed(self._input):
            for rule in self._early[op] if op.parent else ():
                mark = self._editor.mark()
                if op.parent and isinstance(self._gain(rule, op, full, False), Declined):
                    self._editor.undo(mark)

    def _mend_for_host(self) -> None:
        """A last resort comes last: it could break up an island that the device takes whole."""
        self._may_resort = True
        self._chosen.clear()
        left = [op for op in ops_in(self._function.body.block) if self._is_troubled(op)]
        lost = [op for op in left if self._target.host_fault(op)]
        for op in lost:
            self.tried.get(op, {}).pop("no rewrite", None)
        self._cure([lost] if lost else [])
        self._settle([op for op in reversed(lost) if op.parent])

    def _settle(self, pending: list[Operation]) -> None:
        while pending:  # Each rewrite gains and uses an attempt, so this ends.
            pending = self._sweep(pending, lenient=False)

    def protect(self) -> int:
        """Apply the protective rules to the ops that reach the device. Returns how many held."""
        ops = [op for op in ops_in(self._function.body.block) if self._protective[op]]
        settings = self._target.precision, self._target.rewrite_limits
        # A rule for speed would fold a scale back into the op that it is there to protect.
        self._anywhere = Shortlist((), *settings)
        with applying_rules(self._ctx):
            promising = Shortlist(self._protective.rules, *settings, self._classes)
            if not any(promising[op] for op in ops):
                return 0
            placed = self._ledger.placement().partition_of
            return sum(
                any(self._protect(rule, op) for rule in self._protective[op])
                for op in ops
                if op in placed and op.parent
            )

    def _protect(self, rule: Rule, op: Operation) -> bool:
        """Apply `rule` and cure what it makes, unless that leaves more ops in trouble."""
        mark, troubles = self._editor.mark(), self._ledger.troubles
        if self._is_barred(rule.name, self._judged[op].site):
            return False
        self._dead_ends.clear()
        if self._attempt(rule, op, ((rule, _form(op)),), False) or self._ledger.troubles > troubles:
            self._editor.undo(mark)
        return self._editor.mark() > mark

    def placement(self, target: Target) -> Placement:
        """Return the placement of the function as it is now, on a target with the same rules."""
        return self._ledger.true_placement(target)

    def keep_only(self, count: int) -> None:
        """Undo all but the first `count` rewrites."""
        if count < len(self.rewrites):
            self._editor.undo(self.rewrites[count].mark)

    def _troubled_groups(self) -> list[list[Operation]]:
        """Return the connected groups of ops that the target does not take, each in order.

        The last group comes first: a rule may match ops before its own, while they are intact.
        """
        ops = ops_in(self._function.body.block) if self.rewrites else self._input
        leaders = {op: op for op in ops if self._is_troubled(op)}

        def leader(op: Operation) -> Operation:
            while leaders[op] is not op:
                leaders[op] = leaders[leaders[op]]
                op = leaders[op]
            return op

        for op in leaders:
            for value in operands_of(op):
                if isinstance(value, OpResult) and value.op in leaders:
                    leaders[leader(op)] = leader(value.op)
        groups: dict[Operation, list[Operation]] = {}
        for op in leaders:
            groups.setdefault(leader(op), []).append(op)
        return list(reversed(groups.values()))

    def _cure_groups(self) -> set[Operation]:
        """Return the ops that are left as they are because they would not reach the device."""
        groups = self._troubled_groups()
        stranded, fewest_left = self._forecast(groups)
        cured = self._cure([group for group in groups if group[0] not in stranded])
        if not (cured or stranded):
            return set()
        placed = self._ledger.placement()
        if stranded and placed.left_on_host > fewest_left:
            cured += self._cure([group for group in groups if group[0] in stranded])
            placed, stranded = self._ledger.placement(), {}
        self.tried |= stranded
        return {op for op in (*stranded, *self._drop_idle(cured, placed)) if op.parent}

    def _forecast(self, groups: list[list[Operation]]) -> tuple[_Tried, int]:
        """Where groups repeat, try one of each kind, and expect the others to fare alike.

        Returns the ops of the groups that would be cured in vain, with what was tried, and
        how many ops the host would keep if every group were cured.
        """
        kinds = [tuple((_form(op), self._judged[op].verdict.rule) for op in r) for r in groups]
        samples = dict(zip(kinds, groups, strict=True))
        if len(groups) < _MANY_REPEATS * len(samples) or not groups:
            return {}, 0
        mark, first = self._editor.mark(), len(self.rewrites)
        self._cure([*samples.values()])
        tried = {op: dict(reasons) for op, reasons in self.tried.items()}
        for rewrite in self.rewrites[first:]:
            tried.setdefault(self._input[rewrite.site], {})[rewrite.rule] = _STRANDED
        gone = {op for sample in samples.values() for op in sample if not self._is_troubled(op)}
        self._editor.undo(mark)
        twins = [dict(zip(r, samples[k], strict=True)) for r, k in zip(groups, kinds, strict=True)]
        hoped = {op: TAKEN for pairs in twins for op, twin in pairs.items() if twin in gone}
        placed = self._ledger.placement(hoped)
        stranded = {
            op: dict(tried.get(twin, {}))
            for pairs in twins
            if not gone.isdisjoint(pairs.values()) and placed.partition_of.keys().isdisjoint(pairs)
            for op, twin in pairs.items()
        }
        return stranded, placed.left_on_host

    def _cure(self, groups: list[list[Operation]]) -> _Cured:
        """Rewrite each group that ends up lighter as a whole. Returns those, and their rewrites."""
        cured = []
        for group in groups:
            mark, weight, first = self._editor.mark(), self._ledger.weight, len(self.rewrites)
            pending = group
            for _ in range(_MOST_SWEEPS):
                near = self._sweep(pending, lenient=True)
                if not (pending := [op for op in near if self._is_troubled(op)]):
                    break
            if self._ledger.weight < weight - _LEAST_GAIN:
                cured.append((group, self.rewrites[first:]))
            else:
                self._abandon(self.rewrites[first:], "the ops around it would still be refused")
                self._editor.undo(mark)
        return cured

    def _drop_idle(self, cured: _Cured, placed: Placement) -> list[Operation]:
        """Undo each group that the runtime would keep on the host even so. Returns their ops."""

        def reaches_device(rewrites: list[Rewrite]) -> bool:
            touched = (op for r in rewrites for op in (*r.change.created, *r.change.readers))
            return any(op in placed.partition_of for op in touched)

        idle = [(group, rewrites) for group, rewrites in cured if not reaches_device(rewrites)]
        if not idle:
            return []
        merit, mark = self._target.merit(placed), idle[0][1][0].mark
        later = [(group, rewrites) for group, rewrites in cured if rewrites[0].mark >= mark]
        self._editor.undo(mark)
        self._cure([group for group, rewrites in later if reaches_device(rewrites)])
        if not improves(merit, self._target.merit(self._ledger.placement()), margin=0):
            for _, rewrites in idle:
                self._abandon(rewrites, _STRANDED)
            return [op for group, _ in idle for op in group]
        self._editor.undo(mark)
        self._cure([group for group, _ in later])
        return []

    def _abandon(self, rewrites: Iterable[Rewrite], why: str) -> None:
        for rewrite in rewrites:
            self.tried.setdefault(self._input[rewrite.site], {})[rewrite.rule] = why

    def _sweep(self, ops: Iterable[Operation], *, lenient: bool) -> list[Operation]:
        """Improve each op, and return those near what changed."""
        first = len(self.rewrites)
        for op in ops:
            self._improve(op, (), lenient)
        changes = [rewrite.change for rewrite in self.rewrites[first:]]
        near = [op for c in changes for op in (*c.sources, *c.created, *c.readers)]
        # An op that is now the only reader of another may be able to get rid of that one.
        lone = (x.get_unique_use() for c in changes for op in c.sources for x in op.results)
        near += [use.operation for use in lone if use]
        return [op for op in dict.fromkeys(near) if op.parent]

    def _improve(self, op: Operation, chain: Chain, lenient: bool) -> None:
        """Apply the best rule for `op`, if any makes the function lighter."""
        judged = self._judged.get(op)
        if judged is None or len(chain) >= _DEEPEST_CHAIN:
            return
        troubled = judged.verdict.wants_a_cure
        is_lost = troubled and self._may_resort
        is_lost = is_lost and (self._target.only_cures or bool(self._target.host_fault(op)))
        rules = (self._with_resorts if is_lost else self._all if troubled else self._anywhere)[op]
        if not rules:
            return
        why = judged.verdict.answer is Answer.REFUSES and self._target.why_incurable(op)
        if why and not is_lost:
            self.tried[op] = {"no rewrite": why}
            return
        mark = self._editor.mark()
        form = _form(op)
        setting = likeness = None
        if not chain:
            self._dead_ends.clear()
        if troubled:
            neighbours = tuple(_neighbours(op))
            setting = form, neighbours, len(chain), lenient
            likeness = form, neighbours, _details(op)
            if self._dead_ends.get(likeness, _DEEPEST_CHAIN) <= len(chain):
                return

        # Models repeat their layers, and the best rule is applied again after the others were
        # tried. A rule that gains just what it did in the same setting is taken to be best again.
        first = len(self.rewrites)
        if known := self._chosen.get(setting):
            if self._gain(known[1], op, (*chain, (known[1], form)), lenient) == known[0]:
                return
            self._editor.undo(mark)

        best: tuple[_Gain, Rule] | None = None
        highest: tuple[int, ...] = ()
        reasons: dict[str, str] = {}
        for rule in rules:
            if (rule, form) in chain:
                continue
            gain = self._gain(rule, op, (*chain, (rule, form)), lenient)
            if isinstance(gain, Declined):
                reasons[rule.name] = gain.reason
            elif (rank := self._rank(gain, judged.weight, first)) > highest:
                best, highest = (gain, rule), rank
                # Nothing is lighter than a constant.
                if rule is rules[-1] or self.rewrites[first].change.is_folding:
                    break
            self._editor.undo(mark)
        if best and setting:
            self._chosen[setting] = best
        if best and self._editor.mark() == mark:
            self._attempt(best[1], op, (*chain, (best[1], form)), lenient)
        elif troubled and not best:
            self.tried.setdefault(op, {}).update(reasons)
            self._dead_ends[likeness] = len(chain)

    def _rank(self, gain: _Gain, weight: int, first: int) -> tuple[int, ...]:
        """Order the outcomes for an op of this weight. Of two that cost the same, the shorter wins.

        What an inexact one still costs counts twice, so that no accuracy is lost for a small gain.
        """
        used = self.rewrites[first:]
        is_inexact = any(rewrite.rule in self._inexact for rewrite in used)
        left = max(weight - gain[0] + gain[1] // 1000, 0)
        return gain[0] - is_inexact * left, gain[1], -len(used)

    def _gain(self, rule: Rule, op: Operation, chain: Chain, lenient: bool) -> _Gain | Declined:
        """Attempt `rule`, and leave it to the caller to undo that."""
        judged, first = self._judged[op], len(self.rewrites)
        if self._budget < 0:
            return Declined("the search ran out of attempts")
        if self._is_barred(rule.name, judged.site):
            return Declined("it is switched off here")
        weight, excused, products = self._ledger.weight, self._ledger.excused, self._ledger.products
        room, troubles, large = self._room, self._ledger.troubles, self._ledger.large
        if declined := self._attempt(rule, op, chain, lenient):
            return declined
        gain = hoped = weight - self._ledger.weight
        least, is_taken = _LEAST_GAIN, judged.verdict.answer is Answer.TAKES
        is_for_speed = rule.use is Use.SPEED and (is_taken or self._ledger.troubles >= troubles)
        if is_for_speed and self._room < min(room - _PARAMETER_BYTES, self._room_after_speed):
            return Declined("the file would grow by over a half")
        if is_taken:
            if is_for_speed:
                more = self._ledger.large - large
                least += self._doubt(judged.weight, gain, products - self._ledger.products, more)
        elif lenient and not isinstance(op, ADAPTERS):
            hoped += max(self._ledger.excused - excused, 0)
        return (hoped + gain // 1000, gain) if hoped >= least else Declined(self._no_gain(first))

    def _doubt(self, weight: int, gain: int, in_products: int, more_ops: int) -> int:
        """Return what a rule must save: on another machine, the kind of work it adds costs more."""
        added = max(-in_products, in_products - gain, 0)
        fixed = max(_LEAST_SPEED_UP * weight, self._target.thread_cost * UNITS * more_ops)
        return round(fixed + (self._target.cost_spread - 1) * added)

    def _no_gain(self, first: int) -> str:
        for rewrite in self.rewrites[first:]:
            for op in rewrite.change.created:
                if self._is_troubled(op):
                    verdict = self._judged[op].verdict
                    return f"it leads to {tfl.builtin_name(op)}, where {verdict.reason}"
        return "it would gain nothing"

    def _attempt(self, rule: Rule, op: Operation, chain: Chain, lenient: bool) -> Declined | None:
        """Apply `rule`, then improve what it made and what it affected."""
        site, mark = self._judged[op].site, self._editor.mark()
        keeps_bits = site in self._delicate and rule.use is Use.SPEED and not self._is_troubled(op)
        change = self._editor.apply(rule, op)
        if isinstance(change, Declined):
            return change
        self._budget -= 1
        if keeps_bits and rounding_layers.rounds_otherwise(
            rule.kind, change.erased, change.created
        ):
            return Declined(rounding_layers.MAGNIFIES)
        freed = () if self._shares_weights and rule.use is Use.SPEED else change.erased
        if growth := _constant_bytes(change.created) - _constant_bytes(freed):
            self._editor.on_undo(partial(setattr, self, "_room", self._room))
            self._room -= growth
            if self._room < 0:
                return Declined("the model's constants have grown as far as they may")
        self.rewrites.append(Rewrite(rule.name, site, op_label(self._input[site]), mark, change))
        self._editor.on_undo(self.rewrites.pop)
        for gone in change.erased:
            if gone in self._judged:
                self._ledger.record(gone, None, self._judged[gone].site)
        made = [new for new in change.created if not is_tensor_source(new)]
        self._classes.update(map(type, made))
        for new in made:
            self._ledger.record(new, self._target.verdict(new), site)
        readers = [near for near in change.readers if not is_wide(near)]
        fine_before = [near for near in readers if not self._is_troubled(near)]
        # Runtimes read a constant through its DEQUANTIZE, so verdicts change beyond that op too.
        widenings = (near for near in readers if isinstance(near, tfl.DequantizeOp))
        beyond = [use.operation for near in widenings for use in near.output.uses]
        for near in (*readers, *beyond, *change.sources):
            if near in self._judged and not is_wide(near):
                self._ledger.record(near, self._target.verdict(near), self._judged[near].site)
        for near in (*made, *fine_before):
            self._improve(near, chain, lenient)
        return None


def _has_other_signatures(function: FuncOp) -> bool:
    """They may read the same weights, which then stay in the file beside their replacements."""
    others = function.parent.ops if function.parent and is_public(function) else ()
    return any(isinstance(op, FuncOp) and op is not function and is_public(op) for op in others)


def _constant_bytes(ops: Iterable[Operation]) -> int:
    return total_bytes([x for op in ops if is_tensor_source(op) for x in op.results])


def _form(op: Operation) -> object:
    return type(op), *[facts(value).outline for value in operands_of(op) + op.results]


def _details(op: Operation) -> object:
    """Return the options of `op`, and its axes, shapes and amounts."""
    short = (x for x in operands_of(op) if facts(x).size <= _LONGEST_PARAMETER)
    return *op.properties.values(), *map(constant_ints, short)


def _neighbours(op: Operation) -> Iterable[type]:
    """Return the classes of the ops that compute for `op`, and of some that read from it."""
    uses = islice((use for result in op.results for use in result.uses), _MOST_NEIGHBOURS)
    return map(
        type, (*(value.owner for value in operands_of(op)), *(use.operation for use in uses))
    )
