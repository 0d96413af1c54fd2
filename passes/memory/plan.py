"""Telling TFLite Micro where each tensor goes, where that beats its own planner."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from xtac.dialects.construction import all_ops
from xtac.dialects.notes import INTERFACE_NOTE, make_note, note_fields, notes, set_notes
from xtac.dialects.symbols import argument_attributes, functions_of
from xtac.dialects.tensors import Value
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.tac.fixed_graphs import MEMORY_PLAN, why_fixed
from xtac.targets.memory.arena import ARENA
from xtac.targets.memory.offline import OFFSET, PLANNED_GRAPH, note_planned_graph, plan_holds
from xtac.targets.memory.subgraphs import subgraphs_of

_METADATA, _REPEATED = "tfl.metadata", "xtac.repeated_metadata"


@dataclass(frozen=True)
class PlanArena(Pass):
    """Write an offline plan for TFLite Micro's arena, if that makes it smaller.

    Run it last: the plan lapses when the graph changes.
    """

    name = "tfl-plan-arena"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        ctx.count("plans", plan_arena(module))


@dataclass(frozen=True)
class DropArenaPlan(Pass):
    """Remove the offline plan. Vela writes none of its own into a model that has one."""

    name = "tfl-drop-arena-plan"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        drop_plan(module)


def plan_arena(module: ModuleOp) -> bool:
    """Make the module need no more than `ARENA.packed` says. Return whether it got a new plan."""
    if why_fixed(module):
        return False
    packed = ARENA.packed(module)
    if plan_holds(module) and ARENA.measure(module).total <= packed.total:
        return False
    drop_plan(module)
    offsets = {x.value: x.offset for x in packed.buffers if x.may_overlap and x.value is not None}
    if not offsets:
        return False
    _note_offsets(module, offsets)
    header = struct.pack("<2i", 0, len(subgraphs_of(module)))  # The exporter adds the offsets.
    entry = {MEMORY_PLAN: StringAttr(header.decode("utf-8", "surrogateescape"))}
    module.attributes[_METADATA] = DictionaryAttr({**_metadata(module), **entry})
    note_planned_graph(module)
    return True


def drop_plan(module: ModuleOp) -> None:
    """Leave all the planning to the runtime, unless the plan is Vela's."""
    entries = dict(_metadata(module))
    if why_fixed(module) or entries.pop(MEMORY_PLAN, None) is None:
        return
    _note_offsets(module, {})
    for key in (_METADATA, PLANNED_GRAPH, "xtac.memory_plan"):
        module.attributes.pop(key, None)
    if entries:
        module.attributes[_METADATA] = DictionaryAttr(entries)
    if isinstance(repeated := module.attributes.get(_REPEATED), ArrayAttr):
        others = (x for x in repeated if StringAttr(MEMORY_PLAN) not in getattr(x, "data", ()))
        module.attributes[_REPEATED] = ArrayAttr(others)


def _metadata(module: ModuleOp) -> Mapping[str, Attribute]:
    entries = module.attributes.get(_METADATA)
    return entries.data if isinstance(entries, DictionaryAttr) else {}


def _note_offsets(module: ModuleOp, offsets: Mapping[Value, int]) -> None:
    """Give these tensors their offsets, and take away those of all others."""

    def with_offset(value: Value, noted: Mapping[str, Attribute]) -> dict[str, Attribute]:
        rest = {key: field for key, field in noted.items() if key != OFFSET}
        return rest | ({OFFSET: IntegerAttr(offsets[value], 64)} if value in offsets else {})

    def of_argument(function: FuncOp, index: int) -> DictionaryAttr:
        held = dict(argument_attributes(function, index))
        noted = with_offset(function.args[index], note_fields(held.pop(INTERFACE_NOTE, None)))
        return DictionaryAttr(held | ({INTERFACE_NOTE: make_note(noted)} if noted else {}))

    for op in all_ops(module):
        for result in op.results:
            if result in offsets or OFFSET in notes(result):
                set_notes(result, with_offset(result, notes(result)))
    for function in functions_of(module).values():
        arguments = function.args if function.body.blocks else ()
        if any(x in offsets or OFFSET in notes(x) for x in arguments):
            each = [of_argument(function, x.index) for x in arguments]
            function.properties["arg_attrs"] = ArrayAttr(each)
