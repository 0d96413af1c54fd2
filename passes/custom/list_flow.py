"""Which values are one list of tensors, at different times and in different functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation

from xtac.dialects import tfl
from xtac.dialects.construction import all_ops
from xtac.dialects.effects import is_terminator
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.bodies import called_block
from xtac.dialects.tfl.flex import flex_name, is_list

_CARRIERS = (tfl.WhileOp, tfl.IfOp, CallOp, UnrealizedConversionCastOp)


@dataclass
class ListFlow:
    values: list[Value] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)
    """Those that make, change or read it, and do not just pass it on."""
    is_exposed: bool = False
    """Whether it is an input or an output of the model."""


def list_flows(module: ModuleOp) -> list[ListFlow]:
    ops = all_ops(module)
    neighbours: dict[Value, list[Value]] = {}
    for op in ops:
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        neighbours |= {x: [] for x in (*arguments, *op.results) if is_list(x)}
    for op in ops if neighbours else ():
        for sources, targets in _links(op):
            for a, b in zip(sources, targets, strict=False):
                if is_list(a) and is_list(b):
                    neighbours[a].append(b)
                    neighbours[b].append(a)
    flow_of: dict[Value, ListFlow] = {}
    flows = []
    for start in (x for x in neighbours if x not in flow_of):
        flows.append(flow := ListFlow([start]))
        flow_of[start] = flow
        for x in flow.values:
            flow.values += (new := [y for y in dict.fromkeys(neighbours[x]) if y not in flow_of])
            flow_of |= dict.fromkeys(new, flow)
    for op in ops if flows else ():
        if isinstance(op, FuncOp) and is_public(op) and op.body.blocks:
            for x in filter(is_list, (*op.args, *_given_by(op.body.blocks[0]))):
                flow_of[x].is_exposed = True
        elif not isinstance(op, _CARRIERS) and not is_terminator(op):
            for x in filter(is_list, (*op.operands, *op.results)):
                flow_of[x].ops += [op] * (op not in flow_of[x].ops[-1:])
    return flows


def _given_by(block: Block) -> Sequence[Value]:
    return block.last_op.operands if block.last_op else ()


def _links(op: Operation) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Yield sequences whose values, place by place, have to be of one type."""
    blocks = [block for region in op.regions for block in region.blocks]
    if called := called_block(op):
        yield from ((op.operands, called.args), (_given_by(called), op.results))
    elif isinstance(op, tfl.WhileOp):
        yield from ((op.operands, x) for x in (op.results, *(block.args for block in blocks)))
        yield _given_by(blocks[-1]), op.results
    elif isinstance(op, tfl.IfOp):
        yield from ((_given_by(block), op.results) for block in blocks)
    elif flex_name(op) or isinstance(op, UnrealizedConversionCastOp):
        yield op.operands, op.results
