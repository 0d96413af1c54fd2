"""Reference variables as resources.

A reference is the variable's own memory, and so is the `Identity` that Python puts after each
variable. So it is read just before each node that computes with it.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import replace

from xtac.compiler.formats.tensorflow.graphs import REFERENCES, Edge, Graph, Node, reading
from xtac.compiler.formats.tensorflow.tf1.editing import edited, retyped, spread

_ASSIGN = re.compile(r"Assign(Add|Sub)?")
# The ops that update variables, by how many of their first inputs those are. The first match holds.
_UPDATES = (
    (re.compile(r"Assign(Add|Sub)?|StridedSliceAssign|Scatter(Nd)?(Add|Div|M..|Sub|Update)"), 1),
    (re.compile(r"(Sparse)?Apply\w*GradientDescent"), 1),
    (re.compile(r"(Sparse)?Apply\w*(Adagrad|AdagradV2|Momentum|Sign)"), 2),
    (re.compile(r"(Sparse)?ApplyCenteredRMSProp"), 4),
    (re.compile(r"(Sparse)?Apply\w+"), 3),
)


def with_handles(graph: Graph) -> Graph:
    variables = {name for name, node in graph.nodes.items() if node.op in REFERENCES}
    if not variables:
        return graph
    aliases = {
        Edge(node.name): edge
        for node in graph.nodes.values()
        for edge in node.inputs
        if node.op == "Identity" and not node.controls and edge.node in variables
    }
    nodes = {
        name: replace(node, inputs=[aliases.get(edge, edge) for edge in node.inputs])
        for name, node in graph.nodes.items()
    }
    graph = replace(graph, nodes=nodes)
    handles = spread(graph, map(Edge, variables), _passed_to)
    new: dict[str, list[Node]] = {}
    for name, node in nodes.items():
        with reading(name):
            new[name] = [*_rewritten(graph, node, handles)]
    results = [aliases.get(edge, edge) for edge in graph.results]
    for i, edge in enumerate(results):
        if edge in handles:
            new[next(reversed(new))].append(_read(graph, f":result {i}", edge, []))
            results[i] = Edge(f":result {i}")
    return edited(replace(graph, results=results), new)


def _updated(node: Node) -> int:
    return next((count for names, count in _UPDATES if names.fullmatch(node.op)), 0)


def _passed_to(node: Node, place: int) -> range:
    op = node.op.removeprefix("Ref")
    is_captured = op == "Switch" or (op == "Enter" and node.attributes.get("is_constant"))
    is_passing = is_captured or node.op == "RefIdentity" or _updated(node)
    return range(len(node.kinds) if is_passing and not place else 0)


def _read(graph: Graph, name: str, edge: Edge, controls: list[str]) -> Node:
    return Node(name, "ReadVariableOp", [edge], [graph.kind(edge)], controls=controls)


def _rewritten(graph: Graph, node: Node, handles: Container[Edge]) -> Iterator[Node]:
    updated, is_query = _updated(node), node.op == "IsVariableInitialized"
    kept, inputs = updated or int(is_query or Edge(node.name) in handles), list(node.inputs)
    for place, edge in enumerate(node.inputs):
        if place >= kept and edge in handles:
            inputs[place] = Edge(f"{node.name}:read {place}")
            yield _read(graph, inputs[place].node, edge, node.controls)
        elif place < kept and edge not in handles:
            raise NotImplementedError(
                "its variable is carried by a loop or chosen by a branch; "
                "build the graph with resource variables"
            )
    node = retyped(replace(node, inputs=inputs), handles, "resource")
    if updated:
        op = f"{node.op}VariableOp" if _ASSIGN.fullmatch(node.op) else f"Resource{node.op}"
        yield (update := replace(node, name=f"{node.name}:update", op=op, kinds=[]))
        yield Node(node.name, "Identity", inputs[:1], ["resource"], controls=[update.name])
    elif is_query:
        yield replace(node, op="VarIsInitializedOp")
    else:
        yield replace(node, op=re.sub(r"^Ref(?=[A-Z])", "", node.op))
