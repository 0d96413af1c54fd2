"""One registry for each thing that may be known about an op, shared by all dialects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar

from xdsl.ir import Operation

from xtac.dialects.open import op_name
from xtac.dialects.ranges import Range
from xtac.dialects.tensors import Array, Shape, Value, describe_shape, facts, shapes_agree

_Entry = TypeVar("_Entry")
_Given = TypeVar("_Given")

OpKey: TypeAlias = type[Operation] | str
"""An op's class or name, a family's class, or `tfl.custom:CODE` for one custom operator."""

Homes: TypeAlias = Mapping[tuple[str, ...], str]


class Unknown(Exception):
    """A rule, a kernel or a gradient has no answer for this op. The message says why."""


def _key(op: OpKey) -> OpKey:
    return op if isinstance(op, str) else vars(op).get("name", op)


def key_of(op: Operation) -> str:
    """Return the most specific name under which something may be registered for `op`."""
    return f"{op.name}:{getattr(op, 'custom_code', '')}" if op.name == "tfl.custom" else op_name(op)


class OpRegistry(Generic[_Entry]):
    """Entries keyed by op. An op without one of its own has that of its family.

    `homes` gives, by how an op's name starts, the module to import for that op's entry.
    """

    def __init__(self, concern: str, homes: Homes) -> None:
        self.concern = concern
        self._homes = dict(homes)
        self._entries: dict[OpKey, Any] = {}
        self._owners: dict[OpKey, object] = {}
        self._found: dict[tuple[type, str], _Entry] = {}
        """The entries that ops have asked for, by class and key, since the last registration."""

    def register(self, *ops: OpKey) -> Callable[[_Given], _Given]:
        def add(entry: _Given) -> _Given:
            for key in map(_key, ops):
                if key in self._entries:
                    raise self._clash(key)
                self._entries[key] = entry
            self._found.clear()
            return entry

        return add

    def extend(self, op: OpKey, entry: _Entry, owner: object) -> None:
        """Register for a plugin. It may replace a `Refusal`, or itself as loaded elsewhere."""
        key, found = _key(op), self.find(op)
        if not isinstance(found, Refusal | None) and self._owners.get(key, owner) is owner:
            raise self._clash(key)
        self._entries[key], self._owners[key] = entry, owner
        self._found.clear()

    def _clash(self, key: OpKey) -> ValueError:
        name = key if isinstance(key, str) else key.__name__
        return ValueError(f"a {self.concern} is already registered for {name}")

    def find(self, op: OpKey | Operation) -> _Entry | None:
        keys: list[OpKey] = [op] if isinstance(op, str) else []
        if isinstance(op, Operation):
            keys, op = [key_of(op)], type(op)
        if not isinstance(op, str):
            keys += map(_key, op.__mro__)
        for start in [start for start in self._homes if str(keys[0]).startswith(start)]:
            import_module(self._homes[start])
            self._homes.pop(start, None)
        return next((self._entries[key] for key in keys if key in self._entries), None)

    def __getitem__(self, op: Operation) -> _Entry:
        key = type(op), key_of(op)
        if (entry := self._found.get(key)) is None:
            if (entry := self.find(op)) is None:
                raise Unknown(self.lacking(op))
            self._found[key] = entry
        return entry

    def lacking(self, op: Operation) -> str:
        return f"no {self.concern} is registered for {key_of(op)}"


@dataclass(frozen=True)
class NoGradient:
    """Nothing flows back through the op, and that is right: its derivative is zero."""

    reason: str


@dataclass(frozen=True)
class Refusal:
    """The op's derivative is not zero, and cannot be given. Needing it is an error."""

    reason: str


@dataclass(frozen=True)
class Expansion:
    """The op is differentiated as the simpler ops that `function(op, *operands)` makes."""

    function: Callable[..., Any]
    """Takes terms, and gives a term or a list of them."""


@dataclass(frozen=True)
class Reading:
    """A range rule that is given the ranges of `values(op)`, and not those of all the operands."""

    values: Callable[[Any], Sequence[Value]]
    rule: Callable[..., Range | list[Range]]


def reading(*operands: str) -> Callable[[Callable[..., Range | list[Range]]], Reading]:
    """Give a range rule only the operands of these names. The analysis then walks no others."""
    return lambda rule: Reading(lambda op: [getattr(op, name) for name in operands], rule)


RangeRule: TypeAlias = "Callable[..., Range | list[Range]] | Reading"

_MEDIAPIPE = tuple(
    f"tfl.custom:{start}" for start in ("Max", "Resampler", "Transform", "Landmarks")
)
_LAZY: Homes = {
    ("tf.",): "xtac.dialects.tf.kernels",
    ("tfl.custom:Flex",): "xtac.dialects.custom.flex",
    _MEDIAPIPE: "xtac.dialects.custom.mediapipe",
}
_RECURRENT = "tfl.lstm", "tfl.basic_lstm", "tfl.rnn", "tfl.svdf", "tfl.unidir", "tfl.bidir"

shape_rules: OpRegistry[Callable[[Any], Shape | list[Shape]]] = OpRegistry("shape rule", _LAZY)
"""`rule(op)` gives the result's shape, or a list with one shape for each result."""

kernels: OpRegistry[Callable[..., Array | list[Array]]] = OpRegistry(
    "NumPy kernel", {**_LAZY, _RECURRENT: "xtac.dialects.gradients.recurrent"}
)
"""`kernel(op, *arrays)` computes on stored values. An absent operand is None."""

range_rules: OpRegistry[RangeRule] = OpRegistry("range rule", {})
"""`rule(op, *ranges)` gives one range for all the results, or a list with one for each.

An absent operand's range is zero. The answer is then rounded or wrapped to the result's type.
"""


def infer_shapes(op: Operation) -> Sequence[Shape]:
    """Return the shapes of the results of `op`, from its operands. Raises `Unknown`."""
    shapes = shape_rules[op](op)
    return shapes if isinstance(shapes, list) else [shapes]


def ranked_shape(value: Value) -> Shape:
    """Return the shape of `value`, whose lengths may be dynamic. Raises `Unknown`."""
    shape = facts(value).shape
    if shape is None:
        raise Unknown("an operand's rank is not known")
    return shape


def contradiction(op: Operation) -> str | None:
    """Say how the operands and results of `op` break its shape rule, as in a damaged model."""
    try:
        pairs = list(zip(op.results, infer_shapes(op), strict=True))
    except Unknown as unknown:
        has_rule = shape_rules.find(type(op)) is not None
        return str(unknown) if has_rule else None
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return "its operands do not fit each other"
    for result, shape in pairs:
        stated = facts(result).shape
        if stated is not None and not shapes_agree(stated, shape):
            return f"its result is {describe_shape(stated)}, not {describe_shape(shape)}"
    return None
