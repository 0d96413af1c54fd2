"""For each rule of the micro target, a small model that breaks it and one that keeps it."""

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import IntegerAttr, StringAttr

from support import recurrent
from support.gpu_cases import c, composite, graph, one, x
from support.graphs import build, quantized, tensor
from support.micro_forms import ELEMENTS, forms, layer
from support.rules import REGISTRY
from support.xnnpack_cases import sparse
from xtac.compiler.driver.needs import Needs
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.dialects import tfl
from xtac.dialects.constants import WEIGHTS_OUTSIDE
from xtac.dialects.tensors import tensor_type
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.dialects.tfl.detection import POST_PROCESS

Q, UNSIGNED, WIDE = (ELEMENTS[name] for name in ("q8", "qu8", "q16"))
OTHER = quantized(0.05, -7)
BY_ROW = quantized([0.01, 0.02, 0.03, 0.04], axis=0)
NARROW, NARROW_BY_ROW = quantized(0.01, bits=4), quantized([0.01, 0.02, 0.03, 0.04], 0, 4, axis=0)
DETECTIONS = (1, 3, 4), (1, 3), (1, 3), (1,)
LSTM = tfl.UnidirectionalSequenceLSTMOp


def pair(make, broken, kept):
    return make(broken), make(kept)


def form(kind, element="float32", rank=4):
    return forms(element, rank)[kind]()


def in_batches(padded_rows, element):
    image = x(1, 4, 4, 2, of=element)
    return one(tfl.SpaceToBatchNdOp, image, [2, 2], [[0, padded_rows], [0, 0]])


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


def clamped_place(b, v):
    place = b.op(tfl.ArgMaxOp, v, b.ints(1), element="int64", output_type="INT64")
    return b.op(
        tfl.GatherOp, b.constant([1.0, 2.0]), b.op(tfl.MinimumOp, place, b.constant(1, "int64"))
    )


def joined(shape):
    return one(tfl.ConcatenationOp, x(-1, 4), c(1, 4), shapes=[shape])


def resized(b, v, like):
    size = b.op(tfl.ShapeOp, like, element="int32", out_type="INT32")
    return b.op(tfl.ResizeNearestNeighborOp, v, size, shape=(1, 4, 6, 2))


def with_result(shape):
    def body(b, v):
        return b.op(tfl.ReshapeOp, b.op(tfl.AbsOp, v), b.ints([-1, 4]), shape=shape)

    return build(body, tensor(-1, 8))


def length_of(array):
    return build(lambda b: b.op(tfl.ShapeOp, b.constant(array), element="int32", out_type="INT32"))


def detector(element, shapes=(None,) * 4):
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 10.0 for axis in "xyhw"}
    properties = {
        "custom_code": StringAttr(POST_PROCESS),
        "custom_option": ConstBytesAttr(bytes(flexbuffers.Dumps(options))),
    }

    def body(b, boxes, scores):
        anchors = b.real_constant(np.linspace(0.1, 2, 24).reshape(6, 4), boxes)
        types = [tensor_type("float32", shape) for shape in shapes]
        operands = boxes, scores, anchors
        op = tfl.CustomOp.create(operands=operands, result_types=types, properties=properties)
        return list(b.insert(op))

    return graph(body, x(1, 6, 4, of=element), x(1, 6, 3, of=element))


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
        "table_is_symmetric": pair(looked_up, quantized(0.01, 5), quantized(0.01)),
        "slopes_are_narrow": pair(
            lambda e: one(tfl.PReluOp, x(4, of=WIDE), c(4, of=e)), WIDE, quantized(0.01)
        ),
        "narrow_sums_are_quantized": pair(lambda e: form(tfl.AddOp, e), "int16", WIDE),
        "conversion_exists": pair(lambda e: one(tfl.QuantizeOp, x(4), element=e), UNSIGNED, Q),
        "cast_makes_a_number": pair(lambda e: one(tfl.CastOp, x(4), element=e), "uint8", "bool"),
        "counts_in_int32": pair(
            lambda e: one(tfl.ArgMaxOp, x(2, 4), 1, element=e, output_type=e.upper()),
            *("int64", "int32"),
        ),
        "indexes_in_int32": pair(lambda e: one(tfl.GatherOp, x(4), x(3, of=e)), "int64", "int32"),
        "index_is_short": pair(deep, 6, 5),
        "sizes_are_constant": (graph(resized, x(1, 2, 3, 2), x(4, 6)), plain),
        "reshape_keeps_its_size": pair(with_result, (-1, 4), (2, 4)),
        "detects_in_floats": pair(lambda e: detector(e, DETECTIONS), UNSIGNED, "float32"),
        "longs_are_given": (graph(clamped_place, x(2, 4)), form(tfl.MaximumOp, "int64")),
        "shapes_are_stored": pair(joined, (-1, 4), (2, 4)),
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
        "does_not_pad": pair(lambda rows: in_batches(rows, OTHER), 2, 0),
        "lstm_is_usual": pair(lambda w: recurrent.layer(LSTM, weights=w), "int8", "float32"),
    }


def fit(module, target="micro", **options):
    """Compile `module` in place, and return it."""
    pipeline, ctx = TacPipeline(target, needs=Needs.of(module), **options), REGISTRY.context()
    pipeline.manager(REGISTRY).run(ctx, module)
    assert not any("rolled back" in found.message for found in ctx.diagnostics), ctx.diagnostics
    return module
