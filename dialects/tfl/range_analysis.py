"""The one value-range analysis, which serves all rules and targets.

It starts from types, quantization, constants and the ranges that the user states, and follows
each op's range rule. It works backwards from the value that is asked about.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from xdsl.dialects.builtin import ArrayAttr, FloatAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from xtac.dialects.constant_ranges import constant_range
from xtac.dialects.constants import is_mutable
from xtac.dialects.intervals import ZERO, clamped, fitted, float_format, on_steps, type_range
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Reading, Unknown, range_rules
from xtac.dialects.symbols import argument_attributes
from xtac.dialects.tensors import Value, facts, is_absent
from xtac.dialects.tfl.fixed_point import computes_in_fixed_point, fixed_point_range
from xtac.dialects.tfl.masked_ranges import masked_plan

STATED_RANGE = "xtac.range"
"""On a function's argument: the least and the greatest value that the user says it takes."""

_Plan: TypeAlias = tuple[Callable[..., Range | list[Range]], Sequence[Value]]

# What a rule raises if it has no answer, or if the op is damaged.
_NO_ANSWER = (Unknown, ArithmeticError, LookupError, TypeError, ValueError)

_remembered: ContextVar[dict[Value, Range] | None] = ContextVar("ranges", default=None)


@contextmanager
def remembering_ranges(known: dict[Value, Range] | None = None) -> Iterator[None]:
    """Work out each range once in the block, in which no edit may change what a tensor holds.

    They are kept in `known`, or else where an outer block keeps them, or else for this block alone.
    """
    if known is None:
        known = _remembered.get()
    token = _remembered.set({} if known is None else known)
    try:
        yield
    finally:
        _remembered.reset(token)


def stated_range(value: Value) -> Range | None:
    """Return the range that the user stated for an input."""
    if not isinstance(value, BlockArgument):
        return None
    function = value.block.parent_op()
    if not isinstance(function, FuncOp) or value.block is not function.body.first_block:
        return None
    match argument_attributes(function, value.index).get(STATED_RANGE):
        case ArrayAttr(data=(FloatAttr() as low, FloatAttr() as high)):
            if low.value.data <= high.value.data:
                return Range(low.value.data, high.value.data)
    return None


def range_of(value: Value) -> Range:
    """Return what `value` can hold, for any inputs within their stated ranges."""
    known = _remembered.get()
    if known is None:
        known = {}
    # A stack, since a model can be deeper than Python's. An op is planned, then its rule is run.
    pending: list[Value | tuple[Operation, _Plan]] = [value]
    planned: set[Operation] = set()
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            _follow(*item, known)
        elif item not in known:
            op = item.owner
            if (start := _starting_range(item)) is not None:
                known[item] = start
            elif isinstance(op, Operation) and op not in planned and (plan := _plan(op)):
                planned.add(op)
                pending.append((op, plan))
                pending += plan[1]
            else:
                known[item] = type_range(facts(item))
    return known[value]


def _starting_range(value: Value) -> Range | None:
    """Return the range of a value for which no rule is needed."""
    found = facts(value)
    if is_absent(value):
        return ZERO
    if is_mutable(value):
        return type_range(found)
    if (stated := stated_range(value)) is None:
        try:
            return constant_range(value)
        except _NO_ANSWER:
            return type_range(found)
    if found.quantization:
        return on_steps(stated, found)
    whole = type_range(found)
    if float_format(found.kind) or whole.nan:
        return fitted(stated, found)
    inside = clamped(stated, whole.low, whole.high)
    return fitted(Range(math.ceil(inside.low), math.floor(inside.high)), found)


def _plan(op: Operation) -> _Plan | None:
    """Return the rule for `op`, and the values whose ranges it takes."""
    try:
        if computes_in_fixed_point(op):
            return fixed_point_range, ()
        if plan := masked_plan(op):
            return plan
        rule = range_rules[op]
        return (rule.rule, rule.values(op)) if isinstance(rule, Reading) else (rule, op.operands)
    except _NO_ANSWER:
        return None


def _follow(op: Operation, plan: _Plan, known: dict[Value, Range]) -> None:
    rule, values = plan
    try:
        given = rule(op, *(known[value] for value in values))
        each = given if isinstance(given, list) else [given] * len(op.results)
        ranges = [fitted(x, facts(result)) for x, result in zip(each, op.results, strict=True)]
    except _NO_ANSWER:
        ranges = [type_range(facts(result)) for result in op.results]
    for result, found in zip(op.results, ranges, strict=True):
        known[result] = type_range(facts(result)) if is_mutable(result) else found
