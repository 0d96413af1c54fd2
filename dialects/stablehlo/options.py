"""The kinds of option that only StableHLO's ops have."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerType,
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation

from xtac.dialects.elements import from_array, to_array
from xtac.dialects.stablehlo.attributes import DimensionNumbers, PrecisionAttr
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.op import LiteOp


def long() -> o.Option[int]:
    return o.integer(wire="q")


def _array(wire: str, element: IntegerType) -> o.Option[tuple[Any, ...]]:
    return o.Option(
        wire,
        f"an array<{element}>",
        lambda values: DenseArrayBase.from_list(element, [int(v) for v in values]),
        lambda attribute: tuple(o.expect(attribute, DenseArrayBase).get_values()),
        (),
    )


def longs() -> o.Option[tuple[int, ...]]:
    return _array("[q", i64)


def flags() -> o.Option[tuple[bool, ...]]:
    return _array("[?", i1)


def pairs() -> o.Option[tuple[int, ...]]:
    """Padding: flat in the flatbuffer, and a row for each axis in MLIR."""

    def decode(attribute: Attribute) -> tuple[int, ...]:
        return tuple(to_array(o.expect(attribute, DenseIntOrFPElementsAttr)).ravel().tolist())

    def encode(values: tuple[int, ...]) -> Attribute:
        array = np.array(values, np.int64)
        return from_array(array if len(values) % 2 else array.reshape(-1, 2))

    return o.Option("[q", "a dense tensor of integers", encode, decode, ())


def precisions() -> o.Option[tuple[str, ...]]:
    return o.many(o.choice("DEFAULT", "HIGH", "HIGHEST", spelling=PrecisionAttr, wire="I")).extra()


def config() -> o.Option[str]:
    """A custom call's settings. Only XLA reads a dictionary, so its text stands in for one."""

    def decode(attribute: Attribute) -> str:
        is_typed = isinstance(attribute, DictionaryAttr)
        return str(attribute) if is_typed else o.expect(attribute, StringAttr).data

    return o.Option("string", "a string or a dictionary", StringAttr, decode, "").optional()


class Grouped(o.Option[Any]):
    """One field of an attribute that holds several."""

    def __init__(self, group: type[DimensionNumbers], name: str, *, is_list: bool) -> None:
        def decode(attribute: Attribute) -> Any:
            return dict(o.expect(attribute, group).data).get(self.field, self.default)

        wire, default = ("[q", ()) if is_list else ("q", 0)
        super().__init__(wire, f"a #{group.name}", group, decode, default, name=name)

    def __set__(self, op: Operation, value: Any) -> None:
        held = op.properties.get(self.name)
        fields = dict(held.data) if isinstance(held, DimensionNumbers) else {}
        fields[self.field] = value if isinstance(value, int) else tuple(value)
        op.properties[self.name] = self.encode(tuple(fields.items()))


def unstored_axes(op: LiteOp) -> list[str]:
    """Return the dimension numbers of `op` that are newer than the .tflite format."""
    groups = (x for x in op.properties.values() if isinstance(x, DimensionNumbers))
    known = op.declaration.options
    return [name for group in groups for name, axes in group.data if axes and name not in known]
