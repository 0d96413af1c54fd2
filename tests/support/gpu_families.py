"""Random models made of the steps in gpu_steps.py and gpu_idioms.py.

Their inputs and outputs have rank 4 or less and no int64, as only then can a model be whole.
"""

import math
import random

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from support.gpu_idioms import STEPS
from support.gpu_steps import dims, is_float, is_integer, need
from support.graphs import noise, quantized, tensor, to_tflite
from support.rules import REGISTRY
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.dialects import tfl
from xtac.dialects.effects import is_dead
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import element_type, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites import Use, builtin_rules
from xtac.passes.rewrites.reasoning.shapes import length_of
from xtac.targets.litert_gpu import TARGET
from xtac.targets.placement import Placement

TYPES = {
    "float32": "float32",
    "int8": quantized(0.02, -3),
    "uint8": quantized(0.02, 120, signed=False),
    "int32": "int32",
    "int64": "int64",
}
MASK_STEPS = """reshape expand_dims transpose slice strided_slice concatenate unpack broadcast_to
    tile pad reverse gather gather_nd logic any_or_all"""
_LARGEST = 20_000
_FAMILIES = """folding reshapes transposes slices rank joining borders lookups updates convolutions
    matmuls integers composites"""
RULES = {
    rule.name: rule
    for rule in builtin_rules()
    if rule.function.__module__.rpartition(".")[2] in _FAMILIES.split()
    and rule.use is not Use.RESORT
}
"""The rules that these models are for."""


class Maker(Builder):
    def __init__(self, seed):
        self.block, self.rng = Block(), random.Random(seed)
        self.numbers = np.random.default_rng(self.rng.getrandbits(32))
        self.functions = []
        super().__init__(self.block.add_op)

    def pick(self, *choices):
        need(choices)
        return self.rng.choice(choices)

    def shape(self, rank):
        return tuple(self.pick(1, 1, 2, 2, 3, 4, 5, 8) for _ in range(rank))

    def axis(self, rank):
        need(rank)
        return self.rng.randrange(rank) - rank * self.pick(0, 0, 1)

    def axes(self, rank):
        need(rank)
        chosen = self.rng.sample(range(rank), self.rng.randint(1, rank))
        return [axis - rank * self.pick(0, 0, 0, 1) for axis in chosen]

    def narrower(self, shape):
        """Return a shape that broadcasts to `shape`."""
        kept = shape[self.pick(0, self.rng.randint(0, len(shape))) :]
        return tuple(self.pick(n, n, 1) for n in kept)

    def input(self, shape, of="float32"):
        if of == element_type("bool"):
            return self.op(tfl.LessOp, self.input(shape), self.constant(0.0))
        if of in ("int32", "int64"):
            return self.cast(self.indices(shape, 12), of)
        outer = shape if len(shape) <= 4 else (1, length_of(shape[:-2]), *shape[-2:])
        return self.reshape(
            self.block.insert_arg(tensor(*outer, of=of), len(self.block.args)), shape
        )

    def indices(self, shape, limit):
        """Return int32 numbers below `limit`, computed at run time, whose range can be proved."""
        scores = self.input((1, 1, math.prod(shape), limit))
        return self.reshape(self.op(tfl.ArgMaxOp, scores, self.ints(3), element="int32"), shape)

    def any_indices(self, shape, limit):
        kind = self.pick("int32", "int32", "int64")
        if self.pick(True, False):
            return self.cast(self.indices(shape, limit), kind)
        return self.constant(self.numbers.integers(0, limit, shape), kind)

    def weights(self, shape, like):
        if facts(like).kind == "bool":
            return self.constant(self.numbers.integers(0, 2, shape), "bool")
        if is_integer(like):
            return self.constant(self.numbers.integers(1, 9, shape), facts(like).kind)
        real = self.numbers.uniform(0.3, 1, shape) * self.numbers.choice([-1, 1], shape)
        if is_float(like) and self.pick(0, 0, 0, 0, 1):
            return self.dequantize(self.constant(real, "float16"))
        return self.real_constant(real, like)

    def computed(self, shape, like):
        return self.input(shape, facts(like).kind if is_integer(like) else facts(like).element)

    def other(self, shape, like):
        return self.pick(self.weights, self.computed)(shape, like)

    def module(self, values):
        results = []
        for x in values:
            x = self.cast(x, self.pick("float32", "int32")) if facts(x).kind == "int64" else x
            shape = dims(x)
            if len(shape) > 4:
                x = self.op(tfl.ReshapeOp, x, self.ints((length_of(shape[:-3]), *shape[-3:])))
            need(x not in self.block.args and x not in results)
            results.append(x)
        self.block.add_op(func.ReturnOp(*results))
        for op in reversed(list(self.block.ops)):
            if is_dead(op):
                self.block.erase_op(op)
        need(self.block.args)
        types = [x.type for x in self.block.args], [x.type for x in results]
        return ModuleOp([func.FuncOp("main", types, Region(self.block)), *self.functions])


def member(seed, *names, dynamic=False, mask=False):
    """Return a model that LiteRT's kernels can run, with these steps in a row.

    They start from a tensor with a dynamic first length, or from a boolean mask, if asked to.
    """
    for attempt in range(500):
        m = Maker(f"{seed} {attempt} {names}")
        kind = m.pick("float32", "float32", *list(TYPES)[: 3 if dynamic else None])
        of = element_type("bool") if mask else TYPES[kind]
        shape = m.shape(m.pick(*range(7)))
        try:
            *others, x = [m.input((-1, *shape[1:]) if dynamic else shape, of)]
            for name in names:
                made = STEPS[name](m, x)
                *more, x = made if isinstance(made, list | tuple) else [made]
                need(0 < facts(x).size < _LARGEST and len(dims(x)) <= 6)
                others += more
            module = m.module([*others, x])
            outputs(module)
        except (Unknown, RuntimeError, ValueError):
            continue
        return module
    raise ValueError(f"there is no member for {names}")


def chain(seed, length):
    """Return a model of `length` random steps."""
    rare = {"arg_max", "one_hot", "dilate", "widen", "logic", "any_or_all"}
    return member(seed, *random.Random(seed).choices(sorted(STEPS.keys() - rare), k=length))


def outputs(module, dynamic_length=3):
    """Run on LiteRT's kernels, with every dynamic length of an input set to one number."""
    interpreter = Interpreter(
        model_content=to_tflite(module),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    for detail in interpreter.get_input_details():
        shape = [dynamic_length if n < 0 else n for n in detail["shape_signature"]]
        interpreter.resize_tensor_input(detail["index"], np.array(shape, np.int32))
    interpreter.allocate_tensors()
    for seed, detail in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(detail["index"], noise(detail["shape"], detail["dtype"], seed))
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def fit(module, **input_shapes):
    """Run what `xtac compile -t litert-gpu` runs, in place, and return the new placement."""
    ctx = REGISTRY.context()
    TacPipeline("litert-gpu", input_shapes).manager(REGISTRY).run(ctx, module)
    assert not ctx.diagnostics, ctx.diagnostics[0]
    return Placement(TARGET, main_function(module))
