"""TFLite Micro's arena: tensors and scratch at its head, and what lasts at its tail.

The sizes are those of the Python wheel: 64 bits, reference kernels, and an allocator that keeps
records. A 32-bit board's tail is smaller.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, NO_DATA, is_tensor_source
from xtac.dialects.tensors import Value, bits, facts, scales
from xtac.targets.memory.blocks import Blocks
from xtac.targets.memory.greedy import extent, greedy_offsets
from xtac.targets.memory.kernels import described_tensors, needs, options_alignment
from xtac.targets.memory.liveness import NEVER, Liveness
from xtac.targets.memory.model import (
    PERSISTENT,
    PLANNED,
    STARTING,
    UNPLACED,
    Buffer,
    Memory,
    MemoryModel,
    aligned,
)
from xtac.targets.memory.offline import noted_offset, plan_holds
from xtac.targets.memory.packing import Packing
from xtac.targets.memory.sharing import Kind
from xtac.targets.memory.subgraphs import Subgraph, stored_shape, subgraphs_of

TENSOR_BYTES = 24
"""What each tensor of the file takes at the tail, a constant too."""

# The sizes of the runtime's own structs.
_ALLOCATORS, _OPTIONS_ALLOCATOR, _SUBGRAPH, _NODE, _POINTER = 448, 16, 24, 64, 8
_VARIABLES, _VARIABLE = 16, 40
_DESCRIPTION, _QUANTIZATION = 64, 24
_REQUEST, _SPARE_REQUESTS, _LIFETIME, _PLANNER_ENTRY = 16, 12, 32, 40

_SHARINGS = ((), (Kind.VIEW, Kind.OVERWRITE), tuple(Kind))
"""What a plan may share, the plainest first. A block can be harder to pack than its pieces."""


def persistent_bytes(op: Operation) -> int:
    """Return what one more such op adds to the tail, less `TENSOR_BYTES` for each new constant."""
    found = needs(op)
    records = _NODE + TENSOR_BYTES * len(op.results) + _POINTER * len(found.scratch)
    return records + found.options + sum(map(aligned, found.kept))


def scratch_bytes(op: Operation) -> int:
    return sum(map(aligned, needs(op).scratch))


def element_bytes(kind: str) -> int:
    """The runtime packs no elements, and a variable's handle is a number."""
    return (bits(kind) + 7) // 8 or 4


def tensor_bytes(value: Value) -> int:
    """Return a tensor's room in the arena."""
    found = facts(value)
    size = found.size if found.is_static else math.prod(stored_shape(value))
    return aligned(size * element_bytes(found.kind))


def _description(value: Value) -> int:
    channels = len(scales(value))
    return _DESCRIPTION + (_QUANTIZATION + 4 + 4 * channels if channels else 0)


class _Allocation:
    """What the interpreter allocates for these subgraphs, in its order."""

    def __init__(self, graphs: Sequence[Subgraph], *, follows_plan: bool) -> None:
        self.graphs, self.liveness = graphs, Liveness(graphs)
        self._ops = [operator.op for graph in graphs for operator in graph.operators]
        self._needs = [needs(op) for op in self._ops]
        self._tensors = sum(len(graph.tensors) + len(graph.unused) for graph in graphs)
        self._variables: dict[Subgraph, int] = {}
        self.buffers = [x for graph in graphs for x in self._tensors_of(graph, follows_plan)]
        spans = (span for graph in graphs for span in self.liveness.running[graph])
        self._requests = 0
        for found, span in zip(self._needs, spans, strict=True):
            if found.scratch:
                self.buffers += [Buffer(aligned(size), *span) for size in found.scratch]
                self._requests += len(found.scratch)

    def _tensors_of(self, graph: Subgraph, follows_plan: bool) -> Iterator[Buffer]:
        first, last = self.liveness.first[graph], self.liveness.last[graph]
        for number, value in enumerate(graph.tensors):
            op = value.op if type(value) is OpResult and number not in graph.added else None
            is_variable = False
            if op and is_tensor_source(op):
                is_variable = IS_VARIABLE in op.attributes
                if not is_variable and NO_DATA not in op.attributes:
                    continue
            noted, size = graph.notes(number), tensor_bytes(value)
            offset = noted_offset(graph, number) if follows_plan else UNPLACED
            if is_variable or "is_variable" in noted:
                if offset == UNPLACED:
                    self._variables[graph] = self._variables.get(graph, 0) + size
                    continue
            elif "data" in noted or type(op) is tfl.VarHandleOp:
                continue
            if size:
                yield Buffer(size, first[number], last[number], value, offset, offset != UNPLACED)
        yield from (Buffer(aligned(size), NEVER, NEVER) for size in graph.unused if size)

    @cached_property
    def _resources(self) -> tuple[int, dict[Operation, int]]:
        """How many variables there are, and the bytes of each by the op that first assigns it."""
        names: dict[object, object] = {
            op: (op.container, op.shared_name) for op in self._ops if type(op) is tfl.VarHandleOp
        }
        assigned: dict[object, tfl.AssignVariableOp] = {}
        for op in self._ops if names else ():
            if type(op) is tfl.AssignVariableOp and op.resource_id.owner in names:
                assigned.setdefault(names[op.resource_id.owner], op)
        return len(set(names.values())), {op: tensor_bytes(op.value) for op in assigned.values()}

    @cached_property
    def _tail(self) -> tuple[int, int]:
        """The tail in the end, and the least arena in which the interpreter gets that far."""
        (count, assigned), graphs = self._resources, self.graphs
        tail = _ALLOCATORS + (_VARIABLES + aligned(_VARIABLE * count) if count else 0)
        tail += _OPTIONS_ALLOCATOR + _SUBGRAPH * len(graphs)
        tail += TENSOR_BYTES * self._tensors + _NODE * len(self._ops)
        for found in self._needs:
            if found.options:
                tail = aligned(tail + found.options, options_alignment(found.options))
        kept = [sum(map(aligned, found.kept)) for found in self._needs]
        if any(kept):
            tail = aligned(tail) + sum(kept) + sum(assigned.values())
        requests = _REQUEST * (self._requests + _SPARE_REQUESTS)
        preparing = aligned(tail) + requests + self._most_described
        if self._requests:
            tail = aligned(tail + _POINTER * self._requests, _POINTER)
        if self._variables:
            tail = aligned(tail) + sum(self._variables.values())
        lifetimes = _POINTER * len(graphs) + _LIFETIME * (self._tensors + self._requests)
        planner = aligned(requests + lifetimes) + aligned(_PLANNER_ENTRY * len(self.buffers))
        planning = aligned(tail) + planner
        for side in (graphs[0].inputs, graphs[0].outputs) if graphs else ():
            tail = aligned(tail + _POINTER * len(side))
            for tensor in side:
                tail = aligned(tail, _POINTER) + _description(graphs[0].tensors[tensor])
        return tail, max(preparing, planning)

    @property
    def _most_described(self) -> int:
        """What the hungriest Prepare borrows."""
        sizes = (
            sum(aligned(_description(x), 8) for x in described_tensors(op)) for op in self._ops
        )
        return aligned(max(sizes, default=0))

    def memory(self, buffers: Sequence[Buffer]) -> Memory:
        """The runtime's planner places the buffers that have no offset."""
        offsets = greedy_offsets(buffers)
        head, (tail, start) = extent(buffers, offsets), self._tail
        parts = {PLANNED: head, PERSISTENT: aligned(tail)}
        if start > sum(parts.values()):
            parts[STARTING] = start - sum(parts.values())
        pairs = zip(buffers, offsets, strict=True)
        placed = [Buffer(x.size, x.first, x.last, x.value, at, x.may_overlap) for x, at in pairs]
        return Memory(parts, self.liveness.steps, placed)

    def least(self) -> Memory:
        """Return the least that the runtime's planner, or a plan of xtac's own, needs."""
        best, chosen = self.memory(self.buffers), self._plannable()
        buffers, packings = [self.buffers[index] for index in chosen], dict[int, Packing]()
        for kinds in _SHARINGS if chosen else ():
            blocks = Blocks(buffers, self.graphs[0], self.liveness.running[self.graphs[0]], kinds)
            if len(members := blocks.members) not in packings:
                packings[len(members)] = Packing(blocks.pieces, members)
        for packing in sorted(packings.values(), key=lambda packing: packing.least):
            may_gain = packing.least < best.parts[PLANNED] and STARTING not in best.parts
            if may_gain and (offsets := packing.offsets()):
                planned = list(self.buffers)
                for index, buffer, offset in zip(chosen, buffers, offsets, strict=True):
                    if buffer.value is not None:  # A plan has no entry for scratch.
                        planned[index] = replace(buffer, offset=offset, may_overlap=True)
                best = min(best, self.memory(planned), key=lambda memory: memory.total)
        return best

    def _plannable(self) -> list[int]:
        """Return the buffers that a plan may place. A value's notes hold one offset."""
        values = [buffer.value for buffer in self.buffers if buffer.value is not None]
        added = {graph.tensors[tensor] for graph in self.graphs for tensor in graph.added}
        values = [value for value in values if value not in added]
        others = self.graphs[1:]
        # The runtime looks up a variable of any subgraph among the offsets of the first.
        if len(set(values)) < len(values) or any(graph in self._variables for graph in others):
            return []
        free = set(values)
        return [
            index
            for index, buffer in enumerate(self.buffers)
            if buffer.first != NEVER and (buffer.value is None or buffer.value in free)
        ]


class Arena(MemoryModel):
    name = "arena"
    replanning = "tfl-plan-arena"

    def measure(self, module: ModuleOp) -> Memory:
        graphs = subgraphs_of(module)
        allocation = _Allocation(graphs, follows_plan=plan_holds(module, graphs))
        return allocation.memory(allocation.buffers)

    def as_stored(self, module: ModuleOp, graphs: Sequence[Subgraph]) -> Memory:
        allocation = _Allocation(graphs, follows_plan=plan_holds(module))
        return allocation.memory(allocation.buffers)

    def packed(self, module: ModuleOp) -> Memory:
        """The buffers that `may_overlap` are the plan. There are none if no plan gains."""
        return _Allocation(subgraphs_of(module), follows_plan=False).least()


ARENA = Arena()
