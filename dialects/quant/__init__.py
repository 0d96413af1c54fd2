"""The `quant` dialect: per-tensor, per-axis and blockwise quantized element types."""

from xdsl.ir import Dialect

from xtac.dialects.quant.types import Blockwise, QuantizedType, Storage, Uniform

Quant = Dialect("quant", [], [QuantizedType])

__all__ = ["Blockwise", "Quant", "QuantizedType", "Storage", "Uniform"]
