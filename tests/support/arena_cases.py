"""One small model for each kernel of TFLite Micro, and for each way in which it takes memory."""

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region

from support.graphs import build, quantized, tensor
from support.recurrent import layer, variable
from xtac.dialects import tfl
from xtac.dialects.tensors import dims, facts
from xtac.dialects.tfl.attributes import ConstBytesAttr

F, Q8, Q16 = "float32", quantized(1 / 128), quantized(2**-15, bits=16)
NAMES = {F: "float", Q8: "int8", Q16: "int16", "bool": "bool", "int16": "int16", "int32": "int32"}
IMAGE = (1, 6, 6, 12)
CASES = {}


def case(name, body, *elements, shapes=(IMAGE,)):
    for element in elements or (F,):
        types = [tensor(*shape, of=element) for shape in shapes]
        CASES[f"{name}-{NAMES[element]}"] = lambda types=types: build(body, *types)


def plain(kind, *elements, constants=(), inputs=1, shape=IMAGE, name="", **how):
    def body(b, *xs):
        return b.ops(kind, *xs, *map(b.ints, constants), **how)

    case(kind.declaration.builtin + name, body, *elements, shapes=[shape] * inputs)


def kinds(names):
    return [getattr(tfl, f"{name}Op") for name in names.split()]


for kind in kinds("Ceil Cos Exp Floor Log Neg Round Sin Sqrt Square ZerosLike LogSoftmax"):
    plain(kind)
for kind in kinds("Abs Rsqrt Elu HardSwish LeakyRelu Relu Relu6 Tanh"):
    plain(kind, F, Q8)
for kind in kinds("Add Sub Mul Div SquaredDifference Maximum Minimum AddN"):
    plain(kind, F, Q8, inputs=2)
for kind in kinds("FloorDiv FloorMod Equal NotEqual Greater GreaterEqual Less LessEqual PRelu"):
    plain(kind, inputs=2)
for kind in kinds("LogicalAnd LogicalOr"):
    plain(kind, "bool", inputs=2)
for kind in kinds("Mean Sum ReduceMax ReduceMin"):
    plain(kind, F, Q8, constants=[[1, 2]])
for kind in kinds("ArgMax ArgMin"):
    plain(kind, constants=[3], element="int32")
for kind in kinds("AveragePool2D MaxPool2D L2Pool2D"):
    plain(kind, filter_width=2, filter_height=2)
for kind in kinds("ResizeBilinear ResizeNearestNeighbor"):
    plain(kind, constants=[[9, 9]])
for kind in kinds("Pad MirrorPad"):
    plain(kind, F, Q8, constants=[[[0, 0], [1, 1], [1, 1], [0, 0]]])
for kind in kinds("SpaceToDepth DepthToSpace"):
    plain(kind, block_size=2)
for kind in kinds("SpaceToBatchNd BatchToSpaceNd"):
    plain(kind, constants=[[2, 2], [[0, 0], [0, 0]]], shape=(4, 6, 6, 3))
plain(tfl.MeanOp, Q16, constants=[[1]])
plain(tfl.LogicalNotOp, "bool")
plain(tfl.ReduceAllOp, "bool", constants=[[1]])
plain(tfl.LogisticOp)
plain(tfl.LogisticOp, Q8, element=quantized(1 / 256, -128))
plain(tfl.SoftmaxOp, F, Q16)
plain(tfl.SoftmaxOp, Q8, element=quantized(1 / 256, -128))
plain(tfl.LogSoftmaxOp, Q8, element=quantized(1 / 16, 127))
plain(tfl.L2NormalizationOp)
plain(tfl.CastOp, element="int32")
plain(tfl.QuantizeOp, element=Q8)
plain(tfl.DequantizeOp, Q8, element=F)
plain(tfl.ShapeOp, element="int32")
plain(tfl.CumsumOp, F, Q8, constants=[1])
plain(tfl.ReshapeOp, constants=[[36, 12]])
plain(tfl.SqueezeOp)
plain(tfl.ExpandDimsOp, constants=[0])
plain(tfl.TransposeOp, constants=[[0, 3, 1, 2]])
plain(tfl.ReverseV2Op, constants=[[1]])
plain(tfl.BroadcastToOp, constants=[[2, 6, 6, 12]])
plain(tfl.SliceOp, F, Q8, constants=[[0, 1, 0, 0], [1, 3, 6, 12]])
plain(tfl.StridedSliceOp, F, Q8, constants=[[0] * 4, IMAGE, [1, 2, 1, 1]])
plain(tfl.GatherOp, constants=[[0, 2]], axis=1)
plain(tfl.GatherNdOp, constants=[[[0, 2]]])
plain(tfl.DynamicUpdateSliceOp, inputs=2, constants=[[0] * 4])
plain(tfl.ConcatenationOp, F, Q8, inputs=3, axis=1)
plain(tfl.PackOp, inputs=2, values_count=2, shape=(3, 4))
plain(tfl.UnpackOp, axis=1, num=6)
plain(tfl.SplitVOp, constants=[[2, 4], 1], num_splits=2)
plain(tfl.BroadcastArgsOp, "int32", inputs=2, shape=(3,))
for x in (False, True):
    for y in (False, True):
        plain(
            tfl.BatchMatMulOp, F, Q8, inputs=2, shape=(2, 7, 7), name=f"-{x}-{y}", adj_x=x, adj_y=y
        )
case("SPLIT", lambda b, x: b.ops(tfl.SplitOp, b.ints(1), x, num_splits=3))
case("PADV2", lambda b, x: b.op(tfl.PadV2Op, x, b.ints([[1, 1]] * 4), b.constant(1, F)))
case("FILL", lambda b, x: b.op(tfl.FillOp, b.ints([4, 9]), x), shapes=[()])
case("SELECT_V2", lambda b, x: b.op(tfl.SelectV2Op, b.constant(True, "bool"), x, x))
case("EMBEDDING_LOOKUP", lambda b, x: b.op(tfl.EmbeddingLookupOp, b.ints([0, 0]), x))


def weighted(kind, shape, axis, bits=8, bias_bits=None):
    """A layer whose filter has a scale for each index of `axis`, or one if that is None."""

    def body(b, x):
        found, channels = facts(x), shape[axis or 0]
        scales = [1 / 64] * (1 if axis is None else channels)
        element = bias = F
        if found.quantization:
            element = quantized(scales, bits=bits, axis=axis)
            bias = quantized(
                np.multiply(scales, found.quantization.scales[0]),
                bits=bias_bits or {"int8": 32, "int16": 64}[found.kind],
                axis=None if axis is None else 0,
            )
        filter, bias = b.constant(np.ones(shape), element), b.constant(np.ones(channels), bias)
        if kind is tfl.TransposeConvOp:
            return b.op(kind, b.ints([*dims(x)[:3], channels]), filter, x, bias)
        return b.op(kind, x, filter, bias)

    return body


for kind, shape, axis in (
    (tfl.Conv2DOp, (21, 3, 3, 12), 0),
    (tfl.DepthwiseConv2DOp, (1, 3, 3, 12), 3),
    (tfl.TransposeConvOp, (21, 3, 3, 12), 0),
    (tfl.FullyConnectedOp, (21, 12), 0),
):
    case(kind.declaration.builtin, weighted(kind, shape, axis), F, Q8, Q16)
case("TRANSPOSE_CONV-narrow-bias", weighted(tfl.TransposeConvOp, (21, 3, 3, 12), 0, 8, 16), Q16)
case("CONV_2D-int4", weighted(tfl.Conv2DOp, (21, 3, 3, 12), 0, 4), Q8)
case("CONV_2D-wide", weighted(tfl.Conv2DOp, (500, 1, 1, 2), 0), Q8, shapes=[(1, 1, 1, 2)])
case("DEPTHWISE_CONV_2D-int4", weighted(tfl.DepthwiseConv2DOp, (1, 3, 3, 12), 3, 4), Q8)
case("FULLY_CONNECTED-one-scale", weighted(tfl.FullyConnectedOp, (21, 12), None), Q8)
case("FULLY_CONNECTED-int4", weighted(tfl.FullyConnectedOp, (21, 12), None, 4), Q8)
CASES["UNIDIRECTIONAL_SEQUENCE_LSTM"] = lambda: layer(tfl.UnidirectionalSequenceLSTMOp)
CASES["SVDF-float"] = lambda: layer(tfl.SVDFOp)


def svdf(b, x):
    feature, time = (b.constant(np.ones(s), e) for s, e in (((10, 12), Q8), ((10, 3), Q16)))
    bias = b.constant(np.ones(5), quantized(2**-30, bits=32))
    state = variable(b, 2, 30, of=Q16)
    return b.op(tfl.SVDFOp, x, feature, time, bias, state, rank=2, fused_activation_function="RELU")


def resources(b, x):
    for name in ("a", "b", "a"):
        handle = b.op(tfl.VarHandleOp, shared_name=name, element="resource", shape=())
        b.ops(tfl.AssignVariableOp, handle, x, shapes=[])
        x = b.op(tfl.ReadVariableOp, handle, element=F, shape=IMAGE)
    return x


def region(body, *types):
    block = Block(arg_types=types)
    block.add_op(tfl.YieldOp.create(operands=body(tfl.builder.Builder(block.add_op), *block.args)))
    return Region(block)


def branch(b, x):
    def taken(b):
        return [b.op(tfl.NegOp, b.op(tfl.AddOp, x, y))]

    y, test = b.op(tfl.CosOp, x), b.constant([True], "bool")
    regions = [region(taken), region(lambda b: [b.op(tfl.SinOp, y)])]
    return b.insert(tfl.IfOp.create(operands=[test], result_types=[x.type], regions=regions))[0]


def loop(b, x):
    def step(b, count, y):
        return [b.op(tfl.AddOp, count, b.ints([1])), b.op(tfl.SinOp, b.op(tfl.AddOp, x, y))]

    start = [b.ints([0]), b.op(tfl.CosOp, x)]
    types = [value.type for value in start]
    test = region(lambda b, count, y: [b.op(tfl.LessOp, count, b.ints([3]))], *types)
    op = tfl.WhileOp.create(
        operands=start, result_types=types, regions=[test, region(step, *types)]
    )
    return b.op(tfl.NegOp, b.insert(op)[1])


def initialised():
    def start(b):
        handle = b.op(tfl.VarHandleOp, shared_name="a", element="resource", shape=())
        value = b.op(tfl.FillOp, b.ints(IMAGE), b.constant(2, F))
        return b.ops(tfl.AssignVariableOp, handle, value, shapes=[])

    def body(b, x):
        b.ops(tfl.CallOnceOp, shapes=[], session_init_function="start")
        handle = b.op(tfl.VarHandleOp, shared_name="a", element="resource", shape=())
        return b.op(tfl.AddOp, x, b.op(tfl.ReadVariableOp, handle, element=F, shape=IMAGE))

    module, function = build(body, tensor(*IMAGE)), build(start).body.block.first_op
    function.sym_name = StringAttr("start")
    function.detach()
    module.body.block.add_op(function)
    return module


def chain(b, x):
    for _ in range(60):
        x = b.op(tfl.NegOp, x)
    return x


case("SVDF", svdf, Q8, shapes=[(2, 12)])
case("VAR_HANDLE-ASSIGN_VARIABLE-READ_VARIABLE", resources)
CASES["CALL_ONCE-float"] = initialised
case("IF", branch)
case("WHILE", loop)
case("many-small-tensors", chain, shapes=[(2,)])
case("unused-input", lambda b, x, y: [b.op(tfl.NegOp, x), x], shapes=[IMAGE, (900,)])


def custom(code, inputs, outputs, name="", stored=(), **options):
    def body(b, *xs):
        xs += tuple(b.constant(data, "uint8") for data in stored)
        encoded = ConstBytesAttr(bytes(flexbuffers.Dumps(options)))
        properties = {"custom_code": StringAttr(code), "custom_option": encoded}
        op = tfl.CustomOp.create(operands=xs, result_types=outputs, properties=properties)
        return list(b.insert(op))

    CASES[code + name] = lambda: build(body, *inputs)


def shorts(*shape):
    return tensor(*shape, of="int16")


def words(*shape, bits=32):
    return tensor(*shape, of=f"uint{bits}")


FLAG, COUNT = tensor(of="bool"), tensor(of="int32")
custom("CIRCULAR_BUFFER", [tensor(1, 1, 1, 8, of=Q8)], [tensor(1, 5, 1, 8, of=Q8)], cycles_max=1)
custom(
    "TFLite_Detection_PostProcess",
    [tensor(1, 30, 4), tensor(1, 30, 8), tensor(30, 4)],
    [tensor(1, 5, 4), tensor(1, 5), tensor(1, 5), tensor(1)],
    max_detections=5,
    max_classes_per_detection=1,
    num_classes=7,
)
TABLE = [0, 1, 0, 0, 1, 1, 2, *[0] * 9, 3, 4]  # One bit picks one of two bytes.
custom("TFLM_DECODE", [], [tensor(64, of=Q8)], stored=[[5] * 8, TABLE])
custom("SignalWindow", [shorts(2, 40), shorts(40)], [shorts(2, 40)], shift=12)
custom("SignalDelay", [shorts(2, 40)], [shorts(2, 40)], delay_length=7)
custom("SignalEnergy", [shorts(40)], [words(20)], start_index=0, end_index=20)
custom("SignalFftAutoScale", [shorts(40)], [shorts(40), COUNT])
custom("SignalFilterBank", [words(40), *[shorts(6)] * 5], [words(5, bits=64)], num_channels=5)
custom("SignalFilterBankSquareRoot", [words(5, bits=64), COUNT], [words(5)])
custom("SignalFilterBankLog", [words(5)], [shorts(5)], input_correction_bits=3, output_scale=64)
custom("SignalPCAN", [words(5), words(5), shorts(9)], [words(5)], snr_shift=6)
custom(
    "SignalFilterBankSpectralSubtraction",
    [words(9)],
    [words(9), words(9)],
    **dict.fromkeys(("alternate_one_minus_smoothing", "alternate_smoothing", "clamping"), 0),
    **dict.fromkeys(("min_signal_remaining", "one_minus_smoothing", "smoothing"), 0),
    **dict.fromkeys(("num_channels", "smoothing_bits", "spectral_subtraction_bits"), 9),
)
custom(
    "SignalFramer", [shorts(2, 8)], [shorts(2, 2, 30), FLAG], frame_size=30, frame_step=4, prefill=1
)
custom(
    "SignalStacker",
    [shorts(10)],
    [shorts(40), FLAG],
    num_channels=10,
    stacker_left_context=1,
    stacker_right_context=2,
    stacker_step=1,
)
for number, of in ((0, F), (7, "int16"), (2, "int32")):
    time, bins = tensor(2, 64, of=of), tensor(2, 66, of=of)
    custom("SignalRfft", [time], [bins], f"-{of}", T=number, fft_length=64)
    custom("SignalIrfft", [bins], [time], f"-{of}", T=number, fft_length=64)
    if of != "int32":
        frames, joined = tensor(3, 2, 20, of=of), tensor(3, 8, of=of)
        custom("SignalOverlapAdd", [frames], [joined], f"-{of}", T=number, frame_step=4)
