"""Erasing ops, with what only they used."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from xdsl.ir import Operation, OpResult

from xtac.dialects.effects import is_dead


def erase(ops: Collection[Operation], maybe_dead: Iterable[Operation] = ()) -> None:
    """Erase `ops`, which only each other may read, and whatever is then dead before them."""
    chosen, pending = set(ops), [*maybe_dead, *ops]
    while pending:
        op = pending.pop()
        if op.parent and (op in chosen or is_dead(op)):
            pending += [x.op for x in op.operands if isinstance(x, OpResult)]
            op.detach()
            op.drop_all_references()
