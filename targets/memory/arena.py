"""TFLite Micro's arena: tensors and scratch at its head, and what lasts at its tail."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.tensors import facts
from xtac.targets.memory.greedy import extent, greedy_offsets
from xtac.targets.memory.kernels import needs
from xtac.targets.memory.liveness import Liveness
from xtac.targets.memory.model import Buffer, Memory, MemoryModel
from xtac.targets.memory.subgraphs import Subgraph, subgraphs_of

PLANNED, PERSISTENT = "tensors and scratch", "persistent data"
TENSOR_BYTES = 24
"""What each tensor of the file takes at the tail, a constant too."""
_NODE = 64


def aligned(size: int, alignment: int = 16) -> int:
    return -(-size // alignment) * alignment


def persistent_bytes(op: Operation) -> int:
    """Return what one more such op adds to the tail, less `TENSOR_BYTES` for each new constant."""
    found = needs(op)
    records = _NODE + TENSOR_BYTES * len(op.results) + 8 * len(found.scratch)
    return records + aligned(found.options, 4) + sum(map(aligned, found.kept))


def scratch_bytes(op: Operation) -> int:
    return sum(map(aligned, needs(op).scratch))


class Arena(MemoryModel):
    name = "arena"

    def measure(self, module: ModuleOp) -> Memory:
        return self.of_subgraphs(subgraphs_of(module))

    def of_subgraphs(self, graphs: Sequence[Subgraph]) -> Memory:
        liveness, buffers, tail = Liveness(graphs), [], 720
        for graph in graphs:
            first, last = liveness.first[graph], liveness.last[graph]
            for number, value in enumerate(graph.tensors):
                if type(value) is OpResult and is_tensor_source(value.op):
                    tail += TENSOR_BYTES
                elif size := aligned(facts(value).byte_size):
                    buffers.append(Buffer(size, first[number], last[number], value))
        for graph in graphs:
            for operator, span in zip(graph.operators, liveness.running[graph], strict=True):
                tail += persistent_bytes(operator.op)
                buffers += [Buffer(aligned(size), *span) for size in needs(operator.op).scratch]
        offsets = greedy_offsets(buffers)
        for buffer, offset in zip(buffers, offsets, strict=True):
            buffer.offset = offset
        return Memory(
            {PLANNED: extent(buffers, offsets), PERSISTENT: tail}, liveness.steps, buffers
        )


ARENA = Arena()
