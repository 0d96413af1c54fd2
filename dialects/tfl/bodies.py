"""What the regions of loops and branches run, and the shapes that a block's ops give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.dialects.builtin import TensorType, UnrealizedConversionCastOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, Region

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import ops_in, set_type
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.symbols import function_named
from xtac.dialects.tensors import Shape, Value, facts, tensor_type

_DEEPEST = 16


def called_block(op: Operation) -> Block | None:
    """Return the body of the function that `op` calls, if it is a call."""
    callee = function_named(op, op.callee.string_value()) if type(op) is CallOp else None
    return callee.body.block if callee and len(callee.body.blocks) == 1 else None


def body_of(region: Region) -> Block:
    """Return the block of a loop's region, or that of the function that it only forwards to."""
    block = region.block
    match ops_in(block):
        case [call, end] if (*call.operands, *call.results) == (*block.args, *end.operands):
            return called_block(call) or block
    return block


def functions_run_by(op: Operation) -> list[FuncOp]:
    """Return the functions that the regions of `op` themselves call."""
    blocks = (called_block(inner) for region in op.regions for inner in region.ops)
    return [f for block in blocks if block and isinstance(f := block.parent_op(), FuncOp)]


def ops_run_by(op: Operation) -> Iterator[Operation]:
    """Yield each op in the regions of `op` and in what they call, however deep, once."""
    blocks = [block for region in op.regions for block in region.blocks]
    seen = set[Block]()
    for block in blocks:
        for inner in ops_in(block)[:-1]:
            if (called := called_block(inner)) is None:
                blocks += [nested for region in inner.regions for nested in region.blocks]
                yield inner
            elif called not in seen:
                seen.add(called)
                blocks.append(called)


def inferred_shapes(op: Operation) -> Sequence[Shape]:
    """Return the shapes that the operands give the results, or none if only the runtime knows."""
    try:
        return infer_shapes(op)
    except (Unknown, ArithmeticError, LookupError, TypeError, ValueError):
        return ()


def _assume(restore: ExitStack, values: Sequence[Value], shapes: Sequence[Shape | None]) -> None:
    for value, shape in zip(values, shapes, strict=False):
        if shape is not None and shape != facts(value).shape:
            restore.callback(set_type, value, value.type)
            set_type(value, tensor_type(facts(value).element, shape))


@contextmanager
def as_loaded(ops: Sequence[Operation]) -> Iterator[bool]:
    """Give each unranked result, for a while, the shape that the runtime works out on loading.

    Yields whether there is any.
    """
    lacking = [op for op in ops for y in op.results if type(y._type) is not TensorType]
    with ExitStack() as restore:
        for op in lacking:
            _assume(restore, op.results, inferred_shapes(op))
        yield bool(lacking)


def shapes_returned(
    block: Block, shapes: Sequence[Shape | None], depth: int = 0
) -> list[Shape | None]:
    """Return the shapes that `block` gives for arguments of these. None is one that is unknown."""
    with ExitStack() as restore:
        _assume(restore, block.args, shapes)
        *ops, end = ops_in(block)
        for op in ops:
            given = [facts(x).shape for x in op.operands]
            if isinstance(op, UnrealizedConversionCastOp):
                _assume(restore, op.results, given)
            elif (called := called_block(op)) and depth < _DEEPEST:
                _assume(restore, op.results, shapes_returned(called, given, depth + 1))
            elif not is_tensor_source(op):
                _assume(restore, op.results, inferred_shapes(op))
        return [facts(x).shape for x in end.operands]
