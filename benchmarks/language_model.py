"""Write a language model with seeded weights, in the ops that litert-torch gives one.

    python benchmarks/language_model.py {float32,int8} OUT

Its two signatures share the weights, and take and give a cache of keys and values. The float one
has the dimensions of SmolLM2-360M. The other has those of Llama 3.2 1B, with int8 weights.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Attribute, Block, Region

from xtac.compiler import save
from xtac.compiler.formats.tflite.signatures import Signature, set_signatures
from xtac.dialects import tfl
from xtac.dialects.constants import WEIGHTS_OUTSIDE
from xtac.dialects.elements import dense
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.tensors import Value, dims, element_type, tensor_type
from xtac.dialects.tfl.builder import Builder, constant_op

PREFILL, CACHE, HEAD = 32, 1024, 64


@dataclass(frozen=True)
class Shape:
    kind: str
    layers: int
    width: int
    inner: int
    shared_heads: int
    vocabulary: int


SHAPES = {
    "float32": Shape("float32", 32, 960, 2560, 5, 49152),
    "int8": Shape("int8", 16, 2048, 8192, 8, 128256),
}


class Weights:
    """Each matrix is another window on one pool of numbers, which keeps this process small."""

    def __init__(self, shape: Shape) -> None:
        self._kind, self._rng = shape.kind, np.random.default_rng(0)
        size = (shape.vocabulary + 1) * shape.width
        if shape.kind == "int8":
            self._pool = self._rng.integers(-127, 128, size, np.int8)
        else:
            uniform = self._rng.random(size, np.float32) - 0.5
            self._pool = uniform * (2 / math.sqrt(shape.width))
        self._made: dict[str, tuple[Attribute, memoryview]] = {}

    def matrix(self, b: Builder, name: str, rows: int, columns: int) -> Value:
        if name not in self._made:
            element = element_type(self._kind)
            start = self._rng.integers(self._pool.size - rows * columns)
            if self._kind == "int8":
                scales = self._rng.uniform(0.5, 1.5, rows) / (127 * math.sqrt(columns))
                held = tuple(scales.astype(np.float32).tolist())
                element = QuantizedType(Uniform(Storage(8), held, (0,) * rows, 0))
            window = self._pool[start : start + rows * columns].view(np.uint8)
            self._made[name] = tensor_type(element, [rows, columns]), window.data.toreadonly()
        type, data = self._made[name]
        stored = tensor_type(self._kind, [rows, columns])
        return b.insert(constant_op(dense(stored, data), type))[0]


class Decoder:
    """One signature, for so many tokens."""

    def __init__(self, shape: Shape, weights: Weights, tokens: int) -> None:
        self._shape, self._weights, self._tokens = shape, weights, tokens
        types = {
            "tokens": tensor_type("int32", [1, tokens]),
            "input_pos": tensor_type("int32", [tokens]),
            "mask": tensor_type("float32", [1, 1, tokens, CACHE]),
        }
        for n in range(shape.layers):
            types[f"kv_cache_k_{n}"] = tensor_type("float32", [1, shape.shared_heads, CACHE, HEAD])
            types[f"kv_cache_v_{n}"] = tensor_type("float32", [1, shape.shared_heads, HEAD, CACHE])
        self._block = Block(arg_types=types.values())
        self._b = Builder(self._block.add_op)
        self._inputs = dict(zip(types, self._block.args, strict=True))
        self._outputs: dict[str, Value] = {}

    def function(self, name: str, *, gives_logits: bool) -> tuple[func.FuncOp, Signature]:
        b, shape, tokens = self._b, self._shape, self._tokens
        table = self._weights.matrix(b, "embedding", shape.vocabulary, shape.width)
        ids = b.reshape(self._inputs["tokens"], [tokens])
        x = b.op(tfl.EmbeddingLookupOp, ids, table, element="float32")
        x = b.reshape(x, [1, tokens, shape.width])
        self._read_positions()
        for n in range(shape.layers):
            normal = self._normalized(x, 2 * n)
            keys, values = self._cached(normal, n)
            if gives_logits or n + 1 < shape.layers:
                x = b.op(tfl.AddOp, x, self._attention(normal, keys, values, n))
                x = b.op(tfl.AddOp, x, self._feed_forward(self._normalized(x, 2 * n + 1), n))
        if gives_logits:
            last = self._normalized(x, 2 * shape.layers)
            self._outputs["logits"] = self._layer(last, "embedding", shape.vocabulary)
        results = list(self._outputs.values())
        self._block.add_op(func.ReturnOp(*results))
        types = self._block.arg_types, [result.type for result in results]
        ports = (
            tuple((k, i) for i, k in enumerate(side)) for side in (self._inputs, self._outputs)
        )
        return func.FuncOp(name, types, Region(self._block)), Signature(name, name, *ports)

    def _read_positions(self) -> None:
        b, positions = self._b, self._inputs["input_pos"]
        rates = b.constant(1e4 ** -np.linspace(0, 1, HEAD // 2).reshape(1, 1, -1), "float32")
        angles = b.op(tfl.MulOp, b.cast(b.reshape(positions, [1, -1, 1]), "float32"), rates)
        angles = b.concatenation([angles, angles], 2)
        self._cos, self._sin = b.op(tfl.CosOp, angles), b.op(tfl.SinOp, angles)
        first, zero = b.reshape(b.slice(positions, [0], [1]), []), b.constant(0)
        self._starts = [
            b.op(tfl.PackOp, *parts, axis=0, values_count=4)
            for parts in ((zero, zero, first, zero), (zero, zero, zero, first))
        ]
        group = self._shape.width // HEAD // self._shape.shared_heads
        self._mask = b.concatenation([self._inputs["mask"]] * group, 2)

    def _layer(self, x: Value, name: str, rows: int) -> Value:
        matrix = self._weights.matrix(self._b, name, rows, dims(x)[-1])
        return self._b.op(tfl.FullyConnectedOp, x, matrix, keep_num_dims=True, element="float32")

    def _normalized(self, x: Value, seed: int) -> Value:
        b = self._b
        mean = b.op(tfl.MeanOp, b.op(tfl.MulOp, x, x), b.ints([2]))
        mean = b.reshape(b.op(tfl.AddOp, mean, b.constant(1e-5)), [1, self._tokens, 1])
        gains = np.random.default_rng(seed).uniform(0.5, 1.5, self._shape.width)
        unit = b.op(tfl.MulOp, x, b.op(tfl.RsqrtOp, mean))
        return b.op(tfl.MulOp, unit, b.constant(gains, "float32"))

    def _heads(self, x: Value, name: str, count: int, order: list[int]) -> Value:
        flat = self._layer(x, name, count * HEAD)
        return self._b.transpose(self._b.reshape(flat, [1, self._tokens, count, HEAD]), order)

    def _rotated(self, x: Value) -> Value:
        b, half = self._b, [*dims(x)[:3], HEAD // 2]
        low, high = (b.slice(x, [0, 0, 0, start], half) for start in (0, HEAD // 2))
        turned = b.concatenation([b.op(tfl.MulOp, high, b.constant(-1.0)), low], 3)
        return b.op(tfl.AddOp, b.op(tfl.MulOp, x, self._cos), b.op(tfl.MulOp, turned, self._sin))

    def _cached(self, x: Value, n: int) -> list[Value]:
        keys = self._rotated(self._heads(x, f"k{n}", self._shape.shared_heads, [0, 2, 1, 3]))
        values = self._heads(x, f"v{n}", self._shape.shared_heads, [0, 2, 3, 1])
        names = f"kv_cache_k_{n}", f"kv_cache_v_{n}"
        for name, new, start in zip(names, (keys, values), self._starts, strict=True):
            old = self._inputs[name]
            self._outputs[name] = self._b.op(tfl.DynamicUpdateSliceOp, old, new, start)
        return [self._outputs[name] for name in names]

    def _attention(self, x: Value, keys: Value, values: Value, n: int) -> Value:
        b, width = self._b, self._shape.width
        queries = self._rotated(self._heads(x, f"q{n}", width // HEAD, [0, 2, 1, 3]))
        queries = b.op(tfl.MulOp, queries, b.constant(HEAD**-0.5))
        queries = b.reshape(queries, [1, self._shape.shared_heads, -1, HEAD])
        scores = b.op(tfl.AddOp, b.op(tfl.BatchMatMulOp, queries, keys, adj_y=True), self._mask)
        mixed = b.op(tfl.BatchMatMulOp, b.op(tfl.SoftmaxOp, scores, beta=1.0), values, adj_y=True)
        mixed = b.transpose(b.reshape(mixed, [1, -1, self._tokens, HEAD]), [0, 2, 1, 3])
        return self._layer(b.reshape(mixed, [1, self._tokens, width]), f"o{n}", width)

    def _feed_forward(self, x: Value, n: int) -> Value:
        b = self._b
        gate, up = (self._layer(x, f"{name}{n}", self._shape.inner) for name in ("gate", "up"))
        gated = b.op(tfl.MulOp, b.op(tfl.MulOp, gate, b.op(tfl.LogisticOp, gate)), up)
        return self._layer(gated, f"down{n}", self._shape.width)


def make_module(shape: Shape) -> ModuleOp:
    weights = Weights(shape)
    prefill = Decoder(shape, weights, PREFILL).function(f"prefill_{PREFILL}", gives_logits=False)
    decode = Decoder(shape, weights, 1).function("decode", gives_logits=True)
    module = ModuleOp([prefill[0], decode[0]], {WEIGHTS_OUTSIDE: UnitAttr()})
    set_signatures(module, [prefill[1], decode[1]])
    return module


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in SHAPES:
        sys.exit(__doc__)
    save(make_module(SHAPES[sys.argv[1]]), sys.argv[2])
