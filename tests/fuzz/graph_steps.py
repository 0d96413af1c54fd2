"""More steps for random graphs: layers, quantized islands and idioms.

They follow support/gpu_steps.py. Their options lie on both sides of the targets' limits, and their
patterns are often a near miss for the rule that would match them.
"""

import math

import numpy as np

from support import gpu_idioms, gpu_steps
from support.ethos_u_families import kind_of, layer_weights, some_type
from support.gpu_steps import dims, is_float, is_integer, need
from support.graphs import quantized
from xtac.dialects import tfl
from xtac.dialects.tensors import facts

STEPS = {}


def step(function):
    STEPS[function.__name__] = function
    return function


def activation(m):
    return {"fused_activation_function": m.pick(*["NONE"] * 3, "RELU", "RELU6", "RELU_N1_TO_1")}


def _rescaled(m, x):
    """Return the element type of a result that is computed from `x`."""
    element = facts(x).element
    if not facts(x).quantization or m.pick(0, 0, 1):
        return element
    return some_type(m.rng, [kind_of(element)], m.pick(1, 3, 8))


def _image(m, x):
    need(not is_integer(x))
    return x if len(dims(x)) == 4 else m.reshape(x, (1, 1, 1, 1, *dims(x))[-4:])


def _window(m):
    strides = m.pick((1, 1), (1, 1), (2, 2), (3, 3), (4, 4), (m.pick(1, 2, 4), m.pick(1, 3, 5)))
    return {"padding": m.pick("SAME", "SAME", "VALID"), "stride_h": strides[0]} | {
        "stride_w": strides[1],
        **activation(m),
    }


def _weights(m, x, shape, axis=0):
    w, bias = layer_weights(m, x, shape, m.pick(True, False), axis, m.rng.getrandbits(16))
    if is_float(x) and m.pick(0, 0, 0, 1):
        w = gpu_idioms.widened(m, shape)
    return w, m.input((shape[axis],)) if is_float(x) and m.pick(*[0] * 7, 1) else bias


@step
def convolution(m, x):
    x, options = _image(m, x), _window(m)
    size, depth = m.pick((1, 1), (3, 3), (3, 3), (5, 5), (7, 7), (2, 3), (1, 4), (4, 2)), dims(x)[3]
    if m.pick(0, 0, 0, 1):
        amounts = [m.pick(((n - 1) // 2, n // 2), ((n - 1) // 2, n // 2), (1, 0)) for n in size]
        x, options["padding"] = m.pad(x, [(0, 0), *amounts, (0, 0)]), m.pick("VALID", "SAME")
    options |= {f"dilation_{axis}_factor": m.pick(1, 1, 1, 1, 2, 3) for axis in "hw"}
    options["element"] = _rescaled(m, x)
    if m.pick(0, 0, 1):
        multiplier = m.pick(1, 1, 2)
        w = _weights(m, x, (1, *size, depth * multiplier), 3)
        return m.op(tfl.DepthwiseConv2DOp, x, *w, depth_multiplier=multiplier, **options)
    groups = m.pick(1, 1, 1, 1, depth, math.gcd(depth, 2))
    count = groups * m.pick(1, 2, 3, 4, 16 if groups == 1 else 1)
    return m.op(tfl.Conv2DOp, x, *_weights(m, x, (count, *size, depth // groups)), **options)


@step
def transposed_convolution(m, x):
    x, options = _image(m, x), _window(m)
    strides = options["stride_h"], options["stride_w"]
    size, count = [m.rng.randint(1, 2 * stride + 1) for stride in strides], m.pick(1, 3, 4)
    lengths = [
        (n - 1) * stride + taps if options["padding"] == "VALID" else n * stride - m.pick(0, 0, 1)
        for n, taps, stride in zip(dims(x)[1:3], size, strides, strict=True)
    ]
    need(min(dims(x)) > 0)
    w, bias = _weights(m, x, (count, *size, dims(x)[3]))
    operands = m.ints([dims(x)[0], *lengths, count]), w, x, m.pick(bias, bias, m.none())
    return m.op(tfl.TransposeConvOp, *operands, element=_rescaled(m, x), **options)


@step
def pool(m, x):
    height, width = m.pick((1, 1), (2, 2), (3, 3), (2, 3), (5, 4), (9, 9))
    kind = m.pick(tfl.MaxPool2DOp, tfl.AveragePool2DOp)
    return m.op(kind, _image(m, x), filter_height=height, filter_width=width, **_window(m))


@step
def resize(m, x):
    x, mode = _image(m, x), m.pick("align_corners", "half_pixel_centers", None)
    factors = m.pick(*[[m.pick(2, 3, 4, 6, 16)] * 2] * 2, [m.pick(0.5, 1, 1.5, 2, 4) for _ in "hw"])
    inset = mode == "align_corners" and m.pick(0, 1, 1)
    size = [max(int((n - inset) * f + inset), 1) for n, f in zip(dims(x)[1:], factors)]  # noqa: B905
    kind = m.pick(tfl.ResizeBilinearOp, tfl.ResizeNearestNeighborOp)
    return m.op(kind, x, m.ints(size), **({mode: True} if mode else {}))


@step
def move_blocks(m, x):
    x, block = _image(m, x), m.pick(2, 2, 3)
    if dims(x)[3] % block**2 == 0:
        return m.op(tfl.DepthToSpaceOp, x, block_size=block)
    x = m.pad(x, [(0, 0), *((0, -n % block) for n in dims(x)[1:3]), (0, 0)])
    return m.op(tfl.SpaceToDepthOp, x, block_size=block)


@step
def fully_connected(m, x):
    need(dims(x) and not is_integer(x))
    w, bias = _weights(m, x, (m.pick(1, 4, 6, 12), dims(x)[-1]))
    options = {"keep_num_dims": m.pick(True, False), "element": _rescaled(m, x), **activation(m)}
    return m.op(tfl.FullyConnectedOp, x, w, m.pick(bias, bias, m.none()), **options)


def _layer(m, x):
    return m.pick(convolution, fully_connected)(m, x)


@step
def arithmetic(m, x):
    shape = m.pick(dims(x), dims(x)[-1:], (), m.narrower(dims(x)))
    y = m.pick(m.other, m.other, m.other, lambda *_: x, _neutral(m), _broadcast(m))(shape, x)
    operands, element = m.pick((x, y), (x, y), (y, x)), _rescaled(m, x)
    if m.pick(0, 0, 0, 1):
        return m.op(tfl.SquaredDifferenceOp, *operands, element=element)
    kind = m.pick(tfl.AddOp, tfl.SubOp, tfl.MulOp)
    return m.op(kind, *operands, element=element, **activation(m))


def _neutral(m):
    return lambda shape, x: m.real_constant(np.full(shape, m.pick(0, 1)), x)


def _broadcast(m):
    return lambda shape, x: m.op(tfl.BroadcastToOp, m.other(shape, x), m.ints(dims(x)))


@step
def clamp(m, x):
    need(not is_integer(x))
    kind = m.pick(tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op, tfl.Relu0To1Op)
    return m.op(kind, x, element=m.pick(facts(x).element, _rescaled(m, x)))


@step
def function(m, x):
    need(not is_integer(x))
    names = ["Abs", "Gelu", "HardSwish", "Elu", "LeakyRelu"]
    names += ["Tanh", "Logistic", "Neg", "Square", "Sin", "Floor", "Round", "Sign"] * is_float(x)
    name = m.pick(*names)
    options = {"alpha": m.pick(0.2, 1.5)} if name == "LeakyRelu" else {}
    return m.op(getattr(tfl, f"{name}Op"), x, element=_rescaled(m, x), **options)


def _positive(m, x):
    return m.op(tfl.AddOp, m.op(tfl.AbsOp, x), m.constant(0.25))


@step
def formula(m, x):
    need(is_float(x))
    return m.pick(
        lambda: m.op(m.pick(tfl.SqrtOp, tfl.RsqrtOp, tfl.LogOp), _positive(m, x)),
        lambda: m.op(tfl.PowOp, _positive(m, x), m.constant(m.pick(-2.0, -1.0, 0.5, 1.0))),
        lambda: m.op(tfl.PowOp, x, m.constant(m.pick(2.0, 3.0, 5.0))),
        lambda: m.op(tfl.DivOp, m.other(dims(x), x), _positive(m, x), **activation(m)),
        lambda: m.op(tfl.ExpOp, m.op(tfl.TanhOp, x)),
        lambda: m.op(tfl.PReluOp, x, m.other(m.narrower(dims(x)), x)),
        lambda: m.op(tfl.AddNOp, x, *(m.other(dims(x), x) for _ in range(m.pick(1, 2, 4)))),
        lambda: m.op(tfl.SoftmaxOp, x, beta=m.pick(0.5, 2.0)),
        lambda: m.op(tfl.L2NormalizationOp, x),
    )()


@step
def gelu(m, x):
    need(is_float(x))

    def times(y, factor, **options):
        return m.op(tfl.MulOp, y, m.constant(factor), **options)

    cube = m.pick(m.op(tfl.PowOp, x, m.constant(3.0)), m.op(tfl.MulOp, m.op(tfl.SquareOp, x), x))
    inner = m.op(tfl.AddOp, x, times(cube, m.pick(0.044715, 0.044715, 0.05)))
    curve = m.op(tfl.TanhOp, times(inner, math.sqrt(2 / math.pi)))
    gate = m.op(tfl.AddOp, curve, m.constant(1.0))
    return m.op(tfl.MulOp, times(x, 0.5), gate, **m.pick({}, activation(m)))


@step
def mean(m, x):
    need(not is_integer(x))
    options = {"keep_dims": m.pick(True, False), "element": _rescaled(m, x)}
    return m.op(m.pick(tfl.MeanOp, tfl.SumOp), x, m.ints(m.axes(len(dims(x)))), **options)


@step
def normalize(m, x):
    need(is_float(x))
    axes = m.axes(len(dims(x)))

    def average(y):
        chosen = m.pick(*[axes] * 7, axes[:1])
        return m.op(tfl.MeanOp, y, m.ints(chosen), keep_dims=True)

    centre = average(x)
    centred = m.op(tfl.SubOp, x, centre, **m.pick({}, {}, activation(m)))
    variance = average(m.op(tfl.SquaredDifferenceOp, x, centre))
    if m.pick(0, 1):
        variance = m.op(tfl.SubOp, variance, m.op(tfl.SquareOp, average(centred)))
    return m.op(tfl.MulOp, centred, m.op(tfl.RsqrtOp, _positive(m, variance)))


@step
def masked_softmax(m, x):
    need(is_float(x) and dims(x))
    mask = m.op(tfl.LessOp, m.input(m.narrower(dims(x))), m.constant(0.5))
    branches = (x, m.constant(m.pick(-1e9, -3.0)))[:: m.pick(1, -1)]
    return m.op(tfl.SoftmaxOp, m.op(tfl.SelectV2Op, mask, *branches))


@step
def top_k(m, x):
    need(is_float(x) and dims(x))
    k = m.ints(m.rng.randint(1, dims(x)[-1]))
    return m.ops(tfl.TopKV2Op, x, k, element=["float32", "int32"])[:: m.pick(1, -1)]


@step
def spectrum(m, x, length=None):
    need(is_float(x) and dims(x))
    length = length or m.pick(4, 8, 64, 128)
    rows, shape = m.reshape(x, (-1, 1, dims(x)[-1])), (1, length // 2 + 1)
    options = {"element": "complex64", "shape": (dims(rows)[0], *shape)}
    return m.op(
        tfl.ComplexAbsOp,
        m.op(tfl.RFFT2dOp, rows, m.ints([1, length]), **options),
        element="float32",
    )


@step
def layer_and_reader(m, x):
    y = m.pick(_layer, _layer, arithmetic, pool)(m, x)
    y = m.pick(*[lambda _, y: y] * 4, gpu_steps.reshape, gpu_steps.transpose)(m, y)
    readers = (arithmetic, arithmetic, clamp, _parts, gpu_steps.split, gpu_steps.gather_nd)
    return m.pick(*readers, gpu_steps.gather, gpu_steps.slice_)(m, y)


def _parts(m, x):
    axis = m.axis(len(dims(x))) % len(dims(x))
    count = m.pick(*(k for k in (2, 3, 4) if dims(x)[axis] % k == 0), 1)
    size = tfl.with_length(dims(x), axis, dims(x)[axis] // count)
    begins = (tfl.with_length((0,) * len(size), axis, i * size[axis]) for i in range(count))
    return [m.slice(x, begin, size) for begin in begins]


@step
def join_many(m, x):
    axis = m.axis(len(dims(x)))
    parts = [x, *(m.pick(x, m.other(dims(x), x)) for _ in range(m.pick(1, 2, 4, 6)))]
    joined = m.concatenation(m.rng.sample(parts, len(parts)), axis)
    return m.pick(lambda _, y: y, _parts)(m, joined)


@step
def in_other_layout(m, x):
    need(len(dims(x)) > 1)
    perm = m.rng.sample(range(len(dims(x))), len(dims(x)))
    y = m.op(tfl.TransposeOp, x, m.ints(perm))
    steps = (gpu_steps.pad, gpu_steps.concatenate, gpu_steps.slice_, gpu_steps.reverse)
    for _ in range(m.pick(0, 1, 1, 2, 3)):
        y = m.grown(y, m.pick(arithmetic, arithmetic, clamp, mean, gpu_steps.select, *steps))
    need(len(dims(y)) == len(perm))
    return m.op(tfl.TransposeOp, y, m.ints(m.pick(*[np.argsort(perm)] * 3, perm)))


@step
def requantize(m, x):
    need(not is_integer(x))
    if facts(x).quantization and m.pick(0, 1):
        return m.dequantize(x)
    return m.quantize(x, some_type(m.rng))


@step
def island(m, x):
    need(facts(x).quantization)

    def of_two(m, y):
        other = some_type(m.rng, [kind_of(facts(x).element)])
        z = m.dequantize(m.input(m.narrower(dims(y)), other))
        kind = m.pick(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.DivOp)
        return m.op(kind, y, _positive(m, z) if kind is tfl.DivOp else z, **activation(m))

    moves = (gpu_steps.pad, gpu_steps.transpose, gpu_steps.concatenate, gpu_steps.reduce, pool)
    y = m.dequantize(x)
    for _ in range(m.pick(0, 1, 1, 1, 2, 3)):
        inner = (function, formula, arithmetic, of_two, of_two, clamp, resize, m.pick(*moves))
        y = m.grown(y, m.pick(*inner))
    need(is_float(y))
    fixed = quantized(1 / 256, -128), quantized(1 / 128)
    return m.quantize(y, m.pick(*[_rescaled(m, x)] * 6, some_type(m.rng), m.pick(*fixed)))
