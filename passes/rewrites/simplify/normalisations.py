"""Rules that spare a normalisation some of its passes, and give its scale and shift to layers."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice, pairwise
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable, is_tensor_source, known_ints
from xtac.dialects.construction import clone_op
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Array, Value, facts, is_absent
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Replacements, Use, rewrite
from xtac.passes.rewrites.reasoning.overflow import unshaped
from xtac.passes.rewrites.simplify.affine import held, scaled

_Layer: TypeAlias = tfl.FullyConnectedOp | tfl.Conv2DOp
_PLAIN = {"fused_activation_function": "NONE"}
_SOURCES = (
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.EmbeddingLookupOp),
    *(tfl.AddOp, tfl.MulOp, tfl.GeluOp),
)
_LONGEST_PATH = 8
_MOST_SUMMANDS = 256
_MOST_READERS = 24
_MOST_OUTPUTS = 512
"""Beside the products for more channels, one pass is not worth a copy of the weights."""
_MOST_SHIFT = 16
"""Against the scale. A far larger one can cancel in a layer's sums, but its error does not."""


@rewrite(tfl.AddOp, use=Use.SPEED, kind=Kind.CONDITIONAL, needs=(tfl.SquaredDifferenceOp,))
def normalisation_centres_once(op: tfl.AddOp, b: Builder) -> Value | Declined:
    """x * r + (c - m * r) = (x - m) * r + c, where r needs the square of x - m anyway

    The left side cancels an offset of x, and keeps its rounding. The right side has none.
    """
    product = b.match(op.lhs, tfl.MulOp, sole_reader=True, **_PLAIN)
    shift = b.match(unshaped(op.rhs), tfl.SubOp, sole_reader=True, **_PLAIN)
    offset = b.match(shift.rhs, tfl.MulOp, sole_reader=True, **_PLAIN)
    x, factor, c = product.lhs, product.rhs, constant_array(shift.lhs)
    path = _path_from_square(factor)
    square = b.match(path[0].results[0], tfl.SquaredDifferenceOp)
    if facts(x).kind != "float32" or square.lhs is not x or c is None or x.type != op.output.type:
        return Declined("it does not normalise a float32 tensor, with a constant shift")
    m, r = offset.operands[:: -1 if offset.lhs is unshaped(factor) else 1]
    is_broadcast = offset.output.type != shift.output.type
    if is_broadcast or not _is_same_product(op, square.rhs, factor, m, r):
        return Declined("the shift is not the mean times the factor")
    if c.any() and shift.output is not op.rhs:
        return Declined("the shift is reshaped")
    if not _follows_layers(x):
        return Declined("the operand can have an offset of the input's, which it would round less")
    centred = b.op(tfl.SubOp, x, square.rhs)
    made = b.op(tfl.SquareOp, centred)
    for previous, step in pairwise(path):
        operands = (made if y is previous.results[0] else y for y in step.operands)
        (made,) = b.like(step, *operands, shapes=[facts(step.results[0]).shape])
    activation: dict[str, Any] = {"fused_activation_function": op.fused_activation_function}
    if not c.any():
        return b.op(tfl.MulOp, centred, made, **activation)
    return b.op(tfl.AddOp, b.op(tfl.MulOp, centred, made), shift.lhs, **activation)


def _is_same_product(op: tfl.AddOp, mean: Value, factor: Value, m: Value, r: Value) -> bool:
    """Say whether m * r, as `op` adds it, is mean * factor."""
    if m is mean and r is factor:
        return op.rhs is unshaped(op.rhs)
    is_flat = m is unshaped(mean) and r is unshaped(factor) and m.type == r.type
    return is_flat and mean.type == factor.type == op.rhs.type


def _path_from_square(factor: Value) -> list[tfl.LiteOp]:
    """Return a SQUARED_DIFFERENCE, and the ops that make `factor` of it. Raises `Unknown`."""
    kinds = (tfl.Reshaping, tfl.MulOp, tfl.RsqrtOp, tfl.AddOp, tfl.MeanOp, tfl.SquaredDifferenceOp)
    path: list[tfl.LiteOp] = []
    while len(path) < _LONGEST_PATH and isinstance(step := factor.owner, kinds):
        if any(map(is_mutable, step.operands)):
            break
        path.insert(0, step)
        if isinstance(step, tfl.SquaredDifferenceOp):
            return path
        factor = step.operands[0]
    raise Unknown("the factor does not come from a variance")


def _follows_layers(x: Value) -> bool:
    """Say whether `x` is a sum of what layers, normalisations and tables give."""
    pending, seen = [x], {x}
    while pending:
        op = pending.pop().owner
        if not isinstance(op, Operation) or len(seen) > _MOST_SUMMANDS:
            return False
        is_sum = isinstance(op, tfl.AddOp | tfl.MulOp) and _scale_of(op.output) is None
        if is_sum or isinstance(op, tfl.Movement):
            fresh = [y for y in op.operands if y not in seen and facts(y).kind == "float32"]
            pending += fresh
            seen.update(fresh)
        elif not (isinstance(op, _SOURCES) or is_tensor_source(op)):
            return False
    return True


def _scale_of(x: Value) -> float | None:
    """Return the largest factor of a tensor that was divided by its deviation, or else None."""
    gain, op = 1.0, x.owner
    for _ in range(_LONGEST_PATH):
        if isinstance(op, tfl.RsqrtOp):
            return gain
        if isinstance(op, tfl.Reshaping):
            op = op.input.owner
        elif isinstance(op, tfl.MulOp) and (c := constant_array(op.rhs)) is not None:
            gain, op = gain * float(np.abs(c).max(initial=0)), op.lhs.owner
        elif isinstance(op, tfl.MulOp):
            op = op.rhs.owner
        elif isinstance(op, tfl.AddOp) and isinstance(unshaped(op.rhs).owner, tfl.SubOp):
            op = op.lhs.owner  # x * r - m * r
        else:
            break
    return None


@rewrite(tfl.MulOp, use=Use.SPEED, kind=Kind.CONDITIONAL, needs=(tfl.RsqrtOp,))
def scale_folds_into_readers(op: tfl.MulOp, b: Builder) -> Replacements | Declined:
    """layer(x * r * c, w) = layer(x * r, w * c), after a normalisation; also across moves"""
    is_outer = constant_array(op.rhs) is None
    scaling = b.match(op.rhs, tfl.MulOp, sole_reader=True, **_PLAIN) if is_outer else op
    c = _for_each_channel(op, scaling.rhs)
    if _scale_of(op.output) is None or (is_outer and ranked_shape(scaling.lhs)[-1:] != (1,)):
        return Declined("it is not the scale of a normalisation")
    readers = _readers(op)
    x = b.op(tfl.MulOp, op.lhs, scaling.lhs) if is_outer else op.lhs
    return _again(b, op, x, readers, lambda w, bias: (scaled(b, w, c, channel=0), bias))


@rewrite(tfl.AddOp, use=Use.SPEED, kind=Kind.CONDITIONAL, needs=(tfl.RsqrtOp,))
def shift_folds_into_readers(op: tfl.AddOp, b: Builder) -> Replacements | Declined:
    """layer(x + c, w, bias) = layer(x, w, bias + w c), after a normalisation; also across moves"""
    c, scale = _for_each_channel(op, op.rhs), _scale_of(op.lhs)
    if scale is None or not np.abs(c).max() <= _MOST_SHIFT * scale:
        return Declined("it is not a small shift of a normalisation")
    readers = _readers(op)
    convolutions = (reader for reader in readers if isinstance(reader, tfl.Conv2DOp))
    if any(y.padding == "SAME" and ranked_shape(y.filter)[1:3] != (1, 1) for y in convolutions):
        return Declined("a convolution pads it with zeros")

    def folded(weights: Array, bias: Array) -> tuple[None, Array]:
        return None, bias + (weights @ c.astype(float)).reshape(len(weights), -1).sum(1)

    return _again(b, op, op.lhs, readers, folded)


def _for_each_channel(op: tfl.Arithmetic, value: Value) -> Array:
    """Raises `Unknown` unless `value` is a finite constant along the last axis of `op`."""
    c, shape = constant_array(value), facts(op.output).shape
    if c is None or c.dtype != np.float32 or not shape or op.lhs.type != op.output.type:
        raise Unknown("it is not float32, with a constant that leaves the shape alone")
    if c.shape[-1:] != (c.size,) or c.size != shape[-1] or not np.isfinite(c).all():
        raise Unknown("the constant is not one finite number for each channel")
    if op.fused_activation_function != "NONE":
        raise Unknown("it has an activation")
    return c.ravel()


def _readers(op: tfl.Arithmetic) -> list[tfl.LiteOp]:
    """Return, in order, the layers that alone read `op`, and the moves of rows before them."""
    depth, outputs = ranked_shape(op.output)[-1], 0
    readers: dict[tfl.LiteOp, None] = {}
    values, waiting = [op.output], set[Operation]()
    for x in values:
        for reader in {use.operation: None for use in islice(x.uses, _MOST_READERS + 1)}:
            if isinstance(reader, _Layer) and _has_own_weights(reader, depth):
                outputs += ranked_shape(reader.filter)[0]
            elif not (isinstance(reader, tfl.LiteOp) and _moves_rows(reader, depth)):
                raise Unknown(f"{tfl.builtin_name(reader)} reads it")
            elif isinstance(reader, tfl.ConcatenationOp) and (
                not {*reader.operands} <= {*values[: values.index(x) + 1]}
            ):
                waiting.add(reader)
                continue
            else:
                values += reader.results
            readers[reader] = None
        if len(readers) > _MOST_READERS or outputs > _MOST_OUTPUTS:
            raise Unknown("its readers have too many weights to be worth a copy")
    if waiting - readers.keys() or not outputs:
        raise Unknown("it is joined with another tensor")
    return [*readers]


def _has_own_weights(op: _Layer, depth: int) -> bool:
    weights = constant_array(op.filter)
    if weights is None or weights.dtype != np.float32 or weights.shape[-1] != depth:
        return False
    has_bias = is_absent(op.bias) or constant_array(op.bias) is not None
    return has_bias and op.filter.has_one_use() and len(op.results) == 1


def _moves_rows(op: tfl.LiteOp, depth: int) -> bool:
    if not isinstance(op, tfl.Reshaping | tfl.TransposeOp | tfl.SliceOp | tfl.StridedSliceOp):
        if not isinstance(op, tfl.ConcatenationOp) or op.fused_activation_function != "NONE":
            return False
    elif any(constant_array(x) is None for x in op.operands[1:]):
        return False
    if isinstance(op, tfl.TransposeOp):
        perm = known_ints(op.perm)
        return perm[-1] % len(perm) == len(perm) - 1
    if isinstance(op, tfl.StridedSliceOp):
        last = op.constant_subscript()[-1]
        return isinstance(last, slice) and range(depth)[last] == range(depth)
    return (facts(op.results[0]).shape or ())[-1:] == (depth,) and not is_mutable(op.results[0])


def _again(
    b: Builder,
    op: tfl.Arithmetic,
    x: Value,
    readers: list[tfl.LiteOp],
    fold: Callable[[Array, Array], tuple[Value | None, Array]],
) -> Replacements:
    """Make the readers again on `x`. `fold` gives a layer's new filter, if any, and its bias."""
    moved: dict[Value, Value] = {op.output: x}
    results: dict[Value, Value] = {}

    def here(y: Value) -> Value:  # A constant may stand after `op`.
        assert isinstance(y.owner, Operation)
        return moved.get(y) or b.insert(clone_op(y.owner))[0]

    for reader in readers:
        shapes = [facts(reader.results[0]).shape]
        if not isinstance(reader, _Layer):
            (moved[reader.results[0]],) = b.like(reader, *map(here, reader.operands), shapes=shapes)
            continue
        weights, given = constant_array(reader.filter), constant_array(reader.bias)
        assert weights is not None
        filter, bias = fold(weights, np.zeros(len(weights)) if given is None else given.ravel())
        operands = moved[reader.input], filter or here(reader.filter), held(b, bias)
        (results[reader.output],) = b.like(reader, *operands, shapes=shapes)
    return results
