"""Branches and loops: followed if the data is known, and else emitted as StableHLO's.

What is emitted is rehearsed first, to learn which values depend on the path or on the turn.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.containers import List
from xtac.dialects.tf.kernels.counting import Offsets, Turns, count_turns, counter_after, is_false
from xtac.dialects.tf.kernels.forms import Container, Filler, all_parts, filled, join, slots
from xtac.dialects.tf.kernels.store import Store, current_store, storing
from xtac.dialects.tf.kernels.tensor import (
    INT32,
    Body,
    Emitter,
    Tensor,
    constant,
    current_emitter,
    emitting,
    is_emitting,
)

Values: TypeAlias = Sequence[Any]
"""Tensors, variables, lists and optionals."""
Test: TypeAlias = Callable[[Values], Tensor]
Step: TypeAlias = Callable[[Values], Values]

_MOST_UNROLLED = 128
_MOST_RESERVED = 1 << 30  # Bytes, for a loop that may stop long before its bound.
_is_unrolling = ContextVar("is_unrolling", default=False)


def _with_state(function: Callable[..., Values], store: Store, *arguments: Any) -> Values:
    """Return the results, then the value of each variable. `store` stays as it is."""
    with storing(dict(store)):
        return [*function(*arguments), *(variable.read() for variable in store)]


def _committed(state: Values, store: Store) -> Values:
    count = len(state) - len(store)
    store.update(zip(list(store), state[count:], strict=True))
    return state[:count]


def _joined(forms: Values, values: Values) -> Values:
    return [join(*pair) for pair in zip(forms, values, strict=True)]


def _are_same(forms: Values, others: Values) -> bool:
    return all(x is y for x, y in zip(forms, others, strict=True))


def branch(index: Tensor, branches: Sequence[Callable[[], Values]]) -> Values:
    """An index that is out of range chooses the last branch."""
    if index.array is not None:
        return branches[index.item() if 0 <= index.item() < len(branches) else -1]()
    store = current_store()
    with emitting(Emitter()):
        paths = [_with_state(function, store) for function in branches]
        if any(isinstance(x, Container | Filler) for path in paths for x in path):
            # What one path alone gives has nothing to differ from, except itself a second time.
            paths += [_with_state(function, store) for function in branches]
    forms = reduce(_joined, paths)

    def region(function: Callable[[], Values]) -> list[Tensor]:
        return all_parts(_with_state(function, store), forms)

    regions: list[Body] = [((), partial(region, function)) for function in branches]
    results = slots(forms) and current_emitter().emit("case", [index], slots(forms), {}, regions)
    return _committed(filled(forms, results), store)


@dataclass(frozen=True)
class _Carried:
    """What a loop changes. The rest stays outside it, and what is constant stays so."""

    forms: Values
    growth: Mapping[int, int]
    """The most items that a turn adds to a list, by the list's place among the forms."""
    steps: Mapping[int, int]
    """What a turn adds to a counter, by the counter's place among the slots."""


def _before_turn(forms: Values, growth: Mapping[int, int], tensors: Sequence[Tensor]) -> Values:
    """Return the values, where each list still has room for what the turn pushes."""
    state = filled(forms, tensors)
    for i, pushed in growth.items():
        state[i] = replace(state[i], most=max(state[i].most - pushed, 0))
    return state


def _settled(step: Step, forms: Values, room: Mapping[int, int]) -> _Carried:
    """Widen `forms` until a turn keeps to them, but for the lengths of lists."""
    for _ in range(2 * len(forms) + 8):
        unknown = slots(forms)
        before = _before_turn(forms, room, unknown)
        with emitting(offsets := Offsets()):
            after, growth = list(step(before)), {}
            for i, (x, y) in enumerate(zip(before, after, strict=True)):
                if isinstance(x, List) and isinstance(y, List) and y.most > x.most:
                    growth[i], after[i] = y.most - x.most, replace(y.form(), most=x.most)
            wider = _joined(forms, after)
            if _are_same(forms, wider):
                return _Carried(forms, growth, offsets.steps(unknown, all_parts(after, forms)))
        forms = wider
    raise Unknown("a list within another value grows without a limit")


def _with_room(step: Step, carried: _Carried, turns: Turns | None) -> _Carried:
    """Give each list that grows room for all that the loop pushes."""
    forms, is_promised = list(carried.forms), True
    for i, pushed in carried.growth.items():
        bounds = [forms[i].most + turns.most * pushed] if turns else []
        capacity = forms[i].capacity
        if capacity and (capacity.array is not None or not turns) and capacity.item() >= 0:
            bounds.append(max(capacity.item(), pushed))
        elif not turns:
            raise Unknown("a list grows without a limit; give its loop `maximum_iterations`")
        else:
            is_promised &= turns.is_exact
        forms[i] = replace(forms[i], most=min(bounds))
    lists = slots(forms[i] for i in carried.growth)
    if not is_promised and sum(x.size * x.dtype.itemsize for x in lists) > _MOST_RESERVED:
        raise Unknown("its lists could take over 1 GiB; give the loop `maximum_iterations`")
    roomy = _settled(step, forms, carried.growth)
    if any(pushed > carried.growth.get(i, 0) for i, pushed in roomy.growth.items()):
        raise Unknown("it moves items between lists that grow")
    return roomy


def loop(test: Test, body: Step, values: Values) -> Values:
    if not is_emitting():
        while test(values).known():
            values = body(values)
        return values
    store, count = current_store(), len(values)
    start: Values = [*values, *store.values()]

    def run(function: Step, state: Values) -> Values:
        return _with_state(function, dict(zip(store, state[count:], strict=True)), state[:count])

    def tested(state: Values) -> Tensor:
        truth, *after = run(lambda given: [test(given)], state)
        if not _are_same(after, state[count:]):
            raise Unknown("its condition writes a variable")
        assert isinstance(truth, Tensor)
        return truth

    step = partial(run, body)
    with emitting(Emitter()):
        if is_false(tested(start)):
            return values
        carried = _settled(step, start, {})
        forms = carried.forms
        first = all_parts(start, forms)
    turns = count_turns(lambda xs: tested(filled(forms, xs)), first, carried.steps)
    if carried.growth:
        carried = _with_room(step, carried, turns)
    exact = turns.most if turns and turns.is_exact else None
    return _committed(_emitted(tested, step, start, carried, exact), store)


def _emitted(test: Test, step: Step, start: Values, carried: _Carried, turns: int | None) -> Values:
    """All counters follow from the number of the turn, so only that is carried."""
    forms, steps = carried.forms, carried.steps
    first = all_parts(start, forms)
    others = [i for i in range(len(first)) if i not in steps]
    widest = max([INT32, *(first[i].dtype for i in steps)], key=lambda dtype: dtype.itemsize)
    initial = [*(first[i] for i in others), *[constant(0, widest)] * bool(steps)]

    def tensors(xs: Sequence[Tensor]) -> list[Tensor]:
        found = dict(zip(others, xs, strict=False))
        found |= {i: counter_after(xs[-1], first[i], step) for i, step in steps.items()}
        return [found[i] for i in range(len(first))]

    def goes_on(*xs: Tensor) -> list[Tensor]:
        return [test(filled(forms, tensors(xs))) if turns is None else xs[-1] < turns]

    def turn(*xs: Tensor) -> list[Tensor]:
        after = all_parts(step(_before_turn(forms, carried.growth, tensors(xs))), forms)
        return [*(after[i] for i in others), *(x + 1 for x in xs[len(others) :])]

    regions: list[Body] = [(initial, goes_on), (initial, turn)]
    results = initial and current_emitter().emit("while", initial, initial, {}, regions)
    if turns is not None:
        results[-1] = constant(turns, widest)
    return filled(forms, tensors(results))


def unrolled(test: Test, body: Step, values: Values) -> Values:
    """Emit each turn of a short loop, whose shapes may then change. Raises `Unknown`."""
    if _is_unrolling.get():
        raise Unknown("the loop is within another that is unrolled")
    token, store = _is_unrolling.set(True), current_store()
    try:
        with storing(dict(store)) as changed:
            for _ in range(_MOST_UNROLLED + 1):
                if not test(values).known():
                    store.update(changed)
                    return values
                values = body(values)
    finally:
        _is_unrolling.reset(token)
    raise Unknown("the loop is too long to unroll")
