"""Which tensors the runtime can only size while it runs. With one, the model does not load."""

from __future__ import annotations

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import DYNAMIC, Shape, Value, describe_shape, facts, shapes_agree
from xtac.dialects.tfl.bodies import ops_run_by, shapes_returned
from xtac.targets.litert_gpu.operands import is_constant

# The operands whose values decide the shape of the result.
_SIZING: dict[type[Operation], tuple[int, ...]] = {
    **dict.fromkeys((tfl.FillOp, tfl.SplitOp, tfl.TransposeConvOp), (0,)),
    **dict.fromkeys((tfl.WhereOp, tfl.RandomUniformOp, tfl.RandomStandardNormalOp), (0,)),
    **dict.fromkeys((tfl.PadOp, tfl.PadV2Op, tfl.MirrorPadOp, tfl.TileOp), (1,)),
    **dict.fromkeys((tfl.ReshapeOp, tfl.ExpandDimsOp, tfl.TransposeOp, tfl.BroadcastToOp), (1,)),
    **dict.fromkeys((tfl.ResizeBilinearOp, tfl.ResizeNearestNeighborOp), (1,)),
    **dict.fromkeys((tfl.ArgMaxOp, tfl.ArgMinOp, tfl.TopKV2Op, tfl.OneHotOp), (1,)),
    **dict.fromkeys((tfl.SparseToDenseOp, tfl.SegmentSumOp, tfl.RFFT2dOp), (1,)),
    **dict.fromkeys(tfl.Reduction.__subclasses__(), (1,)),
    **dict.fromkeys((tfl.SplitVOp, tfl.SpaceToBatchNdOp, tfl.BatchToSpaceNdOp), (1, 2)),
    **dict.fromkeys(tfl.UnsortedSegments.__subclasses__(), (1, 2)),
    tfl.SliceOp: (1, 2),
    tfl.ScatterNdOp: (2,),
    tfl.RangeOp: (0, 1, 2),
    tfl.StridedSliceOp: (1, 2, 3),
    tfl.UniqueOp: (0,),
}
MAY_SIZE_LATE: tuple[type[Operation], ...] = (*_SIZING, tfl.ReadVariableOp, tfl.WhileOp, tfl.IfOp)

# Their kernels compute while the model loads, if their operands are known by then.
_EAGER = (
    *(tfl.StridedSliceOp, tfl.TileOp, tfl.ReshapeOp, tfl.ConcatenationOp, tfl.GatherOp),
    *(tfl.ReduceProdOp, tfl.MulOp, tfl.RangeOp, tfl.BroadcastArgsOp),
)
_LONGEST_CHAIN = 12


def is_known_on_loading(value: Value, depth: int = 0) -> bool:
    if type(value) is not OpResult or depth > _LONGEST_CHAIN:
        return False
    op = value.op
    if is_tensor_source(op) or isinstance(op, tfl.ShapeQuery):
        return True
    return isinstance(op, _EAGER) and all(
        is_known_on_loading(x, depth + 1) for x in operands_of(op)
    )


def has_computed_size(op: tfl.LiteOp) -> bool:
    """Say whether more than constants decides the shape. Those of int32 are never dequantized."""
    sizing = [x for index, x in enumerate(operands_of(op)) if index in _SIZING.get(type(op), ())]
    return not sizing or not all(is_constant(x) and facts(x).kind == "int32" for x in sizing)


def late_size(op: tfl.LiteOp) -> str | None:
    """Say why the size of a result of `op` is not known on loading, if it is not."""
    if op.regions:
        inner = (x for x in ops_run_by(op) if isinstance(x, tfl.LiteOp))
        culprit = next(
            (x for x in inner if isinstance(x, MAY_SIZE_LATE) and _own_late_size(x)), None
        )
        if culprit is not None:
            return f"a {tfl.builtin_name(culprit)} in it has no fixed size"
    return _own_late_size(op)


def _own_late_size(op: tfl.LiteOp) -> str | None:
    """As `late_size`, leaving aside the ops that `op` runs."""
    if isinstance(op, tfl.WhileOp):
        return _growth(op)
    if isinstance(op, tfl.IfOp):
        return _mismatch(op)
    if isinstance(op, tfl.ReadVariableOp):
        return None if facts(op.output).shape else "a scalar variable counts as unsized"
    if isinstance(op, tfl.SliceOp | tfl.TopKV2Op) and facts(op.results[0]).is_static:
        return None  # These kernels trust a static shape in the file.
    if isinstance(op, tfl.SliceOp) and DYNAMIC in (facts(op.input).shape or ()):
        return "it slices a tensor of dynamic shape"
    for index in _SIZING[type(op)]:
        if not is_known_on_loading(operands_of(op)[index]):
            return f"its '{op.declaration.operands[index].name}' is computed at run time"
    return None


def _growth(op: tfl.WhileOp) -> str | None:
    """The runtime tries one turn on the shapes that it loads. A dynamic length could be any."""
    declared = [facts(x).shape for x in op.inputs]
    trials = [[s and tuple(n if m == DYNAMIC else m for m in s) for s in declared] for n in (1, 2)]
    returned = [shapes_returned(op.regions[1].block, shapes) for shapes in trials]
    for before, other, after, others in zip(*trials, *returned, strict=False):
        may_be_loaded_so = before != other and after == others
        is_excused = may_be_loaded_so or {before, after} == {(), (1,)}
        if _differ(before, after) and _differ(other, others) and not is_excused:
            return f"a turn makes {describe_shape(before)} into {describe_shape(after)}"
    return None


def _mismatch(op: tfl.IfOp) -> str | None:
    returned = [shapes_returned(block, ()) for region in op.regions for block in region.blocks]
    for shapes in zip(*returned, strict=False):
        if _differ(shapes[0], shapes[-1]):
            return f"its branches give {' and '.join(map(describe_shape, shapes))}"
    return None


def _differ(one: Shape | None, other: Shape | None) -> bool:
    return one is not None and other is not None and not shapes_agree(one, other)
