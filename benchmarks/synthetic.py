"""Write a model that stresses one side of the compiler.

    python benchmarks/synthetic.py {chain,fan-out,partitions,layers,weights} SIZE OUT

SIZE counts ops, or for `weights` gigabytes. The ending of OUT chooses the format.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from xtac.compiler import save
from xtac.dialects import tfl
from xtac.dialects.elements import dense
from xtac.dialects.tensors import Value, tensor_type
from xtac.dialects.tfl.builder import Builder, constant_op

SHAPE = (1, 4, 4, 8)


def shuffled(b: Builder, x: Value) -> Value:
    """Three ops of rank 5, which the GPU refuses."""
    return b.reshape(b.transpose(b.reshape(x, [1, 4, 4, 2, 4]), [0, 1, 2, 4, 3]), SHAPE)


def chain(b: Builder, x: Value, ops: int) -> Value:
    for _ in range(ops // 4):
        x = b.op(tfl.TanhOp, shuffled(b, x))
    return x


def fan_out(b: Builder, x: Value, ops: int) -> Value:
    """Every branch reads the input and the same constants."""
    bounds = b.ints([0, 0, 0, 0]), b.ints([1, 1, 4, 8]), b.ints([1, 1, 1, 1])
    total = x
    for _ in range(ops // 2):
        row = b.op(tfl.StridedSliceOp, x, *bounds, shrink_axis_mask=0b0010)
        total = b.op(tfl.AddOp, total, row)
    return total


def partitions(b: Builder, x: Value, ops: int) -> Value:
    """No rewrite cures the normalisation, so each one ends a partition."""
    for _ in range(ops // 5):
        x = b.op(tfl.TanhOp, shuffled(b, x))
        x = b.op(tfl.LocalResponseNormalizationOp, x, radius=1, bias=1.0, alpha=1.0, beta=0.5)
    return x


def layers(b: Builder, x: Value, ops: int) -> Value:
    """Ops with options, and constants that all differ."""
    rng, first = np.random.default_rng(0), x
    for _ in range(ops // 5):
        y = b.op(tfl.MulOp, x, b.constant(rng.normal(size=8), "float32"))
        y = b.op(tfl.AveragePool2DOp, y, filter_height=2, filter_width=2)
        x = b.op(tfl.AddOp, b.op(tfl.LogisticOp, y), first, fused_activation_function="RELU")
    return x


def weights(b: Builder, x: Value, gigabytes: int) -> Value:
    side, count = 8192, 4 * gigabytes  # Each layer is a quarter of a gigabyte.
    pool = np.random.default_rng(0).random(side * side + count, np.float32)
    x = b.reshape(b.concatenation([x] * 64, 3), [1, side])
    for start in range(count):
        type = tensor_type("float32", [side, side])
        data = pool[start : start + side * side].view(np.uint8).data.toreadonly()
        (matrix,) = b.insert(constant_op(dense(type, data), type))
        x = b.op(tfl.FullyConnectedOp, x, matrix)
    return x


BODIES: dict[str, Callable[[Builder, Value, int], Value]] = {
    body.__name__.replace("_", "-"): body for body in (chain, fan_out, partitions, layers, weights)
}


def make_module(kind: str, size: int) -> ModuleOp:
    block = Block(arg_types=[tensor_type("float32", SHAPE)])
    result = BODIES[kind](Builder(block.add_op), block.args[0], size)
    block.add_op(func.ReturnOp(result))
    return ModuleOp([func.FuncOp("main", (block.arg_types, [result.type]), Region(block))])


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in BODIES:
        sys.exit(__doc__)
    save(make_module(sys.argv[1], int(sys.argv[2])), sys.argv[3])
