"""Ops that run something else: other subgraphs, or code that the runtime is given."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.elements import Bytes
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.dialects.tfl.op import LiteOp, Operand, Operands, Results, op_traits


class Terminator(LiteOp):
    traits = op_traits(IsTerminator())
    values = Operands()


class YieldOp(Terminator, op="yield", builtin=""): ...


class RegionOp(LiteOp):
    """A .tflite file holds each of its regions as a subgraph."""

    traits = op_traits()
    terminator: ClassVar[type[Terminator]] = YieldOp
    captures: ClassVar[bool] = False
    """Whether its regions use values from outside, rather than taking arguments."""

    def verify_(self) -> None:
        super().verify_()
        wires = [x.wire for x in self.declaration.options.values() if x.meaning is o.Meaning.REGION]
        if "[i" not in wires and len(self.regions) != len(wires):
            raise VerifyException(f"requires {len(wires)} regions; it has {len(self.regions)}")
        for region in self.regions:
            if len(region.blocks) > 1 or (not region.blocks and not self.captures):
                raise VerifyException("requires each region to have one block")


class WhileOp(RegionOp, op="while", table="While"):
    property_names = frozenset({"is_stateless"})
    inputs = Operands()
    outputs = Results()
    cond_subgraph_index = o.region()
    body_subgraph_index = o.region()


class IfOp(RegionOp, op="if", table="If"):
    captures = True
    cond = Operand()
    outputs = Results()
    then_subgraph_index = o.region()
    else_subgraph_index = o.region()


class CallOnceOp(LiteOp, op="call_once", table="CallOnce"):
    traits = op_traits()
    session_init_function = o.function_name().stored_as("init_subgraph_index")


class Opaque(LiteOp):
    """Nothing is known of what it does, so it is taken to have side effects."""

    traits = op_traits()
    inputs = Operands()
    outputs = Results()


class CallOp(Opaque, op="call", table="Call"):
    callee = o.function(wire="I").stored_as("subgraph")


class DelegateOp(Opaque, op="delegate"): ...


class CustomOp(Opaque, op="custom"):
    property_names = frozenset({"custom_code", "custom_option"})

    @property
    def custom_code(self) -> str:
        code = self.properties.get("custom_code")
        return code.data if isinstance(code, StringAttr) else ""

    @property
    def custom_option(self) -> Bytes:
        option = self.properties.get("custom_option")
        return option.data if isinstance(option, ConstBytesAttr) else b""

    def verify_(self) -> None:
        super().verify_()
        for name, kind in (("custom_code", StringAttr), ("custom_option", ConstBytesAttr)):
            if not isinstance(self.properties.get(name), kind):
                raise VerifyException(f"requires attribute '{name}'")
