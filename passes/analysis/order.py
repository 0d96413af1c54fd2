"""Which of two ops comes first, in a block that rules are adding ops to and erasing ops from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

from xtac.dialects.construction import ops_in


class _Numbers:
    """Positions in a block as it once was. An op that came later goes by the next that has one."""

    def __init__(self) -> None:
        self._positions: dict[Operation, int] = {}
        self._steps = 0

    def is_before(self, first: Operation, second: Operation) -> bool:
        assert first.parent
        # Counting again pays once the walks past new ops have cost as much.
        if self._steps > len(self._positions) or first.parent.last_op not in self._positions:
            self._positions = {op: n for n, op in enumerate(ops_in(first.parent))}
            self._steps = 0
        one, other = self._anchor(first, second), self._anchor(second, first)
        if one is second or other is first:
            return one is second
        return self._positions[one] < self._positions[other]

    def _anchor(self, op: Operation, other: Operation) -> Operation:
        while op is not other and op not in self._positions:
            assert op.next_op
            op, self._steps = op.next_op, self._steps + 1
        return op


_numbers: ContextVar[_Numbers | None] = ContextVar("order", default=None)


@contextmanager
def keeping_order() -> Iterator[None]:
    """Make `comes_before` quick in the block, in which no op may move past another."""
    token = _numbers.set(_Numbers())
    try:
        yield
    finally:
        _numbers.reset(token)


def comes_before(first: Operation, second: Operation) -> bool:
    """Return `first.is_before_in_block(second)`, which may walk to the end of the block."""
    if first is second or first.parent is None or first.parent is not second.parent:
        return False
    return (_numbers.get() or _Numbers()).is_before(first, second)
