"""Running a uint8 model on int8 kernels. The same real number is stored 128 lower.

Each op is put between two QUANTIZE, and those between neighbours cancel. So the model's inputs and
outputs keep their types.
"""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, is_absent, rank
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.framework.rule import Declined, Kind, Outcome, Use, rewrite
from xtac.passes.rewrites.reasoning.integer_layers import BYTES, has_one_scale, signed
from xtac.passes.rewrites.reasoning.shapes import known_shape, require_same_elements

_LAYERS = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp)
_PICKS = (
    *(tfl.Movement, tfl.Select, tfl.MaximumOp, tfl.MinimumOp, tfl.MaxPool2DOp, tfl.ArgReduction),
    *(tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ResizeNearestNeighborOp, tfl.Comparison),
)
_ROUND_ALIKE = (tfl.QuantizeOp, tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op)
_LARGEST_WEIGHT = 127
_FACTORS_TRIED = 41
_WEIGHT_OF_SUM = 4
"""After a RELU the inputs share a mean, which a row's summed error shifts at every pixel alike."""


def _is_unsigned(value: Value) -> bool:
    return has_one_scale(value, "uint8")


def _as_signed(b: Builder, x: Value) -> Value:
    if not _is_unsigned(x):
        return x
    if (stored := constant_array(x)) is not None:
        return b.constant((stored ^ 0x80).view(np.int8), signed(x))
    return b.quantize(x, signed(x))


def _signed_twin(op: tfl.LiteOp, b: Builder, operands: list[Value] | None = None) -> list[Value]:
    unsigned = [x for x in (*op.operands, *op.results) if facts(x).kind == "uint8"]
    if not unsigned or not all(map(_is_unsigned, unsigned)):
        raise Unknown("it is not quantized to uint8, with one scale")
    made = b.like(
        op,
        *(operands or [_as_signed(b, x) for x in op.operands]),
        element=[signed(y) if _is_unsigned(y) else facts(y).element for y in op.results],
        shapes=[facts(y).shape for y in op.results],
    )
    return [b.quantize(new, facts(y).element) for new, y in zip(made, op.results, strict=True)]


@rewrite(*_PICKS, *_ROUND_ALIKE, use=Use.RESORT, kind=Kind.EXACT, any_shape=True)
def unsigned_op_is_signed(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(uint8 q) = unsigned(f(signed(q))), for an op that picks values, clamps or requantizes"""
    if isinstance(op, tfl.QuantizeOp) and _only_changes_sign(op):
        return Declined("it only changes the sign")
    if isinstance(op, tfl.Movement):  # The uint8 CONCATENATION would rescale.
        require_same_elements(op, *filter(_is_unsigned, op.operands))
    return _signed_twin(op, b)


@rewrite(
    *(tfl.Elementwise, tfl.Normalization, tfl.Pool, tfl.Resize, tfl.Reduction),
    use=Use.RESORT,
    inexact=True,
    any_shape=True,
)
def unsigned_op_is_nearly_signed(op: tfl.LiteOp, b: Builder) -> Outcome:
    """f(uint8 q) = unsigned(f(signed(q))), nearly, where the two kernels round differently"""
    if isinstance(op, (*_PICKS, *_ROUND_ALIKE)):
        return Declined("unsigned-op-is-signed is exact")
    if isinstance(op, tfl.CastOp):
        return Declined("it reads the stored numbers")
    return _signed_twin(op, b)


@rewrite(tfl.ConcatenationOp, use=Use.RESORT, inexact=True, any_shape=True)
def parts_are_requantized(op: tfl.ConcatenationOp, b: Builder) -> Outcome:
    """concat(qs) = concat([quantize(q) for q in qs]), nearly, at the result's scale"""
    result = facts(op.output)
    if not all(has_one_scale(x, *BYTES) for x in (*op.values, op.output)):
        return Declined("it is not quantized to 8 bits")
    if all(facts(x).element == result.element for x in op.values):
        return Declined("all have that scale already")
    return b.like(op, *(b.quantize(x, result.element) for x in op.values), shapes=[result.shape])


def _narrowed(rows: Array) -> tuple[Array, Array]:
    """Return rows of whole numbers within 8 bits, and the factor that best gives each row back."""

    def stored(wide: Array, factors: Array) -> Array:
        return np.asarray(np.rint(wide / factors[:, None]).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT))

    factors = np.maximum(np.abs(rows).max(1) / _LARGEST_WEIGHT, 1)
    wide = rows[is_wide := factors > 1]
    # A smaller factor clips the outliers and a larger one may fall on the others, so both compete.
    tried = (1 + np.linspace(0, 1.25, _FACTORS_TRIED)[:, None] * (factors[is_wide] - 1)).astype("f")
    misses = (stored(wide, each) * each[:, None] - wide for each in tried)
    errors = [(miss**2).sum(1) + _WEIGHT_OF_SUM * miss.sum(1) ** 2 for miss in misses]
    factors[is_wide] = np.take_along_axis(tried, np.argmin(errors, 0)[None], 0)[0]
    return stored(rows, factors), factors


@rewrite(*_LAYERS, use=Use.RESORT, inexact=True, any_shape=True)
def unsigned_layer_is_nearly_signed(op: tfl.LiteOp, b: Builder) -> Outcome:
    """layer(uint8 q, w) = unsigned(layer(signed(q), w as symmetric int8)), nearly

    Less their zero point, the weights need 9 bits. So a channel that does not fit 8 gets a larger
    scale, and the others keep their numbers.
    """
    operands = list(op.operands)
    data = 2 if isinstance(op, tfl.TransposeConvOp) else 0
    x, weights, bias = operands[data], operands[1], operands[-1]
    if not all(map(_is_unsigned, (x, weights, *op.results))):
        return Declined("it is not quantized to uint8, with one scale")
    stored, biases = constant_array(weights), constant_array(bias)
    has_bias = len(operands) == len(op.declaration.operands) and not is_absent(bias)
    if stored is None or not stored.size or (has_bias and biases is None):
        return Declined("the weights or the bias are computed")
    if getattr(op, "weights_format", "DEFAULT") != "DEFAULT":
        return Declined("the weights are shuffled")
    axis = rank(weights) - 1 if isinstance(op, tfl.DepthwiseConv2DOp) else 0
    scale, zero_point = scale_and_zero(weights)
    channels = np.moveaxis(stored, axis, 0)
    rows, stretch = _narrowed(channels.reshape(len(channels), -1).astype(np.float32) - zero_point)

    def by_channel(bits: int, unit: float, along: int) -> QuantizedType:
        each = tuple((unit * stretch).astype(np.float32).tolist())
        return QuantizedType(Uniform(Storage(bits), each, (0,) * len(each), along))

    narrow = np.moveaxis(rows.reshape(channels.shape), 0, axis)
    operands[1] = b.constant(np.ascontiguousarray(narrow), by_channel(8, scale, axis))
    if has_bias and biases is not None:
        sums = np.rint(biases.reshape(-1) / stretch)
        operands[-1] = b.constant(sums, by_channel(32, scale * scale_and_zero(x)[0], 0))
    operands[data] = _as_signed(b, x)
    return _signed_twin(op, b, operands)


def _only_changes_sign(op: tfl.QuantizeOp) -> bool:
    ends = op.input, op.output
    return all(has_one_scale(x, *BYTES) for x in ends) and signed(ends[0]) == signed(ends[1])


@rewrite(tfl.QuantizeOp, use=Use.CANONICAL, kind=Kind.EXACT)
def changes_of_sign_cancel(op: tfl.QuantizeOp, b: Builder) -> Value | Declined:
    """signed(reshape(unsigned(q))) = reshape(q), with or without the reshape"""
    x, source = op.input, op.input.owner
    if isinstance(source, tfl.Reshaping) and facts(source.input).element == facts(x).element:
        x = source.input
    first = b.match(x, tfl.QuantizeOp)
    is_back = facts(first.input).element == facts(op.output).element
    if not (is_back and _only_changes_sign(first)):
        return Declined("the two do more than change the sign and change it back")
    return first.input if x is op.input else b.reshape(first.input, known_shape(op.output))
