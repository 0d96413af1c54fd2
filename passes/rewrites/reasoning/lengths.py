"""Which dynamic axes are known to be equally long."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import DYNAMIC, Value, facts

_BATCHED = (tfl.Window2D, tfl.Resize, tfl.Normalization, tfl.FullyConnectedOp)
_MOST_FORKS = 8


def length_sources(x: Value) -> list[tuple[Value, int]]:
    """Return the earliest tensor and axis that is known to be as long as each dynamic axis."""
    shape = facts(x).shape or ()
    return [_length_source(x, axis) for axis, n in enumerate(shape) if n == DYNAMIC]


def _length_source(x: Value, axis: int, depth: int = 0) -> tuple[Value, int]:
    while isinstance(op := x.owner, tfl.LiteOp):
        rank = len(facts(x).shape or ())
        shapes = {value: facts(value).shape for value in op.operands}
        if isinstance(op, tfl.Elementwise) and not isinstance(op, tfl.SelectOp):
            if None in shapes.values():
                break
            aligned = ((v, axis + len(s or ()) - rank, s or ()) for v, s in shapes.items())
            longer = [(v, at) for v, at, s in aligned if at >= 0 and s[at] != 1]
            if len(longer) != 1:
                found = {_length_source(*pair, depth + 1) for pair in longer if depth < _MOST_FORKS}
                return found.pop() if len(found) == 1 else (x, axis)
            x, axis = longer[0]
        elif axis == 0 and isinstance(op, _BATCHED) and _keeps_batch(op, rank):
            x = op.operands[0]
        else:
            break
    return x, axis


def _keeps_batch(op: tfl.LiteOp, rank: int) -> bool:
    given = facts(op.operands[0]).shape or ()
    if isinstance(op, tfl.FullyConnectedOp) and given[-1:] != (facts(op.filter).shape or ())[-1:]:
        return False
    return len(given) == rank > 1 and not isinstance(op, tfl.TransposeConvOp)
