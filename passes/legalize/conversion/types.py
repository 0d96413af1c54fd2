"""What types become, and how a value crosses between the old type and the new."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, OpTraits
from xdsl.traits import Pure

from xtac.dialects.construction import kept_on
from xtac.dialects.quant import StorageCastOp
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, tensor_type, type_facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined

Materializer: TypeAlias = Callable[[Builder, Value, Attribute], Value | Declined]
"""`materialize(b, value, type)` builds the ops that give `value` as a `type`."""


class Bridge(Operation):
    """Values under other types, while a conversion runs. None is left when it ends."""

    name = "xtac.bridge"
    traits = OpTraits(lambda: (Pure(),))


def unbridged(value: Value, type: Attribute | None) -> Value:
    """Return the value of `type` that bridges lead back to, or else the one that they start at."""
    while value.type != type and isinstance(value.owner, Bridge):
        value = value.owner.operands[value.owner.results.index(value)]
    return value


def unrealized_cast(b: Builder, value: Value, type: Attribute) -> Value:
    return b.insert(UnrealizedConversionCastOp.get([value], [type]))[0]


@dataclass(frozen=True)
class TypeConverter:
    """`convert(type)` gives the type in the new dialect, or a `Declined`. A new type stays itself.

    `materialize` is called where an op that stays reads the result of one that was converted, and
    the other way round. A full conversion has no such place, unless a pattern gives a type that
    `convert` would not; what is built there must be legal.
    """

    convert: Callable[[Attribute], Attribute | Declined] = lambda type: type
    materialize: Materializer = unrealized_cast

    def __getitem__(self, type: Attribute) -> Attribute:
        """Raises `Unknown`, which in a pattern is a decline."""
        found = kept_on(type, self.convert, self.convert)
        if isinstance(found, Declined):
            raise Unknown(found.reason)
        return found


SAME_TYPES = TypeConverter()


def storage_type(type: Attribute) -> Attribute:
    """Return a quantized tensor's type as that of its integers, and any other type as it is."""
    found = type_facts(type)
    return tensor_type(found.kind, found.shape) if found.quantization else type


def storage_cast(b: Builder, value: Value, type: Attribute) -> Value:
    if storage_type(value.type) != storage_type(type):
        return unrealized_cast(b, value, type)
    return b.insert(StorageCastOp.create(operands=[value], result_types=[type]))[0]


STORAGE_TYPES = TypeConverter(storage_type, storage_cast)
"""For a dialect of plain integers, whose ops hold the scales and zero points that they need."""
