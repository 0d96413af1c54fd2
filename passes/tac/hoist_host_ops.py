"""Ordering a view's ops so that the runtime makes fewer partitions of them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.effects import is_pure
from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.tac import attributes as tac
from xtac.passes.tac import placements
from xtac.targets.placement import Placement
from xtac.targets.target import Answer, Target


@dataclass(frozen=True)
class HoistHostOps(Pass):
    """Start a rewritten view with a refused op that reads only inputs, if that partitions better.

    LiteRT begins on the side of the first op. If that is the device, an op such as the one that
    expands an attention mask runs after the first partition, and cuts the model in two. A runtime
    that takes only one partition then leaves the other part on the host.
    """

    name = "tfl-hoist-host-ops"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = tac.runtime_target(ctx, module)
        for function in functions_of(module).values():
            is_view = {tac.INTERFACE_NAME, tac.REWRITES} <= function.attributes.keys()
            if target is not None and is_view:
                _hoist(ctx, target, function)


def _sources(op: Operation) -> list[Operation]:
    return list(dict.fromkeys(x.op for x in op._operands if isinstance(x, OpResult)))


def _hoist(ctx: PassContext, target: Target, function: FuncOp) -> None:
    placement = placements.annotated(ctx, target, function)
    verdicts, before = placement.verdicts, placement.partitions
    refused = (op for op, verdict in verdicts.items() if verdict.answer is Answer.REFUSES)
    ready = (op for op in refused if is_pure(op) and all(map(is_tensor_source, _sources(op))))
    op, first = next(ready, None), next(iter(verdicts), None)
    if op is None or op is first or op.regions:
        return
    after = target.partition(function, {op: verdicts[op], **verdicts})
    gained = [other for group in after for other in group if other not in placement.partition_of]
    savings = len(before) - len(after), sum(map(len, after)) - sum(map(len, before))
    is_safe = all(verdicts[other].answer is Answer.TAKES for other in gained)
    if is_safe and min(savings) >= 0 and any(savings):
        block = function.body.block
        for moved in (op, *_sources(op)):
            block.detach_op(moved)
            assert block.first_op is not None
            block.insert_op_before(moved, block.first_op)
        placements.annotate(ctx, Placement(target, function, verdicts))
