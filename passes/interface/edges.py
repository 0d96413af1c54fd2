"""The changes to one input or output.

An op at the edge is dropped. For a narrower type or a lower rank, an op that undoes the change
goes inside the model instead, and fitting then merges it with its neighbours.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_mutable, is_tensor_source
from xtac.dialects.construction import set_operand
from xtac.dialects.intervals import stored_range
from xtac.dialects.notes import notes
from xtac.dialects.ranges import Range
from xtac.dialects.tensors import DYNAMIC, Shape, Value, facts, rank
from xtac.dialects.terms.graph import is_constant
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.range_analysis import range_of, stated_range
from xtac.passes.functions.erasing import erase
from xtac.passes.interface.ports import Port
from xtac.passes.interface.record import Form, InterfaceChange, Kind
from xtac.targets.verdicts import PINNED, SKIP

MOST_AXES = 4
KINDS: tuple[Kind, ...] = ("convert", "transpose", "narrow", "merge")
"""In the order in which they are made."""

_INT32 = stored_range("int32")


def adapter(b: Builder, change: Kind, x: Value, to: Form, perm: Shape | None = None) -> Value:
    """Return `x` in another form. It is always a new tensor."""
    if change == "merge":
        return b.op(tfl.ReshapeOp, x, b.ints(to.shape or ()), shape=to.shape)
    if change == "transpose":
        return b.op(tfl.TransposeOp, x, b.ints(perm or ()))
    kind = tfl.DequantizeOp if to.scale is None else tfl.QuantizeOp
    (y,) = b.ops(
        tfl.CastOp if change == "narrow" else kind, x, element=to.element, shapes=[to.shape]
    )
    return y


def put_before_readers(port: Port, make: Callable[[Builder, Value], Value]) -> None:
    """Have all that read an input read what `make` makes of it."""
    uses = list(port.value.uses)
    made = make(port.interface.builder("input"), port.value)
    for use in uses:
        set_operand(use.operation, use.index, made)


def is_open(port: Port, kind: Kind) -> bool:
    """Say whether this change can be made to `port`."""
    x, found = port.value, facts(port.value)
    end = port.interface.end
    returns = sum(use.operation is end for use in x.uses)
    is_own = not returns if port.side == "input" else _is_computed(x) and returns == 1
    if not is_own or x.first_use is None or not can_be_described(x):
        return False
    if kind == "narrow":
        is_wide = found.kind == "int64" and not found.quantization
        return is_wide and _narrow_range(port).is_within(_INT32.low, _INT32.high)
    if kind == "merge":
        return "shape" not in notes(x) and rank(x) > MOST_AXES and bool(merged(found.shape or ()))
    return _edge_op(port, kind) is not None


def make(port: Port, kind: Kind) -> InterfaceChange:
    """Make a change that `is_open`."""
    before = Form.of(port.value.type)
    if op := _edge_op(port, kind):
        perm = constant_ints(op.perm) if isinstance(op, tfl.TransposeOp) else None
        _drop(port, op)
        return port.change(kind, before, permutation=perm and tuple(n % len(perm) for n in perm))
    stated, limits = stated_range(port.value), None
    if kind == "narrow":
        known = _narrow_range(port)
        after, limits = Form("int32", before.shape), (math.ceil(known.low), math.floor(known.high))
    else:
        after = Form(before.type, merged(before.shape or ()), before.scale, before.zero_point)
    if port.side == "output":
        port.redirect(adapter(port.interface.builder("output"), kind, port.value, after))
    else:
        port.retype(after.tensor_type, port.notes, stated)
        put_before_readers(port, lambda b, x: adapter(b, kind, x, before))
    return port.change(kind, before, range=limits)


def merged(shape: Shape) -> Shape | None:
    """Join static neighbours, first axes of 1, until there are four. The batch stays if it can."""
    lengths = list(shape)
    while len(lengths) > MOST_AXES:
        pairs = [i for i in range(len(lengths) - 1) if DYNAMIC not in lengths[i : i + 2]]
        if not pairs or 0 in shape or shape.count(DYNAMIC) > 1:
            return None
        at = min(pairs, key=lambda i: (i == 0, 1 not in lengths[i : i + 2]))
        lengths[at : at + 2] = [lengths[at] * lengths[at + 1]]
    return tuple(lengths)


def can_be_described(x: Value) -> bool:
    """Say whether the type is all that the app has to know of a tensor, and a `Form` holds it."""
    found = facts(x)
    is_number = "int" in found.kind or "float" in found.kind or found.kind == "bool"
    if not is_number or is_mutable(x) or "is_variable" in notes(x):
        return False
    return bool(Form.of(x.type).tensor_type == x.type)


def _is_computed(x: Value) -> bool:
    return isinstance(x, OpResult) and not is_tensor_source(x.op) and not is_constant(x)


def _narrow_range(port: Port) -> Range:
    """An output has to fit. An input is the app's to keep small, unless it is said not to be."""
    if port.side == "input" and not stated_range(port.value):
        return _INT32
    return range_of(port.value)


def _edge_op(port: Port, kind: Kind) -> Operation | None:
    """Return the op of this kind that alone joins `port` to the rest of the model."""
    x, end = port.value, port.interface.end
    op = x.get_user_of_unique_use() if port.side == "input" else x.owner
    if not isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp | tfl.TransposeOp):
        return None
    inner = op.output if port.side == "input" else op.input
    if isinstance(op, tfl.TransposeOp):
        fits = kind == "transpose" and bool(constant_ints(op.perm) and facts(op.input).shape)
        fits &= facts(x).element == facts(inner).element
    else:
        reals = (facts(y).kind == "float32" or facts(y).quantization for y in (x, inner))
        fits = kind == "convert" and all(reals)
    is_returned = any(use.operation is end for use in inner.uses)
    is_alone = x.has_one_use() and op.parent is end.parent and not is_returned
    is_pinned = PINNED in op.attributes or SKIP in op.attributes
    is_inner = _is_computed(inner) and can_be_described(inner)
    return op if fits and is_alone and is_inner and not is_pinned else None


def _drop(port: Port, op: Operation) -> None:
    (result,), operands = op.results, op.operands
    if port.side == "input":
        port.retype(result.type, notes(result), stated_range(port.value) and range_of(result))
        result.replace_all_uses_with(port.value)
    else:
        port.redirect(operands[0])
    erase([op])
