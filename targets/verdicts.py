"""What a target says of an op, and the marks that pin one to a device."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

HOST = "CPU"
"""The device that runs what no other does."""

SKIP = "tac.skip_target_annotation"
"""On an op that is pinned to the host."""
PINNED = "tac.pinned"
"""On an op that is pinned to another device: its name."""


class TargetError(Exception):
    """A mistake in the code of a target."""


class Answer(Enum):
    """What a stack does with an op. It accepts the op in all but the second case."""

    TAKES = "takes"
    REFUSES = "refuses"
    FAILS_LATE = "fails late"
    MISCOMPUTES = "miscomputes"


@dataclass(frozen=True)
class Verdict:
    """An answer, with the rule that the op breaks and what it has instead.

    An op that is taken and breaks a rule is unportable: right here, and not on a related stack.
    """

    answer: Answer
    rule: str = ""
    actual: str = ""
    stops_loading: bool = False
    """Whether the whole model then fails to load, wherever the op would have run."""

    @cached_property
    def wants_a_cure(self) -> bool:
        return self.answer is not Answer.TAKES or self.rule != ""

    @property
    def reason(self) -> str:
        return f"{self.rule}; {self.actual}"


TAKEN = Verdict(Answer.TAKES)
