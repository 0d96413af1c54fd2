"""Where the ops of a function will run on a target, and what that costs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.bodies import as_loaded, functions_run_by
from xtac.dialects.tfl.range_analysis import remembering_ranges
from xtac.dialects.tfl.turns import turns_of
from xtac.targets.partitioning import operators, used_values
from xtac.targets.placed import HARMFUL, Placed
from xtac.targets.target import Answer, Target, Verdict

_DEEPEST = 4
"""Subgraphs that run each other twice would otherwise double the work at each level."""
_USUAL_TURNS = 8
"""What a loop is taken to run, if the inputs decide that."""


class Placement(Placed):
    """A prediction for a function as it is now; make another after changing it."""

    def __init__(
        self,
        target: Target,
        function: FuncOp,
        verdicts: Mapping[Operation, Verdict] | None = None,
        *,
        callers: tuple[FuncOp, ...] = (),
    ) -> None:
        """`verdicts` may give those that are already known. `callers` run `function`."""
        known = verdicts or {}
        self.target = target
        self._callers = (*callers, function)
        ops = operators(function)
        with as_loaded(ops if target.infers_shapes else ()) as lacks_shapes:
            with remembering_ranges():
                verdicts = {op: known.get(op) or target.verdict(op) for op in ops}
            for op, verdict in verdicts.items() if target.placed_by_compiler else ():
                if verdict.answer in HARMFUL:  # The compiler keeps such an op off the device.
                    actual = f"{verdict.actual}, with which the device {verdict.answer.value}"
                    verdicts[op] = Verdict(Answer.REFUSES, verdict.rule, actual)
            super().__init__(function, verdicts, target.partition(function, verdicts))
            if lacks_shapes:
                _ = self.cost  # It is worked out while they have them.
        left = (op for op in ops if op not in self.partition_of) if target.host else ()
        self.host_faults = {op: fault for op in left if (fault := target.host_fault(op))}

    @cached_property
    def bodies(self) -> dict[Operation, list[Placement]]:
        """For each loop and branch, the placements of the functions that it runs."""
        return {
            op: [
                Placement(self.target, callee, callers=self._callers)
                for callee in functions_run_by(op)
                if callee not in self._callers and len(self._callers) <= _DEEPEST
            ]
            for op in self.verdicts
            if op.regions and isinstance(op, tfl.WhileOp | tfl.IfOp)
        }

    def all_bodies(self) -> list[Placement]:
        inner = (body for bodies in self.bodies.values() for body in bodies)
        return [found for body in inner for found in (body, *body.all_bodies())]

    @cached_property
    def cost(self) -> float:
        """A loop's body counts for each turn. Of two branches, the faster counts."""
        total = self._own_cost()
        for op, bodies in self.bodies.items():
            costs = [body.cost for body in bodies]
            if isinstance(op, tfl.WhileOp):
                total += sum(costs) * (_USUAL_TURNS if (turns := turns_of(op)) is None else turns)
            else:
                total += min(costs, default=0)
        return total

    def _own_cost(self) -> float:
        """A tensor with many readers in one place moves once."""
        target, place = self.target, self.partition_of
        if target.placed_by_compiler:
            from xtac.targets.op_placement import cost_of

            return cost_of(target, self.function, self.verdicts, place)
        total = target.costs.per_partition * len(self.partitions)
        moves: set[tuple[Value, int | None]] = set()
        last = [block.last_op for block in self.function.body.blocks if block.last_op]
        for op in (*self.verdicts, *last):
            here = place.get(op)
            if op in self.verdicts:
                total += target.host_cost(op) if here is None else target.op_cost(op)
            for value in used_values(op):
                if type(value) is not OpResult:
                    is_moved = here is not None
                else:
                    is_moved = place.get(value.op) != here and not is_tensor_source(value.op)
                if is_moved and (value, here) not in moves:
                    moves.add((value, here))
                    total += target.transfer_cost(value)
        return total
