"""Seeded graphs with many branches, of the ops that may share bytes and of some that may not."""

import random

import numpy as np

from support.graphs import build, quantized, tensor
from xtac.dialects import tfl
from xtac.dialects.tensors import dims, facts


def tangle(seed, ops=24):
    """Each tensor is rows of 8 elements, so that only some runs of them are aligned."""
    rng = random.Random(seed)
    element = rng.choice(["float32", quantized(1 / 128), quantized(2**-15, bits=16)])

    def rows(b, x):
        start = rng.randrange(dims(x)[0])
        count = rng.randint(1, dims(x)[0] - start)
        if rng.random() < 0.5:
            return b.op(tfl.SliceOp, x, b.ints([start, 0]), b.ints([count, -1]))
        ends = b.ints([start + count, 8])
        step = b.ints([rng.choice([1, 1, 2]), 1])
        return b.op(tfl.StridedSliceOp, x, b.ints([start, 0]), ends, step)

    def swapped_halves(b, x):
        halves = [b.slice(x, [0, start], [dims(x)[0], 4]) for start in (4, 0)]
        return b.op(tfl.ConcatenationOp, *halves, axis=1)

    def reshaped(b, x):
        flat = b.op(tfl.ReshapeOp, x, b.ints([facts(x).size]))
        if rng.random() < 0.5:
            flat = b.op(tfl.SqueezeOp, b.op(tfl.ExpandDimsOp, flat, b.ints(0)))
        return b.op(tfl.ReshapeOp, flat, b.ints(dims(x)))

    def body(b, *values):
        values = list(values)

        def pick(fits=lambda x: True):
            fitting = list(filter(fits, values))
            return rng.choice(fitting[-rng.choice([1, 2, 4, 99]) :])

        def joined(b, x):
            parts = [x, *(pick() for _ in range(rng.randint(1, 3)))]
            rng.shuffle(parts)
            too_long = sum(dims(part)[0] for part in parts) > 64
            return rows(b, x) if too_long else b.op(tfl.ConcatenationOp, *parts, axis=0)

        def arithmetic(b, x):
            pair = [x, pick(lambda y: dims(y)[0] in (1, dims(x)[0]))]
            rng.shuffle(pair)
            return b.op(rng.choice([tfl.AddOp, tfl.SubOp, tfl.MulOp]), *pair)

        def activation(b, x):
            return b.op(tfl.LeakyReluOp, x, alpha=0.5)

        def reverse(b, x):
            return b.op(tfl.GatherOp, x, b.ints(np.arange(dims(x)[0])[::-1]))

        makers = [rows, rows, joined, joined, arithmetic, arithmetic, activation, reshaped]
        makers += [swapped_halves] + [reverse] * (facts(values[0]).kind != "int16")
        for _ in range(ops):
            values.append(rng.choice(makers)(b, pick()))
        return [x for x in values[2:] if x.first_use is None or rng.random() < 0.05]

    return build(body, *(tensor(rng.choice([4, 8, 12]), 8, of=element) for _ in range(2)))
