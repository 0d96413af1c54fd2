"""The quantizer's Hadamard rotation as products, against LiteRT's own kernel."""

import numpy as np
import pytest

from support.quantized_models import rotation
from support.rules import apply_rule, assert_preserves, rewritten
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.quantized.rotations import rotation_is_products


@pytest.mark.parametrize(
    ("size", "shape"), [(2, (3, 6)), (64, (2, 3, 64)), (256, (2, 512)), (8192, (1, 8192))]
)
def test_a_rotation_is_products_with_the_same_bits(size, shape):
    np.testing.assert_array_equal(*rewritten(rotation_is_products, rotation(size, *shape)))


def test_it_is_right_in_float16():
    assert_preserves(rotation_is_products, rotation(128, 2, 128), precision=Precision.FP16)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (rotation(6, 2, 12), "its size is 6, not a power of 2"),
        (rotation(4, 2, 8, options=b"\xff\1"), "its options do not give a size"),
        (rotation(4, 2, 6), "the kernel does not rotate whole rows of such a tensor"),
        (rotation(4, 1, 2, 2, 8), "the kernel does not rotate whole rows of such a tensor"),
    ],
)
def test_why_it_declines(module, reason):
    assert apply_rule(rotation_is_products, module) == reason
