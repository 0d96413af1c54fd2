"""Rules that reduce windows, and spread elements apart, with pools, slices and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import lt
from typing import NamedTuple, TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, known_ints
from xtac.dialects.semantics import Unknown, infer_shapes, ranked_shape
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.tensors import Shape, Value, facts, numpy_dtype, shapes_agree
from xtac.dialects.tfl.bodies import ops_run_by
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.windows import Sweep
from xtac.passes.framework.rule import Declined, Kind, rewrite
from xtac.passes.rewrites.reasoning.shapes import fixed_shape, require_same_elements

ReduceWindow: TypeAlias = tfl.ReduceWindowOp | stablehlo.ReduceWindowOp

_FUNCTIONS: dict[str, tuple[type[tfl.Binary], type[stablehlo.Binary]]] = {
    "ADD": (tfl.AddOp, stablehlo.AddOp),
    "MUL": (tfl.MulOp, stablehlo.MultiplyOp),
    "MINIMUM": (tfl.MinimumOp, stablehlo.MinimumOp),
    "MAXIMUM": (tfl.MaximumOp, stablehlo.MaximumOp),
    "ALL": (tfl.LogicalAndOp, stablehlo.AndOp),
    "ANY": (tfl.LogicalOrOp, stablehlo.OrOp),
}
_KINDS: dict[type[tfl.Binary], tuple[str, ...]] = {
    **dict.fromkeys((tfl.AddOp, tfl.MulOp), ("float32", "int32", "int64")),
    **dict.fromkeys(
        (tfl.MinimumOp, tfl.MaximumOp), ("float32", "int32", "int64", "int8", "uint8", "int16")
    ),
    **dict.fromkeys((tfl.LogicalAndOp, tfl.LogicalOrOp), ("bool",)),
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


def _padded(b: Builder, x: Value, amounts: list[tuple[int, int]], value: Value | None) -> Value:
    """Pad with `value`, or else with zeros."""
    if value is None or not np.any(amounts):
        return b.pad(x, amounts)
    stored = constant_array(value)
    if stored is not None and not facts(x).quantization and not any(stored.tobytes()):
        return b.pad(x, amounts)
    return b.op(tfl.PadV2Op, x, b.ints(amounts), b.reshape(value, ()))


def _bordered(b: Builder, x: Value, value: Value, before: int, after: int) -> Value:
    """Pad the third axis of four. A negative amount crops it."""
    padded = _padded(b, x, [(0, 0), (0, 0), (max(before, 0), max(after, 0)), (0, 0)], value)
    return _rows(b, padded, max(-before, 0), before + fixed_shape(x)[2] + after)


def _spaced(b: Builder, x: Value, value: Value, steps: Sequence[int], ends: Sequence[int]) -> Value:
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


def _body_function(op: stablehlo.ReduceWindowOp) -> type[tfl.Binary]:
    match [*ops_run_by(op)]:
        case [step] if step.parent and set(step.operands) == set(step.parent.args):
            for function, twin in _FUNCTIONS.values():
                activation = getattr(step, "fused_activation_function", "NONE")
                if isinstance(step, function | twin) and activation == "NONE":
                    return function
    raise Unknown("its body is not one sum, product, extreme or logical op")


class _Window(NamedTuple):
    """What either kind of REDUCE_WINDOW does. `steps` and `ends` are as `_spaced` takes them."""

    function: type[tfl.Binary]
    taps: Shape
    strides: Shape
    gaps: Shape
    steps: Shape
    ends: Shape


def _window(op: ReduceWindow) -> _Window:
    x, start = op.operands[:2]
    require_same_elements(op, x, start)
    ones = (1,) * len(ranked_shape(x))
    if isinstance(op, tfl.ReduceWindowOp):
        if op.reduce_function not in _FUNCTIONS:
            raise Unknown("it names no function")
        taps, strides, gaps = map(known_ints, op.operands[2:])
        window = _Window(_FUNCTIONS[op.reduce_function][0], taps, strides, gaps, ones, ())
    elif len(op.inputs) != 2:
        raise Unknown("it reduces several tensors")
    else:
        lists = (n or ones for n in (op.window_strides, op.window_dilations, op.base_dilations))
        strides, gaps, steps = lists
        window = _Window(_body_function(op), op.window_dimensions, strides, gaps, steps, op.padding)
    infer_shapes(op)  # It raises unless the lists fit the operand.
    if facts(x).kind not in _KINDS[window.function] or facts(start).size != 1:
        name = window.function.declaration.builtin
        raise Unknown(f"{name} does not reduce {facts(x).kind} in that way")
    return window._replace(ends=window.ends or (0, 0) * len(ones))


def _as_result(x: Value, result: Value) -> Value:
    if not shapes_agree(ranked_shape(x), ranked_shape(result)):
        raise Unknown("the result's shape does not come from the operand's")
    return x


def _with_start(b: Builder, op: ReduceWindow, function: type[tfl.Binary], x: Value) -> Value:
    start, x = op.operands[1], _as_result(x, op.results[0])
    return x if _is_neutral(function, start) else b.op(function, b.reshape(start, ()), x)


def _same_padding(length: int, taps: int, stride: int) -> tuple[int, int]:
    return Sweep.of("SAME", length, taps, stride).padding(length)


@rewrite(tfl.ReduceWindowOp, stablehlo.ReduceWindowOp, kind=Kind.ROUNDING)
def reduce_window_is_pool(op: ReduceWindow, b: Builder) -> Value | Declined:
    """reduce_window(x, v, max) = max(v, max_pool(pad(x, v))), and a sum is n * average_pool"""
    (function, taps, strides, gaps, steps, ends), (x, start) = _window(op), op.operands[:2]
    is_real = facts(x).kind == "float32" or facts(x).quantization
    if function not in (tfl.MaximumOp, tfl.AddOp) or not is_real:
        return Declined("it is not a maximum or a sum of real numbers")
    shape, amounts = ranked_shape(x), [*zip(ends[::2], ends[1::2], strict=False)]
    is_dense = {*taps[::3], *strides[::3], *gaps, *steps} == {1} and min(ends) >= 0
    if not (len(shape) == len(amounts) == 4 and is_dense and min(shape[1:]) > 0):
        return Declined("it is not a dense window over the height and the width of an image")
    same = [(0, 0), *map(_same_padding, shape[1:], taps[1:], strides[1:])]
    is_same = function is tfl.MaximumOp and amounts == same
    # Each window then has an element of `x`, which beats a zero.
    is_beaten = function is tfl.MaximumOp and all(map(lt, map(max, amounts), taps))
    if not is_same:
        x = _padded(b, x, amounts, None if is_beaten and b.range(x).low >= 0 else start)
    x = b.op(
        tfl.MaxPool2DOp if function is tfl.MaximumOp else tfl.AveragePool2DOp,
        x,
        padding="SAME" if is_same else "VALID",
        filter_height=taps[1],
        filter_width=taps[2],
        stride_h=strides[1],
        stride_w=strides[2],
    )
    if function is tfl.AddOp:
        if math.prod(taps) > b.precision.counts_to:
            return Declined(f"{b.precision.value} does not count the elements of a window")
        x = b.op(tfl.MulOp, x, b.constant(float(math.prod(taps))))
    return _with_start(b, op, function, x)


@rewrite(tfl.ReduceWindowOp, stablehlo.ReduceWindowOp, kind=Kind.ROUNDING)
def reduce_window_is_slices(op: ReduceWindow, b: Builder) -> Value:
    """reduce_window(x, v, f) = f(v, y[0::s], y[d::s], ...) for each axis, with y = pad(x, v)"""
    window = _window(op)
    function, x = window.function, _spaced(b, op.operands[0], op.operands[1], *window[4:])
    for axis, (taps, stride, gap) in enumerate(zip(*window[1:4], strict=True)):
        if (taps, stride) != (1, 1):
            rows = _along_rows(b, function, _around(b, x, axis), taps, stride, gap)
            x = b.reshape(rows, tfl.with_length(fixed_shape(x), axis, fixed_shape(rows)[2]))
    return _with_start(b, op, function, x)


@rewrite(tfl.DilateOp, kind=Kind.EXACT)
def dilate_is_pad(op: tfl.DilateOp, b: Builder) -> Value:
    """dilate(x, n, v) = reshape(pad(x[:, None], n - 1, v))[:1 - n], for each axis"""
    require_same_elements(op, op.input, op.padding_value)
    steps = known_ints(op.dilations)
    return _spaced(b, op.input, op.padding_value, steps, (0, 0) * len(steps))


@rewrite(stablehlo.PadOp, kind=Kind.EXACT)
def interior_pad_is_pad(op: stablehlo.PadOp, b: Builder) -> Value:
    """stablehlo.pad(x, v) = slice(pad(dilate(x, interior + 1, v), v))"""
    require_same_elements(op, op.input, op.padding_value)
    ends = [
        n for pair in zip(op.edge_padding_low, op.edge_padding_high, strict=False) for n in pair
    ]
    steps = [n + 1 for n in op.interior_padding]
    return _as_result(_spaced(b, op.input, op.padding_value, steps, ends), op.output)
