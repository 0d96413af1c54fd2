"""The SRAM that Vela gives a model."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from xtac.dialects.tensors import facts
from xtac.targets.ethos_u.operands import is_stored
from xtac.targets.memory.liveness import Liveness
from xtac.targets.memory.model import PLANNED, Buffer, Memory, MemoryModel, aligned, bytes_in_use
from xtac.targets.memory.subgraphs import subgraphs_of


class Sram(MemoryModel):
    name = "SRAM"

    def measure(self, module: ModuleOp) -> Memory:
        graphs = subgraphs_of(module)
        live = Liveness(graphs)
        buffers = [
            Buffer(aligned(facts(value).byte_size), first, last, value)
            for graph in graphs
            for value, first, last in zip(
                graph.tensors, live.first[graph], live.last[graph], strict=True
            )
            if not is_stored(value)
        ]
        peak = max(bytes_in_use(buffers, len(live.steps)), default=0)
        return Memory({PLANNED: peak}, live.steps, buffers)
