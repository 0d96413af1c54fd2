"""Which tensor of a checkpoint each variable gets: read from the restore op, which never runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Library, Node, in_order, reading
from xtac.compiler.formats.tensorflow.messages import elements_of
from xtac.dialects.elements import to_array

_DEEPEST = 8
_MOST_CALLS = 1 << 16


class Saved(NamedTuple):
    key: bytes
    part: bytes


def saved_tensors(library: Library, restore_op: str) -> dict[str, list[Saved]]:
    """Return by the name of its node what a variable gets, or the keys and values of a table."""
    found: dict[str, list[Saved]] = {}
    calls = 0

    def walk(graph: Graph, arguments: Sequence[Any], depth: int) -> list[Any]:
        """A value is a `Saved`, a node that needs nothing, or None."""
        values: dict[Edge, Any] = dict(zip(map(Edge, graph.arguments), arguments, strict=True))
        for node in in_order(graph.reached()):
            if Edge(node.name) not in values:
                with reading(node.name):
                    results = step(node, [values.get(edge) for edge in node.inputs], depth)
                values.update((Edge(node.name, i), x) for i, x in enumerate(results))
        return [values.get(edge) for edge in graph.results]

    def step(node: Node, inputs: Sequence[Any], depth: int) -> Sequence[Any]:
        nonlocal calls
        match node.op, inputs:
            case _, []:
                return [node]
            case "Identity" | "IdentityN", _:
                return inputs
            case "RestoreV2", [_, Node(op="Const") as keys, Node(op="Const") as parts]:
                texts = (to_array(elements_of(x.attributes["value"])).flat for x in (keys, parts))
                return [Saved(*pair) for pair in zip(*texts, strict=True)]
            case "Assign" | "AssignVariableOp" | "LookupTableImportV2", [Node() as held, *tensors]:
                if all(isinstance(x, Saved) for x in tensors):
                    found[held.name] = tensors
            case "PartitionedCall" | "StatefulPartitionedCall", _:
                calls += 1
                if depth < _DEEPEST and calls < _MOST_CALLS:
                    callee = library.function(node.attributes["f"].root_reference.data)
                    return walk(callee, inputs, depth + 1)
        return ()

    if restore_op:
        with reading(restore_op):
            walk(Graph(library.nodes, [], [], [restore_op.removesuffix(":0")]), [], 0)
    return found
