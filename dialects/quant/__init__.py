"""The `quant` dialect: per-tensor, per-axis and blockwise quantized element types, and casts."""

from xdsl.ir import Dialect

from xtac.dialects.quant.casts import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from xtac.dialects.quant.types import Blockwise, QuantizedType, Storage, Uniform

Quant = Dialect("quant", [DequantizeCastOp, QuantizeCastOp, StorageCastOp], [QuantizedType])

__all__ = [
    "Blockwise",
    "DequantizeCastOp",
    "Quant",
    "QuantizeCastOp",
    "QuantizedType",
    "Storage",
    "StorageCastOp",
    "Uniform",
]
