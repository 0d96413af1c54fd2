"""From which step to which each tensor is in use, as TFLite Micro counts."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from xtac.dialects.limits import MOST_NESTING
from xtac.targets.memory.subgraphs import Subgraph

NEVER = -2
_MOST_STEPS = 200_000
"""Subgraphs that each run the next twice would double the steps at each level."""


class Liveness:
    """Each op is a step, and so is each entry into a subgraph. The model's inputs start at -1.

    An op's inputs and outputs are in use while its subgraphs run. A subgraph that two ops run has
    its tensors in use from the first to the second.
    """

    def __init__(self, graphs: Sequence[Subgraph]) -> None:
        self.steps: list[Operation] = []
        self.first = {graph: [NEVER] * len(graph.tensors) for graph in graphs}
        self.last = {graph: [NEVER] * len(graph.tensors) for graph in graphs}
        self.running = {graph: [(NEVER, NEVER)] * len(graph.operators) for graph in graphs}
        """The first and last step of each operator."""
        if graphs:
            self._run(graphs[0], ())

    def _run(self, graph: Subgraph, callers: tuple[Subgraph, ...]) -> None:
        steps, first, last = self.steps, self.first[graph], self.last[graph]
        running = self.running[graph]

        def write(tensors: list[int], start: int) -> None:
            for tensor in tensors:
                if first[tensor] == NEVER:
                    first[tensor] = start
                last[tensor] = len(steps) - 1

        write(graph.inputs, len(steps) - 1)
        for position, operator in enumerate(graph.operators):
            start = len(steps)
            steps.append(operator.op)
            for inner in operator.runs:
                if inner not in callers and len(callers) < MOST_NESTING and start < _MOST_STEPS:
                    steps.append(operator.op)
                    self._run(inner, (*callers, graph))
            end = len(steps) - 1
            for tensor in operator.inputs:
                last[tensor] = end
            write(operator.outputs, start)
            earlier = running[position][0]
            running[position] = (start if earlier == NEVER else earlier, end)
        write(graph.outputs, len(steps) - 1)
