"""A rewrite: an equation with a name, which knows nothing of targets."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

from xdsl.ir import Operation

from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder


@dataclass(slots=True)
class Declined:
    """Why a rule does not hold for an op, worded to follow "tried RULE: "."""

    reason: str


STATE_IT = "; --input-range can rule that out"
"""Ends the reason of a conditional rule that knows too little of a range."""

Outcome: TypeAlias = Value | Sequence[Value] | Declined
"""The values that replace an op's results, or the reason why there are none."""
Replacements: TypeAlias = Mapping[Value, Value]
"""What replaces what, from a rule that gains only if it replaces later ops too."""


class Use(Enum):
    """Where a rule is tried. Wherever that is, the target's costs decide whether it stays."""

    CURE = auto()
    """On ops that the target does not take, or gets wrong."""
    RESORT = auto()
    """On ops that nothing would run right, for lack of a fallback. So it may grow the file."""
    SPEED = auto()
    """On every op."""
    CANONICAL = auto()
    """On every op, and by `canonicalize`: its result is always simpler."""
    PROTECT = auto()
    """Last, on the ops that reach a device in float16. It stays whatever it costs."""
    FIRST = auto()
    """Before all others, on loops, branches and ops that lack a shape. Its results keep the
    shapes that it gives them, and it is weighed with all the rewrites that it leads to."""


class Kind(Enum):
    """What makes a rule right. One that is of several kinds, by its operands, gives the last."""

    EXACT = "exact"
    """The same bits for every input, infinities and NaN included. It needs no verification."""
    ROUNDING = "rounding"
    """The same real function, with an error like that of the ops that it replaces."""
    CONDITIONAL = "conditional"
    """Right only for some values, or if no later op magnifies its error. It declines elsewhere."""
    INEXACT = "inexact"
    """It can move outputs past the default tolerances, and needs `--allow-inexact`."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    ops: tuple[type[Operation], ...]
    function: Callable[[Any, Builder], Outcome | Replacements]
    use: Use = Use.CURE
    kind: Kind = Kind.ROUNDING
    any_shape: bool = False
    """Whether what it makes stays right when a static input is resized, and so needs no guard."""
    early: bool = False
    """Whether it is also tried before any cure, which would break up the ops that it matches."""
    needs: tuple[type[Operation], ...] = ()
    """The classes of which a function must have an op for it to match. It saves asking it."""

    @property
    def inexact(self) -> bool:
        return self.kind is Kind.INEXACT

    def may_match_among(self, classes: Set[type]) -> bool:
        return not self.needs or not classes.isdisjoint(self.needs)

    @property
    def equation(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())

    def __call__(self, op: Operation, builder: Builder) -> Outcome:
        """Return the op's results, for use in another rule."""
        outcome = self.function(op, builder)
        return Declined("it replaces other ops") if isinstance(outcome, Mapping) else outcome


def rewrite(
    *ops: type[Operation],
    use: Use = Use.CURE,
    kind: Kind = Kind.ROUNDING,
    inexact: bool = False,
    any_shape: bool = False,
    early: bool = False,
    needs: tuple[type[Operation], ...] = (),
) -> Callable[[Callable[[Any, Builder], Outcome | Replacements]], Rule]:
    """Make a rule for these ops or op families, named after the function.

    The function builds the replacement and returns it; it changes no existing op. Whatever it
    built before declining is removed, and so is whatever the replacement leaves unused.
    `inexact` gives the rule the kind `INEXACT`.
    """
    if families := [x.__name__ for x in needs if "name" not in vars(x)]:
        raise TypeError(f"a rule's needs are classes such as tfl.AddOp; {families[0]} is a family")
    kind = Kind.INEXACT if inexact else kind
    return lambda f: Rule(f.__name__.replace("_", "-"), ops, f, use, kind, any_shape, early, needs)


class RuleIndex:
    """Rules by the class of op that they are for."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        self._by_class: dict[type[Operation], tuple[Rule, ...]] = {}

    def __getitem__(self, op: Operation) -> tuple[Rule, ...]:
        found = self._by_class.get(type(op))
        if found is None:
            found = tuple(rule for rule in self.rules if isinstance(op, rule.ops))
            self._by_class[type(op)] = found
        return found
