"""Rules that run a quantized op in float, between a DEQUANTIZE and a QUANTIZE.

That rounds a few results to the neighbouring step, and later layers can magnify a step. So only
the forms that round as the integer kernel does, or whose step nothing magnifies, are the default.
"""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.precision import Precision
from xtac.dialects.quant import Blockwise
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.fixed_point import clamp_limits
from xtac.dialects.tfl.numerics import activation_bounds, scale_and_zero, stored_limits
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.quantized.island_values import Island
from xtac.passes.rewrites.reasoning.integer_layers import BYTES, WIDTHS, has_one_scale, require_int8
from xtac.passes.rewrites.reasoning.roundings import (
    MOST_NARROWED,
    MOST_STEPS,
    Bounds,
    Loops,
    overflows,
    quantized,
    tabulated,
)
from xtac.passes.rewrites.reasoning.shapes import outer_and_last_axes
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step, passes_a_step_on

# fmt: off
_CHOICES = (
    tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op, tfl.MaximumOp, tfl.MinimumOp, tfl.AbsOp,
)
_WITHIN_A_STEP = (
    *_CHOICES, tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.SquaredDifferenceOp, tfl.GeluOp, tfl.ExpOp,
    tfl.SoftmaxOp, tfl.AveragePool2DOp, tfl.BatchMatMulOp,
)
_OTHERS = (
    tfl.PReluOp, tfl.HardSwishOp, tfl.LeakyReluOp, tfl.LogisticOp, tfl.TanhOp,
    tfl.LogOp, tfl.RsqrtOp, tfl.SqrtOp, tfl.MeanOp, tfl.SumOp, tfl.Convolution,
    tfl.TransposeConvOp, tfl.FullyConnectedOp,
)
# fmt: on
_KEEP_THEIR_SCALE = (tfl.MaximumOp, tfl.MinimumOp, tfl.AveragePool2DOp)
SMALL = 1024
"""A constant of so many elements may be stored as floats."""
_NARROW = (*BYTES, "int4")
_MOST_ERROR = 0.25
"""In steps. The integer kernels' first rounding adds as much, and the sum must be under a half."""
_LARGEST_EXACT_WINDOW = 13 * 13
"""Beyond it, the error of a float32 sum may exceed the distance of a mean from a tie."""


def real_operand(b: Builder, value: Value) -> Value:
    """Return an operand in float. One that is not quantized, such as a list of axes, stays."""
    found, stored = facts(value), constant_array(value)
    if found.quantization is None:
        return value
    if isinstance(found.quantization, Blockwise):
        raise Unknown("an operand is quantized in blocks")
    # Runtimes expand narrow weights themselves, once, so the file can stay small.
    if stored is not None and (found.kind not in _NARROW or found.size <= SMALL):
        return b.constant(tfl.dequantize(stored, found.quantization))
    if stored is None and found.kind not in WIDTHS:
        raise Unknown(f"an operand is {found.kind}")
    return b.dequantize(value)


def plain_bias(op: tfl.LiteOp) -> dict[str, object]:
    """Return the options in which the float twin of `op` differs from it."""
    option = op.declaration.options.get("quantized_bias_type")
    return {"quantized_bias_type": option.default} if option else {}


def _require_room(b: Builder, value: Value, count: int = 1) -> None:
    """The floats must tell the steps of `value` apart, and hold `count` of them added."""
    scale, (first, last) = scale_and_zero(value)[0], stored_limits(value)
    fits = count * (last - first) * scale <= b.precision.largest and scale >= b.precision.smallest
    if not fits or last >= b.precision.counts_to:
        raise Unknown(f"{facts(value).kind} steps of {scale:g} do not fit {b.precision.dtype}")


def _float_twin(op: tfl.LiteOp, b: Builder, **changes: object) -> Value:
    quantizations = {facts(value).quantization for value in (*op.operands, *op.results)}
    if quantizations == {None} or len(op.results) != 1:
        raise Unknown("it is not quantized")
    result = facts(op.results[0])
    if result.kind != "float32" and not has_one_scale(op.results[0], *WIDTHS):
        raise Unknown(f"the result is {result.element}")
    if isinstance(op, _KEEP_THEIR_SCALE) and len(quantizations) > 1:
        raise Unknown("the quantization changes, which the integer kernel ignores")
    has_filter = isinstance(op, tfl.Convolution | tfl.TransposeConvOp | tfl.FullyConnectedOp)
    if not has_filter and any(getattr(q, "axis", None) is not None for q in quantizations):
        raise Unknown("an operand has a scale for each channel, which the integer kernel ignores")
    changes |= plain_bias(op)
    for value in (*op.operands, *op.results):
        if has_one_scale(value, *WIDTHS) and constant_array(value) is None:
            _require_room(b, value)
    operands = [real_operand(b, value) for value in op.operands]
    if has_filter and facts(operands[-1]).kind not in ("float32", "none"):
        raise Unknown("the bias has no scale")
    return b.like(op, *operands, element="float32", shapes=[result.shape], **changes)[0]


def _through_float(op: tfl.LiteOp, b: Builder) -> Value:
    real, result = _float_twin(op, b), op.results[0]
    if facts(result).kind == "float32":
        return real
    if facts(result).kind == "int16" and isinstance(op, tfl.LogOp | tfl.RsqrtOp | tfl.PReluOp):
        raise Unknown("the 16-bit kernel strays from the formula")
    reals, (scale, zero_point) = b.range(real), scale_and_zero(result)
    is_narrowed = isinstance(op, tfl.AddOp | tfl.MulOp) and facts(result).kind in BYTES
    if is_narrowed and _unclamped(b, op) > MOST_NARROWED * scale:
        raise Unknown("the result can be so far out of range that the integer kernel wraps")
    # QUANTIZE wraps, rather than saturates, beyond int32.
    low, high = (scale * (stored - zero_point) for stored in stored_limits(result))
    if reals.low < -MOST_STEPS * scale and not isinstance(op, tfl.RsqrtOp):  # No operand is -0.
        real = b.op(tfl.MaximumOp, real, b.constant(low))
    if reals.high > MOST_STEPS * scale:
        real = b.op(tfl.MinimumOp, real, b.constant(high))
    return b.quantize(real, facts(result).element)


def _unclamped(b: Builder, op: tfl.LiteOp) -> float:
    """Return how large a sum or a product of the two operands can be."""
    x, y = (b.range(value).magnitude for value in op.operands)
    return x * y if isinstance(op, tfl.MulOp | tfl.BatchMatMulOp) else x + y


def _require_same_clamp(op: tfl.LiteOp) -> None:
    """An integer kernel rounds the ends of a clamp itself, and may take a tie the other way."""
    (result,) = op.results
    for real, stored in zip(clamp_limits(op), activation_bounds(op), strict=True):
        if real and abs(real) < MOST_STEPS * scale_and_zero(result)[0]:
            got = quantized(Bounds.of(np.array(real, np.float32)), result, Loops.of(result))
            if got.low != stored or got.high != stored:
                raise Unknown(f"the clamp at {real:g} lies halfway between two steps")


@rewrite(*_CHOICES, kind=Kind.EXACT)
def choice_in_float(op: tfl.Elementwise, b: Builder) -> Value | Declined:
    """f(q) = quantize(f(dequantize(q))), exactly, for a clamp, a maximum or a minimum"""
    if len({facts(value).element for value in (*op.operands, op.output)}) > 1:
        return Declined("the quantization changes")
    new = _through_float(op, b)
    _require_same_clamp(op)
    return new


@rewrite(tfl.GeluOp, tfl.ExpOp, tfl.LogOp, kind=Kind.EXACT)
def table_in_float(op: tfl.Unary, b: Builder) -> Value | Declined:
    """f(q) = quantize(f(dequantize(q))), exactly, where LiteRT fills a table from that formula"""
    require_int8(op)
    real = _float_twin(op, b)
    reals = Island.of(b, real, op.input, loops=Loops.BOTH).reals
    if overflows(reals, op.output).any():
        return Declined("the table is not defined for all of the operand's values")
    if quantized(reals, op.output, Loops.BOTH).distances(tabulated(reals, op.output)).any():
        return Declined("some results lie halfway between two steps")
    return b.quantize(real, facts(op.output).element)


@rewrite(tfl.AveragePool2DOp, kind=Kind.EXACT)
def average_pool_in_float(op: tfl.AveragePool2DOp, b: Builder) -> Value | Declined:
    """pool(q) = quantize(pool(dequantize(q))), exactly, with ties nudged as integers round them"""
    found, count = facts(op.output), op.filter_height * op.filter_width
    if not has_one_scale(op.output, *BYTES):
        return Declined("it is not quantized to 8 bits")
    if count > _LARGEST_EXACT_WINDOW:
        return Declined(f"the window has {count} elements; the limit is {_LARGEST_EXACT_WINDOW}")
    _require_same_clamp(op)
    _require_room(b, op.output, count)
    if count % 2 and op.padding == "VALID":  # A mean of an odd number of integers is never a tie.
        return _through_float(op, b)
    mean = _float_twin(op, b, fused_activation_function="NONE")
    scale, zero_point = scale_and_zero(op.output)
    # Other means are 1 / (2 * count) steps from a tie, or more. Ties round away from stored 0.
    nudge = b.constant(scale / (4 * count))
    if found.kind == "int8":
        doubled = b.op(tfl.MulOp, mean, b.constant(2 / scale))
        offset = b.constant(2.0 * zero_point)
        sign = b.op(tfl.AddOp, doubled, offset, fused_activation_function="RELU_N1_TO_1")
        nudge = b.op(tfl.MulOp, sign, nudge)
    activation = op.fused_activation_function
    nudged = b.op(tfl.AddOp, mean, nudge, fused_activation_function=activation)
    return b.quantize(nudged, found.element)


def _error(b: Builder, op: tfl.LiteOp) -> float:
    """Return how far the float op and the integer one can be apart before they round, in steps."""
    scales = [scale_and_zero(x)[0] for x in op.operands]
    step, epsilon = scale_and_zero(op.results[0])[0], Precision.FP32.epsilon
    widest = 256 * max(scales)
    if isinstance(op, tfl.SquaredDifferenceOp):
        # The kernel holds each operand to a 64th of the coarser one's step.
        doubt = max(scales) / 64 * (scales[0] != scales[1]) + 2 * epsilon * widest
        largest = min(_unclamped(b, op), (256 * step) ** 0.5)
        return float(doubt * (2 * largest + doubt) / step)
    if isinstance(op, tfl.BatchMatMulOp):
        depth = ranked_shape(op.operands[0])[-1 - op.adj_x]
        if not 0 < depth < 2**15:
            return np.inf  # The sum can overflow an int32.
        return depth * (depth / 4 + 2) * epsilon * _unclamped(b, op) / step
    if isinstance(op, tfl.AveragePool2DOp):
        return op.filter_height * op.filter_width * epsilon * widest / step
    if isinstance(op, tfl.MulOp):
        return 2 * epsilon * 256**2 * scales[0] * scales[1] / step
    if isinstance(op, tfl.SoftmaxOp):
        return 0 if step == 2**-8 else np.inf
    if isinstance(op, tfl.ExpOp):
        return 256 * epsilon * (widest + 8)
    return 8 * epsilon * widest / step


@rewrite(*_WITHIN_A_STEP, kind=Kind.CONDITIONAL)
def last_op_in_float(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(q) = quantize(f(dequantize(q))), within one step, where no later op magnifies a step"""
    if not all(has_one_scale(value, *BYTES) for value in (*op.operands, *op.results)):
        return Declined("it is not quantized to 8 bits")
    if not may_move_a_step(op.results[0]):
        return Declined(MAGNIFIED)
    if any(passes_a_step_on(op, x) for x in op.operands):
        return Declined("an operand may be a step off already, and the two would add up")
    if _error(b, op) > _MOST_ERROR:
        return Declined("the result is much finer than an operand")
    return _through_float(op, b)


@rewrite(*_WITHIN_A_STEP, *_OTHERS, inexact=True)
def run_in_float(op: tfl.LiteOp, b: Builder) -> Value | Declined:
    """f(q) = quantize(f(dequantize(q))), nearly"""
    if isinstance(op, tfl.FullyConnectedOp) and op.weights_format != "DEFAULT":
        return Declined("the weights are shuffled")
    return _through_float(op, b)


@rewrite(tfl.MeanOp, tfl.SumOp, tfl.DepthwiseConv2DOp, use=Use.SPEED, inexact=True)
def sum_in_float(op: tfl.Reduction | tfl.DepthwiseConv2DOp, b: Builder) -> Value | Declined:
    """f(q) = quantize(f(dequantize(q))), nearly, for a long sum, which can be split in float"""
    if isinstance(op, tfl.DepthwiseConv2DOp):
        _, height, width, _ = ranked_shape(op.filter)
        if height * width <= b.limits.most_taps:
            return Declined(f"the filter has only {height * width} taps")
    else:  # Any other sum would gain too little to be worth a different rounding.
        outer_and_last_axes(op)
    return _through_float(op, b)
