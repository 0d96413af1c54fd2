"""The base of every op that a .tflite file can hold.

One class declares an op's operands, results and options; its verifier, its flatbuffer form and
the reference tables all follow from that. These are plain xDSL operations rather than IRDL ones,
because defining 210 IRDL ops takes longer than compiling most models.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, overload

from xdsl.dialects.builtin import LocationAttr, NoneType, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, Block, Operation, OpResult, OpTraits, Region
from xdsl.traits import OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.construction import make_op, operands_of
from xtac.dialects.tensors import Value, is_absent
from xtac.dialects.tfl.options import Meaning, Option, Presence

INPUT_COUNT = "xtac.input_count"
"""How many inputs the file lists, where that differs from the op's usual number."""

declared_ops: list[type[LiteOp]] = []
_item = tuple.__getitem__  # xDSL's tuples of values override this in Python.


class _Slot:
    name = ""
    index = 0

    def __init__(self, *, optional: bool = False) -> None:
        self.optional = optional


class Operand(_Slot):
    """One operand. If it is optional and left out, its value has the type `none`."""

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> Value: ...
    def __get__(self, op: Operation | None, owner: type) -> Self | Value:
        return self if op is None else _item(operands_of(op), self.index)


class Operands(_Slot):
    """All the remaining operands."""

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> Sequence[Value]: ...
    def __get__(self, op: Operation | None, owner: type) -> Self | Sequence[Value]:
        return self if op is None else operands_of(op)[self.index :]


class Result(_Slot):
    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> OpResult: ...
    def __get__(self, op: Operation | None, owner: type) -> Self | OpResult:
        return self if op is None else _item(op.results, self.index)


class Results(_Slot):
    """All the remaining results."""

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> Sequence[OpResult]: ...
    def __get__(self, op: Operation | None, owner: type) -> Self | Sequence[OpResult]:
        return self if op is None else op.results[self.index :]


@dataclass
class Declaration:
    """Everything that an op's class declares."""

    builtin: str = ""
    """The name in the schema's BuiltinOperator."""
    table: str = ""
    """The name of the options table in the schema, or "" if there is none."""
    operands: list[Operand] = field(default_factory=list)
    more_operands: bool = False
    results: list[Result] = field(default_factory=list)
    more_results: bool = False
    options: dict[str, Option[Any]] = field(default_factory=dict)
    attribute_names: tuple[str, ...] = ()
    """The attributes that say what the op does."""


def op_traits(*traits: OpTrait) -> OpTraits:
    return OpTraits(lambda: traits)


class _PlainInheritance(ABCMeta):
    """Rules ask `isinstance` all the time, and an ABC's version of it runs in Python."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class LiteOp(Operation, metaclass=_PlainInheritance):
    """A subclass that gives `op=` is an op; one that does not is a family of ops.

    `op` is the name after the dialect's; the builtin is that in capitals, unless `builtin` is
    given. `table` is the options table, less its ending "Options".
    """

    dialect: ClassVar[str] = "tfl"
    declaration: ClassVar[Declaration] = Declaration()
    traits = op_traits(Pure())

    # As xDSL's, by identity, but not written in Python: ops are the keys of most tables.
    __eq__, __hash__ = object.__eq__, object.__hash__

    property_names: ClassVar[frozenset[str]] = frozenset()
    """The attributes that are properties. A class may add some that are not options."""
    value_types: ClassVar[tuple[type, ...]] = (TensorType, UnrankedTensorType, NoneType)
    """What its operands and results may be."""

    def __init_subclass__(
        cls, *, op: str = "", builtin: str | None = None, table: str = "", **rest: Any
    ) -> None:
        super().__init_subclass__(**rest)
        inherited = cls.declaration
        cls.declaration = declared = Declaration(
            builtin=f"{cls.dialect}_{op}".removeprefix("tfl_").upper()
            if builtin is None
            else builtin,
            table=f"{table}Options" if table else inherited.table,
            operands=list(inherited.operands),
            more_operands=inherited.more_operands,
            results=list(inherited.results),
            more_results=inherited.more_results,
            options=dict(inherited.options),
        )
        for name, member in vars(cls).items():
            _declare(declared, name, member)
        declared.attribute_names = (INPUT_COUNT, *(o.name for o in declared.options.values()))
        cls.property_names |= {
            o.name for o in declared.options.values() if o.presence is not Presence.EXTRA
        }
        if op:
            cls.name = f"{cls.dialect}.{op}"
            declared_ops.append(cls)

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[Value] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        op = make_op(cls, tuple(operands), result_types, dict(properties), dict(attributes))
        if location is not None:
            op.location = location
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        if op.attributes:  # Older text writes properties among the attributes.
            for name in cls.property_names.intersection(op.attributes):
                op.properties[name] = op.attributes.pop(name)
        return op

    def form(self) -> Hashable:
        """Return what ops share if they are of one class, with the very same types and options.

        It goes by identity, so it is a key only for as long as the op lives unchanged.
        """
        results, attributes = self.results, self.attributes
        form: list[object] = [type(self), len(results)]
        for value in operands_of(self) + results:  # On so few items, loops beat `map`.
            form.append(id(value._type))
        for name, option in self.properties.items():
            form.append(name)
            form.append(id(option))
        for name in self.declaration.attribute_names:
            if name in attributes:
                form.append((name, id(attributes[name])))
        return tuple(form)

    def option_values(self) -> dict[str, Any]:
        """Return the options by name, as `Builder.op` takes them."""
        return {
            name: option.__get__(self)
            for name, option in self.declaration.options.items()
            if option.meaning not in (Meaning.REGION, Meaning.RETIRED)
        }

    def verify_(self) -> None:
        declared = self.declaration
        surplus_allowed = declared.more_operands or INPUT_COUNT in self.attributes
        _check_count("operand", operands_of(self), len(declared.operands), surplus_allowed)
        _check_count("result", self.results, len(declared.results), declared.more_results)
        for slot, value in zip(declared.operands, operands_of(self), strict=False):
            if not slot.optional and is_absent(value):
                raise VerifyException(f"requires the operand '{slot.name}'; it is absent")
        for value in (*operands_of(self), *self.results):
            if type(value.type) not in self.value_types:
                raise VerifyException(f"works on tensors; it has a value of type {value.type}")
        for option in declared.options.values():
            _check_option(self, option)


def _declare(declared: Declaration, name: str, member: object) -> None:
    if isinstance(member, Option):
        declared.options[name] = member
    elif isinstance(member, _Slot):
        is_operand = isinstance(member, Operand | Operands)
        member.name = name
        member.index = len(declared.operands if is_operand else declared.results)
        if isinstance(member, Operand):
            declared.operands.append(member)
        elif isinstance(member, Result):
            declared.results.append(member)
        elif is_operand:
            declared.more_operands = True
        else:
            declared.more_results = True


def _check_count(what: str, values: Sequence[Value], least: int, more: bool) -> None:
    if len(values) < least or (len(values) > least and not more):
        count = f"{'at least ' * more}{least} {what}{'s' * (least != 1)}"
        raise VerifyException(f"requires {count}; it has {len(values)}")


def _check_option(op: Operation, option: Option[Any]) -> None:
    attribute = op.get_attr_or_prop(option.name)
    if attribute is None:
        if option.presence is Presence.REQUIRED:
            raise VerifyException(f"requires attribute '{option.name}'")
        return
    try:
        option.decode(attribute)
    except ValueError:
        raise VerifyException(
            f"attribute '{option.name}' must be {option.expected}; it is {attribute}"
        ) from None


class Among(dict[type, bool]):
    """`among[type(op)]` is `isinstance(op, kinds)`, several times faster, for the hottest loops."""

    def __init__(self, *kinds: type) -> None:
        self._kinds = kinds

    def __missing__(self, kind: type) -> bool:
        return self.setdefault(kind, issubclass(kind, self._kinds))


def ops_of_dialect(dialect: str) -> list[type[Operation]]:
    return [op for op in declared_ops if op.dialect == dialect]


def builtin_name(op: Operation) -> str:
    """Return what LiteRT's messages call `op`: CONV_2D, say, or a custom op's code."""
    if not isinstance(op, LiteOp):
        return op.name
    return getattr(op, "custom_code", "") or op.declaration.builtin or op.name
