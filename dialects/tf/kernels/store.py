"""Variables, and the values that they hold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.tensor import Tensor

Store: TypeAlias = dict["Variable", Tensor]

_store: ContextVar[Store | None] = ContextVar("store", default=None)


class Variable(NamedTuple):
    """A handle. The value is in the current store, so a branch or a replica can have its own."""

    name: str

    def read(self) -> Tensor:
        value = current_store().get(self)
        if value is None:
            raise ValueError(f"the variable '{self.name}' is read before it has a value")
        return value

    def write(self, value: Tensor) -> None:
        store = current_store()
        if self in store and store[self].dtype != value.dtype:
            raise ValueError(f"the variable '{self.name}' holds {store[self]}; it is given {value}")
        store[self] = value


def current_store() -> Store:
    store = _store.get()
    if store is None:
        raise Unknown("variables have values only while a program runs")
    return store


@contextmanager
def storing(store: Store) -> Iterator[Store]:
    token = _store.set(store)
    try:
        yield store
    finally:
        _store.reset(token)
