"""Ops on 16-bit activations: kept from a device, or computed in floats."""

import numpy as np
import pytest

from support.graphs import build, noise, quantized, run, tensor
from support.quantized_models import WIDE, WIDER, in_16_bits, wide_block
from support.rules import REGISTRY, apply_rule, assert_preserves, op_names
from xtac.compiler.verification.half import in_float16
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.quantized.wide_layers import wide_op_above_largest_rank
from xtac.passes.tac.wide_in_float import WideInFloat

BLOCK = 1, 4, 4, 16
OPS = {
    "mul": lambda b, x, y: b.op(tfl.MulOp, x, y, element=WIDER),
    "add": lambda b, x, y: b.op(tfl.AddOp, x, y, element=WIDER, pot_scale_int16=False),
    "sum": lambda b, x, y: b.op(tfl.SumOp, x, b.ints([0, -1]), element=WIDER),
    "select": lambda b, x, y: b.op(tfl.SelectV2Op, b.op(tfl.EqualOp, x, y), x, y),
    "join": lambda b, x, y: b.concatenation([x, b.constant(np.ones((2, 1, 4)), WIDE)], -2),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_is_the_same_above_the_largest_rank(name):
    assert_preserves(wide_op_above_largest_rank, in_16_bits(OPS[name], (2, 3, 4), (3, 1)))


def test_why_it_declines():
    product = OPS["mul"]
    plain = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(4))
    assert apply_rule(wide_op_above_largest_rank, plain) == "it is not quantized to 16 bits"
    deep = in_16_bits(product, (1, 1, 1, 1, 4), (4,))
    assert apply_rule(wide_op_above_largest_rank, deep) == "it has that form already"


def in_floats(module, target="litert-gpu"):
    ctx = REGISTRY.context()
    WideInFloat(target).apply(ctx, module)
    return ctx


@pytest.mark.parametrize("size", [0.01, 1, 30])
def test_floats_saturate_where_the_integers_do(size):
    module, inputs = in_16_bits(wide_block, BLOCK), [size * noise(BLOCK, "float32")]
    (wanted,) = run(module, inputs)
    in_floats(module)
    assert not {"quantize", "cast"} & set(op_names(module))
    for result in (module, in_float16(module)):
        assert abs(run(result, inputs)[0] - wanted).max() < 0.005 * abs(wanted).max()


@pytest.mark.parametrize("element", [WIDE, WIDER, quantized(1e-7, bits=16)])
def test_an_interface_keeps_its_integers_and_their_ends(element):
    def body(b, x):
        return b.op(tfl.AddOp, x, b.transpose(x, (1, 0)), pot_scale_int16=False)

    module = build(lambda b, x: b.op(tfl.ReluOp, body(b, x)), tensor(2, 2, of=element))
    inputs, types = [np.int16([[32767, -900], [5000, -32768]])], main_function(module).function_type
    (wanted,) = run(module, inputs)
    in_floats(module)
    assert op_names(module)[0] == op_names(module)[-1] == "cast"
    assert main_function(module).function_type == types
    for result in (module, in_float16(module)):
        assert abs(run(result, inputs)[0].astype(int) - wanted).max() <= 64


def test_an_op_whose_range_float16_lacks_stays_and_is_named():
    def body(b, x):
        y = b.op(tfl.TanhOp, b.op(tfl.LogisticOp, x))
        return b.op(tfl.MulOp, y, y, element=quantized(4, bits=16))

    ctx = in_floats(in_16_bits(body, (4,)))
    (warning,) = ctx.diagnostics
    assert warning.message == "it stays in 16 bits (2 ops do): int16 steps of 4 do not fit float16"


def test_a_device_with_16_bit_kernels_keeps_them():
    module = in_16_bits(wide_block, BLOCK)
    before = op_names(module)
    in_floats(module, "ethos-u55")
    assert op_names(module) == before


def test_a_product_whose_scales_litert_ignores_stays():
    def body(b, x):
        weights = b.constant(noise((4, 2), "int8"), quantized([0.01, 0.02], axis=1))
        return b.op(tfl.BatchMatMulOp, x, weights, element=WIDER)

    module = build(body, tensor(3, 4, of=WIDE))
    (wanted,) = run(module)
    in_floats(module)
    assert np.array_equal(run(module)[0], wanted)
