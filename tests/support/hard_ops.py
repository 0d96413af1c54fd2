"""Uses of each op, for tests that run it on hard values."""

from dataclasses import dataclass

from support.graphs import noise, quantized, tensor
from xtac.dialects import tfl

ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


@dataclass(frozen=True)
class Use:
    name: str
    body: object
    types: tuple


USES = []


def use(op, *operands, **options):
    """An operand is the type of an input, a function of the builder, or a constant."""
    is_input = [hasattr(one, "element_type") for one in operands]

    def body(b, *inputs):
        inputs = iter(inputs)
        values = [
            next(inputs) if given else one(b) if callable(one) else b.constant(one)
            for one, given in zip(operands, is_input, strict=True)
        ]
        return b.ops(op, *values, **options)

    types = tuple(one for one, given in zip(operands, is_input, strict=True) if given)
    USES.append(Use(f"{op.name[4:]}-{len(USES)}", body, types))


def weights(*shape, of="float32"):
    return noise(shape, of)


def bytes_of(*shape, scale=0.01, axis=None):
    return lambda b: b.constant(noise(shape, "int8").clip(-127), quantized(scale, axis=axis))


def dequantized(make):
    return lambda b: b.dequantize(make(b))


# 19 elements fill two vectors, and leave a tail.
ROWS, ROW, ONE, IMAGE = tensor(3, 19), tensor(19), tensor(), tensor(1, 4, 3, 19)
INTEGERS = [tensor(3, 19, of=kind) for kind in ("int32", "int64", "int16")]
INTS, LONGS, SHORTS = INTEGERS
UNSIGNED = quantized(0.01, signed=False)
BOOLS, COMPLEX = tensor(3, 19, of="bool"), tensor(3, 19, of="complex64")
STEPS, BYTE_IMAGE = tensor(3, 19, of=quantized(0.07, 5)), tensor(1, 4, 3, 19, of=quantized(0.07, 5))

for op in (
    *(tfl.AbsOp, tfl.CeilOp, tfl.CosOp, tfl.EluOp, tfl.ExpOp, tfl.FloorOp, tfl.HardSwishOp),
    *(tfl.LogOp, tfl.LogisticOp, tfl.NegOp, tfl.ReluOp, tfl.Relu0To1Op, tfl.Relu1Op, tfl.Relu6Op),
    *(tfl.RoundOp, tfl.RsqrtOp, tfl.SignOp, tfl.SinOp, tfl.SqrtOp, tfl.SquareOp, tfl.TanhOp),
    *(tfl.GeluOp, tfl.ZerosLikeOp, tfl.SoftmaxOp, tfl.LogSoftmaxOp, tfl.L2NormalizationOp),
):
    use(op, ROWS)
use(tfl.GeluOp, ROWS, approximate=True)
use(tfl.SoftmaxOp, ROWS, beta=0.25)
for alpha in (0.2, 0.0, -3.0):
    use(tfl.LeakyReluOp, ROWS, alpha=alpha)
for op in (tfl.AbsOp, tfl.NegOp, tfl.SignOp):
    use(op, INTS)
use(tfl.NegOp, LONGS)
use(tfl.BucketizeOp, ROWS, boundaries=(-0.5, 0.25), element="int32")
use(tfl.FakeQuantOp, ROWS, min=-0.3, max=0.8, num_bits=4)
for op in (tfl.RealOp, tfl.ImagOp, tfl.ComplexAbsOp):
    use(op, COMPLEX, element="float32")
for source in (ROWS, INTS, LONGS, BOOLS):
    for kind in ("float32", "float16", "int32", "int64", "int8", "uint8", "bool", "complex64"):
        use(tfl.CastOp, source, element=kind)
use(tfl.CastOp, COMPLEX, element="float32")
use(tfl.CastOp, STEPS, element="int32")

for op in (tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.DivOp):
    for function in ACTIVATIONS:
        use(op, ROWS, ROWS, fused_activation_function=function)
    use(op, ROWS, ONE)
    use(op, tensor(3, 1), ROW)
    for type in INTEGERS[: {tfl.DivOp: 1, tfl.SubOp: 2}.get(op, 3)]:
        use(op, type, type)
        use(op, type, type, fused_activation_function="RELU6")
for op in (
    *(tfl.MaximumOp, tfl.MinimumOp, tfl.FloorDivOp, tfl.FloorModOp, tfl.PowOp),
    *(tfl.SquaredDifferenceOp, tfl.AddNOp, tfl.EqualOp, tfl.NotEqualOp, tfl.LessOp),
    *(tfl.LessEqualOp, tfl.GreaterOp, tfl.GreaterEqualOp),
):
    use(op, ROWS, ROWS)
    use(op, INTS, INTS)
for op in (tfl.MaximumOp, tfl.MinimumOp, tfl.PowOp, tfl.FloorModOp):
    use(op, ROWS, ONE)
    use(op, ONE, ROWS)
for exponent in (2.0, 3.0, 2.000009, 0.5, -1.0, 0.0):
    use(tfl.PowOp, ROWS, exponent)
use(tfl.FloorModOp, LONGS, LONGS)
use(tfl.AddNOp, ROWS, ROWS, ROWS)
use(tfl.Atan2Op, ROWS, ROWS)
use(tfl.PReluOp, ROWS, ROW)
for op in (tfl.BitwiseXorOp, tfl.RightShiftOp):
    use(op, INTS, INTS)
for op in (tfl.LogicalAndOp, tfl.LogicalOrOp):
    use(op, BOOLS, BOOLS)
use(tfl.LogicalNotOp, BOOLS)
for op in (tfl.SelectOp, tfl.SelectV2Op):
    use(op, BOOLS, ROWS, ROWS)

for axes in ([0], [1], [0, 1]):
    for op in (tfl.SumOp, tfl.MeanOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ReduceProdOp):
        use(op, ROWS, axes)
        use(op, INTS, axes)
    use(tfl.ReduceAllOp, BOOLS, axes)
    use(tfl.ReduceAnyOp, BOOLS, axes)
for type in (ROWS, INTS):
    for axis in (0, 1):
        use(tfl.ArgMaxOp, type, axis, element="int64")
        use(tfl.ArgMinOp, type, axis, element="int32")
        use(tfl.CumsumOp, type, axis, exclusive=bool(axis))
    use(tfl.TopKV2Op, type, 4, element=[type.element_type, "int32"])
    use(tfl.SegmentSumOp, type, [0, 0, 1])
    for op in (tfl.UnsortedSegmentSumOp, tfl.UnsortedSegmentMaxOp, tfl.UnsortedSegmentMinOp):
        use(op, type, [2, 0, 2], 4)
    use(tfl.ScatterNdOp, [[2], [0], [2]], type, [4, 19])

for function in ("NONE", "RELU", "RELU6"):
    fused = {"fused_activation_function": function}
    use(tfl.FullyConnectedOp, ROWS, weights(11, 19), weights(11), **fused)
    use(tfl.Conv2DOp, IMAGE, weights(11, 2, 2, 19), weights(11), padding="SAME", **fused)
    use(tfl.DepthwiseConv2DOp, IMAGE, abs(weights(1, 2, 2, 19)), weights(19), **fused)
    use(
        tfl.TransposeConvOp,
        [1, 8, 6, 2],
        abs(weights(2, 3, 3, 19)),
        IMAGE,
        weights(2),
        stride_h=2,
        stride_w=2,
        padding="SAME",
        **fused,
    )
    use(tfl.Conv3DOp, tensor(1, 2, 2, 3, 4), weights(2, 1, 2, 4, 3), weights(3), **fused)
    for op in (tfl.AveragePool2DOp, tfl.MaxPool2DOp, tfl.L2Pool2DOp):
        use(op, IMAGE, filter_height=3, filter_width=2, padding="SAME", **fused)
    use(tfl.AddOp, STEPS, STEPS, **fused)
    use(tfl.MaxPool2DOp, BYTE_IMAGE, filter_height=2, filter_width=2, **fused)
    use(tfl.FullyConnectedOp, STEPS, bytes_of(11, 19), **fused)
use(tfl.Conv2DOp, IMAGE, abs(weights(3, 2, 2, 19)), weights(3), padding="VALID")
use(tfl.Conv2DOp, IMAGE, tensor(3, 1, 1, 19), tensor(3))
use(tfl.FullyConnectedOp, ROWS, tensor(2, 19))
use(tfl.FullyConnectedOp, ROWS, abs(weights(2, 19)), tensor(2))
use(tfl.FullyConnectedOp, ROWS, dequantized(lambda b: b.constant(weights(4, 19, of="float16"))))
use(tfl.FullyConnectedOp, ROWS, dequantized(bytes_of(2, 19, scale=[0.1, 0.003], axis=0)))
for asymmetric in (False, True):
    use(tfl.FullyConnectedOp, ROWS, bytes_of(4, 19), asymmetric_quantize_inputs=asymmetric)
use(tfl.FullyConnectedOp, ROWS, lambda b: b.constant(noise((4, 19), "uint8"), UNSIGNED))
use(tfl.BatchMatMulOp, ROWS, ROWS, adj_y=True)
use(tfl.BatchMatMulOp, ROWS, weights(19, 4))
use(tfl.BatchMatMulOp, ROWS, weights(2, 4, 19), adj_y=True)
use(tfl.RFFT2dOp, ROWS, [2, 16], element="complex64")
for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    use(tfl.ResizeBilinearOp, IMAGE, [7, 6], **flags)
use(tfl.ResizeBilinearOp, IMAGE, [8, 6])
use(tfl.ResizeNearestNeighborOp, IMAGE, [7, 6])

for type in (ROWS, STEPS):
    use(tfl.PadOp, type, [[1, 0], [0, 2]])
    use(tfl.MirrorPadOp, type, [[1, 0], [0, 2]])
    use(tfl.ConcatenationOp, type, type, axis=1)
    use(tfl.SplitOp, 0, type, num_splits=3)
    use(tfl.GatherOp, type, [2, 0])
use(tfl.PadV2Op, ROWS, [[1, 0], [0, 2]], ONE)
use(tfl.PackOp, ROWS, ROWS, values_count=2)
use(tfl.DilateOp, ROWS, [2, 1], ONE)
use(tfl.SpaceToBatchNdOp, IMAGE, [2, 2], [[0, 0], [1, 0]])
use(tfl.DynamicUpdateSliceOp, ROWS, tensor(1, 2), [1, 1])
use(tfl.MatrixDiagOp, ROW)
use(tfl.MatrixSetDiagOp, ROWS, tensor(3))
use(tfl.FillOp, [2], ONE)
use(tfl.OneHotOp, [1, 3], 4, ONE, ONE)
use(tfl.SparseToDenseOp, [[0, 1], [2, 0]], [3, 2], tensor(2), ONE)
use(tfl.EmbeddingLookupOp, [2, 0], ROWS)
use(tfl.EmbeddingLookupOp, [2, 0], tensor(3, 19, of=quantized(0.07)), element="float32")
use(tfl.EmbeddingLookupOp, [2, 0], tensor(3, 19, of=UNSIGNED), element="float32")
use(tfl.WhereOp, BOOLS, element="int64")
use(tfl.UniqueOp, tensor(19, of="int32"), element=["int32", "int32"])
use(tfl.ShapeOp, ROWS, element="int32")
use(tfl.RankOp, ROWS, element="int32")

for element in (quantized(0.1, 3), quantized(0.02, 99, signed=False), quantized(1e-3, bits=16)):
    use(tfl.QuantizeOp, ROWS, element=element)
    use(tfl.QuantizeOp, STEPS, element=element)
for scale in (0.03, 0.14, 0.23, 1.0):
    use(tfl.QuantizeOp, tensor(7, of=quantized(0.07, 5)), element=quantized(scale, -9))
use(tfl.DequantizeOp, STEPS, element="float32")
use(tfl.DequantizeOp, tensor(3, 19, of="float16"), element="float32")
for op in (tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op):
    use(op, STEPS, element=quantized(0.09, -3))
for op in (tfl.MaximumOp, tfl.MinimumOp):
    use(op, STEPS, STEPS)
    use(op, STEPS, tensor(3, 19, of=quantized(0.5, -40)))
use(tfl.ReduceMaxOp, STEPS, [1])
use(tfl.LessOp, STEPS, STEPS)

IDIOMS = {}
"""Formulas in which one tensor reaches an op by two ways."""


def idiom(function):
    IDIOMS[function.__name__] = Use(function.__name__, lambda b, x: [function(b, x)], (ROWS,))
    return function


def along_rows(b, op, x):
    return b.op(op, x, b.ints([1]), keep_dims=True)


@idiom
def squared(b, x):
    return b.op(tfl.MulOp, x, x)


@idiom
def swish(b, x):
    return b.op(tfl.MulOp, b.op(tfl.LogisticOp, x), x)


@idiom
def shallow_swish(b, x):
    return b.op(tfl.MulOp, x, b.op(tfl.LogisticOp, b.op(tfl.MulOp, x, b.constant(0.25))))


@idiom
def hard_swish(b, x):
    gate = b.op(tfl.AddOp, x, b.constant(3.0), fused_activation_function="RELU6")
    return b.op(tfl.MulOp, x, b.op(tfl.MulOp, gate, b.constant(1 / 6)))


@idiom
def below_maximum(b, x):
    return b.op(tfl.SubOp, x, along_rows(b, tfl.ReduceMaxOp, x))


@idiom
def share(b, x):
    return b.op(tfl.DivOp, x, along_rows(b, tfl.SumOp, x))


@idiom
def softmax(b, x):
    return share(b, b.op(tfl.ExpOp, below_maximum(b, x)))


@idiom
def rms_norm(b, x):
    mean = b.op(tfl.DivOp, b.op(tfl.SumOp, squared(b, x), b.ints([1])), b.constant(19.0))
    padded = b.reshape(b.op(tfl.AddOp, mean, b.constant(1e-6)), (3, 1))
    return b.op(tfl.MulOp, x, b.op(tfl.RsqrtOp, padded))


@idiom
def layer_norm(b, x):
    mean = along_rows(b, tfl.MeanOp, x)
    variance = along_rows(b, tfl.MeanOp, b.op(tfl.SquaredDifferenceOp, x, mean))
    root = b.op(tfl.SqrtOp, b.op(tfl.AddOp, variance, b.constant(1e-12)))
    return b.op(tfl.DivOp, b.op(tfl.SubOp, x, mean), root)


def below(b, x, limit):
    return b.op(tfl.LessOp, x, b.constant(limit))


@idiom
def masked_index(b, x):
    whole = b.op(tfl.FloorOp, x)
    inside = b.op(tfl.LogicalAndOp, below(b, whole, 140.0), below(b, b.op(tfl.AbsOp, x), 1e9))
    inside = b.op(tfl.LogicalAndOp, inside, b.op(tfl.LogicalNotOp, below(b, whole, 0.0)))
    return b.op(
        tfl.SelectV2Op, inside, b.op(tfl.MulOp, b.cast(whole, "int32"), b.ints(5)), b.ints(-1)
    )


@idiom
def chosen_floor(b, x):
    return b.op(tfl.SelectV2Op, below(b, x, -0.5), b.constant(-0.5), b.op(tfl.FloorOp, x))


@idiom
def chosen_against_root(b, x):
    is_less = b.op(tfl.LessEqualOp, x, b.op(tfl.SqrtOp, b.op(tfl.NegOp, x)))
    return b.op(tfl.SelectOp, is_less, b.op(tfl.NegOp, x), x)
