"""Tensor lists and optionals, in which loops and branches keep values for their gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import forms
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.forms import ZEROS, Container, Slot
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, constant, full


@dataclass(eq=False, kw_only=True)
class _List(Container):
    element: Shape | None = None
    """The items' shape, if it is known in full."""
    dtype: DType | None = None
    capacity: Tensor | None = None
    """The most items that the program will push, unless it is negative."""

    def like(self, element: Shape | None, dtype: DType | None) -> Self:
        """Return the list with what it did not yet know of its items."""
        element = element if self.element is None else self.element
        dtype = dtype if self.dtype is None else self.dtype
        is_same = element is self.element and dtype is self.dtype
        return self if is_same else replace(self, element=element, dtype=dtype)

    def _holding(self, item: Any) -> Self:
        return self.like(item.shape, item.dtype) if isinstance(item, Tensor) else self

    def _or_zeros(self, item: Any) -> Any:
        if item is not None and item is not ZEROS:
            return item
        if self.element is None or self.dtype is None:
            raise Unknown("a list is read before the shape of its items is known")
        return full(self.element, 0, self.dtype)


@dataclass(eq=False)
class Items(_List):
    """A list whose every index has been known. An item that was never set is `ZEROS`."""

    items: tuple[Any, ...]

    @property
    def length(self) -> Tensor:
        return constant(len(self.items), INT32)

    @property
    def most(self) -> int:
        return len(self.items)

    def _place(self, index: Tensor) -> int:
        if not 0 <= index.item() < len(self.items):
            raise ValueError(f"a list of {len(self.items)} items has no item {index.item()}")
        return index.item()

    def form(self) -> Buffer:
        item = reduce(forms.join, self.items, None)
        form = Buffer(item, None, self.length, self.most, capacity=self.capacity)
        return form.like(self.element, self.dtype)

    def columns_of(self, item: Any, lead: Shape) -> Iterator[Tensor]:
        if all(x is ZEROS for x in self.items):
            yield from forms.parts(None, item, lead)
            return
        rows = zip(*(forms.parts(x, item) for x in self.items), strict=True)
        for column, slot in zip(rows, forms.slots([item]), strict=True):
            yield from forms.parts(_stacked(column), Slot(slot.shape, slot.dtype), lead)

    def buffered(self) -> Buffer:
        form = self.form()
        return replace(form, columns=tuple(self.columns_of(form.item, (self.most,))))

    def get(self, index: Tensor) -> Any:
        if index.array is None:
            return self.buffered().get(index)
        return self._or_zeros(self.items[self._place(index)])

    def set(self, index: Tensor, item: Any) -> List:
        typed = self._holding(item)
        if index.array is None:
            return typed.buffered().set(index, item)
        at = self._place(index)
        return replace(typed, items=(*self.items[:at], item, *self.items[at + 1 :]))

    def push(self, item: Any) -> List:
        return replace(self._holding(item), items=(*self.items, item))

    def pop(self) -> list[Any]:
        return [replace(self, items=self.items[:-1]), self.get(self.length - 1)]

    def rows(self) -> Tensor:
        if any(x is not ZEROS for x in self.items):
            return _stacked(tuple(map(self._or_zeros, self.items)))
        return self.buffered().rows()

    def zeros_like(self) -> List:
        return replace(self, items=tuple(x if x is ZEROS else x.zeros_like() for x in self.items))

    def __add__(self, other: List) -> List:
        if isinstance(other, Buffer):
            return self.buffered() + other
        pairs = zip(self.items, other.items, strict=True)
        items = tuple(y if x is ZEROS else x if y is ZEROS else x + y for x, y in pairs)
        return replace(self.like(other.element, other.dtype), items=items)


def _stacked(rows: tuple[Tensor, ...]) -> Tensor:
    return m.concatenate([m.expand(row, 0) for row in rows], 0)


@dataclass(eq=False)
class Buffer(_List):
    """A list as a device holds it. What all its items share, such as a weight, is kept once."""

    item: Any
    """The form of the items."""
    columns: tuple[Tensor, ...] | None
    """For each slot of that, a tensor with a row for each item. In a form, None if they vary."""
    length: Tensor
    most: int
    """A bound on the length. The columns may have room for more."""
    _only: tuple[Tensor, Tensor] | None = field(default=None, init=False)
    """The index and the item, if all others are zeros, as in the gradient of reading one."""

    @property
    def _room(self) -> int:
        return self.columns[0].shape[0] if self.columns else self.most

    def form(self) -> Buffer:
        return self

    def join(self, other: Buffer) -> Buffer:
        item, length = forms.join(self.item, other.item), forms.join(self.length, other.length)
        columns = (
            self.columns if self.columns is other.columns and self.item is other.item else None
        )
        typed = self.like(other.element, other.dtype)
        is_same = item is self.item and columns is self.columns and length is self.length
        if is_same and other.most <= self.most:
            return typed
        most = max(self.most, other.most)
        return replace(typed, item=item, columns=columns, length=length, most=most)

    def fill(self, take: Callable[[Tensor], Tensor]) -> Buffer:
        columns = self.columns
        if columns is None:
            rows = forms.slots([self.item])
            columns = tuple(take(Slot((self.most, *x.shape), x.dtype)) for x in rows)
        length = forms.fill(self.length, take)
        is_same = columns is self.columns and length is self.length
        return self if is_same else replace(self, columns=columns, length=length)

    def parts(self, value: List | None, lead: Shape) -> Iterator[Tensor]:
        value = value or Items(())
        if self.columns is None:
            yield from value.columns_of(self.item, (*lead, self.most))
        yield from forms.parts(value.length, self.length, lead)

    def columns_of(self, item: Any, lead: Shape) -> Iterator[Tensor]:
        """Yield the columns for a wider form of the items. `lead` ends with their length."""
        return forms.parts(forms.filled([self.item], self.columns or ())[0], item, lead)

    def buffered(self) -> Buffer:
        return self

    def get(self, index: Tensor) -> Any:
        def row(column: Tensor) -> Tensor:
            shape = column.shape[1:]
            if not column.shape[0]:  # Only a loop that never runs reads it.
                return full(shape, 0, column.dtype)
            return m.reshape(m.dynamic_slice(column, [index], (1, *shape)), shape)

        return self._or_zeros(*forms.filled([self.item], map(row, self.columns or ())))

    def _written(self, index: Tensor, item: Any, most: int) -> Buffer:
        form, room = forms.join(self.item, item), max(self._room, most)
        pairs = zip(self.columns_of(form, (room,)), forms.parts(item, form), strict=True)
        columns = tuple(m.dynamic_update(x, m.expand(row, 0), [index]) for x, row in pairs)
        return replace(self._holding(item), item=form, columns=columns, most=most)

    def set(self, index: Tensor, item: Any) -> Buffer:
        if not self.most:  # Only a loop that never runs writes it.
            return self._holding(item)
        written = self._written(index, item, self.most)
        written._only = (index, item) if self.item is ZEROS else None
        return written

    def push(self, item: Any) -> List:
        return replace(self._written(self.length, item, self.most + 1), length=self.length + 1)

    def pop(self) -> list[Any]:
        last = self.length - 1
        return [replace(self, length=last), self.get(last)]

    def rows(self) -> Tensor:
        """Return `most` rows, of which those from `length` on mean nothing."""
        row = self._or_zeros(self.item)
        (column,) = self.columns_of(Slot(row.shape, row.dtype), (self.most,))
        return column

    def zeros_like(self) -> List:
        return replace(self, item=ZEROS, columns=())

    def __add__(self, other: List) -> List:
        x, y = (
            self.like(other.element, other.dtype),
            other.like(self.element, self.dtype).buffered(),
        )
        for one, rest in ((self, y), (y, x)):
            if one.item is ZEROS:
                return rest
            if one._only:  # A loop that adds whole lists would take quadratic time.
                index, item = one._only
                return rest.set(index, rest.get(index) + item)
        total = x.rows() + y.rows()
        return replace(x, item=Slot(total.shape[1:], total.dtype), columns=(total,))


List = Items | Buffer


@dataclass(eq=False)
class Optional(Container):
    """The branches of an If share its optional results, for values of different types."""

    choices: Mapping[int | None, tuple[Any, ...]]
    """The values, by the branch that made them if that is noted. Empty if no path made any."""

    def made_in(self, branch: int) -> Optional:
        return Optional({branch: self.choices[None]}) if list(self.choices) == [None] else self

    def read_in(self, branch: int) -> Optional:
        """Return what is left, if the branch that was taken is known."""
        return Optional({None: self.choices[branch]}) if branch in self.choices else self

    def join(self, other: Optional) -> Optional:
        choices, is_same = dict(self.choices), True
        for key in {**self.choices, **other.choices}:
            mine, theirs = self.choices.get(key), other.choices.get(key)
            if mine and theirs:
                choices[key] = tuple(map(forms.join, mine, theirs))
            else:  # Gradients are added up, and one that is missing must count as zeros.
                given = mine or theirs or ()
                choices[key] = tuple(forms.join(x, ZEROS) if _is_float(x) else x for x in given)
            is_same &= choices[key] == mine
        return self if is_same else Optional(choices)

    def fill(self, take: Callable[[Tensor], Tensor]) -> Optional:
        choices = {k: tuple(forms.fill(x, take) for x in xs) for k, xs in self.choices.items()}
        return self if choices == self.choices else Optional(choices)

    def parts(self, value: Optional | None, lead: Shape) -> Iterator[Tensor]:
        for key, inner in self.choices.items():
            given = (value and value.choices.get(key)) or [None] * len(inner)
            for x, form in zip(given, inner, strict=True):
                yield from forms.parts(x, form, lead)

    def zeros_like(self) -> Optional:
        return Optional({k: tuple(x.zeros_like() for x in xs) for k, xs in self.choices.items()})

    def __add__(self, other: Optional) -> Optional:
        sums = {
            key: tuple(x + y for x, y in zip(values, other.choices[key], strict=True))
            for key, values in self.choices.items()
            if key in other.choices
        }
        return Optional({**self.choices, **other.choices, **sums})


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind not in "iubO"
