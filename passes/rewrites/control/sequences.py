"""Rules for what recurrent loops have in them: a state of zeros, and a row written in each turn."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.limits import MOST_GROWTH
from xtac.dialects.tensors import DYNAMIC, Value, facts, is_absent
from xtac.dialects.tfl.activations import activate
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.shapes import (
    before_widening,
    fixed_shape,
    is_weights,
    require_same_elements,
)
from xtac.passes.rewrites.reasoning.symbolic import symbolic

_UPDATED_KINDS = ("float32", "bool", "int8", "int32", "int64")


@rewrite(tfl.FullyConnectedOp, tfl.Convolution)
def layer_of_zeros_is_its_bias(op: tfl.Conv2DOp, b: Builder) -> Value | Declined:
    """layer(0, weights, bias) = bias, for each position

    The first turn of a loop has such a layer. With quantized weights it cannot be folded.
    """
    if not is_weights(op.input) or not b.range(op.input).is_within(0, 0):
        return Declined("its input is not a constant of zeros")
    largest, made = b.precision.largest, facts(op.output)
    if len(op.results) > 1 or not b.range(op.filter).is_within(-largest, largest):
        return Declined("its weights are shuffled, or may not be finite")
    if made.byte_size > MOST_GROWTH:
        return Declined(f"it would add {made.byte_size} bytes to the model")
    stored = before_widening(op.bias)
    bias = np.zeros(()) if is_absent(stored) else constant_array(stored)
    if bias is None or (bias.any() and (made.quantization or "float" not in facts(stored).kind)):
        return Declined("its bias is computed, or is quantized and not 0")
    real = activate(op.fused_activation_function, bias.astype(np.float32))
    return b.real_constant(np.broadcast_to(real, fixed_shape(op.output)), op.output)


@rewrite(tfl.ConcatenationOp, use=Use.SPEED, kind=Kind.EXACT)
def slices_around_row_are_update(op: tfl.ConcatenationOp, b: Builder) -> Value | Declined:
    """concat([x[:i], row, x[i + 1:]]) = update(x, row, i), for an i that is computed

    Converters write a loop's sequence of outputs so. Those slices are sized at run time, and an
    update is not. A lookup raises for an i outside x, where the update would clamp it.
    """
    if len(op.values) != 3 or op.fused_activation_function != "NONE":
        return Declined("it does not just join three tensors")
    first, row, last = op.values
    before, after = b.match(first, tfl.SliceOp), b.match(last, tfl.SliceOp)
    x, shape = before.input, fixed_shape(before.input)
    axis, zeros = op.axis % len(shape), (0,) * len(shape)
    require_same_elements(op, x, row, first, last)
    if after.input is not x or facts(row).shape != tfl.with_length(shape, axis, 1):
        return Declined("it does not put one row between two slices of a tensor")
    if facts(x).kind not in _UPDATED_KINDS or facts(before.size).kind != "int32":
        return Declined("DYNAMIC_UPDATE_SLICE has no kernel for it")
    start, size, resume, rest = symbolic(before.begin, before.size, after.begin, after.size)
    at = size[axis]
    size[axis], resume[axis] = rest[axis], resume[axis] - at
    fixed = [tuple(n.constant for n in ns) for ns in (start, resume, size, rest)]
    wanted = [zeros, tfl.with_length(zeros, axis, 1), *[(DYNAMIC,) * len(shape)] * 2]
    if at.constant is not None or fixed != wanted:
        return Declined("the slices are not all that lies before and after a computed row")
    corners = b.ints(np.outer(np.arange(shape[axis]), wanted[1]))
    corner = b.op(tfl.GatherOp, corners, _element(b, before.size, axis))
    return b.op(tfl.DynamicUpdateSliceOp, x, row, b.reshape(corner, (len(shape),)))


def _element(b: Builder, vector: Value, index: int) -> Value:
    """Return one element as a vector, from before it was joined with others if it was."""
    source = vector.owner
    first = source.values[0] if isinstance(source, tfl.ConcatenationOp | tfl.PackOp) else vector
    is_it = index == 0 and facts(first).is_static and facts(first).size == 1
    return b.reshape(first, (1,)) if is_it else b.slice(vector, (index,), (1,))
