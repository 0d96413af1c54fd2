"""Small models with Flex ops and with MediaPipe's custom ops."""

import struct

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Region

from support.graphs import build, noise, tensor
from support.rules import REGISTRY
from xtac.dialects import tfl
from xtac.dialects.construction import set_type
from xtac.dialects.custom.flex import flex_op
from xtac.dialects.semantics import infer_shapes
from xtac.dialects.tensors import facts, tensor_type
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.versions import VERSION, version_attribute
from xtac.passes.custom.legalize import LegalizeCustomOps
from xtac.passes.framework.verifier import verify

LIST = tensor(of="variant")


def legalized(module, target=""):
    """Run the pass in place, and return its warnings."""
    ctx = REGISTRY.context()
    LegalizeCustomOps(target).apply(ctx, module)
    verify(module)
    return [diagnostic.message for diagnostic in ctx.diagnostics]


def custom_codes(module):
    return [op.custom_code for op in module.walk() if isinstance(op, tfl.CustomOp)]


def _inferred(b, op):
    for result, shape in zip(op.results, infer_shapes(op), strict=True):
        set_type(result, tensor_type(facts(result).element, shape))
    return b.insert(op)[0] if len(op.results) == 1 else list(b.insert(op))


def _values(b, operands):
    return [x if hasattr(x, "uses") else b.constant(x) for x in operands]


def flex(b, name, *operands, of=None, count=1, to=None, **attributes):
    """Add a Flex op. `to` is its result's type, where no shape rule can give that."""
    operands = _values(b, operands)
    if to:
        return b.insert(flex_op(name, operands, [to], **attributes))[0]
    types = [tensor_type(of or facts(operands[0]).element, None)] * count
    return _inferred(b, flex_op(name, operands, types, **attributes))


def weights(*shape):
    return noise(shape, np.float32, 7)


# A case gives a body, and the shapes of its float inputs, less their batch.
FLEX = {}


def case(label, body, *shapes):
    FLEX[label] = body, shapes


def one(name, shapes, *constants, label="", **options):
    def body(b, *xs):
        return flex(b, name, *xs, *constants, **options)

    case(f"{name} {label}".strip(), body, *shapes)


def each(names, shapes, *constants, **options):
    for name in names.split():
        one(name, shapes, *constants, **options)


ROWS, IMAGE, VOLUME = (3, 4), (7, 6, 2), (5, 6, 4, 2)
each(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Elu Erf Erfc Exp Expm1 Floor Inv
    LeakyRelu Lgamma Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Square Tan Tanh Identity EnsureShape Softmax LogSoftmax""",
    [ROWS],
)
each(
    """Add AddV2 Atan2 Div DivNoNan Maximum Minimum Mod Mul MulNoNan Pow RealDiv SquaredDifference
    Sub TruncateDiv TruncateMod Xdivy Xlog1py Xlogy""",
    [ROWS, (1, 4)],
)
one("Erf", [(2, 1, 3, 2, 2)], label="of rank 6")
one("Maximum", [(2, 3, 2, 1, 2), (2, 1, 1, 3, 2)], label="of rank 6")
one("AddN", [ROWS] * 3)
one("BiasAdd", [IMAGE], weights(7), data_format="NCHW")
one("ClipByValue", [ROWS], -0.5, 0.25)
each("IsFinite IsInf IsNan", [ROWS], of="bool")
each("ApproximateEqual Equal Greater GreaterEqual Less LessEqual NotEqual", [ROWS] * 2, of="bool")
one("Bucketize", [ROWS], of="int32", boundaries=[-0.5, 0.0, 0.5])
case("Cast", lambda b, x: flex(b, "Cast", flex(b, "Cast", x, of="bool"), of="int64"), ROWS)
for _name in ("LowerBound", "UpperBound"):
    case(
        _name,
        lambda b, x, n=_name: flex(b, n, [[-0.5, 0.0, 0.5]], b.reshape(x, (1, -1)), of="int32"),
        ROWS,
    )


def _logic(b, x, y):
    p, q = (b.op(tfl.LessOp, z, b.constant(0.0)) for z in (x, y))
    either = flex(b, "LogicalOr", flex(b, "LogicalNot", p), flex(b, "LogicalAnd", p, q))
    chosen = [flex(b, name, either, x, y, of="float32") for name in ("Select", "SelectV2")]
    return [*chosen, flex(b, "All", either, [1]), flex(b, "Any", p, [2], keep_dims=True)]


case("logic", _logic, ROWS, ROWS)
each("EuclideanNorm Max Mean Min Prod Sum", [IMAGE], [1, -1], keep_dims=True)
one("L2Loss", [ROWS])
each("Cumprod Cumsum", [(5, 2)], 1)
each("Cumprod Cumsum", [(2, 5)], -1, label="backwards", exclusive=True, reverse=True)

one("ConcatV2", [ROWS, (3, 2)], -1)
one("Pack", [ROWS] * 2, axis=2)
one("Unpack", [ROWS], count=3, axis=1)
case("Split", lambda b, x: flex(b, "Split", 2, x, of="float32", count=2), ROWS)
one("SplitV", [ROWS], [1, -1], 2, count=2)
one("ExpandDims", [ROWS], -1)
one("Squeeze", [(1, 4)], squeeze_dims=[1])
one("Reshape", [ROWS], [-1, 6])
one("Transpose", [IMAGE], [0, 3, 1, 2])
one("ReverseV2", [IMAGE], [1, 3])
one("Roll", [IMAGE], [2, -1], [1, 2])
one("Tile", [ROWS], [1, 2, 3])
one("Pad", [(2, 1, 2, 2, 2)], [[0, 0], [1, 0], [0, 0], [0, 0], [0, 0], [0, 2]])
one("PadV2", [ROWS], [[0, 0], [1, 2], [0, 1]], 1.5)
one("MirrorPad", [ROWS], [[0, 0], [1, 2], [2, 0]], mode="REFLECT")
one("StridedSlice", [(2, 3, 2, 2, 5)], [0, 4], [0, 0], [1, -2], ellipsis_mask=1)
case(
    "TensorStridedSliceUpdate",
    lambda b, x, y: flex(
        b, "TensorStridedSliceUpdate", x, [0, 1], [0, 3], [1, 1], y, begin_mask=1, end_mask=1
    ),
    ROWS,
    (2, 4),
)
one("SpaceToDepth", [(4, 6, 2)], block_size=2)
one("DepthToSpace", [(8, 2, 3)], block_size=2, data_format="NCHW")
one("SpaceToBatchND", [IMAGE], [2, 2], [[1, 0], [0, 0]])
one("MatrixBandPart", [(4, 4)], 1, 0)
one("MatrixDiagPartV3", [ROWS], 0, 0.0)
one("MatrixDiagV3", [(3,)], 0, -1, -1, 0.5)
one("MatrixSetDiagV3", [ROWS, (3,)], 0)

one("MatMul", [(4,)], weights(5, 4), transpose_b=True)
each("BatchMatMul BatchMatMulV2 BatchMatMulV3", [ROWS, (5, 4)], adj_y=True)
one("Einsum", [(2, 3, 4), (5, 2, 4)], equation="bhqd,bkhd->bqhk")
one("Einsum", [(3, 3)], label="of a diagonal", equation="bii->bi")
one("Conv2D", [IMAGE], weights(3, 2, 2, 4), strides=[1, 2, 1, 1], padding="SAME")
one(
    "Conv2D",
    [(4, 6, 7)],
    weights(2, 2, 2, 6),
    label="in groups",
    strides=[1] * 4,
    dilations=[1, 1, 2, 1],
    padding="VALID",
    data_format="NCHW",
)
one("DepthwiseConv2dNative", [IMAGE], weights(3, 3, 2, 2), strides=[1] * 4, padding="SAME")
one("Conv3D", [VOLUME], weights(2, 3, 1, 2, 3), strides=[1, 2, 1, 1, 1], padding="SAME")
case(
    "FusedBatchNormV3",
    lambda b, x: flex(b, "FusedBatchNormV3", x, *[[0.5, 2.0]] * 4, count=6, is_training=False)[0],
    IMAGE,
)
for _padding in ("SAME", "VALID"):
    for _size, _steps in (
        ([2, 2, 2], [2, 2, 2]),
        ([3, 2, 3], [2, 3, 1]),
        ([4, 1, 1], [1, 1, 1]),
        ([1, 1, 2], [2, 1, 3]),
    ):
        each(
            "AvgPool3D MaxPool3D",
            [VOLUME],
            label=f"{_size} {_steps} {_padding}",
            ksize=[1, *_size, 1],
            strides=[1, *_steps, 1],
            padding=_padding,
        )
    for _size, _steps, _rates in (
        ([3, 3], [3, 3], [1, 1]),
        ([3, 2], [2, 1], [1, 2]),
        ([1, 3], [4, 2], [1, 1]),
    ):
        one(
            "ExtractImagePatches",
            [IMAGE],
            label=f"{_size} {_steps} {_rates} {_padding}",
            ksizes=[1, *_size, 1],
            strides=[1, *_steps, 1],
            rates=[1, *_rates, 1],
            padding=_padding,
        )
each("AvgPool MaxPool", [(2, 6, 7)], ksize=[1, 1, 3, 2], strides=[1, 1, 2, 2], padding="SAME")
one(
    "MaxPool",
    [IMAGE],
    label="padded",
    ksize=[1, 3, 3, 1],
    strides=[1, 2, 2, 1],
    padding="EXPLICIT",
    explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0],
)


def on_complex(label, function, *shapes):
    """Each operand is made of two inputs. A complex result is read by REAL and IMAG."""

    def body(b, *parts):
        pairs = zip(parts[::2], parts[1::2], strict=True)
        y = function(b, *(flex(b, "Complex", *pair, of="complex64") for pair in pairs))
        if facts(y).kind == "float32":
            return y
        halves = [b.op(kind, y, element="float32") for kind in (tfl.RealOp, tfl.ImagOp)]
        return b.concatenation(halves, -1)

    case(label, body, *(shape for shape in shapes for _ in range(2)))


def complex_op(name, shapes, *constants, label="", **options):
    def function(b, *zs):
        return flex(b, name, *zs, *constants, **options)

    on_complex(f"complex {name} {label}".strip(), function, *shapes)


for _name in ("Conj", "Exp", "Log", "Neg", "Square", "Reciprocal"):
    complex_op(_name, [ROWS])
for _name in ("Angle", "ComplexAbs", "Real", "Imag"):
    complex_op(_name, [ROWS], of="float32")
for _name in ("AddV2", "Sub", "Mul", "RealDiv"):
    complex_op(_name, [ROWS, (1, 4)])
complex_op("BatchMatMulV2", [ROWS, (3, 2)], adj_x=True)
complex_op("ConjugateTranspose", [ROWS], [0, 2, 1])
complex_op("Pad", [ROWS], [[0, 0], [0, 0], [1, 2]])
complex_op("Sum", [ROWS], [1])
on_complex(
    "complex builtins between",
    lambda b, z: flex(
        b, "Conj", b.op(tfl.MulOp, b.reshape(z, (-1, 4, 3)), b.constant(np.complex64([1j, 2, 3])))
    ),
    ROWS,
)
for _length in (1, 7, 16, 89, 200):
    for _name in ("FFT", "IFFT"):
        complex_op(_name, [(_length,)], label=str(_length))
for _length in (2, 9, 32, 400, 2048):
    complex_op("IRFFT", [(2, _length // 2 + 2)], [_length], label=str(_length), of="float32")
for _name in ("FFT2D", "IFFT2D", "FFT3D", "IFFT3D"):
    complex_op(_name, [(2, 3, 4)])
complex_op("IRFFT2D", [(4, 4)], [4, 6], of="float32")
complex_op("IRFFT3D", [(2, 3, 3)], [2, 3, 4], of="float32")
for _name, _lengths in (("RFFT", [100]), ("RFFT2D", [3, 6]), ("RFFT3D", [2, 2, 5])):
    one(_name, [(2, 3, 101)], _lengths, of="complex64")

NEED_THE_BATCH = {
    "BatchToSpaceND": (lambda b, x: flex(b, "BatchToSpaceND", x, [2], [[1, 0]]), [ROWS]),
    "Diag": (lambda b, x: flex(b, "Diag", x), [(2,)]),
    "DiagPart": (lambda b, x: flex(b, "DiagPart", x), [(2,)]),
    "BroadcastTo": (lambda b, x: flex(b, "BroadcastTo", x, [2, 3, 4]), [(1, 4)]),
    "Roll of the batch": (lambda b, x: flex(b, "Roll", x, [1], [0]), [ROWS]),
}
"""Cases for a static batch of 2."""


def model(body, shapes, batch=2):
    return build(body, *(tensor(batch, *shape) for shape in shapes))


def _function(name, body, types, visibility=None):
    block = Block(arg_types=types)
    block.add_op(end := ReturnOp(*body(Builder(block.add_op), *block.args)))
    return FuncOp(name, (types, end.operand_types), Region(block), visibility)


def with_loop(b, functions, values, turns, step):
    """Add a WHILE of so many turns, in which `step(b, turn, *values)` gives the next values."""
    values = [b.ints(0), *values]
    types = [x.type for x in values]

    def region(name, body):
        functions.append(function := _function(name, body, types, "private"))
        outer = Block(arg_types=types)
        outer.add_op(call := CallOp(name, outer.args, function.function_type.outputs.data))
        outer.add_op(tfl.YieldOp.create(operands=call.results))
        return Region(outer)

    regions = [
        region("cond", lambda b, i, *_: [b.op(tfl.LessOp, i, b.ints(turns))]),
        region("body", lambda b, i, *xs: [b.op(tfl.AddOp, i, b.ints(1)), *step(b, i, *xs)]),
    ]
    return b.insert(tfl.WhileOp.create(operands=values, result_types=types, regions=regions))[1:]


def scan(batch=2, turns=3, room=3, writes="TensorListSetItem", **attributes):
    """Running sums over the first axis of the input, through one list in and one list out."""
    functions, item = [], tensor(batch, 4)

    def step(b, turn, rows, sums, total):
        row = flex(b, "TensorListGetItem", rows, turn, -1, to=item)
        total = b.op(tfl.TanhOp, b.op(tfl.AddOp, total, row))
        place = [turn] * (writes == "TensorListSetItem")
        return rows, flex(b, writes, sums, *place, total, to=LIST, **attributes), total

    def body(b, x, start):
        rows = flex(b, "TensorListFromTensor", x, -1, to=LIST)
        if writes == "TensorListSetItem":
            sums = flex(b, "TensorListReserve", [batch, 4], room, to=LIST)
        else:
            sums = flex(b, "EmptyTensorList", -1, -1, to=LIST)
        _, sums, _ = with_loop(b, functions, [rows, sums, start], turns, step)
        length = flex(b, "TensorListLength", sums, to=tensor(of="int32"))
        return [flex(b, "TensorListStack", sums, -1, to=tensor(-1, batch, 4)), length]

    return ModuleOp([_function("main", body, [tensor(turns, batch, 4), item]), *functions])


def mediapipe(b, code, *operands, options=b"", count=1, version=1, shape=None):
    op = tfl.CustomOp.create(
        operands=operands,
        result_types=[tensor_type("float32", shape)] * count,
        properties={"custom_code": StringAttr(code), "custom_option": ConstBytesAttr(options)},
        attributes={VERSION: version_attribute(version, 1)} if version > 1 else {},
    )
    return _inferred(b, op)


def pool_options(size=(2, 2), steps=None, padding=1, activation=0):
    return struct.pack("<6i", padding, *(steps or size)[::-1], *size[::-1], activation)


def pool(b, x, **options):
    return mediapipe(b, "MaxPoolingWithArgmax2D", x, options=pool_options(**options), count=2)


def pool_and_unpool(b, x, size=(2, 2), back=2):
    best, places = pool(b, x, size=size)
    best = b.op(tfl.NegOp, best)
    return mediapipe(b, "MaxUnpooling2D", best, places, options=pool_options(size, padding=back))


def crop_options(**changes):
    builder = flexbuffers.Builder()
    fields = {"left_rotation_idx": 0, "right_rotation_idx": 3, "target_rotation_radians": 0.5}
    fields |= {"output_height": 4, "output_width": 6, "scale_x": 1.5, "scale_y": 2.0} | changes
    with builder.Map():
        builder.TypedVectorFromElements("subset_idxs", [1, 2, 4], flexbuffers.Type.INT)
        for key, value in fields.items():
            builder.Key(key)
            builder.Add(value)
    return bytes(builder.Finish())


def crop(b, landmarks, **changes):
    options = crop_options(**changes)
    return mediapipe(b, "Landmarks2TransformMatrix", landmarks, options=options, version=2)


def _resample(b, image, warp):
    return mediapipe(b, "Resampler", image, b.op(tfl.MulOp, warp, b.constant(8.0)))


def _transform(b, image, matrix):
    return mediapipe(b, "TransformTensorBilinear", image, matrix, version=2, shape=(1, 3, 4, 2))


def _landmarks(b, points, matrix):
    return mediapipe(b, "TransformLandmarks", points, matrix, version=2)


MEDIAPIPE = {
    "pool": (pool, [IMAGE]),
    "pool that overlaps": (lambda b, x: pool(b, x, size=(3, 2), steps=(2, 1)), [IMAGE]),
    "pool with RELU6": (lambda b, x: pool(b, x, size=(2, 3), padding=2, activation=3), [IMAGE]),
    "unpool": (lambda b, x: pool_and_unpool(b, x, size=(2, 3)), [IMAGE]),
    "resampler": (_resample, [(7, 6, 3), IMAGE]),
}
MEDIAPIPE_OF_ONE = {
    "image": (_transform, [IMAGE, (4, 4)]),
    "landmarks": (_landmarks, [(5, 3), (4, 4)]),
    "flat landmarks": (_landmarks, [(5, 2), (4, 4)]),
    "crop": (crop, [(5, 3)]),
}
"""These take a batch of 1."""
