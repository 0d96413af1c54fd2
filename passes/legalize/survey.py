"""Walking a program with no data, to learn the shapes that reach each op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, Region

from xtac.dialects.symbols import referenced_symbols
from xtac.dialects.tensors import DYNAMIC, held_type, tensor_type, type_facts
from xtac.dialects.tf.kernels.collectives import Replica, acting_as
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.definition import placeholder
from xtac.dialects.tf.kernels.evaluator import Evaluator, OpFailure, handlers
from xtac.dialects.tf.kernels.store import Variable, current_store, storing
from xtac.dialects.tf.kernels.tensor import Emitter, NotConstant, Tensor, emitting
from xtac.dialects.tf_saved_model import first_type
from xtac.passes.legalize.cluster import can_be_baked

UNSURE = object()
"""A value whose shape only the running program knows."""


class Trial(NamedTuple):
    """Lengths with which to try a program whose shapes are only known when it runs."""

    batch: int
    other: int


TRIALS = (Trial(480, 288), Trial(480, 480), Trial(1, 1))
"""The first that fits a program counts. They divide well, and are too long to fold or unroll."""

_CONTROL_FLOW = ("If", "Case", "While")


def is_control_flow(name: str) -> bool:
    return name in handlers and any(word in name for word in _CONTROL_FLOW)


class Survey(Evaluator):
    """Where an op cannot be evaluated, the walk goes on with the types that the op states.

    The body of a loop is visited until what it carries has settled, so the last visit of an op is
    the one to believe. With a `trial`, it takes that for the lengths that a type leaves open.
    """

    def __init__(
        self, module: ModuleOp, trial: Trial | None = None, entry: FuncOp | None = None
    ) -> None:
        super().__init__(module, entry)
        self.trial = trial
        self.has_open_lengths = False
        self._entered: set[Region] = set()

    def walk(self, function: FuncOp) -> None:
        with emitting(Emitter()), storing({}):
            self._visit(function.body)

    def failed(self, op: Operation, failure: OpFailure) -> None:
        """Called for an op whose operands have static shapes, and that still has no results."""

    def each_replica(self, count: int, work: Callable[[Evaluator], Values]) -> Sequence[Values]:
        with acting_as(Replica(0, count)):
            return [work(self)] * count

    def evaluate(self, op: Operation, name: str, inputs: Values) -> Values:
        """Raises `OpFailure`."""
        return super().attempt(op, name, inputs)

    def attempt(self, op: Operation, name: str, inputs: Values) -> Values:
        is_sure = not any(x is UNSURE for x in inputs)
        if is_sure or (name in handlers and not is_control_flow(name)):
            try:
                return self.evaluate(op, name, inputs)
            except OpFailure as failure:
                cause = failure.cause
                if is_sure and not (isinstance(cause, NotConstant) and cause.operand.is_pending):
                    self.failed(op, failure)
        store = current_store()
        for variable in (x for x in inputs if isinstance(x, Variable) and x in store):
            store[variable] = Tensor(store[variable].shape, store[variable].dtype)
        if is_control_flow(name):
            callees = (self.functions.get(symbol) for symbol in referenced_symbols(op))
            for body in (*op.regions, *(callee.body for callee in callees if callee)):
                if body.blocks and body not in self._entered:
                    self._entered.add(body)
                    self._visit(body)
                    self._entered.remove(body)
        return [self._stated(result.type) for result in op.results]

    def _visit(self, body: Region) -> None:
        with suppress(OpFailure):
            self.call(body, [self._stated(first_type(argument)) for argument in body.block.args])

    def _tried(self, type: Attribute) -> Attribute:
        found = type_facts(type)
        if found.shape is None or found.is_static:
            return type
        self.has_open_lengths = True
        if self.trial is None:
            return type
        shape = [self.trial[axis > 0] if n == DYNAMIC else n for axis, n in enumerate(found.shape)]
        return tensor_type(found.element, shape)

    def _stated(self, type: Attribute) -> Any:
        held = held_type(type)
        tensor = placeholder(self._tried(held or type))
        if tensor is None:
            return UNSURE
        tensor.is_pending = can_be_baked(tensor)
        if held is None:
            return tensor
        variable = Variable(str(id(tensor)))
        variable.write(tensor)
        return variable
