"""TensorFlow's graphs and functions as plain nodes, whose edges and results are worked out."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xtac.compiler.formats.tensorflow.messages import (
    attribute_value,
    attribute_values,
    kind_of,
    shape_of,
)
from xtac.compiler.formats.tensorflow.results import Result, described_results, known_results
from xtac.dialects.tf_type import ShapeAttr
from xtac.passes.framework.diagnostics import CompileError, Place

REFERENCES = ("Variable", "VariableV2")
VARIABLES = ("VarHandleOp", *REFERENCES)
TABLES = ("HashTableV2", "MutableHashTableOfTensorsV2", "MutableHashTableV2")
_CALLS_WITH_STATE = ("Case", "If", "StatefulPartitionedCall", "While")


class Edge(NamedTuple):
    """A result of a node."""

    node: str
    port: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


@dataclass
class Node:
    name: str
    op: str
    inputs: list[Edge]
    kinds: list[str]
    """Of the elements of each result."""
    attributes: dict[str, Any] = field(default_factory=dict)
    controls: list[str] = field(default_factory=list)
    device: str = ""

    @property
    def needs(self) -> list[str]:
        return [*(edge.node for edge in self.inputs), *self.controls]


@dataclass
class Graph:
    """A function. Its arguments are nodes that have one result and need nothing."""

    nodes: dict[str, Node]
    arguments: list[str]
    results: list[Edge]
    effects: list[str] = field(default_factory=list)
    """The nodes that have to run, though no result may need them."""
    attributes: dict[str, Any] = field(default_factory=dict)

    def kind(self, edge: Edge) -> str:
        return self.nodes[edge.node].kinds[edge.port]

    def reached(self) -> dict[str, Node]:
        return reached(self.nodes, [*(edge.node for edge in self.results), *self.effects])


@contextmanager
def reading(node: str) -> Iterator[None]:
    """Turn what goes wrong with a node into a `CompileError`."""
    try:
        yield
    except NotImplementedError as error:
        raise CompileError(str(error), Place(op=node)) from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = error if isinstance(error, ValueError) else "an input or an attribute does not fit"
        message = f"the graph is damaged: {cause}; copy or save the model again"
        raise CompileError(message, Place(op=str(node))) from None


def reached(nodes: Mapping[str, Node], roots: Iterable[str]) -> dict[str, Node]:
    """Return the nodes that the roots need, in their order."""
    seen, pending = set(), list(roots)
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += nodes[name].needs
    return {name: node for name, node in nodes.items() if name in seen}


def in_order(nodes: Mapping[str, Node]) -> list[Node]:
    """Each node follows those that it needs. Otherwise they stay in the order of the file."""
    listed, readers = list(nodes.values()), defaultdict(list)
    waiting = [0] * len(listed)
    for i, node in enumerate(listed):
        for name in nodes.keys() & node.needs:
            readers[name].append(i)
            waiting[i] += 1
    ready, ordered = [i for i, count in enumerate(waiting) if not count], []
    while ready:
        ordered.append(listed[heapq.heappop(ready)])
        for i in readers[ordered[-1].name]:
            waiting[i] -= 1
            if not waiting[i]:
                heapq.heappush(ready, i)
    if stuck := [node for node, count in zip(listed, waiting, strict=True) if count]:
        with reading(stuck[0].name):
            raise ValueError("a node needs its own result")
    return ordered


def edge_named(text: str) -> Edge:
    node, _, port = text.rpartition(":")
    return Edge(node, int(port)) if node and port.isdecimal() else Edge(text)


def argument(name: str, kind: str, **attributes: Any) -> Node:
    return Node(name, "Placeholder", [], [kind], attributes)


class Library:
    """The nodes of a `GraphDef`, and its functions, each of which is read on first use."""

    def __init__(self, graph_def: Any, op_defs: Sequence[Any] = ()) -> None:
        self._definitions = {f.signature.name: f for f in graph_def.library.function}
        self._op_defs = {op.name: op for op in op_defs}
        self._op_defs |= {name: f.signature for name, f in self._definitions.items()}
        self._functions: dict[str, Graph] = {}
        self.producer: int = graph_def.versions.producer
        self.nodes = _Body(self._op_defs, graph_def.node).nodes

    def __contains__(self, name: str) -> bool:
        return name in self._definitions or name in self._functions

    def function(self, name: str) -> Graph:
        if name not in self._functions:
            with reading(name):
                if name not in self._definitions:
                    raise ValueError("this function is called, and is not in the library")
                self._functions[name] = self._read(self._definitions[name])
        return self._functions[name]

    def add(self, name: str, function: Graph) -> str:
        """Return the name that the function gets."""
        while name in self:
            name += "_"
        self._functions[name] = function
        return name

    def _read(self, definition: Any) -> Graph:
        signature, arguments = definition.signature, []
        notes = {entry.key: attribute_values(entry.value.attr) for entry in definition.arg_attr}
        for i, given in enumerate(signature.input_arg):
            node = argument(given.name, kind_of(given.type), **notes.get(i, {}))
            node.attributes["_handle_dtypes"] = [kind_of(x.dtype) for x in given.handle_data]
            shapes = [ShapeAttr(shape_of(x.shape)) for x in given.handle_data]
            node.attributes["_handle_shapes"] = shapes
            arguments.append(node)
        body = _Body(self._op_defs, definition.node_def, arguments, f"{signature.name}/")
        returned = {entry.key: entry.value for entry in definition.ret}
        results = [body.edge(returned[result.name]) for result in signature.output_arg]
        effects = [body.nodes[entry.value].name for entry in definition.control_ret]
        effects += [name for name, node in body.nodes.items() if _has_effect(node)]
        names = [node.name for node in arguments]
        return Graph(body.nodes, names, results, effects, attribute_values(definition.attr))


def _has_effect(node: Node) -> bool:
    return node.op in _CALLS_WITH_STATE or (not node.kinds and node.op != "NoOp")


class _Body:
    def __init__(
        self,
        op_defs: Mapping[str, Any],
        node_defs: Any,
        arguments: Sequence[Node] = (),
        scope: str = "",
    ) -> None:
        """A variable or a table that has no name gets that of its node, after `scope`."""
        self._scope = scope
        self.nodes = {node.name: node for node in arguments}
        self._ports: dict[str, dict[str, int]] = {}
        """Where each named list of a node's results starts."""
        self._guessed: set[str] = set()
        for message in node_defs:
            with reading(message.name):
                self._add(message, op_defs.get(message.op))
        for message in node_defs:
            with reading(message.name):
                node = self.nodes[message.name]
                node.inputs = [self.edge(x) for x in message.input if not x.startswith("^")]
                node.controls = [self._node(x[1:]).name for x in message.input if x.startswith("^")]

    def _add(self, message: Any, op_def: Any) -> None:
        if not message.op.isidentifier() and op_def is None:
            raise ValueError(f"{message.op!r} is not the name of an op")
        if message.name in self.nodes or not isinstance(message.name, str):
            raise ValueError("each node needs a name of its own")
        attributes = attribute_values(message.attr)
        if op_def is None:
            results = known_results(message.op, attributes)
            if results is None or (results and not results[0].name and not results[0].times):
                self._guessed.add(message.name)
        else:
            results = described_results(op_def)
            for one in op_def.attr:
                if one.HasField("default_value"):
                    attributes.setdefault(one.name, attribute_value(one.default_value))
        if message.op in (*VARIABLES, *TABLES):
            parts = attributes.pop("container", b""), attributes.get("shared_name")
            own = f"{self._scope}{message.name}".encode()
            attributes["shared_name"] = b"/".join(filter(None, (parts[0], parts[1] or own)))
        node = Node(message.name, message.op, [], [], attributes, [], str(message.device))
        ports = self._ports[node.name] = {}
        for result in [Result("", "float32")] if results is None else results:
            ports[result.name] = len(node.kinds)
            node.kinds += result.kinds(attributes)
        self.nodes[node.name] = node

    def _node(self, name: str) -> Node:
        if name not in self.nodes:
            raise ValueError(f"it needs the node '{name}', and there is none")
        return self.nodes[name]

    def edge(self, text: str) -> Edge:
        """A graph writes `node:2`. A function writes `node:list:2`, for a place in that list."""
        name, port = edge_named(text)
        if ":" in name:
            name, _, listed = name.rpartition(":")
            ports = self._ports[self._node(name).name]
            if "" in ports:
                ports[listed] = ports.pop("")
            elif name in self._guessed:
                ports.setdefault(listed, len(self.nodes[name].kinds))
            port += ports[listed]
        kinds = self._node(name).kinds
        if name in self._guessed and port < 64:  # An op that nobody has described has what is used.
            kinds += kinds[-1:] * (port + 1 - len(kinds))
        if port >= len(kinds):
            raise ValueError(f"it needs result {port} of '{name}', which has {len(kinds)}")
        return Edge(name, port)
