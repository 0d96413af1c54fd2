"""Running one op on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.tensors import Array, facts, numpy_dtype

_HANDLE_QUANTIZATION = (tfl.DequantizeOp, tfl.QuantizeOp, tfl.DensifyOp, tfl.ShapeQuery)


def evaluate(op: Operation, operands: Sequence[Array | None]) -> list[Array]:
    """Return the stored values of the results of `op`. Raises `Unknown`.

    Quantized arithmetic is not modelled, since LiteRT's fixed-point rounding differs from any
    computation in floats.
    """
    kernel = kernels[op]
    quantizations = {facts(value).quantization for value in (*op.operands, *op.results)} - {None}
    only_moves = isinstance(op, tfl.Movement) and len(quantizations) == 1
    if getattr(op, "fused_activation_function", "NONE") != "NONE":
        only_moves = False
    if quantizations and not only_moves and not isinstance(op, _HANDLE_QUANTIZATION):
        raise Unknown("it computes on quantized values")
    try:
        with np.errstate(all="ignore"):
            computed = kernel(op, *operands)
            arrays = computed if isinstance(computed, list) else [computed]
            return [
                np.asarray(array).astype(numpy_dtype(facts(result).kind), copy=False)
                for array, result in zip(arrays, op.results, strict=True)
            ]
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise Unknown(f"its operands are not valid: {error}") from None
