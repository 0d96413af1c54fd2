"""Loops and branches for small models. A body is a function that uses the model's own builder."""

import numpy as np
from xdsl.ir import Block, Region

from support.graphs import to_tflite
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects import tfl
from xtac.dialects.construction import set_type
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts, tensor_type
from xtac.targets.partitioning import operators


def _region(b, types, body):
    block, outer = Block(arg_types=types), b._insert
    b._insert = block.add_op
    try:
        block.add_op(tfl.YieldOp.create(operands=body(*block.args)))
    finally:
        b._insert = outer
    return Region(block)


def loop(b, carried, condition, body, types=None):
    types = types or [x.type for x in carried]
    regions = [_region(b, types, lambda *xs: [condition(*xs)]), _region(b, types, body)]
    return list(b.insert(tfl.WhileOp.create(operands=carried, result_types=types, regions=regions)))


def counted(b, turns, carried, body, types=None):
    """Return `carried` after `body(i, *carried)` for each i below `turns`, a number or a value."""
    start = b.ints(0)

    def goes_on(i, *_):
        return b.op(tfl.LessOp, i, b.ints(turns) if isinstance(turns, int) else turns)

    def turn(i, *xs):
        return [b.op(tfl.AddOp, i, b.ints(1)), *body(i, *xs)]

    return loop(b, [start, *carried], goes_on, turn, types and [start.type, *types])[1:]


def branch(b, test, then, otherwise):
    regions = [_region(b, (), side) for side in (then, otherwise)]
    types = regions[0].block.last_op.operand_types
    return list(b.insert(tfl.IfOp.create(operands=[test], result_types=types, regions=regions)))


def with_dynamic(x, axis=0):
    return tensor_type(facts(x).element, tfl.with_length(facts(x).shape, axis, -1))


def _corner(b, x, i, axis, others):
    rank = len(facts(x).shape)
    before, after = ([b.ints([others] * n)] if n else [] for n in (axis, rank - axis - 1))
    return b.concatenation([*before, b.reshape(i, (1,)), *after], 0)


def set_by_slices(b, x, i, row, axis=0):
    """Write a row as TensorFlow's converter does."""
    rank = len(facts(x).shape)
    open_shape = tfl.with_length(facts(x).shape, axis, -1)
    bounds = (
        (b.ints([0] * rank), _corner(b, x, i, axis, -1)),
        (_corner(b, x, b.op(tfl.AddOp, i, b.ints(1)), axis, 0), b.ints([-1] * rank)),
    )
    first, last = (b.op(tfl.SliceOp, x, *pair, shape=open_shape) for pair in bounds)
    return b.op(tfl.ConcatenationOp, first, row, last, axis=axis, shape=facts(x).shape)


def set_by_update(b, x, i, row, axis=0):
    return b.op(tfl.DynamicUpdateSliceOp, x, row, _corner(b, x, i, axis, 0))


def dense(b, x, units=None, seed=0):
    depth = facts(x).shape[-1]
    weights = np.random.default_rng(seed).uniform(-1, 1, (units or depth, depth)) / depth
    return b.op(tfl.FullyConnectedOp, x, b.constant(weights, "float32"))


def without_shapes(module):
    """Store the computed tensors as old converters do."""
    function = main_function(module)
    for op in operators(function):
        is_captured = any(u.operation.parent is not op.parent for x in op.results for u in x.uses)
        for x in () if op.regions or is_captured or "qtype" in op.properties else op.results:
            set_type(x, tensor_type(facts(x).element, None))
    function.update_function_type()
    return module


def as_file(module):
    """Return the module that its file gives, in which each region is a function."""
    return import_tflite(memoryview(to_tflite(module)))
