"""Convolutions and matrix products: in floats, in integers, and with only the weights quantized."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import (
    Value,
    dims,
    facts,
    is_absent,
    scales,
    uniform,
)
from xtac.dialects.tfl.numerics import layer_factors, multiplier_and_shift
from xtac.dialects.tfl.quantization import require_symmetric
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.floats import half_away, rounded_quotient
from xtac.passes.legalize.tosa.integers import (
    activated,
    as_result,
    held_kind,
    multiplied,
    offset_of,
    raw_rescale,
    scale_of,
    zero_of,
)
from xtac.passes.legalize.tosa.lowering import in_float, lowers, quantized
from xtac.passes.legalize.tosa.ops import INT48, element_of
from xtac.passes.legalize.tosa.windows import framed

Layer: TypeAlias = (
    tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.Conv3DOp | tfl.TransposeConvOp | tfl.FullyConnectedOp
)
_LAYERS = tfl.Convolution, tfl.Conv3DOp, tfl.TransposeConvOp, tfl.FullyConnectedOp
_SUMS = {"float32": "float32", "int8": "int32", "int16": INT48}


def _sum_kind(x: Tensor) -> str:
    if x.kind not in _SUMS:
        raise Unknown(f"TOSA has no layers of {x.kind}")
    return _SUMS[x.kind]


def _zero_points(x: Tensor, w: Tensor, zeros: tuple[int, int]) -> list[Tensor]:
    if x.kind == "int16" and any(zeros):
        raise Unknown("a 16-bit layer has no zero points in TOSA")
    return [x.t.const([zero], y.kind) for y, zero in zip((x, w), zeros, strict=True)]


def _sums(op: Layer, x: Tensor, w: Tensor, bias: Tensor, zeros: tuple[int, int] = (0, 0)) -> Tensor:
    """Return the layer's sums, with the channels last. `w` is in LiteRT's layout."""
    t, kind, shape = x.t, _sum_kind(x), dims(op.output)
    if w.kind != ("float32" if x.kind == "float32" else "int8"):
        raise Unknown(f"TOSA has no layers of {x.kind} with weights of {w.kind}")
    accumulator = element_of(kind)

    def layer(name: str, x: Tensor, w: Tensor, bias: Tensor, **options: Any) -> Tensor:
        operands = x, w, bias, *_zero_points(x, w, zeros)
        return t.make(name, *operands, kind=kind, acc_type=accumulator, **options)

    if isinstance(op, tfl.FullyConnectedOp):
        if op.weights_format != "DEFAULT":
            raise Unknown("the weights are shuffled")
        units, depth = w.shape
        x, w = x.reshape(1, -1, 1, depth), w.reshape(units, 1, 1, depth)
        window: dict[str, Any] = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]}
        return layer("conv2d", x, w, bias, shape=(*x.shape[:3], units), **window)
    if isinstance(op, tfl.TransposeConvOp):
        axes = tfl.sweeps(op, shape[1:3], w.shape[1:3])
        spans = zip(axes, x.shape[1:3], shape[1:3], strict=True)
        ends = [
            (-a.before, made + a.before - a._replace(outputs=n).covered) for a, n, made in spans
        ]
        if any(end <= -a.taps for a, pair in zip(axes, ends, strict=True) for end in pair):
            raise Unknown("its result is too small for its input")
        window = {"out_pad": [*ends[0], *ends[1]], "stride": [a.stride for a in axes]}
        return layer("transpose_conv2d", x, w, bias, shape=shape, **window)
    w = w.transpose(4, 0, 1, 2, 3) if isinstance(op, tfl.Conv3DOp) else w
    x, axes, sides = framed(op, x, w.shape[1:-1])
    window = {
        "pad": sides,
        "stride": [a.stride for a in axes],
        "dilation": [a.dilation for a in axes],
    }
    if isinstance(op, tfl.DepthwiseConv2DOp):
        w = w.reshape(*w.shape[1:3], x.shape[3], -1)
        return layer("depthwise_conv2d", x, w, bias, shape=shape, **window)
    depth, name = w.shape[-1], f"conv{len(axes)}d"
    groups = x.shape[-1] // depth
    if groups * depth != x.shape[-1] or shape[-1] % groups:
        raise Unknown("its channels do not form groups")
    units = shape[-1] // groups
    parts = [
        (x.part(-1, i * depth, depth), w.part(0, i * units, units), bias.part(0, i * units, units))
        for i in range(groups)
    ]
    if groups > 1 and kind == INT48:
        raise Unknown("TOSA cannot join the 48-bit sums of groups")
    return t.concat([layer(name, *p, shape=(*shape[:-1], units), **window) for p in parts], -1)


def _bias(op: Layer, kind: str, t: Emitter) -> Tensor:
    units = dims(op.output)[-1]
    if is_absent(op.bias):
        return t.const(np.zeros(units, np.int64), kind)
    if kind == INT48:
        stored = constant_array(op.bias)
        if stored is None or not -(2**46) < stored.min() <= stored.max() < 2**46:
            raise Unknown("the bias is not a constant that fits 48 bits")
        return t.const(stored.reshape(units), kind)
    if facts(op.bias).kind != kind:
        raise Unknown(f"the bias is {facts(op.bias).kind}, and the sums are {kind}")
    return t.of(op.bias).reshape(units)


@lowers(*_LAYERS, when=in_float)
def float_layer(op: Layer, t: Emitter) -> Tensor:
    sums = _sums(op, t.of(op.input), t.of(op.operands[1]), _bias(op, "float32", t))
    return activated(op, sums.reshape(*dims(op.output)))


def _zero_of_weights(weights: Value) -> int:
    found = uniform(weights)
    if found is None or len(set(found.zero_points)) > 1:
        raise Unknown("the weights do not have one zero point")
    return found.zero_points[0] - offset_of(weights)


@lowers(*_LAYERS, when=quantized)
def integer_layer(op: Layer, t: Emitter) -> Tensor:
    weights, units = op.operands[1], dims(op.output)[-1]
    x, w, count = t.of(op.input), t.of(weights), len(scales(weights))
    zeros = zero_of(op.input), _zero_of_weights(weights)
    is_symmetric = count > 1 or not isinstance(op, tfl.FullyConnectedOp)
    if count not in (1, units) or (is_symmetric and zeros[1] and not offset_of(weights)):
        raise Unknown("the weights are not symmetric, with a scale for each channel or for all")
    bias = _bias(op, _sum_kind(x), t)
    sums = _sums(op, x, w, bias, zeros)
    most_bias = 2**30 if bias.array is None else abs(bias.array.astype(float)).max()
    largest = facts(weights).size // units * (255**2 if x.kind == "int8" else 2**22) + most_bias
    if isinstance(op, tfl.FullyConnectedOp):
        return _nearest(op, sums, largest).reshape(*dims(op.output))
    if sums.kind == INT48 and _sums_in_32_bits(op):
        sums, largest = _in_32_bits(sums), min(largest, 2**31)
    return as_result(op, sums, *layer_factors(op), largest=largest)


def _in_32_bits(sums: Tensor, dropped: int = 0) -> Tensor:
    return raw_rescale(sums, [1 << 14], [14 + dropped], "int32") if sums.kind == INT48 else sums


def _nearest(op: tfl.FullyConnectedOp, sums: Tensor, largest: float) -> Tensor:
    """This reference kernel alone multiplies in float64, and rounds once, with ties away from 0.

    Only a factor of few digits has ties. Its last bit moves them outwards, and nothing else.
    """
    dropped = max(int(largest).bit_length() - 31, 0) if sums.kind == INT48 else 0
    given, made = scale_of(op.input) * 2**dropped, scale_of(op.output)
    pairs = [multiplier_and_shift(given * scale / made) for scale in scales(op.filter)]
    y = multiplied(
        _in_32_bits(sums, dropped),
        [(m + (m > 0 and m % 2**16 == 0), shift) for m, shift in pairs],
        held_kind(op.output),
        zeros=(0, zero_of(op.output)),
        largest=min(largest, 2**31),
        once=True,
    )
    return activated(op, y)


def _sums_in_32_bits(op: Layer) -> bool:
    """LiteRT then rescales a 16-bit layer as it does an 8-bit one."""
    asked = getattr(op, "quantized_bias_type", None)
    return "int32" in (asked, facts(op.bias).kind)


def _steps_of_rows(x: Tensor, count: int, is_asymmetric: bool) -> tuple[Tensor, Tensor]:
    """Quantize each of `count` rows to 8 bits by its own extremes, as LiteRT does at run time.

    Returns the steps from the zero point, as floats, and the scales as [count, 1].
    """
    rows, t = x.reshape(count, -1), x.t
    one, levels = t.const(1, "float32"), t.const(255 if is_asymmetric else 127, "float32")
    low = rows.reduce("min", 1).at_most(0)
    high = rows.reduce("max", 1).at_least(0)
    width = high - low if is_asymmetric else high.at_least(-low)
    width = width.equals(0).choose(levels, width)
    scale = rounded_quotient(width, levels)
    if not is_asymmetric:
        return half_away(rows * rounded_quotient(levels, width)).reshape(*x.shape), scale
    zero = half_away(-128 - rounded_quotient(low, scale)).clamp(-128, 127)
    steps = half_away(rows * rounded_quotient(one, scale) + zero).clamp(-128, 127) - zero
    return steps.reshape(*x.shape), scale


def _is_hybrid(op: Operation) -> bool:
    return facts(op.results[0]).kind == "float32" and uniform(op.operands[1]) is not None


@lowers(tfl.Convolution, tfl.FullyConnectedOp, when=_is_hybrid)
def hybrid_layer(
    op: tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.FullyConnectedOp, t: Emitter
) -> Tensor:
    """The sums are of whole numbers in float32, since TOSA's zero points are constants."""
    require_symmetric(op.filter)
    x, w, shape = t.of(op.input), t.of(op.filter), dims(op.output)
    if isinstance(op, tfl.FullyConnectedOp):
        if facts(op.filter).kind != "int8":
            raise Unknown("LiteRT has several kernels for weights of under 8 bits")
        count, is_asymmetric = math.prod(shape[:-1]), op.asymmetric_quantize_inputs
    else:
        is_plain = isinstance(op, tfl.Conv2DOp) and w.shape[3] == x.shape[3]
        count, is_asymmetric = shape[0], not is_plain or len(set(scales(op.filter))) > 1
    steps, scale = _steps_of_rows(x, count, is_asymmetric)
    sums = _sums(op, steps, w.cast("float32"), t.const(np.zeros(shape[-1]), "float32"))
    y = sums.reshape(count, -1, shape[-1]) * (scale.reshape(count, 1, 1) * scales(op.filter))
    return activated(op, (y + _bias(op, "float32", t)).reshape(*shape))


def _product(op: tfl.BatchMatMulOp, x: Tensor, y: Tensor, zeros: tuple[int, int]) -> Tensor:
    """TOSA's has one batch axis, and does not broadcast."""
    x, y = (
        m.transpose(*range(len(m.shape) - 2), -1, -2) if is_turned else m
        for m, is_turned in ((x, op.adj_x), (y, op.adj_y))
    )
    if math.prod(y.shape[:-2]) == 1:
        x, y = x.reshape(1, -1, x.shape[-1]), y.reshape(1, *y.shape[-2:])
    else:
        batch = dims(op.output)[:-2]
        x, y = (m.broadcast(*batch, *m.shape[-2:]).reshape(-1, *m.shape[-2:]) for m in (x, y))
    if x.shape[2] != y.shape[1] or x.kind != y.kind:
        raise Unknown("its operands do not fit each other")
    shape = *x.shape[:2], y.shape[2]
    return x.t.make("matmul", x, y, *_zero_points(x, y, zeros), shape=shape, kind=_sum_kind(x))


@lowers(tfl.BatchMatMulOp, when=in_float)
def float_product(op: tfl.BatchMatMulOp, t: Emitter) -> Tensor:
    return _product(op, t.of(op.x), t.of(op.y), (0, 0)).reshape(*dims(op.output))


@lowers(tfl.BatchMatMulOp, when=_is_hybrid)
def hybrid_product(op: tfl.BatchMatMulOp, t: Emitter) -> Tensor:
    require_symmetric(op.y)
    if op.adj_x or len(scales(op.y)) not in (1, dims(op.output)[-1]):
        raise Unknown("its rows are the columns of its operand, or its scales are not by column")
    x = t.of(op.x)
    steps, scale = _steps_of_rows(x, math.prod(x.shape[:-1]), op.asymmetric_quantize_inputs)
    sums = _product(op, steps, t.of(op.y).cast("float32"), (0, 0)).reshape(*dims(op.output))
    return sums * (scale.reshape(*x.shape[:-1], 1) * scales(op.y))


@lowers(tfl.BatchMatMulOp, when=quantized)
def integer_product(op: tfl.BatchMatMulOp, t: Emitter) -> Tensor:
    x, y = t.of(op.x), t.of(op.y)
    if facts(op.output).kind != facts(op.x).kind:
        raise Unknown("its result is wider than its operands")
    sums = _product(
        op, x, y.cast("int16") if x.kind == "int16" else y, (zero_of(op.x), zero_of(op.y))
    )
    factor = float(np.float32(scale_of(op.x) * scale_of(op.y))) / scale_of(op.output)
    largest = x.shape[-2 if op.adj_x else -1] * 255**2
    return as_result(op, sums, factor, largest=largest).reshape(*dims(op.output))
