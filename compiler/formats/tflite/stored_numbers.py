"""The tensors of a .tflite file by their own numbers, which the IR does not keep.

They matter to TFLite Micro's planner, which breaks ties by them.
"""

from __future__ import annotations

import math

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats.tflite import records as r
from xtac.compiler.formats.tflite.numbering import KIND_NAMES
from xtac.compiler.formats.tflite.table_reader import TableReader
from xtac.dialects.elements import Bytes
from xtac.targets.memory.arena import element_bytes
from xtac.targets.memory.subgraphs import Operator, Subgraph, subgraphs_of


def stored_subgraphs(module: ModuleOp, contents: Bytes) -> list[Subgraph] | None:
    """Return the subgraphs of the file that `module` was just imported from, if it is a .tflite."""
    data = memoryview(contents)
    if data[4:8] != r.IDENTIFIER:
        return None
    model: r.Model = TableReader(data).root(r.MODEL)
    graphs, stored = subgraphs_of(module), model.subgraphs or []
    if [len(x.operators) for x in graphs] != [len(x.operators or ()) for x in stored]:
        return None
    for graph, record in zip(graphs, stored, strict=True):
        _renumber(graph, record, model.buffers or [])
    return graphs


def _renumber(graph: Subgraph, record: r.SubGraph, buffers: list[r.Buffer]) -> None:
    operators = list(zip(graph.operators, record.operators or (), strict=True))
    sides = [(graph.inputs, record.inputs), (graph.outputs, record.outputs)]
    sides += [x for a, b in operators for x in ((a.inputs, b.inputs), (a.outputs, b.outputs))]
    values = {
        number: graph.tensors[tensor]
        for ours, theirs in sides
        for tensor, number in zip(ours, (n for n in theirs or () if n >= 0), strict=False)
    }
    position = {number: position for position, number in enumerate(sorted(values))}

    def positions(numbers: r.Ints | None) -> list[int]:
        return [position[number] for number in numbers or () if number in position]

    graph.tensors, graph.added = [values[number] for number in position], set()
    graph.inputs, graph.outputs = positions(record.inputs), positions(record.outputs)
    graph.operators = [
        Operator(a.op, positions(b.inputs), positions(b.outputs), a.runs) for a, b in operators
    ]
    unused = (x for number, x in enumerate(record.tensors or ()) if number not in position)
    graph.unused = [_room(tensor, buffers) for tensor in unused]


def _room(tensor: r.Tensor, buffers: list[r.Buffer]) -> int:
    if tensor.buffer < len(buffers) and buffers[tensor.buffer].data:
        return 0
    kind = KIND_NAMES.get(tensor.type, "")
    return abs(math.prod(tensor.shape or ())) * element_bytes(kind)
