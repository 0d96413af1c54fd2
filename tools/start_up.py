"""Starting sooner. The command lines do this to their own process; the Python API does not."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any


class _Deferred:
    """Stands in a class for a method, and puts the method there when it is first asked for."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.__name__, self._method = name, cache(make)

    def __call__(self, *arguments: object) -> Any:
        return self._method()(*arguments)

    def __get__(self, instance: object, owner: type) -> Any:
        for base in owner.__mro__:
            if vars(base).get(self.__name__) is self:
                setattr(base, self.__name__, self._method())
        return self._method().__get__(instance, owner)


def defer_dataclass_methods() -> None:
    """Compile each method of a dataclass on first use: xDSL has hundreds, and a run calls few.

    Python 3.13 compiles all the methods of a class at once, and has nothing to defer.
    """
    # A class with no docstring gets its signature for one, which would compile its `__init__`.
    unsigned = vars(inspect) | {"signature": lambda _: "(...)"}
    vars(dataclasses)["inspect"] = SimpleNamespace(**unsigned)
    if create := vars(dataclasses).get("_create_fn"):

        def deferring(name: str, *parts: Any, **options: Any) -> _Deferred:
            return _Deferred(name, partial(create, name, *parts, **options))

        vars(dataclasses)["_create_fn"] = deferring


def hash_values_natively() -> None:
    """xDSL's values go by identity, in methods that it writes in Python. Call before making any."""
    from xdsl.ir import SSAValue

    for name in ("__hash__", "__eq__"):
        setattr(SSAValue, name, getattr(object, name))


def start_no_numpy_threads() -> None:
    """Importing NumPy takes half as long again if its BLAS starts a thread for each core."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
