"""Loops, branches and variables. A region of TOSA reads nothing from outside."""

from __future__ import annotations

from xdsl.ir import Region

from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tosa import op_class
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor
from xtac.passes.legalize.tosa.lowering import lowers
from xtac.passes.legalize.tosa.variables import (
    initial_values,
    read_variable,
    variable_name,
    write_variable,
)


def _region(source: Region, captured: list[Value], t: Emitter) -> Region:
    if not source.blocks:
        return t.b.new_region([t.b.type_of(x) for x in captured], lambda *_: (), op_class("yield"))
    return t.b.region(source, op_class("yield"), captured)


def _yielded(region: Region) -> tuple[Value, ...]:
    end = region.block.last_op if region.blocks else None
    return tuple(end.operands) if end else ()


def _require_one_type(t: Emitter, *lists: tuple[Value, ...]) -> None:
    for values in lists:
        for value in values:
            t.require_held(value)
    if len({tuple(map(t.b.type_of, values)) for values in lists}) > 1:
        raise Unknown("a tensor changes its shape or its type on the way through")


@lowers(tfl.WhileOp)
def loop(op: tfl.WhileOp, t: Emitter) -> list[Tensor]:
    condition, body = op.regions
    carried = tuple(op.operands), condition.block.args, body.block.args, _yielded(body)
    _require_one_type(t, *carried, tuple(op.results))
    if t.b.captured_by(op):
        raise Unknown("it reads a tensor that it does not carry")
    inputs, types = [t.of(x) for x in op.operands], [t.b.type_of(y) for y in op.results]
    regions = [_region(region, [], t) for region in op.regions]
    return [Tensor(t, y) for y in t.insert("while_loop", inputs, types, regions)]


@lowers(tfl.IfOp)
def branch(op: tfl.IfOp, t: Emitter) -> list[Tensor]:
    _require_one_type(t, *map(_yielded, op.regions), tuple(op.results))
    if facts(op.cond).kind != "bool" or facts(op.cond).size != 1:
        raise Unknown("its condition is not one boolean")
    captured = t.b.captured_by(op)
    inputs, types = [t.of(x) for x in (op.cond, *captured)], [t.b.type_of(y) for y in op.results]
    regions = [_region(region, captured, t) for region in op.regions]
    return [Tensor(t, y) for y in t.insert("cond_if", inputs, types, regions)]


@lowers(tfl.VarHandleOp)
def handle(op: tfl.VarHandleOp, t: Emitter) -> Tensor:
    """Nothing reads what this gives: TOSA names a variable where it is used."""
    return t.const(False, "bool")


@lowers(tfl.CallOnceOp)
def initialiser(op: tfl.CallOnceOp, t: Emitter) -> list[Tensor]:
    """What it assigns becomes the variables' initial values."""
    initial_values(op)
    return []


@lowers(tfl.ReadVariableOp)
def read(op: tfl.ReadVariableOp, t: Emitter) -> Tensor:
    return read_variable(variable_name(op.resource_id), op.output, t)


@lowers(tfl.AssignVariableOp)
def write(op: tfl.AssignVariableOp, t: Emitter) -> list[Tensor]:
    write_variable(variable_name(op.resource_id), t.of(op.value))
    return []
