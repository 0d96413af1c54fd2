"""Write a small image classifier that LiteRT's GPU accelerator does not take whole.

    python examples/make_model.py OUT.tflite

Its channel shuffles pass through rank 5, and it picks a token with a slice that drops an axis.
"""

from __future__ import annotations

import sys

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Region

from xtac.compiler import save
from xtac.dialects import tfl
from xtac.dialects.tensors import Value, tensor_type
from xtac.dialects.tfl.builder import Builder

SIDE, CHANNELS, CLASSES = 16, 8, 10


def classifier(b: Builder, image: Value) -> Value:
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> Value:
        return b.constant(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape), "float32")

    def convolution(x: Value, depth: int) -> Value:
        filter, bias = weights(CHANNELS, 3, 3, depth), weights(CHANNELS)
        return b.op(tfl.Conv2DOp, x, filter, bias, fused_activation_function="RELU")

    x = convolution(image, 3)
    for _ in range(3):
        groups = b.reshape(x, [1, SIDE, SIDE, 2, CHANNELS // 2])
        shuffled = b.reshape(b.transpose(groups, [0, 1, 2, 4, 3]), [1, SIDE, SIDE, CHANNELS])
        x = convolution(shuffled, CHANNELS)
    tokens = b.reshape(x, [1, SIDE * SIDE, CHANNELS])
    bounds = b.ints([0, 0, 0]), b.ints([1, 1, CHANNELS]), b.ints([1, 1, 1])
    first = b.op(tfl.StridedSliceOp, tokens, *bounds, shrink_axis_mask=0b010)
    logits = b.op(tfl.FullyConnectedOp, first, weights(CLASSES, CHANNELS), weights(CLASSES))
    return b.op(tfl.SoftmaxOp, logits)


def make_module() -> ModuleOp:
    block = Block(arg_types=[tensor_type("float32", [1, SIDE, SIDE, 3])])
    scores = classifier(Builder(block.add_op), block.args[0])
    block.add_op(func.ReturnOp(scores))
    main = func.FuncOp("main", (block.arg_types, [scores.type]), Region(block))
    names = {"inputs": StringAttr("image"), "outputs": StringAttr("scores")}
    main.attributes["tf.entry_function"] = DictionaryAttr(names)
    return ModuleOp([main])


if __name__ == "__main__":
    save(make_module(), sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
