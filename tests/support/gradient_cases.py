"""One or more uses of every op that has a gradient rule.

A case is a function of traced tensors, and a description of each of its inputs.
"""

import struct
from dataclasses import dataclass
from itertools import product

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    UnregisteredOp,
)

from xtac.compiler.tracing import Term, apply, constant
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE
from xtac.dialects.semantics import kernels
from xtac.dialects.tensors import dtype_kind, numpy_dtype, tensor_type
from xtac.dialects.tf import DECLARED
from xtac.dialects.tfl.attributes import ConstBytesAttr


@dataclass(frozen=True)
class Input:
    shape: tuple
    low: float = -1
    high: float = 1
    complex: bool = False

    def kind(self, bits):
        return f"complex{2 * bits}" if self.complex else f"float{bits}"

    def sample(self, rng, bits):
        real, imaginary = rng.uniform(self.low, self.high, (2, *self.shape))
        return np.asarray(real + 1j * imaginary if self.complex else real, self.kind(bits))


@dataclass(frozen=True)
class Case:
    name: str
    dialect: str
    function: object
    inputs: tuple


CASES = []


def x(*shape, low=-1, high=1):
    return Input(shape, low, high)


def positive(*shape):
    return Input(shape, 0.5, 2)


def z(*shape):
    return Input(shape, complex=True)


def add(dialect, name, function, inputs):
    CASES.append(Case(f"{dialect}.{name}-{len(CASES)}", dialect, function, tuple(inputs)))


def filled(operands, given):
    """Put the traced tensors in the places of the inputs."""
    given = iter(given)
    found = [next(given) if isinstance(one, Input) else one for one in operands]
    kind = next(one.kind for one in found if isinstance(one, Term))
    return [one(kind) if callable(one) else one for one in found]


def lite(op, *operands, **options):
    inputs = [one for one in operands if isinstance(one, Input)]
    name = op.name.partition(".")[2]
    add("tfl", name, lambda *given: apply(op, *filled(operands, given), **options), inputs)


def attribute(value):
    if isinstance(value, list):
        return ArrayAttr(map(attribute, value))
    if isinstance(value, bool):
        return BoolAttr.from_bool(value)
    if isinstance(value, str):
        return StringAttr(value)
    return IntegerAttr(value, 64) if isinstance(value, int) else FloatAttr(value, 32)


def tf_op(name, *operands, kind=None, results=1, **options):
    """Add a `tf` op. Running its kernel on ones gives the types of its results."""
    first = next(one for one in operands if isinstance(one, Term))
    graph = first.graph
    terms = [
        one
        if isinstance(one, Term)
        else graph.constant(one, "bool" if np.asarray(one).dtype == bool else "int32")
        for one in operands
    ]
    cls = DECLARED.get(f"tf.{name}") or UnregisteredOp.with_name(f"tf.{name}")
    parts = {
        "operands": [t.value for t in terms],
        "attributes": {k: attribute(v) for k, v in options.items()},
    }
    draft = cls.create(**parts, result_types=[tensor_type(kind or first.kind, None)] * results)
    known = [graph.known(t.value) for t in terms]
    arrays = [
        np.ones(t.shape, numpy_dtype(t.kind)) if a is None else a
        for t, a in zip(terms, known, strict=True)
    ]
    with np.errstate(all="ignore"):
        made = kernels[draft](draft, *arrays)
    draft.drop_all_references()
    types = [tensor_type(dtype_kind(array.dtype), array.shape) for array in made]
    terms = graph.insert(cls.create(**parts, result_types=types))
    return terms[0] if results == 1 else terms


def flow(names, *operands, taken=slice(None), **options):
    for name in names.split():

        def function(*given, name=name):
            made = tf_op(name, *filled(operands, given), **options)
            return made[taken] if isinstance(made, list) else made

        add("tf", name, function, [one for one in operands if isinstance(one, Input)])


def state(*shape):
    def make(kind):
        term = constant(np.zeros(shape), kind)
        term.value.owner.attributes[IS_VARIABLE] = UnitAttr()
        return term

    return make


MASK = np.array([[True, False, True], [False, False, True]])
WIDE = x(4, 5, low=-8, high=8)
ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1")

# Elementwise.
for op in (
    *(tfl.AbsOp, tfl.CosOp, tfl.SinOp, tfl.EluOp, tfl.ExpOp, tfl.HardSwishOp, tfl.LogisticOp),
    *(tfl.NegOp, tfl.ReluOp, tfl.Relu6Op, tfl.SquareOp, tfl.TanhOp, tfl.GeluOp),
):
    lite(op, WIDE)
for op in (tfl.Relu0To1Op, tfl.Relu1Op):
    lite(op, x(4, 5, low=-2, high=2))
for op in (tfl.LogOp, tfl.SqrtOp, tfl.RsqrtOp):
    lite(op, positive(2, 3))
lite(tfl.GeluOp, x(8, low=-0.02, high=0.02))
lite(tfl.GeluOp, x(4, 5, low=-3, high=3), approximate=True)
lite(tfl.LeakyReluOp, WIDE, alpha=0.3)
lite(tfl.CastOp, x(3))
for op in (tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.MaximumOp, tfl.MinimumOp, tfl.SquaredDifferenceOp):
    lite(op, x(2, 1, 3), x(4, 1))
for op, function in product((tfl.AddOp, tfl.MulOp, tfl.DivOp), ACTIVATIONS):
    lite(op, WIDE, positive(5), fused_activation_function=function)
lite(tfl.MulOp, x(2, 3), x())
lite(tfl.MaximumOp, x(2, 3, 2, 2, 3), x(3, 1, 1, 3))
lite(tfl.DivOp, x(2, 3), positive(2, 1))
lite(tfl.PowOp, positive(2, 3), x(3))
lite(tfl.Atan2Op, x(2, 3), positive(2, 3))
lite(tfl.FloorModOp, WIDE, positive(5))
lite(tfl.PReluOp, x(2, 3, 3, 4), x(1, 1, 4))
lite(tfl.AddNOp, x(2, 3), x(2, 3), x(2, 3))
lite(tfl.SelectV2Op, MASK, x(3), x(2, 1))
lite(tfl.SelectOp, MASK, x(2, 3), x(2, 3))
lite(tfl.SelectOp, MASK[:, 0], x(2, 3), x(2, 3))

flow("Abs Cos Sin Elu Selu Exp Expm1 Neg Relu Relu6 Sigmoid Softplus Softsign Square Tanh", WIDE)
flow("Acos Asin Atan Atanh Cosh Sinh Asinh Erf Erfc Tan Log1p", x(2, 3, low=-0.8, high=0.8))
flow("Identity Snapshot CheckNumerics EnsureShape LeakyRelu L2Loss Softmax LogSoftmax", x(2, 3))
flow("Log Sqrt Rsqrt Reciprocal Inv", positive(2, 3))
flow("Acosh", x(3, low=1.5, high=3))
flow("Add AddV2 Sub Mul MulNoNan Maximum Minimum SquaredDifference", x(2, 1, 3), x(4, 1))
flow("Div RealDiv DivNoNan Atan2 FloorMod Mod TruncateMod Xdivy Xlogy Xlog1py", WIDE, positive(5))
flow("Pow", positive(2, 3), x(3))
flow("AddN ReluGrad Relu6Grad SigmoidGrad TanhGrad", WIDE, WIDE)
flow("ClipByValue", WIDE, x(low=-3, high=-2), x(low=2, high=3))
flow("Select SelectV2", MASK, x(2, 3), x(2, 3))
flow("BiasAdd BiasAddV1", x(2, 3, 4), x(4))
flow("BiasAdd", x(2, 3, 4, 2), x(3), data_format="NCHW")
flow("BiasAddGrad", x(2, 3, 4, 2), data_format="NCHW")
flow("IdentityN", x(2), x(3), x(4), results=3, taken=slice(1, None))
flow("Conj Exp Tanh Square Neg Identity", z(2, 3))
flow("Mul AddV2 RealDiv", z(2, 3), z(3))
flow("Real Imag ComplexAbs Cast", z(2, 3), kind="float64")
flow("Cast", x(3), kind="complex128")
flow("Complex", x(2, 3), x(3), kind="complex128")

# Products and normalisations.
for first, second in product((False, True), repeat=2):
    a, b = (3, 2) if first else (2, 3), (4, 3) if second else (3, 4)
    lite(tfl.BatchMatMulOp, x(2, 1, *a), x(3, *b), adj_x=first, adj_y=second)
    lite(tfl.BatchMatMulOp, x(2, *a), x(*b), adj_x=first, adj_y=second)
    for of in (x, z):
        flow("MatMul", of(*a), of(*b), transpose_a=first, transpose_b=second)
        flow("BatchMatMulV2", of(2, 1, *a), of(3, *b), adj_x=first, adj_y=second)
flow("BatchMatMul BatchMatMulV3", x(2, 2, 3), x(2, 3, 4))
flow("Einsum", x(2, 3, 4), x(2, 4, 5), equation="bij,bjk->bki")
flow("Einsum", x(2, 3, 4), x(4, 5, 2), equation="...j,jkl->...k")
flow("Einsum", x(2, 3), equation="ij->j")
lite(tfl.FullyConnectedOp, x(2, 3, 4), x(5, 4), x(5), keep_num_dims=True)
lite(tfl.FullyConnectedOp, x(2, 3, 2), x(5, 6), None, fused_activation_function="RELU")
lite(tfl.SoftmaxOp, x(2, 3, 4), beta=0.5)
lite(tfl.LogSoftmaxOp, x(2, 4))
lite(tfl.L2NormalizationOp, x(2, 4))
lite(tfl.LocalResponseNormalizationOp, x(1, 2, 2, 6), radius=1, bias=1.0, alpha=0.5, beta=0.75)
flow("LRN", x(1, 2, 2, 6), depth_radius=1)
flow("SparseSoftmaxCrossEntropyWithLogits", x(3, 4), [1, 0, 3], results=2)
add(
    "tf",
    "SoftmaxCrossEntropyWithLogits",
    lambda a, b: tf_op("SoftmaxCrossEntropyWithLogits", a, b.softmax(), results=2),
    [x(3, 4), x(3, 4)],
)
for training in (False, True):
    statistics = (x(2, 3, 2, 3), x(3), x(3), x(3), positive(3))
    options = {"is_training": training, "taken": slice(1)}
    flow("FusedBatchNorm FusedBatchNormV2", *statistics, results=5, **options)
    flow("FusedBatchNormV3", *statistics, results=6, data_format="NCHW", **options)

# Layout.
lite(tfl.ReshapeOp, x(2, 3), [3, -1])
lite(tfl.ExpandDimsOp, x(2, 3), 1)
lite(tfl.SqueezeOp, x(1, 1))
lite(tfl.TransposeOp, x(2, 3, 4), [1, 2, 0])
lite(tfl.BroadcastToOp, x(3, 1), [2, 3, 4])
lite(tfl.FillOp, [2, 3], x())
lite(tfl.TileOp, x(2, 3, 1, 2), [2, 1, 3, 2])
lite(tfl.ReverseV2Op, x(2, 3, 4), [1])
lite(tfl.ReverseSequenceOp, x(2, 4, 2), [3, 2], seq_dim=1, batch_dim=0)
lite(tfl.PadOp, x(2, 3), [[1, 0], [2, 1]])
lite(tfl.PadV2Op, x(2, 3), [[1, 0], [2, 1]], x())
lite(tfl.DilateOp, x(2, 3), [2, 3], x())
for mode in ("REFLECT", "SYMMETRIC"):
    lite(tfl.MirrorPadOp, x(3, 4), [[2, 1], [0, 3]], mode=mode)
    flow("MirrorPad", x(3, 4), [[2, 1], [0, 3]], mode=mode)
lite(tfl.SpaceToDepthOp, x(1, 4, 2, 3), block_size=2)
lite(tfl.DepthToSpaceOp, x(1, 2, 1, 8), block_size=2)
lite(tfl.SpaceToBatchNdOp, x(2, 3, 5, 2), [2, 3], [[1, 0], [0, 1]])
lite(tfl.BatchToSpaceNdOp, x(6, 2, 2, 2), [2, 3], [[1, 0], [0, 1]])
lite(tfl.ConcatenationOp, x(2, 1), x(2, 3), x(2, 2), axis=-1)
lite(tfl.ConcatenationOp, x(2, 1, 2, 1, 2, 2), x(2, 1, 2, 3, 2, 2), axis=3)
lite(tfl.PackOp, x(2, 3), x(2, 3), values_count=2, axis=-2)
lite(tfl.UnpackOp, x(2, 3), num=3, axis=-1)
lite(tfl.SplitOp, 1, x(2, 6), num_splits=3)
lite(tfl.SplitVOp, x(2, 6), [1, -1, 2], -1, num_splits=3)
add("tfl", "split", lambda a: apply(tfl.SplitOp, 0, a, num_splits=3)[1], [x(6)])
flow("Reshape", x(2, 3), [3, -1])
flow("ExpandDims", x(2, 3), 1)
flow("Squeeze MatrixDiag", x(2, 1, 3))
flow("Transpose ConjugateTranspose", z(2, 3, 4), [1, 2, 0])
flow("BroadcastTo Tile", x(2, 1), [2, 3])
flow("Fill", [2, 3], x())
flow("ReverseV2", x(2, 3, 4), [0, -1])
flow("Roll", x(3, 4), [1, -2], [0, 1])
flow("ReverseSequence", x(2, 4, 2), [3, 2], seq_dim=1)
flow("Pad", x(2, 3), [[1, 0], [2, 1]])
flow("PadV2", x(2, 3), [[1, 0], [2, 1]], x())
flow("SpaceToDepth DepthToSpace", x(1, 2, 2, 4), block_size=2)
flow("SpaceToBatchND BatchToSpaceND", x(6, 3, 5, 2), [2, 3], [[1, 0], [0, 1]])
flow("ConcatV2", x(2, 1), x(2, 3), -1)
flow("Pack", x(2, 3), x(2, 3), axis=1)
flow("Unpack", x(2, 3), results=2)
flow("Split", 1, x(2, 6), results=3, taken=slice(2))
flow("SplitV", x(2, 6), [1, 5], 1, results=2)

# Indexing.
lite(tfl.SliceOp, x(3, 4), [1, 1], [2, -1])
for begin, end, strides, masks in (
    ([0, 1], [3, 5], [2, 3], {}),
    ([-1, 4], [0, 0], [-1, -2], {"end_mask": 1}),
    ([1, 0], [2, 0], [1, 1], {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}),
    ([0, 0, 1], [0, 0, 3], [1, 1, 1], {"ellipsis_mask": 1, "new_axis_mask": 2}),
):
    lite(tfl.StridedSliceOp, x(3, 5), begin, end, strides, **masks)
    flow("StridedSlice", x(3, 5), begin, end, strides, **masks)
lite(tfl.GatherOp, x(2, 4, 3), [[1, 1], [3, 0]], axis=1)
lite(tfl.GatherOp, x(2, 3, 4), np.array([[1, 1, 2], [3, 0, 1]]), axis=-1, batch_dims=1)
lite(tfl.GatherOp, x(4, 3), 2)
lite(tfl.GatherNdOp, x(3, 4, 2), [[[0, 1], [2, 3]], [[0, 1], [1, 1]]])
lite(tfl.EmbeddingLookupOp, [2, 0, 2], x(4, 3))
lite(tfl.ScatterNdOp, [[2], [0], [2]], x(3, 2), [4, 2])
lite(tfl.SparseToDenseOp, [[0, 1], [2, 0]], [3, 2], x(2), x())
lite(tfl.DynamicUpdateSliceOp, x(4, 5), x(2, 2), [1, 4])
lite(tfl.OneHotOp, [1, 3, 0], 4, x(), x(), axis=0)
lite(tfl.MatrixDiagOp, x(2, 3))
lite(tfl.MatrixSetDiagOp, x(2, 3, 3), x(2, 3))
add(
    "tfl",
    "slice",
    lambda a: apply(tfl.SliceOp, a, (a[0, :2] > 0).cast("int32"), [2, 3]),
    [x(3, 4)],
)
flow("Slice", x(3, 4), [1, 1], [2, -1])
flow("Gather", x(4, 3), [2, 2, 0])
flow("GatherV2", x(2, 3, 4), [[1, 1, 2], [3, 0, 1]], 2, batch_dims=1)
flow("GatherNd", x(3, 4), [[0, 1], [0, 1]])
flow("ScatterNd", [[2], [0], [2]], x(3, 2), [4, 2])
flow("TensorScatterAdd TensorScatterSub TensorScatterUpdate", x(4, 2), [[2], [0]], x(2, 2))
flow("MatrixBandPart", x(3, 4), 0, 1)
flow("OneHot", [1, 3, 0], 4, x(), x())

# Reductions.
for op in (tfl.SumOp, tfl.MeanOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ReduceProdOp):
    lite(op, x(2, 3, 4), [0, -1])
    lite(op, x(2, 3, 4), 1, keep_dims=True)
for exclusive, reverse in product((False, True), repeat=2):
    lite(tfl.CumsumOp, x(2, 4), 1, exclusive=exclusive, reverse=reverse)
add("tfl", "topk_v2", lambda a: apply(tfl.TopKV2Op, a, 2, element=[a.kind, "int32"]), [x(2, 3, 5)])
lite(tfl.SegmentSumOp, x(4, 2), [0, 0, 1, 2])
for op in (tfl.UnsortedSegmentSumOp, tfl.UnsortedSegmentMaxOp, tfl.UnsortedSegmentMinOp):
    lite(op, x(5, 2), [1, 0, -1, 1, 0], 2)
flow("Sum Mean Max Min Prod", x(2, 3, 4), [0, -1])
flow("Cumsum", x(2, 4), 1, exclusive=True)
flow("TopKV2", x(2, 5), 2, results=2, kind="int32")
flow("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin", x(5, 2), [1, 0, -1, 1, 0], 2)

# Windows.
for padding in ("SAME", "VALID"):
    for window, stride, dilation in (
        ((3, 3), (1, 1), (1, 1)),
        ((3, 2), (2, 2), (1, 1)),
        ((1, 1), (1, 1), (1, 1)),
        ((1, 1), (2, 3), (1, 1)),
        ((2, 3), (3, 1), (1, 1)),
        ((2, 3), (1, 1), (3, 2)),
        ((3, 2), (2, 1), (2, 2)),
        ((2, 2), (2, 2), (1, 1)),
    ):
        steps = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
        spread = {**steps, "dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
        lite(tfl.Conv2DOp, x(2, 8, 7, 2), x(3, *window, 2), x(3), **spread)
        lite(tfl.Conv2DOp, x(2, 8, 7, 4), x(6, *window, 2), x(6), **spread)
        lite(
            tfl.DepthwiseConv2DOp,
            x(2, 8, 7, 2),
            x(1, *window, 4),
            x(4),
            depth_multiplier=2,
            **spread,
        )
        if dilation == (1, 1):
            sizes = [
                n * s + (max(k - s, 0) if padding == "VALID" else 0)
                for n, k, s in zip((3, 4), window, stride, strict=True)
            ]
            lite(
                tfl.TransposeConvOp, [2, *sizes, 3], x(3, *window, 2), x(2, 3, 4, 2), x(3), **steps
            )
            for op in (tfl.AveragePool2DOp, tfl.MaxPool2DOp, tfl.L2Pool2DOp):
                lite(op, x(2, 8, 7, 2), filter_height=window[0], filter_width=window[1], **steps)
    cube = {"padding": padding, "stride_d": 2, "stride_w": 2}
    lite(tfl.Conv3DOp, x(2, 5, 4, 4, 2), x(2, 3, 2, 2, 3), x(3), dilation_h_factor=1, **cube)
    size = [2, 4, 3, 4, 3] if padding == "SAME" else [2, 5, 4, 4, 3]
    lite(tfl.Conv3DTransposeOp, size, x(3, 2, 2, 3, 2), x(2, 2, 3, 2, 2), x(3), **cube)
    geometry = {"padding": padding, "strides": [1, 2, 2, 1]}
    flow("Conv2D DepthwiseConv2dNative", x(2, 5, 4, 2), x(3, 2, 2, 3), **geometry)
    flow("MaxPool AvgPool", x(2, 5, 4, 2), ksize=[1, 3, 2, 1], **geometry)
    solid = {"ksize": [1, 1, 2, 2, 1], "strides": [1, 1, 2, 1, 1], "data_format": "NCDHW"}
    flow("MaxPool3D AvgPool3D", x(1, 2, 3, 3, 2), padding=padding, **solid)
for family, units in (("Conv2D", 3), ("DepthwiseConv2dNative", 6)):
    geometry = {"padding": "SAME", "strides": [1, 2, 2, 1]}
    flow(f"{family}BackpropInput", [1, 4, 4, 2], x(3, 2, 2, 3), x(1, 2, 2, units), **geometry)
    flow(f"{family}BackpropFilter", x(1, 4, 4, 2), [3, 2, 2, 3], x(1, 2, 2, units), **geometry)
lite(tfl.DepthwiseConv2DOp, x(1, 5, 5, 3), x(1, 3, 3, 3), x(3), fused_activation_function="RELU6")
for op, function in product((tfl.AveragePool2DOp, tfl.MaxPool2DOp), ("NONE", "RELU")):
    for side in (2, 4):
        options = {"filter_height": side, "filter_width": side, "padding": "VALID"}
        lite(op, x(2, 4, 4, 3), fused_activation_function=function, **options)
for corners, centres in ((False, False), (True, False), (False, True)):
    options = {"align_corners": corners, "half_pixel_centers": centres}
    for size in ([6, 10], [7, 2], [1, 5]):
        for op in (tfl.ResizeBilinearOp, tfl.ResizeNearestNeighborOp):
            lite(op, x(2, 3, 5, 2), size, **options)
    flow("ResizeBilinear ResizeNearestNeighbor", x(1, 3, 5, 2), [7, 2], **options)


def custom(code, operands, options, *shapes):
    packed = ConstBytesAttr(struct.pack("<10i", *options, *[0] * (10 - len(options))))
    op = tfl.CustomOp.create(
        operands=[one.value for one in operands],
        result_types=[tensor_type(operands[0].kind, shape) for shape in shapes],
        properties={"custom_code": StringAttr(code), "custom_option": packed},
    )
    return operands[0].graph.insert(op)


def transpose_with_bias(image):
    """XNNPACK takes it only with constant weights."""
    weights = [image.like(np.sin(np.arange(np.prod(s))).reshape(s)) for s in ([3, 2, 2, 2], [3])]
    return custom("Convolution2DTransposeBias", [image, *weights], (1, 2, 2), (1, 6, 4, 3))


def pool_and_unpool(image):
    options, pooled = (2, 3, 2, 3, 2), (1, 2, 2, 2)
    values, places = custom("MaxPoolingWithArgmax2D", [image], options, pooled, pooled)
    return custom("MaxUnpooling2D", [values * values, places], options, image.shape)


add("tfl", "custom", transpose_with_bias, [x(1, 3, 2, 2)])
add("tfl", "custom", pool_and_unpool, [x(1, 4, 6, 2)])


# Recurrent layers, with 3 inputs and 4 cells.
def lstm_weights(*, coupled=False, peephole=False, outputs=4):
    def gates(*shape, count=4):
        return [None if coupled else x(*shape), *[x(*shape)] * (count - 1)]

    projection = [x(outputs, 4), x(outputs)] if outputs != 4 else [None, None]
    peepholes = gates(4, count=3) if peephole else [None] * 3
    return [*gates(4, 3), *gates(4, outputs), *peepholes, *gates(4), *projection]


TANH = {"fused_activation_function": "TANH"}
CELL = [x(4, 3), x(4, 4), x(4), state(2, 4)]
lite(tfl.LSTMOp, x(2, 3), *lstm_weights(), state(2, 4), state(2, 4), **TANH)
lite(
    tfl.UnidirectionalSequenceLSTMOp, x(2, 3, 3), *lstm_weights(), state(2, 4), state(2, 4), **TANH
)
lite(
    tfl.UnidirectionalSequenceLSTMOp,
    *(x(3, 2, 3), *lstm_weights(coupled=True, peephole=True, outputs=2), state(2, 2), state(2, 4)),
    **TANH | {"time_major": True, "cell_clip": 0.5, "proj_clip": 0.75},
)
lite(
    tfl.UnidirectionalSequenceLSTMOp,
    *(x(2, 2, 3), *lstm_weights(peephole=True), state(2, 4), state(2, 4), *[x(4)] * 4),
    **TANH,
)
lite(tfl.BidirectionalSequenceLSTMOp, x(2, 2, 3), *lstm_weights() * 2, *[state(2, 4)] * 4, **TANH)
lite(tfl.BasicLSTMOp, x(2, 3), x(2, 4), x(16, 7), x(16), x(2, 4), kernel_type="BASIC", **TANH)
lite(tfl.RNNOp, x(2, 3), *CELL, **TANH)
lite(tfl.UnidirectionalSequenceRNNOp, x(2, 3, 3), *CELL, fused_activation_function="RELU")
lite(tfl.BidirectionalSequenceRNNOp, x(2, 3, 3), *CELL, *CELL, merge_outputs=True, **TANH)
lite(tfl.SVDFOp, x(2, 3), x(4, 3), x(4, 5), x(2), state(2, 20), rank=2, **TANH)
