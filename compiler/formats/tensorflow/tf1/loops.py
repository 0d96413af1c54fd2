"""A frame as a `While`.

Each value that a loop carries goes through an `Enter`, a `Merge` with the `NextIteration` of the
body, a `Switch` on the `LoopCond`, and an `Exit`. One that stays the same has only an `Enter`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import SymbolRefAttr

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Library, Node, reading
from xtac.compiler.formats.tensorflow.tf1.editing import ADVICE, body_of, edited
from xtac.passes.framework.diagnostics import CompileError, Place


def with_loops(graph: Graph, library: Library) -> Graph:
    """Going back from the results, the first `Exit` that is met is that of an outermost loop."""
    if not any(node.op == "Exit" for node in graph.nodes.values()):
        return graph
    frames, readers = defaultdict(list), defaultdict(list)
    for node in graph.nodes.values():
        if node.op == "StackV2":
            raise CompileError(f"xtac cannot read a loop's gradient; {ADVICE}", Place(op=node.name))
        if node.op == "Enter":
            frames[str(node.attributes.get("frame_name"))].append(node)
        for edge in node.inputs[: 2 if node.op == "Merge" else 1]:
            readers[edge.node, node.op].append(node)
    new: dict[str, list[Node]] = {}
    seen, pending = set(), [*(edge.node for edge in graph.results), *graph.effects]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        node = graph.nodes[name]
        if node.op != "Exit":
            pending += node.needs
        elif name not in new:
            with reading(name):
                switch = _input(graph, node, "Switch")
                enter = _input(graph, _input(graph, switch, "Merge"), "Enter")
                enters = frames[str(enter.attributes["frame_name"])]
                new |= _loop(graph, library, _input(graph, switch, "LoopCond"), enters, readers)
            pending += [need for one in enters for need in one.needs]
    return edited(graph, new)


def _input(graph: Graph, node: Node, op: str) -> Node:
    for edge in node.inputs:
        if graph.nodes[edge.node].op == op:
            return graph.nodes[edge.node]
    raise ValueError(f"'{node.name}' is part of a loop, and has no {op} among its inputs")


def _loop(
    graph: Graph,
    library: Library,
    test: Node,
    enters: Sequence[Node],
    readers: Mapping[tuple[str, str], list[Node]],
) -> dict[str, list[Node]]:
    """Return what replaces each `Exit`."""
    operands: list[Edge] = []
    places: dict[Edge, int] = {}
    steps: list[Node] = []
    exits: dict[str, int] = {}
    constants = [enter for enter in enters if enter.attributes.get("is_constant")]
    for enter in (enter for enter in enters if not enter.attributes.get("is_constant")):
        (merge,) = readers[enter.name, "Merge"]
        places[Edge(merge.name)] = len(operands)
        for switch in readers[merge.name, "Switch"]:
            if switch.inputs[1].node == test.name:
                places[Edge(switch.name, 1)] = len(operands)
                exits |= {node.name: len(operands) for node in readers[switch.name, "Exit"]}
        steps.append(_input(graph, merge, "NextIteration"))
        operands.append(enter.inputs[0])
    unchanged = {enter.inputs[0]: Edge(enter.name) for enter in constants}
    numbers = {edge: i for i, edge in enumerate(unchanged, len(operands))}
    places |= {Edge(enter.name): numbers[enter.inputs[0]] for enter in constants}
    operands += unchanged
    outside = {edge.node for edge in places} | {enter.name for enter in enters}

    def function(role: str, ends: Sequence[Node], *rest: Edge) -> SymbolRefAttr:
        results = [*(node.inputs[0] for node in ends), *rest]
        effects = [name for node in ends for name in node.controls]
        body = body_of(graph, operands, places, outside, results, effects)
        return SymbolRefAttr(library.add(f"{test.name}_{role}", body))

    loop = Node(
        f"{test.name}:loop",
        "While",
        operands,
        [*map(graph.kind, operands)],
        {"cond": function("cond", [test]), "body": function("body", steps, *unchanged.values())},
        [name for enter in enters for name in enter.controls],
    )
    return {
        name: [loop, Node(name, "Identity", [Edge(loop.name, i)], [loop.kinds[i]])]
        for name, i in exits.items()
    }
