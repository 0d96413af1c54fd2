"""Finding the branches and loops that need not stay on the host for the `tf.Where` in them."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.open import op_name
from xtac.dialects.tf.attributes import OUTSIDE_COMPILATION
from xtac.dialects.tf.kernels.bounded import SOURCE, Bounded, bounds_among
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import OpFailure, handlers
from xtac.dialects.tf.kernels.tensor import NotConstant
from xtac.passes.cluster.calls import Functions
from xtac.passes.legalize.cluster import BoundingTracer
from xtac.passes.legalize.signature import entry_of
from xtac.passes.legalize.survey import UNSURE, Survey, Trial, is_control_flow
from xtac.targets.target import Target


def saved_by_bounds(
    module: ModuleOp, target: Target, trial: Trial | None, refused: Collection[Operation]
) -> set[Operation]:
    """Return those of the `refused` ops that bounds legalize, at no other op's expense.

    A `tf.Where` on its own is not among them: it costs the host little, and what follows it then
    works on just the rows that it found.
    """
    functions = Functions(module)

    def is_hopeful(op: Operation) -> bool:
        within = [x for root in (op, *functions.reachable([op])) for x in root.walk()]
        is_for_host = any(OUTSIDE_COMPILATION in x.attributes for x in within)
        return SOURCE in map(op_name, within) and not is_for_host

    hopes = {op for op in refused if is_control_flow(op_name(op)) and is_hopeful(op)}
    while hopes:
        proof = _Proof(module, target, trial, refused, hopes)
        proof.walk(entry_of(module))
        if proof.legalized - proof.dashed == hopes:
            break
        hopes = proof.legalized - proof.dashed
    return hopes


class _Proof(Survey):
    """Follows the bounded tensors that `hopes` give, to see whether their users can take them."""

    def __init__(
        self,
        module: ModuleOp,
        target: Target,
        trial: Trial | None,
        refused: Collection[Operation],
        hopes: set[Operation],
    ) -> None:
        super().__init__(module, trial)
        self._tracer = BoundingTracer(module, target)
        self._hopes, self._on_host = hopes, set(refused) - hopes
        self._origins: dict[Bounded, set[Operation]] = {}
        self.legalized: set[Operation] = set()
        self.dashed: set[Operation] = set()

    def attempt(self, op: Operation, name: str, inputs: Values) -> Values:
        if name in handlers and not is_control_flow(name):
            return super().attempt(op, name, inputs)
        own = self._hopes & {op}
        taken = bounds_among(name, inputs)
        origins = own.union(*(self._origins.get(x, self.legalized) for x in taken))
        if origins and op not in self._on_host:
            if (results := self._traced(op, name, inputs)) is not None:
                self.legalized |= own
                self._origins |= {x: origins for x in results if isinstance(x, Bounded)}
                return results
            self.dashed |= origins
        pairs = zip(inputs, op.operands, strict=True)
        plain = [self._stated(value.type) if isinstance(x, Bounded) else x for x, value in pairs]
        return super().attempt(op, name, plain)

    def _traced(self, op: Operation, name: str, inputs: Values) -> Values | None:
        try:
            return None if UNSURE in inputs else self._tracer.attempt(op, name, inputs)
        except OpFailure:
            return None

    def failed(self, op: Operation, failure: OpFailure) -> None:
        """A number of rows that the host would have known may be what decides a shape."""
        if op not in self._on_host and isinstance(failure.cause, NotConstant):
            self.dashed |= self.legalized
