"""Branches and loops: followed if the data is known, and else emitted as StableHLO's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.lists import Buffer, Items, Optional
from xtac.dialects.tf.kernels.store import Store, Variable, current_store, storing
from xtac.dialects.tf.kernels.tensor import (
    Body,
    Emitter,
    Tensor,
    current_emitter,
    emitting,
    is_emitting,
)

Values: TypeAlias = Sequence[Any]
"""Tensors, variables, lists and optionals."""


def _leaves(values: Values) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Buffer):
            yield from (value.data, value.length)
        elif isinstance(value, Optional):
            yield from _leaves(value.values or ())


def _rebuilt(value: Any, leaves: Iterator[Tensor]) -> Any:
    if isinstance(value, Buffer):
        return replace(value, data=next(leaves), length=next(leaves))
    if isinstance(value, Optional) and value.values:
        return Optional(tuple(_rebuilt(inner, leaves) for inner in value.values))
    return next(leaves) if isinstance(value, Tensor) else value


def _with_leaves(values: Values, places: Sequence[int], new: Sequence[Tensor]) -> Values:
    replaced = dict(zip(places, new, strict=True))
    leaves = (replaced.get(i, leaf) for i, leaf in enumerate(_leaves(values)))
    return [_rebuilt(value, leaves) for value in values]


def _matching(value: Any, other: Any) -> Any:
    """Return `value` in a form that can stand for `other` too."""
    if value is other or (isinstance(value, Variable) and value == other):
        return value
    if isinstance(value, Items | Buffer) and isinstance(other, Items | Buffer):
        return value.like(other.element, other.dtype).buffered()
    if isinstance(value, Optional) and isinstance(other, Optional):
        if value.values is None or other.values is None:
            return value if other.values is None else other.zeros_like()
        return Optional(tuple(map(_matching, value.values, other.values)))
    if not isinstance(value, Tensor) or not isinstance(other, Tensor):
        raise Unknown("which variable or list it gives depends on the path taken")
    return value


def _differing(paths: Sequence[Values]) -> set[int]:
    """Return the places of the leaves that are not the same on every path."""
    found = set()
    for i, (first, *others) in enumerate(zip(*map(_leaves, paths), strict=True)):
        for other in (other for other in others if other is not first):
            if (first.shape, first.dtype) != (other.shape, other.dtype):
                raise Unknown(f"a value is {first} on one path and {other} on another")
            if (
                first.array is None
                or other.array is None
                or not np.array_equal(first.array, other.array)
            ):
                found.add(i)
    return found


def _picked(values: Values, places: Sequence[int]) -> list[Tensor]:
    leaves = list(_leaves(values))
    return [leaves[i] for i in places]


def _with_state(function: Callable[..., Values], store: Store, *arguments: Any) -> Values:
    """Return the results, then the value of each variable. `store` stays as it is."""
    with storing(dict(store)):
        return [*function(*arguments), *(variable.read() for variable in store)]


def _committed(state: Values, store: Store) -> Values:
    count = len(state) - len(store)
    store.update(zip(list(store), state[count:], strict=True))
    return state[:count]


def branch(index: Tensor, branches: Sequence[Callable[[], Values]]) -> Values:
    """An index that is out of range chooses the last branch."""
    if index.array is not None:
        return branches[index.item() if 0 <= index.item() < len(branches) else -1]()
    store = current_store()
    with emitting(Emitter()):  # A rehearsal shows which values depend on the branch.
        paths = [_with_state(function, store) for function in branches]
        common = [reduce(_matching, column) for column in zip(*paths, strict=True)]
        places = sorted(_differing([list(map(_matching, path, common)) for path in paths]))

    def region(function: Callable[[], Values]) -> list[Tensor]:
        return _picked(list(map(_matching, _with_state(function, store), common)), places)

    regions: list[Body] = [((), partial(region, function)) for function in branches]
    results = (
        current_emitter().emit("case", [index], _picked(common, places), {}, regions)
        if places
        else []
    )
    return _committed(_with_leaves(common, places, results), store)


def loop(
    test: Callable[[Values], Tensor], body: Callable[[Values], Values], values: Values
) -> Values:
    if not is_emitting():
        while test(values).known():
            values = body(values)
        return values
    store, count = current_store(), len(values)

    def run(function: Callable[[Values], Values], state: Values) -> Values:
        return _with_state(function, dict(zip(store, state[count:], strict=True)), state[:count])

    def tested(state: Values) -> Tensor:
        truth, *after = run(lambda given: [test(given)], state)
        if _differing([after, state[count:]]):
            raise Unknown("its condition writes a variable")
        assert isinstance(truth, Tensor)
        return truth

    # Only what changes is carried. The rest stays outside, and what is constant stays so.
    start: Values = [*values, *store.values()]
    places: list[int] = []
    while True:
        with emitting(Emitter()):
            unknowns = [Tensor(x.shape, x.dtype) for x in _picked(start, places)]
            before = _with_leaves(start, places, unknowns)
            tested(before)
            after = run(body, before)
            matched = [_matching(x, y) for x, y in zip(before, after, strict=True)]
            is_settled = len(list(_leaves(matched))) == len(list(_leaves(before)))
            changed = (
                _differing([before, list(map(_matching, after, before))]) if is_settled else set()
            )
        if not is_settled:  # A list has to become a buffer, so the places move.
            start, places = list(map(_matching, start, after)), []
        elif changed <= set(places):
            break
        else:
            places = sorted(changed.union(places))

    def step(*carried: Tensor) -> list[Tensor]:
        given = _with_leaves(start, places, carried)
        return _picked(list(map(_matching, run(body, given), given)), places)

    first = _picked(start, places)
    regions: list[Body] = [
        (first, lambda *xs: [tested(_with_leaves(start, places, xs))]),
        (first, step),
    ]
    results = current_emitter().emit("while", first, first, {}, regions) if places else []
    return _committed(_with_leaves(start, places, results), store)
