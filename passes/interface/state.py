"""Turning resource variables into inputs and outputs, which the app carries from call to call."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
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
from xtac.passes.interface.ports import SIDES, Interface, Port, interfaces_of, name_ports
from xtac.passes.interface.record import InterfaceChange, Side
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


class _New(NamedTuple):
    """A port that is still to be named."""

    interface: Interface
    side: Side
    state: str
    first: tuple[float | str, ...] | None = None
    end: ReturnOp | None = None
    """It returns an output meanwhile, since each new operand makes xDSL set all of them again."""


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
    by_function, new = {x.function: x for x in interfaces}, list[_New]()
    for variable in variables:
        stem = re.sub(r"\W+", "_", variable.name, flags=re.ASCII).strip("_") or "state"
        name = next(x for n in count() if (x := f"{stem}_{n}" if n else stem) not in taken)
        taken.add(name)
        for function in filter(by_function.__contains__, variable.uses):
            new += _expose(by_function[function], variable, name, target)
        erase(variable.ops)
    changes = _named(module, new) if new else []
    _erase_if_empty(module, (variable.initializer for variable in variables))
    return changes


def _named(module: ModuleOp, new: Sequence[_New]) -> list[InterfaceChange]:
    names: dict[Interface, dict[Side, list[str]]] = defaultdict(lambda: defaultdict(list))
    ends: dict[Interface, list[ReturnOp]] = defaultdict(list)
    for x in new:
        names[x.interface][x.side].append(f"{x.state}_{'in' if x.side == 'input' else 'out'}")
        ends[x.interface] += [x.end] if x.end else []
    for interface, held in ends.items():
        interface.end.operands = [*interface.end.operands, *(end.operands[0] for end in held)]
        for end in held:
            end.drop_all_references()
    name_ports(module, names)
    positions = {
        (interface, side): count(interface.count(side) - len(added))
        for interface, sides in names.items()
        for side, added in sides.items()
    }
    ports = (Port(x.interface, x.side, next(positions[x.interface, x.side])) for x in new)
    return [
        port.change("state", None, state=x.state, first=x.first)
        for x, port in zip(new, ports, strict=True)
    ]


def _erase_if_empty(module: ModuleOp, initializers: Iterable[FuncOp]) -> None:
    empty = {
        f.sym_name.data: f for f in initializers if f.body.block.first_op is f.body.block.last_op
    }
    calls = (op for op in (all_ops(module) if empty else ()) if isinstance(op, tfl.CallOnceOp))
    erase([op for op in calls if op.session_init_function in empty])
    for initializer in empty.values():
        module.body.block.erase_op(initializer)


def _is_output(x: Value) -> bool:
    return any(type(use.operation) is ReturnOp for use in x.uses)


def _stem(name: str) -> str:
    return re.sub("_(in|out)$", "", name)


def _expose(interface: Interface, variable: Variable, name: str, target: Target) -> Iterator[_New]:
    shape = merged(variable.first.shape) or variable.first.shape
    current, written = None, None
    for op in variable.uses[interface.function]:
        b, x = Builder(partial(insert_before, op), op.location), _held(op)
        if isinstance(op, tfl.AssignVariableOp):
            current = written = x
            continue
        if current is None and variable.is_written:
            type, block = tensor_type(facts(x).element, shape), interface.function.body.block
            current = b.reshape(block.insert_arg(type, len(block.args)), variable.first.shape)
            yield _New(interface, "input", name, _listed(variable.first))
        if written is not None:  # A read has the shape in the file, even after a resize.
            Guards(target, {x: variable.first.shape})
        current = current or b.constant(variable.first, facts(x).element)
        is_output = _is_output(x)
        x.replace_all_uses_with(_copy(b, current, variable.first.shape) if is_output else current)
    if written is not None:
        b = interface.builder("output")
        is_own = isinstance(written, OpResult) and not _is_output(written)
        if not is_own or shape != variable.first.shape:
            written = _copy(b, written, shape)
        yield _New(interface, "output", name, end=ReturnOp(written))


def _copy(b: Builder, x: Value, shape: Sequence[int]) -> Value:
    """An output needs a tensor of its own."""
    if (array := constant_array(x)) is not None:
        return b.constant(np.reshape(array, shape), facts(x).element)
    return b.op(tfl.ReshapeOp, x, b.ints(tuple(shape)))
