"""Judging an op that repeats an earlier one, without asking most rules again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.tfl.versions import VERSION
from xtac.targets.litert_gpu.operands import is_constant
from xtac.targets.target import TAKEN, Answer, Check, SupportRule, Verdict

_MOST_FORMS = 4096
_Check = TypeVar("_Check", bound=Check)
_looks_further: dict[Check, Callable[[Any], object]] = {}
_look_nearby: set[Check] = set()

TAKEN_NEARBY = Verdict(Answer.TAKES)
"""This very one is `TAKEN` where every rule goes `by_form` or `by_operands`."""


def by_form_unless(looks_further: Callable[[Any], object]) -> Callable[[_Check], _Check]:
    """Mark a rule as `by_form` for the ops of which this, itself going by form, is false."""

    def mark(check: _Check) -> _Check:
        _looks_further[check] = looks_further
        return check

    return mark


def by_form(check: _Check) -> _Check:
    """Mark a rule that reads only options, version and types, and which operands are constant."""
    return by_form_unless(lambda op: False)(check)


def by_operands(check: _Check) -> _Check:
    """Mark a rule that reads no further than the ops of the operands, and what those widen."""
    _look_nearby.add(check)
    return check


class Repeats:
    def __init__(self) -> None:
        self._others: dict[Hashable, tuple[list[SupportRule], Verdict, object]] = {}
        """By taken form: the rules to ask again, how it is taken, and what keeps its ids in use."""

    def judge(
        self,
        op: Operation,
        rules: Sequence[SupportRule],
        first_breach: Callable[[Operation, Sequence[SupportRule]], Verdict],
    ) -> Verdict:
        """Return `first_breach(op, rules)`."""
        if not isinstance(op, tfl.LiteOp):
            return first_breach(op, rules)
        key = (
            op.form(),
            id(rules),
            id(op.attributes.get(VERSION)),
            *map(is_constant, operands_of(op)),
        )
        if known := self._others.get(key):
            verdict = first_breach(op, known[0])
            return known[1] if verdict is TAKEN else verdict
        verdict = first_breach(op, rules)
        if verdict is TAKEN:
            if len(self._others) >= _MOST_FORMS:
                self._others.clear()
            types = [value._type for value in operands_of(op) + op.results]
            held = rules, types, [*op.properties.values(), *op.attributes.values()]
            others = [rule for rule in rules if _looks_further.get(rule.check, bool)(op)]
            is_near = all(rule.check in _look_nearby for rule in others)
            self._others[key] = others, TAKEN_NEARBY if is_near else TAKEN, held
        return verdict
