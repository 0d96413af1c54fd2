"""REDUCE_WINDOW, DILATE and StableHLO's PAD as slices and padding."""

import numpy as np
import pytest

from support.gpu_cases import Q, c, one, x
from support.gpu_families import fit
from support.graphs import to_tflite
from support.rare_ops import PADDED_WINDOWS, WINDOWS, interior_pad, padded_windows, windows
from support.rules import apply_rule, assert_preserves
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.decompose import windows as rules

CASES = {
    **{name: (rules.reduce_window_is_slices, make) for name, make in WINDOWS.items()},
    **{name: (rules.padded_reduce_window_is_slices, make) for name, make in PADDED_WINDOWS.items()},
    "dilated": (rules.dilate_is_pad, lambda: one(tfl.DilateOp, x(2, 3, 4), [1, 3, 2], c())),
    "zeros within": (
        rules.interior_pad_is_pad,
        lambda: interior_pad((3, 4), 0.0, (1, -2), (0, 3), (2, 1)),
    ),
    "cropped": (rules.interior_pad_is_pad, lambda: interior_pad((5,), -np.inf, (-1,), (2,), (0,))),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule_keeps_the_numbers(name):
    rule, make = CASES[name]
    assert_preserves(rule, make(), precision=Precision.FP16)
    placement = fit(import_tflite(memoryview(to_tflite(make()))))
    assert (placement.left_on_host, placement.hazards) == (0, [])


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (
            rules.reduce_window_is_slices,
            windows((4,), "ADD", 0, (2,), of=Q),
            "ADD does not reduce int8 in that way",
        ),
        (
            rules.reduce_window_is_slices,
            windows((4,), "UNSUPPORTED", 0, (2,)),
            "it names no function",
        ),
        (
            rules.padded_reduce_window_is_slices,
            padded_windows((4,), tfl.SubOp, 0.0, (2,), (1,), [(0, 0)]),
            "its body is not one sum, product, extreme or logical op",
        ),
        (rules.dilate_is_pad, one(tfl.DilateOp, x(-1, 3), [1, 2], c()), "the shape is not static"),
        (
            rules.interior_pad_is_pad,
            interior_pad((2,), 0.0, (-1,), (-1,), (0,)),
            "a tensor is empty",
        ),
    ],
)
def test_why_a_rule_declines(rule, module, reason):
    assert apply_rule(rule, module) == reason
