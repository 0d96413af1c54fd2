"""What the regions of loops and branches run, and the shapes that they give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation
from xdsl.traits import SymbolTable

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import ops_in, set_type
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.tensors import Shape, Value, facts, tensor_type

_DEEPEST = 16


def called_block(op: Operation) -> Block | None:
    """Return the body of the function that `op` calls, if it is a call."""
    callee = SymbolTable.lookup_symbol(op, op.callee) if type(op) is CallOp else None
    has_body = isinstance(callee, FuncOp) and len(callee.body.blocks) == 1
    return callee.regions[0].block if callee and has_body else None


def ops_run_by(op: Operation) -> Iterator[Operation]:
    """Yield each op in the regions of `op` and in what they call, however deep, once."""
    blocks = [block for region in op.regions for block in region.blocks]
    for block in blocks:
        for inner in ops_in(block)[:-1]:
            if (called := called_block(inner)) is None:
                blocks += [nested for region in inner.regions for nested in region.blocks]
                yield inner
            elif called not in blocks:
                blocks.append(called)


def shapes_returned(
    block: Block, shapes: Sequence[Shape | None], depth: int = 0
) -> list[Shape | None]:
    """Return the shapes that `block` gives for arguments of these. None is one that is unknown."""
    with ExitStack() as restore:

        def assume(values: Sequence[Value], found: Sequence[Shape | None]) -> None:
            for value, shape in zip(values, found, strict=False):
                if shape is not None and shape != facts(value).shape:
                    restore.callback(set_type, value, value.type)
                    set_type(value, tensor_type(facts(value).element, shape))

        assume(block.args, shapes)
        *ops, end = ops_in(block)
        for op in ops:
            if isinstance(op, UnrealizedConversionCastOp):
                assume(op.results, [facts(x).shape for x in op.operands])
            elif (called := called_block(op)) and depth < _DEEPEST:
                given = [facts(x).shape for x in op.operands]
                assume(op.results, shapes_returned(called, given, depth + 1))
            elif not is_tensor_source(op):
                with suppress(Unknown, ArithmeticError, LookupError, TypeError, ValueError):
                    assume(op.results, infer_shapes(op))
        return [facts(x).shape for x in end.operands]
