"""Small models on both sides of each of XNNPACK's rules. The last op of each is its subject."""

import itertools
from functools import partial

import numpy as np
from xdsl.dialects.builtin import StringAttr

from support.custom_cases import model, pool_and_unpool
from support.custom_cases import pool as pool_with_places
from support.graphs import build, noise, quantized, tensor
from xtac.dialects import tfl
from xtac.dialects.elements import from_array
from xtac.dialects.quant import Blockwise, QuantizedType, Storage
from xtac.dialects.tensors import element_kind, numpy_dtype
from xtac.dialects.tfl.attributes import ConstBytesAttr, SparseAxis, Sparsity, SparsityAttr

F32, F16 = "float32", "float16"
I8, U8, I16 = quantized(), quantized(zero_point=128, signed=False), quantized(0.001, bits=16)
TYPES = {"f32": F32, "f16": F16, "i8": I8, "u8": U8, "i16": I16, "i32": "int32", "raw": "int8"}
IMAGE = (1, 6, 6, 4)
RANK_7 = (1, 2, 1, 2, 1, 2, 4)


def data(b, shape, element):
    kind = element if isinstance(element, str) else element_kind(element)
    values = noise(shape, numpy_dtype(kind))
    if kind in ("int8", "int4", "int2"):
        values = np.clip(values // {"int8": 8, "int4": 18, "int2": 100}[kind], -127, 127)
    return b.constant(values, element)


def one(kind, *operands, of=F32, to=None, shape=None, **options):
    """A tuple is an input's shape, a list an int32 constant, and a function makes an operand."""
    inputs = [tensor(*x, of=of) if isinstance(x, tuple) else x for x in operands]
    inputs = [x for x in inputs if not isinstance(x, list | int) and not callable(x)]

    def body(b, *arguments):
        given = iter(arguments)
        values = [
            x(b) if callable(x) else b.ints(x) if isinstance(x, list | int) else next(given)
            for x in operands
        ]
        shapes = None if shape is None else [shape]
        return list(b.ops(kind, *values, element=to, shapes=shapes, **options))

    return lambda: build(body, *inputs)


def const(shape, element=F32):
    return lambda b: data(b, shape, element)


def widened(shape, element=F16):
    return lambda b: b.dequantize(data(b, shape, element))


def wide(values):
    return lambda b: b.constant(values, "int64")


def ints(*shape):
    return tensor(*shape, of="int32")


def channels(count, axis=0, bits=8, zero_point=0):
    return quantized(np.linspace(0.01, 0.02, count), zero_point, bits, axis=axis)


def bias_for(element, count=4):
    floats = isinstance(element, str)
    return const((count,), element if floats else quantized(0.0025, bits=32))


def pool(kind, of=F32, window=2, stride=2, **options):
    sizes = {"filter_height": window, "filter_width": window}
    return one(kind, IMAGE, of=of, stride_h=stride, stride_w=stride, **sizes, **options)


def weighted(kind, weights, bias, of=F32, source=None, **options):
    """`weights` is a type or an operand."""
    shapes = {tfl.DepthwiseConv2DOp: (1, 3, 3, 4), tfl.FullyConnectedOp: (4, 4)}
    if isinstance(weights, str | QuantizedType):
        weights = const(shapes.get(kind, (4, 3, 3, 4)), weights)
    operands = [source or IMAGE, weights, *([bias] if bias else [])]
    if kind is tfl.TransposeConvOp:
        operands[:2] = [list(options.pop("result", IMAGE)), weights, operands[0]]
    return one(kind, *operands, of=of, **options)


def by_type():
    unary = "Abs Ceil Cos Elu Exp Floor Gelu HardSwish Log Logistic Neg Relu Relu0To1 Relu1 Relu6"
    unary += " Round Rsqrt Sign Sin Sqrt Square Tanh Softmax LogSoftmax L2Normalization"
    binary = "Add Sub Mul Div Maximum Minimum SquaredDifference Pow FloorDiv"
    for label, of in TYPES.items():
        for name in unary.split():
            to = None
            if of in (I8, U8) and name in ("Logistic", "Tanh"):
                low = -128 if of is I8 else 0
                scale, zero_point = (1 / 256, low) if name == "Logistic" else (1 / 128, low + 128)
                to = quantized(scale, zero_point, signed=of is I8)
            yield f"{name} {label}", one(getattr(tfl, f"{name}Op"), IMAGE, of=of, to=to)
        for name in binary.split() * (label != "raw"):  # LiteRT's own kernels abort on those.
            yield f"{name} {label}", one(getattr(tfl, f"{name}Op"), IMAGE, (4,), of=of)
        for kind in (tfl.MeanOp, tfl.SumOp, tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.ReduceProdOp):
            yield f"{kind.name} {label}", one(kind, IMAGE, [1], of=of)
        for kind in (tfl.AveragePool2DOp, tfl.MaxPool2DOp):
            yield f"{kind.name} {label}", pool(kind, of)
        for kind, operands, options in [
            (tfl.LeakyReluOp, [IMAGE], {"alpha": 0.25}),
            (tfl.PReluOp, [IMAGE, const((4,), of)], {}),
            (tfl.DequantizeOp, [IMAGE], {"to": F32}),
            (tfl.QuantizeOp, [IMAGE], {"to": quantized(0.1)}),
            (tfl.CastOp, [IMAGE], {"to": F32}),
            (tfl.ReshapeOp, [IMAGE, [36, 4]], {}),
            (tfl.ExpandDimsOp, [IMAGE, 0], {}),
            (tfl.SqueezeOp, [IMAGE], {}),
            (tfl.TransposeOp, [IMAGE, [0, 3, 1, 2]], {}),
            (tfl.PadOp, [(2, 3), [[1, 0], [0, 2]]], {}),
            (tfl.PadV2Op, [(2, 3), [[1, 0], [0, 2]], const((), of)], {}),
            (tfl.SliceOp, [(4, 5), [1, 1], [2, 3]], {}),
            (tfl.StridedSliceOp, [(4, 5), [1, 1], [3, -1], [1, 1]], {}),
            (tfl.SplitOp, [3, IMAGE], {"num_splits": 2}),
            (tfl.SplitVOp, [IMAGE, [1, 3], 3], {"num_splits": 2}),
            (tfl.ConcatenationOp, [IMAGE, IMAGE], {"axis": -1}),
            (tfl.DepthToSpaceOp, [IMAGE], {"block_size": 2, "shape": (1, 12, 12, 1)}),
            (tfl.SpaceToDepthOp, [IMAGE], {"block_size": 2, "shape": (1, 3, 3, 16)}),
            (tfl.ResizeBilinearOp, [IMAGE, [12, 12]], {}),
            (tfl.ResizeNearestNeighborOp, [IMAGE, [12, 12]], {}),
            (tfl.GatherOp, [IMAGE, [0]], {}),
            (tfl.BroadcastToOp, [(1, 4), [3, 4]], {}),
            (tfl.BatchMatMulOp, [(2, 3, 4), (2, 4, 5)], {}),
        ]:
            yield f"{kind.name} {label}", one(kind, *operands, of=of, **options)


def by_rank():
    for shape in ((), (0, 4), RANK_7[1:], RANK_7):
        rank = len(shape)
        for kind, operands, options in [
            (tfl.NegOp, [], {}),
            (tfl.AddOp, [shape], {}),
            (tfl.TransposeOp, [list(range(rank))[::-1]], {}),
            (tfl.ReshapeOp, [list(shape[::-1]) or [1]], {}),
            (tfl.MeanOp, [[0]], {"shape": shape[1:]}),
        ] + bool(rank) * [
            (tfl.PadOp, [[[0, 1]] * rank], {}),
            (tfl.SoftmaxOp, [], {}),
            (tfl.ConcatenationOp, [shape], {"axis": 1}),
            (tfl.SliceOp, [[0] * rank, list(shape)], {}),
            (tfl.StridedSliceOp, [[0] * rank, list(shape), [1] * rank], {}),
            (tfl.FullyConnectedOp, [const((3, 4))], {}),
            (tfl.FullyConnectedOp, [const((3, 4))], {"keep_num_dims": True}),
            (tfl.BatchMatMulOp, [(4, 3)], {}),
        ]:
            yield f"{kind.name} {shape} {options}", one(kind, shape, *operands, **options)
        if rank:
            yield f"split {shape}", one(tfl.SplitOp, rank - 1, shape, num_splits=2)
    yield "reshape to rank 7", one(tfl.ReshapeOp, (32,), list(RANK_7))
    yield "dequantize to rank 7", one(tfl.DequantizeOp, RANK_7, of=I8, to=F32)
    yield "vector product", one(tfl.BatchMatMulOp, (4,), (4, 3), shape=(3,))


def elementwise():
    for function in ("RELU", "RELU6", "RELU_N1_TO_1", "TANH", "SIGN_BIT"):
        fused = {"fused_activation_function": function}
        yield f"add {function}", one(tfl.AddOp, (4,), (4,), **fused)
        yield f"pool {function}", pool(tfl.MaxPool2DOp, **fused)
        yield f"conv {function}", weighted(tfl.Conv2DOp, F32, bias_for(F32), **fused)
    for power in (-17, -16, -11, -10, -9, -8, 0, 7, 8, 9):
        source, result = quantized(2.0**power), quantized(1)
        yield f"add 2^{power}", one(tfl.AddOp, (4,), (4,), of=source, to=result)
        yield f"mul 2^{power}", one(tfl.MulOp, (4,), tensor(4, of=result), of=source, to=result)
        yield f"quantize 2^{power}", one(tfl.QuantizeOp, (4,), of=source, to=result)
        yield f"leaky 2^{power}", one(tfl.LeakyReluOp, (4,), of=source, to=result, alpha=0.5)
    yield "leaky 0", one(tfl.LeakyReluOp, (4,), alpha=0.0)
    yield "mixed add", one(tfl.AddOp, (4,), tensor(4, of=F16))
    yield "quantize to channels", one(tfl.QuantizeOp, (2, 4), to=channels(4, 1))
    yield "prelu of input", one(tfl.PReluOp, IMAGE, (4,))
    yield "prelu of halves", one(tfl.PReluOp, IMAGE, widened((6, 6, 4)))
    yield "add of channels", one(tfl.AddOp, (4, 4), widened((4, 4), channels(4)))
    yield "beta", one(tfl.SoftmaxOp, (2, 4), beta=0.5)
    for kind, window, stride in itertools.product(
        (tfl.MaxPool2DOp, tfl.AveragePool2DOp), (1, 2, 3), (1, 3)
    ):
        yield f"{kind.name} {window} by {stride}", pool(kind, F32, window, stride)
    for window in (8, 9):
        options = {"filter_height": window, "filter_width": 2, "stride_h": 3, "padding": "SAME"}
        yield f"average of {window} rows of 7", one(tfl.AveragePool2DOp, (1, 7, 5, 2), **options)


def layout():
    other = quantized(0.1, 3)
    yield "reshape by input", one(tfl.ReshapeOp, (2, 2), ints(1), shape=(4,))
    yield "reshape to -1", one(tfl.ReshapeOp, (2, 2), [-1])
    yield "reshape to 1 by -1", one(tfl.ReshapeOp, (2, 2), [1, -1])
    yield "reshape to scalar", one(tfl.ReshapeOp, (1,), [])
    yield "reshape by matrix", one(tfl.ReshapeOp, (4,), [[2], [2]], shape=(2, 2), new_shape=[2, 2])
    yield "pad int64", one(tfl.PadOp, (2,), wide([[1, 1]]))
    yield "pad negative", one(tfl.PadOp, (4,), [[-1, 1]])
    yield "slice int64", one(tfl.SliceOp, (4,), wide([1]), wide([2]))
    yield "transpose negative", one(tfl.TransposeOp, (2, 3), [-1, 0])
    for size in (-1, 0):
        yield f"slice size {size}", one(tfl.SliceOp, (4, 3), [1, 0], [size, 3])
    for axes in ([], 1, [[1]], [1, 1], [-1, 3], [2, 1], [0, 1, 2, 3], [1] * 7):
        yield f"sum over {axes}", one(tfl.SumOp, IMAGE, axes)
    source = [(4, 5), [1, 1], [3, 4]]
    yield "stride 2", one(tfl.StridedSliceOp, *source, [1, 2])
    yield "short slice", one(tfl.StridedSliceOp, (4, 5), [1], [3], [1])
    for begin, end in ((0, 0), (2, 0), (1, 99), (-99, 3), (-3, -1), (3, 2), (9, 12), (0, -99)):
        yield f"slice {begin}:{end}", one(tfl.StridedSliceOp, (5,), [begin], [end], [1])
    for mask in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"):
        yield f"{mask} mask", one(tfl.StridedSliceOp, *source, [1, 1], **{f"{mask}_mask": 1})
    for count in (1, 2, 4, 5, 6):
        yield f"join {count}", one(tfl.ConcatenationOp, *[(2, 3)] * count, axis=1)
        yield f"split {count}", one(tfl.SplitOp, -1, (2, 60), num_splits=count)
    yield "join scalars", one(tfl.ConcatenationOp, (), (), axis=0, shape=(2,))
    yield "join uint8", one(tfl.ConcatenationOp, (2,), (2,), of=U8, to=quantized(0.1, signed=False))
    for kind, operands, options in [
        (tfl.ReshapeOp, [IMAGE, [36, 4]], {}),
        (tfl.ConcatenationOp, [IMAGE, IMAGE], {}),
        (tfl.TransposeOp, [IMAGE, [0, 3, 1, 2]], {}),
        (tfl.PadOp, [(2, 3), [[1, 0], [0, 2]]], {}),
        (tfl.SliceOp, [(4, 5), [1, 1], [2, 3]], {}),
        (tfl.StridedSliceOp, [*source, [1, 1]], {}),
        (tfl.SplitOp, [3, IMAGE], {"num_splits": 2}),
        (tfl.MeanOp, [IMAGE, [1]], {}),
        (tfl.SumOp, [IMAGE, [1]], {}),
        (tfl.ReduceMaxOp, [IMAGE, [1]], {}),
        (tfl.ResizeBilinearOp, [IMAGE, [12, 12]], {}),
        (tfl.MaxPool2DOp, [IMAGE], {"filter_height": 2, "filter_width": 2}),
        (tfl.SpaceToDepthOp, [IMAGE], {"block_size": 2, "shape": (1, 3, 3, 16)}),
        (tfl.DepthToSpaceOp, [IMAGE], {"block_size": 2, "shape": (1, 12, 12, 1)}),
    ]:
        yield f"{kind.name} requantizes", one(kind, *operands, of=I8, to=other, **options)
    yield "block 1", one(tfl.DepthToSpaceOp, IMAGE, block_size=1, shape=IMAGE)
    yield "block 4", one(tfl.SpaceToDepthOp, IMAGE, block_size=4, shape=(1, 1, 1, 64))
    yield "empty image", one(tfl.ResizeBilinearOp, (0, 2, 2, 1), [4, 4])
    for corners, centers in ((True, False), (False, True)):
        options = {"align_corners": corners, "half_pixel_centers": centers}
        yield f"resize {options}", one(tfl.ResizeBilinearOp, IMAGE, [9, 4], **options)


def with_weights():
    conv, depthwise, dense = tfl.Conv2DOp, tfl.DepthwiseConv2DOp, tfl.FullyConnectedOp
    for kind in (conv, depthwise, tfl.TransposeConvOp, dense):
        axis = 3 if kind is depthwise else 0
        shape = {depthwise: (1, 3, 3, 4), dense: (4, 4)}.get(kind, (4, 3, 3, 4))
        all_weights = TYPES | {
            "channels": channels(4, axis),
            "shifted": quantized(zero_point=3),
            "shifted channels": channels(4, axis, zero_point=3),
            "i4": quantized(bits=4),
            "i4 channels": channels(4, axis, bits=4),
            "i2": quantized(bits=2),
            "i2 channels": channels(4, axis, bits=2),
            "other axis": channels(shape[1], 1),
        }
        for of, label in itertools.product(("f32", "f16", "i8", "u8", "i16"), all_weights):
            bias = bias_for(TYPES[of])
            if "channels" in label and of == "i8":
                bias = const((4,), quantized(np.linspace(0.01, 0.02, 4) / 20, bits=32, axis=0))
            yield (
                f"{kind.name} {of} by {label}",
                weighted(kind, all_weights[label], bias, TYPES[of]),
            )
        for label, weights, bias in [
            ("no bias", F32, None),
            ("input weights", shape, bias_for(F32)),
            ("input bias", F32, (4,)),
            ("half weights", widened(shape), bias_for(F32)),
            ("half bias", F32, widened((4,))),
            ("halves", widened(shape), widened((4,))),
            ("int8 weights", widened(shape, channels(4, axis)), bias_for(F32)),
            ("matrix bias", F32, const((1, 4))),
        ]:
            yield f"{kind.name} {label}", weighted(kind, weights, bias)
        for label, bias in (("raw", "int32"), ("int64", "int64"), ("float", F32)):
            yield f"{kind.name} {label} bias", weighted(kind, I8, const((4,), bias), I8)
        yield f"{kind.name} int8 input weights", weighted(kind, shape, bias_for(I8), I8)
        for power in (-40, -12, 7, 9):
            options = {"of": I8, "to": quantized(0.0025 / 2.0**power)}
            yield f"{kind.name} 2^{power}", weighted(kind, I8, bias_for(I8), **options)
    bias = bias_for(F32)
    yield "no multiplier", weighted(depthwise, F32, bias, depth_multiplier=0)
    yield "multiplier 2", weighted(depthwise, F32, bias, source=(1, 6, 6, 2), depth_multiplier=2)
    yield "wrong multiplier", weighted(depthwise, F32, bias, source=(1, 6, 6, 2))
    yield "groups", weighted(conv, F32, bias, source=(1, 6, 6, 8))
    yield "dynamic channels", weighted(conv, F32, bias, source=(1, 6, 6, -1))
    yield "dynamic batch", weighted(conv, F32, bias, source=(-1, 6, 6, 4))
    for stride, padding in itertools.product((2, 4), ("SAME", "VALID")):
        length = 6 * stride if padding == "SAME" else 5 * stride + 3
        options = {"stride_h": stride, "stride_w": stride, "padding": padding}
        yield (
            f"transposed {stride} {padding}",
            weighted(tfl.TransposeConvOp, F32, bias, result=(1, length, length, 4), **options),
        )
    yield "f16 by i8, float bias", weighted(dense, I8, bias_for(F32), F16)
    yield "quant_spec", weighted(dense, F32, bias_for(F32), quant_spec=EMPTY_MAP)
    yield "shuffled", weighted(dense, U8, bias_for(U8), U8, weights_format="SHUFFLED4x16INT8")
    yield "odd int4", one(dense, (2, 3), const((4, 3), channels(4, bits=4)))
    for block in (16, 32):
        scales = np.full((4, 64 // block), 0.125, np.float16)
        blocks = QuantizedType(Blockwise(Storage(4), scales, None, ((0, 1), (1, block))))
        yield f"blocks of {block}", one(dense, (2, 64), const((4, 64), blocks))
    for of, (label, weights) in itertools.product(
        ("f32", "i8"),
        {
            "i8": I8,
            "shifted": quantized(zero_point=3),
            "columns": channels(5, 1),
            "rows": channels(4, 0),
        }.items(),
    ):
        product = (tfl.BatchMatMulOp, (2, 3, 4))
        yield f"{of} times {label}", one(*product, const((4, 5), weights), of=TYPES[of])
    yield "f32 times i8 input", one(tfl.BatchMatMulOp, (3, 4), tensor(4, 5, of=I8))
    for of in (F32, I8):
        yield (
            f"adjoints {of}",
            one(tfl.BatchMatMulOp, (4, 3), (5, 4), of=of, adj_x=True, adj_y=True),
        )


def sparse(b):
    """A 4x4 matrix with a diagonal."""
    rows = SparseAxis("DENSE", 4, (), ())
    columns = SparseAxis("SPARSE_CSR", 0, (0, 1, 2, 3, 4), (0, 1, 2, 3))
    properties = {
        "value": from_array(np.zeros((4, 4), np.float32), F32),
        "compressed_data": from_array(np.arange(1, 5, dtype=np.float32), F32),
        "s_param": SparsityAttr(Sparsity((0, 1), (), (rows, columns))),
    }
    return b.insert(tfl.SparseConstOp.create(result_types=[tensor(4, 4)], properties=properties))[0]


def variable(shape, of=F32, written=None):
    def body(b, x):
        handle = b.op(tfl.VarHandleOp, element="resource", shape=(), shared_name="v")
        b.ops(tfl.AssignVariableOp, handle, x, shapes=[])
        return b.op(tfl.ReadVariableOp, handle, element=of, shape=shape)

    return lambda: build(body, tensor(*(written or shape), of=of))


def custom(code, shapes, result, of=F32):
    def body(b, *inputs):
        properties = {"custom_code": StringAttr(code), "custom_option": ConstBytesAttr(EMPTY_MAP)}
        types = [tensor(*result, of=of)]
        op = tfl.CustomOp.create(operands=inputs, result_types=types, properties=properties)
        return list(b.insert(op))

    return lambda: build(body, *(tensor(*shape, of=of) for shape in shapes))


EMPTY_MAP = b"\x00\x01\x00\x00\x24\x01"  # As a flexbuffer.


def maxima(**options):
    return partial(model, lambda b, x: pool_with_places(b, x, **options)[0], [(4, 6, 2)])


def others():
    for label, of in TYPES.items():
        yield f"variable {label}", variable((2, 3), of)
    yield "scalar variable", variable(())
    yield "variable of two shapes", variable((2, 3), written=(6,))
    attention, heads = "odml.scaled_dot_product_attention", (1, 3, 2, 4)
    yield "attention", custom(attention, [heads] * 3 + [(1, 1, 3, 3)], heads)
    yield "attention f16", custom(attention, [heads] * 3 + [(1, 1, 3, 3)], heads, F16)
    yield "attention mask", custom(attention, [heads] * 3 + [(1, 1, 3, 1)], heads)
    yield "unknown custom op", custom("Unknown", [heads], heads)
    yield "Flex op", custom("FlexErf", [heads], heads)
    yield "unpool", partial(model, pool_and_unpool, [(4, 6, 2)])
    yield (
        "unpool of a padded pool",
        partial(model, partial(pool_and_unpool, size=(3, 2)), [(4, 5, 2)]),
    )
    yield "unpool SAME", partial(model, partial(pool_and_unpool, back=1), [(4, 6, 2)])
    yield "pool gives places", partial(model, pool_with_places, [(4, 6, 2)])
    yield "pool drops places", maxima()
    yield "pool overlaps", maxima(steps=(1, 1))
    yield "pool clamps", maxima(activation=1)
    yield "densify dense", one(tfl.DensifyOp, const((2, 2)))
    yield "weights as a result", one(tfl.DequantizeOp, const((2, 2), F16), to=F32)
    yield "sparse weights", one(tfl.FullyConnectedOp, (2, 4), sparse)
    yield "densified weights", one(tfl.MulOp, (4, 4), lambda b: b.op(tfl.DensifyOp, sparse(b)))


def cases():
    """Return functions that build a module, by name."""
    families = (by_type, by_rank, elementwise, layout, with_weights, others)
    return dict(itertools.chain.from_iterable(family() for family in families))
