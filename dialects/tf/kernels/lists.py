"""Tensor lists and optionals, in which loops and branches keep values for their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.shapes import pack, split_v, unpack
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, constant, full, is_emitting


@dataclass(frozen=True, eq=False)
class Items:
    """A list whose every index has been known. An item that was never set is None."""

    items: tuple[Tensor | None, ...]
    element: Shape | None = None
    """The items' shape, if it is known in full."""
    dtype: DType | None = None
    capacity: int = -1

    @property
    def length(self) -> Tensor:
        return constant(len(self.items), INT32)

    def like(self, element: Shape | None, dtype: DType | None) -> Items:
        known = self.element if self.element is not None else element
        return replace(self, element=known, dtype=dtype if self.dtype is None else self.dtype)

    def _holding(self, item: Any) -> Items:
        return self.like(item.shape, item.dtype) if isinstance(item, Tensor) else self

    def _filled(self, item: Tensor | None) -> Tensor:
        if item is not None:
            return item
        if self.element is None or self.dtype is None:
            raise Unknown("a list is read before the shape of its items is known")
        return full(self.element, 0, self.dtype)

    def _place(self, index: Tensor) -> int:
        if not 0 <= index.item() < len(self.items):
            raise ValueError(f"a list of {len(self.items)} items has no item {index.item()}")
        return index.item()

    def buffered(self) -> Buffer:
        room = max(self.capacity, len(self.items))
        if any(item is not None for item in self.items):
            data = self.stack()
            data = m.pad(data, [(0, room - len(self.items))] + [(0, 0)] * (data.rank - 1))
        else:
            zero = self._filled(None)
            data = full((room, *zero.shape), 0, zero.dtype)
        return Buffer(data, self.length, self.capacity >= 0)

    def get(self, index: Tensor) -> Tensor:
        if index.array is None:
            return self.buffered().get(index)
        return self._filled(self.items[self._place(index)])

    def set(self, index: Tensor, item: Tensor) -> List:
        typed = self._holding(item)
        if index.array is None:
            return typed.buffered().set(index, item)
        at = self._place(index)
        return replace(typed, items=(*self.items[:at], item, *self.items[at + 1 :]))

    def push(self, item: Tensor) -> List:
        return replace(self._holding(item), items=(*self.items, item))

    def pop(self) -> list[Any]:
        return [replace(self, items=self.items[:-1]), self.get(self.length - 1)]

    def stack(self) -> Tensor:
        return pack(*map(self._filled, self.items)) if self.items else self.buffered().stack()

    def zeros_like(self) -> List:
        return replace(self, items=tuple(x and x.zeros_like() for x in self.items))

    def __add__(self, other: List) -> List:
        if isinstance(other, Buffer):
            return other + self
        pairs = zip(self.items, other.items, strict=True)
        items = tuple(x + y if x and y else x or y for x, y in pairs)
        return replace(self.like(other.element, other.dtype), items=items)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A list as a device holds it: the first `length` rows of one tensor."""

    data: Tensor
    length: Tensor
    has_limit: bool = False
    """Whether the program promised that the list fits, however much is pushed."""

    @property
    def element(self) -> Shape:
        return self.data.shape[1:]

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    def like(self, element: Shape | None, dtype: DType | None) -> Buffer:
        return self

    def buffered(self) -> Buffer:
        return self

    def get(self, index: Tensor) -> Tensor:
        if not self.data.shape[0]:  # Only a loop that never runs reads it.
            return full(self.element, 0, self.dtype)
        return m.reshape(m.dynamic_slice(self.data, [index], (1, *self.element)), self.element)

    def set(self, index: Tensor, item: Tensor) -> Buffer:
        if item.shape != self.element:
            raise Unknown(f"a list's items have different shapes: {self.element} and {item.shape}")
        if not self.data.shape[0]:
            return self
        return replace(self, data=m.dynamic_update(self.data, m.expand(item, 0), [index]))

    def push(self, item: Tensor) -> List:
        if not self.has_limit:
            raise Unknown("a list grows without a limit; give its loop `maximum_iterations`")
        return replace(self.set(self.length, item), length=self.length + 1)

    def pop(self) -> list[Any]:
        last = self.length - 1
        return [replace(self, length=last), self.get(last)]

    def stack(self) -> Tensor:
        return m.section(self.data, 0, 0, self.length.item())

    def zeros_like(self) -> List:
        return replace(self, data=full(self.data.shape, 0, self.dtype))

    def __add__(self, other: List) -> List:
        return replace(self, data=self.data + other.like(self.element, self.dtype).buffered().data)


List: TypeAlias = Items | Buffer


@dataclass(frozen=True, eq=False)
class Optional:
    """`values` is None in the branch that did not make them."""

    values: tuple[Any, ...] | None = None

    def zeros_like(self) -> Optional:
        return Optional(self.values and tuple(x.zeros_like() for x in self.values))

    def __add__(self, other: Optional) -> Optional:
        if self.values is None or other.values is None:
            return other if self.values is None else self
        return Optional(tuple(x + y for x, y in zip(self.values, other.values, strict=True)))


def _element(shape: Tensor) -> Shape | None:
    """A scalar, or a negative length, says that the shape is not known."""
    if not shape.rank or (shape.size and shape.array is None):
        return None
    lengths = shape.ints() if shape.size else []
    return tuple(lengths) if min(lengths, default=0) >= 0 else None


def _rows(x: Tensor) -> Sequence[Tensor]:
    return unpack(x) if x.shape[0] else ()


defines("EmptyTensorList")(lambda shape, most: Items((), _element(shape), None, _limit(most)))
defines("TensorListReserve")(lambda shape, n: Items((None,) * n.item(), _element(shape)))
defines("TensorListLength")(lambda items: items.length)
defines("TensorListPushBack")(lambda items, item: items.push(item))
defines("OptionalNone")(lambda: Optional())
defines("OptionalFromValue")(lambda *values: Optional(values))


def _limit(most: Tensor) -> int:
    return -1 if most.array is None else most.item()


@defines("OptionalHasValue", host_only="a device keeps zeros for an optional with no value")
def has_value(optional: Optional) -> Tensor:
    return constant(optional.values is not None)


@defines("OptionalGetValue")
def get_value(optional: Optional) -> list[Any]:
    if optional.values is None:
        raise ValueError("the optional has no value")
    return list(optional.values)


@defines("TensorListFromTensor")
def from_tensor(x: Tensor, _: Tensor) -> List:
    if is_emitting():
        return Buffer(x, constant(x.shape[0], INT32))
    return Items(tuple(_rows(x)), x.shape[1:], x.dtype)


@defines("TensorListGetItem")
def get_item(items: List, index: Tensor, shape: Tensor, *, dtype: DType | None) -> Any:
    return items.like(_element(shape), dtype).get(index)


@defines("TensorListSetItem")
def set_item(
    items: List, index: Tensor, item: Any, *, resize_if_index_out_of_bounds: bool = False
) -> List:
    if resize_if_index_out_of_bounds and index.item() >= items.length.item():
        items = resize(items, index + 1)
    return items.set(index, item)


@defines("TensorListPopBack")
def pop_back(items: List, shape: Tensor, *, dtype: DType | None) -> list[Any]:
    return items.like(_element(shape), dtype).pop()


@defines("TensorListStack")
def stack(items: List, shape: Tensor, *, dtype: DType, num_elements: int = -1) -> Tensor:
    if isinstance(items, Buffer) and num_elements >= 0:
        return m.section(items.data, 0, 0, num_elements)
    return items.like(_element(shape), dtype).stack()


@defines("TensorListElementShape")
def element_shape(items: List, *, dtype: DType) -> Tensor:
    return constant(-1 if items.element is None else items.element, dtype)


@defines("TensorListResize")
def resize(items: List, length: Tensor) -> Items:
    if isinstance(items, Buffer):
        items = Items(tuple(_rows(items.stack())), items.element, items.dtype)
    return replace(items, items=(*items.items, *[None] * length.item())[: length.item()])


@defines("TensorListGather")
def gather(items: List, indices: Tensor, shape: Tensor, *, dtype: DType) -> Tensor:
    return m.gather_nd(items.like(_element(shape), dtype).buffered().data, m.expand(indices, 1))


@defines("TensorListScatterIntoExistingList")
def scatter_into(items: List, x: Tensor, indices: Tensor) -> List:
    pairs = zip(m.scalars(indices), _rows(x), strict=True)
    return reduce(lambda into, pair: into.set(*pair), pairs, items)


@defines("TensorListScatter TensorListScatterV2")
def scatter(x: Tensor, indices: Tensor, _: Tensor, length: Tensor | None = None) -> List:
    n = length.item() if length else -1
    n = n if n >= 0 else max(indices.ints(), default=-1) + 1
    return scatter_into(Items((None,) * n, x.shape[1:], x.dtype), x, indices)


@defines("TensorListConcatV2")
def concat(items: List, *_: Tensor) -> list[Tensor]:
    parts = [items.get(constant(i)) for i in range(items.length.item())]
    return [m.concatenate(parts, 0), constant([part.shape[0] for part in parts])]


@defines("TensorListSplit")
def split(x: Tensor, _: Tensor, lengths: Tensor) -> List:
    return Items(tuple(split_v(x, lengths, constant(0))), None, x.dtype)
