"""The shapes that variables have in the first call, which their types may leave open."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from xtac.dialects.symbols import argument_attributes
from xtac.dialects.tensors import Shape, tensor_type
from xtac.dialects.tf_saved_model import FIRST_TYPE
from xtac.dialects.tf_type import ResourceType
from xtac.passes.cluster.analysis.elements import Elements
from xtac.passes.cluster.calls import Functions


def note_first_shapes(module: ModuleOp, shapes: Mapping[BlockArgument, Shape]) -> None:
    """The types stay as they are, since the program may assign a value of another shape."""
    elements = Elements(Functions(module))
    for handle, shape in shapes.items():
        function = handle.block.parent_op()
        assert isinstance(function, FuncOp)
        if element := elements.of(handle):  # Else no op reads or assigns it.
            held = function.arg_attrs or [DictionaryAttr({})] * len(function.args)
            notes, first = list(held), tensor_type(ResourceType([tensor_type(element, shape)]), ())
            own = argument_attributes(function, handle.index)
            notes[handle.index] = DictionaryAttr({**own, FIRST_TYPE: first})
            function.arg_attrs = ArrayAttr(notes)
