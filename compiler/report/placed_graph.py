"""A placement as plain data, which outlives the ops. The reports list it and draw it."""

from __future__ import annotations

from dataclasses import dataclass

from xtac.dialects import tfl
from xtac.dialects.notes import op_label
from xtac.dialects.tensors import Value, describe_shape, facts, is_absent
from xtac.targets.partitioning import used_values
from xtac.targets.placement import Placement


@dataclass(frozen=True)
class PlacedOp:
    """An operator of a subgraph. docs/report.md describes the fields."""

    op: str
    name: str
    partition: int | None
    cost_us: float
    sources: tuple[int, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def placed_ops(placement: Placement) -> tuple[PlacedOp, ...]:
    target = placement.target
    index_of: dict[object, int] = {op: index for index, op in enumerate(placement.verdicts)}
    placed = []
    for op in placement.verdicts:
        partition = placement.partition_of.get(op)
        cost = target.host_cost(op) if partition is None else target.op_cost(op)
        owners = map(_computed_by, used_values(op))
        placed.append(
            PlacedOp(
                tfl.builtin_name(op),
                op_label(op),
                partition,
                round(cost, 3),
                tuple(dict.fromkeys(index_of[owner] for owner in owners if owner in index_of)),
                tuple(described(value) for value in op.operands if not is_absent(value)),
                tuple(map(described, op.results)),
            )
        )
    return tuple(placed)


def _computed_by(value: Value) -> object:
    owner = value.owner
    while isinstance(owner, tfl.StatsOp):
        owner = owner.input.owner
    return owner


def described(value: Value) -> str:
    found = facts(value)
    return f"{describe_shape(found.shape)} {found.kind}"
