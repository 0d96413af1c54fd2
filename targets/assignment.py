"""Placement as a problem in numbers: one choice for each node, at the least total cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import NamedTuple


class End(NamedTuple):
    """Where a node has, or needs, a tensor under each of its choices. A reader may have None."""

    node: int
    places: tuple[str | None, ...]

    def choices_at(self, place: str) -> list[int]:
        return [choice for choice, there in enumerate(self.places) if there == place]


@dataclass
class Move:
    """A tensor. It costs `price(source, place)` once for each other place that needs it."""

    source: End
    price: Callable[[str, str], float]
    readers: list[End] = field(default_factory=list)

    def origins(self) -> list[str]:
        return sorted({place for place in self.source.places if place})

    def destinations(self) -> list[str]:
        return sorted({place for end in self.readers for place in end.places if place})


@dataclass
class Problem:
    costs: list[list[float]] = field(default_factory=list)
    """For each node, the cost of each choice. The first is the one to fall back on."""
    moves: list[Move] = field(default_factory=list)

    def add_node(self, costs: Sequence[float]) -> int:
        self.costs.append(list(costs))
        return len(self.costs) - 1

    def total(self, choices: Sequence[int]) -> float:
        total = sum(costs[choice] for costs, choice in zip(self.costs, choices, strict=True))
        for move in self.moves:
            origin = move.source.places[choices[move.source.node]]
            needed = dict.fromkeys(end.places[choices[end.node]] for end in move.readers)
            total += sum(move.price(origin, to) for to in needed if origin and to and to != origin)
        return total


@dataclass(frozen=True)
class Solution:
    choices: list[int]
    cost: float
    gap: float
    """The share of `cost` that a better solution might still save; 0 if there is none."""


def solve(problem: Problem, *, most_branches: int = 2000) -> Solution:
    """Return the cheapest choices: by a minimum cut where one applies, or else by HiGHS.

    `most_branches` limits the latter's search. It is not a time, so that results are repeatable.
    """
    from xtac.targets.minimum_cut import choose_by_cut

    reduced, kept = _without_dominated(problem)
    choices, bound = choose_by_cut(reduced), None
    if choices is None and not has_solver():
        choices, bound = _choose_by_several_cuts(reduced), sum(map(min, reduced.costs))
    elif choices is None:
        from xtac.targets.integer_program import choose_by_branching

        choices, bound = choose_by_branching(reduced, most_branches)
    found = [options[choice] for options, choice in zip(kept, choices, strict=True)]
    best = min([0] * len(found), found, key=problem.total)
    cost = problem.total(best)
    return Solution(best, cost, 0.0 if bound is None or cost <= bound else 1 - bound / cost)


def has_solver() -> bool:
    return find_spec("highspy") is not None


def _choose_by_several_cuts(problem: Problem) -> list[int]:
    """Return the best of the problems in which each node has its first choice and one other."""
    from xtac.targets.minimum_cut import choose_by_cut

    found = [[0] * len(problem.costs), [costs.index(min(costs)) for costs in problem.costs]]
    for other in range(1, max(map(len, problem.costs))):
        kept = [sorted({0, min(other, len(costs) - 1)}) for costs in problem.costs]
        if choices := choose_by_cut(_restricted(problem, kept)):
            found.append([options[c] for options, c in zip(kept, choices, strict=True)])
    return min(found, key=problem.total)


def _without_dominated(problem: Problem) -> tuple[Problem, list[list[int]]]:
    """Of the choices that look alike to all other nodes, keep the cheapest."""
    ends: list[list[End]] = [[] for _ in problem.costs]
    for move in problem.moves:
        for end in (move.source, *move.readers):
            ends[end.node].append(end)
    kept = []
    for costs, own in zip(problem.costs, ends, strict=True):
        best: dict[tuple[str | None, ...], int] = {}
        for choice, cost in enumerate(costs):
            look = tuple(end.places[choice] for end in own)
            if look not in best or cost < costs[best[look]]:
                best[look] = choice
        kept.append(list(best.values()))
    return _restricted(problem, kept), kept


def _restricted(problem: Problem, kept: list[list[int]]) -> Problem:
    def narrow(end: End) -> End:
        return End(end.node, tuple(end.places[choice] for choice in kept[end.node]))

    costs_kept = [
        [row[c] for c in options] for row, options in zip(problem.costs, kept, strict=True)
    ]
    moves = [
        replace(move, source=narrow(move.source), readers=[*map(narrow, move.readers)])
        for move in problem.moves
    ]
    return Problem(costs_kept, moves)
