"""Applying rules wherever they hold, with no target to judge the result."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from xdsl.ir import Operation

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS, RewriteLimits
from xtac.dialects.tensors import Value, facts, rank
from xtac.passes.analysis.ranges import applying_rules
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.rule import Declined, Rule, RuleIndex
from xtac.passes.rewrites.engine.editor import Change, Editor
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors

# Rules that undo each other would otherwise run for ever.
_MOST_REWRITES_PER_OP = 16


def apply_greedily(
    ctx: PassContext,
    root: Operation,
    rules: Iterable[Rule],
    *,
    explain: bool = False,
    precision: Precision = Precision.FP32,
    limits: RewriteLimits = DEFAULT_LIMITS,
) -> list[Change]:
    """Apply `rules` until none holds. With `explain`, remark on the input's ops that none fits."""
    editor = Editor(ctx, precision, limits)
    with applying_rules(ctx):
        changes = list(_apply_all(ctx, editor, root, RuleIndex(rules), explain))
    if changes:
        protect_shared_tensors(root)
    return changes


def _count(ops: Iterable[Operation]) -> int:
    return sum(not is_tensor_source(op) for op in ops)


def _sizes(values: Iterable[Value]) -> list[tuple[object, int, int]]:
    return [(facts(x).element, facts(x).size, rank(x)) for x in values]


def _apply_all(
    ctx: PassContext, editor: Editor, root: Operation, index: RuleIndex, explain: bool
) -> Iterator[Change]:
    pending = deque(root.walk())
    unexplained = set(pending) if explain else set()
    budget = _MOST_REWRITES_PER_OP * len(pending)
    in_vain: set[tuple[Rule, Operation]] = set()
    while pending:
        op = pending.popleft()
        declines = []
        for rule in index[op] if op.parent else ():
            if (rule, op) in in_vain:
                continue
            mark, kind, operands = editor.mark(), type(op), [*op.operands]
            outcome = editor.apply(rule, op)
            if isinstance(outcome, Declined):
                declines.append(f"tried {rule.name}: {outcome.reason}")
                continue
            if ctx.keeps_rewrite and not ctx.keeps_rewrite(rule.name, op):
                editor.undo(mark)
                return
            ctx.count(rule.name)
            if _count(outcome.created) > _count(outcome.erased):
                # It added ops around a twin of `op`. On that, it would add more, without end.
                twins = (new for new in outcome.created if type(new) is kind)
                in_vain |= {(rule, x) for x in twins if _sizes(x.operands) == _sizes(operands)}
            yield outcome
            budget -= 1
            if budget < 0:
                ctx.emit("warning", f"stopped rewriting: {rule.name} keeps applying", root)
                return
            pending.extendleft(reversed(outcome.created))
            pending.extend(outcome.readers)
            break
        if op.parent and op in unexplained:
            unexplained.remove(op)
            for decline in declines:
                ctx.emit("remark", decline, op)
