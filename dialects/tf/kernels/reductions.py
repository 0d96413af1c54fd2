"""Ops that reduce or scan axes, and the losses and normalizations that are built on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import (
    absolute,
    exp,
    log,
    log1p,
    maximum,
    power,
    rsqrt,
    sqrt,
)
from xtac.dialects.tf.kernels.movement import (
    concatenate,
    expand,
    gather_nd,
    iota,
    pad,
    reshape,
    scatter_nd,
    section,
    sort_descending,
)
from xtac.dialects.tf.kernels.movement import reverse as flip
from xtac.dialects.tf.kernels.sums import Window, accumulate, neutral, reduce, reduce_window
from xtac.dialects.tf.kernels.tensor import (
    FLOAT32,
    INT32,
    DType,
    Tensor,
    broadcast,
    broadcast_in_dim,
    constant,
    convert,
    full,
    where,
    widened,
)


def _reduction(name: str, combine: str) -> None:
    @defines(name)
    def reduction(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        return reduce(combine, x, axes.ints(), keep=keep_dims)


def place_of(combine: str, x: Tensor, axis: int) -> Tensor:
    """Return where the first "maximum" or "minimum" is."""
    x = convert(x, INT32) if x.dtype.kind == "b" else x
    is_best = x.equals(reduce(combine, x, [axis], keep=True)) | x.differs(x)
    return reduce("minimum", where(is_best, iota(x.shape, axis), x.shape[axis]), [axis])


def _arg_reduction(name: str, combine: str) -> None:
    @defines(name)
    def first_place(x: Tensor, dimension: Tensor, *, dtype: DType) -> Tensor:
        return convert(place_of(combine, x, x.axis(dimension.item())), dtype)


def _scan(name: str, running: Callable[[Tensor, int], Tensor], combine: str) -> None:
    """An exclusive scan begins with the neutral element of `combine`."""

    @defines(name)
    def scan(
        x: Tensor, dimension: Tensor, *, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        axis = x.axis(dimension.item())
        y = running(flip(widened(x), [axis] * reverse), axis)
        if exclusive:
            y = _delayed(y, axis, 1, combine)
        return convert(flip(y, [axis] * reverse), x.dtype)


def _delayed(x: Tensor, axis: int, steps: int, combine: str) -> Tensor:
    shift = [(steps, -steps) if i == axis else (0, 0) for i in range(x.rank)]
    return pad(x, shift, neutral(combine, x.dtype))


def _running_log_sum(x: Tensor, axis: int) -> Tensor:
    """Each round doubles how far back an element has looked."""
    for turn in range(max(x.shape[axis] - 1, 0).bit_length()):
        before = _delayed(x, axis, 1 << turn, "maximum")
        gap = where(x.equals(before), 0, -absolute(x - before))  # Both may be infinite.
        x = maximum(x, before) + log1p(exp(gap))
    return x


def _segment_reduction(names: str, combine: str) -> None:
    @defines(names)
    def segments(x: Tensor, ids: Tensor, number: Tensor) -> Tensor:
        start = neutral(combine, x.dtype)
        if combine in ("maximum", "minimum") and not x.is_integer:
            import ml_dtypes  # Its `finfo` knows bfloat16 too.

            limits: Any = ml_dtypes.finfo
            largest = float(limits(x.dtype).max)  # An empty segment is finite.
            start = full((), largest if combine == "minimum" else -largest, x.dtype)
        start = broadcast(start, (number.item(), *x.shape[ids.rank :]))
        return scatter_nd(combine, start, expand(ids, ids.rank), x)


_OF_NUMBERS = {"Sum": "add", "Prod": "multiply", "Max": "maximum", "Min": "minimum"}
REDUCTIONS = _OF_NUMBERS | {"All": "and", "Any": "or"}
for _name, _combine in REDUCTIONS.items():
    _reduction(_name, _combine)
for _name, _combine in _OF_NUMBERS.items():
    _segment_reduction(f"UnsortedSegment{_name} Segment{_name}V2", _combine)
_arg_reduction("ArgMax", "maximum")
_arg_reduction("ArgMin", "minimum")
_scan("Cumsum", partial(accumulate, "add"), "add")
_scan("Cumprod", partial(accumulate, "multiply"), "multiply")
_scan("CumulativeLogsumexp", _running_log_sum, "maximum")


def _mean(x: Tensor, axes: Sequence[int], *, keep: bool = True) -> Tensor:
    total = reduce("add", widened(x), axes, keep=keep)
    return convert(total / (x.size // max(total.size, 1)), x.dtype)


@defines("Mean")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    return _mean(x, axes.ints(), keep=keep_dims)


@defines("EuclideanNorm")
def euclidean_norm(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    return sqrt(reduce("add", x * x, axes.ints(), keep=keep_dims))


@defines("L2Loss")
def l2_loss(x: Tensor) -> Tensor:
    return reduce("add", x * x, range(x.rank)) / 2


@defines("TopKV2")
def top_k(x: Tensor, k: Tensor, *, dtype: DType) -> list[Tensor]:
    values, places = (section(y, x.rank - 1, 0, k.item()) for y in sort_descending(x))
    return [values, convert(places, dtype)]


@defines("NthElement")
def nth_element(x: Tensor, n: Tensor, *, reverse: bool = False) -> Tensor:
    place = n.item() if reverse else x.shape[-1] - 1 - n.item()
    return reshape(section(sort_descending(x)[0], x.rank - 1, place, place + 1), x.shape[:-1])


@defines("InTopKV2")
def in_top_k(predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    rows = iota((targets.size, 1), 0, targets.dtype)
    own = gather_nd(predictions, concatenate([rows, expand(targets, 1)], 1))
    better = reduce("add", convert(predictions > expand(own, 1), k.dtype), [1])
    return (better < k) & (targets >= 0) & (targets < predictions.shape[1]) & (own - own).equals(0)


def _softmax_and_log(x: Tensor) -> tuple[Tensor, Tensor]:
    shifted = x - reduce("maximum", x, [-1], keep=True)
    powers = exp(shifted)
    total = reduce("add", powers, [-1], keep=True)
    return powers / total, shifted - log(total)


defines("Softmax")(lambda x: _softmax_and_log(x)[0])
defines("LogSoftmax")(lambda x: _softmax_and_log(x)[1])


@defines("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    chances, logs = _softmax_and_log(logits)
    return [-reduce("add", labels * logs, [-1]), chances - labels]


@defines("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """A label that is out of range gives NaN."""
    chances, logs = _softmax_and_log(logits)
    chosen = iota(logits.shape, 1, labels.dtype).equals(expand(labels, 1))
    is_valid = (labels >= 0) & (labels < logits.shape[1])
    loss = -reduce("add", where(chosen, logs, 0), [1])
    gradient = chances - convert(chosen, logits.dtype)
    return [where(is_valid, loss, float("nan")), where(expand(is_valid, 1), gradient, float("nan"))]


def _channel_axis(x: Tensor, data_format: str) -> int:
    return 1 if data_format.startswith("NC") else x.rank - 1


def _other_axes(x: Tensor, data_format: str) -> list[int]:
    return [axis for axis in range(x.rank) if axis != _channel_axis(x, data_format)]


def _per_channel(vector: Tensor, x: Tensor, data_format: str) -> Tensor:
    return broadcast_in_dim(vector, x.shape, [_channel_axis(x, data_format)])


@defines("BiasAdd BiasAddV1")
def bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return x + _per_channel(bias, x, data_format)


@defines("BiasAddGrad")
def bias_add_grad(dy: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return reduce("add", dy, _other_axes(dy, data_format))


@defines("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(
    given: Tensor,
    scale: Tensor,
    offset: Tensor,
    old_mean: Tensor,
    old_variance: Tensor,
    *,
    result_count: int,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    """Gives y, the running mean and variance, and the mean and variance for the gradient."""
    x, axes = convert(given, scale.dtype), _other_axes(given, data_format)
    mean = _mean(x, axes, keep=False) if is_training else old_mean
    centred = x - _per_channel(mean, x, data_format)
    variance, running = old_variance, [old_mean, old_variance]
    if is_training:
        variance, n = _mean(centred * centred, axes, keep=False), x.size // scale.size
        new, share = [mean, variance * (n / max(n - 1, 1))], exponential_avg_factor
        blend = zip(running, new, strict=True)
        running = new if share == 1 else [old * (1 - share) + now * share for old, now in blend]
    y = centred * _per_channel(scale * rsqrt(variance + epsilon), x, data_format)
    y = convert(y + _per_channel(offset, x, data_format), given.dtype)
    return [y, *running, mean, variance, full((), 0, scale.dtype)][:result_count]


@defines("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad(
    given: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *_: Tensor,
    epsilon: float = 1e-4,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    def spread(vector: Tensor) -> Tensor:
        return _per_channel(vector, x, data_format)

    dy, axes = convert(given, scale.dtype), _other_axes(x, data_format)
    inverse = rsqrt(variance + epsilon)
    normal = (convert(x, scale.dtype) - spread(mean)) * spread(inverse)
    dscale, doffset = reduce("add", dy * normal, axes), reduce("add", dy, axes)
    if is_training:
        dy = dy - (spread(doffset) + normal * spread(dscale)) / (x.size // scale.size)
    unused = full((0,), 0, scale.dtype)
    return [convert(dy * spread(scale * inverse), x.dtype), dscale, doffset, unused, unused]


def _neighbour_sum(x: Tensor, radius: int) -> Tensor:
    ones, padding = [1] * x.rank, [(0, 0)] * (x.rank - 1) + [(radius, radius)]
    return reduce_window("add", x, Window([*ones[1:], 2 * radius + 1], ones, padding, ones, ones))


@defines("LRN")
def lrn(
    x: Tensor, *, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    return x * power(bias + alpha * _neighbour_sum(x * x, depth_radius), -beta)


@defines("LRNGrad")
def lrn_grad(
    dy: Tensor,
    x: Tensor,
    y: Tensor,
    *,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
) -> Tensor:
    norm = bias + alpha * _neighbour_sum(x * x, depth_radius)
    shared = _neighbour_sum(dy * y / norm, depth_radius)
    return dy * power(norm, -beta) - 2 * alpha * beta * x * shared


def _count(hits: Tensor, dtype: DType) -> Tensor:
    return reduce("add", convert(hits, dtype), [-1])


defines("LowerBound")(lambda rows, x, *, dtype: _count(expand(rows, 1) < expand(x, 2), dtype))
defines("UpperBound")(lambda rows, x, *, dtype: _count(expand(rows, 1) <= expand(x, 2), dtype))


@defines("Bucketize")
def bucketize(x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    x = convert(x, FLOAT32) if x.is_integer else x
    return _count(expand(x, x.rank) >= constant(boundaries, x.dtype), INT32)
