"""`Switch` and `Merge` as an `If`.

A `Switch` passes its value to one of its two results, and whatever needs the other does not run.
A `Merge` passes on whichever of its inputs has a value.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import SymbolRefAttr

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Library, Node, in_order, reading
from xtac.compiler.formats.tensorflow.tf1.editing import ADVICE, body_of, edited
from xtac.passes.framework.diagnostics import CompileError

_Condition: TypeAlias = frozenset[tuple[Edge, int]]
"""The predicates, each with the value that it must have."""

_COPIED = ("Const", "Identity")  # Two branches that share only these are not one.


def with_branches(graph: Graph, library: Library) -> Graph:
    if not any(node.op in ("Merge", "Switch") for node in graph.nodes.values()):
        return graph
    conditions, new = _Conditions(graph), dict[str, list[Node]]()
    for edge in (*graph.results, *map(Edge, graph.effects)):
        with reading(edge.node):
            if conditions.of(edge):
                raise NotImplementedError(
                    "only one side of a branch computes this; name other outputs"
                )
    for merges in conditions.groups():
        with reading(merges[0].name):
            new |= _branch(graph, library, conditions, merges)
    for node in graph.nodes.values():
        if node.op == "Switch" and node.name in conditions.always:  # Other nodes may wait for it.
            new[node.name] = [Node(node.name, "NoOp", [], [], controls=node.needs)]
    graph = edited(graph, new)
    try:
        in_order(graph.nodes)
    except CompileError as error:
        message = f"a branch uses what is inside an earlier one, as gradients do; {ADVICE}"
        raise CompileError(message, error.diagnostic.place) from None
    return graph


class _Conditions:
    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self._runs: dict[str, _Condition] = {}
        self.choices: dict[str, tuple[Edge, Edge, Edge]] = {}
        """For each `Merge`: its predicate, and its inputs if that is false and if it is true."""
        for node in in_order(graph.nodes):
            with reading(node.name):
                self._add(node)
        self.always = {name for name, condition in self._runs.items() if not condition}

    def _add(self, node: Node) -> None:
        needs = [*map(self.of, node.inputs), *(self._runs[name] for name in node.controls)]
        self._runs[node.name] = frozenset().union(*needs)
        if node.op == "Merge":
            first, second = needs[:2] if len(node.inputs) == 2 else (frozenset(), frozenset())
            splits = [(test, side) for test, side in first if (test, 1 - side) in second]
            if len(splits) != 1:
                raise NotImplementedError(f"this Merge does not end a two-way branch; {ADVICE}")
            ((test, side),) = splits
            self.choices[node.name] = test, node.inputs[side], node.inputs[1 - side]
            self._runs[node.name] -= {(test, 0), (test, 1)}

    def of(self, edge: Edge) -> _Condition:
        """Return when a result has a value."""
        node = self._nodes[edge.node]
        if node.op == "Merge" and edge.port:
            raise NotImplementedError(f"it uses the index that a Merge gives; {ADVICE}")
        own = {(self.predicate(node), edge.port)} if node.op == "Switch" else set()
        return self._runs[edge.node] | own

    def predicate(self, switch: Node) -> Edge:
        """The switches of one branch get it through different copies."""
        edge = switch.inputs[1]
        while self._nodes[edge.node].op in ("Identity", "ReadVariableOp"):
            edge = self._nodes[edge.node].inputs[0]
        return edge

    def inside(self, merges: Sequence[Node]) -> list[Node]:
        """Return the merges, and the nodes of their two sides."""
        found = {merge.name: merge for merge in merges}
        pending = [name for merge in merges for name in merge.needs]
        while pending:
            if (name := pending.pop()) not in found and name not in self.always:
                found[name] = self._nodes[name]
                pending += found[name].needs
        return list(found.values())

    def groups(self) -> Iterator[list[Node]]:
        """Yield the outermost merges. Those that share work are together, so it is done once."""
        groups: dict[str, list[Node]] = {}
        users: dict[str, str] = {}
        for merge in (self._nodes[name] for name in self.choices if name in self.always):
            work = [node.name for node in self.inside([merge]) if node.op not in _COPIED]
            earlier = dict.fromkeys(users[name] for name in work if name in users)
            group = groups[merge.name] = [*(x for key in earlier for x in groups.pop(key)), merge]
            users |= {x.name: merge.name for x in self.inside(group) if x.op not in _COPIED}
        return iter(groups.values())


def _branch(
    graph: Graph, library: Library, conditions: _Conditions, merges: Sequence[Node]
) -> dict[str, list[Node]]:
    """Return what replaces each of the merges."""
    tests, *sides = zip(*(conditions.choices[merge.name] for merge in merges), strict=True)
    inside, always = conditions.inside(merges), conditions.always
    borders = {x: graph.nodes[x.node] for node in inside for x in node.inputs if x.node in always}
    switches = [node for node in borders.values() if node.op == "Switch"]
    if len({*tests, *map(conditions.predicate, switches)}) > 1:
        raise NotImplementedError(f"two branches overlap here, and are not nested; {ADVICE}")
    sources = {edge: x.inputs[0] if x.op == "Switch" else edge for edge, x in borders.items()}
    numbers = {edge: i for i, edge in enumerate(dict.fromkeys(sources.values()))}
    places = {edge: numbers[source] for edge, source in sources.items()}

    def function(role: str, results: Sequence[Edge]) -> SymbolRefAttr:
        body = body_of(graph, list(numbers), places, always, results, ())
        return SymbolRefAttr(library.add(f"{merges[0].name}_{role}", body))

    branch = Node(
        f"{merges[0].name}:branch",
        "If",
        [switches[0].inputs[1], *numbers],
        [merge.kinds[0] for merge in merges],
        {"else_branch": function("else", sides[0]), "then_branch": function("then", sides[1])},
        [name for node in (*inside, *switches) for name in node.controls if name in always],
    )
    return {
        merge.name: [branch, Node(merge.name, "Identity", [Edge(branch.name, i)], merge.kinds[:1])]
        for i, merge in enumerate(merges)
    }
