import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import CallOp

from support.exactness import briefly, bytes_, every_value
from support.graphs import build, quantized, run, tensor
from support.rules import apply_rule
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.quantized import in_float
from xtac.passes.rewrites.reasoning.roundings import Bounds, integer_results
from xtac.passes.rewrites.reasoning.steps import may_move_a_step

I8, FINER, COARSER = quantized(0.5), quantized(0.4), quantized(0.6)


def plus(real, result):
    return lambda b, x: b.op(tfl.AddOp, x, b.constant([1], quantized(real)), element=result)


@pytest.mark.parametrize(
    ("then", "is_harmless"),
    [
        (lambda b, x: x, True),
        (lambda b, x: [b.reshape(x, (2, 2)), b.op(tfl.MaximumOp, x, x)], True),
        (lambda b, x: b.quantize(x, quantized(0.5, 128, signed=False)), True),
        (lambda b, x: b.quantize(x, FINER), False),
        (plus(0.3, COARSER), True),
        (plus(0.3, FINER), False),
        (plus(0.25, I8), False),  # -0.5 and 0.5 steps round to -1 and 1.
        (lambda b, x: b.op(tfl.AddOp, x, x, element=COARSER), False),
        (lambda b, x: [x, b.dequantize(x)], False),
        (lambda b, x: b.op(tfl.ArgMaxOp, x, b.ints(0), element="int32"), False),
        (lambda b, x: b.op(tfl.GreaterOp, x, b.real_constant([0], x)), False),
        (lambda b, x: b.op(tfl.SumOp, x, b.ints([0])), False),
    ],
)
def test_what_magnifies_a_step(then, is_harmless):
    module = build(then, tensor(4, of=I8))
    assert may_move_a_step(main_function(module).args[0]) is is_harmless


@pytest.mark.parametrize(("result", "is_harmless"), [(COARSER, True), (FINER, False)])
def test_a_step_is_followed_into_the_callers_of_a_public_function(result, is_harmless):
    callee = main_function(build(lambda b, x: x, tensor(4, of=I8)))
    module = build(lambda b, x: b.quantize(x, result), tensor(4, of=I8))
    callee.detach()
    callee.sym_name = StringAttr("callee")
    module.body.block.add_op(callee)
    (x,), first = main_function(module).args, main_function(module).body.block.first_op
    call = CallOp("callee", [x], [x.type])
    first.parent.insert_op_before(call, first)
    first.operands = call.results
    assert may_move_a_step(callee.args[0]) is is_harmless


def test_two_rules_do_not_each_take_a_step_of_one_path():
    module = build(lambda b, x: plus(0.3, COARSER)(b, b.op(tfl.GeluOp, x)), tensor(4, of=I8))
    assert apply_rule(in_float.last_op_in_float, module, 0) is None
    assert apply_rule(in_float.last_op_in_float, module).startswith("an operand may be a step off")


@briefly
@given(st.sampled_from([tfl.AddOp, tfl.SubOp, tfl.MulOp]), bytes_, st.floats(0.3, 3), st.booleans())
def test_the_integer_kernels_round_as_stated(kind, of, gain, is_broadcast):
    scale, signed = of.data.scales[0], of.data.storage.signed
    other, result = (quantized(s, 100, signed=signed) for s in (0.0317, scale * gain))
    pair = every_value(of)[:, None], every_value(other)[None]
    pair = pair if is_broadcast else [x.copy() for x in np.broadcast_arrays(*pair)]
    types = (tensor(*x.shape, of=element) for x, element in zip(pair, (of, other), strict=True))
    module = build(lambda b, x, y: b.op(kind, x, y, element=result), *types)
    low, high = integer_results(main_function(module).body.block.first_op, [*map(Bounds.of, pair)])
    (got,) = run(module, pair)
    assert ((low <= got) & (got <= high)).all()
    assert np.mean(low != high) < 0.01


@pytest.mark.parametrize(("length", "is_harmless"), [(200, True), (300, False)])
def test_a_long_way_is_not_followed(length, is_harmless):
    def body(b, x):
        for _ in range(length):
            x = b.op(tfl.ReluOp, x)
        return x

    assert may_move_a_step(main_function(build(body, tensor(4, of=I8))).args[0]) is is_harmless
