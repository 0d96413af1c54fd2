"""The constants of a recurrent layer, joined across its gates and no wider than they were."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts, is_absent, scales, uniform, zero_points
from xtac.dialects.terms.graph import stored_form
from xtac.dialects.tfl.builder import Builder


def _stored(x: Value) -> Array:
    source = stored_form(x)[-1]
    sparse = tfl.sparse_constant(source)
    array = sparse.densified() if sparse else constant_array(source)
    if array is None:
        raise Unknown("its weights are computed at run time")
    return array


def _as_signed(x: Value) -> Array:
    """The hybrid kernels read any 8 bits as int8, and use one scale and no zero point."""
    if facts(x).kind not in ("int8", "uint8") or len(scales(x)) != 1:
        raise Unknown("its quantized weights do not have 8 bits and one scale")
    return _stored(x).view(np.int8)


def real(x: Value) -> Array:
    """Return the numbers that a layer reads in a constant."""
    if facts(x).kind in ("int8", "uint8"):
        return _as_signed(x) * np.float32(scales(x)[0])
    quantization = facts(stored_form(x)[-1]).quantization
    array = tfl.dequantize(_stored(x), quantization) if quantization else _stored(x)
    return array.astype(np.float32, copy=False)


def joined(vectors: Sequence[Value]) -> Array | None:
    """Return these vectors end to end, or None if they are absent."""
    return None if all(map(is_absent, vectors)) else np.concatenate([*map(real, vectors)])


@dataclass(frozen=True)
class Dense:
    """x * transposed(matrices, one below the other) + bias"""

    matrices: Sequence[Value]
    bias: Array | None = None
    asymmetric: bool = False
    """How a hybrid layer quantizes each row of x."""

    def made_in(self, b: Builder) -> Callable[[Value], Value]:
        """Make the constants, and return what adds one product that shares them."""
        weights = self._weights(b)
        bias = b.none() if self.bias is None else b.constant(self.bias)
        asymmetric = self.asymmetric and facts(weights).kind == "int8"
        options = {"keep_num_dims": True, "asymmetric_quantize_inputs": asymmetric}
        return lambda x: b.ops(tfl.FullyConnectedOp, x, weights, bias, **options)[0]  # type: ignore[arg-type]

    def _weights(self, b: Builder) -> Value:
        sources = [stored_form(x)[-1] for x in self.matrices]
        if any(facts(x).quantization for x in self.matrices):
            return _in_8_bits(b, self.matrices, [*map(_as_signed, self.matrices)])
        if all(facts(x).kind == "float16" for x in sources):
            return b.dequantize(b.constant(_stacked([*map(_stored, sources)])))
        if all(map(_is_symmetric, sources)):
            return b.dequantize(_in_8_bits(b, sources, [*map(_stored, sources)]))
        return b.constant(_stacked([*map(real, self.matrices)]))


def _stacked(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _is_symmetric(x: Value) -> bool:
    found = uniform(x)
    return bool(found and facts(x).kind == "int8" and not found.axis and not any(zero_points(x)))


def _in_8_bits(b: Builder, matrices: Sequence[Value], stored: Sequence[Array]) -> Value:
    """Each row keeps its scale."""
    each = (np.broadcast_to(scales(x), len(a)) for x, a in zip(matrices, stored, strict=True))
    rows = tuple(np.concatenate([*each]).tolist())
    rows, axis = (rows, 0) if len(set(rows)) > 1 else (rows[:1], None)
    element = QuantizedType(Uniform(Storage(8, True), rows, (0,) * len(rows), axis))
    return b.constant(_stacked(stored), element)
