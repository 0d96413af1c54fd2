"""For each rule of the micro target, a small model that breaks it and one that keeps it."""

import numpy as np
from xdsl.dialects.builtin import IntegerAttr

from support import recurrent
from support.gpu_cases import c, composite, graph, one, x
from support.graphs import build, quantized, tensor
from support.micro_forms import ELEMENTS, forms, layer
from support.xnnpack_cases import sparse
from xtac.dialects import tfl
from xtac.dialects.constants import WEIGHTS_OUTSIDE

Q, UNSIGNED, WIDE = (ELEMENTS[name] for name in ("q8", "qu8", "q16"))
OTHER = quantized(0.05, -7)
BY_ROW = quantized([0.01, 0.02, 0.03, 0.04], axis=0)
NARROW, NARROW_BY_ROW = quantized(0.01, bits=4), quantized([0.01, 0.02, 0.03, 0.04], 0, 4, axis=0)
LSTM = tfl.UnidirectionalSequenceLSTMOp


def pair(make, broken, kept):
    return make(broken), make(kept)


def form(kind, element="float32", rank=4):
    return forms(element, rank)[kind]()


def widened(element, shape=(4, 4)):
    def body(b, v):
        stored = b.constant(np.arange(np.prod(shape)).reshape(shape) % 7, element)
        return b.op(tfl.AddOp, v, b.dequantize(stored))

    return build(body, tensor(*shape))


def outside(is_outside):
    module = one(tfl.AddOp, x(64), c(64))
    if is_outside:
        module.attributes[WEIGHTS_OUTSIDE] = IntegerAttr.from_bool(True)
    return module


def longs(b, values):
    return b.constant(np.array(values, np.int64))


def resized(b, v, like):
    size = b.op(tfl.ShapeOp, like, element="int32", out_type="INT32")
    return b.op(tfl.ResizeNearestNeighborOp, v, size, shape=(1, 4, 6, 2))


def with_result(shape):
    def body(b, v):
        return b.op(tfl.ReshapeOp, b.op(tfl.AbsOp, v), b.ints([-1, 4]), shape=shape)

    return build(body, tensor(-1, 8))


def length_of(array):
    return build(lambda b: b.op(tfl.ShapeOp, b.constant(array), element="int32", out_type="INT32"))


def strided(**options):
    return one(tfl.StridedSliceOp, x(4, 6), [1, 1], [2, 3], [1, 1], **options)


def cases():
    def summed(activation):
        ints = x(32, of="int32")
        return one(tfl.AddOp, ints, [-1] * 32, fused_activation_function=activation)

    def looked_up(table):
        return one(tfl.EmbeddingLookupOp, x(8, of="int32"), c(4, 8, of=table), element="float32")

    def dense(b, v, make):
        return b.op(tfl.FullyConnectedOp, v, make(b))

    def deep(n):
        return one(tfl.GatherNdOp, x(*[2] * 6), x(3, n, of="int32"))

    def factors(element):
        return one(tfl.BatchMatMulOp, x(2, 4, of=WIDE), c(4, 4, of=element))

    def multiplied(multiplier):
        operands = x(1, 3, 3, 2), c(1, 2, 2, 4), c(4)
        return one(tfl.DepthwiseConv2DOp, *operands, depth_multiplier=multiplier)

    fc, plain = tfl.FullyConnectedOp, form(tfl.AbsOp)
    return {
        "has_a_kernel": (composite("odml.rms_norm"), plain),
        "elements_have_a_size": pair(length_of, np.array([b"a", b"b"], object), np.ones(2, bool)),
        "reads_no_halves": pair(widened, "float16", Q),
        "data_has_a_kernel": pair(lambda e: form(tfl.GatherOp, e), WIDE, Q),
        "weights_suit_the_data": pair(lambda e: layer(fc, Q, e), NARROW_BY_ROW, NARROW),
        "layer_keeps_its_type": pair(factors, quantized(0.01), WIDE),
        "weights_are_symmetric": pair(lambda e: layer(fc, Q, e), quantized(0.01, 5), BY_ROW),
        "slopes_are_narrow": pair(
            lambda e: one(tfl.PReluOp, x(4, of=WIDE), c(4, of=e)), WIDE, quantized(0.01)
        ),
        "narrow_sums_are_quantized": pair(lambda e: form(tfl.AddOp, e), "int16", WIDE),
        "conversion_exists": pair(lambda e: one(tfl.QuantizeOp, x(4), element=e), UNSIGNED, Q),
        "cast_makes_a_number": pair(lambda e: one(tfl.CastOp, x(4), element=e), "bool", "int16"),
        "counts_in_int32": pair(
            lambda e: one(tfl.ArgMaxOp, x(2, 4), 1, element=e, output_type=e.upper()),
            *("int64", "int32"),
        ),
        "indexes_in_int32": pair(lambda e: one(tfl.GatherOp, x(4), x(3, of=e)), "int64", "int32"),
        "index_is_short": pair(deep, 6, 5),
        "sizes_are_constant": (graph(resized, x(1, 2, 3, 2), x(4, 6)), plain),
        "shapes_are_stored": pair(with_result, (-1, 4), (2, 4)),
        "rank_fits": pair(lambda rank: form(tfl.StridedSliceOp, rank=rank), 5, 4),
        "joins_few": pair(lambda n: one(tfl.ConcatenationOp, *[x(2)] * n), 11, 10),
        "has_no_activation": pair(
            lambda f: one(tfl.ConcatenationOp, x(2), x(2), fused_activation_function=f),
            *("RELU", "NONE"),
        ),
        "picks_at_one_scale": pair(
            lambda e: one(tfl.ConcatenationOp, x(4, of=Q), x(4, of=e)), OTHER, Q
        ),
        "ranges_are_plain": (strided(offset=True), strided(shrink_axis_mask=1)),
        "axes_count_up": pair(lambda p: one(tfl.TransposeOp, x(2, 3), p), [-1, 0], [1, 0]),
        "lstm_is_plain": pair(lambda f: recurrent.layer(LSTM, f), ["peephole"], []),
        "weights_are_inside": pair(outside, True, False),
        "weights_are_dense": pair(
            lambda make: build(lambda b, v: dense(b, v, make), tensor(2, 4)),
            *(sparse, lambda b: b.constant(np.eye(4), "float32")),
        ),
        "widens_by_one_scale": pair(looked_up, BY_ROW, quantized(0.01)),
        "multiplier_is_true": pair(multiplied, 1, 2),
        "integer_sum_is_plain": pair(summed, "RELU", "NONE"),
        "narrow_data_is_quantized": pair(lambda e: form(tfl.MulOp, e), "int16", WIDE),
        "is_not_in_16_bits": pair(lambda e: form(tfl.GreaterOp, e), WIDE, Q),
        "clamp_keeps_its_scale": pair(lambda e: one(tfl.Relu6Op, x(32, of=Q), element=e), OTHER, Q),
        "tanh_has_its_usual_scale": pair(
            lambda e: one(tfl.TanhOp, x(32, of=Q), element=e), OTHER, quantized(2**-7)
        ),
        "pads_with_stored_zero": pair(
            lambda e: form(tfl.SpaceToBatchNdOp, e), OTHER, quantized(0.02)
        ),
        "lstm_is_usual": pair(lambda w: recurrent.layer(LSTM, weights=w), "int8", "float32"),
    }
