"""Finding the counters of a loop, and from those how often it can turn."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xtac.dialects.tf.kernels.tensor import Body, Emitter, Tensor, constant, convert, emitting

_MOST_TURNS = 1 << 30


class Offsets(Emitter):
    """Notes which integers are others plus a constant."""

    def __init__(self) -> None:
        self._sums: dict[Tensor, tuple[Tensor, int]] = {}

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attributes: Mapping[str, Any],
        regions: Sequence[Body] = (),
    ) -> list[Tensor]:
        made = super().emit(name, operands, results, attributes)
        if name in ("add", "subtract") and made[0].is_integer and not made[0].rank:
            x, y = operands[::-1] if name == "add" and operands[1].array is None else operands
            if y.array is not None:
                base, offset = self._sums.get(x, (x, 0))
                self._sums[made[0]] = base, offset + (y.item() if name == "add" else -y.item())
        return made

    def steps(self, before: Sequence[Tensor], after: Sequence[Tensor]) -> dict[int, int]:
        """Return what a turn adds to each counter, by its place among the carried tensors."""
        sums = (self._sums.get(x, (None, 0)) for x in after)
        return {i: step for i, (base, step) in enumerate(sums) if base is before[i]}


def counter_after(turns: Tensor, first: Tensor, step: int) -> Tensor:
    added = convert(turns, first.dtype)
    added = added if step == 1 else added * step
    return added if first.array is not None and not first.item() else first + added


class _Test(Emitter):
    """Knows that `False and x` is False, and notes if a test is only limits joined by `and`."""

    is_limits = True

    def emit(
        self,
        name: str,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attributes: Mapping[str, Any],
        regions: Sequence[Body] = (),
    ) -> list[Tensor]:
        is_and = name == "and" and not results[0].is_integer
        self.is_limits &= is_and or attributes.get("comparison_direction") in (
            "LT",
            "LE",
            "GT",
            "GE",
        )
        if is_and and any(map(is_false, operands)):
            return [constant(False)]
        return super().emit(name, operands, results, attributes)


def is_false(x: Tensor) -> bool:
    return not x.rank and x.array is not None and not x.array


@dataclass(frozen=True)
class Turns:
    most: int
    is_exact: bool


def count_turns(
    test: Callable[[Sequence[Tensor]], Tensor], first: Sequence[Tensor], steps: Mapping[int, int]
) -> Turns | None:
    """`test` takes the carried tensors. Any turn at which it is sure to fail gives a bound."""
    unknown = [Tensor(x.shape, x.dtype) for x in first]
    known = {i: step for i, step in steps.items() if first[i].array is not None}

    def truth(turn: int) -> Tensor:
        now = {i: counter_after(constant(turn), first[i], step) for i, step in known.items()}
        return test([now.get(i, x) for i, x in enumerate(unknown)])

    with emitting(_Test()):
        most = 1
        while not is_false(truth(most)):
            if most >= _MOST_TURNS or not known:
                return None
            most *= 2
        most = bisect_left(range(most), True, most // 2, key=lambda turn: is_false(truth(turn)))
        ends = truth(0), truth(max(most - 1, 0))
    # Limits on counters that do not wrap round hold over one run of turns: from end to end.
    with emitting(emitter := _Test()):
        test(unknown)
    wraps = any(_wraps(first[i], most * step) for i, step in known.items())
    is_exact = emitter.is_limits and not wraps and all(x.array is not None for x in ends)
    return Turns(most, is_exact)


def _wraps(first: Tensor, added: int) -> bool:
    limits = np.iinfo(first.dtype)
    return not limits.min <= first.item() + added <= limits.max
