"""Keeping LiteRT from overwriting a tensor that is still needed.

Its memory planner lets a reshape share its operand's buffer, and lets arithmetic write over an
operand. Before that it counts the readers of the operand and of the buffer's first tensor, but not
of those between. So in `t = a + b; y = reshape(t) * c`, `y` overwrites `t` for its other readers.
Converters seldom make that pattern, but cotangents are full of it.
"""

from __future__ import annotations

from functools import partial

from xdsl.ir import Block

from xtac.dialects import tfl
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder

_VIEWS = (tfl.Reshaping, tfl.BitcastOp)
_IN_PLACE = (tfl.Arithmetic, tfl.SoftmaxOp, tfl.DynamicUpdateSliceOp)


def protect_shared_tensors(block: Block) -> None:
    """Put a copy before each view that would let a tensor with other readers be overwritten."""
    for op in block.ops:
        for operand in op.operands[:2] if isinstance(op, _IN_PLACE) else ():
            view = _last_exclusive_view(operand)
            if view is not None and facts(operand).size == facts(op.results[0]).size > 1:
                b = Builder(partial(block.insert_op_before, existing_op=view), view.location)
                one = b.real_constant(1, view.input)
                view.operands[0] = b.op(tfl.MulOp, view.input, one, shape=facts(view.input).shape)


def _last_exclusive_view(value: Value) -> tfl.Reshaping | None:
    """Follow views back from `value`, to one of a tensor with more readers that may be shared."""
    view = None
    while value.has_one_use() and isinstance(value.owner, tfl.Reshaping):
        view, value = value.owner, value.owner.input
    may_share = isinstance(value.owner, _VIEWS + _IN_PLACE) and not facts(value).quantization
    return view if may_share and not value.has_one_use() else None
