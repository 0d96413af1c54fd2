"""Float ops between DEQUANTIZE and QUANTIZE, and comparing them on every stored value."""

import numpy as np
from hypothesis import assume, currently_in_test_context

from support.exactness import (
    every_value,
)
from support.graphs import build, quantized, run, tensor
from support.rules import apply_rule
from xtac.dialects import tfl

I8, U8, I16 = quantized(0.031, 3), quantized(0.031, 131, signed=False), quantized(1e-4, bits=16)
TIES = "some results lie halfway between two steps, and later ops could magnify a step"
ROUND = quantized(0.01), quantized(0.02)


def magnified(b, y):
    """One step is far more than 1% of a float output that is near zero."""
    return b.dequantize(y)


def island(formula, result, *operands, then=lambda b, y: y):
    def body(b, *xs):
        return then(b, b.quantize(formula(b, *map(b.dequantize, xs)), result))

    return build(body, *operands)


def just(kind, *constants, **options):
    return lambda b, *xs: b.op(kind, *xs, *map(b.constant, constants), **options)


def on_every_value(formula, result, x, then=magnified):
    return island(formula, result, tensor(256, of=x), then=then), [every_value(x)]


def on_every_pair(formula, result, x, y, then=magnified):
    module = island(formula, result, tensor(256, 1, of=x), tensor(1, 256, of=y), then=then)
    return module, [every_value(x)[:, None], every_value(y)[None]]


def assert_same_bits(rule, module, inputs):
    """`rule` applies. Drawn scales may happen to give more ties than can be mended."""
    before = run(module, inputs)
    reason = apply_rule(rule, module)
    if reason and currently_in_test_context():
        assume(not reason.startswith(TIES))
    assert reason is None
    assert np.array_equal(before[0], run(module, inputs)[0])


def halved(then):
    """Every other result is a tie, which rounds by its place: 259 is no multiple of 8."""
    return island(just(tfl.MulOp, 0.5), quantized(0.5), tensor(259, of=quantized(0.5)), then=then)


def doubled_and_halved(b, y):
    scale, bits = y.type.element_type.data.scales[0], y.type.element_type.data.storage.bits
    return b.op(tfl.AddOp, y, y, element=quantized(2 * scale, bits=bits))


def vectors(*types):
    return [tensor(4, of=of) for of in types]


def doubled(b, y):
    return b.op(tfl.AddOp, y, y)


def why_declined(rule, formula, types):
    """`types` has that of the result, then those of the operands."""
    return apply_rule(rule, island(formula, types[0], *vectors(*types[1:]), then=doubled))
