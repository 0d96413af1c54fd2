"""StableHLO, and the dialects that JAX mixes with it.

The ops that a .tflite file holds or legalization makes are declared. The rest are carried along,
and `effects` knows which of them only compute.
"""

from xtac.dialects.open import OpenDialect
from xtac.dialects.stablehlo import attributes, ops, xla_ops
from xtac.dialects.stablehlo.ops import CompositeOp
from xtac.dialects.tfl.op import ops_of_dialect

StableHLO = OpenDialect(
    "stablehlo",
    ops_of_dialect("stablehlo"),
    [
        attributes.ComparisonDirectionAttr,
        attributes.ComparisonTypeAttr,
        attributes.ConvDimensions,
        attributes.DotDimensions,
        attributes.FftTypeAttr,
        attributes.GatherDimensions,
        attributes.PrecisionAttr,
        attributes.RngAlgorithmAttr,
        attributes.ScatterDimensions,
        attributes.TokenType,
    ],
)
CHLO, MHLO, SDY = OpenDialect("chlo"), OpenDialect("mhlo"), OpenDialect("sdy")

__all__ = ["CHLO", "MHLO", "SDY", "CompositeOp", "StableHLO", "ops", "xla_ops"]
