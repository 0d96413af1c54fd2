import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.spectra import spectrum_in_two_stages, spectrum_is_matrix_product


def spectrum(outer, given, length, flat=False, height=1):
    def body(b, x):
        shape = (*outer, height, length // 2 + 1)
        y = b.op(tfl.RFFT2dOp, x, b.ints([height, length]), element="complex64", shape=shape)
        y = b.reshape(y, (-1, shape[-1])) if flat else y
        return b.op(tfl.ComplexAbsOp, y, element="float32")

    return build(body, tensor(*outer, height, given))


@pytest.mark.parametrize("rule", [spectrum_is_matrix_product, spectrum_in_two_stages])
@seeded
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=2),
    st.sampled_from([64, 128, 256, 512]),
    st.sampled_from([0, -9, 5]),
    st.booleans(),
)
def test_magnitudes(rule, outer, length, surplus, flat):
    module = spectrum(outer, length + surplus, length, flat)
    assert_preserves(rule, module)
    assert "rfft2d" not in op_names(module)


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            spectrum_is_matrix_product,
            build(
                lambda b, x: b.op(tfl.ComplexAbsOp, x, element="float32"), tensor(4, of="complex64")
            ),
            "the operand is not a Fourier transform",
        ),
        (
            spectrum_is_matrix_product,
            spectrum((1,), 8, 8, height=2),
            "the transform is not of single rows",
        ),
        (
            spectrum_is_matrix_product,
            spectrum((1,), 8, 4096),
            "its length is 4096; the limit is 2048",
        ),
        (spectrum_in_two_stages, spectrum((2,), 32, 32), "a length of 32 is not worth splitting"),
        (spectrum_in_two_stages, spectrum((-1,), 64, 64), "the number of rows is not static"),
    ],
)
def test_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
