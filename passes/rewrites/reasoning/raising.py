"""Which ops may run where they did not before, because no value makes their kernels raise."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.effects import is_pure
from xtac.dialects.tensors import DYNAMIC, Value, facts
from xtac.dialects.tfl.bodies import inferred_shapes
from xtac.dialects.tfl.range_analysis import range_of
from xtac.passes.rewrites.reasoning.shapes import is_weights

_CHECK_NO_FLOAT = (
    *(tfl.Elementwise, tfl.Movement, tfl.Reduction, tfl.ArgReduction, tfl.Normalization),
    *(tfl.Window2D, tfl.Window3D, tfl.Resize, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
    *(tfl.ShapeQuery, tfl.CumsumOp, tfl.TopKV2Op, tfl.OneHotOp, tfl.EmbeddingLookupOp),
    *(tfl.DensifyOp, tfl.BitcastOp, tfl.RFFT2dOp),
)
_TAKE_ANY_INTEGER = (
    *(tfl.Elementwise, tfl.ConcatenationOp, tfl.PackOp, tfl.DynamicUpdateSliceOp, tfl.ShapeQuery),
    *(tfl.Convolution, tfl.FullyConnectedOp, tfl.BatchMatMulOp),
)
"""The other ops take their axes, sizes or indices from the integers after their first operand."""
_ROOTS = (tfl.SqrtOp, tfl.RsqrtOp, tfl.LogOp)


def why_it_may_raise(op: Operation) -> str | None:
    """The runtime checks the shapes of every subgraph on loading, so only values matter."""
    if not is_pure(op) or not isinstance(op, _CHECK_NO_FLOAT):
        return "its kernel may check the values that it gets"
    is_float = facts(op.operands[0]).kind.startswith("float")
    if isinstance(op, tfl.FloorDivOp | tfl.FloorModOp) or (type(op) is tfl.DivOp and not is_float):
        divisor = range_of(op.operands[1])
        # The lowest integer over -1 stops the process.
        is_safe = divisor.low > 0 or divisor.high < (0 if is_float else -1)
        return None if is_safe else "the divisor can be 0"
    if isinstance(op, (tfl.PowOp, *_ROOTS)) and not is_float:
        return None if range_of(op.operands[-1]).low >= 0 else "an integer can be negative"
    if isinstance(op, tfl.GatherOp):
        return _bad_index(op.indices, op.params, op.axis)
    if isinstance(op, tfl.GatherNdOp):
        axes = range((facts(op.indices).shape or (0,))[-1])
        reasons = (_bad_index(op.indices, op.params, axis) for axis in axes or (0,))
        return next(filter(None, reasons), None)
    if isinstance(op, tfl.EmbeddingLookupOp):
        return _bad_index(op.lookup, op.value, 0)
    leads = isinstance(op, tfl.FillOp | tfl.SplitOp | tfl.TransposeConvOp)
    sizing = op.operands[:1] if leads else op.operands[1:]
    integers = (x for x in sizing if facts(x).kind in ("int32", "int64"))
    if not isinstance(op, _TAKE_ANY_INTEGER) and not all(map(is_weights, integers)):
        return "an axis or a size is computed at run time"
    return None if inferred_shapes(op) else "its shape is only known at run time"


def _bad_index(indices: Value, table: Value, axis: int) -> str | None:
    shape = facts(table).shape or ()
    length = shape[axis] if -len(shape) <= axis < len(shape) else DYNAMIC
    return None if range_of(indices).is_within(0, length - 1) else "an index can be out of range"
