"""A target in Python: a made-up unit that multiplies matrices in tiles of 16 x 16."""

import math

from xdsl.ir import Operation

from xtac.compiler import DialectRegistry
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.targets.costs import Costs
from xtac.targets.target import Answer, Target

TILE = 16


class MatrixUnit(Target):
    def __init__(self) -> None:
        costs = Costs(per_op=1, per_multiply=2e-6, per_byte=0, per_crossing=5)
        super().__init__(
            "matrix-unit",
            "An example matrix unit",
            device="unit",
            costs=costs,
            rewrites=(),  # It has too few ops for a rewrite to help.
            placed_by_compiler=True,
        )

        @self.requires("the op is FULLY_CONNECTED")
        def is_a_product(op: Operation) -> str | None:
            return None if isinstance(op, tfl.FullyConnectedOp) else f"it is {tfl.builtin_name(op)}"

        @self.requires(
            "rows have at most 4096 elements", tfl.FullyConnectedOp, otherwise=Answer.MISCOMPUTES
        )
        def sums_fit(op: tfl.FullyConnectedOp) -> str | None:
            depth = (facts(op.filter).shape or (0,))[-1]
            return f"they have {depth}" if depth > 4096 else None

    def op_cost(self, op: Operation) -> float:
        """Part of a tile takes as long as a whole one."""
        assert isinstance(op, tfl.FullyConnectedOp)
        units, depth = facts(op.filter).shape or (1, 1)
        rows = facts(op.output).size // units
        padded = math.prod(math.ceil(n / TILE) * TILE for n in (rows, units, depth))
        return self.costs.per_op + self.costs.per_multiply * padded


def xtac_init_plugin(registry: DialectRegistry) -> None:
    registry.add_target(MatrixUnit())
