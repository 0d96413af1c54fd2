"""Putting the chosen views back where their ops came from."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.effects import is_dead, is_pure
from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import op_error
from xtac.passes.inline import inline_call
from xtac.passes.rewrites.sharing import protect_shared_tensors
from xtac.passes.tac import attributes as tac
from xtac.passes.tac import placements
from xtac.passes.tac.devices import placeable_ops
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement


@dataclass(frozen=True)
class InlineSubgraphs(Pass):
    """Inline the calls to raised functions, and remove the views that were not picked.

    Unlike `inline`, it leaves the model's own subgraphs alone.
    """

    name = "tfl-inline-subgraphs"

    mark_all: bool = False
    """Give a view's device to its ops that have none, which are those that a pattern made."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = functions_of(module)
        views = {s: f for s, f in functions.items() if tac.INTERFACE_NAME in f.attributes}
        is_shared = any(tac.DEVICE in view.attributes for view in views.values())
        for view in views.values() if self.mark_all else ():
            _mark_ops(view)
        callers = [function for symbol, function in functions.items() if symbol not in views]
        calls = _calls_of(views, callers)
        last_calls = {call.callee: call for _, call in calls}
        # Only a device's view can hold calls, in the regions of a loop; they take another round.
        for _ in range(len(views)):
            for caller, call in calls:
                view = views[call.callee.string_value()]
                if tac.REWRITES in view.attributes:
                    caller.attributes[tac.REWRITES] = view.attributes[tac.REWRITES]
                inline_call(call, view, consume=not is_shared and last_calls[call.callee] is call)
            calls = _calls_of(views, callers) if is_shared else []
            if not calls:
                break
        if calls:
            raise op_error(calls[0][1], "calls a view that leads back to itself")
        for view in views.values():
            view.detach()
        if is_shared:
            from xtac.passes.tac.float_views import join_float_views

            join_float_views(ctx, module)
            for block in [b for op in module.walk() for r in op.regions for b in r.blocks]:
                _merge_copies(block)
            protect_shared_tensors(module)
        elif len(callers) > 1 and any(tac.REWRITES in caller.attributes for caller in callers):
            _judge_loops_again(ctx, module, callers)


def _judge_loops_again(ctx: PassContext, module: ModuleOp, functions: Iterable[FuncOp]) -> None:
    """The verdict on a loop or a branch may rest on an op in it that has since been rewritten."""
    target = tac.runtime_target(ctx, module)
    for function in functions:
        if target and any(op.regions for op in operators(function)):
            placements.annotate(ctx, Placement(target, function))


def _calls_of(views: Container[str], callers: Iterable[FuncOp]) -> list[tuple[FuncOp, CallOp]]:
    return [
        (caller, op)
        for caller in callers
        for op in caller.walk()
        if isinstance(op, CallOp) and op.callee.string_value() in views
    ]


def _merge_copies(block: Block) -> None:
    """Make one constant again of the copies that the views had. They share their attributes."""
    constants = [op for op in block.ops if is_tensor_source(op) and is_pure(op)]
    first: dict[object, Operation] = {}
    for op in constants:
        held = (*op.properties.values(), *op.attributes.values(), op.results[0].type)
        if (twin := first.setdefault((type(op), *map(id, held)), op)) is not op:
            op.results[0].replace_all_uses_with(twin.results[0])
    for op in constants:
        if is_dead(op):
            block.erase_op(op)


def _mark_ops(view: FuncOp) -> None:
    keys = [key for key in (tac.DEVICE, tac.INFERENCE_TYPE) if key in view.attributes]
    for op in placeable_ops(view):
        for key in keys:
            op.attributes.setdefault(key, view.attributes[key])
