"""What several values have in common: those of the paths of a branch, or the turns of a loop.

A form looks like a value, with a `Slot` for each tensor that differs among them. Only the slots
need room on the device. The rest stays as it is, so a constant is still known afterwards.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Shape
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.tensor import DType, Tensor, broadcast, full

ZEROS = object()
"""Zeros of whatever shape is wanted. None is less than that: no value at all."""

_PATH_DEPENDENT = "which variable or list it gives depends on the path taken"


class Slot(Tensor):
    __slots__ = ()


class Filler(Tensor):
    """What a branch gives in the place of a result that only another branch makes."""

    __slots__ = ()

    def __init__(self, shape: Shape, dtype: DType) -> None:
        super().__init__(shape, dtype)
        self.array = np.broadcast_to(np.zeros((), dtype), shape)


class Container(ABC):
    """A value that holds others. The functions below say what these methods do."""

    def form(self) -> Container:
        """Return a form of this value that can be joined with others."""
        return self

    def adopt(self, other: Any) -> Any:
        """Return a plain tensor as a value of this kind, if it can be one."""
        return other

    def join(self, other: Any) -> Container:
        return self.form().join(other)

    def fill(self, take: Callable[[Tensor], Tensor]) -> Container:
        return self

    def parts(self, value: Any, lead: Shape) -> Iterator[Tensor]:
        return iter(())

    @abstractmethod
    def zeros_like(self) -> Container: ...


def join(form: Any, other: Any) -> Any:
    """Return a form that both have: the very object `form`, if that serves. Raises `Unknown`."""
    if form is other or other is None:
        return form
    if form is None:
        return other
    if isinstance(other, Filler) or isinstance(form, Filler):
        return form if isinstance(other, Filler) else other
    if form is ZEROS or other is ZEROS:
        tensor = other if form is ZEROS else form
        if not isinstance(tensor, Tensor):
            raise Unknown("a list of lists has items that were never set")
        return tensor if isinstance(tensor, Slot) else Slot(tensor.shape, tensor.dtype)
    if isinstance(other, Container):
        form = other.adopt(form)
    if isinstance(form, Container):
        other = form.adopt(other)
        if not isinstance(other, Container) or type(form.form()) is not type(other.form()):
            raise Unknown(_PATH_DEPENDENT)
        return form.join(other.form())
    if not isinstance(form, Tensor) or not isinstance(other, Tensor):
        if form != other:
            raise Unknown(_PATH_DEPENDENT)
        return form
    if (form.shape, form.dtype) != (other.shape, other.dtype):
        raise Unknown(f"a value is {form} on one path and {other} on another")
    return (
        form if isinstance(form, Slot) or _are_equal(form, other) else Slot(form.shape, form.dtype)
    )


def _are_equal(x: Tensor, y: Tensor) -> bool:
    """Bytes tell 0 from -0, and NaN equals itself."""
    a, b = x.array, y.array
    return a is not None and b is not None and (a is b or a.tobytes() == b.tobytes())


def fill(form: Any, take: Callable[[Tensor], Tensor]) -> Any:
    """Return the value that has `take(slot)` in each slot."""
    if isinstance(form, Slot):
        return take(form)
    return form.fill(take) if isinstance(form, Container) else form


def filled(forms: Iterable[Any], tensors: Iterable[Tensor]) -> list[Any]:
    """Return the values that have these tensors in their slots, in order."""
    rest = iter(tensors)
    return [fill(form, lambda _: next(rest)) for form in forms]


def slots(forms: Iterable[Any]) -> list[Tensor]:
    """Return a new, unknown tensor of the type of each slot."""
    found: list[Tensor] = []

    def take(slot: Tensor) -> Tensor:
        found.append(Tensor(slot.shape, slot.dtype))
        return found[-1]

    for form in forms:
        fill(form, take)
    return found


def parts(value: Any, form: Any, lead: Shape = ()) -> Iterator[Tensor]:
    """Yield what `value` has in each slot of `form`, and zeros where it has nothing.

    `lead` are the axes of the lists around it. A tensor that lacks them is repeated along them.
    """
    value = None if value is ZEROS or isinstance(value, Filler) else value
    if isinstance(form, Container):
        yield from form.parts(value, lead)
    elif isinstance(form, Slot):
        shape = (*lead, *form.shape)
        if value is None or not value.size:
            yield full(shape, 0, form.dtype)
        else:
            ends = zip(value.shape, shape[len(shape) - value.rank :], strict=True)
            yield broadcast(m.pad(value, [(0, wanted - n) for n, wanted in ends]), shape)


def all_parts(values: Iterable[Any], forms: Iterable[Any]) -> list[Tensor]:
    return [x for pair in zip(values, forms, strict=True) for x in parts(*pair)]
