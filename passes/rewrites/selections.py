"""Rules that pick the wanted part of a layer's work before it is done, rather than after."""

from __future__ import annotations

from math import prod
from typing import TypeAlias

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.rule import Declined, Use, rewrite
from xtac.passes.rewrites.views import fixed_shape, require_same_elements

Selection: TypeAlias = tfl.GatherNdOp | tfl.GatherOp | tfl.SliceOp


@rewrite(tfl.GatherNdOp, tfl.GatherOp, tfl.SliceOp, use=Use.SPEED)
def pick_rows_first(op: Selection, b: Builder) -> Value | Declined:
    """f(x)[rows] = f(x[rows]), for a 1x1 convolution, FULLY_CONNECTED or an elementwise op"""
    whole = op.operands[0]
    layer = whole.owner
    if not isinstance(layer, tfl.Conv2DOp | tfl.FullyConnectedOp | tfl.Unary | tfl.Binary):
        return Declined("the operand is not computed row by row")
    if not whole.has_one_use() or any(map(is_mutable, layer.operands)):
        return Declined("the operand has other readers")
    shape, picked = fixed_shape(whole), fixed_shape(op.output)
    if not _keeps_rows(op) or 2 * prod(picked) > prod(shape):
        return Declined("it does not pick a few whole rows")
    require_same_elements(op, whole)
    rows = prod(picked[:-1])

    def pick(x: Value) -> Value:
        *outer, depth = fixed_shape(x) or (1,)
        if prod(outer) == 1:
            return b.reshape(x, (depth,))
        found = facts(x)
        if tuple(outer) != shape[:-1] or getattr(found.quantization, "axis", None) is not None:
            raise Unknown("an operand has other rows, or a scale for each channel")
        if found.kind != facts(whole).kind and found.kind not in ("float32", "int8", "uint8"):
            raise Unknown(f"an operand is {found.kind}")
        if isinstance(op, tfl.SliceOp):
            return b.slice(x, known_ints(op.begin), (*picked[:-1], depth))
        return b.like(op, x, op.indices, element=found.element)[0]

    if isinstance(layer, tfl.Unary | tfl.Binary):
        return b.reshape(b.like(layer, *map(pick, layer.operands))[0], picked)
    form = (rows, -1)
    if isinstance(layer, tfl.Conv2DOp):
        if fixed_shape(layer.filter)[1:3] != (1, 1) or (layer.stride_h, layer.stride_w) != (1, 1):
            return Declined("the convolution reads other pixels")
        if facts(layer.input).kind != facts(layer.filter).kind and not facts(whole).quantization:
            return Declined("the input is quantized at run time, by its range")
        form = (1, 1, *form)  # type: ignore[assignment]
    x = b.reshape(pick(layer.input), form)
    return b.reshape(b.like(layer, x, layer.filter, layer.bias)[0], picked)


def _keeps_rows(op: Selection) -> bool:
    """Say whether `op` leaves the last axis alone."""
    shape = fixed_shape(op.operands[0])
    if isinstance(op, tfl.GatherNdOp):
        return fixed_shape(op.indices)[-1] < len(shape)
    if isinstance(op, tfl.GatherOp):
        return op.axis % len(shape) < len(shape) - 1
    return fixed_shape(op.output)[-1:] == shape[-1:]
