"""Replacing recurrent layers, and the variable tensors that they keep their state in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, is_mutable, is_tensor_source
from xtac.dialects.construction import all_ops, insert_before, set_type
from xtac.dialects.notes import notes, op_label, set_notes
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of, symbols_within
from xtac.dialects.tensors import Value, dims, facts, tensor_type, total_bytes
from xtac.dialects.tfl.builder import Builder
from xtac.passes.functions.erasing import erase
from xtac.passes.functions.variables import NewVariables
from xtac.passes.recurrent.cells import is_integer
from xtac.passes.recurrent.layers import Expansion
from xtac.passes.recurrent.steps import Stepper
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors

_FREE_ROOM = 60_000
"""A file may grow by 64 kB or by half. The rest of that is for what a layer needs only once."""
_MOST_ROOM = 1_000_000
"""About 8,000 ops. A GPU compiles a program for each when it loads the model."""


class Kept(Unknown):
    """Why a layer has to stay as it is."""

    def __init__(self, layer: Operation, reason: object) -> None:
        super().__init__(str(reason))
        self.layer = layer


def lower(
    module: ModuleOp,
    layers: Sequence[tfl.Recurrent],
    precision: Precision,
    *,
    inexact: bool,
    room: int = 0,
) -> None:
    """Replace all of `layers`, or raise `Kept` and change nothing."""
    called = symbols_within(module)
    weights = total_bytes([x for op in all_ops(module) if is_tensor_source(op) for x in op.results])
    variables = NewVariables(module)
    stepper = Stepper(room or min(max(_FREE_ROOM, weights // 2), _MOST_ROOM), variables.fresh)
    plans: list[_Plan] = []
    try:
        for layer in layers:
            function = layer.parent_op()
            if not isinstance(function, FuncOp) or function.sym_name.data in called:
                raise Unknown("it is in a loop or a branch, where its state may not last")
            if is_integer(layer) and not inexact:
                raise Unknown(
                    "plain ops round its integers otherwise; --allow-inexact accepts that"
                )
            plans.append(_Plan(layer, layers, precision))
            plans[-1].expand(stepper)
    except (Unknown, ValueError, IndexError) as reason:
        for op in (op for plan in plans for op in plan.ops):
            op.drop_all_references()
        raise Kept(layer, reason) from None
    module.body.block.add_ops(stepper.functions)
    for function in functions_of(module).values():
        if own := [plan for plan in plans if plan.layer.parent_op() is function]:
            _carry_out(function, own, variables)
    protect_shared_tensors(module)


def _carry_out(function: FuncOp, plans: Sequence[_Plan], variables: NewVariables) -> None:
    """All state is read first and written last. Between layers, that would split a partition."""
    *ops, end = function.body.block.ops
    start, last = variables.start_of(function), Builder(partial(insert_before, end))
    handles: dict[Value, Value] = {}
    current: dict[Value, Value] = {}
    planned: dict[Operation, _Plan] = {}
    for plan in plans:
        layer = plan.layer
        planned[layer] = plan
        for x in (x for x in plan.given if x not in handles):
            stem = layer.declaration.operands[layer.operands.index(x)].name.replace("input_", "")
            name = variables.add(stem, np.zeros(_shape(x), np.float32))
            handles[x] = handle = variables.handle(name, function)
            current[x] = start.op(tfl.ReadVariableOp, handle, element="float32", shape=_shape(x))
    for op in (*ops, end):
        if op in planned:
            planned[op].put_in(current)
        else:
            op.operands = [current.get(x, x) for x in op.operands]
    for x, handle in handles.items():
        last.ops(tfl.AssignVariableOp, handle, current[x], shapes=[])
    made = (op for plan in plans for op in plan.ops)
    erase([*planned, *(x.op for x in handles if isinstance(x, OpResult))], made)


def _shape(variable: Value) -> tuple[int, ...]:
    """LiteRT would size a scalar at run time."""
    return dims(variable) or (1,)


class _Plan:
    """The ops for one layer, which wait outside the module until all layers have theirs."""

    def __init__(
        self, layer: tfl.Recurrent, layers: Sequence[Operation], precision: Precision
    ) -> None:
        self.layer, self._layers = layer, layers
        self.ops: list[Operation] = []
        self._b = Builder(self.ops.append, layer.location, precision)
        self.given: dict[Value, Value] = {}
        """What stands in for each variable tensor until then."""

    def expand(self, stepper: Stepper) -> None:
        expansion = Expansion(self.layer, self._b, stepper, self._state)
        self._results = expansion.results
        self._written = {x: self._b.reshape(y, _shape(x)) for x, y in expansion.written.items()}
        others = {*self.layer.operands, *self.layer.results}.difference(self.given)
        if any(map(is_mutable, others)):
            raise Unknown("a tensor besides its state is written in place")

    def _state(self, variable: Value) -> Value:
        is_hidden = isinstance(variable, OpResult) and IS_VARIABLE in variable.op.attributes
        if not is_hidden or "slot" in notes(variable) or self.layer.operands.count(variable) > 1:
            raise Unknown("its state is not a variable tensor of its own")
        for reader in (use.operation for use in variable.uses):
            is_plain = reader.parent is self.layer.parent and facts(variable).kind == "float32"
            may_write = isinstance(reader, tfl.Opaque | tfl.Recurrent | tfl.RegionOp)
            if reader not in self._layers and (may_write or not is_plain):
                raise Unknown(f"it shares its state with {op_label(reader)}")
        (stand_in,) = Block(arg_types=[tensor_type("float32", _shape(variable))]).args
        return self.given.setdefault(variable, stand_in)

    def put_in(self, current: dict[Value, Value]) -> None:
        """`current` has what each variable tensor holds before the layer, and then after it."""
        for op in self.ops:
            insert_before(self.layer, op)
        for variable, stand_in in self.given.items():
            stand_in.replace_all_uses_with(current[variable])
        current |= self._written
        for old, new in zip(self.layer.results, self._results, strict=True):
            assert isinstance(new, OpResult)
            set_type(new, old.type)
            set_notes(new, notes(old))
            old.replace_all_uses_with(new)
