"""TFLite Micro's offline memory plan, which lists an arena offset for each tensor by number.

Tensors are renumbered on export, so each carries its own offset through the IR. The plan is only
valid for the graph that it was made for; a fingerprint says whether that has changed.
"""

from __future__ import annotations

import struct
import zlib

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats.tflite import records as r
from xtac.dialects.elements import Bytes
from xtac.passes.tac.fixed_graphs import MEMORY_PLAN
from xtac.targets.memory.offline import noted_offset, plan_holds
from xtac.targets.memory.subgraphs import subgraphs_of

NAME = MEMORY_PLAN
_HEADER = 8  # A format version and a subgraph count; then come the tensor count and the offsets.


def _tensors(model: r.Model) -> list[r.Tensor]:
    return [tensor for graph in model.subgraphs or () for tensor in graph.tensors or ()]


def distribute(model: r.Model, plan: Bytes) -> Bytes | None:
    """Give each tensor its offset and return the header, or None if the plan does not fit."""
    tensors = _tensors(model)
    if len(plan) < _HEADER + 4 * (len(tensors) + 1):
        return None
    count, *offsets = struct.unpack_from(f"<{len(tensors) + 1}i", plan, _HEADER)
    if count != len(tensors):
        return None
    for tensor, offset in zip(tensors, offsets, strict=True):
        tensor.arena_offset = offset
    return plan[:_HEADER]


def collect(model: r.Model, header: Bytes, *, valid: bool) -> bytes:
    """Return the plan. An offset of -1 leaves a tensor to the runtime's own planner."""
    offsets = [tensor.arena_offset if valid else -1 for tensor in _tensors(model)]
    return bytes(header[:_HEADER]) + struct.pack(f"<{len(offsets) + 1}i", len(offsets), *offsets)


def still_holds(module: ModuleOp, model: r.Model) -> bool:
    """Say whether the plan is for the module as it is, and exporting moved no op and no offset."""
    graphs = subgraphs_of(module)
    planned = [
        [offset for i in (*op.inputs, *op.outputs) if (offset := noted_offset(graph, i)) >= 0]
        for graph in graphs
        for op in graph.operators
    ]
    written = [
        [offset for i in indices if i >= 0 and (offset := tensors[i].arena_offset) >= 0]
        for graph in model.subgraphs or ()
        if (tensors := graph.tensors)
        for indices in ((*(op.inputs or ()), *(op.outputs or ())) for op in graph.operators or ())
    ]
    return plan_holds(module, graphs) and [*filter(None, planned)] == [*filter(None, written)]


def fingerprint(model: r.Model) -> int:
    """Return a checksum of which op uses which memory, in order."""
    uses = [
        [(t.arena_offset, t.type, t.shape or ()) for t in (tensors[i] for i in indices if i >= 0)]
        for graph in model.subgraphs or ()
        if (tensors := graph.tensors)
        for op in graph.operators or ()
        for indices in (op.inputs or (), op.outputs or ())
    ]
    return zlib.crc32(repr(uses).encode())
