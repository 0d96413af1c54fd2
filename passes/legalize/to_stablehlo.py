"""Giving each launch of a lowered program its StableHLO, by a partial conversion.

One pattern takes a whole cluster, since shapes, constants and variables flow forwards through it.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from xtac.dialects.construction import clone_op
from xtac.dialects.tf.kernels.collectives import current_replica
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee
from xtac.dialects.tf.kernels.store import Store, Variable, current_store, storing
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.legalize.cluster import NeedsValues, legalize
from xtac.passes.legalize.conversion import (
    Conversion,
    ConversionBuilder,
    Declined,
    Outcome,
    pattern,
)
from xtac.passes.legalize.place import refuse
from xtac.passes.legalize.signature import CLUSTER, entry_of, read_callee
from xtac.passes.legalize.survey import UNSURE, Survey

_NOT_YET = "this cluster's shapes are not static, so it is legalized when it runs"


@dataclass(frozen=True)
class _Launch:
    callee: Callee
    arguments: Values
    replicas: int
    store: Store


class _Launches(Survey):
    def __init__(self, ctx: PassContext, module: ModuleOp) -> None:
        super().__init__(module)
        self._context = ctx
        self.launches: dict[Operation, _Launch] = {}

    def launch(self, op: Operation, program: str | Callee, arguments: Values) -> Values:
        known = self.launches.get(op)
        callee = known.callee if known else read_callee(self._context, program)
        store = current_store()
        held = {x: store[x] for x in arguments if isinstance(x, Variable) and x in store}
        self.launches[op] = _Launch(callee, arguments, current_replica().count, held)
        return Survey(callee.module).call(callee.function, arguments)


@dataclass(frozen=True)
class LegalizeToStablehlo(Pass):
    """Add a nested StableHLO module for each `tf.XlaLaunch` and `tf.TPUExecute`.

    The launch names it in `xtac.cluster`, and keeps its `tf` function for the host to fall back on.
    """

    name = "tf-legalize-to-stablehlo"

    target: str = "xla-cpu"
    """The target whose rules apply."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        survey = _Launches(ctx, module)
        survey.walk(entry_of(module))
        launches = {op: x for op, x in survey.launches.items() if CLUSTER not in op.attributes}
        clusters: dict[Operation, tuple[Operation, ModuleOp]] = {}

        @pattern(Operation)
        def launch_runs_stablehlo(op: Operation, b: ConversionBuilder) -> Outcome:
            found, target = launches[op], ctx.targets[self.target]
            try:
                if any(x is UNSURE for x in found.arguments):
                    raise NeedsValues
                with storing(found.store):
                    cluster = legalize(found.callee, found.arguments, found.replicas, target, "")
            except NeedsValues:
                return Declined(_NOT_YET)
            except ValueError as error:
                return Declined(str(error))
            clusters[op] = (new := clone_op(op)), cluster
            return b.insert(new)

        legal = [lambda op: op not in launches]
        for left in Conversion("StableHLO", legal, [launch_runs_stablehlo]).apply_partially(module):
            _report(ctx, left.op, left.tried[-1][1])
        first = sum(isinstance(op, ModuleOp) for op in module.ops)
        in_order = (clusters[op] for op in launches if op in clusters)
        for number, (launch, cluster) in enumerate(in_order, first):
            name = StringAttr(f"cluster_{number}")
            launch.attributes[CLUSTER] = cluster.properties["sym_name"] = name
            module.body.block.add_op(cluster)
            ctx.count("legalized")


def _report(ctx: PassContext, launch: Operation, reason: str) -> None:
    if reason == _NOT_YET:
        ctx.emit("remark", reason, launch)
        return
    refuse(launch, "the whole cluster can be legalized", reason)
    ctx.emit("remark", f"this cluster stays on the host: {reason}", launch)
    ctx.count("refused")
