"""Running a cell along a sequence: unrolled while the file has room for that, else in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Region

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.semantics import ranked_shape
from xtac.dialects.tensors import DYNAMIC, Value, facts, tensor_type
from xtac.dialects.tfl.builder import Builder
from xtac.passes.recurrent.cells import Cell

_BYTES_OF_AN_OP = 44
_BYTES_OF_A_TENSOR = 72
"""In a .tflite file, at rank 4 and with a short name."""
_OPS_OF_A_REDUCTION = 3
"""Fitting often has to put other ops around one."""


class Stepper:
    """`room` is the bytes that unrolling may add. `fresh` makes a symbol from a stem."""

    def __init__(self, room: int, fresh: Callable[[str], str]) -> None:
        self._room, self._fresh = room, fresh
        self.functions: list[FuncOp] = []
        """What the loops call. The module has to be given them."""

    def run(
        self, b: Builder, cell: Cell, drive: Value, state: Sequence[Value], backwards: bool
    ) -> tuple[Value, Sequence[Value]]:
        """Return the output of each step, and the last state."""
        steps = ranked_shape(drive)[1]
        growth = (steps - 1) * _bytes_of_a_step(b, cell, drive, state)
        if steps == DYNAMIC or growth > self._room:
            return self._loop(b, cell, drive, state, backwards)
        self._room -= growth
        # Every tensor would have the layer's name in its own, and those can be very long.
        located, b.location = b.location, None
        step, order, outputs = cell.made_in(b), -1 if backwards else 1, []
        parts = b.ops(tfl.SplitOp, b.ints(1), drive, num_splits=steps) if steps > 1 else [drive]
        for part in parts[::order]:
            state = step(part, state)
            outputs.append(state[0])
        b.location = located
        return b.concatenation(outputs[::order], 1), state

    def _loop(
        self, b: Builder, cell: Cell, drive: Value, state: Sequence[Value], backwards: bool
    ) -> tuple[Value, Sequence[Value]]:
        """No tensor in it changes its size, which some runtimes do not load."""
        _, steps, batch, gates = ranked_shape(drive)
        count = b.ints([steps])
        if steps == DYNAMIC:
            count = b.op(tfl.GatherOp, b.op(tfl.ShapeOp, drive, element="int32"), b.ints([1]))
        first, end = b.ints([0]), count
        if backwards:
            first, end = b.op(tfl.SubOp, count, b.ints([1])), b.ints([-1])
        # Any tensor of the right shape will do for the outputs, since all of it is overwritten.
        wide = b.pad(drive, [(0, 0)] * 3 + [(0, max(cell.widths[0] - gates, 0))])
        outputs = b.slice(wide, (0, 0, 0, 0), (1, steps, batch, cell.widths[0]))

        def goes_on(b: Builder, at: Value, end: Value, *rest: Value) -> list[Value]:
            return [b.op(tfl.NotEqualOp, at, end)]

        def turn(b: Builder, *carried: Value) -> list[Value]:
            at, end, drive, outputs, *state = carried
            state = cell.made_in(b)(b.op(tfl.GatherOp, drive, at, axis=1), state)
            start = b.op(tfl.GatherOp, b.concatenation([b.ints([0]), at], 0), b.ints([0, 1, 0, 0]))
            outputs = b.op(tfl.DynamicUpdateSliceOp, outputs, state[0], start)
            following = b.op(tfl.AddOp, at, b.ints([-1 if backwards else 1]))
            return [following, end, drive, outputs, *state]

        carried = [first, end, drive, outputs, *state]
        regions = (
            self._calling(b, "cond", goes_on, carried),
            self._calling(b, "body", turn, carried),
        )
        types = [x.type for x in carried]
        results = b.insert(
            tfl.WhileOp.create(operands=carried, result_types=types, regions=regions)
        )
        return results[3], results[4:]

    def _calling(
        self, b: Builder, role: str, make: Callable[..., list[Value]], carried: Sequence[Value]
    ) -> Region:
        """Return a region that calls a new function, as a loop read from a file has."""
        body, outer = (Block(arg_types=[x.type for x in carried]) for _ in range(2))
        body.add_op(end := ReturnOp(*make(Builder(body.add_op, None, b.precision), *body.args)))
        symbol, types = self._fresh(f"recurrent_{role}"), (body.arg_types, end.operand_types)
        self.functions.append(FuncOp(symbol, types, Region(body), "private"))
        outer.add_op(call := CallOp(symbol, outer.args, end.operand_types))
        outer.add_op(tfl.YieldOp.create(operands=call.results))
        return Region(outer)


def _bytes_of_a_step(b: Builder, cell: Cell, drive: Value, state: Sequence[Value]) -> int:
    one = tensor_type(facts(drive).element, tfl.with_length(ranked_shape(drive), 1, 1))
    block = Block(arg_types=[one, *(x.type for x in state)])
    cell.made_in(Builder(block.add_op, None, b.precision))(block.args[0], block.args[1:])
    ops = [op for op in block.ops if not is_tensor_source(op)]
    ops += [op for op in ops if isinstance(op, tfl.Reduction)] * (_OPS_OF_A_REDUCTION - 1)
    return _BYTES_OF_AN_OP * len(ops) + _BYTES_OF_A_TENSOR * (1 + sum(len(x.results) for x in ops))
