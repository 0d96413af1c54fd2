"""Rewriting a whole function for one target, within what pins and placement allow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.constants import is_tensor_source
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Rule
from xtac.passes.rewrites.engine.search import Rewrite, Search
from xtac.passes.tac import attributes as tac
from xtac.passes.tac.cure_bounds import CureBounds
from xtac.targets.partitioning import operators
from xtac.targets.target import Target, Verdict
from xtac.targets.verdicts import PINNED, SKIP

_PINNED_HERE = "an op that it would change is pinned to the CPU"
_NO_GAIN = "it would cost more than it saves"
_MOST_ROUNDS = 4


def taking_all(target: Target) -> Target:
    """Return `target` as if its runtime ran on the device whatever it could."""
    return target.changed(placed_by_compiler=False) if target.placed_by_compiler else target


def fit(
    ctx: PassContext,
    target: Target,
    function: FuncOp,
    verdicts: Mapping[Operation, Verdict],
    rules: Sequence[Rule],
    is_barred: Callable[[str, int], bool],
    bounds: CureBounds | None = None,
) -> Search:
    """Rewrite `function` in place, and return the search, which can undo it.

    The search proposes. If some of its rewrites will not do, it runs again without their sites.
    """
    ops = list(verdicts)
    closed = {site: _PINNED_HERE for site, op in enumerate(ops) if SKIP in op.attributes}
    has_pins = bool(closed)

    def run(target: Target = target) -> Search:
        def barred(rule: str, site: int) -> bool:
            return site in closed or is_barred(rule, site)

        search = Search(ctx, taking_all(target), function, verdicts, rules, barred)
        search.run()
        while has_pins and (sites := _sites_that_erase_pinned_ops(search.rewrites) - closed.keys()):
            closed.update(dict.fromkeys(sites, _PINNED_HERE))
            search.keep_only(0)
            search = Search(ctx, taking_all(target), function, verdicts, rules, barred)
            search.run()
        _pass_on_pins(search.rewrites)
        return search

    if target.placed_by_compiler:
        from xtac.targets.op_placement import graph_of
        from xtac.targets.rewrite_choice import unprofitable

        before = graph_of(target, function, verdicts)
    search = bounds.search(function, verdicts, run, closed) if bounds else run()
    # Without one rewrite its neighbour may take another form, so the new outcome is weighed too.
    for _ in range(_MOST_ROUNDS if target.placed_by_compiler else 0):
        if not search.rewrites:
            break
        after = graph_of(target, function, {op: target.verdict(op) for op in operators(function)})
        left, gap = unprofitable(target, before, after, _ops_by_site(search.rewrites))
        tac.report_gap(ctx, gap, function)
        if not left:
            break
        closed.update(dict.fromkeys(left, _NO_GAIN))
        tried = {ops[r.site]: {r.rule: _NO_GAIN} for r in search.rewrites if r.site in left}
        earlier = {ops[site]: search.tried.get(ops[site], {}) for site in closed}
        search.keep_only(0)
        search = run()
        search.tried |= earlier | tried
    for site, why in closed.items():
        if why == _PINNED_HERE and ops[site] in search.tried:
            search.tried[ops[site]] = {"no rewrite": why}
    return search


def _sites_that_erase_pinned_ops(rewrites: Sequence[Rewrite]) -> set[int]:
    return {r.site for r in rewrites if any(SKIP in op.attributes for op in r.change.erased)}


def _pass_on_pins(rewrites: Sequence[Rewrite]) -> None:
    for rewrite in rewrites:
        pins = [op.attributes[PINNED] for op in rewrite.change.erased if PINNED in op.attributes]
        for op in rewrite.change.created if pins else ():
            if not is_tensor_source(op):
                op.attributes[PINNED] = pins[0]


def _ops_by_site(rewrites: Sequence[Rewrite]) -> dict[int, list[Operation]]:
    touched: dict[int, list[Operation]] = {}
    for rewrite in rewrites:
        ops = (*rewrite.change.erased, *rewrite.change.created)
        touched.setdefault(rewrite.site, []).extend(op for op in ops if not is_tensor_source(op))
    return {site: ops for site, ops in touched.items() if ops}
