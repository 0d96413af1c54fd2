"""Replacing the nodes of a graph, and making a function of some of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Node, argument, reading

ADVICE = "build the graph after tf.compat.v1.enable_control_flow_v2()"


def edited(graph: Graph, new: Mapping[str, Sequence[Node]]) -> Graph:
    """Return the graph with some nodes replaced where they stand, less what it no longer needs."""
    nodes = {x.name: x for name, node in graph.nodes.items() for x in new.get(name, [node])}
    whole = replace(graph, nodes=nodes)
    return replace(graph, nodes={name: nodes[name] for name in graph.arguments} | whole.reached())


def spread(
    graph: Graph, sources: Iterable[Edge], passed_to: Callable[[Node, int], Iterable[int]]
) -> set[Edge]:
    """Return where values get to, given the results to which a node passes one of its inputs."""
    uses = defaultdict(list)
    for node in graph.nodes.values():
        for place, edge in enumerate(node.inputs):
            uses[edge].append((node, place))
    found, pending = set(), list(sources)
    while pending:
        if (edge := pending.pop()) not in found:
            found.add(edge)
            pending += [Edge(x.name, port) for x, i in uses[edge] for port in passed_to(x, i)]
    return found


def retyped(node: Node, edges: Container[Edge], kind: str) -> Node:
    """Return the node with `kind` for those of its results that are among `edges`."""
    kinds = [kind if Edge(node.name, i) in edges else old for i, old in enumerate(node.kinds)]
    attributes = {key: x for key, x in node.attributes.items() if key != "_output_shapes"}
    return node if kinds == node.kinds else replace(node, kinds=kinds, attributes=attributes)


def body_of(
    graph: Graph,
    operands: Sequence[Edge],
    places: Mapping[Edge, int],
    outside: Container[str],
    results: Sequence[Edge],
    effects: Sequence[str],
) -> Graph:
    """Return a function for an op that has `operands`. `places` says what stands for each."""
    arguments = [argument(f":{i}", graph.kind(edge)) for i, edge in enumerate(operands)]
    moved = {edge: Edge(arguments[place].name) for edge, place in places.items()}
    returned, roots = [moved.get(x, x) for x in results], [x for x in effects if x not in outside]
    found, pending = {x.name: x for x in arguments}, [*(x.node for x in returned), *roots]
    while pending:
        if (name := pending.pop()) not in found:
            node = graph.nodes[name]
            with reading(name):
                if name in outside:
                    raise ValueError("this node is used on the wrong side of a loop or a branch")
            inputs = [moved.get(edge, edge) for edge in node.inputs]
            controls = [x for x in node.controls if x not in outside]
            found[name] = replace(node, inputs=inputs, controls=controls)
            pending += found[name].needs
    names = [x.name for x in arguments]
    nodes = {name: found[name] for name in (*names, *graph.nodes) if name in found}
    return Graph(nodes, names, returned, roots)
