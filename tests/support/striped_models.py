"""Small graphs of the ops that can be cut into stripes, in floats and in integers."""

import itertools

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.graphs import build, noise, quantized, tensor, to_tflite
from support.quantized_models import floats, weights
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import dims, facts, scales
from xtac.passes.memory.stripes.building import apply_stripings
from xtac.passes.memory.stripes.stage import Stage, Striping
from xtac.targets.partitioning import operators

F32, Q8, Q16 = "float32", quantized(0.05, -9), quantized(2e-4, bits=16)
OTHER = {F32: F32, Q8: quantized(0.11, 21), Q16: quantized(5e-4, bits=16)}


def _layer(b, kind, x, shape, axis, **options):
    if not scales(x):
        return b.op(kind, x, floats(b, *shape), floats(b, shape[axis]), **options)
    w, wide = weights(b, *shape, axis=axis), facts(x).kind == "int16"
    element = quantized(np.multiply(scales(w), scales(x)), bits=32 << wide, axis=0)
    bias = b.constant(np.arange(shape[axis]) * 37 - 200, element)
    return b.op(kind, x, w, bias, element=OTHER[Q16 if wide else Q8], **options)


def _window(stride, padding, dilation=1):
    dilations = {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
    return {"stride_h": stride, "stride_w": stride, "padding": padding, **dilations}


def conv(b, x, channels, taps=1, stride=1, padding="SAME", dilation=1):
    shape = channels, taps, taps, dims(x)[3]
    return _layer(b, tfl.Conv2DOp, x, shape, 0, **_window(stride, padding, dilation))


def depthwise(b, x, taps=3, stride=1, padding="SAME", dilation=1):
    shape = 1, taps, taps, dims(x)[3]
    return _layer(b, tfl.DepthwiseConv2DOp, x, shape, 3, **_window(stride, padding, dilation))


def dense(b, x, units):
    return _layer(b, tfl.FullyConnectedOp, x, (units, dims(x)[-1]), 0, keep_num_dims=True)


def pool(b, x, taps, stride, padding="SAME", kind=tfl.AveragePool2DOp):
    sizes = {"filter_height": taps, "filter_width": taps}
    return b.op(kind, x, stride_h=stride, stride_w=stride, padding=padding, **sizes)


def bordered(b, x, before=1, after=1):
    return b.pad(x, [(0, 0), (before, after), (before, after), (0, 0)])


def residual(b, x, expansion=4):
    y = depthwise(b, conv(b, x, dims(x)[3] * expansion))
    return b.op(tfl.AddOp, x, conv(b, y, dims(x)[3]), element=facts(y).element)


def mobile(b, x):
    """The start of a MobileNetV2."""
    x = conv(b, conv(b, x, 16, 3, 2), 8)
    x = residual(b, conv(b, depthwise(b, conv(b, x, 48), stride=2), 8), 6)
    return b.op(tfl.MeanOp, x, b.ints([1, 2]))


def from_torch(b, x):
    """Channels come first, and each border is a PAD."""
    x = conv(b, bordered(b, b.transpose(x, [0, 2, 3, 1])), 8, 3, 1, "VALID")
    x = conv(b, depthwise(b, bordered(b, conv(b, x, 32)), 3, 2, "VALID"), 8)
    return b.op(tfl.MeanOp, x, b.ints([1, 2]))


def branches(b, x):
    """Two of the three results are read again, and they differ in height."""
    y = conv(b, x, 8, 3)
    z = b.concatenation([depthwise(b, y, 5, 2), conv(b, pool(b, y, 3, 2), 8)], 3)
    return y, z, pool(b, z, 2, 1, kind=tfl.MaxPool2DOp)


def enlarged(kind, factor, **options):
    def body(b, x):
        size = b.ints([factor * n for n in dims(x)[1:3]])
        return conv(b, b.op(kind, x, size, **options), 4, 3)

    return body


def spread(taps, stride, padding="SAME"):
    def body(b, x):
        _, height, width, depth = dims(x)
        size, shape = b.ints([1, height * stride, width * stride, 4]), (4, taps, taps, depth)
        w = weights(b, *shape) if scales(x) else floats(b, *shape)
        strides = {"stride_h": stride, "stride_w": stride}
        return b.op(tfl.TransposeConvOp, size, w, x, padding=padding, **strides)

    return body


def shuffled_pixels(b, x):
    return b.op(tfl.DepthToSpaceOp, b.slice(x, [0, 0, 1, 4], [1, -1, 3, 8]), block_size=2)


def attention(b, x, keys):
    scores = b.op(tfl.BatchMatMulOp, dense(b, x, 8), keys, adj_y=True)
    shares = quantized(1 / 256, -128) if scales(x) else F32
    return b.op(tfl.BatchMatMulOp, b.op(tfl.SoftmaxOp, scores, element=shares), keys)


def tokens(b, x):
    """Rows of an image become tokens, with a constant that is as long as they are."""
    _, height, width, depth = dims(x)
    y = b.reshape(x, (height, width * depth))
    y = b.op(tfl.AddOp, y, b.real_constant(np.linspace(-1, 1, height)[:, None], y))
    y = b.op(tfl.SubOp, y, b.op(tfl.MeanOp, y, b.ints([1]), keep_dims=True))
    return dense(b, y, 16)


def gated(b, x):
    y = depthwise(b, conv(b, x, 56), stride=2)
    slopes = b.real_constant(np.linspace(-1, 1, 56).reshape(1, 1, 56), y)
    return b.op(tfl.MeanOp, b.op(tfl.PReluOp, y, slopes), b.ints([1, 2]))


def model(body, element, *shapes):
    return build(body, *(tensor(*shape, of=element) for shape in shapes))


def bits_on_litert(module):
    """Return the outputs on the reference kernels and on XNNPACK, and the integers on the others.

    Those others multiply floats in blocks that follow the shapes.
    """
    found, contents = [], module if isinstance(module, bytes) else to_tflite(module)
    for kernels in ("BUILTIN_REF", "AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
        resolver = OpResolverType[kernels]
        interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        for seed, x in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(x["index"], noise(x["shape"], x["dtype"], seed))
        interpreter.invoke()
        for y in (interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()):
            assert len(np.unique(y)) > 2
            if y.dtype.kind != "f" or "WITHOUT" not in kernels:
                found.append((kernels, y.shape, y.tobytes()))
    return found


IMAGE = (1, 13, 10, 4)
STAGES = {
    "residual": (residual, 1, IMAGE),
    "residual by columns": (residual, 2, IMAGE),
    "residual by batch": (residual, 0, (3, 4, 5, 4)),
    "branches": (branches, 1, (1, 21, 6, 4)),
    "dilated": (lambda b, x: depthwise(b, conv(b, x, 4, 3, dilation=2), 2), 1, IMAGE),
    "a wide border": (lambda b, x: conv(b, bordered(b, x, 5, 4), 4, 3, 2, "VALID"), 1, IMAGE),
    "transposed": (lambda b, x: conv(b, b.transpose(x, [0, 2, 3, 1]), 4, 3), 1, (1, 3, 12, 7)),
    "nearest": (enlarged(tfl.ResizeNearestNeighborOp, 2), 1, IMAGE),
    "bilinear": (enlarged(tfl.ResizeBilinearOp, 4, half_pixel_centers=True), 1, (1, 6, 3, 4)),
    "3 taps spread by 2": (spread(3, 2), 1, (1, 6, 3, 4)),
    "8 taps spread by 2": (spread(8, 2), 2, (1, 3, 7, 4)),
    "2 taps spread by 2": (spread(2, 2, "VALID"), 1, (1, 6, 3, 4)),
    "shuffled pixels": (shuffled_pixels, 1, (1, 5, 4, 12)),
    "attention": (attention, 1, (2, 9, 8), (2, 7, 8)),
    "tokens": (tokens, 0, IMAGE),
    "channels": (gated, 1, IMAGE),
    "dense channels": (lambda b, x: b.op(tfl.ReluOp, dense(b, x, 51)), 1, (3, 8)),
}


def stripe(module, axis, borders, heights):
    """Make all the ops one stage, with stripes of these heights over and over."""
    ops = operators(main_function(module))
    stage = Stage.of(ops, axis)
    cuts = itertools.accumulate(itertools.cycle(heights), initial=0)
    cuts = [*itertools.takewhile(lambda cut: cut < stage.units, cuts), stage.units]
    stripes = tuple(itertools.starmap(range, itertools.pairwise(cuts)))
    apply_stripings(main_function(module), [Striping(0, len(ops), axis, stripes, borders)])
    module.verify()
    assert len(stripes) > 1
    return module
