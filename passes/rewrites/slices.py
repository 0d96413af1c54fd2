"""Rules that take the masks off a strided slice."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.semantics import infer_shapes
from xtac.dialects.tensors import Value, facts, static_shape
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.rule import Declined, rewrite


@rewrite(tfl.StridedSliceOp)
def strided_slice_is_slice_and_reshape(op: tfl.StridedSliceOp, b: Builder) -> Value | Declined:
    """x[i, a:b:s, None, ...] = reshape(x[i:i+1, a:b:s, :]), with SLICE if every stride is 1"""
    shape = static_shape(op.input)
    if shape is None:
        return Declined("the operand's shape is not static")
    if facts(op.input).element != facts(op.output).element:
        return Declined("the quantization changes")
    entries = [entry for entry in op.constant_subscript() if entry is not None]
    picked = [
        range(length)[entry] if isinstance(entry, slice) else range(entry % length, length)[:1]
        for entry, length in zip(entries, shape, strict=True)
    ]
    if not all(picked):
        return Declined("the result is empty")
    begin = [indices[0] for indices in picked]
    strides = [indices.step if len(indices) > 1 else 1 for indices in picked]
    if set(strides) <= {1}:
        part = b.slice(op.input, begin, [len(indices) for indices in picked])
    elif min(strides) < 0:
        return Declined("a stride is negative")
    elif not any(op.option_values().values()):
        return Declined("it has no mask, and a stride is not 1")
    else:
        end = [indices[-1] + 1 for indices in picked]
        part = b.op(tfl.StridedSliceOp, op.input, b.ints(begin), b.ints(end), b.ints(strides))
    return b.reshape(part, infer_shapes(op)[0])
