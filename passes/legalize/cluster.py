"""Legalizing one cluster, for arguments of given shapes."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i32,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from xtac.dialects.elements import from_array
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.tf.kernels.bounded import SOURCE, Bounded, bounds_among, with_bounds
from xtac.dialects.tf.kernels.collectives import Replica, acting_as
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee, Evaluator, OpFailure, handlers
from xtac.dialects.tf.kernels.store import Variable, storing
from xtac.dialects.tf.kernels.tensor import NotConstant, Tensor, constant
from xtac.passes.legalize.conversion import ConversionBuilder
from xtac.passes.legalize.emitter import emit_function
from xtac.passes.legalize.signature import (
    CONSTANT,
    CUT,
    REPLICAS,
    UPDATES,
    VARIABLE,
    has_aliases,
    held,
)
from xtac.targets.target import Answer, Target

_MOST_BAKED = 64


class NeedsValues(Unknown):
    """The cluster can be legalized only for the values of some of its arguments."""


class Misfit(Unknown):
    """The cluster would fail on the host too, for arguments of these shapes."""


def is_misfit(failure: OpFailure) -> bool:
    return isinstance(failure.cause, ValueError | ArithmeticError | IndexError)


def can_be_baked(x: Tensor) -> bool:
    return x.dtype.kind in "iub" and x.size <= _MOST_BAKED


class Tracer(Evaluator):
    """Fails at the first op that the target refuses."""

    def __init__(self, module: ModuleOp, target: Target, entry: FuncOp | None = None) -> None:
        super().__init__(module, entry)
        self._target = target

    def compute(self, op: Operation, name: str, inputs: Values) -> Values:
        verdict = self._target.verdict(op)
        if verdict.answer is Answer.REFUSES:
            raise Unknown(verdict.actual)
        return super().compute(op, name, inputs)


class BoundingTracer(Tracer):
    """Also takes `tf.Where`, by making room for all that it can find."""

    def compute(self, op: Operation, name: str, inputs: Values) -> Values:
        if name == SOURCE or (name not in handlers and bounds_among(name, inputs)):
            return with_bounds(partial(super().compute, op, name), op, inputs)
        return super().compute(op, name, inputs)


def legalize(
    callee: Callee, arguments: Values, replicas: int, target: Target, name: str
) -> ModuleOp:
    """Return a StableHLO module whose `@main` computes `callee`. Raises `Unknown`."""
    tensors = held(arguments)
    if not all(isinstance(x, Tensor) and x.dtype.kind != "O" for x in tensors):
        raise Unknown("it takes a list or a string")

    def attempt(baked: Collection[int]) -> ModuleOp | OpFailure:
        try:
            tracer = BoundingTracer(callee.module, target, callee.function)
            return _traced(tracer, callee, arguments, baked, replicas)
        except OpFailure as failure:
            return failure

    result = attempt(())
    if isinstance(result, OpFailure) and isinstance(result.cause, NotConstant):
        # Each value of a baked argument needs a module of its own, so as few as possible are.
        small = [i for i, x in enumerate(tensors) if can_be_baked(x)]
        baked = {i for i in small if tensors[i].array is not None}
        result = attempt(baked)
        if isinstance(result, OpFailure) and len(baked) < len(small):
            raise NeedsValues
        for i in sorted(baked) if isinstance(result, ModuleOp) else ():
            if isinstance(fewer := attempt(baked - {i}), ModuleOp):
                result, baked = fewer, baked - {i}
    if isinstance(result, OpFailure):
        reason = f"'{op_name(result.op)}' has no legalization: {result}"
        raise Misfit(reason) if is_misfit(result) else Unknown(reason)
    result.properties["sym_name"] = StringAttr(name)
    return result


def _traced(
    tracer: Tracer, callee: Callee, arguments: Values, baked: Collection[int], replicas: int
) -> ModuleOp:
    tensors = held(arguments)
    variables = {i: x for i, x in enumerate(arguments) if isinstance(x, Variable)}
    updates: list[int] = []
    cut: list[int] = []

    def compute(*parameters: Tensor) -> list[Tensor]:
        given = [
            constant(tensors[i].known()) if i in baked else x for i, x in enumerate(parameters)
        ]
        with (
            storing({x: given[i] for i, x in variables.items()}) as store,
            acting_as(Replica(0, replicas)),
        ):
            results = tracer.call(
                callee.function, [variables.get(i, x) for i, x in enumerate(given)]
            )
        cut.extend(i for i, x in enumerate(results) if isinstance(x, Bounded))
        lengths = [results[i].length for i in cut]
        results = [x.rows if isinstance(x, Bounded) else x for x in results]
        if not all(isinstance(x, Tensor) for x in results):
            raise Unknown("it gives a list or a variable")
        if has_aliases(arguments):
            raise Unknown("it takes one variable twice")
        updates.extend(i for i, x in variables.items() if store[x] is not given[i])
        return [*results, *(store[variables[i]] for i in updates), *lengths]

    main = emit_function(ConversionBuilder(callee.function), "main", tensors, compute)
    notes: list[dict[str, Attribute]] = [
        {VARIABLE: UnitAttr()} if i in variables else {} for i in range(len(tensors))
    ]
    for i in baked:
        notes[i][CONSTANT] = from_array(tensors[i].known())
    if any(notes):
        main.properties["arg_attrs"] = ArrayAttr(map(DictionaryAttr, notes))
    module = ModuleOp([main], {REPLICAS: IntegerAttr(replicas, i32)})
    for key, places in ((UPDATES, updates), (CUT, cut)):
        if places:
            module.attributes[key] = ArrayAttr(IntegerAttr(i, 64) for i in places)
    return module
