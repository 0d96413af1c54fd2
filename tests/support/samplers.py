"""Models that sample an image at computed places, spelled as the converters spell them."""

import numpy as np

from support.graphs import build, tensor
from xtac.dialects import tfl

SAMPLERS = {}
CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def sampler(body):
    """`body(b, image, y, x)` gets an image of [height, width, 4], and places of [1, 3, 5]."""

    def make(height=6, width=7):
        return build(body, tensor(height, width, 4), tensor(1, 3, 5), tensor(1, 3, 5))

    SAMPLERS[body.__name__] = make
    return body


def places(height=6, width=7, margin=3):
    """Inputs with places in and around the image. Float16 holds them, and none is whole."""
    rng = np.random.default_rng(0)
    image = rng.uniform(-1, 1, (height, width, 4))
    near = (rng.integers(-margin, n - 1 + margin, (1, 3, 5)) + 0.5 for n in (height, width))
    return [x.astype(np.float16).astype(np.float32) for x in (image, *near)]


def by(b, kind, x, number):
    return b.op(kind, x, b.constant(number, x.type.element_type))


def clamp(b, x, high):
    return by(b, tfl.MaximumOp, by(b, tfl.MinimumOp, x, high), 0)


def inside(b, x, length):
    tests = by(b, tfl.GreaterEqualOp, x, 0), by(b, tfl.LessOp, x, length)
    return b.op(tfl.LogicalAndOp, *tests)


def floor(b, x, kind="int64"):
    return b.cast(b.op(tfl.FloorOp, x), kind)


def sides(image):
    return image.type.get_shape()[:2]


def flat(b, image, y, x):
    return b.op(tfl.AddOp, by(b, tfl.MulOp, y, sides(image)[1]), x)


def rows(b, image, numbers):
    return b.op(tfl.GatherOp, b.reshape(image, (-1, 4)), numbers)


def columns(b, image, *parts):
    joined = b.concatenation([b.reshape(part, (1, 3, 5, 1)) for part in parts], -1)
    return b.op(tfl.GatherNdOp, image, joined)


def weighted(b, picked, weight):
    return b.op(tfl.MulOp, picked, b.reshape(weight, (1, 3, 5, 1)))


@sampler
def clamped_before(b, image, *at):
    y, x = (floor(b, clamp(b, v, n - 1.5)) for v, n in zip(at, sides(image), strict=True))
    return [columns(b, image, by(b, tfl.AddOp, y, i), by(b, tfl.AddOp, x, j)) for i, j in CORNERS]


@sampler
def clamped_after(b, image, y, x):
    (height, width), top, left = sides(image), floor(b, y), floor(b, x)
    lower = clamp(b, by(b, tfl.AddOp, top, 1), height - 1)
    picked = rows(b, image, flat(b, image, lower, clamp(b, left, width - 1)))
    return weighted(b, picked, b.op(tfl.SubOp, b.cast(lower, "float32"), y))


@sampler
def selected(b, image, y, x):
    """A mask on the integers lets a flat index through."""
    (height, width), top, left = sides(image), floor(b, y), by(b, tfl.AddOp, floor(b, x), 1)
    valid = b.op(tfl.LogicalAndOp, inside(b, top, height), inside(b, left, width))
    numbers = b.op(tfl.SelectV2Op, valid, flat(b, image, top, left), b.constant(0, "int64"))
    return weighted(b, rows(b, image, numbers), b.op(tfl.SubOp, b.cast(left, "float32"), x))


@sampler
def multiplied_by_mask(b, image, y, x):
    (height, width), top, left = sides(image), floor(b, y), floor(b, x)
    valid = b.op(tfl.LogicalAndOp, inside(b, top, height), inside(b, left, width))
    return rows(b, image, b.op(tfl.MulOp, b.cast(valid, "int64"), flat(b, image, top, left)))


@sampler
def masked_pairs(b, image, *at):
    pairs = floor(b, b.op(tfl.PackOp, *at, axis=3, values_count=2))
    valid = b.op(tfl.ReduceAllOp, inside(b, pairs, sides(image)), b.ints([-1]), keep_dims=True)
    return b.op(tfl.GatherNdOp, image, b.op(tfl.SelectV2Op, valid, pairs, b.constant(0, "int64")))


@sampler
def as_pytorch(b, image, *at):
    """A mask on the floats, and then negative indices counted from the end."""
    floors, parts = [b.op(tfl.FloorOp, v) for v in at], []
    tests = (inside(b, v, n) for v, n in zip(floors, sides(image), strict=True))
    valid = b.op(tfl.LogicalAndOp, *tests)
    for v, n in zip(floors, sides(image), strict=True):
        i = b.op(tfl.SelectV2Op, valid, b.cast(v, "int32"), b.ints(0))
        parts.append(b.op(tfl.SelectOp, by(b, tfl.LessOp, i, 0), by(b, tfl.AddOp, i, n), i))
    batch = b.ints(np.zeros((1, 3, 5)))
    return columns(b, b.reshape(image, (1, *sides(image), 4)), batch, *parts)


@sampler
def unchecked(b, image, y, x):
    """It raises on a place outside the image."""
    return columns(b, image, floor(b, y), by(b, tfl.AddOp, floor(b, x), 1))


def _flat_in_floats(b, image, at, kind):
    pairs = zip(at, sides(image), strict=True)
    y, x = (clamp(b, b.op(tfl.FloorOp, v), n - 1) for v, n in pairs)
    return rows(b, image, b.cast(flat(b, image, y, x), kind))


@sampler
def flat_in_floats(b, image, *at):
    return _flat_in_floats(b, image, at, "int64")


@sampler
def flat_in_floats_to_int32(b, image, *at):
    return _flat_in_floats(b, image, at, "int32")
