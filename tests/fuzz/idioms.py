"""Openings of several ops, as converters write them, which random steps would hardly put together.

Each is what some rule for speed matches, or a near miss. Any tensor in one may get another reader.
"""

import math

import numpy as np

from fuzz.graph_steps import activation, clamp, convolution, fully_connected, resize
from fuzz.hard_steps import hybrid_layer, mask
from support import gpu_steps
from support.ethos_u_families import positive_type, some_type
from support.gpu_steps import dims, need
from support.graphs import quantized
from xtac.dialects import tfl
from xtac.dialects.tensors import facts

IDIOMS = []


def idiom(function):
    IDIOMS.append(function)
    return function


def _shared(m, x):
    if m.rng.random() < 0.06:
        m.outputs.append(x)
    return x


def _inner(m, *shape):
    """Mostly a result of arithmetic, as in a model: the rules are stricter with an input."""
    x = m.input((m.pick(1, 1, 2, -1), *shape))
    halved = m.op(tfl.MulOp, x, m.constant(0.5))
    return _shared(m, m.pick(x, halved, halved, halved, m.op(tfl.ReluOp, halved)))


def _noise(m, *shape):
    stored = m.numbers.normal(0, m.pick(*[0.2] * 6, 1e-3, 8), shape)
    if m.rng.random() < 0.04:
        return m.dequantize(m.constant(stored, "float16"))
    return m.constant(stored, "float32")


def _conv(m, x, count, window=(1, 1), **options):
    bias = m.pick(*[_noise(m, count)] * 2, m.constant(np.zeros(count), "float32"))
    options = {"padding": m.pick("SAME", "SAME", "VALID"), **activation(m), **options}
    if m.rng.random() < 0.1:
        options[m.pick("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")] = 2
    return _shared(m, m.op(tfl.Conv2DOp, x, _noise(m, count, *window, dims(x)[3]), bias, **options))


def _dense(m, x, count, **options):
    operands = x, _noise(m, count, dims(x)[-1]), m.pick(_noise(m, count), m.none())
    options = {"keep_num_dims": m.pick(True, True, False), **activation(m), **options}
    return _shared(m, m.op(tfl.FullyConnectedOp, *operands, **options))


def _layer(m, x, count):
    if len(dims(x)) == 4 and m.pick(0, 1):
        return _conv(m, x, count, m.pick((1, 1), (1, 1), (3, 3)))
    return _dense(m, x, count)


@idiom
def deep_convolution(m):
    x = _inner(m, m.pick(11, 12, 13), m.pick(11, 12), 32)
    if m.pick(0, 0, 1):
        x = m.pad(x, [(0, 0), *((m.pick(0, 1, 2), m.pick(0, 1, 3)) for _ in "hw"), (0, 0)])
    return _conv(m, x, 32, m.pick((3, 3), (3, 3), (1, 3), (3, 1)))


def _enlarged(m, x, factor):
    batch, height, width, depth = dims(x)
    size = height * factor, width * factor

    def by_layer():
        weights = _noise(m, 3, *[m.pick(factor, factor, factor + 1)] * 2, depth)
        operands = m.ints([abs(batch), *size, 3]), weights, x, m.pick(_noise(m, 3), m.none())
        return m.op(
            tfl.TransposeConvOp, *operands, stride_h=factor, stride_w=factor, padding="SAME"
        )

    def by_tiles():
        spread = m.reshape(x, (batch, height, 1, width, 1, depth))
        times = m.pick(*[[1, 1, factor, 1, factor, 1]] * 3, [1, factor, 1, 1, factor, 1])
        return m.reshape(m.op(tfl.TileOp, spread, m.ints(times)), (batch, *size, depth))

    def by_copies():
        mode = m.pick({}, {"half_pixel_centers": True}, {"align_corners": True})
        return m.op(tfl.ResizeNearestNeighborOp, x, m.ints(size), **mode)

    return _shared(m, m.pick(by_layer, by_tiles, by_copies, lambda: resize(m, x))())


@idiom
def decoder_stage(m):
    x = _enlarged(m, _inner(m, m.pick(1, 3, 4), m.pick(2, 5), m.pick(2, 8)), m.pick(2, 2, 3, 4))
    skips = [m.input((*dims(x)[:3], m.pick(1, 3))) for _ in range(m.pick(0, 0, 1, 2))]
    x = _shared(m, m.concatenation(m.rng.sample([x, *skips], len(skips) + 1), m.pick(3, -1)))
    return _conv(m, x, m.pick(2, 8), m.pick((1, 1), (3, 3), (3, 3), (5, 3), (2, 3)))


@idiom
def layers_in_a_row(m):
    x = _inner(m, 5, 6, m.pick(2, 3))
    plain = m.pick(*[{"fused_activation_function": "NONE"}] * 3, {})
    if m.pick(0, 0, 1):
        return _dense(m, _dense(m, x, 16, **plain), 2)
    y = _conv(m, x, 16, m.pick((1, 1), (1, 1), (3, 2)), **plain)
    if m.pick(0, 1):
        return _conv(m, y, 2, m.pick((1, 1), (3, 3)))
    window = {"filter_height": m.pick(2, 3), "filter_width": 2, "stride_h": 2, "stride_w": 2}
    return m.op(tfl.AveragePool2DOp, y, **window, padding=m.pick("SAME", "VALID"), **activation(m))


@idiom
def narrow_heads(m):
    x, options = _inner(m, 3, 4, 5), activation(m)
    x = m.reshape(x, m.pick(*[dims(x)] * 3, (dims(x)[0], 3, 2, 2, 5), (dims(x)[0], 3, 1, 2, 2, 5)))
    if len(dims(x)) == 4 and m.pick(0, 1):
        heads = [_conv(m, x, count, (3, 3), padding="SAME", **options) for count in (1, 4, 2)]
    else:
        heads = [_dense(m, x, count, keep_num_dims=True, **options) for count in (1, 4, 2)]
    m.outputs += heads[1:]
    return heads[0]


@idiom
def layer_normalisation(m):
    depth = m.pick(1, 4, 6)
    x = m.pick(lambda y: y, *[lambda y: _layer(m, y, depth)] * 3)(_inner(m, 3, 4, depth))
    axes = m.ints(m.pick([-1], [-1], m.axes(len(dims(x)))))
    mean = _shared(m, m.op(tfl.MeanOp, x, axes, keep_dims=True))
    spread = m.op(tfl.MeanOp, m.op(tfl.SquaredDifferenceOp, x, mean), axes, keep_dims=True)
    factor = _shared(m, m.op(tfl.RsqrtOp, m.op(tfl.AddOp, spread, m.constant(m.pick(1e-3, 1e-6)))))
    scale, shift = m.weights(depth, x), _noise(m, depth)
    if m.pick(0, 1):  # As Keras writes it, and then as PyTorch does.
        factor = m.op(tfl.MulOp, factor, scale)
        shift = m.op(tfl.SubOp, shift, m.op(tfl.MulOp, mean, factor))
        y = m.op(tfl.MulOp, x, factor)
    else:
        y = m.op(tfl.MulOp, m.op(tfl.MulOp, m.op(tfl.SubOp, x, mean), factor), scale)
    y = _shared(m, m.op(tfl.AddOp, y, shift, **m.pick({}, {}, activation(m))))
    moves = gpu_steps.transpose, gpu_steps.slice_, gpu_steps.reshape, gpu_steps.concatenate
    y = _layer(m, m.pick(*moves)(m, y) if m.pick(0, 1) else y, 3)
    return hybrid_layer(m, y) if m.pick(0, 0, 0, 1) else y


def _cut(m, x, axis, start, count):
    begin = tfl.with_length((0,) * len(dims(x)), axis, start)
    return m.slice(x, begin, tfl.with_length(dims(x), axis, count))


def _product_with_itself(m, x):
    need(len(dims(x)) > 1)
    return m.op(tfl.BatchMatMulOp, x, x, **{m.pick("adj_x", "adj_y"): True})


@idiom
def kept_token(m):
    x = _inner(m, 4, m.pick(2, 4), 6)
    steps = [convolution, fully_connected, hybrid_layer, clamp, gpu_steps.transpose]
    steps += [gpu_steps.reshape, gpu_steps.reduce, gpu_steps.concatenate, gpu_steps.select, mask]
    steps += [_product_with_itself] * 2
    x = _layer(m, x, 4)
    for _ in range(m.pick(0, 1, 2, 3)):
        x = _shared(m, m.pick(*steps)(m, x))
    axis = m.pick(*(axis for axis, n in enumerate(dims(x)) if n > 1))
    count = m.pick(1, dims(x)[axis] // 2)
    return _cut(m, x, axis, m.pick(0, dims(x)[axis] - count), count)


@idiom
def shuffled_parts(m):
    x = m.input((m.pick(1, 2, -1), 4, 6, 4), m.pick("float32", "float32", some_type(m.rng)))

    def regrouped(m, y):
        axis = m.pick(*(axis for axis, n in enumerate(dims(y)) if n > 1 and not n % 2))
        half = dims(y)[axis] // 2
        halves = [_shared(m, _cut(m, y, axis, start, half)) for start in (0, half)]
        return m.concatenation(halves[:: m.pick(1, 1, -1)], m.axis(len(dims(y))))

    moves = [gpu_steps.transpose] * 3 + [regrouped, regrouped, gpu_steps.reshape, gpu_steps.slice_]
    for _ in range(m.pick(2, 3, 4)):
        x = _shared(m, m.pick(*moves, clamp)(m, x))
    return x


@idiom
def grid_sampling(m):
    shape = (m.pick(1, 2), 3, 2, 4)
    table, alone = m.input((shape[0], 3, 5, 5)), (shape[0], m.pick(*[1] * 7, 3), 2, 4)

    def repeated(x):
        tiled = m.op(tfl.TileOp, x, m.ints([1, 3 // alone[1], 1, 1]))
        return m.pick(tiled, m.op(tfl.BroadcastToOp, x, m.ints(shape)))

    def corner():
        counts = [m.constant(x, "int32") for x in np.indices(shape)[:2]]
        columns = [*counts, *(repeated(m.indices(alone, 5)) for _ in "yx")]
        indices = m.concatenation([m.reshape(x, (*shape, 1)) for x in columns], -1)
        found = _shared(m, m.op(tfl.GatherNdOp, table, indices))
        return m.op(tfl.MulOp, found, m.pick(lambda x: x, repeated)(m.input(alone)))

    return m.op(tfl.AddOp, corner(), corner(), **activation(m)) if m.pick(0, 1) else corner()


@idiom
def flat_lookup(m):
    shape, row = m.pick((2, 3), (1, 4), (6,)), m.pick((), (4,), (2, 2))
    flat = m.reshape(m.indices(shape, 7), m.pick((math.prod(shape),), (1, math.prod(shape))))
    rows = m.op(tfl.GatherOp, m.input((7, *row)), flat, axis=0)
    return m.reshape(_shared(m, rows), (*shape[::-1], *m.pick(row, row, (math.prod(row),))))


@idiom
def window_attention(m):
    scores = _inner(m, 4, 256, 4)
    weights = mask(m, scores) if m.pick(0, 1) else m.op(tfl.SoftmaxOp, scores)
    values = m.pick(m.input, lambda shape: _noise(m, *shape))(m.pick((4, 4), (4, 4, 4)))
    values = m.op(tfl.MulOp, values, m.constant(0.5)) if m.pick(0, 1) else values
    return m.op(tfl.BatchMatMulOp, _shared(m, weights), values, adj_y=m.pick(True, False))


@idiom
def integer_transformer(m):
    def int8(reach=None):
        if m.rng.random() < 0.2:
            return quantized(2.0 ** m.rng.randint(-12, 2), m.pick(-128, 0, 127))
        return some_type(m.rng, ["int8"], reach or m.pick(0.1, 3, 3, 40))

    shape = m.pick(1, 2, -1), *m.shape(m.pick(0, 1, 2, 3, 4)), m.pick(3, 16, 37)
    x, made = m.input(shape, int8()), {"element": int8()}

    def fine():
        element = quantized(m.pick(1e-8, 4e-6, 3e-5), m.pick(-128, 0))
        stored = m.numbers.integers(-9, 9, m.narrower(shape[1:]))
        part = shape[0], *(m.pick(n, 1) for n in shape[1:])
        operands = (x, m.pick(m.input(part, element), m.constant(stored, element)))
        options = m.pick(made, {"element": facts(x).element}) | activation(m)
        return m.op(m.pick(tfl.AddOp, tfl.SubOp), *operands[:: m.pick(1, 1, -1)], **options)

    def product():
        other = m.input((m.pick(1, shape[-1]), shape[-1])[:: m.pick(1, -1)], int8())
        options = {"adj_y": dims(other)[0] != shape[-1], "element": int8(40)}
        return m.op(tfl.BatchMatMulOp, x, other, **options)

    def sloped():
        slopes = m.numbers.integers(-128, 128, m.narrower(shape[1:]))
        return m.op(tfl.PReluOp, x, m.constant(slopes, int8(0.5)), **made)

    def of_positive(kind):
        return m.op(kind, m.op(tfl.ReluOp, x, element=positive_type(m.rng)), **made)

    return m.pick(
        *(fine, fine, product, sloped),
        lambda: m.op(tfl.SoftmaxOp, x, beta=m.pick(1.0, 0.3), element=quantized(1 / 256, -128)),
        lambda: m.op(tfl.SquaredDifferenceOp, x, m.input(m.narrower(shape[1:]), int8()), **made),
        lambda: m.op(m.pick(tfl.HardSwishOp, tfl.GeluOp, tfl.ExpOp), x, **made),
        lambda: of_positive(m.pick(tfl.RsqrtOp, tfl.RsqrtOp, tfl.LogOp)),
        lambda: m.op(m.pick(tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op), x, **made),
        lambda: m.op(m.pick(tfl.MeanOp, tfl.SumOp), x, m.ints([m.axis(len(shape)), -1]), **made),
    )()


IDIOMS += [integer_transformer] * 3
