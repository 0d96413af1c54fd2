"""The pass that changes a model's inputs and outputs where a target gains by that."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp, UnitAttr

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.symbols import functions_of, main_function
from xtac.passes.analysis.placement import placement_of
from xtac.passes.framework.context import Pass, PassContext, Statistics
from xtac.passes.functions.symbol_dce import SymbolDCE
from xtac.passes.interface import descriptions, edges
from xtac.passes.interface.offers import WEIGHED
from xtac.passes.interface.ports import SIDES, interfaces_of
from xtac.passes.interface.record import (
    InterfaceChange,
    add_to_record,
    metadata_entry,
    set_metadata_entry,
)
from xtac.passes.interface.state import expose_state, hidden_state
from xtac.passes.recurrent.lowering import Kept, lower
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.passes.tac.fit_to_target import FitToTarget
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.passes.tac.target_annotation import TargetAnnotation
from xtac.targets.placed import improves

_Choice: TypeAlias = tuple[object, ...]
"""A kind of change, then the signature, the side and the position of its port."""

_STATE = ("state",)
_MOST_WEIGHED = 6
"""Weighing takes a fitting of the whole model. More changes than this go by their kinds."""


@dataclass(frozen=True)
class ChangeInterface(Pass):
    """Change the types, ranks and layouts of inputs and outputs, and expose hidden state.

    A change is made only if the model, once fitted, is better with it than without it. The changes
    are recorded in the model's metadata.
    """

    name = "tfl-change-interface"

    target: str
    """The target that has to gain."""
    allow_inexact: bool = False
    """Weigh with the inexact rewrites, and expose the state of recurrent layers of integers."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        module.attributes[WEIGHED] = UnitAttr()
        chosen = set() if why_fixed(module) else self._chosen(ctx, module)
        if not chosen:
            return
        changes = self._change(ctx, module, chosen)
        ctx.count("changes", len(chosen))
        if changes:
            add_to_record(module, changes)
            _describe(ctx, module, changes)

    def _chosen(self, ctx: PassContext, module: ModuleOp) -> set[_Choice]:
        """Start from every change, since one may help only with another, and take each back."""
        changed = clone_op(module)
        found = [*map(_choice, self._change(ctx, changed, None))]
        # A variable that becomes a constant changes no port.
        choices = [*dict.fromkeys(found + [_STATE] * bool(hidden_state(module)))]
        if not choices:
            return set()
        groups = [{choice} for choice in choices]
        if len(groups) > _MOST_WEIGHED:
            kinds = dict.fromkeys(choice[0] for choice in choices)
            groups = [{choice for choice in choices if choice[0] == kind} for kind in kinds]
        chosen, (best, loads) = set(choices), self._fitted(ctx, changed)
        for group in reversed(groups):
            self._change(ctx, changed := clone_op(module), chosen - group)
            merit, would_load = self._fitted(ctx, changed)
            if not improves(best, merit):
                chosen, best, loads = chosen - group, merit, would_load
        return chosen if loads else set()

    def _change(
        self, ctx: PassContext, module: ModuleOp, chosen: Container[_Choice] | None
    ) -> list[InterfaceChange]:
        """Make the chosen changes, or with None all that can be made."""
        changes = []
        for interface in interfaces_of(module):
            for port in (port for side in SIDES for port in interface.ports(side)):
                place = interface.signature, port.side, port.position
                kinds = [k for k in edges.KINDS if chosen is None or (k, *place) in chosen]
                # Dropping one op may bring another to the edge.
                while kind := next((k for k in kinds if edges.is_open(port, k)), None):
                    changes.append(edges.make(port, kind))
                    kinds.remove(kind)
        if chosen is None or _STATE in chosen:
            layers = [op for op in all_ops(module) if isinstance(op, tfl.Recurrent)]
            with suppress(Kept):  # Where that matters, tfl-expand-recurrent goes on to say why.
                lower(
                    module, layers, ctx.targets[self.target].precision, inexact=self.allow_inexact
                )
            changes += expose_state(module, ctx.targets[self.target])
        protect_shared_tensors(module)
        return changes

    def _fitted(self, ctx: PassContext, module: ModuleOp) -> tuple[tuple[float, ...], bool]:
        """Fit `module`, and return its merit and whether it then loads."""
        trial = replace(ctx, diagnostics=[], on_diagnostic=None, statistics=Statistics())
        for step in TargetAnnotation((self.target,)), FitToTarget(self.allow_inexact), SymbolDCE():
            step.run(trial, module)
        target = ctx.targets[self.target]
        placed = [placement_of(trial, target, f) for f in functions_of(module).values()]
        merit = tuple(map(sum, zip(*map(target.merit, placed), strict=True)))
        return merit, not any(placement.obstacles for placement in placed)


def _choice(change: InterfaceChange) -> _Choice:
    is_state = change.kind == "state"
    return _STATE if is_state else (change.kind, change.signature, change.side, change.position)


def _describe(ctx: PassContext, module: ModuleOp, changes: list[InterfaceChange]) -> None:
    data, main = metadata_entry(module, descriptions.ENTRY), main_function(module)
    keys = [
        interface.signature for interface in interfaces_of(module) if interface.function is main
    ]
    if data is not None and (own := [change for change in changes if change.signature in keys]):
        try:
            set_metadata_entry(module, descriptions.ENTRY, descriptions.updated(data, own))
        except ValueError as error:
            ctx.emit("warning", f"{descriptions.ENTRY} still describes the old interface: {error}")
