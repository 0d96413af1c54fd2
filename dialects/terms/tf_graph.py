"""Terms as `tf` ops."""

from __future__ import annotations

from functools import cache
from typing import Any

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation

from xtac.dialects.elements import from_array
from xtac.dialects.tensors import Array, Shape
from xtac.dialects.terms.graph import Graph
from xtac.dialects.terms.term import Term
from xtac.dialects.tf import DECLARED


@cache
def _op_class(name: str) -> type[Operation]:
    return DECLARED.get(name) or UnregisteredOp.with_name(name)


def _attribute(value: bool | int | str | Attribute) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if isinstance(value, str):
        return StringAttr(value)
    return BoolAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, 64)


class TfGraph(Graph):
    def _constant(self, array: Array, kind: str) -> Operation:
        properties = {"value": from_array(array, kind)}
        parts = self._parts((), array.shape, kind)
        return _op_class("tf.Const").create(**parts, properties=properties)

    def _emit(
        self, name: str, operands: list[Term], shape: Shape, kind: str, options: dict[str, Any]
    ) -> Term:
        options = dict(options)
        if name in ("ConcatV2", "GatherV2"):
            operands = [*operands, self.ints(options.pop("axis"))]
        elif name == "BatchMatMulV2" and len(shape) == 2 and not kind.startswith("complex"):
            name, options = (
                "MatMul",
                {"transpose_a": options["adj_x"], "transpose_b": options["adj_y"]},
            )
        properties = {key: _attribute(value) for key, value in options.items()}
        op = _op_class(f"tf.{name}").create(
            **self._parts(operands, shape, kind), properties=properties
        )
        return self.add(op)[0]
