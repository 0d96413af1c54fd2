"""The rules that leave a product no operand to transpose, and no constant but a matrix."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.classic_forms import product
from support.gpu_cases import Q, c, x
from support.graphs import quantized
from support.rules import apply_rule, assert_preserves, seeded
from xtac.dialects.constants import constant_array
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.decompose import factors as rules
from xtac.targets.partitioning import operators

few = settings(seeded, max_examples=12)
lengths = st.integers(1, 5)
weights = st.sampled_from(["float32", "float16", Q])


@few
@given(st.lists(lengths, min_size=1, max_size=3), lengths, st.sampled_from(["float32", "float16"]))
def test_rows_of_a_constant(outer, units, kind):
    module = product(x(*outer, 6), c(units, 6, of=kind), adj_y=True)
    assert_preserves(rules.product_with_rows_is_fully_connected, module)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("kind", [Q, quantized([0.01, 0.02, 0.03, 0.04], axis=0)], ids=str)
def test_rows_of_quantized_weights(kind, asymmetric):
    options = {"adj_y": True, "asymmetric_quantize_inputs": asymmetric}
    module = product(x(2, 3, 16), c(4, 16, of=kind), **options)
    assert_preserves(rules.product_with_rows_is_fully_connected, module)


@few
@given(
    st.lists(lengths, max_size=2),
    st.sampled_from([(True, False), (False, True), (True, True)]),
    st.sampled_from([(x, "float32", "float32"), (x, Q, Q), (c, Q, Q), (c, "float32", "float16")]),
)
def test_adjoints(batch, flags, operands):
    right, left_kind, right_kind = operands
    one, other = (3, 6)[:: 1 - 2 * flags[0]], (6, 4)[:: 1 - 2 * flags[1]]
    factors = x(*batch, *one, of=left_kind), right(*batch, *other, of=right_kind)
    assert_preserves(rules.adjoint_is_transpose, product(*factors, adj_x=flags[0], adj_y=flags[1]))


def test_the_scales_of_weights_move_with_their_axis():
    by_row = quantized([0.01, 0.02, 0.03, 0.04], axis=1)
    module = product(x(1, 3, 8), c(1, 4, 8, of=by_row), adj_y=True)
    assert_preserves(rules.constant_factor_drops_its_batch, module)
    assert_preserves(rules.adjoint_is_transpose, module)


@few
@given(st.lists(lengths, min_size=2, max_size=3), weights)
def test_a_unit_batch(outer, kind):
    module = product(x(1, *outer[-1:], 6) if kind is Q else x(*outer, 6), c(1, 6, 4, of=kind))
    assert_preserves(rules.constant_factor_drops_its_batch, module)


def test_a_unit_batch_copies_no_weights():
    module = product(x(2, 3, 64), c(1, 64, 8))

    def address():
        return constant_array(operators(main_function(module))[0].y).ctypes.data

    before = address()
    assert apply_rule(rules.constant_factor_drops_its_batch, module) is None
    assert address() == before


@few
@given(
    st.sampled_from([(), (1,), (3,), (2, 1), (2, 3), (-1, 3)]),
    st.sampled_from([(3,), (1, 3), (1, 1, 3)]),
    st.booleans(),
    st.sampled_from(["float32", "float16"]),
)
def test_a_batch_of_constants(left, right, adj_y, kind):
    module = product(x(*left, 2, 4), c(*right, 4, 4, of=kind), adj_y=adj_y)
    assert_preserves(rules.constant_batch_is_products, module)


BY_MATRIX = quantized([0.01, 0.02], axis=0)


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            rules.product_with_rows_is_fully_connected,
            product(x(3, 4), x(4, 4), adj_y=True),
            "it does not multiply by the rows of a constant matrix",
        ),
        (
            rules.product_with_rows_is_fully_connected,
            product(x(3, 4, of=Q), c(4, 4, of=Q), adj_y=True),
            "the two ops have other kernels for these types",
        ),
        (rules.adjoint_is_transpose, product(x(3, 4), x(4, 4)), "it transposes no operand"),
        (
            rules.adjoint_is_transpose,
            product(x(2, 3, 4), c(2, 4, 4, of=BY_MATRIX), adj_y=True),
            "the weights have a scale for each matrix",
        ),
        (
            rules.constant_factor_drops_its_batch,
            product(x(3, 4), c(1, 4, 4)),
            "the constant gives the result its batch",
        ),
        (
            rules.constant_factor_drops_its_batch,
            product(x(3, 4), c(4, 4)),
            "the right operand is a matrix already",
        ),
        (
            rules.constant_batch_is_products,
            product(x(2, 3, 4), x(2, 4, 4)),
            "the right operand is not a constant",
        ),
        (
            rules.constant_batch_is_products,
            product(x(1, 1, 2), c(1025, 2, 2)),
            "the constant has 1025 matrices",
        ),
        (
            rules.constant_batch_is_products,
            product(x(-1, 3, 4), c(2, 4, 4)),
            "a dynamic length may or may not be broadcast",
        ),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
