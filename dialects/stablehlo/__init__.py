"""The `stablehlo` dialect, as far as a .tflite file holds it or legalization makes it."""

from xdsl.ir import Dialect

from xtac.dialects.stablehlo import attributes, ops, xla_ops
from xtac.dialects.stablehlo.ops import CompositeOp
from xtac.dialects.tfl.op import ops_of_dialect

StableHLO = Dialect(
    "stablehlo",
    ops_of_dialect("stablehlo"),
    [
        attributes.ComparisonDirectionAttr,
        attributes.ComparisonTypeAttr,
        attributes.ConvDimensions,
        attributes.DotDimensions,
        attributes.GatherDimensions,
        attributes.PrecisionAttr,
        attributes.RngAlgorithmAttr,
        attributes.ScatterDimensions,
    ],
)

__all__ = ["CompositeOp", "StableHLO", "ops", "xla_ops"]
