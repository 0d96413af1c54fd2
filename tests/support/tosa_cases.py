"""One-op models for each lowering to TOSA, with shapes, scales and options drawn from a seed."""

from functools import partial

import numpy as np
from xdsl.dialects.builtin import StringAttr

from support.control_flow import branch, counted
from support.graphs import build, quantized, ranged, tensor
from support.recurrent import variable
from xtac.dialects import tfl
from xtac.dialects.tensors import facts, numpy_dtype

FLOAT, EIGHT, SIGNED = ("float32",), ("q8", "qu8"), ("q8", "q16")
QUANTIZED = (*EIGHT, "q16")
EVERY = (*FLOAT, *QUANTIZED)
CASES = {}


class Draw:
    """Random choices for one model, whose data is of `kind`."""

    def __init__(self, kind, seed):
        self.kind, self.rng = kind, np.random.default_rng(seed)
        self.is_quantized = kind.startswith("q")
        self.bits = 16 if kind == "q16" else 8

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return self.pick(False, True)

    def shape(self, rank=None, low=1, high=6):
        return tuple(self.int(low, high) for _ in range(rank or self.int(1, 4)))

    def element(self, width=8.0, zero=None):
        """Of about `width` from its least number to its greatest."""
        if not self.is_quantized:
            return self.kind
        scale = width * 2 ** self.rng.uniform(-1.5, 1.5) / 2**self.bits
        if zero is None:
            zero = 0 if self.bits == 16 else self.int(-100, 100)
        return self.exactly(scale, zero)

    def exactly(self, scale, zero):
        is_unsigned = self.kind == "qu8"
        return quantized(scale, zero + 128 * is_unsigned, self.bits, not is_unsigned)

    def tensor(self, *shape, **options):
        return tensor(*shape, of=self.element(**options))

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def window(self, *others):
        names = ("stride_h", "stride_w", *others)
        return {"padding": self.pick("SAME", "VALID"), **{n: self.int(1, 3) for n in names}}


def case(*kinds, **variants):
    """Add `function(draw)` for each kind. With `variants`, it also takes each of those values."""

    def add(function):
        for kind in kinds:
            for name, given in (variants or {function.__name__: None}).items():
                CASES[f"{name}-{kind}"] = partial(function, given) if variants else function

    return add


def model(name, seed):
    return CASES[name](Draw(name.rpartition("-")[2], seed))


def by_name(names):
    ops = {op.name: op for op in tfl.TFL.operations}
    return {name: ops[f"tfl.{name}"] for name in names.split()}


def unary(kind, d):
    options = {
        tfl.LeakyReluOp: {"alpha": d.pick(0.2, 1.7, -0.3)},
        tfl.GeluOp: {"approximate": d.flag()},
    }.get(kind, {})
    source, result = (
        d.element(zero=-128 if kind is tfl.RsqrtOp and d.bits == 8 else None),
        d.element(),
    )
    if d.is_quantized and kind in (tfl.LogisticOp, tfl.TanhOp):
        is_whole = kind is tfl.LogisticOp and d.bits == 8
        result = d.exactly(2.0 ** (1 - d.bits - is_whole), -128 * is_whole)
        source = d.pick(source, d.exactly(2.0**-12, 0)) if d.bits == 16 else source

    def body(b, x):
        x = b.op(tfl.ReluOp, x) if kind is tfl.RsqrtOp and d.bits == 16 else x
        return b.op(kind, x, element=result, **options)

    return build(body, tensor(8, 256, of=source))


case(*EVERY, **by_name("relu logistic tanh leaky_relu gelu"))(unary)
case(*FLOAT, *EIGHT, **by_name("relu6 relu_n1_to_1 relu_0_to_1 hard_swish"))(unary)
case(*FLOAT, *SIGNED, **by_name("abs exp log rsqrt"))(unary)
case(*FLOAT, "q8", **by_name("elu"))(unary)
case(*FLOAT, **by_name("ceil floor round sin cos sqrt square"))(unary)
case(*FLOAT, "int32", **by_name("neg sign"))(unary)
case("bool", **by_name("logical_not"))(unary)


def binary(kind, d):
    shape = d.shape(3, 3, 9)
    other = d.pick(shape, shape[1:], (shape[0], 1, shape[2]))
    other = shape if kind is tfl.Atan2Op else other  # LiteRT does not broadcast it.
    is_alike = kind in (tfl.MaximumOp, tfl.MinimumOp)
    first = d.element()
    second, result = (first, first) if is_alike else (d.element(), d.element(16))
    options = d.activation() if issubclass(kind, tfl.Arithmetic) else {}

    def body(b, x, y):
        if d.kind == "int32" and kind in (tfl.DivOp, tfl.FloorDivOp, tfl.FloorModOp):
            y = b.constant(d.rng.choice([-7, -2, -1, 1, 3, 8], other), "int32")
        return b.op(
            kind, x, y, element="bool" if issubclass(kind, tfl.Comparison) else result, **options
        )

    return build(body, tensor(*shape, of=first), tensor(*other, of=second))


case(*EVERY, "int32", **by_name("add sub mul maximum minimum"))(binary)
case(*FLOAT, "q8", "int32", **by_name("squared_difference"))(binary)
case(*FLOAT, *EIGHT, **by_name("prelu"))(binary)
case(*FLOAT, "int32", **by_name("div"))(binary)
case(*FLOAT, **by_name("atan2"))(binary)
case("int32", **by_name("floor_div floor_mod"))(binary)
case("int32", "int8", "uint8", **by_name("bitwise_xor right_shift"))(binary)
case("bool", **by_name("logical_and logical_or"))(binary)
case(*FLOAT, *EIGHT, "int32", **by_name("equal not_equal less less_equal greater greater_equal"))(
    binary
)


@case("q16", add_at_powers_of_2=tfl.AddOp, sub_at_powers_of_2=tfl.SubOp)
def _at_powers_of_2(kind, d):
    types = [tensor(500, of=d.exactly(2.0**-n, 0)) for n in d.rng.permutation([10, d.int(10, 14)])]
    return build(lambda b, x, y: b.op(kind, x, y, element=d.exactly(2.0**-10, 0)), *types)


@case(*FLOAT)
def add_n(d):
    return build(lambda b, *xs: b.op(tfl.AddNOp, *xs), *[d.tensor(4, 9)] * 3)


@case(*FLOAT)
def maximum_with_constant(d):
    def body(b, x):
        c = b.constant(0.5)
        return [b.op(k, *xs) for k in (tfl.MaximumOp, tfl.MinimumOp) for xs in ((x, c), (c, x))]

    return build(body, d.tensor(64))


@case(*FLOAT)
def power(d):
    def body(b, x):
        positive = b.op(tfl.AddOp, b.op(tfl.AbsOp, x), b.constant(0.5))
        pairs = (x, b.constant(-0.75)), (b.constant(3.0), x), (positive, x)
        return [b.op(tfl.PowOp, *pair) for pair in pairs]

    return ranged(build(body, d.tensor(64)), -9, 9)


@case("int32")
def whole_quotient(d):
    def body(b, x, y):
        y = b.op(tfl.AddOp, b.op(tfl.AbsOp, b.cast(y, "float32")), b.constant(1.0))
        x = b.op(tfl.MulOp, b.cast(x, "float32"), y)
        return b.cast(b.op(tfl.DivOp, x, y), "int32")

    return build(body, d.tensor(999), d.tensor(999))


@case("float32", "int32", "int16", "int8", "uint8", "bool")
def cast(d):
    def body(b, x):
        x = b.op(tfl.Relu6Op, x) if d.kind == "float32" else x
        kinds = "float32", "int32", "int16", "int8", "uint8", "bool", "int64"
        return [b.cast(x, kind) for kind in kinds if kind != d.kind]

    return build(body, d.tensor(300))


@case(*QUANTIZED)
def quantize(d):
    """Halves of another scale's steps are ties, or very near them."""
    result = d.element()
    source = quantized(result.data.scales[0] / 2, 0, 16)

    def body(b, x, y):
        return [b.quantize(b.dequantize(x), result), b.quantize(b.op(tfl.Relu6Op, y), result)]

    return build(body, tensor(4000, of=source), tensor(2000))


@case(*QUANTIZED)
def requantize(d):
    others = [Draw(kind, d.int(0, 999)).element() for kind in (EIGHT if d.bits == 8 else SIGNED)]
    return build(lambda b, x: [b.quantize(x, to) for to in others], d.tensor(999))


@case(*QUANTIZED)
def dequantize(d):
    return build(lambda b, x: b.dequantize(x), d.tensor(300))


@case(*FLOAT)
def widened_weights(d):
    def body(b, x):
        channels = quantized(d.rng.uniform(0.01, 0.1, 4), axis=0)
        stored = d.rng.integers(-127, 127, (4, 6))
        weights = b.constant(stored, channels), b.constant(stored / 7, "float16")
        return [b.op(tfl.AddOp, x, b.dequantize(w)) for w in weights]

    return build(body, d.tensor(4, 6))


def _weights(d, b, x, shape, axis, is_hybrid=False):
    """Return weights and a bias whose sums are of about the size of `x`."""
    units, size = shape[axis], 2 / np.sqrt(np.prod(shape) / shape[axis])
    if not (d.is_quantized or is_hybrid):
        return [b.constant(d.rng.uniform(-size, size, s), "float32") for s in (shape, units)]
    if d.kind == "qu8":
        each, element = size / 127, quantized(size / 127, d.int(100, 150), signed=False)
    elif d.flag() or (is_hybrid and len(shape) == 4):
        each = size / 127 * d.rng.uniform(0.3, 2, d.pick(1, units, units)) * np.ones(units)
        element = quantized(each, axis=axis)
    else:
        each, element = size / 127, quantized(size / 127)
    weights = b.constant(d.rng.integers(-127, 128, shape) + 128 * (d.kind == "qu8"), element)
    if is_hybrid:
        return weights, b.constant(d.rng.uniform(-1, 1, units), "float32")
    each = np.float32(each) * facts(x).quantization.scales[0]
    element = quantized(each, bits=4 * d.bits, axis=0 if np.ndim(each) else None)
    return weights, b.constant(np.round(d.rng.uniform(-1, 1, units) / each), element)


def convolution(form, d):
    kind, is_hybrid = form
    groups = d.pick(1, 1, 2) if d.kind in ("float32", "q8") and kind is tfl.Conv2DOp else 1
    depth, times = d.int(1, 4), d.int(1, 3)
    options = d.window("dilation_h_factor", "dilation_w_factor") | d.activation()

    def body(b, x):
        taps = d.shape(2, 1, 3)
        if kind is tfl.Conv2DOp:
            operands = _weights(d, b, x, (times * groups, *taps, depth), 0, is_hybrid)
        else:
            operands = _weights(d, b, x, (1, *taps, depth * times), 3, is_hybrid)
            options["depth_multiplier"] = times
        return b.op(kind, x, *operands, element=d.element(), **options)

    depth += is_hybrid
    return build(body, d.tensor(d.int(1, 2), *d.shape(2, 7, 12), depth * groups))


case(*EVERY, conv=(tfl.Conv2DOp, False), depthwise=(tfl.DepthwiseConv2DOp, False))(convolution)
case(*FLOAT, hybrid_conv=(tfl.Conv2DOp, True), hybrid_depthwise=(tfl.DepthwiseConv2DOp, True))(
    convolution
)


def fully_connected(is_hybrid, d):
    def body(b, x):
        weights, bias = _weights(d, b, x, (d.int(1, 40), 12), 0, is_hybrid)
        options = {"keep_num_dims": d.flag(), "asymmetric_quantize_inputs": is_hybrid and d.flag()}
        operands = x, weights, d.pick(bias, bias, b.none())
        return b.op(
            tfl.FullyConnectedOp, *operands, element=d.element(), **options, **d.activation()
        )

    return build(body, d.tensor(3, 9, 12))


case(*EVERY, fully_connected=False)(fully_connected)
case(*FLOAT, hybrid_fully_connected=True)(fully_connected)


@case(*QUANTIZED)
def fully_connected_with_ties(d):
    def body(b, x):
        stored = d.rng.integers(-9, 9, (40, 3)) + 128 * (d.kind == "qu8")
        weights = b.constant(stored, Draw(d.kind.replace("16", "8"), 0).exactly(0.125, 0))
        return b.op(tfl.FullyConnectedOp, x, weights, element=d.exactly(d.pick(0.5, 2.0), 0))

    return build(body, tensor(50, 3, of=d.exactly(0.25, 0)))


@case("q16")
def conv_with_32_bit_sums(d):
    def body(b, x):
        weights = b.constant(d.rng.integers(-127, 128, (20, 1, 1, 12)), quantized(0.003))
        scale = 0.003 * facts(x).quantization.scales[0]
        bias = b.constant(d.rng.integers(-9999, 9999, 20), quantized(scale, bits=32))
        options = {"element": d.element(), "quantized_bias_type": "int32"}
        return b.op(tfl.Conv2DOp, x, weights, bias, **options)

    return build(body, d.tensor(1, 9, 9, 12))


@case(*EVERY)
def transpose_conv(d):
    taps, given, options = d.shape(2, 1, 4), d.shape(2, 2, 5), d.window()
    strides = options["stride_h"], options["stride_w"]
    is_same = options["padding"] == "SAME"
    made = [
        (n - 1) * s + (1 if is_same else k) + d.int(0, s - 1)
        for n, s, k in zip(given, strides, taps, strict=True)
    ]

    def body(b, x):
        weights, bias = _weights(d, b, x, (3, *taps, 2), 0)
        operands = b.ints([2, *made, 3]), weights, x, bias
        return b.op(
            tfl.TransposeConvOp, *operands, element=d.element(), **options, **d.activation()
        )

    return build(body, d.tensor(2, *given, 2))


@case(*FLOAT)
def conv_3d(d):
    def body(b, x):
        operands = _weights(d, b, x, (*d.shape(3, 1, 3), 2, 3), 4)
        return b.op(tfl.Conv3DOp, x, *operands, **d.window("stride_d", "dilation_d_factor"))

    return build(body, d.tensor(1, *d.shape(3, 7, 8), 2))


@case(*FLOAT, *SIGNED)
def batch_matmul(d):
    adj_x, adj_y = d.flag(), d.flag()
    left = *d.pick((2, 3), (2, 1), ()), *((5, 7)[:: -1 if adj_x else 1])
    right = *d.pick((2, 3), (3,), ()), *((7, 6)[:: -1 if adj_y else 1])

    def body(b, x, y):
        return b.op(tfl.BatchMatMulOp, x, y, adj_x=adj_x, adj_y=adj_y, element=d.element(60))

    return build(body, d.tensor(*left), d.tensor(*right))


@case(*FLOAT)
def hybrid_batch_matmul(d):
    def body(b, x):
        options = {"adj_y": d.flag(), "asymmetric_quantize_inputs": d.flag()}
        columns = quantized(d.rng.uniform(0.01, 0.02, 8), axis=int(not options["adj_y"]))
        weights = b.constant(d.rng.integers(-127, 128, (8, 8)), d.pick(quantized(0.01), columns))
        return b.op(tfl.BatchMatMulOp, x, weights, **options)

    return build(body, d.tensor(2, 5, 8))


@case(*EVERY, **by_name("average_pool_2d max_pool_2d"))
def pool(kind, d):
    options = d.window("filter_height", "filter_width") | d.activation()
    return build(lambda b, x: b.op(kind, x, **options), d.tensor(2, *d.shape(2, 4, 11), 5))


@case(*EVERY, **by_name("resize_bilinear resize_nearest_neighbor"))
def resize(kind, d):
    given = d.shape(2, 1, 9)
    options = d.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    made = d.pick(d.shape(2, 1, 20), [2 * n for n in given])
    if d.kind == "qu8" and kind is tfl.ResizeBilinearOp:  # Otherwise floats decide its ties.
        made = [4 * n - 3 * ("align_corners" in options) for n in given]
    return build(lambda b, x: b.op(kind, x, b.ints(made), **options), d.tensor(2, *given, 3))


@case(*FLOAT, far_bilinear=tfl.ResizeBilinearOp, far_nearest=tfl.ResizeNearestNeighborOp)
def _far_resize(kind, d):
    return build(lambda b, x: b.op(kind, x, b.ints([2, 7])), d.tensor(1, d.int(40, 60), 5, 2))


@case(*EVERY)
def softmax(d):
    result = d.element()
    if d.is_quantized:
        result = d.exactly(2.0**-15, 0) if d.bits == 16 else d.exactly(2.0**-8, -128)
        result = d.pick(result, quantized(2.0**-16, -(2**15), 16)) if d.kind == "q8" else result
    source = d.tensor(40, d.pick(1, 3, 10, 200), width=d.pick(2, 16, 90))
    return build(lambda b, x: b.op(tfl.SoftmaxOp, x, beta=d.pick(1.0, 0.6), element=result), source)


@case("q8")
def long_softmax(d):
    result = d.exactly(2.0**-8, -128)
    return build(lambda b, x: b.op(tfl.SoftmaxOp, x, element=result), d.tensor(2, 5000, width=900))


def reduction(kind, d):
    shape = d.shape(d.int(2, 4), 2)
    axes = d.rng.choice(len(shape), d.int(1, 2), replace=False) - d.pick(0, len(shape))
    options = {"element": d.element(20)} if kind in (tfl.SumOp, tfl.MeanOp) else {}
    return build(
        lambda b, x: b.op(kind, x, b.ints(axes), keep_dims=d.flag(), **options), d.tensor(*shape)
    )


case(*EVERY, "int32", **by_name("sum mean reduce_max reduce_min"))(reduction)
case(*FLOAT, **by_name("reduce_prod"))(reduction)
case("bool", **by_name("reduce_all reduce_any"))(reduction)


@case(*FLOAT, *EIGHT, **by_name("arg_max arg_min"))
def arg_reduction(kind, d):
    axis, element = d.int(-1, 2), d.pick("int32", "int64")
    return build(lambda b, x: b.op(kind, x, b.ints(axis), element=element), d.tensor(9, 30, 40))


@case(*FLOAT, "int32")
def cumsum(d):
    options = {"exclusive": d.flag(), "reverse": d.flag()}
    return build(
        lambda b, x: b.op(tfl.CumsumOp, x, b.ints(d.int(-1, 1)), **options), d.tensor(5, 11)
    )


@case(*EVERY, "int32")
def moves(d):
    def body(b, x):
        amounts = b.ints(d.rng.integers(0, 3, (4, 2)))
        return [
            b.op(tfl.TransposeOp, x, b.ints(d.rng.permutation(4))),
            b.reshape(x, (-1, 3)),
            b.op(tfl.TileOp, x, b.ints(d.shape(4, 1, 2))) if d.bits == 8 else x,
            b.op(
                tfl.BroadcastToOp, b.slice(x, (1, 2, 0, 0), (1, 1, 6, 8)), b.ints([2, 3, 5, 6, 8])
            ),
            b.op(tfl.ReverseV2Op, x, b.ints([d.int(0, 3)])),
            b.op(tfl.PadOp, x, amounts),
            b.op(tfl.PadV2Op, x, amounts, b.constant(7, facts(x).element)),
            b.op(tfl.ConcatenationOp, *[x] * d.pick(2, 70), axis=d.int(-1, 2)),
            b.op(tfl.PackOp, x, x, axis=d.int(0, 4), values_count=2),
            *b.ops(tfl.SplitOp, b.ints(2), x, num_splits=3),
            *b.ops(tfl.UnpackOp, x, axis=0, num=2),
        ]

    return build(body, d.tensor(2, 4, 6, 8))


@case(*FLOAT, *EIGHT)
def block_moves(d):
    def body(b, x):
        block, edges = b.ints([2, 2]), b.ints([[1, 1], [0, 2]])
        batched = b.op(tfl.SpaceToBatchNdOp, x, block, edges)
        depths = [b.op(kind, x, block_size=2) for kind in (tfl.DepthToSpaceOp, tfl.SpaceToDepthOp)]
        return [batched, b.op(tfl.BatchToSpaceNdOp, batched, block, edges), *depths]

    return build(body, d.tensor(2, 4, 6, 8))


@case("qu8")
def concatenation_of_scales(d):
    def body(b, x, y):
        return b.op(tfl.ConcatenationOp, x, y, axis=0, element=d.element())

    return build(body, d.tensor(900), d.tensor(900))


@case(*FLOAT, "qu8", "bool")
def strided_slice(d):
    steps = [d.pick(1, 2, 3, -1, -2) for _ in range(3)]
    ends = [(d.int(0, 2), d.int(4, 9))[:: np.sign(step)] for step in steps]
    masks = {"begin_mask": d.int(0, 7), "shrink_axis_mask": d.flag() * (steps[0] > 0)}

    def body(b, x):
        return b.op(tfl.StridedSliceOp, x, *map(b.ints, np.transpose(ends)), b.ints(steps), **masks)

    return build(body, d.tensor(7, 8, 9))


@case(*EVERY, "bool")
def gather(d):
    batch, axis = d.pick((0, 0), (0, 2), (1, 1), (1, 2))

    def body(b, x, i):
        i = b.op(tfl.FloorModOp, i, b.ints(3))
        return b.op(tfl.GatherOp, x, i, axis=axis, batch_dims=batch)

    return build(body, d.tensor(3, 4, 5, 2), tensor(3, 6, of="int32"))


@case(*FLOAT, "q8", "int32", **by_name("select select_v2"))
def select(kind, d):
    data = d.tensor(4, 4)
    return build(lambda b, *xs: b.op(kind, *xs), tensor(4, of="bool"), data, data)


@case(*FLOAT)
def spectrum(d):
    def body(b, x):
        lengths = b.ints([d.pick(1, 2, 4), d.pick(8, 16)])
        y = b.op(tfl.RFFT2dOp, x, lengths, element="complex64")
        y = b.reshape(y, (-1,))
        return [
            b.op(kind, y, element="float32") for kind in (tfl.RealOp, tfl.ImagOp, tfl.ComplexAbsOp)
        ]

    return build(body, d.tensor(2, 3, 3, 12))


@case(*FLOAT, "qu8")
def loop_and_branch(d):
    def body(b, x):
        def turn(i, y):
            is_early = b.op(tfl.LessOp, i, b.ints(2))
            return branch(
                b, is_early, lambda: [b.op(tfl.AddOp, y, y)], lambda: [b.op(tfl.ReluOp, y)]
            )

        return counted(b, 4, [x], turn)

    return build(body, d.tensor(40))


@case("q8")
def lstm(d):
    (batch, steps, depth), units, is_coupled = d.shape(3, 1, 5), d.int(2, 20), d.flag()
    time_major, result = d.flag(), quantized(1 / 128, d.int(-5, 5))

    def body(b, x):
        def gates(make):
            return [b.none() if is_coupled else make(), make(), make(), make()]

        def weights(n):
            return b.constant(
                d.rng.integers(-127, 128, (units, n)), quantized(d.rng.uniform(0.002, 0.008))
            )

        operands = [
            x,
            *gates(partial(weights, depth)),
            *gates(partial(weights, units)),
            *[b.none()] * 3,
            *gates(
                lambda: b.constant(d.rng.integers(-3000, 3000, units), quantized(1e-4, bits=32))
            ),
            *[b.none()] * 2,
            variable(b, batch, units, of=result),
            variable(b, batch, units, of=quantized(2.0 ** -d.int(9, 14), bits=16)),
        ]
        options = {"fused_activation_function": "TANH", "cell_clip": d.pick(0.0, 0.8)}
        y = b.op(
            tfl.UnidirectionalSequenceLSTMOp,
            *operands,
            element=result,
            time_major=time_major,
            **options,
        )
        y.op.properties |= dict.fromkeys(tfl.INTERMEDIATES, tensor(0))
        y.op.properties[tfl.INTERMEDIATES[-1]] = tensor(0, of=result)
        return y

    return build(body, d.tensor(*((steps, batch) if time_major else (batch, steps)), depth))


@case("q8")
def svdf(d):
    rank, length, most = d.int(1, 2), d.int(1, 4), d.pick(999, 32767)

    def body(b, x):
        features = b.constant(d.rng.integers(-127, 128, (9 * rank, 6)), quantized(0.004))
        times = b.constant(
            d.rng.integers(-most, most, (9 * rank, length)), quantized(0.001, bits=16)
        )
        bias = b.constant(d.rng.integers(-9999, 9999, 9), quantized(1e-6, bits=32))
        state = variable(b, 3, 9 * rank * length, of=quantized(0.001, bits=16))
        options = {"rank": rank, "fused_activation_function": "RELU", "element": d.element()}
        return b.op(tfl.SVDFOp, x, features, times, bias, state, **options)

    return build(body, d.tensor(3, 6))


@case(*EVERY, "int32")
def variables(d):
    """One is read and then overwritten from the input; the other is written twice, and read."""

    def body(b, x):
        old, new = (
            b.op(tfl.VarHandleOp, shared_name=n, element="resource", shape=()) for n in "ab"
        )
        b.insert(tfl.CallOnceOp.create(properties={"session_init_function": StringAttr("start")}))
        like = {"element": facts(x).element, "shape": (9,)}
        last = b.op(tfl.ReadVariableOp, old, **like)
        for handle, value in ((old, x), (new, x), (new, b.op(tfl.AddOp, x, last))):
            b.insert(tfl.AssignVariableOp.create(operands=[handle, value]))
        return [last, b.op(tfl.ReadVariableOp, new, **like)]

    def start(b):
        handle = b.op(tfl.VarHandleOp, shared_name="a", element="resource", shape=())
        first = b.constant(d.rng.integers(0, 100, 9), element)
        b.insert(tfl.AssignVariableOp.create(operands=[handle, first]))
        return []

    element = d.element()
    module, initialiser = build(body, tensor(9, of=element)), build(start).body.block.first_op
    initialiser.detach()
    initialiser.sym_name, initialiser.sym_visibility = StringAttr("start"), StringAttr("private")
    module.body.block.add_op(initialiser)
    return module


@case(*FLOAT)
def variables_in_a_loop(d):
    def body(b, x):
        def handle():
            return b.op(tfl.VarHandleOp, shared_name="a", element="resource", shape=())

        def read():
            return b.op(tfl.ReadVariableOp, handle(), element="float32", shape=(9,))

        def turn(i, y):
            b.insert(tfl.AssignVariableOp.create(operands=[handle(), b.op(tfl.AddOp, read(), y)]))
            return [y]

        b.insert(tfl.AssignVariableOp.create(operands=[handle(), x]))
        return [*counted(b, 3, [x], turn), read()]

    return build(body, d.tensor(9))


def arguments(function, seed, hard=False):
    """Wide integers are small enough to multiply. `hard` floats have ties, NaN and infinities."""
    rng = np.random.default_rng(seed)

    def one(found):
        dtype = numpy_dtype(found.kind)
        if dtype.kind == "f":
            special = rng.choice(
                [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -1.5, 2.5, 1e-7], found.shape
            )
            plain = rng.uniform(-8, 8, found.shape)
            return np.where(rng.random(found.shape) < 0.3 * hard, special, plain).astype(dtype)
        if dtype.kind == "b":
            return rng.random(found.shape) < 0.6
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = (-999, 999) if dtype.itemsize > 2 else (low, high)
        return np.asarray(rng.integers(low, high + 1, found.shape), dtype)

    return [one(facts(x)) for x in function.args]
