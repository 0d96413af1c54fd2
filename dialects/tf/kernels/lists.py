"""The ops on tensor lists and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.containers import Buffer, Items, List, Optional
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.forms import ZEROS, Slot
from xtac.dialects.tf.kernels.shapes import split_v, unpack
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, constant, is_emitting


def _element(shape: Tensor) -> Shape | None:
    """A scalar, or a negative length, says that the shape is not known."""
    if not shape.rank or (shape.size and shape.array is None):
        return None
    lengths = shape.ints() if shape.size else []
    return tuple(lengths) if min(lengths, default=0) >= 0 else None


def _rows(x: Tensor) -> Sequence[Tensor]:
    return unpack(x) if x.shape[0] else ()


defines("EmptyTensorList")(lambda shape, most: Items((), element=_element(shape), capacity=most))
defines("TensorListReserve")(lambda shape, n: Items((ZEROS,) * n.item(), element=_element(shape)))
defines("TensorListLength")(lambda items: items.length)
defines("TensorListPushBack")(lambda items, item: items.push(item))
defines("OptionalNone")(lambda: Optional({}))
defines("OptionalFromValue")(lambda *values: Optional({None: values}))


@defines("OptionalHasValue", host_only="a device keeps zeros for an optional with no value")
def has_value(optional: Optional) -> Tensor:
    return constant(bool(optional.choices))


@defines("OptionalGetValue")
def get_value(optional: Optional) -> list[Any]:
    if not optional.choices:
        raise ValueError("the optional has no value")
    if len(optional.choices) > 1:
        raise Unknown("the optional's value depends on the path taken")
    return list(*optional.choices.values())


@defines("TensorListFromTensor")
def from_tensor(x: Tensor, _: Tensor) -> List:
    n, element = x.shape[0], x.shape[1:]
    if is_emitting():
        return Buffer(Slot(element, x.dtype), (x,), constant(n, INT32), n).like(element, x.dtype)
    return Items(tuple(_rows(x)), element=element, dtype=x.dtype)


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
    n = num_elements if isinstance(items, Buffer) and num_elements >= 0 else items.length.item()
    return m.section(items.like(_element(shape), dtype).rows(), 0, 0, n)


@defines("TensorListElementShape")
def element_shape(items: List, *, dtype: DType) -> Tensor:
    return constant(-1 if items.element is None else items.element, dtype)


@defines("TensorListResize")
def resize(items: List, length: Tensor) -> Items:
    if isinstance(items, Buffer):
        rows = tuple(items.get(constant(i)) for i in range(items.length.item()))
        items = Items(rows, element=items.element, dtype=items.dtype)
    return replace(items, items=(*items.items, *[ZEROS] * length.item())[: length.item()])


@defines("TensorListGather")
def gather(items: List, indices: Tensor, shape: Tensor, *, dtype: DType) -> Tensor:
    return m.gather_nd(items.like(_element(shape), dtype).rows(), m.expand(indices, 1))


@defines("TensorListScatterIntoExistingList")
def scatter_into(items: List, x: Tensor, indices: Tensor) -> List:
    pairs = zip(m.scalars(indices), _rows(x), strict=True)
    return reduce(lambda into, pair: into.set(*pair), pairs, items)


@defines("TensorListScatter TensorListScatterV2")
def scatter(x: Tensor, indices: Tensor, _: Tensor, length: Tensor | None = None) -> List:
    n = length.item() if length else -1
    n = n if n >= 0 else max(indices.ints(), default=-1) + 1
    return scatter_into(Items((ZEROS,) * n, element=x.shape[1:], dtype=x.dtype), x, indices)


@defines("TensorListConcatV2")
def concat(items: List, *_: Tensor) -> list[Tensor]:
    parts = [items.get(constant(i)) for i in range(items.length.item())]
    return [m.concatenate(parts, 0), constant([part.shape[0] for part in parts])]


@defines("TensorListSplit")
def split(x: Tensor, _: Tensor, lengths: Tensor) -> List:
    return Items(tuple(split_v(x, lengths, constant(0))), dtype=x.dtype)
