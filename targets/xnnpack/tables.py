"""XNNPACK turns a run of elementwise ops, from 8 bits to 8 bits, into one table as it loads."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import Value, facts
from xtac.targets.profiles import Amounts, Work
from xtac.targets.xnnpack.tensors import BYTES, is_static, kind

_MOST_OPS = 10


def _variable(op: object) -> Value | None:
    """Return the operand of an elementwise op whose others are single constants."""
    if not isinstance(op, tfl.Unary | tfl.Binary):
        return None
    varying = [x for x in operands_of(op) if facts(x).size != 1 or not is_static(x)]
    return varying[0] if len(varying) == 1 and not is_static(varying[0]) else None


def _run_through(op: Operation) -> list[tuple[Value, Operation]]:
    """Return such ops around `op`, with their operands. Each is the only reader of the last."""
    run: list[tuple[Value, Operation]] = []
    near: object = op
    while len(run) <= _MOST_OPS and (x := _variable(near)) and isinstance(near, Operation):
        run.insert(0, (x, near))
        near = x.owner if x.has_one_use() else None
    while 0 < len(run) <= _MOST_OPS:
        reader = run[-1][1].results[0].get_user_of_unique_use()
        if not (reader and (x := _variable(reader))):
            break
        run.append((x, reader))
    return run


def table_work(op: Operation, is_taken: Callable[[Operation], bool]) -> Work | None:
    """Return the share of `op` in a table, if it is in one. The last op does the lookup."""
    run = _run_through(op)
    while run and kind(run[0][0]) not in BYTES:
        del run[0]
    while run and kind(run[-1][1].results[0]) not in BYTES:
        del run[-1]
    ops = [member for _, member in run]
    if not (1 < len(ops) <= _MOST_OPS and op in ops and all(map(is_taken, ops))):
        return None
    # The 8-bit TANH is such a lookup.
    return Work(
        ("TANH int8",), Amounts(1, facts(op.results[0]).size) if op is ops[-1] else Amounts()
    )
