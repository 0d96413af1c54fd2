"""The decompositions of the builtins that accelerators have no kernel for."""

import numpy as np
import pytest

from support import rare_ops as m
from support.gpu_cases import Q, c, one, x
from support.gpu_families import fit
from support.graphs import run, to_tflite
from support.rules import REGISTRY, apply_rule, assert_preserves, op_names
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.verification.half import in_float16
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.symbols import functions_of

RULES, FP16 = REGISTRY.rewrites, Precision.FP16


@pytest.mark.parametrize("name", m.CASES)
def test_a_rule_keeps_the_numbers_and_makes_the_model_whole(name):
    rule, make = m.CASES[name]
    assert_preserves(RULES[rule], make(), precision=FP16)
    placement = fit(module := import_tflite(memoryview(to_tflite(make()))))
    assert (placement.left_on_host, placement.hazards, len(functions_of(module))) == (0, [], 1)


def test_a_sum_that_would_stall_in_float16_is_made_in_parts():
    module = m.upsampled_volume((1, 2, 2, 2, 1), (1, 3, 3), (1, 1, 1), depth=300)
    assert_preserves(RULES["conv-3d-transpose-is-transpose-conv"], module, precision=FP16)
    assert op_names(module).count("transpose_conv") == 2


@pytest.mark.parametrize("size", [2e-4, 0.05, 300, 6e4])
def test_an_l2_pool_is_right_at_any_size_in_float16(size):
    module, inputs = m.l2_pool(), [m.weights(1, 5, 4, 3) * np.float32(size)]
    (wanted,) = run(module, inputs)
    assert apply_rule(RULES["l2-pool-is-average-pool"], module, precision=FP16) is None
    assert run(in_float16(module), inputs)[0] == pytest.approx(wanted, rel=0.01)


def volume(operand):
    return one(tfl.Conv3DTransposeOp, [1, 4, 4, 4, 2], c(2, 2, 2, 2, 3), operand, padding="SAME")


def ids(*shape):
    return x(*shape, of="int32")


DECLINES = {
    "conv-3d-transpose-is-transpose-conv": [
        (volume(x(1, 2, 2, 2, 3)), "the result's shape does not come from the operand's"),
        (volume(x(-1, 4, 4, 4, 3)), "the shape is not static"),
    ],
    "reduce-window-is-slices": [
        (m.windows((4,), "ADD", 0, (2,), of=Q), "ADD does not reduce int8 in that way"),
        (m.windows((4,), "UNSUPPORTED", 0, (2,)), "it names no function"),
        (
            m.padded_windows((4,), tfl.SubOp, 0.0, (2,), (1,), [(0, 0)]),
            "its body is not one sum, product, extreme or logical op",
        ),
    ],
    "reduce-window-is-pool": [
        (m.WINDOWS["products"](), "it is not a maximum or a sum of real numbers"),
        (
            m.WINDOWS["sums from 2"](),
            "it is not a dense window over the height and the width of an image",
        ),
    ],
    "dilate-is-pad": [(one(tfl.DilateOp, x(-1, 3), [1, 2], c()), "the shape is not static")],
    "interior-pad-is-pad": [(m.interior_pad((2,), 0.0, (-1,), (-1,), (0,)), "a tensor is empty")],
    "local-response-is-pooling": [
        (m.local_response(depth=-1), "it is not an image with a static number of channels"),
        (
            m.local_response(alpha=-1.0),
            "the radius or the bias is below 0, or alpha is not above 0",
        ),
        (m.local_response(alpha=1e-12), "float16 does not hold the scales that its squares need"),
    ],
    "l2-pool-is-average-pool": [(m.l2_pool(of=Q), "a tensor is int8, not float32")],
    "segments-are-reduced-rows": [
        (
            m.segments(tfl.SegmentSumOp, [0, 0, 2, 2, 2]),
            "the ids are not constants that count up from 0",
        ),
        (one(tfl.UnsortedSegmentSumOp, x(5, 3), ids(5), 4), "an id may be out of range"),
        (
            m.segments(tfl.UnsortedSegmentSumOp, None, 900, rows=(900,)),
            "900 segments of up to 900 rows would take too much memory",
        ),
    ],
    "scatter-is-sum-of-rows": [
        (one(tfl.ScatterNdOp, ids(3, 1), x(3), [4]), "an index may be out of range")
    ],
    "diagonal-is-padded-column": [
        (
            m.plain(tfl.MatrixDiagOp, (3,), of=Q),
            "LiteRT fills in stored zeros, where PAD has real ones",
        )
    ],
    "diagonal-is-first-column": [
        (m.plain(tfl.MatrixSetDiagOp, (3, 3), (2,)), "the diagonal does not fit the matrix")
    ],
    "reverse-sequence-is-gather": [
        (m.reversed_rows((3, 4), 1, 1), "it does not have two axes, and a length for each row")
    ],
    "bucket-is-count-of-boundaries": [
        (
            m.plain(tfl.BucketizeOp, (3,), boundaries=(1e5,), element="int32"),
            "fp16 does not hold a boundary",
        )
    ],
    "fake-quant-is-rounding": [
        (
            m.plain(tfl.FakeQuantOp, (3,), min=0.0, max=6.0, num_bits=16),
            "fp16 does not round to 16 bits",
        )
    ],
    "hlo-arithmetic-is-builtin": [
        (m.plain(stablehlo.AndOp, (3,), (3,), of="int32", shape=(3,)), "it is not plain bool"),
        (
            m.plain(stablehlo.AddOp, (), (), shape=()),
            "an op on scalars may be the body of a scatter, which goes by its kind",
        ),
    ],
    "hlo-gather-is-gather": [
        (
            m.hlo_gather((5,), (2, 1), (2, 6), (0,), (6,), (1,)),
            "its axes do not describe slices of the operand",
        )
    ],
}


@pytest.mark.parametrize("rule", sorted({rule for rule, _ in m.CASES.values()}))
def test_why_a_rule_declines(rule):
    for module, reason in DECLINES[rule]:
        assert apply_rule(RULES[rule], module, precision=FP16) == reason
