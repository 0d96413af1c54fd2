"""Turning resource variables into inputs and outputs, which the app carries from call to call."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.construction import all_ops, insert_before, ops_in
from xtac.dialects.effects import is_pure
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of, is_public
from xtac.dialects.tensors import Array, Value, facts, is_absent, tensor_type
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.functions.erasing import erase
from xtac.passes.interface.edges import can_be_described, merged
from xtac.passes.interface.ports import SIDES, Interface, interfaces_of
from xtac.passes.interface.record import InterfaceChange
from xtac.passes.resizing.guards import Guards
from xtac.targets.target import Target

_MOST_LISTED = 4096
"""The first values that the record lists, where they are not all the same."""
_LONGEST_CHAIN = 8

_Access = tfl.ReadVariableOp | tfl.AssignVariableOp
_Started = dict[Operation, frozenset[str]]
"""For each op of a function, the initializers that have run by then."""


@dataclass
class Variable:
    name: str
    handles: list[Operation] = field(default_factory=list)
    uses: dict[FuncOp, list[Operation]] = field(default_factory=dict)
    """The ops that take a handle of it, in order."""
    first: Array = field(init=False)
    initializer: FuncOp = field(init=False)

    @property
    def ops(self) -> list[Operation]:
        return [*chain(*self.uses.values()), *self.handles]

    @property
    def is_written(self) -> bool:
        later = (ops for f, ops in self.uses.items() if f is not self.initializer)
        return any(isinstance(op, tfl.AssignVariableOp) for op in chain(*later))


def hidden_state(module: ModuleOp) -> list[Variable]:
    """Return the variables that the app could hold instead."""
    variables: dict[tuple[str, str], Variable] = {}
    for function in functions_of(module).values():
        for op in all_ops(function):
            if isinstance(op, tfl.VarHandleOp):
                key = op.container, op.shared_name
                variables.setdefault(key, Variable(op.shared_name)).handles.append(op)
            for source in (x.owner for x in op.operands):
                if isinstance(source, tfl.VarHandleOp):
                    uses = variables[source.container, source.shared_name].uses
                    uses.setdefault(function, []).append(op)
    entries = {x.function: _started(x.function) for x in interfaces_of(module) if variables}
    return [variable for variable in variables.values() if _is_plain(variable, entries)]


def _is_plain(variable: Variable, entries: Mapping[FuncOp, _Started]) -> bool:
    """Find its first value, and say whether only the entries' own ops use it, in one type."""
    others = [function for function in variable.uses if function not in entries]
    accesses = [op for f, ops in variable.uses.items() for op in ops if op.parent_op() is f]
    if len(others) != 1 or len(accesses) != sum(map(len, variable.uses.values())):
        return False
    if not all(isinstance(op, _Access) for op in accesses) or is_public(others[0]):
        return False
    variable.initializer, (start, *rest) = others[0], variable.uses[others[0]]
    if rest or not isinstance(start, tfl.AssignVariableOp):
        return False
    held = [_held(op) for op in accesses if op is not start]
    if any(x.type != held[0].type for x in held) or not all(map(can_be_described, held)):
        return False
    try:
        variable.first = first = _constant(start.value, _LONGEST_CHAIN)
    except Unknown:
        return False
    fits = all(facts(x).outline == (first.shape, facts(start.value).kind) for x in held)
    symbol = variable.initializer.sym_name.data
    firsts = (entries[f][ops[0]] for f, ops in variable.uses.items() if f in entries)
    is_started = all(symbol in started for started in firsts)
    is_told = not variable.is_written or len(_listed(first)) <= _MOST_LISTED
    return fits and is_started and first.size > 0 and is_told


def _held(access: Operation) -> Value:
    return access.results[0] if access.results else access.operands[1]


def _started(function: FuncOp) -> _Started:
    found, symbols = _Started(), frozenset[str]()
    for op in ops_in(function.body.block):
        if isinstance(op, tfl.CallOnceOp):
            symbols |= {op.session_init_function}
        found[op] = symbols
    return found


def _calls(op: Operation, initializer: FuncOp) -> bool:
    return isinstance(op, tfl.CallOnceOp) and op.session_init_function == initializer.sym_name.data


def _constant(x: Value, depth: int) -> Array:
    if (array := constant_array(x)) is not None:
        return array
    if not (depth and isinstance(x, OpResult) and is_pure(x.op) and x.op.operands):
        raise Unknown("it is not constant")
    operands = [None if is_absent(y) else _constant(y, depth - 1) for y in x.op.operands]
    return evaluate(x.op, operands)[x.index]


def _listed(first: Array) -> tuple[float | str, ...]:
    """Return the elements, or one if all are that. JSON has no infinity, so that is text."""
    flat = first.ravel()
    is_uniform = flat[1:].tobytes() == flat[:-1].tobytes()
    values = flat[: 1 if is_uniform else _MOST_LISTED + 1].tolist()
    return tuple(x if math.isfinite(x) else str(x) for x in values)


def expose_state(module: ModuleOp, target: Target) -> list[InterfaceChange]:
    """Expose all of `hidden_state`. A variable that keeps its first value becomes a constant."""
    variables, interfaces = hidden_state(module), interfaces_of(module)
    taken = {_stem(port.name) for x in interfaces for side in SIDES for port in x.ports(side)}
    changes: list[InterfaceChange] = []
    for variable in variables:
        stem = re.sub(r"\W+", "_", variable.name, flags=re.ASCII).strip("_") or "state"
        name = next(x for n in count() if (x := f"{stem}_{n}" if n else stem) not in taken)
        taken.add(name)
        for interface in interfaces:
            changes += _expose(interface, variable, name, target)
        erase(variable.ops)
    for initializer in dict.fromkeys(variable.initializer for variable in variables):
        if initializer.body.block.first_op is initializer.body.block.last_op:
            erase([op for op in all_ops(module) if _calls(op, initializer)])
            module.body.block.erase_op(initializer)
    return changes


def _stem(name: str) -> str:
    return re.sub("_(in|out)$", "", name)


def _expose(
    interface: Interface, variable: Variable, name: str, target: Target
) -> Iterator[InterfaceChange]:
    shape = merged(variable.first.shape) or variable.first.shape
    current, written = None, None
    for op in variable.uses.get(interface.function, ()):
        b, x = Builder(partial(insert_before, op), op.location), _held(op)
        if isinstance(op, tfl.AssignVariableOp):
            current = written = x
            continue
        if current is None and variable.is_written:
            port = interface.add_input(f"{name}_in", tensor_type(facts(x).element, shape))
            yield port.change("state", None, state=name, first=_listed(variable.first))
            current = b.reshape(port.value, variable.first.shape)
        if written is not None:  # A read has the shape in the file, even after a resize.
            Guards(target, {x: variable.first.shape})
        current = current or b.constant(variable.first, facts(x).element)
        is_output = x in interface.end.operands
        x.replace_all_uses_with(_copy(b, current, variable.first.shape) if is_output else current)
    if written is not None:
        b = interface.builder("output")
        is_own = isinstance(written, OpResult) and written not in interface.end.operands
        if not is_own or shape != variable.first.shape:
            written = _copy(b, written, shape)
        yield interface.add_output(f"{name}_out", written).change("state", None, state=name)


def _copy(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    """An output needs a tensor of its own."""
    if (array := constant_array(x)) is not None:
        return b.constant(np.reshape(array, shape), facts(x).element)
    return b.op(tfl.ReshapeOp, x, b.ints(tuple(shape)))
