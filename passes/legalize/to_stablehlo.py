"""Giving each launch of a lowered program its StableHLO, by a partial conversion.

One pattern takes a whole cluster, since shapes, constants and variables flow forwards through it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from xtac.dialects.construction import clone_op
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import facts
from xtac.dialects.tf.kernels.collectives import current_replica
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee
from xtac.dialects.tf.kernels.store import Store, Variable, current_store, storing
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.dialects.tf_saved_model import first_type
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.inputs.shape_flags import input_shape_flags
from xtac.passes.legalize.cluster import Misfit, NeedsValues, can_be_baked, legalize
from xtac.passes.legalize.conversion import (
    Conversion,
    ConversionBuilder,
    Declined,
    Outcome,
    pattern,
)
from xtac.passes.legalize.signature import (
    CLUSTER,
    DOUBTED,
    REFUSED,
    UNTRIED,
    entry_of,
    note_reason,
    read_callee,
)
from xtac.passes.legalize.survey import TRIALS, UNSURE, Survey, Trial
from xtac.targets.target import Target

_NOT_YET = "this cluster's shapes are not static, so it is legalized when it runs"


@dataclass(frozen=True)
class _Launch:
    callee: Callee
    arguments: Values
    replicas: int
    store: Store

    def legalized(self, target: Target) -> ModuleOp:
        """Raises `Unknown`."""
        if any(x is UNSURE for x in self.arguments):
            raise NeedsValues
        with storing(self.store):
            return legalize(self.callee, self.arguments, self.replicas, target, "")

    def with_values(self, number: int) -> _Launch:
        """Return the launch with `number` in each argument that might decide a shape."""

        def valued(x: Any) -> Any:
            is_open = isinstance(x, Tensor) and x.array is None and can_be_baked(x)
            return constant(np.full(x.shape, number), x.dtype) if is_open else x

        store = {variable: valued(x) for variable, x in self.store.items()}
        return replace(self, arguments=list(map(valued, self.arguments)), store=store)


class _Launches(Survey):
    def __init__(self, ctx: PassContext, module: ModuleOp, trial: Trial | None = None) -> None:
        super().__init__(module, trial)
        self._context = ctx
        self.launches: dict[Operation, _Launch] = {}
        self.walk(entry_of(module))

    def launch(self, op: Operation, program: str | Callee, arguments: Values) -> Values:
        known = self.launches.get(op)
        callee = known.callee if known else read_callee(self._context, program)
        store = current_store()
        held = {x: store[x] for x in arguments if isinstance(x, Variable) and x in store}
        self.launches[op] = _Launch(callee, arguments, current_replica().count, held)
        return Survey(callee.module, self.trial, callee.function).call(callee.function, arguments)


@dataclass(frozen=True)
class LegalizeToStablehlo(Pass):
    """Add a nested StableHLO module for each `tf.XlaLaunch` and `tf.TPUExecute`.

    The launch names it in `xtac.cluster`, and keeps its `tf` function for the host to fall back on.
    """

    name = "tf-legalize-to-stablehlo"

    target: str = "xla-cpu"
    """The target whose rules apply."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target, surveyed = ctx.targets[self.target], _Launches(ctx, module).launches
        launches = {op: x for op, x in surveyed.items() if CLUSTER not in op.attributes}
        clusters: dict[Operation, tuple[Operation, ModuleOp]] = {}

        @pattern(Operation)
        def launch_runs_stablehlo(op: Operation, b: ConversionBuilder) -> Outcome:
            if any(facts(value).kind == "variant" for value in (*op.operands, *op.results)):
                return Declined("it takes or gives a list")
            try:
                cluster = launches[op].legalized(target)
            except NeedsValues:
                return Declined(_NOT_YET)
            except ValueError as error:
                return Declined(str(error))
            clusters[op] = (new := clone_op(op)), cluster
            return b.insert(new)

        legal = [lambda op: op not in launches]
        on_trial = cache(lambda trial: _Launches(ctx, module, trial).launches)
        for left in Conversion("StableHLO", legal, [launch_runs_stablehlo]).apply_partially(module):
            if (reason := left.tried[-1][1]) == _NOT_YET:
                _try_out(ctx, module, left.op, on_trial, target)
            else:
                _leave_on_host(ctx, left.op, reason)
        first = sum(isinstance(op, ModuleOp) for op in module.ops)
        in_order = (clusters[op] for op in launches if op in clusters)
        for number, (launch, cluster) in enumerate(in_order, first):
            name = StringAttr(f"cluster_{number}")
            launch.attributes[CLUSTER] = cluster.properties["sym_name"] = name
            module.body.block.add_op(cluster)
            ctx.count("legalized")


def _try_out(
    ctx: PassContext,
    module: ModuleOp,
    op: Operation,
    on_trial: Callable[[Trial], Mapping[Operation, _Launch]],
    target: Target,
) -> None:
    """Find out now whether the cluster will be legalized once its shapes are known."""
    flags = input_shape_flags(entry_of(module), first_type)
    for trial in TRIALS:
        if (launch := on_trial(trial).get(op)) is None:
            continue
        try:
            launch.with_values(trial.other).legalized(target)
        except (NeedsValues, Misfit, ValueError):
            continue
        except Unknown as reason:
            _leave_on_host(ctx, op, str(reason))
        else:
            ctx.emit("remark", _NOT_YET + f"; to export it, give {flags}" * bool(flags), op)
        return
    actual = "it is legalized when it runs, and stays on the host if that fails"
    actual += f"; to find out, give {flags}" * bool(flags)
    note_reason(op, DOUBTED, UNTRIED, actual)
    ctx.emit("remark", f"this cluster's shapes are unknown, so it is not counted: {actual}", op)


def _leave_on_host(ctx: PassContext, launch: Operation, reason: str) -> None:
    note_reason(launch, REFUSED, "the whole cluster can be legalized", reason)
    ctx.emit("remark", f"this cluster stays on the host: {reason}", launch)
    ctx.count("refused")
