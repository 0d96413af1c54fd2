"""How often a loop runs, where constants decide that."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.construction import ops_in
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.bodies import body_of
from xtac.dialects.tfl.evaluation import evaluate

MOST_TURNS = 1024
_COUNTING = (tfl.Elementwise, tfl.Reshaping)
_counted: WeakKeyDictionary[tfl.WhileOp, int] = WeakKeyDictionary()
"""Counting is slow, and no rewrite changes a count."""


def turns_of(op: tfl.WhileOp) -> int | None:
    """Return the count, which stops at one past `MOST_TURNS`, if single numbers alone decide it."""
    if op not in _counted and (turns := _count(op)) is not None:
        _counted[op] = turns
    return _counted.get(op)


def _count(op: tfl.WhileOp) -> int | None:
    condition, body = map(body_of, op.regions)
    carried = [_number(x) for x in op.inputs]
    for turn in range(MOST_TURNS + 1):
        goes_on = next(iter(_numbers(condition, carried)), None)
        if goes_on is None or not goes_on.all():
            return None if goes_on is None else turn
        carried = _numbers(body, carried)
    return MOST_TURNS + 1


def _number(value: Value) -> Array | None:
    return constant_array(value) if facts(value).size == 1 else None


def _numbers(block: Block, arguments: Sequence[Array | None]) -> list[Array | None]:
    known: dict[Value, Array | None] = dict(zip(block.args, arguments, strict=False))
    *ops, end = ops_in(block)
    for op in ops:
        if isinstance(op, (*_COUNTING, UnrealizedConversionCastOp)):
            operands = [known[x] if x in known else _number(x) for x in op.operands]
            if all(x is not None for x in operands):
                with suppress(Unknown):
                    made = evaluate(op, operands) if isinstance(op, _COUNTING) else operands
                    known.update(zip(op.results, made, strict=True))
    return [known[x] if x in known else _number(x) for x in end.operands]
