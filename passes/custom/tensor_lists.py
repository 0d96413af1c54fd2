"""A list of tensors as one tensor, whose first axis counts the items."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.attributes import attribute_of
from xtac.dialects.constants import constant_ints
from xtac.dialects.construction import set_type
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import (
    DYNAMIC,
    Shape,
    Value,
    check_size,
    describe_shape,
    facts,
    shapes_agree,
    tensor_type,
)
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.flex import flex_name, is_list
from xtac.passes.custom.list_flow import ListFlow, list_flows
from xtac.passes.framework.diagnostics import op_error
from xtac.passes.framework.rule import Declined, Rule
from xtac.passes.inputs.infer_shapes import refine, retype
from xtac.passes.rewrites.engine.editor import Editor

_KINDS = ("float32", "int32", "int64", "bool")
_MOST_LISTED = 1024
# What each operand is, and then the result: a list, an item, all the items, or some integers.
_ROLES = {
    "EmptyTensorList": "nnl",
    "Identity": "ll",
    "TensorListFromTensor": "anl",
    "TensorListGetItem": "lnni",
    "TensorListLength": "ln",
    "TensorListPushBack": "lil",
    "TensorListReserve": "nnl",
    "TensorListSetItem": "lnil",
    "TensorListStack": "lna",
}


def lists_as_tensors(editor: Editor, module: ModuleOp) -> tuple[int, dict[Operation, str]]:
    """Return how many lists became tensors, and the reason for each Flex op of the others."""
    count, reasons = 0, dict[Operation, str]()
    for flow in list_flows(module):
        try:
            tensor = _ListTensor(flow)
        except Unknown as unknown:
            reasons |= dict.fromkeys(filter(flex_name, flow.ops), str(unknown))
            continue
        for value in flow.values:
            set_type(value, tensor_type(tensor.kind, None))
            refine(value, tensor.shape)
        for op in flow.ops:
            outcome = editor.apply(Rule("list-is-tensor", (tfl.CustomOp,), tensor.replacement), op)
            if isinstance(outcome, Declined):
                raise op_error(op, f"does not fit the rest of its list: {outcome.reason}")
        count += 1
    for function in functions_of(module).values() if count else ():
        if function.body.blocks and (end := function.body.blocks[0].last_op):
            retype(function, end.operands)
    return count, reasons


class _ListTensor:
    """Raises `Unknown` if no tensor can stand for the list.

    Where the items have a dynamic length, the tensor has the length 1 until the first is written.
    """

    def __init__(self, flow: ListFlow) -> None:
        from xtac.dialects.custom.flex import as_tf_op  # It loads the `tf` dialect.

        if flow.is_exposed:
            raise Unknown("its list is an input or an output")
        for op in flow.ops:
            _check_roles(op)
        self._tf_ops: dict[Operation, Operation]
        self._tf_ops = {op: as_tf_op(op) for op in flow.ops if isinstance(op, tfl.CustomOp)}
        self._names = {flex_name(op) for op in flow.ops}
        written = self._tensors("i", written=True), self._tensors("a", written=True)
        shapes = [*map(ranked_shape, written[0]), *(ranked_shape(x)[1:] for x in written[1])]
        if not shapes:
            raise Unknown("nothing is written to its list")
        self._item = _common(shapes)
        self.kind = facts([*written[0], *written[1]][0]).kind
        self.shape = (self._length(), *self._item)
        self._check()

    def _tensors(self, role: str, *, written: bool) -> list[Value]:
        return [
            x
            for op in self._tf_ops
            for x, its in zip((*op.operands, *op.results), _ROLES[flex_name(op)], strict=True)
            if its == role and (x.owner is not op) == written
        ]

    def _grows(self, op: Operation) -> bool:
        may_grow = attribute_of(self._tf_ops[op], "resize_if_index_out_of_bounds")
        return bool(may_grow) or flex_name(op) in ("EmptyTensorList", "TensorListPushBack")

    def _length(self) -> int:
        lengths = {ranked_shape(x)[0] for x in self._tensors("a", written=True)}
        for op in self._tf_ops:
            if flex_name(op) == "TensorListReserve":
                (count,) = constant_ints(op.operands[1]) or (None,)
                if count is not None and count < 0:
                    raise Unknown(f"its list has {count} items")
                lengths.add(DYNAMIC if count is None else count)
            elif flex_name(op) == "EmptyTensorList" and constant_ints(op.operands[1]) != (-1,):
                raise Unknown("its list has a limit, on which only TensorFlow raises")
        is_fixed = len(lengths) == 1 and not any(map(self._grows, self._tf_ops))
        return lengths.pop() if is_fixed else DYNAMIC

    def _check(self) -> None:
        try:
            check_size(self.shape)
        except ValueError as error:
            raise Unknown(str(error)) from None
        for role, shape in (("i", self._item), ("a", self.shape)):
            for x in (*self._tensors(role, written=True), *self._tensors(role, written=False)):
                found = facts(x)
                if found.kind != self.kind or self.kind not in _KINDS or found.quantization:
                    raise Unknown(f"its list holds {found.element}")
                if found.shape is not None and not shapes_agree(found.shape, shape):
                    shapes = " and ".join(map(describe_shape, (found.shape, shape)))
                    raise Unknown(f"its list would be read as {shapes}")
        # Only items that are stacked have to have one shape.
        is_written = bool(self._tensors("i", written=True))
        if DYNAMIC in self._item and is_written and "TensorListGetItem" in self._names:
            raise Unknown("its items may differ in a dynamic length; --input-shape can fix that")

    def replacement(self, op: tfl.CustomOp, b: Builder) -> Value:
        first, *rest = op.operands
        match flex_name(op):
            case "TensorListReserve":
                return self._zeros(b, b.reshape(rest[0], (1,)), first)
            case "EmptyTensorList":
                return self._zeros(b, b.ints([0]), first)
            case "TensorListGetItem":
                return b.op(tfl.GatherOp, first, rest[0], axis=0, shape=self._item)
            case "TensorListLength":
                return b.op(tfl.ReshapeOp, self._count(b, first), b.ints(()))
            case "TensorListPushBack":  # WHILE fails on a CONCATENATION to an empty tensor.
                return self._with_item(b, op, first, self._count(b, first), rest[0])
            case "TensorListSetItem":
                return self._with_item(b, op, first, *rest)
        # An op of its own gives the result its name and its type.
        shape = ranked_shape(first)
        lengths = b.ints(shape) if DYNAMIC not in shape else _shape_of(b, first)
        return b.op(tfl.ReshapeOp, first, lengths, shape=shape)

    def _count(self, b: Builder, rows: Value) -> Value:
        """Return the number of items, as a vector."""
        if self.shape[0] != DYNAMIC:
            return b.ints(self.shape[:1])
        return b.slice(_shape_of(b, rows), [0], [1])

    def _zeros(self, b: Builder, count: Value, stated: Value) -> Value:
        """`stated` is the items' shape, with -1 for each length that is not known."""
        least = b.ints([abs(n) for n in self._item])
        if DYNAMIC in self._item and facts(stated).outline == ((len(self._item),), "int32"):
            least = b.op(tfl.MaximumOp, stated, least)
        if DYNAMIC not in self.shape:
            lengths = b.ints(self.shape)
        else:
            lengths = b.concatenation([count, least][: len(self.shape)], 0)
        return b.op(tfl.FillOp, lengths, b.constant(0, self.kind), shape=self.shape)

    def _aligned(self, b: Builder, rows: Value, item: Value) -> tuple[Value, Value]:
        """Return the list with the lengths of the item, and the item as a list of one."""
        if DYNAMIC not in self._item:
            return rows, b.reshape(item, (1, *self._item))
        lengths = b.concatenation([self._count(b, rows), _shape_of(b, item)], 0)
        rows = b.op(tfl.BroadcastToOp, rows, lengths, shape=self.shape)
        return rows, b.op(tfl.ExpandDimsOp, item, b.ints(0))

    def _with_item(
        self, b: Builder, op: Operation, rows: Value, index: Value, item: Value
    ) -> Value:
        (rows, item), start = self._aligned(b, rows, item), b.reshape(index, (1,))
        count, rank = self._count(b, rows), len(self.shape)
        if self._grows(op):
            wanted = b.op(tfl.MaximumOp, count, b.op(tfl.AddOp, start, b.ints([1])))
            amounts = b.pad(b.op(tfl.SubOp, wanted, count), [(1, 2 * rank - 2)])
            rows = b.op(tfl.PadOp, rows, b.reshape(amounts, (rank, 2)), shape=self.shape)
            count = wanted
        if not b.range(index).is_within(0, self.shape[0] - 1):
            # The update would clamp a bad index. A lookup raises on it, as TensorFlow does.
            if 0 <= self.shape[0] <= _MOST_LISTED:
                places = b.ints(np.arange(self.shape[0]))
            else:
                ends = b.ints(0), b.reshape(count, ()), b.ints(1)
                places = b.op(tfl.RangeOp, *ends, shape=self.shape[:1])
            start = b.op(tfl.GatherOp, places, start, axis=0)
        starts = b.concatenation([start, b.ints([0] * (rank - 1))][:rank], 0)
        return b.op(tfl.DynamicUpdateSliceOp, rows, item, starts, shape=self.shape)


def _shape_of(b: Builder, x: Value) -> Value:
    return b.op(tfl.ShapeOp, x, element="int32")


def _check_roles(op: Operation) -> None:
    roles, values = _ROLES.get(flex_name(op)), (*op.operands, *op.results)
    if roles is None:
        raise Unknown(f"{tfl.builtin_name(op)} has no form for a list that is one tensor")
    kinds = ["l" if is_list(x) else "n" if "int" in facts(x).kind else "" for x in values]
    fits = all(k == r or (r in "ia" and k != "l") for k, r in zip(kinds, roles, strict=False))
    if len(values) != len(roles) or len(op.results) != 1 or not fits:
        raise Unknown(f"the operands of {tfl.builtin_name(op)} do not fit it")


def _common(shapes: Sequence[Shape]) -> Shape:
    """Return a shape that covers these, which may differ only where a length is dynamic."""
    if not all(shapes_agree(a, b) for a in shapes for b in shapes):
        raise Unknown(f"its items differ in shape: {', '.join(map(describe_shape, shapes))}")
    return tuple(map(min, zip(*shapes, strict=True)))
