"""The helpers for quantized back ends give LiteRT's results, bit for bit."""

import math

import numpy as np
import pytest

from support.graphs import build, noise, quantized, tensor
from support.oracle import REFERENCE, Runner
from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl import numerics as n


def last_op(module):
    return main_function(module).body.block.last_op.prev_op


@pytest.mark.parametrize(
    ("factor", "wanted"),
    [
        (0.5, (2**30, 0)),
        (3, (3 << 29, 2)),
        (1 - 2**-33, (2**30, 1)),
        (0.5 + 2**-32, (2**30 + 1, 0)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
        (0, (0, 0)),
    ],
)
def test_multipliers(factor, wanted):
    assert n.multiplier_and_shift(factor) == wanted


@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_made_of_the_helpers_is_that_of_litert(seed):
    rng = np.random.default_rng(seed)
    kind = "uint8" if seed % 4 == 0 else "int8"
    signed, taps = kind == "int8", rng.integers(1, 4, 2)
    shape = (1, *rng.integers(5, 10, 2), 3)
    # Powers of two make ties, where the ways of rounding differ.
    given, made, *each = 2.0 ** -rng.integers(4, 6, 6) * (rng.uniform(1, 2, 6) if seed % 3 else 1)
    each, zero = np.array(each if signed else each[:1]) / 8, 0 if signed else 128
    options = {
        "padding": ("SAME", "VALID")[seed % 5 == 0],
        "fused_activation_function": rng.choice(["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]).item(),
        "stride_h": int(rng.integers(1, 4)),
        "stride_w": int(rng.integers(1, 4)),
        "dilation_h_factor": int(rng.integers(1, 3)),
    }

    def body(b, x):
        axis = 0 if signed else None
        stored = (rng.integers(-20, 20, (4, *taps, 3)) + zero).astype(kind)
        w = b.constant(stored, quantized(each, zero, signed=signed, axis=axis))
        bias = b.constant(rng.integers(-99, 99, 4), quantized(each * given, bits=32, axis=axis))
        element = quantized(made, zero + 9, signed=signed)
        return b.op(tfl.Conv2DOp, x, w, bias, element=element, **options)

    module = build(body, tensor(*shape, of=quantized(given, zero + 5, signed=signed)))
    op, x = last_op(module), noise(shape, kind, seed)
    steps = x.astype(int) - n.scale_and_zero(op.input)[1]
    padded = np.pad(steps, [(0, 0), *n.explicit_padding(op), (0, 0)])
    span = (taps[0] - 1) * op.dilation_h_factor + 1, taps[1]
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, (1, 2))
    windows = windows[:, :: op.stride_h, :: op.stride_w, :, :: op.dilation_h_factor]
    weights = constant_array(op.filter).astype(int) - n.zero_points(op.filter)[0]
    sums = np.einsum("nyxchw,ohwc->nyxo", windows, weights) + constant_array(op.bias)
    scaled = n.rescale(sums, *zip(*map(n.multiplier_and_shift, n.layer_factors(op)), strict=True))
    got = (scaled + n.scale_and_zero(op.output)[1]).clip(*n.activation_bounds(op))
    assert np.array_equal(got, Runner(module, REFERENCE)([x])[0])


@pytest.mark.parametrize(("length", "stride"), [(7, 2), (8, 2), (8, 3), (5, 1)])
def test_a_transposed_convolution_crops_its_padding(length, stride):
    count = -(-length // stride)

    def body(b, x):
        operands = b.ints([1, length, 1, 1]), b.constant(np.ones((1, 4, 1, 1), "f")), x
        return b.op(tfl.TransposeConvOp, *operands, padding="SAME", stride_h=stride)

    module, x = build(body, tensor(1, count, 1, 1)), np.arange(1, count + 1, dtype="f")
    (before, after), _ = n.explicit_padding(last_op(module))
    spread = np.zeros((count - 1) * stride + 1)
    spread[::stride] = x
    whole = np.convolve(spread, np.ones(4))
    wanted = Runner(module, REFERENCE)([x.reshape(1, -1, 1, 1)])[0].ravel()
    assert np.array_equal(whole[before : len(whole) - after], wanted)


@pytest.mark.parametrize(
    ("kind", "function", "source", "result"),
    [
        (tfl.EluOp, lambda x: np.where(x < 0, np.expm1(x), x), (0.03, 11), (0.02, -70)),
        (tfl.ExpOp, np.exp, (0.02, 30), (0.03, -128)),
        (tfl.ExpOp, np.exp, (1e-4, 0, 16), (9e-4, 0, 16)),
        (tfl.ExpOp, np.exp, (3e-5, 0, 16), (7e-5, 0, 16)),
    ],
)
def test_tables_are_those_of_litert(kind, function, source, result):
    dtype = np.int16 if len(source) > 2 else np.int8
    x = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    module = build(
        lambda b, x: b.op(kind, x, element=quantized(*result)),
        tensor(len(x), of=quantized(*source)),
    )
    op = last_op(module)
    table = n.lookup_table(lambda x: function(x.astype(float)), op.input, op.output)
    assert np.array_equal(n.look_up(table, x), Runner(module, REFERENCE)([x])[0])


def test_what_has_no_answer_says_why():
    types = tensor(1, -1, 4, 2), tensor(2, of=quantized([1, 2], axis=0)), tensor(2, of=quantized())
    window = {"filter_height": 2, "filter_width": 2, "padding": "SAME"}
    module = build(lambda b, x, *_: b.op(tfl.MaxPool2DOp, x, **window), *types)
    plain, each, one = main_function(module).args
    for ask, why in [
        (lambda: n.scale_and_zero(plain), "not quantized"),
        (lambda: n.scale_and_zero(each), "several scales"),
        (lambda: n.multiplier_and_shift(math.inf), "overflows"),
        (lambda: n.explicit_padding(last_op(module)), "not static"),
        (lambda: n.lookup_table(np.sqrt, one, one), "no value"),
    ]:
        with pytest.raises(Unknown, match=why):
            ask()
