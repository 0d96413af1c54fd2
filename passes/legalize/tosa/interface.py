"""The arguments and results of a lowered function, and what describes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    FunctionType,
    IntegerAttr,
    f64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation

from xtac.dialects.construction import set_operand, set_type
from xtac.dialects.notes import ENTRY_FUNCTION, EXPORTED_NAMES, INDEX_PATH
from xtac.dialects.quant import Uniform
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, dims, facts, tensor_type, type_facts
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.conversion import ConversionBuilder
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.integers import raw_rescale
from xtac.passes.legalize.tosa.types import NOT_STATIC, TYPES, UNSIGNED_OFFSET

_ONE = [1 << 30], [30]
_OFFSET_BITS = UNSIGNED_OFFSET - 256
"""An unsigned zero point is written as the int8 of the same bits."""


@dataclass(frozen=True)
class Interface:
    """Made before the conversion, while a function has its own types, and restored after it."""

    function: FuncOp
    types: FunctionType
    environment: Environment

    @classmethod
    def of(cls, function: FuncOp, environment: Environment) -> Interface:
        """Raises `CompileError` if TOSA cannot take or give its tensors."""
        interface, end = cls(function, function.function_type, environment), _end(function)
        shapes = [(x.index, dims(x)) for x in function.args if not facts(x).is_static]
        if shapes:
            flags = (f"--input-shape arg{i}={','.join(map(str, shape))}" for i, shape in shapes)
            advice = f"fix those of the inputs, as in {' '.join(flags)}"
            raise CompileError(f"{NOT_STATIC} in TOSA; {advice}", function)
        for side, values in (("an input", function.args), ("an output", end.operands)):
            for value in values:
                try:
                    interface._emitter(end).require_held(value)
                except Unknown as unknown:
                    advice = "; --input-range can show that it does" * (side == "an input")
                    raise CompileError(f"{side} of the model: {unknown}{advice}", end) from None
                kind = facts(value).kind
                if kind == "complex64" or (
                    kind == "uint8" and "pro_int" not in environment.features
                ):
                    raise CompileError(f"{side} of the model is {kind}, which TOSA lacks here", end)
        return interface

    def _emitter(self, before: Operation) -> Emitter:
        return Emitter(ConversionBuilder(before, TYPES), self.environment)

    def restore(self) -> None:
        """Take and give uint8 as that, give each result its own tensor, and note the scales."""
        function, block, end = self.function, self.function.body.block, _end(self.function)
        for argument, type in zip(block.args, self.types.inputs, strict=True):
            if type_facts(type).kind == "uint8":
                uses, t = list(argument.uses), self._emitter(block.first_op or end)
                set_type(argument, tensor_type("uint8", facts(argument).shape))
                held = raw_rescale(Tensor(t, argument), *_ONE, "int8", zeros=(_OFFSET_BITS, 0))
                for use in uses:
                    set_operand(use.operation, use.index, held.value)
        t = self._emitter(end)
        given: set[Value] = set()
        for index, type in enumerate(self.types.outputs):
            y = Tensor(t, end.operands[index])
            if type_facts(type).kind == "uint8":
                y = raw_rescale(y, *_ONE, "uint8", zeros=(0, _OFFSET_BITS))
            elif y.value in given or isinstance(y.value, BlockArgument) or _is_stored(y.value):
                y = y.through("identity")
            given.add(y.value)
            set_operand(end, index, y.value)
        function.update_function_type()
        for key, types in (("arg_attrs", self.types.inputs), ("res_attrs", self.types.outputs)):
            new = _described(types.data, function.properties.pop(key, None))
            if any(each.data for each in new):
                function.properties[key] = ArrayAttr(new)
        kept = ENTRY_FUNCTION, EXPORTED_NAMES
        function.attributes = {k: x for k, x in function.attributes.items() if k in kept}


def _end(function: FuncOp) -> Operation:
    end = function.body.block.last_op
    assert end is not None
    return end


def _is_stored(value: Value) -> bool:
    return getattr(value.owner, "name", "") in ("tosa.const", "tosa.variable_read")


def _described(types: Sequence[Attribute], old: Attribute | None) -> list[DictionaryAttr]:
    described = []
    for index, type in enumerate(types):
        held = old.data[index].data if isinstance(old, ArrayAttr) else {}
        fields = {INDEX_PATH: held[INDEX_PATH]} if INDEX_PATH in held else {}
        if isinstance(found := type_facts(type).quantization, Uniform) and found.axis is None:
            fields["xtac.scale"] = FloatAttr(found.scales[0], f64)
            fields["xtac.zero_point"] = IntegerAttr(found.zero_points[0], 32)
        described.append(DictionaryAttr(fields))
    return described
