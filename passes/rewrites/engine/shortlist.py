"""Finding out cheaply which rules are worth an attempt on an op. On most ops, none is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from typing import NoReturn

from xdsl.ir import Operation

from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS, RewriteLimits
from xtac.dialects.semantics import Unknown
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Rule, RuleIndex


def _refuse(op: Operation) -> NoReturn:
    op.drop_all_references()
    raise InterruptedError


class Shortlist:
    def __init__(
        self,
        rules: Iterable[Rule],
        precision: Precision = Precision.FP32,
        limits: RewriteLimits = DEFAULT_LIMITS,
        classes: Set[type] | None = None,
    ) -> None:
        """`classes` may have that of every op in the function, now and as more are made."""
        self._classes = classes
        self._probe = Builder(_refuse, precision=precision, limits=limits)
        self._index = RuleIndex(rules)

    def __getitem__(self, op: Operation) -> Sequence[Rule]:
        """Return the rules for `op`, from the first that builds something."""
        rules = self._index[op]
        for rule in rules:
            if rule.needs and self._classes and not rule.may_match_among(self._classes):
                continue
            try:
                if isinstance(rule.function(op, self._probe), Declined):
                    continue
            except Unknown:
                continue
            except Exception:  # It is for an attempt to find out whether that was the probe.
                pass
            return rules[rules.index(rule) :]
        return ()
