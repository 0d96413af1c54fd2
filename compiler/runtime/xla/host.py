"""Interpreting a host program with NumPy, and handing its clusters to XLA."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.runtime.xla.replicas import Team, TeamMember
from xtac.dialects.tf.kernels.collectives import current_replica
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee, Evaluator
from xtac.dialects.tf.kernels.movement import section
from xtac.passes.cluster.draws import PinRandomNumbers, needs_pins
from xtac.passes.framework.context import PassContext
from xtac.passes.legalize.signature import CLUSTER, held, read_callee

if TYPE_CHECKING:
    from xtac.compiler.runtime.xla.clusters import Clusters, Version
    from xtac.compiler.runtime.xla.tasks import Job


class Host(Evaluator):
    """With no `clusters`, the host runs those too."""

    def __init__(
        self,
        ctx: PassContext,
        module: ModuleOp,
        counts: Counter[str],
        clusters: Clusters | None = None,
        job: Job | None = None,
    ) -> None:
        if clusters is None and needs_pins(module):
            PinRandomNumbers().run(ctx, module := module.clone())
        super().__init__(module)
        self._context, self._counts, self._clusters, self._job = ctx, counts, clusters, job
        self._callees: dict[str, Callee] = {}
        self._inner: dict[ModuleOp, Evaluator] = {}

    def each_replica(self, count: int, work: Callable[[Evaluator], Values]) -> Sequence[Values]:
        # A copy has a scope of its own, under the current one.
        return Team(count, self._job).run(lambda: work(copy.copy(self)))

    def compute(self, op: Operation, name: str, inputs: Values) -> Values:
        if name == "func.call" and CLUSTER in op.attributes and self._clusters:
            return self._clusters.call(op, inputs)
        return super().compute(op, name, inputs)

    def _callee(self, program: str | Callee) -> Callee:
        if isinstance(program, str) and program not in self._callees:
            self._callees[program] = read_callee(self._context, program)
        return self._callees[program] if isinstance(program, str) else program

    def launch(self, op: Operation, program: str | Callee, arguments: Values) -> Values:
        replica, clusters = current_replica(), self._clusters

        def together(work: Callable[[list[Any]], Sequence[Any]], brought: Any) -> Any:
            if isinstance(replica, TeamMember):
                return replica.team.meet(replica.index, brought, work)
            return work([brought])[0]

        def execute(rows: list[Values]) -> Sequence[tuple[Version, Values] | None]:
            version = clusters and clusters.find(
                op, partial(self._callee, program), arguments, replica.count
            )
            if version and len(rows) > 1 and not all(map(version.signature.fits, rows)):
                version = None  # XLA's replicas must agree on their shapes.
            self._counts["xla launches" if version else "host launches"] += 1
            if not (clusters and version):
                return [None] * len(rows)
            return [(version, results) for results in clusters.execute(version, rows)]

        done = together(execute, held(arguments))
        if done is None:
            callee = self._callee(program)
            if callee.module not in self._inner:
                self._inner[callee.module] = Evaluator(callee.module)
            return copy.copy(self._inner[callee.module]).call(callee.function, arguments)
        signature, results = done[0].signature, list(done[1])
        for place in reversed(signature.cut):
            results[place] = section(results[place], 0, 0, results.pop().item())
        for place in reversed(signature.updates):
            arguments[place].write(results.pop())
        return results
