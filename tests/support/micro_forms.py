"""A plain use of each op that TFLite Micro has, for any element type and, where it fits, rank."""

from support.gpu_cases import c, graph, one, x
from support.graphs import quantized
from xtac.dialects import tfl

ELEMENTS = {
    **{kind: kind for kind in ("float32", "float16", "bool")},
    **{kind: kind for kind in ("int8", "uint8", "int16", "int32", "int64")},
    "q8": quantized(0.02, 3),
    "qu8": quantized(0.02, 131, signed=False),
    "q16": quantized(2**-12, 0, 16),
}
_UNARY = """Abs Ceil Cos Elu Exp Floor HardSwish Log LogicalNot Neg Relu Relu6 Round Sin Square
    ZerosLike"""
_BINARY = """Add Sub Mul Maximum Minimum SquaredDifference Equal NotEqual Less LessEqual Greater
    GreaterEqual LogicalAnd LogicalOr PRelu"""
_SCALES = {
    tfl.LogisticOp: (2**-8, -128),
    tfl.SoftmaxOp: (2**-8, -128),
    tfl.TanhOp: (2**-7, 0),
    tfl.L2NormalizationOp: (2**-7, 0),
    tfl.LogSoftmaxOp: (2**-4, 127),
}
_WINDOW = {"padding": "SAME", "filter_height": 2, "filter_width": 2}


def _kinds(names):
    return [getattr(tfl, f"{name}Op") for name in names.split()]


def _scaled(kind, e):
    """Return the element type that a curve's quantized kernel makes."""
    if isinstance(e, str):
        return e
    storage, (scale, zero) = e.data.storage, _SCALES[kind]
    if storage.bits == 16:
        return quantized(2**-15, 0, 16)
    return quantized(scale, zero + 128 * (not storage.signed), signed=storage.signed)


def layer(kind, e, weights=None, **options):
    """The weights and the bias suit `e`, unless `weights` gives their element type."""
    is_plain = isinstance(e, str)
    is_wide = not is_plain and e.data.storage.bits == 16
    weights = weights or (e if is_plain else quantized(0.01, signed=e.data.storage.signed))
    bias = e if is_plain else quantized(e.data.scales[0] * 0.01, 0, 64 if is_wide else 32)
    if kind is tfl.FullyConnectedOp:
        return one(kind, x(2, 4, of=e), c(4, 4, of=weights), c(4, of=bias), **options)
    image, taps = x(1, 3, 3, 4, of=e), c(1 if kind is tfl.DepthwiseConv2DOp else 4, 2, 2, 4)
    taps.of = weights
    operands = ([1, 3, 3, 4], taps, image) if kind is tfl.TransposeConvOp else (image, taps)
    return one(kind, *operands, c(4, of=bias), padding="SAME", **options)


def forms(e, rank=4):
    """Return what makes a model of one op, by its class. An op with two operands broadcasts."""
    shape = (2, 1, 3, 2, 2, 3, 4)[-rank:]
    v, row, zeros, last = x(*shape, of=e), x(4, of=e), [0] * rank, rank - 1
    image, scalar, ends = x(1, 2, 2, 4, of=e), x(of=e), [[0, 0]] * last + [[1, 2]]
    index, plain = x(3, of="int32"), e if isinstance(e, str) else None

    def positive(kind):
        return lambda: graph(lambda b, v: b.op(kind, b.real_constant([1, 2], v)), v)

    def of(kind, *operands, **options):
        return {kind: lambda: one(kind, *operands, **options)}

    made = [
        *(of(kind, v) for kind in _kinds(_UNARY)),
        *(of(kind, v, row) for kind in _kinds(_BINARY)),
        *(of(kind, v, c(4, of=e)) for kind in _kinds("Div FloorDiv FloorMod")),
        *(of(kind, v, element=_scaled(kind, e)) for kind in _SCALES),
        *({kind: positive(kind)} for kind in _kinds("Sqrt Rsqrt")),
        *(of(k, v, [last]) for k in _kinds("Mean Sum ReduceMax ReduceMin ReduceAll ReverseV2")),
        *(of(k, v, last, element="int32", output_type="INT32") for k in _kinds("ArgMax ArgMin")),
        *(of(kind, image, **_WINDOW) for kind in _kinds("AveragePool2D MaxPool2D L2Pool2D")),
        *(of(kind, image, block_size=2) for kind in _kinds("DepthToSpace SpaceToDepth")),
        *(of(kind, image, [4, 4]) for kind in _kinds("ResizeBilinear ResizeNearestNeighbor")),
        *(
            {kind: lambda kind=kind: layer(kind, e)}
            for kind in _kinds("Conv2D DepthwiseConv2D TransposeConv FullyConnected")
        ),
        of(tfl.AddNOp, v, v),
        of(tfl.BatchMatMulOp, v, v, adj_y=True),
        of(tfl.BatchToSpaceNdOp, x(4, 1, 1, 2, of=e), [2, 2], [[0, 0], [0, 0]]),
        of(tfl.SpaceToBatchNdOp, image, [2, 2], [[0, 0], [0, 0]]),
        of(tfl.BroadcastToOp, row, list(shape)),
        of(tfl.CastOp, v, element="int32" if plain == "float32" else "float32"),
        of(tfl.ConcatenationOp, v, v, axis=last),
        of(tfl.CumsumOp, v, last),
        of(tfl.DequantizeOp, v, element="float32"),
        of(tfl.QuantizeOp, v, element=quantized(0.03, 1)),
        of(tfl.DynamicUpdateSliceOp, v, x(*shape[:-1], 2, of=e), x(rank, of="int32")),
        of(tfl.EmbeddingLookupOp, index, v),
        of(tfl.ExpandDimsOp, x(*shape[1:], of=e), 0),
        of(tfl.FillOp, list(shape), scalar),
        of(tfl.GatherOp, v, index, axis=last),
        of(tfl.GatherNdOp, v, [[0], [0]]),
        of(tfl.LeakyReluOp, v, alpha=0.25),
        of(tfl.MirrorPadOp, v, ends),
        of(tfl.PackOp, *[x(*shape[1:], of=e)] * 2, values_count=2),
        of(tfl.PadOp, v, ends),
        of(tfl.PadV2Op, v, ends, c(of=e)),
        of(tfl.ReshapeOp, v, [-1]),
        of(tfl.SelectV2Op, x(4, of="bool"), v, v),
        of(tfl.ShapeOp, v, element="int32", out_type="INT32"),
        of(tfl.SliceOp, v, zeros, [*shape[:-1], 2]),
        of(tfl.SplitOp, last, v, num_splits=2),
        of(tfl.SplitVOp, v, [1, 3], last, num_splits=2),
        of(tfl.SqueezeOp, x(1, *shape[1:], of=e), squeeze_dims=[0]),
        of(tfl.StridedSliceOp, v, zeros, list(shape), [2] * rank),
        of(tfl.TransposeOp, v, list(range(rank))[::-1]),
        of(tfl.UnpackOp, v, num=4, axis=last),
    ]
    return {kind: make for form in made for kind, make in form.items()}
