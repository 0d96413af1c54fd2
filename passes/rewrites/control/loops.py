"""Rules for WHILE: unrolling it, and making it do less in each turn."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

from xdsl.ir import Attribute, Block, Operation, Region

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable, is_tensor_source
from xtac.dialects.construction import append_op, clone_op, ops_in
from xtac.dialects.notes import notes, set_notes
from xtac.dialects.tensors import Value, facts, is_absent
from xtac.dialects.tfl.bodies import body_of, ops_run_by
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.turns import MOST_TURNS, turns_of
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.control.replay import Replay, as_results
from xtac.passes.rewrites.reasoning.raising import why_it_may_raise
from xtac.passes.rewrites.reasoning.shapes import (
    is_weights,
)


@rewrite(tfl.WhileOp, use=Use.FIRST, kind=Kind.EXACT)
def loop_is_its_turns(op: tfl.WhileOp, b: Builder) -> Outcome:
    """while(condition, body, xs) = body(body(... xs)), as often as constants make it run"""
    if (turns_of(op) or 0) > MOST_TURNS:
        return Declined(f"it has more than {MOST_TURNS} turns")
    replay = Replay(b, op)
    return as_results(b, op, replay.loop(op, op.inputs))


@rewrite(tfl.WhileOp, use=Use.FIRST, kind=Kind.EXACT)
def invariants_leave_loop(op: tfl.WhileOp, b: Builder) -> Outcome:
    """while(body(x, f(y)), x, y) = while(body(x, z), x, y, z), with z = f(y)

    No turn changes y, and f cannot raise, so the loop may also run zero times.
    """
    if any(is_mutable(x) for inner in (op, *ops_run_by(op)) for x in inner.results):
        return Declined("a tensor in it is written in place")
    condition, body = map(body_of, op.regions)
    *ops, end = ops_in(body)
    carried = zip(body.args, end.operands, op.inputs, strict=True)
    fixed: dict[Value, Value] = {
        inside: x
        for inside, last, x in carried
        if last is inside and facts(inside).element == facts(x).element and not is_mutable(x)
    }
    moved = _invariant_ops(ops, fixed)
    leaving = [
        x for inner in moved for x in inner.results if any(u.operation not in moved for u in x.uses)
    ]
    if not leaving:
        return Declined("all that it computes changes from turn to turn, or could raise")
    replay = Replay(b, op)

    def outside(x: Value) -> Value:
        if x not in fixed:
            source = x.owner
            assert isinstance(source, Operation)
            made = replay.op(source, [*map(outside, source.operands)])
            fixed.update(zip(source.results, map(replay.value, made), strict=True))
        return fixed[x]

    for inner in moved:
        outside(inner.results[0])
    types = [x.type for x in leaving]
    regions = [_copy(condition, types, (), ()), _copy(body, types, moved, leaving)]
    b.location = op.location
    loop = tfl.WhileOp.create(
        operands=[*op.inputs, *map(outside, leaving)],
        result_types=[*op.result_types, *types],
        properties=op.properties,
        regions=regions,
    )
    for x, result in zip(leaving, loop.results[len(op.results) :], strict=True):
        set_notes(result, {key: note for key, note in notes(x).items() if key == "name"})
    return b.insert(loop)[: len(op.results)]


def _invariant_ops(ops: Sequence[Operation], fixed: Iterable[Value]) -> dict[Operation, None]:
    """What comes from constants alone stays, and so does a shape: runtimes look for those."""
    found: dict[Operation, None] = {}
    known = set(fixed)
    for op in ops:
        rest = [x for x in op.operands if x not in known]
        is_fixed = all(is_weights(x) or is_absent(x) for x in rest)
        is_work = len(rest) < len(op.operands) and not isinstance(op, tfl.ShapeQuery)
        if is_fixed and is_work and not why_it_may_raise(op):
            found[op] = None
            known.update(op.results)
    return found


def _copy(
    block: Block,
    types: Sequence[Attribute],
    moved: Container[Operation],
    leaving: Sequence[Value],
) -> Region:
    """Return `block` less the `moved` ops, with more arguments for the values `leaving` those."""
    copy = Block(arg_types=[*block.arg_types, *types])
    values: dict[Value, Value] = dict(zip((*block.args, *leaving), copy.args, strict=False))
    *ops, end = ops_in(block)
    for op in ops:
        if op not in moved:
            append_op(copy, clone_op(op, values))
    results = [values.get(x, x) for x in (*end.operands, *leaving)]
    append_op(copy, tfl.YieldOp.create(operands=results))
    for op in reversed(ops_in(copy)):
        if is_tensor_source(op) and not op.results[0].uses:
            copy.erase_op(op)
    return Region(copy)
