"""The `tf_saved_model` dialect: the tensors that a program brings with it, and who gets them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.elements import ELEMENTS, Elements
from xtac.dialects.notes import INDEX_PATH
from xtac.dialects.open import OpenDialect
from xtac.dialects.symbols import argument_attributes
from xtac.dialects.tf.attributes import symbol_of, text
from xtac.dialects.tf.op import ANYTHING, STRING, Kind, TfOp

BOUND_INPUT = "tf_saved_model.bound_input"
"""On an argument that no caller passes: the global tensor that it is, or is the handle of."""

FIRST_TYPE = "xtac.first_type"
"""On the handle of a variable whose shape may change: its type while it has its first value."""

INITIALIZER = "xtac.initializer"
"""Marks the function that runs once, before any other."""


class GlobalTensorOp(TfOp):
    """A variable with its first value, if it has one, or a constant."""

    name = "tf_saved_model.global_tensor"
    operand_count = 0
    result_count = 0
    required: ClassVar[Mapping[str, Kind]] = {"sym_name": STRING}
    optional: ClassVar[Mapping[str, Kind]] = dict.fromkeys(
        ("is_mutable", "type", "value"), ANYTHING
    )

    @classmethod
    def of(
        cls, name: str, type: Attribute | None, value: Elements | None, *, is_mutable: bool
    ) -> Self:
        mark = UnitAttr() if is_mutable else None
        given = {"sym_name": StringAttr(name), "type": type, "value": value, "is_mutable": mark}
        return cls.create(properties={key: x for key, x in given.items() if x is not None})

    @property
    def symbol(self) -> str:
        return text(self, "sym_name")

    @property
    def value(self) -> Elements | None:
        value = self.properties.get("value")
        return value if isinstance(value, ELEMENTS) else None

    @property
    def is_mutable(self) -> bool:
        return "is_mutable" in self.properties

    def check(self) -> None:
        if "value" in self.properties and self.value is None:
            raise VerifyException("requires a tensor as its value")


def named(key: str) -> dict[str, Attribute]:
    """Return the attributes of an argument or a result that a signature calls `key`."""
    return {INDEX_PATH: ArrayAttr([StringAttr(key)])}


def bound_to(symbol: str) -> dict[str, Attribute]:
    return {BOUND_INPUT: SymbolRefAttr(symbol)}


def first_type(argument: BlockArgument) -> Attribute:
    """Return the type that an argument has in the first call."""
    owner = argument.block.parent_op()
    notes = argument_attributes(owner, argument.index) if isinstance(owner, FuncOp) else {}
    return notes.get(FIRST_TYPE, argument.type)


def bound_inputs(function: FuncOp) -> dict[int, str]:
    """Return the global tensor of each argument that has one."""
    marks = (argument_attributes(function, x.index).get(BOUND_INPUT) for x in function.args)
    return {i: symbol_of(mark) for i, mark in enumerate(marks) if mark is not None}


TfSavedModel = OpenDialect("tf_saved_model", [GlobalTensorOp])
