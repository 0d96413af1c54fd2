"""Cutting a function out of a graph, between the tensors that are fed and those that are wanted."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from google.protobuf import text_format

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Node, argument
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.text_files import decode_text

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "_Arg")


def parsed(message: str, contents: memoryview) -> Any:
    """Read a file in the binary or the text format. Raises `CompileError`."""
    advice = "copy or save the model again"
    try:
        # In the binary format, that byte is the tag of an op or of a graph.
        if b"\x12" in bytes(contents[:1024]):
            return TENSORFLOW.parse(message, contents)
        text, is_partial = decode_text(contents), message != "GraphDef"
        return text_format.Parse(text, TENSORFLOW.new(message), allow_unknown_field=is_partial)
    except text_format.ParseError as error:
        cause = re.sub(r"(?s)^\d+:\d+ : ('.*?': )?", "", str(error)).rstrip(".")
        place = Place(line=error.GetLine() or 0, column=error.GetColumn() or 0)
        problem = f"this is not the text of a {message}: {cause:.200}; correct it, or {advice}"
        raise CompileError(problem, place) from None
    except (ValueError, RecursionError) as error:
        raise CompileError(f"the file is cut off or damaged: {error}; {advice}") from None


def cut(
    nodes: Mapping[str, Node], fed: Sequence[Edge], results: Sequence[Edge], effects: Sequence[str]
) -> Graph:
    """Return a function that has an argument for each of `fed`, and only the nodes it needs."""
    arguments: dict[str, Node] = {}
    moved: dict[Edge, Edge] = {}
    for i, edge in enumerate(fed):
        node, name = nodes[edge.node], f"{edge.node}:argument {i}"
        attributes = dict(node.attributes) if node.op.startswith("Placeholder") else {}
        if shapes := node.attributes.get("_output_shapes"):
            attributes["_output_shapes"] = shapes[edge.port : edge.port + 1]
        arguments[name] = replace(argument(name, node.kinds[edge.port]), attributes=attributes)
        moved[edge] = Edge(name)
    gone = {edge.node for edge in fed if len(nodes[edge.node].kinds) == 1}
    rewired = {
        name: replace(
            node,
            inputs=[moved.get(edge, edge) for edge in node.inputs],
            controls=[x for x in node.controls if x not in gone],
        )
        for name, node in nodes.items()
    }
    returned = [moved.get(edge, edge) for edge in results]
    graph = Graph(arguments | rewired, list(arguments), returned, list(effects))
    graph.nodes = arguments | graph.reached()
    return graph


def unfed(graph: Graph) -> list[str]:
    """Return the placeholders that are no arguments."""
    nodes = (node for node in graph.nodes.values() if node.op in PLACEHOLDERS)
    return [node.name for node in nodes if node.name not in graph.arguments]
