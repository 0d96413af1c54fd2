import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.float_layers import halved
from support.graphs import build, quantized, ranged, tensor
from support.oracle import Runner
from support.ranges import state
from support.rules import (
    apply_rule,
    assert_keeps_its_kind,
    assert_preserves,
    on_hard_values,
    op_names,
    ordinary_inputs,
    seeded,
)
from xtac.dialects import tfl
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.speed.attention import (
    attention_in_blocks,
    mask_is_clamp,
    softmax_divides_last,
)


def masked(shape, mask, filler=-1e9, swapped=False, reader=tfl.SoftmaxOp):
    def body(b, m, x):
        branches = (x, b.constant(filler))[:: -1 if swapped else 1]
        return b.op(reader, b.op(tfl.SelectV2Op, m, *branches, element="float32"))

    return build(body, tensor(*mask, of="bool"), tensor(*shape))


@seeded
@given(
    st.lists(st.integers(2, 5), min_size=2, max_size=4),
    st.sampled_from([-np.inf, -1e9, 0.0, 0.5]),
    st.booleans(),
    st.data(),
)
def test_a_mask_is_a_clamp(shape, filler, swapped, data):
    mask = [1, *(data.draw(st.sampled_from([1, n])) for n in shape[1:])]
    module = ranged(masked(shape, mask, filler, swapped), -np.inf, np.inf)
    assert_preserves(mask_is_clamp, module, share=0)
    assert ("maximum" in op_names(module)) == (filler != -np.inf)


def test_a_select_that_may_drop_nan_stays():
    reason = apply_rule(mask_is_clamp, masked((4, 4), (1, 4)))
    assert reason == "a score can be NaN, which the select drops and a clamp need not"


def attend(batch=2, heads=2, rows=8, keys=8, mask=(), shared=False, flat=False, **options):
    """`flat` joins the batch and the heads for the products, as PyTorch does."""
    of, adj_x = options.get("of", "float32"), options.get("adj_x", False)
    outer = (batch * heads,) if flat else (batch, heads)
    held = (*outer[:-1], 1) if shared else outer

    def body(b, q, k, v, m):
        scores = b.dequantize(b.op(tfl.BatchMatMulOp, q, k, adj_y=True))
        scores = b.reshape(scores, (batch, heads, rows, keys))
        weights = b.op(tfl.SoftmaxOp, b.op(tfl.AddOp, m, b.op(tfl.MulOp, scores, b.constant(0.5))))
        weights = b.reshape(weights, (*outer, rows, keys))
        weights = weights if of == "float32" else b.quantize(weights, quantized(1 / 256, -128))
        result = b.op(tfl.BatchMatMulOp, weights, v, adj_x=adj_x, element=of)
        return [result, *[weights] * options.get("exported", False)]

    operands = ((*outer, rows, 3), (*held, keys, 3), (*held, keys, 5))
    return build(body, *(tensor(*shape, of=of) for shape in operands), tensor(*mask))


@seeded
@given(
    *(st.integers(1, 3), st.integers(1, 4), st.sampled_from([8, 12]), st.integers(4, 7)),
    *(st.booleans(), st.booleans(), st.sampled_from(["float32", quantized(0.02, 3)]), st.data()),
)
def test_blocks(batch, heads, rows, keys, shared, flat, of, data):
    mask = [data.draw(st.sampled_from([1, n])) for n in (batch, heads, rows, keys)]
    module = attend(
        batch, heads, rows, keys, mask[data.draw(st.integers(0, 4)) :], shared, flat, of=of
    )
    share = data.draw(st.sampled_from([16, 30, 100]))
    limits = RewriteLimits(cache_bytes=max(batch * heads * rows * keys // share, 1) * 4)
    original = on_hard_values(module, ordinary_inputs(module))
    assert apply_rule(attention_in_blocks, module, limits=limits) is None
    assert_keeps_its_kind(attention_in_blocks, original, Runner(module))
    assert op_names(module).count("softmax") >= 4


def test_each_block_fits_a_cache():
    module = attend(2, 3, 1024, 1024, (2, 1, 1, 1024))
    assert apply_rule(attention_in_blocks, module) is None
    softmaxes = [op for op in module.walk() if isinstance(op, tfl.SoftmaxOp)]
    assert [op.output.type for op in softmaxes] == [tensor(1, 1, 256, 1024)] * 24


NOT_BY_ROWS = "the left operand is not computed, row by row, from a product"


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            mask_is_clamp,
            masked((4, 4), (4,), reader=tfl.NegOp),
            "the result is not the operand of a softmax",
        ),
        (mask_is_clamp, masked((4, 4), (4, 4)), "the mask is not broadcast over the other branch"),
        (mask_is_clamp, masked((4, 4), (4,), np.nan), "neither branch is one float32 number"),
        (attention_in_blocks, attend(), "the left operand is small"),
        (attention_in_blocks, attend(2, 2, 1024, 1024, exported=True), NOT_BY_ROWS),
        (attention_in_blocks, attend(2, 2, 1024, 1024, adj_x=True), NOT_BY_ROWS),
        (attention_in_blocks, attend(1, 1, 1031, 1024), "the rows do not divide into equal blocks"),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason


def short_rows(rows=1024, length=3, most=1e37, **options):
    def body(b, x, v):
        weights = b.reshape(b.op(tfl.SoftmaxOp, x), (2, rows // 2, length))
        return b.op(tfl.BatchMatMulOp, weights, halved(b, v), **options)

    right = (2, length) if options else (length, 2)
    module = build(body, tensor(2, 1, rows // 2, length), tensor(2, *right))
    state(main_function(module), [None, (-most, most)])
    return module


@pytest.mark.parametrize("options", [{}, {"adj_y": True}])
def test_short_rows_are_divided_last(options):
    module = short_rows(**options)
    assert_preserves(softmax_divides_last, module)
    assert op_names(module)[-2:] == ["batch_matmul", "div"]


@pytest.mark.parametrize("module", [short_rows(rows=8), short_rows(length=65)])
def test_other_rows_keep_their_softmax(module):
    assert apply_rule(softmax_divides_last, module) == "the rows are long, or few"


@pytest.mark.parametrize("most", [np.inf, 2e37])
def test_values_whose_sum_can_overflow_keep_their_softmax(most):
    reason = apply_rule(softmax_divides_last, short_rows(length=64, most=most))
    assert "would treat an infinity otherwise" in reason
