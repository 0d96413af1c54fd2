"""Terms as `tfl` ops, in forms that LiteRT's own kernels take."""

from __future__ import annotations

import math
from itertools import groupby
from typing import Any

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.elements import from_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, facts, tensor_type
from xtac.dialects.terms.graph import Graph, stored_form
from xtac.dialects.terms.term import Term
from xtac.dialects.tfl.builder import Builder, constant_op

_OPS: dict[str, type[tfl.LiteOp]] = {
    **{
        name: getattr(tfl, f"{name}Op")
        for name in """Abs Atan2 BroadcastTo Cast Cos Cumsum Equal Exp Floor GatherNd Greater
        GreaterEqual Less LessEqual Log LogSoftmax LogicalAnd LogicalNot LogicalOr Maximum Mean
        Minimum Mul Neg Pad PadV2 Pow Relu Relu6 Reshape ReverseSequence ReverseV2 Rsqrt ScatterNd
        SelectV2 Sin Slice Softmax Sqrt StridedSlice Sub Sum Tanh Transpose Dequantize Conv2D
        DepthwiseConv2D TransposeConv MaxPool2D AveragePool2D SpaceToDepth DepthToSpace
        DynamicUpdateSlice""".split()  # noqa: SIM905
    },
    "AddV2": tfl.AddOp,
    "BatchMatMulV2": tfl.BatchMatMulOp,
    "BatchToSpaceND": tfl.BatchToSpaceNdOp,
    "ConcatV2": tfl.ConcatenationOp,
    "GatherV2": tfl.GatherOp,
    "Max": tfl.ReduceMaxOp,
    "Prod": tfl.ReduceProdOp,
    "ReadVariableOp": tfl.ReadVariableOp,
    "RealDiv": tfl.DivOp,
    "Sigmoid": tfl.LogisticOp,
    "SpaceToBatchND": tfl.SpaceToBatchNdOp,
}

_MOST_AXES = 4
"""Several of LiteRT's kernels for broadcasting and slicing stop at this rank or the next."""

_PER_AXIS = {"Slice": (0, None), "StridedSlice": (0, None, 1)}
"""For each operand after the first, its entry for an axis that is left whole; None: the length."""


class LiteGraph(Graph):
    def _constant(self, array: Array, kind: str) -> Operation:
        return constant_op(from_array(array, kind), tensor_type(kind, array.shape))

    def _emit(
        self, name: str, operands: list[Term], shape: Shape, kind: str, options: dict[str, Any]
    ) -> Term:
        if name not in _OPS:
            raise Unknown(f"it needs {name}, and LiteRT has no such op")
        op = _OPS[name]
        if len(shape) > (6 if name in ("AddV2", "Mul", "Sub") else _MOST_AXES):
            merged = None
            if issubclass(op, tfl.Elementwise) and any(x.shape != shape for x in operands):
                merged = _merged_broadcast(operands, shape)
            elif name in ("Pad", "PadV2", *_PER_AXIS):
                merged = _merged_window(name, operands, shape)
            if merged and len(merged[1]) < len(shape):
                return self.emit(name, *merged, kind, **options).reshape(shape)
        made: list[Operation] = []
        Builder(made.append).op(
            op, *(x.value for x in operands), element=kind, shape=shape, **options
        )
        for absent in made[:-1]:
            self.insert(absent)
        return self.add(made[-1])[0]

    def _folded(self, op: Operation, array: Array, result: Value) -> Term:
        """Weights that are stored as float16 stay so when they are moved."""
        if isinstance(op, tfl.Rearrangement) and len(op.operands) == 2:
            stored = facts(stored_form(op.input)[-1])
            if stored.kind == "float16" and facts(result).kind == "float32":
                half = self.constant(array, "float16")
                return self.emit("Dequantize", [half], array.shape, "float32")
        return super()._folded(op, array, result)


def _merged_broadcast(operands: list[Term], shape: Shape) -> tuple[list[Term], Shape]:
    """Join neighbouring axes along which each operand is either whole or repeated."""
    full = [(1,) * (len(shape) - x.rank) + x.shape for x in operands]
    long = [axis for axis, n in enumerate(shape) if n != 1]
    runs = [list(run) for _, run in groupby(long, lambda i: [s[i] == 1 for s in full])]

    def joined(lengths: Shape) -> Shape:
        return tuple(math.prod(lengths[axis] for axis in run) for run in runs)

    return [x.reshape(joined(s)) for x, s in zip(operands, full, strict=True)], joined(shape)


def _merged_window(name: str, operands: list[Term], shape: Shape) -> tuple[list[Term], Shape]:
    """Join neighbouring axes that a slice or a padding leaves whole."""
    x, *rest = operands
    key = [-1 if m == n else axis for axis, (m, n) in enumerate(zip(x.shape, shape, strict=True))]
    runs = [list(run) for _, run in groupby(range(x.rank), key.__getitem__)]
    source, result = ([math.prod(s[i] for i in run) for run in runs] for s in (x.shape, shape))
    if name in _PER_AXIS:
        for place, whole in enumerate(_PER_AXIS[name]):
            old = rest[place].ints()
            entries = [
                old[run[0]] if key[run[0]] >= 0 else n if whole is None else whole
                for run, n in zip(runs, source, strict=True)
            ]
            rest[place] = x.graph.ints(entries)
    else:
        old = rest[0].ints()
        rest[0] = x.graph.ints([old[2 * run[0] : 2 * run[0] + 2] for run in runs])
    return [x.reshape(source), *rest], tuple(result)
