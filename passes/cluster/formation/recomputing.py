"""Making a list again in each cluster that reads it, since no list can leave a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from xtac.dialects.construction import clone_op
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tf.op import yielded
from xtac.dialects.tf_device import ClusterOp
from xtac.passes.cluster.analysis.side_effects import SideEffects
from xtac.passes.cluster.editing import (
    before,
    ops_in,
    replace_within,
    set_results,
    set_yielded,
    source_of,
)
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.functions.grouping import data_needs
from xtac.passes.functions.outlining import inputs_of


@dataclass(frozen=True)
class RecomputeLists(Pass):
    """Where a cluster takes a list from another, copy the ops that make the list into it.

    So a loop and its gradient both stay on the device, though an op for the host lies between them.
    An op with effects is not copied: its results are passed on. Variables must have been lifted.
    """

    name = "tf-device-recompute-lists"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        clusters = ops_in(module, ClusterOp)
        makers = [x for x in clusters if any(map(_is_list, x.results))]
        if not makers:
            return
        effects = SideEffects(module)
        for reader in clusters:
            for maker in reversed(makers):  # A copy may read a list from an earlier one.
                ctx.count("copied", _copy_lists(maker, reader, effects))
        for maker in makers:
            kept = [x for x in maker.results if x.first_use or not _is_list(x)]
            set_yielded(maker.body, [yielded(maker.body)[x.index] for x in kept])
            set_results(maker, kept)


def _is_list(value: Value) -> bool:
    return facts(value).kind == "variant"


def _copy_lists(maker: ClusterOp, reader: ClusterOp, effects: SideEffects) -> int:
    sources = {x: source_of(x) for x in inputs_of(reader.regions[0]) if _is_list(x)}
    made = {
        x: yielded(maker.body)[source.index]
        for x, source in sources.items()
        if isinstance(source, OpResult) and source.op is maker
    }
    if not made:
        return 0
    wanted, copied = {value.owner for value in made.values()}, list[Operation]()
    for op, needs in reversed(data_needs(maker.body).items()):
        if op in wanted and not any(effects.of(op)):
            wanted.update(needs)
            copied.insert(0, op)
    values: dict[SSAValue[Any], SSAValue[Any]] = {}
    if copied:
        values = {x: _given_by(maker, x) for x in inputs_of(copied) if x.owner.parent is maker.body}
    first = reader.body.first_op
    assert first is not None
    for op in copied:
        before(first, clone_op(op, values))
    replace_within(reader, {x: values[inner] for x, inner in made.items() if inner in values})
    return len(copied)


def _given_by(cluster: ClusterOp, value: Value) -> Value:
    """Return a new result of the cluster, which is `value`."""
    set_yielded(cluster.body, [*yielded(cluster.body), value])
    set_results(cluster, [*cluster.results, value.type])
    return cluster.results[-1]
