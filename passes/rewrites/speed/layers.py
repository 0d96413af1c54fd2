"""Rules that give float layers less to multiply, or a form that their kernels fill better."""

from __future__ import annotations

from itertools import accumulate, islice
from typing import TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.analysis.order import comes_before
from xtac.passes.framework.rule import Declined, Kind, Replacements, Use, rewrite
from xtac.passes.rewrites.reasoning.infinities import OTHER_INFINITIES, is_finite_or_disputed
from xtac.passes.rewrites.reasoning.overflow import require_finite_sums
from xtac.passes.rewrites.reasoning.reuse import some_readers
from xtac.passes.rewrites.reasoning.shapes import known_shape
from xtac.passes.rewrites.simplify.affine import held

Layer: TypeAlias = tfl.Conv2DOp | tfl.FullyConnectedOp

_LARGEST_WINDOW = 9
_MOST_JOINED = 4
_MOST_MULTIPLIED = 1 << 22
"""Weights, whose product takes a fraction of a second and a few times 16 MB."""


def parameters(op: Layer | tfl.TransposeConvOp) -> tuple[Array, Array]:
    """Return the weights and the bias of a float32 layer that reads all channels, or raise."""
    filter = op.weights if isinstance(op, tfl.TransposeConvOp) else op.filter
    weights, given = constant_array(filter), facts(op.input)
    if weights is None or weights.dtype != np.float32 or given.kind != "float32":
        raise Unknown("a layer does not have float32 weights")
    if weights.shape[-1:] != (given.shape or ())[-1:] or not weights.size:
        raise Unknown("a layer is grouped, or flattens its input")
    bias = np.zeros(len(weights), np.float32) if is_absent(op.bias) else constant_array(op.bias)
    if bias is None or not filter.has_one_use() or len(op.results) > 1:
        raise Unknown("a layer's weights are not its own")
    return weights, bias.ravel()


def joint_filter(b: Builder, products: Array) -> Value:
    """Return sums of products of two layers' weights. Raises `Unknown` if they lose digits."""
    is_tiny = 0 < np.abs(products).max() < b.precision.smallest / b.precision.epsilon
    if is_tiny or b.precision is not Precision.FP32:
        raise Unknown(f"the products of two weights could vanish in {b.precision.value}")
    return held(b, products)


def gain(weights: Array) -> float:
    """Return the largest sum of the magnitudes of one output's weights."""
    return float(np.abs(weights).reshape(len(weights), -1).sum(1, float).max())


def is_pointwise(op: Layer) -> bool:
    if isinstance(op, tfl.FullyConnectedOp):
        return True
    return (*ranked_shape(op.filter)[1:3], op.stride_h, op.stride_w) == (1, 1, 1, 1)


@rewrite(tfl.Conv2DOp, tfl.FullyConnectedOp, use=Use.SPEED, kind=Kind.CONDITIONAL)
def layers_in_a_row_are_one(op: Layer, b: Builder) -> Value | Declined:
    """layer(layer(x, v), w) = layer(x, w v), where one is pointwise and w v is the smaller"""
    kinds: tuple[type[Layer], ...] = (type(op),)
    first = b.match(op.input, kinds, fused_activation_function="NONE", sole_reader=True)
    (v, inner), (w, outer) = parameters(first), parameters(op)
    if is_pointwise(op):
        wide, shape = first, (len(w), *v.shape[1:])
    elif is_pointwise(first) and not (inner.any() and getattr(op, "padding", "") == "SAME"):
        wide, shape = op, (*w.shape[:-1], v.shape[-1])
    else:
        return Declined("both read several pixels, or the second pads the first's bias")
    if np.prod(shape) >= v.size + w.size:
        return Declined("the one layer would have more weights")
    if v.size + w.size > _MOST_MULTIPLIED:
        return Declined("their weights are too many to multiply while compiling")
    rows = w.reshape(-1, len(v)).astype(float)
    weights = joint_filter(b, (rows @ v.reshape(len(v), -1)).reshape(shape))
    # Infinite terms of both signs give NaN, but one term with the sum of their weights does not.
    require_finite_sums(b, first.input, max(gain(w), 1) * gain(v))
    bias = held(b, (rows @ inner).reshape(len(w), -1).sum(1) + outer)
    options: dict[str, object] = {"fused_activation_function": op.fused_activation_function}
    if isinstance(op, tfl.FullyConnectedOp) and isinstance(first, tfl.FullyConnectedOp):
        options["keep_num_dims"] = op.keep_num_dims and first.keep_num_dims
    return b.like(wide, first.input, weights, bias, **options)[0]


@rewrite(tfl.AveragePool2DOp, use=Use.SPEED, kind=Kind.CONDITIONAL, any_shape=True)
def average_comes_first(op: tfl.AveragePool2DOp, b: Builder) -> Value | Declined:
    """average_pool(conv(x, w)) = conv(average_pool(x), w), for a 1x1 filter and a small window"""
    layer = b.match(op.input, tfl.Conv2DOp, fused_activation_function="NONE", sole_reader=True)
    if not is_pointwise(layer) or {facts(x).kind for x in layer.operands[:2]} != {"float32"}:
        return Declined("it does not follow a 1x1 convolution in float32")
    if op.filter_height * op.filter_width > _LARGEST_WINDOW:
        return Declined("the layer could cancel an offset, but not the error of so long a sum")
    if not is_finite_or_disputed(b, layer.input):
        return Declined(OTHER_INFINITIES)
    (pooled,) = b.like(op, layer.input, fused_activation_function="NONE")
    activation = {"fused_activation_function": op.fused_activation_function}
    return b.like(layer, pooled, layer.filter, layer.bias, **activation)[0]


@rewrite(tfl.Conv2DOp, tfl.FullyConnectedOp, use=Use.SPEED, kind=Kind.ROUNDING)
def narrow_layers_are_one(op: Layer, b: Builder) -> Replacements | Declined:
    """[layer(x, v), layer(x, w)] = slices of layer(x, concat(v, w)), if that fills fewer tiles"""
    tile = b.limits.shortest_loop
    if not op.input.has_more_than_one_use() or not ranked_shape(op.filter)[0] % tile:
        return Declined("it fills its tiles, or nothing else reads its operand")
    if _is_only_sliced(op):
        return Declined("only slices read it, as they do a layer that was joined")
    twins = (x for x in some_readers(op.input) if isinstance(x, type(op)) and _is_twin(op, x))
    narrow = (x for x in twins if ranked_shape(x.filter)[0] % tile and not _is_only_sliced(x))
    layers = [op, *islice((x for x in narrow if comes_before(op, x)), _MOST_JOINED - 1)]
    weights, biases = zip(*map(parameters, layers), strict=True)
    counts = [len(w) for w in weights]
    if -(-sum(counts) // tile) >= sum(-(-count // tile) for count in counts):
        return Declined("no later layer on the same operand would share a tile")
    joined = (b.constant(np.concatenate(arrays)) for arrays in (weights, biases))
    (whole,) = b.like(op, op.input, *joined)
    *outer, _ = known_shape(whole)
    return {
        layer.output: b.slice(whole, [*[0] * len(outer), end - count], [*outer, count])
        for layer, count, end in zip(layers, counts, accumulate(counts), strict=True)
    }


def _is_only_sliced(op: Layer) -> bool:
    return all(isinstance(use.operation, tfl.SliceOp) for use in op.output.uses)


def _is_twin(op: Layer, other: Layer) -> bool:
    is_alike = other.input is op.input and other.option_values() == op.option_values()
    return is_alike and ranked_shape(other.filter)[1:] == ranked_shape(op.filter)[1:]
