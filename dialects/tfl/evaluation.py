"""Running one op on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from xdsl.ir import Attribute, Block, Operation

from xtac.dialects import tfl
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.tensors import Array, Value, facts, numpy_dtype, tensor_type
from xtac.dialects.tfl.unsettled import guessing

_HANDLE_QUANTIZATION = (tfl.DequantizeOp, tfl.QuantizeOp, tfl.DensifyOp, tfl.ShapeQuery)
_IGNORE_QUANTIZATION = (tfl.CastOp, tfl.MaximumOp, tfl.MinimumOp)


def evaluate(
    op: Operation, operands: Sequence[Array | None], *, approximately: bool = False
) -> list[Array]:
    """Return the stored values of the results of `op`. Raises `Unknown`.

    LiteRT's fixed-point rounding differs from any computation in floats, so quantized arithmetic
    is only done `approximately`: on the real values, with the results rounded once. So is
    what LiteRT has no one answer for, such as the integer that infinity is quantized to.
    The kernel of another dialect's op always gets stored values, and the op with its scales.
    """
    kernel = kernels[op]
    gives, takes = ("string" in (facts(x).kind for x in xs) for xs in (op.results, op.operands))
    if gives and not takes and not isinstance(op, tfl.Stateful) and op.operands:
        raise Unknown("it has no strings to make its result of")
    quantizations = {facts(value).quantization for value in (*op.operands, *op.results)} - {None}
    only_moves = isinstance(op, tfl.Movement | tfl.Select) and len(quantizations) == 1
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        only_moves = False
    takes_stored = only_moves or isinstance(op, _HANDLE_QUANTIZATION + _IGNORE_QUANTIZATION)
    in_floats = quantizations and not takes_stored and isinstance(op, tfl.LiteOp)
    if in_floats and not approximately:
        raise Unknown("it computes on quantized values")
    try:
        with np.errstate(all="ignore"), guessing() if approximately else nullcontext():
            if in_floats:
                arrays = _in_floats(op, operands)
            else:
                computed = kernel(op, *operands)
                arrays = computed if isinstance(computed, list) else [computed]
            return [
                np.asarray(array).astype(numpy_dtype(facts(result).kind), copy=False)
                for array, result in zip(arrays, op.results, strict=True)
            ]
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise Unknown(f"its operands are not valid: {error}") from None


def _in_floats(op: Operation, operands: Sequence[Array | None]) -> list[Array]:
    """A kernel may read its op's types, so it is given a twin of `op` that works on floats."""

    def real_type(value: Value) -> Attribute:
        found = facts(value)
        return tensor_type("float32", found.shape) if found.quantization else value.type

    arrays = [
        tfl.dequantize(array, scales)
        if array is not None and (scales := facts(x).quantization)
        else array
        for x, array in zip(op.operands, operands, strict=True)
    ]
    if isinstance(op, tfl.Convolution | tfl.FullyConnectedOp) and operands[2] is not None:
        source, weights = facts(op.input).quantization, facts(op.filter).quantization
        if isinstance(source, Uniform) and isinstance(weights, Uniform):
            # LiteRT adds the stored bias to the sums, whatever scale it claims to have.
            arrays[2] = (operands[2] * np.multiply(source.scales, weights.scales)).astype(
                np.float32
            )
    twin = op.create(
        operands=Block(arg_types=map(real_type, op.operands)).args,
        result_types=[*map(real_type, op.results)],
        properties=op.properties,
        attributes=op.attributes,
    )
    return [
        tfl.quantize(array, scales) if (scales := facts(result).quantization) else array
        for result, array in zip(op.results, evaluate(twin, arrays), strict=True)
    ]
