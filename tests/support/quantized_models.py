"""Small models in the forms that ai-edge-quantizer writes."""

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import StringAttr

from support.graphs import build, quantized, tensor, to_tflite
from xtac.compiler import compile
from xtac.dialects import tfl
from xtac.dialects.quant import Blockwise, QuantizedType, Storage
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.attributes import ConstBytesAttr

WIDE, WIDER = quantized(2**-15, bits=16), quantized(3e-4, bits=16)


def weights(b, *shape, bits=8, axis=0, zero_point=0, signed=True):
    """A constant with a scale for each index of `axis`, or with one if that is None."""
    rng, (low, high) = np.random.default_rng(shape), Storage(bits, signed).limits
    scales = rng.uniform(0.5, 1, 1 if axis is None else shape[axis]) / high
    element = quantized(scales, zero_point, bits, signed, axis if len(scales) > 1 else None)
    return b.constant(rng.integers(low + signed, high, shape, endpoint=True), element)


def in_blocks(b, rows, columns, bits=4, block=32):
    rng, (low, high) = np.random.default_rng(rows), Storage(bits).limits
    scales = rng.uniform(0.05, 0.2, (rows, columns // block)).astype(np.float16)
    element = QuantizedType(Blockwise(Storage(bits), scales, None, ((0, 1), (1, block))))
    return b.constant(rng.integers(low, high, (rows, columns), endpoint=True), element)


def halves(b, *shape):
    return b.dequantize(b.constant(np.random.default_rng(shape).normal(size=shape), "float16"))


def floats(b, *shape):
    return b.constant(np.random.default_rng(shape).uniform(-1, 1, shape), "float32")


def stored(*shape, make=weights, **how):
    """Return what makes a constant, given a builder."""
    return lambda b: make(b, *shape, **how)


def widened(*shape, **how):
    return lambda b: b.dequantize(weights(b, *shape, **how))


def lookup(table, count=5, picks=None):
    """With `picks`, the indices are these constants, and the rows are added to an input."""

    def rows(b, indices):
        return b.op(tfl.EmbeddingLookupOp, indices, table(b), element="float32")

    if picks:
        return added(lambda b: rows(b, b.ints(picks)), len(picks), 1)
    return build(rows, tensor(count, of="int32"))


def dense(matrix, *shape, residual=False, **options):
    def body(b, x):
        w = matrix(b)
        y = b.op(tfl.FullyConnectedOp, x, w, floats(b, facts(w).shape[0]), **options)
        return b.op(tfl.AddOp, x, y) if residual else y

    return build(body, tensor(*shape))


def convolution(filter, *shape, kind=tfl.Conv2DOp, of="float32", **options):
    def body(b, x):
        w = filter(b)
        units = facts(w).shape[0 if kind is tfl.Conv2DOp else 3]
        bias = floats(b, units)
        if of != "float32":
            scales = np.multiply(of.data.scales, facts(w).quantization.scales)
            element = quantized(scales, bits=32, axis=0 if len(scales) > 1 else None)
            bias = b.constant(np.arange(units), "int64" if of.data.storage.bits > 8 else element)
        return b.op(kind, x, w, bias, **{"padding": "SAME", **options})

    return build(body, tensor(*shape, of=of))


def added(constant, *shape):
    return build(lambda b, x: b.op(tfl.AddOp, x, constant(b)), tensor(*shape))


def rotation(size, *shape, options=None):
    def body(b, x):
        fields = {"hadamard_size": size, "random_binary_vector": [1] * 4}
        properties = {
            "custom_code": StringAttr("aeq.hadamard_rotation"),
            "custom_option": ConstBytesAttr(options or bytes(flexbuffers.Dumps(fields))),
        }
        op = tfl.CustomOp.create(operands=[x], result_types=[x.type], properties=properties)
        return b.insert(op)[0]

    return build(body, tensor(*shape))


def in_16_bits(body, *shapes):
    """`body` on inputs that are quantized to 16 bits, behind a float interface."""

    def whole(b, *xs):
        y = body(b, *(b.quantize(x, WIDE) for x in xs))
        return b.dequantize(y) if facts(y).quantization else y

    return build(whole, *(tensor(*shape) for shape in shapes))


def wide_block(b, x):
    """A convolution, a gate, a border and a dense layer, all in 16x8."""
    bias = b.constant(np.arange(8) * 50_000, "int64")
    y = b.op(tfl.Conv2DOp, x, weights(b, 8, 3, 3, 16, bits=4), bias, padding="SAME", element=WIDER)
    y = b.op(tfl.MulOp, y, b.op(tfl.LogisticOp, y, element=WIDE))
    y = b.concatenation([y, b.real_constant(np.ones((1, 1, 4, 8)), y)], 1)
    rows = b.reshape(b.transpose(y, (0, 2, 1, 3)), (1, 4, 40))
    return b.op(tfl.FullyConnectedOp, rows, weights(b, 40, 40), element=quantized(2e-3, bits=16))


def compiled_for_the_gpu(folder):
    """Compile a model of each kind. Returns the result's path and the compilation, by name."""
    rows, image = (1, 4, 256), (1, 6, 6, 128)
    models = {
        "dynamic int8": dense(stored(256, 256), *rows, residual=True),
        "blockwise int4": dense(stored(256, 256, make=in_blocks), *rows, residual=True),
        "weight-only int4": dense(widened(256, 256, bits=4), *rows, residual=True),
        "weight-only, deep": dense(widened(16, 4096, zero_point=3), 2, 4096),
        "weight-only, in groups": convolution(widened(64, 3, 3, 64), *image),
        "strided and in groups": convolution(stored(512, 1, 1, 64), *image, stride_h=2, stride_w=2),
        "static int4, strided": convolution(
            stored(512, 1, 1, 128, bits=4), *image, of=quantized(0.05), stride_h=2
        ),
        "table in blocks": lookup(stored(1000, 128, make=in_blocks)),
        "table in one block": lookup(stored(4000, 32, make=in_blocks)),
        "table with one scale": lookup(stored(1000, 64, axis=None)),
        "table at constant indices": lookup(stored(4, 8192), picks=[3, 1, 0, 2]),
        "weight-only table": lookup(widened(1000, 128, bits=4)),
        "asymmetric table": lookup(widened(1000, 64, zero_point=2)),
        "float16 table": lookup(stored(1000, 32, make=halves)),
        "rotation": rotation(256, 2, 256),
        "static int16": in_16_bits(wide_block, (1, 4, 4, 16)),
    }
    results = {}
    for name, module in models.items():
        source, result = folder / "model.tflite", folder / f"{name}.tflite"
        source.write_bytes(to_tflite(module))
        inexact = "int16" in name
        results[name] = result, compile(source, "gpu", result, allow_inexact=inexact, verify=False)
    return results
