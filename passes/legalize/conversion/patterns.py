"""A pattern, and the record of an op that no pattern converts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from xtac.dialects.open import op_name
from xtac.dialects.semantics import OpKey, key_of
from xtac.dialects.tfl.op import builtin_name
from xtac.passes.framework.diagnostics import Diagnostic, Place
from xtac.passes.framework.rule import Outcome
from xtac.passes.legalize.conversion.builder import ConversionBuilder
from xtac.passes.tac.attributes import TRIED, strings_of

_MOST_TRIED = 3


@dataclass(frozen=True, eq=False)
class Pattern:
    name: str
    ops: tuple[OpKey, ...]
    function: Callable[[Any, ConversionBuilder], Outcome]


def pattern(*ops: OpKey) -> Callable[[Callable[[Any, ConversionBuilder], Outcome]], Pattern]:
    """Make a pattern for these ops, op families or op names, named after the function.

    As a rewrite does, the function builds the replacement and returns it, or returns `Declined`
    or raises `Unknown`; it changes no existing op. The values that it returns may have the old
    types or the converted ones. Whatever it built before declining is removed.
    """
    return lambda function: Pattern(function.__name__.replace("_", "-"), ops, function)


def is_one_of(op: Operation, key: OpKey) -> bool:
    """Say whether `op` is of this class or family, or has this name or dialect."""
    if not isinstance(key, str):
        return isinstance(op, key)
    return key in (op_name(op), key_of(op), op_name(op).partition(".")[0])


@dataclass(frozen=True)
class Left:
    """An op that is not legal and was not converted."""

    op: Operation
    tried: tuple[tuple[str, str], ...]
    """The name of each pattern, and why it declined. A reason of no pattern has no name."""

    @property
    def reason(self) -> str:
        reasons = (f"{name}: {why}" if name else why for name, why in self.tried)
        return "; ".join(reasons) or f"there is no pattern for {builtin_name(self.op)}"

    def notes(self) -> list[Diagnostic]:
        """Say why it is left, and why the rewrites that applied in fitting did not help."""
        attempts = strings_of(self.op.attributes.get(TRIED))
        tried = [attempt for attempt in attempts if ": it leads to " in attempt][:_MOST_TRIED]
        lines = f"'{op_name(self.op)}' is left: {self.reason}", *(f"tried {x}" for x in tried)
        return [Diagnostic("note", line, Place.of(self.op)) for line in lines]
