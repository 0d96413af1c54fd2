"""Where Vela keeps a tensor: inside another or apart, and with its channels in bricks or not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate, islice

from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints, is_tensor_source
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import Value, facts
from xtac.targets.ethos_u.cycles import BRICK
from xtac.targets.ethos_u.operands import data_operands, nhwc, shape_of

SLICES = (tfl.SliceOp, tfl.StridedSliceOp, tfl.SplitOp, tfl.SplitVOp, tfl.UnpackOp)
JOINS = (tfl.ConcatenationOp, tfl.PackOp)
ACTIVATIONS = (
    *(tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op, tfl.LogisticOp, tfl.TanhOp, tfl.ExpOp),
    *(tfl.LogOp, tfl.RsqrtOp, tfl.GeluOp, tfl.EluOp, tfl.HardSwishOp),
)

_FUSED_AFTER = (*ACTIVATIONS, tfl.QuantizeOp)
_CANNOT_READ_A_SLICE = (
    *(tfl.TileOp, tfl.TransposeOp, tfl.GatherOp, tfl.ScatterNdOp, tfl.AssignVariableOp),
    *SLICES,
)
_CANNOT_WRITE_A_SLICE = (tfl.Movement, tfl.ReadVariableOp)
_TAKE_AN_ACTIVATION = (tfl.Window2D, tfl.FullyConnectedOp, tfl.Binary)
_TAKE_BRICKS = (
    *(tfl.Window2D, tfl.Elementwise, tfl.Resize, tfl.Padding, tfl.ConcatenationOp, tfl.Reduction),
    *(tfl.FullyConnectedOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.SplitOp, tfl.SplitVOp),
    tfl.ArgMaxOp,
)
_MOST_NEAR = 64
"""Looking at more readers or pieces for each op would take quadratic time."""


def is_reshape(op: object) -> bool:
    if not isinstance(op, tfl.TransposeOp):
        return isinstance(op, tfl.Reshaping)
    shape = shape_of(op.input)
    moved = [axis for axis in constant_ints(op.perm) or () if shape[axis:][:1] != (1,)]
    return moved == sorted(moved)


class Layout:
    """It holds for the ops as they are now; make another after changing them."""

    def __init__(
        self,
        is_on_host: Callable[[Operation], bool],
        is_live: Callable[[Operation], bool] = lambda op: op.parent is not None,
        most: int | None = None,
    ) -> None:
        """It looks at no more than the `most` uses of a tensor, or pieces of an op."""
        self._is_on_host, self._is_live, self._most = is_on_host, is_live, most
        self.is_inner, self._takes_bricks = cache(self._is_inner), cache(self._all_take_bricks)

    @staticmethod
    def around(op: Operation, is_refused: Callable[[Operation], bool]) -> Layout:
        """Return the layout if `op` is on the NPU, estimated where it has very many neighbours."""

        @cache
        def is_on_host(other: Operation) -> bool:
            if len(operands_of(other)) + len(other.results) > _MOST_NEAR:
                return not isinstance(other, (*JOINS, *SLICES))
            return is_refused(other)

        return Layout(lambda other: other is not op and is_on_host(other), most=_MOST_NEAR + 1)

    def is_on_npu(self, op: object) -> bool:
        if not isinstance(op, tfl.LiteOp) or is_tensor_source(op):
            return False
        return self._is_live(op) and not self._is_on_host(op)

    def readers(self, value: Value, most: int | None = None) -> list[Operation]:
        """Return the ops that read it, less the function's end, or only so many of them."""
        found: dict[Operation, None] = {}
        for use in islice(value.uses, self._most):
            if len(found) == most:
                break
            if use.operation.next_op and self._is_live(use.operation):
                found[use.operation] = None
        return list(found)

    def leaves_the_npu(self, value: Value) -> bool:
        """Say whether the host or the caller reads it."""
        is_output = any(use.operation.next_op is None for use in islice(value.uses, self._most))
        return is_output or any(map(self._is_on_host, self.readers(value)))

    def _is_inner(self, value: Value) -> bool:
        """Say whether only the NPU writes and reads it."""
        return self.is_on_npu(value.owner) and not self.leaves_the_npu(value)

    def is_read_in_place(self, piece: Value) -> bool:
        """Say whether the readers of a slice take it straight from the whole."""
        source = piece.owner
        if not isinstance(source, SLICES) or not self.is_inner(piece):
            return False
        if isinstance(source, tfl.UnpackOp) and source.axis and facts(piece).size > 1:
            return False
        readers = self.readers(piece)
        return not any(isinstance(op, _CANNOT_READ_A_SLICE) or is_reshape(op) for op in readers)

    def is_written_in_place(self, piece: Value) -> bool:
        """Say whether it is computed straight into the join that reads it."""
        use = piece.get_unique_use()
        if use is None or not isinstance(whole := use.operation, JOINS):
            return False
        return (
            self.is_on_npu(piece.owner)
            and self.is_on_npu(whole)
            and not isinstance(piece.owner, _CANNOT_WRITE_A_SLICE)
            and facts(piece).element == facts(whole.output).element
            and (isinstance(whole, tfl.ConcatenationOp) or whole.axis == 0)
        )

    def is_fused(self, op: Operation) -> bool:
        """Say whether the one job that reads or writes for `op` does its work too."""
        if isinstance(op, _FUSED_AFTER):
            x, source = op.operands[0], op.operands[0].owner
            if isinstance(op, tfl.QuantizeOp):
                can_take = type(source) is tfl.MulOp and facts(x).kind == "int16"
            else:
                can_take = isinstance(source, _TAKE_AN_ACTIVATION)
            is_free = getattr(source, "fused_activation_function", "NONE") == "NONE"
            is_free &= can_take and x.has_one_use()
            return is_free and self.is_on_npu(source) and self.is_on_npu(op)
        if type(op) is not tfl.PadOp or not self.is_inner(op.output):
            return False
        before, after = nhwc(op.input), nhwc(op.output)
        return before[::3] == after[::3] and all(
            isinstance(reader, tfl.Convolution) and reader.padding == "VALID"
            for reader in self.readers(op.output)
        )

    def is_copied(self, op: Operation) -> bool:
        """Say whether a reshape takes a copy, because both of its shapes must exist."""
        x, result = op.operands[0], op.results[0]
        if len(self.readers(x, 2)) > 1 and shape_of(x) != shape_of(result):
            return True
        return self.leaves_the_npu(result) and not self.is_inner(x)

    def home(self, value: Value) -> Value:
        """Return the tensor in whose bytes it lies, looking past all but reshapes."""
        while True:
            source, use = value.owner, value.get_unique_use()
            if isinstance(source, Operation) and (
                self.is_read_in_place(value)
                or (type(source) is tfl.PadOp and self.is_fused(source))
            ):
                value = data_operands(source)[0]
            elif use and (
                self.is_written_in_place(value)
                or (isinstance(use.operation, _FUSED_AFTER) and self.is_fused(use.operation))
            ):
                value = use.operation.results[0]
            else:
                return value

    def is_bricked(self, value: Value) -> bool:
        """Bricks take the same rows and channels in the writer and in every reader."""
        value = self.home(value)
        while isinstance(value.owner, tfl.Reshaping) and self.is_inner(value):
            value = value.owner.input
        return isinstance(value, OpResult) and self._takes_bricks(value)

    def _all_take_bricks(self, value: OpResult) -> bool:
        wanted, pending = self._view(value.op, value), list[Value]([value])
        for x in pending:
            readers = self.readers(x, _MOST_NEAR + 1)
            if wanted is None or len(readers) > _MOST_NEAR or not self.is_inner(x):
                return False
            pending += [op.output for op in readers if isinstance(op, tfl.Reshaping)]
            others = (op for op in readers if not isinstance(op, tfl.Reshaping))
            if any(self._view(op, x) != wanted for op in others):
                return False
        return True

    def is_flattened(self, op: Operation) -> bool:
        """Say whether Vela gives an elementwise op of few channels a shape with more."""
        if not isinstance(op, tfl.Elementwise):
            return False
        shape, tensors = shape_of(op.results[0]), (*operands_of(op), *op.results)
        return (
            nhwc(op.results[0])[3] < BRICK < facts(op.results[0]).size
            and all(facts(x).size == 1 or shape_of(x) == shape for x in tensors)
            and not any(self.is_read_in_place(x) or self.is_written_in_place(x) for x in tensors)
        )

    def _view(self, op: Operation, x: Value) -> object:
        """Return the rows and channels that `op` sees in `x`, or None if it needs no bricks."""
        is_written, shape = x.owner is op, nhwc(x)
        if not isinstance(op, (*_TAKE_BRICKS, tfl.SoftmaxOp) if is_written else _TAKE_BRICKS):
            return None
        if self.is_flattened(op) or (isinstance(op, tfl.Reduction) and is_written):
            return "flat" if shape[3] < BRICK else shape[2:]
        if isinstance(op, tfl.Reduction) and nhwc(op.output)[3] != shape[3]:
            return None
        if isinstance(op, tfl.FullyConnectedOp) and facts(x).size > shape[3]:
            return "rows", shape[3]
        if isinstance(op, tfl.ResizeBilinearOp) and op.half_pixel_centers and is_written:
            return None
        if isinstance(op, tfl.ConcatenationOp) and is_written:
            return shape[2:] if self._starts_at_bricks(op.values, x) else None
        if isinstance(op, SLICES) and not is_written:
            begin = constant_ints(op.begin) if hasattr(op, "begin") else None
            is_aligned = not begin[-1] % BRICK if begin else self._starts_at_bricks(op.results, x)
            return shape[2:] if is_aligned else None
        return shape[2:]

    def _starts_at_bricks(self, pieces: Iterable[Value], whole: Value) -> bool:
        depths = [nhwc(piece)[3] for piece in islice(pieces, self._most)]
        return depths[0] == nhwc(whole)[3] or not any(n % BRICK for n in accumulate(depths[:-1]))
