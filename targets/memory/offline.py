"""A module's offline plan: an offset in the notes of each tensor, and what they are good for."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, ModuleOp

from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.targets.memory.model import UNPLACED
from xtac.targets.memory.sharing import shares
from xtac.targets.memory.subgraphs import Subgraph, subgraphs_of

OFFSET = "arena_offset"
PLANNED_GRAPH = "xtac.planned_graph"
"""On a module with a plan: the `fingerprint` of the graph that the plan was made for."""


def noted_offset(graph: Subgraph, tensor: int) -> int:
    offset = graph.notes(tensor).get(OFFSET)
    return offset.value.data if isinstance(offset, IntegerAttr) else UNPLACED


def fingerprint(graphs: Sequence[Subgraph]) -> int:
    """Return a checksum of which op uses which bytes, in order, and of how it may share them."""
    uses: list[object] = []
    for graph in graphs:
        places = [(noted_offset(graph, n), facts(x).outline) for n, x in enumerate(graph.tensors)]
        sides = [graph.inputs, graph.outputs]
        for operator in graph.operators:
            sides += [operator.inputs, operator.outputs]
            uses.append(tfl.builtin_name(operator.op))
            uses += [(kind.value, *rest) for kind, *rest in shares(operator.op)]
        uses += [[places[tensor] for tensor in side] for side in sides]
    return zlib.crc32(repr(uses).encode())


def note_planned_graph(module: ModuleOp) -> None:
    """Record that the offsets are for the module as it is now."""
    module.attributes[PLANNED_GRAPH] = IntegerAttr(fingerprint(subgraphs_of(module)), 64)


def plan_holds(module: ModuleOp, graphs: Sequence[Subgraph] | None = None) -> bool:
    """Say whether the module has a plan, and has not changed since that was made."""
    noted = module.attributes.get(PLANNED_GRAPH)
    if not isinstance(noted, IntegerAttr):
        return False
    return noted.value.data == fingerprint(graphs or subgraphs_of(module))
