"""Gradients of TensorFlow's layers, whose operands and attributes are unlike those of `tfl`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from xdsl.ir import Operation

from xtac.dialects.gradients.step import Step, expansion, gradient, option_of
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.terms.term import Term
from xtac.dialects.tfl.windows import Sweep, window_counts

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_SIDES = ("BackpropInput", "BackpropFilter", "")
_GEOMETRY = ("strides", "padding", "explicit_paddings", "data_format", "dilations")


@gradient(" ".join(f"tf.{name}{side}" for name in _CONVOLUTIONS for side in _SIDES))
def _convolution(step: Step) -> Term:
    """An image, a filter and a result: each of the three ops gives one from the other two."""
    name = op_name(step.op).removeprefix("tf.")
    family, _, side = name.partition("Backprop")
    made = _SIDES.index(f"Backprop{side}" if side else "")
    parts = [*step.operands, step.g][:3]
    parts[made] = step.g
    parts[step.wrt] = step.graph.ints(step.x.shape)
    held = {key: step.op.get_attr_or_prop(key) for key in _GEOMETRY}
    geometry = {key: attribute for key, attribute in held.items() if attribute is not None}
    operands = parts[:2] if step.wrt == 2 else parts
    return step.graph.emit(
        family + _SIDES[step.wrt], operands, step.x.shape, step.x.kind, **geometry
    )


def _taps(x: Term, axes: Sequence[Sweep], outside: float) -> Iterator[Term]:
    sides = zip(axes, x.shape[1:-1], strict=True)
    x = x.pad([(0, 0), *((a.before, a.covered - a.before - n) for a, n in sides), (0, 0)], outside)
    for taps in np.ndindex(*(a.taps for a in axes)):
        yield x[(slice(None), *map(Sweep.tap, axes, taps))]


@expansion("tf.MaxPool tf.MaxPool3D tf.AvgPool tf.AvgPool3D")
def _pool(op: Operation, x: Term) -> Term:
    channels = 1 if option_of(op, "data_format", "").startswith("NC") else x.rank - 1
    padding, sizes, strides = (option_of(op, name) for name in ("padding", "ksize", "strides"))
    if padding == "EXPLICIT" or any(
        steps[i] != 1 for steps in (sizes, strides) for i in (0, channels)
    ):
        raise Unknown("it has explicit padding, or pools the batch or the channels")
    spatial = [axis for axis in range(1, x.rank) if axis != channels]
    axes = [Sweep.of(padding, x.shape[i], sizes[i], strides[i]) for i in spatial]
    x = x.move_axis(channels, -1)
    if "Max" in op_name(op):
        y = reduce(Term.maximum, _taps(x, axes, -math.inf))
    else:
        y = reduce(Term.__add__, _taps(x, axes, 0)) / window_counts(axes, x.shape)
    return y.move_axis(-1, channels)


@gradient("tf.FusedBatchNorm tf.FusedBatchNormV2 tf.FusedBatchNormV3")
def _batch_norm(step: Step) -> Term | None:
    if any(g is not None for g in step.given[1:]):
        raise Unknown("only its first result is differentiated, and not the statistics")
    g, (x, scale, _, mean, variance) = step.g, step.operands
    channels = 1 if step.option("data_format", "").startswith("NC") else x.rank - 1
    axes, along = set(range(x.rank)) - {channels}, [-1] + [1] * (x.rank - 1 - channels)
    training = bool(step.option("is_training", True))
    centred = x - (x.mean(axes) if training else mean).reshape(along)
    variance = (centred * centred).mean(axes) if training else variance
    inverse = (variance + float(step.option("epsilon", 1e-4))).rsqrt().reshape(along)
    normal, gain = centred * inverse, scale.reshape(along) * inverse
    if step.wrt == 0:
        return gain * (
            g - g.mean(axes, True) - normal * (g * normal).mean(axes, True) if training else g
        )
    if step.wrt > 2 and training:
        return None
    factors = [normal, g.like(1), -gain, normal * gain * inverse * -0.5]
    return (g * factors[step.wrt - 1]).sum(axes)


@gradient("tf.Einsum")
def _einsum(step: Step) -> Term:
    left, _, result = step.option("equation").replace(" ", "").partition("->")
    terms = left.split(",")
    own, others = terms[step.wrt], [*terms[: step.wrt], *terms[step.wrt + 1 :]]
    letters = own.replace("...", "")
    if len(set(letters)) < len(letters):
        raise Unknown("an operand repeats a label")
    # What only this operand has was summed away, so the cotangent is repeated along it.
    lone = set(letters) - set(result + "".join(others))
    before, ellipsis, _ = own.partition("...")
    hidden = step.x.rank - len(letters)
    labels = [*before, *["."] * hidden, *letters[len(before) :]]
    if ellipsis and step.y.rank - len(result.replace("...", "")) != hidden:
        raise Unknown("an operand is broadcast along the ellipsis")
    kept = [1 if label in lone else n for label, n in zip(labels, step.x.shape, strict=True)]
    shape = [n for label, n in zip(labels, step.x.shape, strict=True) if label not in lone]
    wanted = "".join(label for label in own if label not in lone)
    wanted = "..." + wanted if "..." in result and not ellipsis else wanted
    extra = step.y.rank - len(result.replace("...", "")) if not ellipsis else 0
    at = result.find("...")
    operands = [step.g, *(x.conj() for i, x in enumerate(step.operands) if i != step.wrt)]
    equation = f"{','.join([result, *others])}->{wanted}"
    product = step.graph.emit(
        "Einsum", operands, [*step.y.shape[at : at + extra], *shape], equation=equation
    )
    return product.sum(range(extra)).reshape(kept).broadcast_to(step.x.shape)
