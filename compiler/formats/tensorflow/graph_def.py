"""Importing a GraphDef, as the function `@main`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr, UnitAttr

from xtac.compiler.formats.tensorflow import Selection
from xtac.compiler.formats.tensorflow.building import ModuleBuilder
from xtac.compiler.formats.tensorflow.entries import PLACEHOLDERS, cut, parsed, unfed
from xtac.compiler.formats.tensorflow.graphs import (
    VARIABLES,
    Edge,
    Graph,
    Library,
    Node,
    edge_named,
    reached,
)
from xtac.dialects.notes import ENTRY_FUNCTION
from xtac.dialects.tf_saved_model import INITIALIZER, named
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Place

_MOST_LISTED = 8


def import_graph_def(ctx: PassContext, contents: memoryview, selection: Selection) -> ModuleOp:
    """Raises `CompileError`."""
    if selection.signature is not None:
        raise CompileError("a GraphDef has no signatures; use --input-node and --output-node")
    library = Library(parsed("GraphDef", contents))
    nodes = library.nodes
    keys = list(dict.fromkeys(selection.output_nodes))
    wanted = [_edge(nodes, key, "output", _last_nodes(nodes)) for key in keys]
    keys = [key for key, edge in zip(keys, wanted, strict=True) if nodes[edge.node].kinds]
    effects = [edge.node for edge in wanted if not nodes[edge.node].kinds]
    results = [edge for edge in wanted if nodes[edge.node].kinds] if wanted else _last_nodes(nodes)
    if not results and not effects:
        raise CompileError("the graph has no node that looks like an output; use --output-node")

    usual = _placeholders(nodes, [*(edge.node for edge in results), *effects], not wanted)
    names = list(dict.fromkeys(selection.input_nodes)) or [*map(str, usual)]
    fed = [_edge(nodes, name, "input", usual) for name in names]
    if twice := [edge for edge, count in Counter(fed).items() if count > 1]:
        raise CompileError(f"--input-node names the tensor '{twice[0]}' in two ways; keep one")
    graph = cut(nodes, fed, results, effects)
    builder = ModuleBuilder(ctx, library)
    main = builder.entry("main", _frozen(graph), [*map(named, names)], [*map(named, keys)])
    if fillers := [x.name for x in _table_fillers(nodes) if x.inputs[0].node in graph.nodes]:
        first = builder.entry("initialize", _frozen(cut(nodes, [], [], fillers)), [], [])
        first.attributes[INITIALIZER] = UnitAttr()
    ends = {"inputs": names, "outputs": [*map(str, results)]}
    joined = {side: StringAttr(",".join(listed)) for side, listed in ends.items()}
    main.attributes[ENTRY_FUNCTION] = DictionaryAttr(joined)
    return builder.module()


def _frozen(graph: Graph) -> Graph:
    if missing := unfed(graph):
        message = "the outputs need this placeholder; name it with --input-node too"
        raise CompileError(message, Place(op=missing[0]))
    if variables := [node.name for node in graph.nodes.values() if node.op in VARIABLES]:
        raise CompileError(
            "the graph is not frozen, so this variable has no value; freeze it, or save it as a "
            "SavedModel, or name outputs that do not need it with --output-node",
            Place(op=variables[0]),
        )
    return graph


def _table_fillers(nodes: Mapping[str, Node]) -> Iterator[Node]:
    """Yield the nodes that give the constant tables their entries."""
    for node in nodes.values():
        is_filler = node.op.startswith(("InitializeTable", "LookupTableImport"))
        if is_filler and node.inputs and nodes[node.inputs[0].node].op == "HashTableV2":
            yield node


def _edge(nodes: Mapping[str, Node], name: str, side: str, usual: Sequence[Edge]) -> Edge:
    edge = edge_named(name)
    if edge.node in nodes and edge.port < max(len(nodes[edge.node].kinds), side == "output"):
        return edge
    listed = ", ".join(f"'{x}'" for x in usual[:_MOST_LISTED]) + ", ..." * (
        len(usual) > _MOST_LISTED
    )
    raise CompileError(
        f"the graph has no tensor '{name}'; its {side}s seem to be {listed or 'none'}"
    )


def _placeholders(nodes: Mapping[str, Node], roots: Sequence[str], is_whole: bool) -> list[Edge]:
    """A traced function keeps the arguments that it does not use."""
    needed = reached(nodes, roots)
    chosen = [
        node
        for node in nodes.values()
        if node.op in PLACEHOLDERS
        and (node.name in needed or (is_whole and "_user_specified_name" in node.attributes))
    ]
    return [Edge(node.name) for node in sorted(chosen, key=_position)]


def _position(node: Node) -> int:
    index = node.attributes.get("index")
    return index if isinstance(index, int) else 0


def _last_nodes(nodes: Mapping[str, Node]) -> list[Edge]:
    """Return what a graph marks as results, or else the results of the nodes that none needs."""
    if marked := [node for node in nodes.values() if node.op == "_Retval"]:
        return [edge for node in sorted(marked, key=_position) for edge in node.inputs]
    used = {name for node in nodes.values() for name in node.needs}
    last = [node for node in nodes.values() if node.name not in used and node.inputs]
    # tf.function names its results so, in their order, and leaves unused nodes in.
    traced = [node for node in last if re.fullmatch(r"Identity(_\d+)?", node.name)]
    traced.sort(key=lambda node: (len(node.name), node.name))
    return [Edge(node.name, i) for node in traced or last for i in range(len(node.kinds))]
