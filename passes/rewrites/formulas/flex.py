"""Flex ops as builtins: by their definitions, or by formulas that suit LiteRT better."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from xtac.dialects import tfl
from xtac.dialects.custom.flex import LIST_OPS, as_tf_op, definition_of
from xtac.dialects.semantics import Unknown, contradiction, infer_shapes
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import Definition
from xtac.dialects.tf.kernels.sums import neutral
from xtac.dialects.tf.kernels.tensor import FLOAT32, Tensor, unary
from xtac.dialects.tf.kernels.windows import Geometry
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.flex import flex_name
from xtac.passes.rewrites.formulas.builtin import builtin
from xtac.passes.rewrites.formulas.complex_values import lowered_with_complex
from xtac.passes.rewrites.formulas.compound_steps import safe_tanh

_ERF_IS_ONE = 4
_ERF_SERIES = (
    *(1.12837927, 0.102769055, -1.918258e-4, -6.19791027e-4),
    *(8.76405756e-5, -5.66916617e-6, 1.41902714e-7),
)
"""A minimax fit of p in erf(x) = tanh(x * p(x * x)), with a relative error of 1e-7."""


def _erf(x: Tensor) -> Tensor:
    """The series is in a square below 1, so that float16 holds each coefficient."""
    x = builtin(tfl.Relu1Op, [x * (1 / _ERF_IS_ONE)], x.shape)  # Unlike MAXIMUM, it keeps NaN.
    square = x * x
    first, *middle, last = (c * _ERF_IS_ONE ** (2 * n + 1) for n, c in enumerate(_ERF_SERIES))
    rest = reduce(lambda total, c: (total + c) * square, reversed(middle), square * last)
    return unary("tanh", x * (rest + first))


def _sinh(x: Tensor) -> Tensor:
    """The definition would halve an overflow that LiteRT has clamped."""
    cosh: Tensor = definitions["tf.Cosh"].function(x)
    return safe_tanh(x) * cosh


def _pool(kind: type[tfl.Pool]) -> Callable[..., Tensor]:
    def pool(
        x: Tensor,
        *,
        padding: str,
        ksize: Sequence[int],
        strides: Sequence[int],
        explicit_paddings: Sequence[int] = (),
    ) -> Tensor:
        """A window is a box, so its axes can be pooled two at a time, even for a mean."""
        if x.dtype != FLOAT32:
            raise Unknown("it is not float32")
        geometry = Geometry(strides, padding, explicit_paddings, "")
        window = geometry.window(x.shape, ksize, range(x.rank))
        lengths = window.positions(x.shape)
        if padding == "EXPLICIT":
            x, padding = m.pad(x, window.padding, neutral("maximum", x.dtype)), "VALID"
        moving = [axis for axis in range(x.rank) if ksize[axis] > 1 or strides[axis] > 1]
        while moving:
            last = moving.pop()
            first = moving.pop() if last - 1 in moving else last
            before, after = x.shape[:first], x.shape[last + 1 :]
            # One axis alone is the rows, and the columns are what lies between it and the channels.
            columns = [] if first < last else [math.prod(after[:-1])]
            ends = math.prod(before), math.prod(after) // math.prod(columns)
            moved = range(first, last + 1)
            sizes, steps = ([*(ns[axis] for axis in moved), 1] for ns in (ksize, strides))
            x = builtin(
                kind,
                [m.reshape(x, (ends[0], *x.shape[first : last + 1], *columns, ends[1]))],
                (ends[0], *lengths[first : last + 1], *columns, ends[1]),
                padding=padding,
                filter_height=sizes[0],
                filter_width=sizes[1],
                stride_h=steps[0],
                stride_w=steps[1],
            )
            x = m.reshape(x, (*before, *lengths[first : last + 1], *after))
        return x

    return pool


def _patches(
    x: Tensor, *, ksizes: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str
) -> Tensor:
    """The columns of a patch are joined first and then its rows, which takes few slices."""
    window = Geometry(strides, padding, (), "", rates).window(x.shape, ksizes, range(x.rank))
    counts, (batch, *_, depth) = window.positions(x.shape), x.shape
    x = m.pad(x, window.padding)
    if (size := ksizes[1]) > 1 and {*ksizes[1:3], *strides[1:3]} == {size} and max(rates) == 1:
        x = m.static_slice(x, [range(n * k) for n, k in zip(counts, ksizes, strict=True)])
        shape = (batch, *counts[1:3], size * size * depth)
        return builtin(tfl.SpaceToDepthOp, [x], shape, block_size=size)
    for axis in (2, 1):
        ranges, taps = [*map(range, x.shape)], []
        for start in range(0, window.spans[axis], rates[axis]):
            ranges[axis] = range(start, x.shape[axis], strides[axis])[: counts[axis]]
            taps.append(m.static_slice(x, ranges))
        x = m.concatenate(taps, 3)
    return x


_BETTER = {
    "Erf": Definition(_erf),
    "Sinh": Definition(_sinh),
    "ExtractImagePatches": Definition(_patches),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), Definition(_pool(tfl.AveragePool2DOp))),
    **dict.fromkeys(("MaxPool", "MaxPool3D"), Definition(_pool(tfl.MaxPool2DOp))),
}


def as_builtins(op: tfl.CustomOp, b: Builder) -> list[Value]:
    """Raises `Unknown`."""
    tf_op, name = as_tf_op(op), flex_name(op)
    if name in LIST_OPS:
        raise Unknown("its list could not be made a tensor")
    infer_shapes(op)  # The definition checks the attributes, even where it is not used.
    if why := contradiction(op):
        raise Unknown(why)
    formula = partial(_BETTER.get(name, definition_of(op)), tf_op)
    values = lowered_with_complex(b, lambda *operands: formula(operands), op.operands)
    for value, result in zip(values, op.results, strict=True):
        if facts(value).element != facts(result).element:
            raise Unknown(f"it gives {facts(value).element}, not {facts(result).element}")
    return values
