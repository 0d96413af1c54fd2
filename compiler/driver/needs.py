"""The passes that only some models need. A pipeline has those that its model does."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.tensors import facts
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.memory.offline import PLANNED_GRAPH

CHANGE_INTERFACE = "tfl-change-interface"
EXPAND_RECURRENT = "tfl-expand-recurrent"
LEGALIZE_CUSTOM_OPS = "tfl-legalize-custom-ops"
WIDE_IN_FLOAT = "tfl-wide-in-float"

OFTEN_IDLE = (
    *(CHANGE_INTERFACE, EXPAND_RECURRENT, LEGALIZE_CUSTOM_OPS, WIDE_IN_FLOAT),
    *("tfl-spell-out-file", "tfl-rescale", "tfl-limit-memory"),
)
"""These may leave a model as it is, so they count their `changes`."""


@dataclass(frozen=True)
class Needs:
    """What a model has."""

    recurrent_layers: bool = False
    custom_ops: bool = False
    wide_activations: bool = False
    arena_plan: bool = False

    @staticmethod
    def of(module: ModuleOp) -> Needs:
        ops = all_ops(module)
        kinds, results = set(map(type, ops)), (facts(y) for op in ops for y in op.results)
        return Needs(
            any(issubclass(kind, tfl.Recurrent) for kind in kinds),
            tfl.CustomOp in kinds,
            any(y.kind == "int16" and y.quantization for y in results),
            PLANNED_GRAPH in module.attributes and not why_fixed(module),
        )
