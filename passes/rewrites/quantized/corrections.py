"""Holding the integer form of an island to the results of the float ops, in every case.

A result that is all but halfway between two steps may round the other way. Later layers can
magnify that step, and an input can hit the case in every element. So those cases are mended.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.numerics import scale_and_zero
from xtac.passes.rewrites.quantized.island_values import Island
from xtac.passes.rewrites.reasoning.integer_layers import (
    FLAG,
    element,
    require_whole_numbers,
    signed,
)
from xtac.passes.rewrites.reasoning.roundings import Bounds, overflows
from xtac.passes.rewrites.reasoning.steps import MAGNIFIED, may_move_a_step, passes_a_step_on

_MOST_CORRECTIONS = 6
"""Each takes up to 11 ops."""


def require_within_a_step(island: Island, result: Value, got: Bounds) -> None:
    """For an inexact rule, to which what overflows QUANTIZE is of no account."""
    distances = island.stored(result).distances(got) * ~overflows(island.reals, result)
    if distances.max() > 1:
        raise Unknown(f"a result could move by {distances.max()} steps")


def _distances(island: Island, result: Value, got: Bounds) -> Array:
    """Return the steps by which each case is off. Raises `Unknown` if one is over 1."""
    island.require_one_answer(result)
    distances = island.stored(result).distances(got)
    if distances.max() > 1:
        raise Unknown(f"a result could move by {distances.max()} steps")
    return distances


def may_stay_off(island: Island, result: Value, new: Value, got: Bounds) -> bool:
    """Say whether `new`, which holds `got`, can replace `result` as it is. Raises `Unknown`."""
    _distances(island, result, got)
    assert isinstance(new.owner, tfl.LiteOp)
    sources = (x for x in new.owner.operands if x in island.cases)
    return may_move_a_step(result) and not any(passes_a_step_on(new.owner, x) for x in sources)


def corrected(b: Builder, island: Island, result: Value, new: Value, got: Bounds) -> Value:
    """Return `new`, mended unless no later op magnifies a step. Raises `Unknown`."""
    return new if may_stay_off(island, result, new, got) else mended(b, island, result, new, got)


def mended(b: Builder, island: Island, result: Value, new: Value, got: Bounds) -> Value:
    """Return `new`, which holds `got`, with the very bits of `result`. Raises `Unknown`."""
    wanted, distances = island.stored(result), _distances(island, result, got)
    if not distances.any():
        return new
    most = distances.sum(tuple(range(len(island.cases)))).max()
    if not wanted.is_certain or most > _MOST_CORRECTIONS:
        raise Unknown(f"some results lie halfway between two steps, and {MAGNIFIED}")
    require_whole_numbers(b)
    counted = {x: _counted(b, x) for x in island.cases}
    y = b.quantize(new, signed(new))
    for case, right in _cases_to_mend(island, wanted.low, distances):
        target = b.constant(right - scale_and_zero(new)[1] + scale_and_zero(y)[1], signed(y))
        excess = b.op(tfl.SubOp, y, target, element=element(scale_and_zero(y)[0]))
        for x, stored in case.items():
            is_case = _equals(b, counted[x], stored - scale_and_zero(x)[1])
            excess = b.op(tfl.MulOp, excess, is_case)
        y = b.op(tfl.SubOp, y, excess)
    return b.quantize(y, facts(new).element)


def _cases_to_mend(
    island: Island, wanted: Array, distances: Array
) -> Iterator[tuple[Mapping[Value, Array], Array]]:
    """Yield the sources' values and the right result, for one case in each channel at a time."""
    count = len(island.cases)
    lengths, channels = distances.shape[:count], distances.shape[count:]
    rows = distances.reshape(-1, *channels)
    results = np.broadcast_to(wanted, distances.shape).reshape(rows.shape)
    for picks in np.argsort(-rows, axis=0, kind="stable")[: rows.sum(0).max()]:
        places = zip(island.cases.items(), np.unravel_index(picks, lengths), strict=True)
        case = {x: stored.ravel()[place] for (x, stored), place in places}
        yield case, np.take_along_axis(results, picks[None], 0)[0]


def _counted(b: Builder, x: Value) -> Value:
    """Return the steps of `x` from zero, with a scale of 1."""
    x = b.quantize(x, signed(x))
    scale, zero_point = scale_and_zero(x)
    return b.op(tfl.MulOp, x, b.constant(1, element(1 / scale)), element=element(1, zero_point))


def _equals(b: Builder, x: Value, steps: Array) -> Value:
    """Return 1 where `x` has these steps, else 0."""
    other = b.constant(steps + scale_and_zero(x)[1], signed(x))
    difference = b.op(tfl.SubOp, x, other, element=element(1))
    differs = b.op(tfl.MulOp, difference, difference, element=FLAG)
    return b.op(tfl.SubOp, b.constant(1, element(1)), differs, element=element(1))
