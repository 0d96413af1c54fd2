"""Models that do not run right on TFLite Micro, by the rule of last resort that cures each."""

import numpy as np

from support.gpu_cases import graph, one, x
from support.graphs import build, noise, quantized, ranged, tensor
from support.micro_cases import (
    BY_ROW,
    NARROW,
    NARROW_BY_ROW,
    OTHER,
    UNSIGNED,
    WIDE,
    Q,
    detector,
    form,
)
from support.xnnpack_cases import sparse
from xtac.dialects import tfl
from xtac.dialects.quant import Blockwise, QuantizedType, Storage
from xtac.dialects.tensors import element_kind, numpy_dtype

FC = tfl.FullyConnectedOp
OFF_CENTRE = quantized(0.002, 150, signed=False)


def ints(*shape):
    return x(*shape, of="int32")


def weights(b, element, *shape):
    """Seeded, over the whole of the type but -128, which LiteRT's hybrid kernels get wrong."""
    kind = element if isinstance(element, str) else element_kind(element)
    stored = noise(shape, numpy_dtype(kind), 7)
    return b.constant(stored >> 4 if kind == "int4" else np.maximum(stored, -127.0), element)


def in_blocks(rows, columns, size=32):
    scales = np.random.default_rng(0).uniform(0.01, 0.1, (rows, columns // size)).astype("e")
    return QuantizedType(Blockwise(Storage(4), scales, None, ((0, 1), (1, size))))


def widened(element, *shape):
    def body(b, v):
        return b.op(tfl.AddOp, v, b.dequantize(weights(b, element, *shape)))

    return build(body, tensor(*shape))


def layer(kind, data, element, shape, result=None, **options):
    """`data` is an input, and `shape` that of the weights."""

    def body(b, v):
        units = shape[-1 if kind is tfl.DepthwiseConv2DOp else 0]
        sums = "float32"
        if data.of != "float32":
            each = np.multiply(data.of.data.scales, element.data.scales)
            sums = quantized(each, 0, 32, axis=0 if len(each) > 1 else None)
        bias = b.constant(np.arange(units) % 9 - 4, sums)
        filter = weights(b, element, *shape)
        operands = (v, filter)
        if kind is tfl.TransposeConvOp:
            operands = b.ints([*data.shape[:3], units]), filter, v
        return b.op(kind, *operands, bias, element=result, **options)

    return graph(body, data)


def unsigned_layer(kind, shape, **options):
    data = x(2, 8, of=UNSIGNED) if kind is FC else x(1, 4, 4, 8, of=UNSIGNED)
    return layer(kind, data, OFF_CENTRE, shape, quantized(0.02, 120, signed=False), **options)


def diagonal():
    return build(lambda b, v: b.op(FC, v, sparse(b)), tensor(2, 4))


def lookup(element, *shape):
    def body(b, ids):
        return b.op(tfl.EmbeddingLookupOp, ids, weights(b, element, *shape), element="float32")

    return graph(body, ints(5))


def there_and_back(between):
    def body(b, q):
        unsigned = between(b, b.quantize(b.op(tfl.AbsOp, q), UNSIGNED))
        return b.op(tfl.AbsOp, b.quantize(unsigned, Q))

    return graph(body, x(2, 8, of=Q))


def counted(kind, *operands, **options):
    """An op on int32 values that are known to be small."""

    def body(b, narrow, *others):
        return list(b.ops(kind, b.cast(narrow, "int32"), *others, **options))

    return graph(body, x(3, 4, of="int8"), *operands)


def one_hot(axis, on="float32"):
    def body(b, i):
        ends = b.constant(5, on), b.constant(-2, on)
        return b.op(tfl.OneHotOp, i, b.ints(4), *ends, axis=axis)

    return graph(body, ints(2, 3))


def power(exponent):
    return ranged(graph(lambda b, v: b.op(tfl.PowOp, v, b.constant(exponent)), x(16)), 0, 50)


def top(k, element="float32"):
    return one(tfl.TopKV2Op, x(2, 3, 8, of=element), k, element=[element, "int32"])


def curve(kind, result=OTHER, size=256, **options):
    return one(
        kind,
        x(size, of=quantized(0.03, -128 if kind is tfl.SqrtOp else 9)),
        **options,
        element=result,
    )


CURES = {
    "halves-are-floats": {"a matrix": lambda: widened("float16", 20, 30)},
    "sparse-weights-are-dense": {"a diagonal": lambda: ranged(diagonal())},
    "sparse-weights-are-nearly-dense": {"a diagonal": diagonal},
    "narrow-weights-are-bytes": {
        "a scale for each row": lambda: layer(FC, x(2, 8, of=Q), NARROW_BY_ROW, (4, 8))
    },
    "factor-is-widened": {
        "computed": lambda: one(tfl.BatchMatMulOp, x(2, 4, of=WIDE), x(4, 3, of=quantized(0.001)))
    },
    "scales-are-product": {
        "by row": lambda: widened(BY_ROW, 4, 128),
        "unsigned": lambda: widened(quantized([0.1, 0.2], 99, signed=False, axis=1), 256, 2),
        "int4": lambda: widened(NARROW, 4, 128),
        "computed": lambda: one(tfl.DequantizeOp, x(4, 3, of=BY_ROW), element="float32"),
    },
    "rows-are-scaled-after-lookup": {
        "by row": lambda: lookup(BY_ROW, 4, 8),
        "int4": lambda: lookup(NARROW, 4, 8),
        "in blocks": lambda: lookup(in_blocks(4, 64), 4, 64),
    },
    "hybrid-layer-is-float": {
        "one scale": lambda: layer(FC, x(2, 8), quantized(0.01), (4, 8)),
        "in pieces": lambda: layer(
            FC, x(1, 3, 512), quantized(0.01), (70, 512), keep_num_dims=True
        ),
        "in blocks": lambda: layer(FC, x(2, 64), in_blocks(4, 64), (4, 64)),
        "by channel": lambda: layer(
            tfl.Conv2DOp, x(1, 4, 4, 8), BY_ROW, (4, 3, 3, 8), fused_activation_function="RELU"
        ),
        "depthwise": lambda: layer(
            tfl.DepthwiseConv2DOp, x(1, 4, 4, 2), quantized([0.01, 0.03], axis=3), (1, 3, 3, 2)
        ),
    },
    "detections-are-of-floats": {"uint8": lambda: detector(UNSIGNED)},
    "unsigned-op-is-signed": {
        **{
            kind.name: lambda kind=kind: form(kind, UNSIGNED)
            for kind in (
                *(tfl.PadOp, tfl.ConcatenationOp, tfl.MaxPool2DOp, tfl.ArgMaxOp, tfl.LessOp),
                *(tfl.SplitOp, tfl.ResizeNearestNeighborOp, tfl.MaximumOp, tfl.Relu6Op),
            )
        },
        "quantize": lambda: one(tfl.QuantizeOp, x(19), element=UNSIGNED),
    },
    "unsigned-op-is-nearly-signed": {
        kind.name: lambda kind=kind: form(kind, UNSIGNED)
        for kind in (tfl.AddOp, tfl.MulOp, tfl.SoftmaxOp, tfl.AveragePool2DOp, tfl.MeanOp)
    },
    "parts-are-requantized": {
        "uint8": lambda: one(
            tfl.ConcatenationOp, x(8, of=UNSIGNED), x(8, of=quantized(0.01, 3, signed=False))
        )
    },
    "unsigned-layer-is-nearly-signed": {
        "dense": lambda: unsigned_layer(FC, (5, 8)),
        "convolution": lambda: unsigned_layer(tfl.Conv2DOp, (5, 3, 3, 8), padding="SAME"),
        "depthwise": lambda: unsigned_layer(tfl.DepthwiseConv2DOp, (1, 3, 3, 8), padding="SAME"),
        "transposed": lambda: unsigned_layer(tfl.TransposeConvOp, (5, 2, 2, 8), padding="SAME"),
    },
    "gelu-is-arithmetic": {
        "exact": lambda: one(tfl.GeluOp, x(64)),
        "approximate": lambda: one(tfl.GeluOp, x(64), approximate=True),
    },
    "curve-is-lookup": {
        **{
            kind.name: lambda kind=kind: curve(kind)
            for kind in (tfl.GeluOp, tfl.ExpOp, tfl.LogOp, tfl.SqrtOp, tfl.TanhOp)
        },
        "in pieces": lambda: curve(tfl.GeluOp, size=9001, approximate=True),
    },
    "clamp-is-maximum-and-minimum": {
        "floats": lambda: one(tfl.Relu1Op, x(16)),
        "to another scale": lambda: curve(tfl.Relu6Op),
        "at one scale": lambda: curve(tfl.Relu0To1Op, None),
    },
    "sign-is-comparisons": {
        "floats": lambda: one(tfl.SignOp, x(16)),
        "integers": lambda: one(tfl.SignOp, ints(16)),
    },
    "power-is-exponential": {"a root": lambda: power(0.3), "a reciprocal": lambda: power(-1.5)},
    "top-k-is-repeated-arg-max": {"floats": lambda: top(3), "all of int8": lambda: top(8, Q)},
    "negative-is-difference": {
        "neg": lambda: one(tfl.NegOp, ints(16)),
        "abs": lambda: one(tfl.AbsOp, ints(16)),
    },
    "floor-division-is-division": {
        "a quotient": lambda: one(tfl.FloorDivOp, ints(8, 4), [3, -3, 7, -(2**31)]),
        "a remainder": lambda: one(tfl.FloorModOp, ints(8, 4), [3, -3, 2**31 - 1, -7]),
        "by a positive number": lambda: one(tfl.FloorModOp, ints(32), 5),
    },
    "choice-is-arithmetic": {
        "integers": lambda: form(tfl.SelectV2Op, "int32"),
        "booleans": lambda: form(tfl.SelectV2Op, "bool"),
    },
    "any-is-not-all-not": {"rows": lambda: one(tfl.ReduceAnyOp, x(8, 2, of="bool"), [1])},
    "product-is-multiplications": {
        "two axes": lambda: ranged(one(tfl.ReduceProdOp, x(2, 3, 2), [0, -1], keep_dims=True)),
        "integers": lambda: one(tfl.ReduceProdOp, ints(4, 3), [1]),
    },
    "one-hot-is-comparison": {"last": lambda: one_hot(-1), "first": lambda: one_hot(0, "int32")},
    "axes-count-from-the-front": {"a matrix": lambda: one(tfl.TransposeOp, x(2, 3), [-1, 0])},
    "integers-are-carried-as-floats": {
        "int16": lambda: form(tfl.GatherOp, WIDE),
        "a comparison": lambda: form(tfl.GreaterOp, WIDE),
        "booleans": lambda: form(tfl.TransposeOp, "bool"),
        "pixels": lambda: form(tfl.SliceOp, "uint8"),
        "a sum": lambda: counted(tfl.SumOp, [1]),
        "a place": lambda: counted(tfl.ArgMaxOp, 1, element="int32", output_type="INT32"),
    },
    "integers-are-carried-in-halves": {
        kind.name: lambda kind=kind: form(kind, "int32")
        for kind in (tfl.TransposeOp, tfl.GatherOp, tfl.MirrorPadOp)
    },
    "reals-are-carried-as-floats": {
        "a resize": lambda: form(tfl.ResizeBilinearOp, WIDE),
        "a curve": lambda: one(tfl.GeluOp, x(64, of=WIDE)),
    },
    "cast-of-bytes-is-dequantize": {
        kind: lambda kind=kind: one(tfl.CastOp, x(64, of="uint8"), element=kind)
        for kind in ("float32", "int8", "bool")
    },
    "cast-to-bytes-is-quantize": {
        kind: lambda kind=kind: one(tfl.CastOp, x(64, of=kind), element="uint8")
        for kind in ("float32", "int32")
    },
}
CASES = {f"{rule}: {name}": (rule, make) for rule, x in CURES.items() for name, make in x.items()}
