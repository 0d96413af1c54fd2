"""Fitting the functions of a module one by one, each in the best of a few ways.

A loop may be unrolled or stay, and a branch may become a SELECT. Each way is searched to its end,
and is weighed together with the bodies that it still runs.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.construction import ops_in
from xtac.dialects.notes import op_label
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import Shape, Value
from xtac.dialects.tfl.bodies import functions_run_by
from xtac.passes.analysis.callers import Callers
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Rule
from xtac.passes.resizing.batch import all_lengths
from xtac.passes.resizing.rewriting import ResizableRewriting, free_lengths
from xtac.passes.rewrites.control.replay import TOO_LARGE
from xtac.passes.rewrites.engine.search import Rewrite
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors, remove_copies
from xtac.passes.rewrites.reasoning.file_size import FileSize, constant_key
from xtac.passes.tac import attributes as tac
from xtac.passes.tac.cure_bounds import CureBounds
from xtac.passes.tac.fitting import fit
from xtac.passes.tac.hoisting import hoist_host_op
from xtac.passes.tac.opening import Opening
from xtac.targets.placed import improves
from xtac.targets.placement import Placement
from xtac.targets.target import Target

_MOST_WAYS = 6
_DEEPEST_TRIAL = 2

_Merit: TypeAlias = tuple[float, ...]
_Closed: TypeAlias = dict[tuple[str, int], str]
"""The rules that a way leaves out, with their sites, and why."""


@dataclass
class _Way:
    """A function as one way leaves it. Closing `undo` gives the function back as it was."""

    placement: Placement
    undo: ExitStack
    rewrites: list[Rewrite] = field(default_factory=list)
    opened: list[Rewrite] = field(default_factory=list)
    tried: dict[Operation, dict[str, str]] = field(default_factory=dict)
    is_protected: bool = False
    """Whether it is safer in float16, which is worth any time."""
    own: _Merit = ()
    merit: _Merit = ()
    """With that of the bodies and branches, as they will be once they are fitted."""


class FunctionFitting:
    """`functions` are to be fitted in order, and grow by those that this adds to the module."""

    def __init__(
        self,
        ctx: PassContext,
        target: Target,
        module: ModuleOp,
        functions: Sequence[FuncOp],
        rules: Sequence[Rule],
        skip: Collection[str],
        callers: Callers,
        bounds: CureBounds | None = None,
    ) -> None:
        self._ctx, self._target, self._callers = ctx, target, callers
        self._rules, self._skip, self._bounds = rules, set(skip), bounds
        self.functions = list(functions)
        self._numbers = {function: number for number, function in enumerate(functions)}
        self._free = free_lengths(target, filter(is_public, self.functions), ())
        self._has_free_lengths = any(self._free.values())
        self._begun: set[FuncOp] = set()
        self._hopeless: dict[FuncOp, dict[Operation, dict[str, str]]] = {}
        """The bodies that a trial could not improve, whatever runs them, and what it tried."""
        self._depth = 0
        has_regions = any(op.regions for f in self.functions for op in ops_in(f.body.block))
        self._size = size = bounds.size if bounds else FileSize(module)
        self._most_bytes = size.total() + size.room() if has_regions else math.inf

    def fit(self, given: Placement, limit: int | None) -> Placement:
        """Returns the placement that the function is left with. `limit` is for `stop-after`."""
        function = given.function
        number = self._numbers[function]
        self._begun.add(function)
        way = self._best_way(given, limit)
        for op, reasons in way.tried.items():
            if reasons:
                op.attributes[tac.TRIED] = tac.strings(*map(": ".join, reasons.items()))
        if not way.rewrites:
            return given
        if way.opened:
            _share_constants(function)
            self._size.changed([function])
        for rewrite in way.rewrites:
            self._ctx.count(rewrite.rule)
        function.attributes[tac.REWRITES] = ArrayAttr(
            tac.strings(r.rule, f"{number}.{r.site}", r.label) for r in way.rewrites
        )
        return way.placement

    def _best_way(self, given: Placement, limit: int | None) -> _Way:
        unchanged, closed, way = _Way(given, ExitStack()), _Closed(), None
        if limit is None and given.function in self._hopeless:
            return replace(unchanged, tried=self._hopeless[given.function])
        own = self._target.merit(given)  # What the input has, before its bodies are fitted.
        with ExitStack() as trial:
            has_bodies = self._fit_bodies(given.verdicts, trial)
            self._weigh(unchanged, Placement(self._target, given.function) if has_bodies else given)
        unchanged.own = own
        if any(op.regions for op in given.verdicts):
            closed, way = self._choose(given, unchanged)
        if way and limit is not None:
            way.undo.close()
        if way is None or limit is not None:
            way = self._way(given, closed, limit)
        is_safer = way.is_protected and way.own[:-1] <= unchanged.own[:-1]
        if way.rewrites and (
            limit is not None or is_safer or _is_better(way, unchanged, unchanged)
        ):
            return way
        way.undo.close()
        inputs = list(given.verdicts)
        lacked_room = self._bounds and given.function in self._bounds.short_of_room
        if self._depth and not (lacked_room or any(op.regions for op in inputs)):
            self._hopeless[given.function] = way.tried
        for rewrite in way.opened:
            way.tried.setdefault(inputs[rewrite.site], {})[rewrite.rule] = _why_not(way, unchanged)
        return replace(unchanged, tried=way.tried)

    def _choose(self, given: Placement, unchanged: _Way) -> tuple[_Closed, _Way | None]:
        """Open all that can be, and then leave out one rewrite at a time while that may help.

        Returns what the best way leaves out, and that way if the function is left in it.
        """
        best, chosen = self._way(given, {}, None), _Closed()
        is_whole = not (best.placement.left_on_host or best.placement.hazards)
        if not best.opened or (is_whole and _is_better(best, unchanged, unchanged)):
            return chosen, best
        best.undo.close()
        why, every = _why_not(best, unchanged), [(r.rule, r.site) for r in best.opened]
        pending = [*([key] for key in every[:_MOST_WAYS] if len(every) > 1), every]
        while pending:
            left_out = pending.pop(0)
            closed = chosen | dict.fromkeys(left_out, why)
            other = self._way(given, closed, None)
            other.undo.close()
            # Where a loop is not unrolled, another rule may apply to it.
            if left_out is every and other.opened:
                pending.append(every + [(r.rule, r.site) for r in other.opened])
            if not _is_better(best, other, unchanged):
                best, chosen = other, closed
        return chosen, None

    def _way(self, given: Placement, closed: _Closed, limit: int | None) -> _Way:
        ctx, target, function = self._ctx, self._target, given.function
        number, inputs = self._numbers[function], list(given.verdicts)

        def is_barred(rule: str, site: int) -> bool:
            named = rule in self._skip or f"{rule}@{number}.{site}" in self._skip
            return named or (rule, site) in closed

        rewriting = ResizableRewriting(target, function, self._free_lengths(function))
        if rewriting.has_other_types:
            self._size.changed([function])
        opening = Opening(ctx, target, inputs, self._rules, is_barred, self._size, self._most_bytes)
        if limit is not None:
            opening.keep_only(limit)
        way = _Way(given, ExitStack(), [*opening.rewrites], opening.opened)
        way.undo.callback(self._size.changed, [function])
        self._edited(edited := [function, *opening.functions])
        way.undo.callback(self._edited, edited)
        if opening.rewrites:
            way.undo.callback(rewriting.restore_types)
            way.undo.callback(opening.keep_only, 0)
        for added in opening.functions:
            self._numbers[added] = len(self.functions)
            self.functions.append(added)
            way.undo.callback(self._remove_last)
        with ExitStack() as trial:
            has_bodies = self._fit_bodies(ops_in(function.body.block), trial)
            is_changed = has_bodies or rewriting.has_other_types or opening.rewrites
            start = Placement(target, function) if is_changed else given
            sites = [opening.sites[op] for op in start.verdicts]
            search = fit(
                ctx,
                target,
                function,
                start.verdicts,
                self._rules,
                lambda r, i: is_barred(r, sites[i]),
                self._bounds,
            )
            way.is_protected = target.precision is Precision.FP16 and search.protect() > 0
            if limit is not None:
                search.keep_only(limit - len(opening.rewrites))
            way.rewrites += [
                Rewrite(r.rule, sites[r.site], op_label(inputs[sites[r.site]]), r.mark, r.change)
                for r in search.rewrites
            ]
            guarded = rewriting.finish([rewrite.change for rewrite in way.rewrites])
            way.undo.callback(search.keep_only, 0)
            way.undo.callback(rewriting.remove_guards)
            way.tried = search.tried | {
                op: r | search.tried.get(op, {}) for op, r in opening.tried.items()
            }
            for (rule, site), why in closed.items():
                way.tried.setdefault(inputs[site], {})[rule] = why
            if way.rewrites:
                if copies := protect_shared_tensors(function):
                    way.undo.callback(remove_copies, copies)
                result = (
                    Placement(target, function) if copies else guarded or search.placement(target)
                )
                way.placement = hoist_host_op(result, way.undo.callback)
            elif has_bodies:
                way.placement = Placement(target, function)
            self._weigh(way, way.placement)
        self._size.changed([function])
        self._edited([function])
        if way.opened and self._size.total() > self._most_bytes:
            way.own = way.merit = (math.inf,) * len(way.merit)
        return way

    def _edited(self, functions: Sequence[FuncOp]) -> None:
        self._callers.changed(functions)
        if self._bounds:
            self._bounds.memory.changed(functions)

    def _remove_last(self) -> None:
        del self._numbers[self.functions.pop()]

    def _free_lengths(self, function: FuncOp) -> dict[Value, Shape]:
        if is_public(function) or not self._has_free_lengths:
            return self._free.get(function, {})
        return all_lengths(function)

    def _fit_bodies(self, ops: Iterable[Operation], undo: ExitStack) -> bool:
        """Fit, until `undo` is closed, what these ops run. Says whether that changed any.

        The verdict on a loop may rest on an op in it, as one whose size is only known late.
        """
        callees = [f for op in ops if op.regions for f in functions_run_by(op)]
        has_changed = False
        for callee in callees if self._depth < _DEEPEST_TRIAL else ():
            if callee in self._numbers and callee not in self._begun:
                self._begun.add(callee)
                undo.callback(self._begun.remove, callee)
                self._depth += 1
                way = self._best_way(Placement(self._target, callee), None)
                self._depth -= 1
                undo.push(way.undo)
                has_changed |= bool(way.rewrites)
        return has_changed

    def _weigh(self, way: _Way, placement: Placement) -> None:
        """A placement's cost has that of its bodies in it, but its counts of ops do not."""
        way.own = *counts, cost = self._target.merit(placement)
        others = (self._target.merit(body) for body in placement.all_bodies())
        way.merit = *map(sum, zip(counts, *others, strict=False)), cost


def _is_better(way: _Way, other: _Way, unchanged: _Way) -> bool:
    """Whatever its bodies gain, a function may not have more ops of its own left than it had."""
    is_worse, other_is_worse = (x.own[:-1] > unchanged.own[:-1] for x in (way, other))
    if is_worse != other_is_worse:
        return other_is_worse
    # What is hoisted is saved in every turn, and there may be many more than the estimate has.
    is_hoisted = any(op.regions for rewrite in way.opened for op in rewrite.change.created)
    return (
        improves(way.merit, other.merit, margin=0)
        if is_hoisted
        else improves(way.merit, other.merit)
    )


def _why_not(way: _Way, unchanged: _Way) -> str:
    if math.inf in way.merit:
        return TOO_LARGE
    if way.own[:-1] > unchanged.own[:-1]:
        return "more ops would then stay on the CPU, or go wrong"
    return "it would cost more than it saves"


def _share_constants(function: FuncOp) -> None:
    """The rules that were applied to each turn have made the same constants for each."""
    first: dict[object, Operation] = {}
    for op in ops_in(function.body.block):
        key = constant_key(op)
        if key is not None and first.setdefault(key, op) is not op:
            op.results[0].replace_all_uses_with(first[key].results[0])
            function.body.block.erase_op(op)
