"""A `TensorArray` as a tensor list.

Its ops are kept in order by a number, the flow, which each passes to the next. The list takes that
number's place, and the handle is no longer used.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xtac.compiler.formats.tensorflow.graphs import Edge, Graph, Node, reading
from xtac.compiler.formats.tensorflow.tf1.editing import ADVICE, edited, retyped, spread
from xtac.dialects.elements import from_array

_PASSING_ON = ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")
_WRITERS = ("TensorArrayScatterV3", "TensorArraySplitV3", "TensorArrayWriteV3")


def with_lists(graph: Graph) -> Graph:
    flows = [Edge(name, 1) for name, node in graph.nodes.items() if node.op == "TensorArrayV3"]
    if not flows:
        return graph
    lists, new = spread(graph, flows, _passed_to), {}
    for name, node in graph.nodes.items():
        with reading(name):
            node = retyped(node, lists, "variant")
            new[name] = [*_rewritten(graph, node)] if node.op.startswith("TensorArray") else [node]
    return edited(graph, new)


def _passed_to(node: Node, place: int) -> range:
    if node.op == "Switch":
        return range(0 if place else 2)
    return range(node.op in _PASSING_ON or node.op in _WRITERS)


def _maker(graph: Graph, node: Node) -> Node:
    for _ in graph.nodes:
        if node.op == "TensorArrayV3":
            return node
        node = graph.nodes[node.inputs[0].node]
    raise ValueError("a node needs its own result")


def _rewritten(graph: Graph, node: Node) -> Iterator[Node]:
    maker = _maker(graph, node)
    stated, grows = (maker.attributes.get(key) for key in ("element_shape", "dynamic_size"))
    lengths = -1 if stated is None or stated.data is None else stated.data
    shape, value = Edge(f"{node.name}:shape"), from_array(np.array(lengths, np.int32), "int32")
    yield Node(shape.node, "Const", [], ["int32"], {"value": value})

    def as_op(op: str, *inputs: Edge, **attributes: object) -> Node:
        return replace(node, op=op, inputs=list(inputs), attributes=attributes)

    match node.op.removeprefix("TensorArray"), node.inputs:
        case "V3", [size]:
            made = Edge(f"{node.name}:list")
            yield Node(made.node, "TensorListReserve", [shape, size], ["variant"])
            yield replace(as_op("IdentityN", made, made), kinds=["variant"] * 2)
        case "WriteV3", [_, index, item, flow]:
            grows = bool(grows)
            yield as_op("TensorListSetItem", flow, index, item, resize_if_index_out_of_bounds=grows)
        case "ScatterV3", [_, indices, items, flow]:
            yield as_op("TensorListScatterIntoExistingList", flow, items, indices)
        case "SplitV3", [_, items, sizes, _]:
            yield as_op("TensorListSplit", items, shape, sizes)
        case "ReadV3", [_, index, flow]:
            yield as_op("TensorListGetItem", flow, index, shape)
        case "GatherV3", [_, indices, flow]:
            yield as_op("TensorListGather", flow, indices, shape)
        case "ConcatV3", [_, flow]:
            yield as_op("TensorListConcatV2", flow, shape, shape)
        case "SizeV3", [_, flow]:
            yield as_op("TensorListLength", flow)
        case "CloseV3", _:
            yield as_op("NoOp")
        case _:
            raise NotImplementedError(f"xtac cannot read {node.op}; {ADVICE}")
