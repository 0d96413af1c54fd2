"""StableHLO's ops that take several of LiteRT's. Each function gets the result's type first."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.elementwise import absolute, exp, log, maximum, minimum
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    INT32,
    Tensor,
    constant,
    unary,
    where,
)
from xtac.passes.rewrites.formulas.builtin import builtin

_WHOLE_FROM = 2.0**24
"""From here on, adding 1 to a float32 changes nothing."""


def safe_tanh(x: Tensor) -> Tensor:
    """Far out, where it is 1, a GPU may divide one overflow by another."""
    return unary("tanh", minimum(maximum(x, -10), 10))


def _expm1(_: Tensor, x: Tensor) -> Tensor:
    """Nothing cancels in this form."""
    return safe_tanh(x * 0.5) * (exp(x) + 1)


def _log1p(_: Tensor, x: Tensor) -> Tensor:
    """What rounding takes from 1 + x is added again, times the slope of the logarithm."""
    rounded = 1 + x
    near = log(rounded) + (x - (rounded - 1)) / maximum(rounded, 0.5)
    return where(x < _WHOLE_FROM, near, log(x))


def _remainder(result: Tensor, x: Tensor, y: Tensor) -> Tensor:
    _require_floats(result)
    rest = builtin(tfl.FloorModOp, [absolute(x), absolute(y)], result.shape)
    return where(x < 0, -rest, rest)


def _require_floats(x: Tensor) -> None:
    if x.dtype != FLOAT32:
        raise Unknown(f"LiteRT cannot compute it in {x.dtype}")


def arranged(x: Tensor, order: Sequence[int], shape: Sequence[int]) -> Tensor:
    """Transpose and reshape `x`. Weights stay a constant, however large they are."""
    if x.array is not None:
        return constant(x.array.transpose(order).reshape(shape))
    return m.reshape(m.transpose(x, order), shape)


def _dot(
    result: Tensor, x: Tensor, y: Tensor, *, dot_dimension_numbers: Mapping[str, Sequence[int]]
) -> Tensor:
    _require_floats(result)

    def matrices(t: Tensor, side: str, *, by_rows: bool) -> Tensor:
        batch, summed = (
            dot_dimension_numbers[f"{side}_{role}_dimensions"]
            for role in ("batching", "contracting")
        )
        free = [axis for axis in range(t.rank) if axis not in (*batch, *summed)]
        groups = [*[batch] * bool(batch), *((free, summed) if by_rows else (summed, free))]
        shape = [math.prod(t.shape[axis] for axis in group) for group in groups]
        return arranged(t, [axis for group in groups for axis in group], shape)

    left = matrices(x, "lhs", by_rows=True)
    is_layer = left.rank == 2 and y.array is not None
    right = matrices(y, "rhs", by_rows=is_layer)
    shape = (*left.shape[:-1], right.shape[-1 - is_layer])
    kind = tfl.FullyConnectedOp if is_layer else tfl.BatchMatMulOp
    return m.reshape(builtin(kind, [left, right], shape), result.shape)


def _convolution(
    result: Tensor,
    x: Tensor,
    kernel: Tensor,
    *,
    window_strides: Sequence[int],
    padding: Array,
    rhs_dilation: Sequence[int],
    dimension_numbers: Mapping[str, Any],
    feature_group_count: int,
    **_: Any,
) -> Tensor:
    _require_floats(result)

    def axes(tensor: str, first: str, last: str) -> list[int]:
        ends = [dimension_numbers[f"{tensor}_{end}_dimension"] for end in (first, last)]
        return [ends[0], *dimension_numbers[f"{tensor}_spatial_dimensions"], ends[1]]

    x = m.transpose(x, axes("input", "batch", "feature"))
    x = m.pad(x, [(0, 0), *map(tuple, padding.tolist()), (0, 0)])
    outputs, *taps, inputs = axes("kernel", "output_feature", "input_feature")
    options: dict[str, Any] = {"padding": "VALID"}
    for name, stride, rate in zip("dhw"[-len(taps) :], window_strides, rhs_dilation, strict=True):
        options |= {f"stride_{name}": stride, f"dilation_{name}_factor": rate}
    kind: type[tfl.LiteOp]
    if len(taps) == 3 and feature_group_count == 1:
        kind, order = tfl.Conv3DOp, [*taps, inputs, outputs]
    elif len(taps) != 2:
        raise Unknown("LiteRT has no such convolution")
    elif feature_group_count == x.shape[-1] > 1:
        kind, order = tfl.DepthwiseConv2DOp, [inputs, *taps, outputs]
        options["depth_multiplier"] = kernel.shape[outputs] // feature_group_count
    else:
        kind, order = tfl.Conv2DOp, [outputs, *taps, inputs]
    weights = arranged(kernel, order, [kernel.shape[axis] for axis in order])
    bias = constant(np.zeros(kernel.shape[outputs]), FLOAT32)
    back = axes("output", "batch", "feature")
    made = builtin(kind, [x, weights, bias], [result.shape[axis] for axis in back], **options)
    return m.transpose(made, np.argsort(back).tolist())


def _running(
    result: Tensor, x: Tensor, _: Tensor, *, combine: str, window_dimensions: list[int], **rest: Any
) -> Tensor:
    """Of the windows, only those of Cumsum and Cumprod come here."""
    length = max(window_dimensions)
    axis = window_dimensions.index(length)
    if combine == "add":
        return builtin(tfl.CumsumOp, [x, constant(axis, INT32)], x.shape)
    for reach in (1 << i for i in range((length - 1).bit_length())):  # Each turn doubles it.
        later = m.section(x, axis, reach, length) * m.section(x, axis, 0, length - reach)
        x = m.concatenate([m.section(x, axis, 0, reach), later], axis)
    return x


COMPOUND: dict[str, Callable[..., Tensor]] = {
    "convolution": _convolution,
    "dot_general": _dot,
    "exponential_minus_one": _expm1,
    "iota": lambda result, **_: constant(np.arange(result.size), result.dtype),
    "log_plus_one": _log1p,
    "reduce_window": _running,
    "remainder": _remainder,
    "tan": lambda _, x: unary("sine", x) / unary("cosine", x),
}
