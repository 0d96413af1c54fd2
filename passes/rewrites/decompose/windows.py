"""Rules that reduce windows of any shape, and spread elements apart, with slices and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.semantics import Unknown
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.tensors import Value, facts, numpy_dtype
from xtac.dialects.tfl.bodies import ops_run_by
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements

_FUNCTIONS: dict[str, tuple[type[tfl.Binary], type[stablehlo.Binary]]] = {
    "ADD": (tfl.AddOp, stablehlo.AddOp),
    "MUL": (tfl.MulOp, stablehlo.MultiplyOp),
    "MINIMUM": (tfl.MinimumOp, stablehlo.MinimumOp),
    "MAXIMUM": (tfl.MaximumOp, stablehlo.MaximumOp),
    "ALL": (tfl.LogicalAndOp, stablehlo.AndOp),
    "ANY": (tfl.LogicalOrOp, stablehlo.OrOp),
}
_MOST_TERMS = 3
"""A longer window is made of halves."""


def _around(b: Builder, x: Value, axis: int) -> Value:
    """Return `x` at rank 4, with that axis as the third."""
    shape = fixed_shape(x)
    return b.reshape(x, (1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))


def _rows(b: Builder, x: Value, start: int, count: int, stride: int = 1) -> Value:
    """Slice the third axis of four."""
    shape = fixed_shape(x)
    if count < 1:
        raise Unknown("a tensor is empty")
    if stride == 1 or count == 1:
        return b.slice(x, (0, 0, start, 0), tfl.with_length(shape, 2, count))
    end = tfl.with_length(shape, 2, start + (count - 1) * stride + 1)
    return b.op(tfl.StridedSliceOp, x, *map(b.ints, ((0, 0, start, 0), end, (1, 1, stride, 1))))


def _bordered(b: Builder, x: Value, value: Value, before: int, after: int) -> Value:
    """Pad the third axis of four. A negative amount crops it."""
    amounts = [(0, 0), (0, 0), (max(before, 0), max(after, 0)), (0, 0)]
    length, stored = before + fixed_shape(x)[2] + after, constant_array(value)
    if stored is not None and not facts(x).quantization and not any(stored.tobytes()):
        x = b.pad(x, amounts)
    elif np.any(amounts):
        x = b.op(tfl.PadV2Op, x, b.ints(amounts), b.reshape(value, ()))
    return _rows(b, x, max(-before, 0), length)


def spaced(b: Builder, x: Value, value: Value, steps: Sequence[int], ends: Sequence[int]) -> Value:
    """Move the elements `steps` apart, and pad by `ends`, two for each axis, all with `value`."""
    if (
        min(steps, default=1) < 1
        or 2 * len(steps) != len(ends)
        or len(steps) != len(fixed_shape(x))
    ):
        raise Unknown("it does not have a positive step and two amounts for each axis")
    for axis, (step, before, after) in enumerate(zip(steps, ends[::2], ends[1::2], strict=True)):
        shape = fixed_shape(x)
        if step > 1 and shape[axis] > 1:
            rows = b.reshape(x, (1, math.prod(shape[: axis + 1]), 1, -1))
            rows = _bordered(b, rows, value, 0, step - 1)
            x = b.reshape(rows, (1, math.prod(shape[:axis]), shape[axis] * step, -1))
            after -= step - 1
        elif before or after:
            x = _around(b, x, axis)
        else:
            continue
        x = _bordered(b, x, value, before, after)
        x = b.reshape(x, tfl.with_length(shape, axis, fixed_shape(x)[2]))
    return x


def _along_rows(
    b: Builder, function: type[tfl.Binary], x: Value, taps: int, stride: int, gap: int
) -> Value:
    """Reduce windows along the third axis of four, whose elements are `gap` apart."""
    count = (fixed_shape(x)[2] - (taps - 1) * gap - 1) // stride + 1
    terms, start = [], 0
    while taps > _MOST_TERMS:
        if taps % 2:
            terms.append(_rows(b, x, start, count, stride))
            start += gap
        pairs = fixed_shape(x)[2] - gap
        x = b.op(function, _rows(b, x, 0, pairs), _rows(b, x, gap, pairs))
        taps, gap = taps // 2, gap * 2
    terms += [_rows(b, x, start + tap * gap, count, stride) for tap in range(taps)]
    return reduce(partial(b.op, function), terms)


def _is_neutral(function: type[tfl.Binary], value: Value) -> bool:
    stored, dtype = constant_array(value), numpy_dtype(facts(value).kind)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    others = {tfl.MaximumOp: ends[0], tfl.MinimumOp: ends[1], tfl.MulOp: 1, tfl.LogicalAndOp: 1}
    return stored is not None and stored.item() == others.get(function, 0)


def _reduced(
    b: Builder, function: type[tfl.Binary], x: Value, start: Value, *window: Sequence[int]
) -> Value:
    """`window` has the taps, the strides and the gaps, each with a number for every axis."""
    found, rank = facts(x), len(fixed_shape(x))
    if function in (tfl.LogicalAndOp, tfl.LogicalOrOp):
        kinds = "bool"
    else:
        kinds = "float32 int32 int64" + " int8 uint8 int16" * (
            not issubclass(function, tfl.Arithmetic)
        )
    if found.kind not in kinds.split() or facts(start).size != 1:
        raise Unknown(f"{function.declaration.builtin} does not reduce {found.kind} in that way")
    if any(len(numbers) != rank or min(numbers) < 1 for numbers in window):
        raise Unknown("the window does not have positive numbers for each axis")
    for axis, (taps, stride, gap) in enumerate(zip(*window, strict=True)):
        if (taps, stride) != (1, 1):
            rows = _along_rows(b, function, _around(b, x, axis), taps, stride, gap)
            x = b.reshape(rows, tfl.with_length(fixed_shape(x), axis, fixed_shape(rows)[2]))
    if _is_neutral(function, start):
        return x
    return b.reshape(b.op(function, b.reshape(start, ()), _around(b, x, rank - 1)), fixed_shape(x))


def _as_result(x: Value, result: Value) -> Value:
    if fixed_shape(x) != fixed_shape(result):
        raise Unknown("the result's shape does not come from the operand's")
    return x


@rewrite(tfl.ReduceWindowOp, kind=Kind.ROUNDING)
def reduce_window_is_slices(op: tfl.ReduceWindowOp, b: Builder) -> Value | Declined:
    """reduce_window(x, start, f) = f(start, x[0::s], x[d::s], x[2 * d::s], ...), for each axis"""
    require_same_elements(op, op.input, op.init_value)
    if op.reduce_function not in _FUNCTIONS:
        return Declined("it names no function")
    window = map(known_ints, (op.window_shape, op.window_strides, op.window_dilations))
    function = _FUNCTIONS[op.reduce_function][0]
    return _as_result(_reduced(b, function, op.input, op.init_value, *window), op.output)


def body_function(op: stablehlo.Computation) -> type[tfl.Binary]:
    """Return the op that the body applies to its two arguments. Raises `Unknown`."""
    match [*ops_run_by(op)]:
        case [step] if step.parent and set(step.operands) == set(step.parent.args):
            for function, twin in _FUNCTIONS.values():
                activation = getattr(step, "fused_activation_function", "NONE")
                if isinstance(step, function | twin) and activation == "NONE":
                    return function
    raise Unknown("its body is not one sum, product, extreme or logical op")


@rewrite(stablehlo.ReduceWindowOp, kind=Kind.ROUNDING)
def padded_reduce_window_is_slices(op: stablehlo.ReduceWindowOp, b: Builder) -> Value | Declined:
    """stablehlo.reduce_window(x, v, f) = reduce_window(pad(dilate(x, v), v), v, f)"""
    if len(op.inputs) != 2 or len(op.outputs) != 1:
        return Declined("it reduces several tensors")
    require_same_elements(op, *op.inputs)
    (x, start), function = op.inputs, body_function(op)
    ones = (1,) * len(fixed_shape(x))
    x = spaced(b, x, start, op.base_dilations or ones, op.padding or (0, 0) * len(ones))
    window = op.window_dimensions, op.window_strides or ones, op.window_dilations or ones
    return _as_result(_reduced(b, function, x, start, *window), op.outputs[0])


@rewrite(tfl.DilateOp, kind=Kind.EXACT)
def dilate_is_pad(op: tfl.DilateOp, b: Builder) -> Value:
    """dilate(x, n, v) = reshape(pad(x[:, None], n - 1, v))[:1 - n], for each axis"""
    require_same_elements(op, op.input, op.padding_value)
    steps = known_ints(op.dilations)
    return spaced(b, op.input, op.padding_value, steps, (0, 0) * len(steps))


@rewrite(stablehlo.PadOp, kind=Kind.EXACT)
def interior_pad_is_pad(op: stablehlo.PadOp, b: Builder) -> Value:
    """stablehlo.pad(x, v) = slice(pad(dilate(x, interior + 1, v), v))"""
    require_same_elements(op, op.input, op.padding_value)
    ends = [
        n for pair in zip(op.edge_padding_low, op.edge_padding_high, strict=False) for n in pair
    ]
    steps = [n + 1 for n in op.interior_padding]
    return _as_result(spaced(b, op.input, op.padding_value, steps, ends), op.output)
