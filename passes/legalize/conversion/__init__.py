"""Dialect conversion: say what is legal, give patterns, and hear of each op that is left.

@pattern(tfl.ReluOp)
def relu_is_clamp(op: tfl.ReluOp, b: ConversionBuilder) -> Value | Declined:
    if facts(op.x).kind != "float32":
        return Declined("it is not in float32")
    return b.create(ClampOp, b.converted(op.x), type=b.type_of(op.y), low=FloatAttr(0, 32))

TO_NPU = Conversion("npu", legal=["npu"], patterns=[relu_is_clamp], types=STORAGE_TYPES)
TO_NPU.apply(module)  # In a pass. Raises a `CompileError` with a note on each op that is left.
TARGET = LoweringTarget("npu", "Our accelerator", TO_NPU)  # For `xtac check` and `compile`.
"""

from xtac.passes.framework.rule import Declined, Outcome
from xtac.passes.legalize.conversion.builder import ConversionBuilder
from xtac.passes.legalize.conversion.conversion import Conversion
from xtac.passes.legalize.conversion.patterns import Left, Pattern, pattern
from xtac.passes.legalize.conversion.target import LoweringTarget, Runner
from xtac.passes.legalize.conversion.types import STORAGE_TYPES, TypeConverter, storage_type

__all__ = [
    "STORAGE_TYPES",
    "Conversion",
    "ConversionBuilder",
    "Declined",
    "Left",
    "LoweringTarget",
    "Outcome",
    "Pattern",
    "Runner",
    "TypeConverter",
    "pattern",
    "storage_type",
]
