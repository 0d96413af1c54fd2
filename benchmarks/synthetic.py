"""Write a model that stresses one side of the compiler.

    python benchmarks/synthetic.py KIND SIZE OUT [--int8]

SIZE counts what the kind is named for: ops unless it says otherwise. The ending of OUT chooses the
format.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias, cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.compiler import save
from xtac.compiler.formats.tflite.keys import METADATA
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, NO_DATA
from xtac.dialects.elements import dense
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.signatures import Signature, require_signatures
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.tensors import Value, tensor_type
from xtac.dialects.tf_type import ResourceType
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.dialects.tfl.builder import Builder, constant_op

SHAPE, SPLIT = (1, 4, 4, 8), (1, 4, 4, 2, 4)
INT8 = QuantizedType(Uniform(Storage(8, True), (1 / 128,), (0,), None))

Made: TypeAlias = Value | Sequence[Value]


class Maker(Builder):
    """Builds one block of `module`."""

    def __init__(self, module: ModuleOp, types: Sequence[Attribute]) -> None:
        self.module, self.block = module, Block(arg_types=types)
        super().__init__(self.block.add_op)

    def input(self, like: Value) -> Value:
        return self.block.insert_arg(like.type, len(self.block.args))

    def region(self, like: Sequence[Value], body: Callable[..., Made]) -> Region:
        inner = Maker(self.module, [x.type for x in like])
        inner.insert(tfl.YieldOp.create(operands=_listed(body(inner, *inner.block.args))))
        return Region(inner.block)

    def finish(self, name: str, made: Made, visibility: str | None = None) -> func.FuncOp:
        self.block.add_op(end := func.ReturnOp(*_listed(made)))
        types = self.block.arg_types, end.operand_types
        return func.FuncOp(name, types, Region(self.block), visibility)

    def function(
        self, name: str, like: Value, body: Callable[..., Made], visibility: str | None = None
    ) -> None:
        inner = Maker(self.module, [like.type])
        made = body(inner, *inner.block.args)
        self.module.body.block.add_op(inner.finish(name, made, visibility))


def _listed(made: Made) -> Sequence[Value]:
    return made if isinstance(made, Sequence) else [made]


def shuffled(b: Builder, x: Value) -> Value:
    """Three ops of rank 5, which the GPU refuses."""
    return b.reshape(b.transpose(b.reshape(x, SPLIT), [0, 1, 2, 4, 3]), SHAPE)


def layer(b: Builder, x: Value) -> Value:
    return b.op(tfl.TanhOp, shuffled(b, x))


def summed(b: Builder, values: Sequence[Value]) -> Value:
    return reduce(partial(b.op, tfl.AddOp), values)


def counted(b: Maker, turns: int, carried: Sequence[Value]) -> Sequence[Value]:
    """A loop that puts each of `carried` through a layer."""

    def turn(b: Maker, i: Value, *xs: Value) -> Made:
        return [b.op(tfl.AddOp, i, b.ints(1)), *(layer(b, x) for x in xs)]

    start = [b.ints(0), *carried]
    goes_on = b.region(start, lambda b, i, *_: b.op(tfl.LessOp, i, b.ints(turns)))
    regions, types = [goes_on, b.region(start, turn)], [x.type for x in start]
    return b.insert(tfl.WhileOp.create(operands=start, result_types=types, regions=regions))[1:]


def stored(b: Builder, handle: Value, x: Value) -> Value:
    b.ops(tfl.AssignVariableOp, handle, x, shapes=[])
    return b.insert(tfl.ReadVariableOp.create(operands=[handle], result_types=[x.type]))[0]


def variable(b: Builder, name: str) -> Value:
    return b.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name=name)


def composite(b: Builder, x: Value, function: str) -> Value:
    return b.op(CompositeOp, x, composite_name="example.layer", decomposition=function, shape=SHAPE)


BODIES: dict[str, Callable[[Maker, Value, int], Made]] = {}


def kind(body: Callable[[Maker, Value, int], Made]) -> None:
    BODIES[body.__name__.replace("_", "-")] = body


@kind
def chain(b: Maker, x: Value, ops: int) -> Made:
    for _ in range(ops // 4):
        x = layer(b, x)
    return x


@kind
def moves(b: Maker, x: Value, ops: int) -> Made:
    """Nothing lies between the shuffles, so all of them are one movement."""
    for _ in range(ops // 3):
        x = shuffled(b, x)
    return x


@kind
def high_rank(b: Maker, x: Value, ops: int) -> Made:
    """The cure of each op builds on that of the one before."""
    x = first = b.reshape(x, SPLIT)
    for _ in range(ops // 2):
        x = b.op(tfl.AddOp, b.op(tfl.TanhOp, x), first)
    return b.reshape(x, SHAPE)


@kind
def fan_out(b: Maker, x: Value, ops: int) -> Made:
    """Every branch reads the input and the same constants."""
    bounds = b.ints([0, 0, 0, 0]), b.ints([1, 1, 4, 8]), b.ints([1, 1, 1, 1])
    total = x
    for _ in range(ops // 2):
        row = b.op(tfl.StridedSliceOp, x, *bounds, shrink_axis_mask=0b0010)
        total = b.op(tfl.AddOp, total, row)
    return total


@kind
def partitions(b: Maker, x: Value, ops: int) -> Made:
    """No rewrite cures an op that only the app knows, so each one ends a partition."""
    for _ in range(ops // 5):
        (x,) = b.ops(tfl.CustomOp, layer(b, x), shapes=[SHAPE])
        x.op.properties |= {"custom_code": StringAttr("Own"), "custom_option": ConstBytesAttr(b"")}
    return x


@kind
def layers(b: Maker, x: Value, ops: int) -> Made:
    """Ops with options, and constants that all differ."""
    rng, first = np.random.default_rng(0), x
    for _ in range(ops // 5):
        y = b.op(tfl.MulOp, x, b.real_constant(rng.normal(size=8), x))
        y = b.op(tfl.AveragePool2DOp, y, filter_height=2, filter_width=2)
        x = b.op(tfl.AddOp, b.op(tfl.LogisticOp, y), first, fused_activation_function="RELU")
    return x


@kind
def constants(b: Maker, x: Value, count: int) -> Made:
    """Each is computed on before it is used."""
    rng = np.random.default_rng(0)
    each = [shuffled(b, b.real_constant(rng.uniform(-1, 1, SHAPE), x)) for _ in range(count)]
    return summed(b, [x, *each])


@kind
def operands(b: Maker, x: Value, count: int) -> Made:
    """One op of rank 5 joins them all."""
    parts = [x := b.op(tfl.TanhOp, x) for _ in range(count)]
    return b.reshape(b.op(tfl.PackOp, *parts, axis=1, values_count=count), (count, 4, 4, 8))


@kind
def results(b: Maker, x: Value, count: int) -> Made:
    """One op of rank 5 gives them all."""
    whole = b.reshape(b.concatenation([x] * count, 0), (count, *SHAPE))
    return summed(b, b.ops(tfl.UnpackOp, whole, axis=0, num=count))


@kind
def differences(b: Maker, x: Value, count: int) -> Made:
    """SQUARED_DIFFERENCEs that share an operand, each beside the same difference."""
    total = y = x
    for _ in range(count):
        y = b.op(tfl.TanhOp, y)
        pair = b.op(tfl.SubOp, y, x), b.op(tfl.SquaredDifferenceOp, y, x)
        total = summed(b, [total, *pair])
    return total


@kind
def inputs(b: Maker, x: Value, count: int) -> Made:
    return summed(b, [x, *(shuffled(b, b.input(x)) for _ in range(count - 1))])


@kind
def outputs(b: Maker, x: Value, count: int) -> Made:
    return [x := layer(b, x) for _ in range(count)]


@kind
def metadata(b: Maker, x: Value, entries: int) -> Made:
    texts = {f"entry {i}": StringAttr(str(i)) for i in range(entries)}
    b.module.attributes[METADATA] = DictionaryAttr(texts)
    return layer(b, x)


@kind
def variables(b: Maker, x: Value, count: int) -> Made:
    for handle in [variable(b, f"v{i}") for i in range(count)]:
        x = stored(b, handle, layer(b, x))
    return x


@kind
def accesses(b: Maker, x: Value, count: int) -> Made:
    """One variable is written and read so many times."""
    handle = variable(b, "v")
    for _ in range(count):
        x = stored(b, handle, layer(b, x))
    return x


@kind
def states(b: Maker, x: Value, count: int) -> Made:
    """Variables that have first values, so the app could hold them."""
    names, start = [f"v{i}" for i in range(count)], Maker(b.module, [])
    zeros = start.real_constant(np.zeros(SHAPE), x)
    for name in names:
        start.ops(tfl.AssignVariableOp, variable(start, name), zeros, shapes=[])
    b.module.body.block.add_op(start.finish("start", [], "private"))
    b.ops(tfl.CallOnceOp, session_init_function="start", shapes=[])
    for handle in [variable(b, name) for name in names]:
        (old,) = b.insert(tfl.ReadVariableOp.create(operands=[handle], result_types=[x.type]))
        b.ops(tfl.AssignVariableOp, handle, x := b.op(tfl.AddOp, x, old), shapes=[])
    return x


@kind
def subgraphs(b: Maker, x: Value, count: int) -> Made:
    for name in (f"parts{i}" for i in range(count)):
        b.function(name, x, layer, "private")
        x = composite(b, x, name)
    return x


@kind
def calls(b: Maker, x: Value, count: int) -> Made:
    """All of them are of one subgraph."""
    b.function("parts", x, layer, "private")
    for _ in range(count):
        x = composite(b, x, "parts")
    return x


@kind
def signatures(b: Maker, x: Value, count: int) -> Made:
    names = ["main", *(f"entry{i}" for i in range(1, count))]
    for name in names[1:]:
        b.function(name, x, layer)
    require_signatures(b.module, [Signature(f, f, (("x", 0),), (("y", 0),)) for f in names])
    return layer(b, x)


@kind
def stateful_signatures(b: Maker, x: Value, count: int) -> Made:
    """The first of them reads a variable tensor."""
    state = b.real_constant(np.zeros(SHAPE), x)
    cast(Operation, state.owner).attributes |= dict.fromkeys((IS_VARIABLE, NO_DATA), UnitAttr())
    return b.op(tfl.AddOp, *_listed(BODIES["signatures"](b, x, count)), state)


@kind
def loops(b: Maker, x: Value, count: int) -> Made:
    for _ in range(count):
        (x,) = counted(b, 2, [x])
    return x


@kind
def long_loops(b: Maker, x: Value, count: int) -> Made:
    """They have too many turns to be unrolled."""
    for _ in range(count):
        (x,) = counted(b, 100_000, [x])
    return x


@kind
def turns(b: Maker, x: Value, count: int) -> Made:
    """The constant makes the file large enough for the loop to be unrolled."""
    large = b.real_constant(np.ones((4 * count, *SHAPE[1:])), x)
    return summed(b, [*counted(b, count, [x]), large])


@kind
def carried(b: Maker, x: Value, count: int) -> Made:
    """One loop carries so many tensors."""
    return summed(b, counted(b, 2, [x := b.op(tfl.TanhOp, x) for _ in range(count)]))


@kind
def branches(b: Maker, x: Value, count: int) -> Made:
    for _ in range(count):
        first = b.reshape(b.slice(x, [0] * 4, [1] * 4), ())
        test = b.op(tfl.LessOp, first, b.real_constant(0, x))
        sides = [b.region((), partial(side, x=x)) for side in (layer, shuffled)]
        (x,) = b.insert(tfl.IfOp.create(operands=[test], result_types=[x.type], regions=sides))
    return x


@kind
def weights(b: Maker, x: Value, gigabytes: int) -> Made:
    side, count = 8192, 4 * gigabytes  # Each layer is a quarter of a gigabyte.
    pool = np.random.default_rng(0).random(side * side + count, np.float32)
    x = b.reshape(b.concatenation([x] * 64, 3), [1, side])
    for start in range(count):
        type = tensor_type("float32", [side, side])
        data = pool[start : start + side * side].view(np.uint8).data.toreadonly()
        (matrix,) = b.insert(constant_op(dense(type, data), type))
        x = b.op(tfl.FullyConnectedOp, x, matrix)
    return x


def make_module(kind: str, size: int, *, int8: bool = False) -> ModuleOp:
    b = Maker(ModuleOp([]), [tensor_type(INT8 if int8 else "float32", SHAPE)])
    main, top = b.finish("main", BODIES[kind](b, b.block.args[0], size)), b.module.body.block
    if top.first_op:
        top.insert_op_before(main, top.first_op)
    else:
        top.add_op(main)
    return b.module


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=BODIES)
    parser.add_argument("size", type=int)
    parser.add_argument("out")
    parser.add_argument("--int8", action="store_true")
    flags = parser.parse_args()
    save(make_module(flags.kind, flags.size, int8=flags.int8), flags.out)
