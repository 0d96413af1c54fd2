"""One random op of each family that the GPU refuses or gets wrong.

A step adds its op to a tensor of any shape and type, or raises `Unknown` if it has no form for it.
`m` is a `Maker`, from gpu_families.py.
"""

import math

import numpy as np

from support.graphs import quantized
from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import facts

STEPS = {}


def step(function):
    STEPS[function.__name__.rstrip("_")] = function
    return function


def need(condition):
    if not condition:
        raise Unknown("the step has no form for this tensor")


def dims(x):
    return facts(x).shape


def is_float(x):
    return facts(x).kind == "float32"


def is_integer(x):
    return facts(x).kind in ("int32", "int64")


@step
def unary(m, x):
    if is_integer(x):
        return m.op(tfl.NegOp, x)
    return m.op(m.pick(tfl.ReluOp, *[tfl.TanhOp, tfl.AbsOp, tfl.GeluOp] * is_float(x)), x)


@step
def binary(m, x):
    y = m.other(m.narrower(dims(x)), x)
    kind = m.pick(tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.MaximumOp, tfl.MinimumOp)
    return m.op(kind, *m.pick((x, y), (x, y), (y, x)))


@step
def outer_binary(m, x):
    y = m.other(tuple(m.pick(1, 3) if n == 1 else m.pick(1, n) for n in (1, *dims(x))), x)
    return m.op(m.pick(tfl.AddOp, tfl.SubOp, tfl.MulOp), *m.pick((x, y), (y, x)))


@step
def divide(m, x):
    need(not facts(x).quantization)
    kind = tfl.DivOp if is_float(x) else m.pick(tfl.FloorDivOp, tfl.FloorModOp)
    return m.op(kind, x, m.weights(m.narrower(dims(x)), x))


@step
def select(m, x):
    need(not facts(x).quantization)
    kind = m.pick(tfl.LessOp, tfl.GreaterEqualOp, *[tfl.EqualOp] * is_integer(x))
    left = m.pick(lambda: x, lambda: m.computed(m.narrower(dims(x)), x))()
    condition = m.op(kind, left, m.other(m.narrower(dims(left)), x))
    return m.op(tfl.SelectV2Op, condition, x, m.other(m.narrower(dims(x)), x))


@step
def reduce(m, x):
    kinds = (tfl.ReduceMaxOp, tfl.ReduceMinOp, tfl.SumOp, *[tfl.MeanOp] * 2 * (not is_integer(x)))
    return m.op(m.pick(*kinds), x, m.ints(m.axes(len(dims(x)))), keep_dims=m.pick(True, False))


@step
def arg_max(m, x):
    need(not facts(x).quantization)
    axis = m.constant(m.axis(len(dims(x))), m.pick("int32", "int32", "int64"))
    return m.op(m.pick(tfl.ArgMaxOp, tfl.ArgMinOp), x, axis, element=m.pick("int32", "int64"))


@step
def cumsum(m, x):
    need(not facts(x).quantization)
    options = {name: m.pick(False, False, True) for name in ("exclusive", "reverse")}
    return m.op(tfl.CumsumOp, x, m.ints(m.axis(len(dims(x)))), **options)


@step
def softmax(m, x):
    need(facts(x).kind != "int16")
    need(dims(x) and not is_integer(x))
    if is_float(x):
        return m.op(m.pick(tfl.SoftmaxOp, tfl.SoftmaxOp, tfl.LogSoftmaxOp), x)
    signed = facts(x).kind == "int8"
    return m.op(tfl.SoftmaxOp, x, element=quantized(1 / 256, -128 * signed, signed=signed))


@step
def reshape(m, x):
    shape = list(dims(x))
    for _ in range(2):
        at = m.rng.randrange(len(shape) + 1)
        n = math.prod(shape[at : at + 2])
        factor = m.pick(*(k for k in range(1, n + 1) if n % k == 0))
        shape[at : at + 2] = m.pick([n], [factor, n // factor], [factor, 1, n // factor])
    need(len(shape) <= 6)
    return m.op(tfl.ReshapeOp, x, m.ints(shape))


@step
def expand_dims(m, x):
    return m.op(tfl.ExpandDimsOp, x, m.ints(m.axis(len(dims(x)) + 1)))


@step
def squeeze(m, x):
    need(1 in dims(x))
    return m.op(tfl.SqueezeOp, x, squeeze_dims=m.pick((), (dims(x).index(1),)))


@step
def transpose(m, x):
    need(dims(x))
    perm = m.rng.sample(range(len(dims(x))), len(dims(x)))
    return m.op(tfl.TransposeOp, x, m.ints([p - len(perm) * m.pick(*[0] * 9, 1) for p in perm]))


@step
def slice_(m, x):
    need(dims(x))
    begin = [m.pick(0, m.rng.randrange(n)) for n in dims(x)]
    size = [m.pick(-1, n - i, m.rng.randint(1, n - i)) for n, i in zip(dims(x), begin, strict=True)]
    kind = m.pick("int32", "int32", "int64")
    return m.op(tfl.SliceOp, x, m.constant(begin, kind), m.constant(size, kind))


@step
def strided_slice(m, x):
    need(dims(x))
    count = m.pick(len(dims(x)), m.rng.randint(1, len(dims(x))))
    begin = [m.pick(0, 0, 0, 1, -1, -2) for _ in range(count)]
    end = [m.pick(n, n, 2, -1, 99) for n in dims(x)[:count]]
    strides = [m.pick(1, 1, 1, 1, 2, 3, -1) for _ in range(count)]
    masks = {name: m.rng.getrandbits(count) for name in ("begin_mask", "end_mask")}
    free = m.rng.sample(range(count), count)
    for name in ("shrink_axis_mask", "shrink_axis_mask", "new_axis_mask", "ellipsis_mask"):
        if free and m.pick(0, 0, 1):
            masks[name] = masks.get(name, 0) | 1 << free.pop()
    masks["begin_mask"] &= ~masks.get("shrink_axis_mask", 0)
    y = m.op(tfl.StridedSliceOp, x, *map(m.ints, (begin, end, strides)), **masks)
    entries = [entry for entry in y.owner.constant_subscript() if entry is not None]
    need(not any(n < 0 and i in (1, -2) for n, i in zip(dims(x), entries, strict=False)))
    return y  # A dynamic length may be 1, and LiteRT does not check an index.


@step
def concatenate(m, x):
    axis = m.axis(len(dims(x)))
    shapes = [tfl.with_length(dims(x), axis, m.pick(1, 2, 4)) for _ in range(m.pick(1, 2))]
    parts = [x, *(m.other(shape, x) for shape in shapes), *[x] * m.pick(0, 0, 1)]
    return m.concatenation(m.rng.sample(parts, len(parts)), axis)


@step
def pack(m, x):
    parts = [x, *(m.other(dims(x), x) for _ in range(m.pick(0, 1, 1, 2))), *[x] * m.pick(0, 0, 1)]
    return m.op(tfl.PackOp, *parts, values_count=len(parts), axis=m.axis(len(dims(x)) + 1))


@step
def unpack(m, x):
    axis = m.axis(len(dims(x)))
    return m.ops(tfl.UnpackOp, x, num=dims(x)[axis], axis=axis)


@step
def split(m, x):
    axis = m.axis(len(dims(x)))
    n = dims(x)[axis]
    if n > 1 and m.pick(True, False):
        first = m.rng.randrange(1, n)
        sizes = m.ints([first, m.pick(-1, n - first)])
        return m.ops(tfl.SplitVOp, x, sizes, m.ints(axis), num_splits=2)
    count = m.pick(*(k for k in range(1, 9) if n % k == 0))
    return m.ops(tfl.SplitOp, m.ints(axis), x, num_splits=count)


@step
def broadcast_to(m, x):
    shape = (*m.shape(m.pick(0, 0, 1, 2)), *(m.pick(1, 3, 11) if n == 1 else n for n in dims(x)))
    return m.op(tfl.BroadcastToOp, x, m.constant(shape, m.pick("int32", "int32", "int64")))


@step
def fill(m, x):
    return m.op(tfl.AddOp, x, m.op(tfl.FillOp, m.ints(dims(x)), m.other((), x)))


@step
def zeros_like(m, x):
    need(not facts(x).quantization)
    return m.op(tfl.MaximumOp, x, m.op(tfl.ZerosLikeOp, x))


@step
def tile(m, x):
    need(dims(x))
    times = [m.pick(1, 1, 2, 3) for _ in dims(x)]
    return m.op(tfl.TileOp, x, m.constant(times, m.pick("int32", "int32", "int64")))


@step
def pad(m, x):
    need(dims(x))
    amounts = [m.pick((0, 0), (0, 0), (1, 0), (0, 2), (1, 1)) for _ in dims(x)]
    amounts = m.constant(amounts, m.pick("int32", "int32", "int64"))
    if m.pick(0, 0, 1):
        return m.op(tfl.PadV2Op, x, amounts, m.real_constant(2, x))
    return m.op(tfl.PadOp, x, amounts)


@step
def mirror_pad(m, x):
    need(dims(x))
    amounts = [[m.pick(0, min(n - 1, 2), min(n - 1, 1)) for _ in "ab"] for n in dims(x)]
    return m.op(tfl.MirrorPadOp, x, m.ints(amounts), mode=m.pick("REFLECT", "SYMMETRIC"))


@step
def reverse(m, x):
    return m.op(tfl.ReverseV2Op, x, m.ints([m.axis(len(dims(x)))]))


@step
def gather(m, x):
    axis = m.axis(len(dims(x)))
    return m.op(
        tfl.GatherOp, x, m.any_indices(m.shape(m.pick(0, 1, 1, 2, 3)), dims(x)[axis]), axis=axis
    )


@step
def batched_gather(m, x):
    need(len(dims(x)) > 1)
    axis = m.rng.randrange(1, len(dims(x)))
    count = m.rng.randint(1, axis)
    indices = m.any_indices((*dims(x)[:count], *m.shape(m.pick(0, 1, 2))), dims(x)[axis])
    return m.op(tfl.GatherOp, x, indices, axis=axis, batch_dims=count)


@step
def gather_nd(m, x):
    need(dims(x))
    depth = m.rng.randint(1, len(dims(x)))
    indices = m.any_indices((*m.shape(m.pick(0, 1, 1, 2)), depth), min(dims(x)[:depth]))
    return m.op(tfl.GatherNdOp, x, indices)


@step
def look_up(m, x):
    need(not is_integer(x))
    table = m.weights((7, *m.shape(m.pick(0, 1, 1, 2))), x)
    if is_float(x) and len(dims(table)) > 1 and m.pick(0, 0, 1):
        rows = m.op(tfl.EmbeddingLookupOp, m.indices((m.pick(1, 3, 5),), 7), table)
    else:
        rows = m.op(tfl.GatherOp, table, m.indices(m.shape(m.pick(0, 1, 2)), 7))
    return [rows, unary(m, x)]


@step
def one_hot(m, x):
    need(is_integer(x))
    values = m.constant(m.pick(1.0, 2.0)), m.constant(m.pick(0.0, 0.5))
    return m.op(tfl.OneHotOp, x, m.ints(m.pick(4, 7)), *values, axis=m.pick(-1, len(dims(x)) // 2))


@step
def update(m, x):
    need(dims(x) and not facts(x).quantization)
    part = m.other(tuple(m.pick(n, m.rng.randint(1, n)) for n in dims(x)), x)
    return m.op(tfl.DynamicUpdateSliceOp, x, part, m.any_indices((len(dims(x)),), 3))


@step
def computed_slice(m, x):
    need(dims(x))
    size = [m.pick(n, max(n - 1, 1)) for n in dims(x)]
    room = m.ints([n - length for n, length in zip(dims(x), size, strict=True)])
    begin = m.op(tfl.MinimumOp, m.indices((len(size),), 2), room)
    return m.op(tfl.SliceOp, x, begin, m.ints(size))


@step
def scatter(m, x):
    need(dims(x) and not facts(x).quantization)
    outer = (dims(x)[0] + 1, *m.shape(m.pick(0, 1)))
    places = m.numbers.permutation(math.prod(outer))[: dims(x)[0]]
    indices = m.ints(np.stack(np.unravel_index(places, outer), -1))
    return m.op(tfl.ScatterNdOp, indices, x, m.ints((*outer, *dims(x)[1:])), element=facts(x).kind)


@step
def select_rows(m, x):
    need(dims(x) and is_float(x))
    condition = m.op(tfl.LessOp, m.input(m.pick(dims(x), dims(x)[:1])), m.constant(0.0))
    return m.op(tfl.SelectOp, condition, x, m.other(dims(x), x))


@step
def matmul(m, x):
    need(len(dims(x)) > 1 and facts(x).kind in ("float32", "int8"))
    adj_x, adj_y, swapped = (m.pick(False, False, True) for _ in range(3))
    batch, n = m.pick(dims(x)[:-2], m.narrower(dims(x)[:-2])), m.pick(1, 3, 4, 8)
    if swapped:
        y = m.other((*batch, *(n, dims(x)[-1 if adj_y else -2])[:: -1 if adj_x else 1]), x)
    else:
        y = m.other((*batch, *(dims(x)[-2 if adj_x else -1], n)[:: -1 if adj_y else 1]), x)
    element = "float32" if is_float(x) else quantized(0.1, 2)
    operands = (y, x) if swapped else (x, y)
    return m.op(tfl.BatchMatMulOp, *operands, adj_x=adj_x, adj_y=adj_y, element=element)


@step
def dense(m, x):
    need(dims(x) and not is_integer(x))
    keep, units = m.pick(True, False), m.pick(1, 3, 8)
    shape = units, math.prod(dims(x)[-1 if keep else m.pick(-1, -2) :])
    if is_float(x):
        operands, element = (m.other(shape, x), m.weights((units,), x)), "float32"
    else:
        signed = facts(x).kind == "int8"
        scale = facts(x).quantization.scales[0]
        filter = m.constant(
            m.numbers.integers(-100, 100, shape) + 128 * (not signed),
            quantized(0.01, 128 * (not signed), signed=signed),
        )
        bias = m.constant(m.numbers.integers(-999, 999, units), quantized(scale * 0.01, bits=32))
        operands, element = (filter, bias), quantized(0.1, 128 * (not signed), signed=signed)
    return m.op(tfl.FullyConnectedOp, x, *operands, keep_num_dims=keep, element=element)


@step
def packed_dense(m, x):
    need(dims(x) and is_float(x))
    units = m.pick(1, 3, 8)
    each = quantized(m.numbers.uniform(0.005, 0.01, units), axis=0)
    stored = m.constant(
        m.numbers.integers(-99, 99, (units, dims(x)[-1])), m.pick(each, quantized(0.01))
    )
    bias = [m.weights((units,), x) for _ in range(m.pick(0, 1))]
    return m.op(tfl.FullyConnectedOp, x, m.dequantize(stored), *bias, keep_num_dims=True)


@step
def convolve(m, x):
    need(len(dims(x)) in (4, 5) and is_float(x))
    window, channels = [m.pick(1, 2, 3) for _ in dims(x)[2:]], dims(x)[-1]
    options = {"padding": m.pick("SAME", "VALID"), "stride_h": m.pick(1, 2)}
    if len(window) == 2:
        return m.op(
            tfl.Conv2DOp, x, m.weights((3, *window, channels), x), m.weights(3, x), **options
        )
    options |= {m.pick("stride_d", "dilation_d_factor"): m.pick(1, 2)}
    filter = m.constant(m.numbers.uniform(-1, 1, (*window, channels, 3)), "float32")
    return m.op(tfl.Conv3DOp, x, filter, *[m.weights(3, x) for _ in range(m.pick(0, 1))], **options)


@step
def dilate(m, x):
    need(len(dims(x)) == 4 and is_float(x))
    block, window, margin = [m.pick(2, 3), m.pick(1, 2)], m.pick(2, 3), m.pick(3, 4)
    spare = [-(n + 2 * margin) % k for n, k in zip(dims(x)[1:], block, strict=False)]
    amounts = m.ints([(margin, margin + n) for n in spare])
    blocks = m.op(tfl.SpaceToBatchNdOp, x, m.ints(block), amounts)
    kind, count = m.pick((tfl.Conv2DOp, dims(x)[3]), (tfl.DepthwiseConv2DOp, 1))
    filter = m.weights((count, window, window, dims(x)[3]), x)
    y = m.op(kind, blocks, filter, m.weights(dims(x)[3], x), padding="VALID")
    return m.op(tfl.BatchToSpaceNdOp, y, m.ints(block), m.ints([(m.pick(0, 1), n) for n in spare]))


@step
def space_to_batch(m, x):
    need(len(dims(x)) in (3, 4))
    block = [m.pick(1, 2, 3) for _ in dims(x)[1:-1]]
    amounts = [(1, -(n + 1) % k) for n, k in zip(dims(x)[1:], block, strict=False)]
    return m.op(tfl.SpaceToBatchNdOp, x, m.ints(block), m.ints(amounts))


@step
def batch_to_space(m, x):
    need(len(dims(x)) in (3, 4))
    block = [m.pick(1, 2) for _ in dims(x)[1:-1]]
    need(dims(x)[0] % math.prod(block) == 0)
    return m.op(tfl.BatchToSpaceNdOp, x, m.ints(block), m.ints([(0, k - 1) for k in block]))
