"""StableHLO's ops that combine many elements, each with its NumPy form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels.movement import Padding, combiner, pad_array, padded_shape
from xtac.dialects.tf.kernels.tensor import (
    BINARY,
    Body,
    DType,
    Tensor,
    apply,
    broadcast_in_dim,
    constant,
    convert,
    widened,
)


def neutral(combine: str, dtype: DType) -> Tensor:
    """Return the scalar that changes nothing when it is combined with another."""
    if combine not in ("maximum", "minimum"):
        return constant(combine in ("multiply", "and"), dtype)
    ends: Any = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else None
    return constant((ends or (-np.inf, np.inf))[combine == "minimum"], dtype)


def reduce(combine: str, x: Tensor, axes: Sequence[int], *, keep: bool = False) -> Tensor:
    axes = sorted({x.axis(axis) for axis in axes})
    if not axes:
        return x
    kept, wide = [axis for axis in range(x.rank) if axis not in axes], widened(x)
    result = apply(
        "reduce",
        lambda a, start: BINARY[combine].reduce(a, tuple(axes), initial=start),
        [wide, neutral(combine, wide.dtype)],
        [x.shape[axis] for axis in kept],
        regions=[combiner(combine, wide.dtype)],
        dimensions=axes,
    )
    result = convert(result, x.dtype)
    ones = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    return broadcast_in_dim(result, ones, kept) if keep else result


def accumulate(combine: str, x: Tensor, axis: int) -> Tensor:
    window = [n if i == axis else 1 for i, n in enumerate(x.shape)]
    return apply(
        "reduce_window",
        lambda a, _: BINARY[combine].accumulate(a, axis),
        [x, neutral(combine, x.dtype)],
        x.shape,
        regions=[combiner(combine, x.dtype)],
        window_dimensions=window,
        padding=np.array([(n - 1, 0) for n in window], np.int64),
    )


def dot_general(
    x: Tensor,
    y: Tensor,
    contracting: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> Tensor:
    """The result's axes are the batch, then the others of `x`, then the others of `y`."""
    pairs = zip((*batch[0], *contracting[0]), (*batch[1], *contracting[1]), strict=True)
    if x.dtype != y.dtype or any(x.shape[i] != y.shape[j] for i, j in pairs):
        raise ValueError(f"cannot multiply {x} by {y} over the axes {contracting}")
    free = [
        [axis for axis in range(t.rank) if axis not in (*batch[side], *contracting[side])]
        for side, t in enumerate((x, y))
    ]
    shape = [x.shape[axis] for axis in (*batch[0], *free[0])] + [y.shape[axis] for axis in free[1]]

    def matrices(a: Array, *groups: Sequence[int]) -> Array:
        order = [axis for group in groups for axis in group]
        return a.transpose(order).reshape([math.prod(a.shape[i] for i in g) for g in groups])

    def compute(a: Array, b: Array) -> Any:
        left = matrices(a, batch[0], free[0], contracting[0])
        return (left @ matrices(b, batch[1], contracting[1], free[1])).reshape(shape)

    numbers = {
        "lhs_batching_dimensions": batch[0],
        "rhs_batching_dimensions": batch[1],
        "lhs_contracting_dimensions": contracting[0],
        "rhs_contracting_dimensions": contracting[1],
    }
    return apply("dot_general", compute, [x, y], shape, dot_dimension_numbers=numbers)


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each axis that the window moves along."""

    sizes: Sequence[int]
    strides: Sequence[int]
    padding: Padding
    dilations: Sequence[int]
    """Of the window."""
    spreads: Sequence[int]
    """The dilations of the input."""

    @property
    def spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.sizes, self.dilations, strict=True)]

    def positions(self, lengths: Sequence[int]) -> list[int]:
        padded = padded_shape(lengths, self.padding, [s - 1 for s in self.spreads])
        return [
            max((n - span) // stride + 1, 0)
            for n, span, stride in zip(padded, self.spans, self.strides, strict=True)
        ]

    def patches(self, x: Array, fill: Any) -> Array:
        """The last axes of `x` become the window's positions, and then its taps."""
        lead = x.ndim - len(self.sizes)
        gaps = [0] * lead + [s - 1 for s in self.spreads]
        x = pad_array(x, fill, [(0, 0)] * lead + list(self.padding), gaps)
        slide: Any = np.lib.stride_tricks.sliding_window_view
        view: Any = slide(x, self.spans, tuple(range(lead, x.ndim)))
        steps = [slice(None, None, n) for n in (*self.strides, *self.dilations)]
        return np.asarray(view[(..., *steps)])


def reduce_window(combine: str, x: Tensor, window: Window) -> Tensor:
    taps = tuple(range(x.rank, 2 * x.rank))
    return apply(
        "reduce_window",
        lambda a, start: BINARY[combine].reduce(window.patches(a, start), taps),
        [x, neutral(combine, x.dtype)],
        window.positions(x.shape),
        regions=[combiner(combine, x.dtype)],
        window_dimensions=list(window.sizes),
        window_strides=list(window.strides),
        base_dilations=list(window.spreads),
        padding=np.array(window.padding, np.int64),
    )


def scatter_to_maxima(x: Tensor, source: Tensor, window: Window) -> Tensor:
    """Add each element of `source` where its window of `x` has its first maximum."""

    def compute(a: Array, values: Array, _: Array) -> Array:
        lowest = neutral("maximum", a.dtype).known()
        best = window.patches(a, lowest).reshape(values.size, -1).argmax(axis=1)
        places = window.patches(np.arange(a.size).reshape(a.shape), a.size)
        chosen = places.reshape(values.size, -1)[np.arange(values.size), best]
        return np.bincount(chosen, values.ravel(), a.size + 1)[:-1].reshape(a.shape)

    scalar = Tensor((), x.dtype)
    select: Body = [scalar, scalar], lambda a, b: [a >= b]
    return apply(
        "select_and_scatter",
        compute,
        [x, source, constant(0, x.dtype)],
        x.shape,
        regions=[select, combiner("add", x.dtype)],
        window_dimensions=list(window.sizes),
        window_strides=list(window.strides),
        padding=np.array(window.padding, np.int64),
    )


def convolution(
    x: Tensor,
    kernel: Tensor,
    window: Window,
    axes: Sequence[Sequence[int]],
    feature_groups: int = 1,
    batch_groups: int = 1,
) -> Tensor:
    """`axes` has those of the input, the kernel and the result.

    They are (batch, feature, *spatial), but (output, input, *spatial) for the kernel.
    """
    batch, features, *lengths = (x.shape[axis] for axis in axes[0])
    outputs, inputs, *_ = (kernel.shape[axis] for axis in axes[1])
    if features != inputs * feature_groups or x.dtype != kernel.dtype:
        raise ValueError(f"the kernel {kernel} does not fit the input {x}")
    ordered = [batch // batch_groups, outputs, *window.positions(lengths)]
    back = np.argsort(axes[2]).tolist()
    groups = feature_groups * batch_groups

    def compute(a: Array, w: Array) -> Any:
        taps, places = math.prod(window.sizes), math.prod(ordered[2:])
        patches = window.patches(a.transpose(axes[0]), 0)
        patches = patches.reshape(batch_groups, ordered[0], feature_groups, inputs, places, taps)
        rows = patches.transpose(0, 2, 1, 4, 3, 5).reshape(groups, -1, inputs * taps)
        columns = w.transpose(axes[1]).reshape(groups, -1, inputs * taps).swapaxes(1, 2)
        out = (rows @ columns).reshape(groups, ordered[0], places, -1)
        return out.transpose(1, 0, 3, 2).reshape(ordered).transpose(back)

    return apply(
        "convolution",
        compute,
        [x, kernel],
        [ordered[i] for i in back],
        window_strides=list(window.strides),
        padding=np.array(window.padding, np.int64),
        lhs_dilation=list(window.spreads),
        rhs_dilation=list(window.dilations),
        dimension_numbers={
            "input_batch_dimension": axes[0][0],
            "input_feature_dimension": axes[0][1],
            "input_spatial_dimensions": axes[0][2:],
            "kernel_input_feature_dimension": axes[1][1],
            "kernel_output_feature_dimension": axes[1][0],
            "kernel_spatial_dimensions": axes[1][2:],
            "output_batch_dimension": axes[2][0],
            "output_feature_dimension": axes[2][1],
            "output_spatial_dimensions": axes[2][2:],
        },
        feature_group_count=feature_groups,
        batch_group_count=batch_groups,
    )
