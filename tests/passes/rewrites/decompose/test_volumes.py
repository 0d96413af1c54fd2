"""CONV_3D_TRANSPOSE as TRANSPOSE_CONV."""

import pytest

from support.gpu_cases import c, one, x
from support.gpu_families import fit
from support.rare_ops import VOLUMES, upsampled_volume
from support.rules import apply_rule, assert_preserves, op_names
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.decompose.volumes import conv_3d_transpose_is_transpose_conv as rule


@pytest.mark.parametrize("name", VOLUMES)
def test_any_stride_padding_dilation_and_bias(name):
    assert_preserves(rule, VOLUMES[name](), precision=Precision.FP16)
    placement = fit(VOLUMES[name]())
    assert (placement.left_on_host, placement.hazards) == (0, [])


def test_a_sum_that_would_stall_in_float16_is_made_in_parts():
    module = upsampled_volume((1, 2, 2, 2, 1), (1, 3, 3), (1, 1, 1), depth=300)
    assert_preserves(rule, module, precision=Precision.FP16)
    assert op_names(module).count("transpose_conv") == 2


@pytest.mark.parametrize(
    ("operand", "reason"),
    [
        (x(1, 2, 2, 2, 3), "the result's shape does not come from the operand's"),
        (x(-1, 4, 4, 4, 3), "the shape is not static"),
    ],
)
def test_why_it_declines(operand, reason):
    module = one(tfl.Conv3DTransposeOp, [1, 4, 4, 4, 2], c(2, 2, 2, 2, 3), operand, padding="SAME")
    assert apply_rule(rule, module) == reason
