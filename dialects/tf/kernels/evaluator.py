"""Running `tf` functions on xDSL's interpreter: calls, control flow, devices and replicas.

The values are `Tensor`s, so the same walk computes on the host, or emits StableHLO.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DenseArrayBase, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.interpreter import Interpreter, OpImplResult, ReturnedValues
from xdsl.ir import Operation, Region

from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown, kernels
from xtac.dialects.symbols import functions_of, functions_reached
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels.collectives import current_replica
from xtac.dialects.tf.kernels.containers import Optional
from xtac.dialects.tf.kernels.control import Values, branch, loop, unrolled
from xtac.dialects.tf.kernels.definition import MISFITS
from xtac.dialects.tf.kernels.shapes import to_bool
from xtac.dialects.tf.kernels.strings import STRING
from xtac.dialects.tf.kernels.tensor import BOOL, INT32, Tensor, constant, convert, is_emitting

Handler: TypeAlias = Callable[["Evaluator", Operation, Values], Values]

TERMINATORS = frozenset(
    {"func.return", "tf.Yield", "tf_device.return", "tf_executor.fetch", "tf_executor.yield"}
)
_DIFFERENTIATED = re.compile(r"(?<=\d)_(rewritten|grad(?=_\d))")
_CONTROL = object()  # The token of an island. Ops run in their order, which honours all tokens.

handlers: dict[str, Handler] = {}
"""The ops that run other ops, or only say where others run."""


class OpFailure(Exception):
    """The innermost op that could not be evaluated."""

    def __init__(self, op: Operation, cause: Exception) -> None:
        misused = isinstance(cause, TypeError | AttributeError | LookupError)
        super().__init__(f"its operands do not fit it ({cause})" if misused else str(cause))
        self.op, self.cause = op, cause


@dataclass(frozen=True)
class Callee:
    """What a launch runs."""

    module: ModuleOp
    function: FuncOp


@dataclass(frozen=True)
class _PerReplica:
    """A value in a cluster that is still only marked as replicated."""

    values: Values


def replication_of(op: Operation) -> str | None:
    """Return the name of the replicated cluster for which `op` is marked."""
    mark = op.attributes.get("_tpu_replicate") or op.attributes.get("_replication_info")
    return getattr(mark, "data", None)


class Evaluator(Interpreter):
    """Subclasses say how replicas and compiled programs run."""

    def __init__(self, module: ModuleOp, entry: FuncOp | None = None) -> None:
        """With an `entry`, it knows and looks through only what that function reaches."""
        super().__init__(module)
        self.functions = functions_reached([entry]) if entry else functions_of(module)
        self.observe: Callable[[Operation, Values], None] | None = None
        """Sees the results of each op."""
        self._options: dict[Operation, dict[str, Any]] = {}
        self._replica_counts = {
            replication_of(op): attribute_of(op, "num_replicas", 1)
            for root in (self.functions.values() if entry else [module])
            for op in root.walk()
            if op_name(op) == "tf.TPUReplicateMetadata" and replication_of(op)
        }

    def each_replica(self, count: int, work: Callable[[Evaluator], Values]) -> Sequence[Values]:
        """Return what `work` gives as each of `count` replicas."""
        raise Unknown("a cluster cannot start replicas of its own")

    def launch(self, op: Operation, program: str | Callee, arguments: Values) -> Values:
        """Run a cluster: the text of a module that TPUs would compile, or a function."""
        if isinstance(program, str):
            raise Unknown("a cluster cannot launch a compiled program")
        return self.call(program.function, arguments)

    def function(self, symbol: object) -> FuncOp:
        function = self.functions.get(symbol) if isinstance(symbol, str) else None
        if function is None or not function.body.blocks:
            raise ValueError(f"the module has no function @{symbol} with a body")
        return function

    def call(self, callee: FuncOp | Region, arguments: Values = ()) -> Values:
        region, scope = callee if isinstance(callee, Region) else callee.body, self._ctx
        if len(region.block.args) != len(arguments):
            raise ValueError(
                f"it passes {len(arguments)} values to {len(region.block.args)} arguments"
            )
        try:
            return self.run_ssacfg_region(region, tuple(arguments))
        finally:
            self._ctx = scope

    def _run_op(self, op: Operation, inputs: tuple[Any, ...]) -> OpImplResult:
        # xDSL finds an op's implementation by its class, and most `tf` ops have none of their own.
        name = op_name(op)
        if self._replica_counts and current_replica().count > 1:
            inputs = tuple(_own(inputs))  # A region may use a value from outside.
        if name in TERMINATORS:
            return OpImplResult((), ReturnedValues(inputs))
        return OpImplResult(tuple(self.attempt(op, name, inputs)), None)

    def attempt(self, op: Operation, name: str, inputs: Values) -> Values:
        """Raises `OpFailure`."""
        try:
            results = (
                self._replicated(op, name, inputs)
                if self._replica_counts
                else self.compute(op, name, inputs)
            )
            if len(results) != len(op.results):
                raise ValueError(f"it gives {len(results)} results, not {len(op.results)}")
            if self.observe:
                self.observe(op, results)
            return results
        except (Unknown, *MISFITS) as error:
            raise OpFailure(op, error) from error
        except RecursionError:
            raise OpFailure(op, Unknown("calls are nested too deeply")) from None

    def _replicated(self, op: Operation, name: str, inputs: Values) -> Values:
        counts = [len(x.values) for x in inputs if isinstance(x, _PerReplica)]
        count = max([self._replica_counts.get(replication_of(op), 1), *counts])
        if count == 1 or current_replica().count > 1 or name in _NEVER_REPLICATED:
            return self.compute(op, name, inputs)

        columns = zip(
            *self.each_replica(count, lambda e: e.compute(op, name, _own(inputs))), strict=True
        )
        return [_PerReplica(column) for column in columns]

    def compute(self, op: Operation, name: str, inputs: Values) -> Values:
        if handler := handlers.get(name):
            return handler(self, op, inputs)
        definition = definitions.get(name)
        if definition is None:  # A plugin may have given it a kernel.
            arrays = kernels[op](op, *(x.known() if isinstance(x, Tensor) else x for x in inputs))
            return list(map(constant, arrays if isinstance(arrays, list) else [arrays]))
        options = self._options.get(op)
        if options is None:
            options = self._options[op] = definition.options(op)
        return definition(op, inputs, options)


def _own(values: Values) -> Values:
    return [x.values[current_replica().index] if isinstance(x, _PerReplica) else x for x in values]


_NEVER_REPLICATED = frozenset(
    {
        "tf.Const",
        "tf.NoOp",
        "tf.TPUReplicateMetadata",
        "tf.TPUReplicatedOutput",
        "tf_executor.island",
    }
)


def _handles(names: str) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        handlers.update(dict.fromkeys(names.split(), handler))
        return handler

    return add


CALLEES = {
    "func.call": "callee",
    "tf.LegacyCall": "f",
    "tf.PartitionedCall": "f",
    "tf.StatefulPartitionedCall": "f",
    "tf_device.cluster_func": "func",
    "tf_device.launch_func": "func",
}
"""The ops that call a function, with the attribute that names it."""


@_handles(" ".join(CALLEES))
def _call(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return e.call(e.function(attribute_of(op, CALLEES[op_name(op)])), inputs)


@_handles("tf_device.cluster tf_device.launch tf_executor.graph")
def _region(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return [x for x in e.call(op.regions[0]) if x is not _CONTROL]


_handles("tf_executor.island")(lambda e, op, _: [*e.call(op.regions[0]), _CONTROL])
_handles("tf_executor.ControlTrigger")(lambda e, op, _: [_CONTROL])
_handles("tf_device.parallel_execute")(lambda e, op, _: [x for r in op.regions for x in e.call(r)])
_handles("arith.constant")(lambda e, op, _: e.compute(op, "tf.Const", ()))
_handles("tensor.cast")(lambda e, op, inputs: inputs)


def _bodies(e: Evaluator, op: Operation, *attributes: str) -> Sequence[FuncOp | Region]:
    return op.regions or [e.function(attribute_of(op, name)) for name in attributes]


def _path(e: Evaluator, body: FuncOp | Region, index: int, arguments: Values) -> Values:
    """Call a branch. Its gradient runs just when it did, and reads the optionals that it made.

    Only the names that TensorFlow gives to those two functions tell of that.
    """
    marks = _DIFFERENTIATED.findall(body.sym_name.data) if isinstance(body, FuncOp) else []
    if "grad" in marks:
        arguments = [x.read_in(index) if isinstance(x, Optional) else x for x in arguments]
    results = e.call(body, arguments)
    return [x.made_in(index) if marks and isinstance(x, Optional) else x for x in results]


def _truth(x: Tensor) -> Tensor:
    return x if (x.shape, x.dtype) == ((), BOOL) else to_bool(x)


@_handles("tf.If tf.StatelessIf tf.IfRegion")
def _if(e: Evaluator, op: Operation, inputs: Values) -> Values:
    truth, bodies = _truth(inputs[0]), _bodies(e, op, "then_branch", "else_branch")

    def path(is_true: bool) -> Values:
        """`a and b` is traced as `b if a else a`, where the second `a` is known."""
        arguments = [constant(is_true) if x is truth else x for x in inputs[1:]]
        return _path(e, bodies[not is_true], is_true, arguments)

    return branch(convert(truth, INT32), [partial(path, False), partial(path, True)])


@_handles("tf.Case tf.StatelessCase tf.CaseRegion")
def _case(e: Evaluator, op: Operation, inputs: Values) -> Values:
    bodies: Sequence[FuncOp | Region] = op.regions or list(
        map(e.function, attribute_of(op, "branches"))
    )
    return branch(inputs[0], [partial(_path, e, x, i, inputs[1:]) for i, x in enumerate(bodies)])


@_handles("tf.While tf.StatelessWhile tf.WhileRegion")
def _while(e: Evaluator, op: Operation, inputs: Values) -> Values:
    test, body = _bodies(e, op, "cond", "body")
    functions = (lambda values: _truth(e.call(test, values)[0]), partial(e.call, body))
    try:
        return loop(*functions, inputs)
    except (Unknown, OpFailure):
        with suppress(Unknown, OpFailure):
            if is_emitting():
                return unrolled(*functions, inputs)
        raise


@_handles("tf_device.replicate")
def _replicate(e: Evaluator, op: Operation, inputs: Values) -> Values:
    """Each of the first arguments has an operand for each replica; the rest are shared."""
    count, sizes = attribute_of(op, "n"), op.get_attr_or_prop("operandSegmentSizes")
    split = int(sizes.get_values()[0]) if isinstance(sizes, DenseArrayBase) else len(inputs)

    def work(evaluator: Evaluator) -> Values:
        own = inputs[current_replica().index : split : count]
        return evaluator.call(op.regions[0], [*own, *inputs[split:]])

    return [x for column in zip(*e.each_replica(count, work), strict=True) for x in column]


@_handles("tf.TPUReplicatedInput")
def _replicated_input(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return inputs if len(inputs) == 1 else [_PerReplica(inputs)]


@_handles("tf.TPUReplicatedOutput")
def _replicated_output(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return inputs[0].values if isinstance(inputs[0], _PerReplica) else [inputs[0]] * len(op.results)


@_handles("tf.TPUReplicateMetadata tf.TPUCompileSucceededAssert tf.TPUReshardVariables")
@_handles("tf.TPUCompilationResult")
def _nothing(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return [constant(b"", STRING)] * len(op.results)


@_handles("tf._TPUCompileMlir")
def _compile(e: Evaluator, op: Operation, inputs: Values) -> Values:
    """A program's key is its text."""
    if len(op.results) != 2:
        raise Unknown("a program that is split over several cores cannot be run")
    return [constant(b"", STRING), str(attribute_of(op, "mlir_module"))]


@_handles("tf.XlaLaunch tf.XlaLaunchV2")
def _launch(e: Evaluator, op: Operation, inputs: Values) -> Values:
    return e.launch(op, Callee(e.module, e.function(attribute_of(op, "function"))), inputs)


@_handles("tf.TPUExecute tf.TPUExecuteAndUpdateVariables")
def _execute(e: Evaluator, op: Operation, inputs: Values) -> Values:
    *arguments, program = inputs
    if not isinstance(program, str):
        raise Unknown("its last operand is not a compiled program")
    reads = attribute_of(op, "device_var_reads_indices", [])
    updates = dict(zip(attribute_of(op, "device_var_updates_indices", []), reads, strict=True))
    results = e.launch(
        op, program, [x.read() if i in reads else x for i, x in enumerate(arguments)]
    )
    for i in updates.keys() - {-1}:
        arguments[updates[i]].write(results[i])
    return [x for i, x in enumerate(results) if i not in updates]
