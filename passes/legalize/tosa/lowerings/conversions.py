"""Ops that change how numbers are stored."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, bits, dims, facts
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.floats import steps_of, towards_zero
from xtac.passes.legalize.tosa.integers import as_result, held_kind, offset_of, scale_of, zero_of
from xtac.passes.legalize.tosa.lowering import lowers, quantized
from xtac.passes.legalize.tosa.lowerings.elementwise import number, stored, to_the_last_bit


@lowers(tfl.CastOp)
def cast(op: tfl.CastOp, t: Emitter) -> Tensor:
    source, result = facts(op.input).kind, facts(op.output).kind
    if "complex" in source + result or bits(result) < 8:
        raise Unknown(f"TOSA does not cast {source} to {result}")
    if "float" in result:
        x = t.of(op.input)
        return (x.cast("float32") + offset_of(op.input)).cast(result)
    if "float" not in source:
        return stored(number(op.input, t), op.output)
    x = to_the_last_bit(op.input, t) if source == "float32" else t.of(op.input).cast("float32")
    return stored(x if result == "bool" else towards_zero(x), op.output)


def real(value: Value, t: Emitter) -> Tensor:
    """Return the float32 numbers that a tensor stands for, with one rounding."""
    x, found = t.of(value), facts(value).quantization
    if found is None:
        if "float" not in x.kind:
            raise Unknown("the operand has no scale")
        return x.cast("float32")
    if isinstance(found, Uniform):
        along = [-1 if axis == found.axis else 1 for axis in range(len(x.shape))]
        scales, zeros = np.reshape(found.scales, along), np.reshape(found.zero_points, along)
    else:
        # [..., n, ...] as [..., blocks, n / blocks, ...], with one scale along the latter.
        pairs = [(n, length // n) for n, length in zip(found.scales.shape, x.shape, strict=True)]
        x, along = x.reshape(*np.ravel(pairs)), [k for n, _ in pairs for k in (n, 1)]
        scales, zeros = found.scales.reshape(along), found.offsets.reshape(along)
    x, zeros = x.cast("float32"), zeros.astype(np.int64) - offset_of(value)
    return ((x - zeros if zeros.any() else x) * scales).reshape(*dims(value))


@lowers(tfl.DequantizeOp)
def dequantize(op: tfl.DequantizeOp, t: Emitter) -> Tensor:
    return real(op.input, t)


@lowers(tfl.QuantizeOp, when=quantized)
def quantize(op: tfl.QuantizeOp, t: Emitter) -> Tensor:
    scale, width = scale_of(op.output), bits(facts(op.output).kind)
    if facts(op.input).quantization:
        return as_result(op, t.of(op.input), scale_of(op.input) / scale, zero=zero_of(op.input))
    if facts(op.input).kind != "float32" or width not in (8, 16) or not 2e-30 < scale < 2e30:
        raise Unknown("it does not go from float32 to 8 or 16 bits, at an ordinary scale")
    steps = steps_of(to_the_last_bit(op.input, t), scale, width)
    return (steps + zero_of(op.output)).cast(held_kind(op.output))
