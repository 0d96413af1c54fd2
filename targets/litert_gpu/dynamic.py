"""Which tensors the runtime can only size while it runs. One is enough to keep the GPU out."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.notes import interface_notes
from xtac.dialects.tensors import DYNAMIC, Value, facts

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
    tfl.SliceOp: (1, 2),
    tfl.ScatterNdOp: (2,),
    tfl.RangeOp: (0, 1, 2),
    tfl.StridedSliceOp: (1, 2, 3),
    tfl.UniqueOp: (0,),
}
SIZED_BY_VALUE = tuple(_SIZING)

# Their kernels compute while the model loads, if their operands are known by then.
_EAGER = (
    *(tfl.StridedSliceOp, tfl.PackOp, tfl.ReshapeOp, tfl.ConcatenationOp, tfl.GatherOp),
    *(tfl.ReduceProdOp, tfl.MulOp, tfl.RangeOp, tfl.BroadcastArgsOp),
)
_LONGEST_CHAIN = 12


def is_known_on_loading(value: Value, depth: int = 0) -> bool:
    op = value.owner
    if not isinstance(op, Operation) or depth > _LONGEST_CHAIN:
        return False
    if is_tensor_source(op) or isinstance(op, tfl.ShapeQuery):
        return True
    return isinstance(op, _EAGER) and all(is_known_on_loading(x, depth + 1) for x in op._operands)


def late_size(op: tfl.LiteOp) -> str | None:
    """Return the name of an operand that sizes the result of `op` and is not known on loading."""
    if isinstance(op, tfl.SliceOp | tfl.TopKV2Op) and facts(op.results[0]).is_static:
        return None  # These kernels trust a static shape in the file.
    for index in _SIZING[type(op)]:
        if not is_known_on_loading(op._operands[index]):
            return op.declaration.operands[index].name
    return None


def input_shape_flags(op: Operation) -> str:
    """Return the flags that fix the dynamic inputs of the function that holds `op`."""
    function = op.parent_op()
    if not isinstance(function, FuncOp):
        return ""
    shapes = [facts(argument).shape or () for argument in function.args]
    if not any(DYNAMIC in shape for shape in shapes):
        return ""
    names = [
        getattr(noted.get("name"), "data", "") for noted in interface_notes(function, "inputs")
    ]
    return " ".join(
        f"--input-shape {name or f'arg{i}'}={_example(shape)}"
        for i, (name, shape) in enumerate(zip(names, shapes, strict=True))
        if DYNAMIC in shape
    )


def _example(shape: tuple[int, ...]) -> str:
    """A dynamic batch is most likely 1. Any other length is for the user to fill in."""
    return ",".join(str(n) if n != DYNAMIC else "N" if i else "1" for i, n in enumerate(shape))
